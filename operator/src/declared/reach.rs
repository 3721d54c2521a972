//! Reads what a cluster's sets hold.

use k8s_openapi::api::core::v1::Secret;
use kube::core::DeserializeGuard;
use kube::{Api, Client, Resource, ResourceExt};

use super::resource::Holder;
use crate::Error;
use crate::crd::{Phase, RocketMqCluster, SetStatus};
use crate::masters::Master;
use crate::member::Member;
use crate::names::{replication_secret, set_index};

#[derive(Default)]
pub struct Reach {
    /// Of the sets that clients use. Those that are still joining get what they need from these.
    pub holders: Vec<Holder>,
    /// Why some of those cannot be asked at present.
    pub silence: Option<String>,
    /// A set that clients may yet come to use.
    pub coming: Option<String>,
    /// The cluster is new, and some of its sets are not open.
    pub is_opening: bool,
}

impl Reach {
    /// Why topics and groups must wait. A pinned topic would otherwise be made on some of its sets alone.
    pub fn closure(&self) -> Option<&str> {
        self.silence.as_deref().or(self.is_opening.then_some(NOT_OPEN))
    }
}

const NOT_OPEN: &str = "its sets are not open yet";

/// With the master of each holder. `None` if the cluster is gone: there is no data left to keep or delete then, so
/// nothing may wait for it.
pub async fn open(client: &Client, namespace: &str, name: &str) -> Result<(Option<Reach>, Vec<Master>), Error> {
    let found = Api::<DeserializeGuard<RocketMqCluster>>::namespaced(client.clone(), namespace).get_opt(name).await;
    let found = found.map_err(Error::api("read", "the cluster"))?;
    let (mut reach, mut masters) = (Reach::default(), Vec::new());
    let cluster = match found.filter(|it| it.meta().deletion_timestamp.is_none()) {
        Some(DeserializeGuard(Ok(cluster))) => cluster,
        Some(_) => return Ok((Some(Reach { silence: Some("its spec cannot be read".to_owned()), ..reach }), masters)),
        None => return Ok((None, masters)),
    };
    let key = Api::<Secret>::namespaced(client.clone(), namespace).get_opt(&replication_secret(name)).await;
    let member = Member::new(key.map_err(Error::api("read", "the cluster's key"))?.as_ref());
    for set in cluster.status.iter().flat_map(|status| &status.sets).filter(|set| !set.abandoned) {
        match set.phase {
            Phase::Serving | Phase::Draining => match ask(&member, &cluster, set).await {
                Ok((master, holder)) => {
                    masters.push(master);
                    reach.holders.push(holder);
                }
                Err(why) => reach.silence = reach.silence.or(Some(why)),
            },
            Phase::Preparing | Phase::Joining | Phase::Closing => reach.coming = Some(set.name.clone()),
            Phase::Removing => {}
        }
    }
    if reach.holders.is_empty() {
        reach.silence.get_or_insert_with(|| NOT_OPEN.to_owned());
    }
    let is_new = reach.holders.iter().all(|holder| holder.inventory.topics.is_empty());
    reach.is_opening = is_new && reach.holders.len() < cluster.spec.brokers.sets as usize;
    Ok((Some(reach), masters))
}

async fn ask(member: &Member, cluster: &RocketMqCluster, set: &SetStatus) -> Result<(Master, Holder), String> {
    let leader = set.replicas.iter().find(|replica| set.master.as_ref() == Some(&replica.name));
    let leader = leader.ok_or_else(|| format!("{} has no master", set.name))?;
    let master =
        Master::at(member, &set.name, leader.cluster_ip.as_deref()).await.map_err(|error| error.to_string())?;
    let inventory = master.inventory().await.map_err(|error| error.to_string())?;
    let index = set_index(&cluster.name_any(), &set.name).unwrap_or(u32::MAX);
    Ok((master, Holder { name: set.name.clone(), index, stays: index < cluster.spec.brokers.sets, inventory }))
}
