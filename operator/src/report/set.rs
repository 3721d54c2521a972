//! The status of one replica set.

use gantry_replication::Record;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;

use super::leadership;
use crate::cluster::Cluster;
use crate::crd::{ElectionStatus, ForcedPromotionStatus, ReplicaStatus, SetStatus};
use crate::events::printable;
use crate::health::{Health, health};
use crate::names::{Fate, Set};
use crate::observed::{Observed, capacity};
use crate::plan::Notes;

const WAIT_LIMIT: usize = 512;

/// `None` for a set of which nothing is left. Without `notes` nothing was planned, and the set stays where it was.
pub fn status(
    cluster: &Cluster,
    observed: &Observed,
    set: &Set,
    notes: Option<&Notes>,
    now: Timestamp,
) -> Option<SetStatus> {
    let (record, was) = (observed.record(set), cluster.status.set(&set.name));
    let (phase, waiting_for) = match notes {
        Some(notes) => notes.progress.get(&set.name).map(|it| (it.phase, it.waiting_for.clone()))?,
        None => was.map(|was| (was.phase, was.waiting_for.clone()))?,
    };
    let is_vacant = !observed.surplus_services(set).is_empty() && !observed.has_surplus_pods(set);
    let claims = observed.claims_of(set);
    let replicas = set.replicas().map(|(replica, name)| ReplicaStatus {
        capacity: claims.iter().find(|(its, _)| *its == replica).and_then(|(_, it)| capacity(it)).map(str::to_owned),
        cluster_ip: observed.service_ip(&name).or(cluster.status.replica_ip(&name)).map(str::to_owned),
        served_by: observed.pod_behind(&name).map(str::to_owned),
        ready: observed.broker_pod(set, &name).is_some_and(|pod| health(pod) == Health::Ready),
        name,
    });
    // Both outlive the Lease.
    let last_election = was.and_then(|was| was.last_election.clone());
    let last_forced = was.and_then(|was| was.forced_promotion.clone());
    Some(SetStatus {
        name: set.name.clone(),
        phase,
        waiting_for: waiting_for.iter().map(|what| printable(what, WAIT_LIMIT)).collect(),
        abandoned: cluster.abandons(set),
        vacated: is_vacant.then(|| was.and_then(|was| was.vacated.clone()).unwrap_or(Time(now))),
        master: leadership::master(cluster, observed, set)
            .ok()
            .filter(|_| set.fate != Fate::Removed)
            .map(|master| set.replica_name(master)),
        epoch: record.as_ref().map_or(0, |record| record.epoch.0),
        in_sync: record.iter().flat_map(Record::in_sync_replicas).map(|replica| set.replica_name(replica)).collect(),
        replicas: replicas.collect(),
        last_election: record
            .as_ref()
            .and_then(|record| new_election(set, record, &last_election, now))
            .or(last_election),
        forced_promotion: record.and_then(|record| forced_promotion(set, record)).or(last_forced),
    })
}

fn new_election(set: &Set, record: &Record, last: &Option<ElectionStatus>, now: Timestamp) -> Option<ElectionStatus> {
    let (master, epoch) = (set.replica_name(record.master?), record.epoch.0);
    let known = last.as_ref().is_some_and(|last| last.master == master && last.epoch == epoch);
    let previous_master = last.as_ref().map(|last| last.master.clone());
    (!known).then_some(ElectionStatus { master, previous_master, epoch, time: Time(now) })
}

fn forced_promotion(set: &Set, record: Record) -> Option<ForcedPromotionStatus> {
    let forced = record.forced?;
    Some(ForcedPromotionStatus {
        replica: set.replica_name(forced.replica),
        epoch: forced.epoch.0,
        kept_up_to: forced.kept.end.0,
        passed_over: forced.passed_over.into_iter().map(|replica| set.replica_name(replica)).collect(),
    })
}
