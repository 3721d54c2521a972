//! What stands between a cluster and `Ready`.

use gantry_replication::ReplicaId;
use kube::ResourceExt;

use super::{Finding, leadership};
use crate::cluster::Cluster;
use crate::health::{Health, health};
use crate::names::{self, Set};
use crate::observed::Observed;

const POD_FAILING: &str = "PodFailing";
pub const NO_SAFE_CANDIDATE: &str = "NoSafeCandidate";
pub const NO_MASTER: &str = "NoMaster";
const BROKER_NOT_READY: &str = "BrokerNotReady";
const NAMESRV_NOT_READY: &str = "NameServerNotReady";

/// Causes before their effects.
const ORDER: [&str; 5] = [NO_SAFE_CANDIDATE, POD_FAILING, NO_MASTER, BROKER_NOT_READY, NAMESRV_NOT_READY];
/// The others pass by themselves while a cluster starts.
pub const NEED_A_PERSON: [&str; 2] = [NO_SAFE_CANDIDATE, POD_FAILING];

pub fn problems(cluster: &Cluster, observed: &Observed) -> Vec<Finding> {
    let mut problems = name_server_problems(cluster, observed);
    for set in cluster.sets() {
        problems.extend(leadership::master(cluster, observed, &set).err());
        problems.extend(set.replicas().filter_map(|(replica, name)| replica_problem(observed, &set, replica, &name)));
    }
    problems.sort_by_key(|problem| ORDER.iter().position(|reason| *reason == problem.reason));
    problems
}

pub fn ready_name_servers(observed: &Observed) -> u32 {
    observed.namesrv_pods().map(|pod| u32::from(health(pod) == Health::Ready)).sum()
}

fn name_server_problems(cluster: &Cluster, observed: &Observed) -> Vec<Finding> {
    let (ready, wanted) = (ready_name_servers(observed), cluster.spec.name_servers.replicas);
    let mut problems: Vec<_> = (observed.namesrv_pods())
        .filter_map(|pod| match health(pod) {
            Health::Failing(why) => Some(Finding::new(POD_FAILING, format!("{} {why}", pod.name_any()))),
            _ => None,
        })
        .collect();
    if ready < wanted {
        problems.push(Finding::new(NAMESRV_NOT_READY, format!("{ready} of {wanted} nameservers are ready")));
    }
    if observed.service_ip(&names::namesrv(&cluster.name)).is_none() {
        problems.push(Finding::new(NAMESRV_NOT_READY, "the nameservers have no Service yet"));
    }
    problems
}

fn replica_problem(observed: &Observed, set: &Set, replica: ReplicaId, name: &str) -> Option<Finding> {
    let in_sync = || observed.record(set).is_some_and(|record| record.in_sync_replicas().contains(&replica));
    let state = match observed.broker_pod(set, name).map(health) {
        Some(Health::Failing(why)) => return Some(Finding::new(POD_FAILING, format!("{name} {why}"))),
        Some(Health::Absent(state)) => state,
        Some(Health::Unready) => "is running, but not ready",
        Some(Health::Ready) if !in_sync() => "is not in sync",
        Some(Health::Ready) if observed.pod_behind(name).is_none() => "has no Service",
        Some(Health::Ready) => return None,
        None => "does not exist (if this lasts, see the Events of its StatefulSet)",
    };
    Some(Finding::new(BROKER_NOT_READY, format!("{name} {state}")))
}
