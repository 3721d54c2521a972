//! Whether a set has a master, and if not, what a person can do about it.

use gantry_replication::{Leadership, LogRank, Record, RecordError, ReplicaId, Risk};
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::Finding;
use super::readiness::{NO_MASTER, NO_SAFE_CANDIDATE};
use crate::cluster::{Cluster, RequestKind};
use crate::health::{Health, health, running_since};
use crate::names::Set;
use crate::observed::{Observed, record_in};

const FIRST_PODS_WITHIN_SECONDS: i64 = 15;

/// The replica that leads. A record goes on naming a master that died alone, so the pods are asked too.
pub fn master(cluster: &Cluster, observed: &Observed, set: &Set) -> Result<ReplicaId, Finding> {
    let finding = |reason, why: String| Finding::new(reason, format!("{} has no master: {why}", set.name));
    let record = match observed.lease(set).map(record_in) {
        None | Some(Err(RecordError::Foreign)) => return Err(finding(NO_MASTER, "its Lease is being made".to_owned())),
        Some(Err(unusable)) => return Err(finding(NO_MASTER, unusable.to_string())),
        Some(Ok(record)) => record,
    };
    let awaited = record.awaited_replicas();
    let runs = |replica: &ReplicaId| {
        let pod = observed.broker_pod(set, &set.replica_name(*replica));
        pod.is_some_and(|pod| health(pod).is_running() && !is_back_unheard(cluster, set, &record, pod))
    };
    let is_new = record.is_blank() && record.runs.iter().all(|run| run.log == LogRank::default());
    if !is_new && !awaited.iter().any(runs) {
        if awaited.iter().any(|&replica| is_first_start(observed, set, replica)) {
            return Err(finding(NO_MASTER, format!("{} is starting", pods(set, &awaited))));
        }
        return Err(finding(NO_SAFE_CANDIDATE, choices(set, &record)));
    }
    match record.leadership() {
        Leadership::Held(master) => Ok(master.replica),
        Leadership::AwaitingReplicas(_) => {
            Err(finding(NO_MASTER, format!("the election waits for {} to start", pods(set, &awaited))))
        }
        _ => Err(finding(NO_MASTER, format!("an election is open to {}", pods(set, &awaited)))),
    }
}

/// A master that has restarted and cannot reach the Lease runs, but not as the member that the record names.
fn is_back_unheard(cluster: &Cluster, set: &Set, record: &Record, pod: &Pod) -> bool {
    let election = cluster.status.set(&set.name).and_then(|status| status.last_election.as_ref());
    let election = election.filter(|it| it.epoch == record.epoch.0 && pod.metadata.name.as_ref() == Some(&it.master));
    matches!(record.leadership(), Leadership::Held(_))
        && health(pod) == Health::Unready
        && election.zip(running_since(pod)).is_some_and(|(election, since)| *since > election.time)
}

/// A new set's first election is often over before the kubelet reports that the winner runs.
fn is_first_start(observed: &Observed, set: &Set, replica: ReplicaId) -> bool {
    let created = |metadata: &ObjectMeta| Some(metadata.creation_timestamp.as_ref()?.0.as_second());
    let pod = observed.broker_pod(set, &set.replica_name(replica)).filter(|pod| health(pod) == Health::STARTING);
    let times =
        pod.and_then(|pod| created(&pod.metadata)).zip(observed.lease(set).and_then(|lease| created(&lease.metadata)));
    times.is_some_and(|(pod, lease)| pod - lease <= FIRST_PODS_WITHIN_SECONDS)
}

/// Why a set is at risk or refuses sends, if it is.
pub fn degradation(cluster: &Cluster, observed: &Observed, set: &Set) -> Option<Finding> {
    let Ok(master) = master(cluster, observed, set) else {
        return Some(Finding::new(NO_MASTER, format!("{} has no master", set.name)));
    };
    let (in_sync, needed) = (observed.record(set)?.in_sync_replicas().len(), cluster.spec.brokers.min_in_sync);
    if in_sync < needed as usize {
        let message = format!("{} refuses sends: it has {in_sync} in sync, and minInSync is {needed}", set.name);
        return Some(Finding::new("BelowMinInSync", message));
    }
    let message = format!("{} is alone: no slave has its latest messages or can take over", set.replica_name(master));
    (in_sync == 1 && set.replicas > 1).then(|| Finding::new("MasterAlone", message))
}

fn choices(set: &Set, record: &Record) -> String {
    let wait = match record.leadership() {
        Leadership::VolumesLost(members) => {
            format!(
                "only {} had every message, on volumes that are gone, so waiting will not help",
                pods(set, &members)
            )
        }
        _ => format!("wait for {}, which may have messages that no other has", pods(set, &record.awaited_replicas())),
    };
    let Some(Risk { replica, keeps, .. }) = record.force_candidates().into_iter().next() else { return wait };
    let pod = set.replica_name(replica);
    let risk = if keeps == LogRank::default() {
        "whose log is empty: every message of the set would be lost".to_owned()
    } else {
        format!(
            "whose log ends at offset {} in epoch {}: every message that was acknowledged after that would be lost",
            keeps.end, keeps.last_epoch
        )
    };
    format!("{wait}. The annotation {}={pod} would force {pod}, {risk}", RequestKind::ForcePromote.annotation())
}

fn pods(set: &Set, replicas: &[ReplicaId]) -> String {
    replicas.iter().map(|replica| set.replica_name(*replica)).collect::<Vec<_>>().join(", ")
}
