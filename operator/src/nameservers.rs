//! Asks the nameservers what outside clients are told, since the kubelet may take its time to renew their file.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::future::join_all;
use gantry_protocol::body::ClusterInfo;
use gantry_protocol::code::request;
use gantry_protocol::{Command, fastjson};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use crate::cluster::Cluster;
use crate::crd::Listener;
use crate::member::Member;
use crate::observed::Observed;
use crate::outside::{port_on, serving};

const PATIENCE: Duration = Duration::from_secs(3);

/// The brokers' addresses, by the pod and the listener that answered with them.
pub async fn advertised(
    member: &Member,
    cluster: &Cluster,
    observed: &Observed,
) -> BTreeMap<(String, String), BTreeSet<String>> {
    let pairs = serving(observed).flat_map(|pod| cluster.spec.listeners.iter().map(move |listener| (pod, listener)));
    let asked: Vec<_> = pairs.map(|(pod, listener)| ask(member, pod, listener)).collect();
    join_all(asked).await.into_iter().flatten().collect()
}

async fn ask(member: &Member, pod: &Pod, listener: &Listener) -> Option<((String, String), BTreeSet<String>)> {
    let client = member.dial(pod.status.as_ref()?.pod_ip.as_deref(), port_on(pod, listener)?).await.ok()?;
    let answer = client.call_ok(Command::request(request::GET_BROKER_CLUSTER_INFO), PATIENCE).await.ok()?;
    let info: ClusterInfo = fastjson::from_slice(&answer.body).ok()?;
    let addresses = info.broker_addr_table.into_values().flat_map(|set| set.broker_addrs.into_values());
    Some(((pod.name_any(), listener.name.clone()), addresses.collect()))
}
