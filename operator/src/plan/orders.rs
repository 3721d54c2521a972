//! Changes of master that the operator asks for: on a user's request, and away from a cordoned node.
//!
//! An order goes into the record, and the brokers carry it out. A request is an annotation on the cluster. It is removed
//! once it is ordered or refused, so that it cannot strike again after a later failover.

use gantry_replication::{Leadership, OrderError, Record, ReplicaId};
use k8s_openapi::api::core::v1::Pod;
use kube::api::ApiResource;
use serde_json::json;

use super::{Action, Manifest, Step, lease};
use crate::cluster::{Cluster, Request, RequestKind};
use crate::crd::RocketMqCluster;
use crate::events::Event;
use crate::health::{Health, health};
use crate::names::Set;
use crate::observed::Observed;

/// The steps that answer a request. There are none while the set's record awaits another swap.
pub fn answer(cluster: &Cluster, observed: &Observed, request: &Request) -> Vec<Step> {
    let Request { kind, pod } = request;
    let refuse = |why: &str| {
        let note = format!("Refused {}={pod:?}: {why}", kind.annotation());
        vec![dismiss(cluster, *kind, Some(Event::warning("RequestRefused", note)))]
    };
    let found = cluster.sets().find_map(|set| {
        let (replica, _) = set.replicas().find(|(_, name)| name == pod)?;
        Some((set, replica))
    });
    let Some((set, replica)) = found else { return refuse("it names no broker pod of this cluster") };
    let (Some(lease), Some(record)) = (observed.lease(&set), observed.record(&set)) else {
        return refuse("its set has no election record at present");
    };
    if lease::repair_record(cluster, &set, lease).is_some() {
        return Vec::new();
    }

    let (ordered, objection, event) = match kind {
        RequestKind::Switchover => (
            record.with_handover(replica),
            observed.broker_pod(&set, pod).and_then(|pod| unfit_heir(observed, pod)).map(str::to_owned),
            handover_ordered(pod, "as requested"),
        ),
        RequestKind::ForcePromote => (
            record.with_forced_promotion(replica),
            ready_member(observed, &set, &record).map(|pod| format!("{pod} has every message, and is still ready")),
            Event::warning("PromotionOrdered", format!("Ordered {pod} to become master by force, as requested")),
        ),
    };
    match (ordered, objection) {
        (Err(OrderError::AlreadyMaster), _) => vec![dismiss(cluster, *kind, None)],
        (Err(refusal), _) => refuse(&refusal.to_string()),
        (Ok(_), Some(objection)) => refuse(&objection),
        (Ok(ordered), None) => {
            let swap = ordered.map(|record| lease::swap(&set, lease, &record, event));
            swap.into_iter().chain([dismiss(cluster, *kind, None)]).collect()
        }
    }
}

/// Moves the master before a drain evicts it. If every heir is on a cordoned node too, it stays.
pub fn leave_cordoned_node(observed: &Observed, set: &Set) -> Option<Step> {
    let record = observed.record(set).filter(|record| record.order.is_none())?;
    let Leadership::Held(master) = record.leadership() else { return None };
    let pod = |replica: ReplicaId| observed.broker_pod(set, &set.replica_name(replica));
    let node = observed.cordoned_node_of(pod(master.replica)?)?;
    let is_fit = |pod: &Pod| health(pod) == Health::Ready && unfit_heir(observed, pod).is_none();
    let heir = record.heirs().into_iter().find(|heir| pod(*heir).is_some_and(is_fit))?;
    let event = handover_ordered(&set.replica_name(heir), &format!("because the master's node {node} is cordoned"));
    Some(lease::swap(set, observed.lease(set)?, &record.with_handover(heir).ok()??, event))
}

fn unfit_heir(observed: &Observed, pod: &Pod) -> Option<&'static str> {
    if pod.metadata.deletion_timestamp.is_some() {
        return Some("it is stopping");
    }
    observed.cordoned_node_of(pod).map(|_| "its node is cordoned")
}

fn ready_member(observed: &Observed, set: &Set, record: &Record) -> Option<String> {
    let mut members = record.in_sync_replicas().into_iter().map(|member| set.replica_name(member));
    members.find(|name| observed.broker_pod(set, name).is_some_and(|pod| health(pod) == Health::Ready))
}

fn handover_ordered(pod: &str, why: &str) -> Event {
    Event::normal("HandoverOrdered", format!("Ordered a handover to {pod}, {why}"))
}

/// The resourceVersion keeps this from removing a newer request.
fn dismiss(cluster: &Cluster, kind: RequestKind, event: Option<Event>) -> Step {
    let metadata = json!({"name": cluster.name, "resourceVersion": cluster.resource_version,
        "annotations": {kind.annotation(): null}});
    let manifest =
        Manifest { resource: ApiResource::erase::<RocketMqCluster>(&()), body: json!({"metadata": metadata}) };
    Step { action: Action::Dismiss(event), manifest }
}
