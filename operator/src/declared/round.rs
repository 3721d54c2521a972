//! One round for one cluster: reads what its sets hold, makes the edits, and writes what has changed of the resources.

use futures::{StreamExt, stream};
use gantry_protocol::ClientError;
use gantry_protocol::code::response::INVALID_PARAMETER;
use gantry_protocol::scaling::Amendment;
use k8s_openapi::jiff::Timestamp;
use kube::api::{Patch, PatchParams};
use kube::core::DeserializeGuard;
use kube::{Api, Client, ResourceExt};
use serde_json::json;

use super::resource::{self, Declared, Edits, Holder, Standing};
use crate::Error;
use crate::crd::{DeclaredStatus, Phase, RocketMqCluster, RocketMqConsumerGroup, RocketMqTopic, WhenDeleted};
use crate::finding::Finding;
use crate::masters::Master;
use crate::names::{OPERATOR, set_index};

const CONCURRENT_WRITES: usize = 4;

enum Reach {
    Open {
        masters: Vec<Master>,
        holders: Vec<Holder>,
    },
    /// Why the cluster cannot be asked at present.
    Closed(String),
    /// There is no data left to keep or delete, so nothing may wait for it.
    Gone,
}

/// Returns whether nothing is waiting.
pub async fn run(
    client: &Client,
    namespace: &str,
    cluster: &str,
    topics: &[&RocketMqTopic],
    groups: &[&RocketMqConsumerGroup],
) -> Result<bool, Error> {
    let found = Api::<DeserializeGuard<RocketMqCluster>>::namespaced(client.clone(), namespace).get_opt(cluster).await;
    let found = found.map_err(Error::api("read", "the cluster"))?;
    let reach = match found.filter(|it| kube::Resource::meta(it).deletion_timestamp.is_none()) {
        Some(DeserializeGuard(Ok(cluster))) => open(&cluster).await.unwrap_or_else(Reach::Closed),
        Some(_) => Reach::Closed("its spec cannot be read".to_owned()),
        None => Reach::Gone,
    };
    let of_groups = settle(Api::namespaced(client.clone(), namespace), groups, &reach).await;
    Ok(settle(Api::namespaced(client.clone(), namespace), topics, &reach).await? & of_groups?)
}

/// Sets that are still joining get their topics from these.
async fn open(cluster: &RocketMqCluster) -> Result<Reach, String> {
    let (mut masters, mut holders) = (Vec::new(), Vec::new());
    let sets = cluster.status.iter().flat_map(|status| &status.sets);
    for set in sets.filter(|set| matches!(set.phase, Phase::Serving | Phase::Draining) && !set.abandoned) {
        let leader = set.replicas.iter().find(|replica| set.master.as_ref() == Some(&replica.name));
        let leader = leader.ok_or_else(|| format!("{} has no master", set.name))?;
        let master = Master::at(&set.name, leader.cluster_ip.as_deref()).await.map_err(|error| error.to_string())?;
        let inventory = master.inventory().await.map_err(|error| error.to_string())?;
        let index = set_index(&cluster.name_any(), &set.name).unwrap_or(u32::MAX);
        holders.push(Holder { name: set.name.clone(), index, stays: index < cluster.spec.brokers.sets, inventory });
        masters.push(master);
    }
    // A pinned topic would otherwise be made on the first set of a new cluster alone.
    let is_new = holders.iter().all(|holder| holder.inventory.topics.is_empty());
    if holders.is_empty() || (is_new && holders.len() < cluster.spec.brokers.sets as usize) {
        return Err("its sets are not open yet".to_owned());
    }
    Ok(Reach::Open { masters, holders })
}

/// What a round comes to for one resource.
struct Task<'a, K> {
    resource: &'a K,
    edits: Edits,
    /// `None` leaves the status as it is.
    seen: Option<Result<Standing, Finding>>,
    is_held: bool,
}

fn task<'a, K: Declared>(resource: &'a K, owner: Option<&K>, reach: &Reach) -> Task<'a, K> {
    let deletes_data = resource.when_deleted() == WhenDeleted::Delete;
    let idle = Task { resource, edits: Edits::new(), seen: None, is_held: deletes_data };
    let problem = |reason, message: String| Some(Err(Finding::new(reason, message)));
    let unreachable =
        |why| problem("ClusterNotReady", format!("cluster {} cannot be asked: {why}", resource.cluster()));
    if resource::is_deleted(resource) {
        // Another resource that claims the name takes the data over.
        let must_delete = deletes_data && resource::is_held(resource) && owner.is_none();
        return match reach {
            Reach::Open { holders, .. } if must_delete => {
                Task { edits: resource.remove(holders), is_held: false, ..idle }
            }
            Reach::Closed(why) if must_delete => Task { seen: unreachable(why), ..idle },
            _ => Task { is_held: false, ..idle },
        };
    }
    if let Some(owner) = owner.filter(|owner| owner.uid() != resource.uid()) {
        let message =
            format!("{} {} is older and claims the name {} too", K::kind(&()), owner.name_any(), resource.claimed());
        return Task { seen: problem("NameConflict", message), is_held: false, ..idle };
    }
    match reach {
        Reach::Open { holders, .. } => {
            let (edits, standing) = resource.converge(holders);
            Task { edits, seen: Some(Ok(standing)), ..idle }
        }
        // A failover must not rewrite the status of every topic twice.
        Reach::Closed(_) if resource::is_observed(resource) && resource.status().is_some_and(|it| it.lag.is_some()) => {
            idle
        }
        Reach::Closed(why) => Task { seen: unreachable(why), ..idle },
        Reach::Gone => {
            let message = format!("this namespace has no RocketMQCluster {}", resource.cluster());
            Task { seen: problem("ClusterNotFound", message), is_held: false, ..idle }
        }
    }
}

async fn settle<K: Declared>(api: Api<K>, resources: &[&K], reach: &Reach) -> Result<bool, Error> {
    let owners = resource::owners(resources);
    let mut tasks: Vec<_> = resources.iter().map(|it| task(*it, owners.get(it.claimed()).copied(), reach)).collect();
    if let Reach::Open { masters, .. } = reach
        && amend(masters, &tasks).await?.is_some()
    {
        // A master refuses all edits for one, so each resource is tried alone.
        for task in &mut tasks {
            if let Some(remark) = amend(masters, std::slice::from_ref(task)).await? {
                task.seen = Some(Err(Finding::new("Refused", remark)));
                task.is_held = resource::is_held(task.resource);
            }
        }
    }
    let is_draining = |task: &Task<K>| matches!(&task.seen, Some(Ok(Standing { problem: Some(_), .. })));
    let is_settled = matches!(reach, Reach::Open { .. }) && !tasks.iter().any(is_draining);
    let writes = stream::iter(tasks).map(|task| write(&api, task)).buffer_unordered(CONCURRENT_WRITES);
    writes.fold(Ok(is_settled), async |all, one| all.and_then(|is_settled| one.map(|()| is_settled))).await
}

/// Returns the remark of a master that refuses.
async fn amend<K>(masters: &[Master], tasks: &[Task<'_, K>]) -> Result<Option<String>, Error> {
    for (position, master) in masters.iter().enumerate() {
        let edits = tasks.iter().flat_map(|task| &task.edits).filter(|(its, _)| *its == position);
        match master.amend(&Amendment(edits.map(|(_, edit)| edit.clone()).collect())).await {
            Err(Error::Master { source: ClientError::Refused { code: INVALID_PARAMETER, remark }, .. }) => {
                return Ok(Some(remark));
            }
            outcome => outcome?,
        }
    }
    Ok(None)
}

async fn write<K: Declared>(api: &Api<K>, Task { resource, seen, is_held, .. }: Task<'_, K>) -> Result<(), Error> {
    let name = resource.name_any();
    let failed = || Error::api("update", format!("{} {name}", K::kind(&())));
    if let Some(finalizers) = resource::finalizers(resource, is_held) {
        let patch = json!({"metadata": {"finalizers": finalizers, "resourceVersion": resource.resource_version()}});
        api.patch(&name, &PatchParams::default(), &Patch::Merge(patch)).await.map_err(failed())?;
    }
    let status: Option<DeclaredStatus> = seen.and_then(|seen| resource::status(resource, seen, Timestamp::now()));
    if let Some(status) = status {
        let patch = json!({
            "apiVersion": K::api_version(&()),
            "kind": K::kind(&()),
            "metadata": {"uid": resource.uid()},
            "status": status,
        });
        api.patch_status(&name, &PatchParams::apply(OPERATOR).force(), &Patch::Apply(patch)).await.map_err(failed())?;
    }
    Ok(())
}
