//! Changes of master that the operator asks for. An order goes into the record, and the brokers carry it out.

use gantry_replication::{Leadership, ReplicaId};
use k8s_openapi::api::core::v1::Pod;

use super::{Step, lease};
use crate::events::Event;
use crate::names::Set;
use crate::observed::Observed;

/// Moves the master before a drain evicts it. If every heir is on a cordoned node too, it stays.
pub fn leave_cordoned_node(observed: &Observed, set: &Set) -> Option<Step> {
    let Leadership::Held(master) = observed.record(set)?.leadership() else { return None };
    let node = observed.cordoned_node_of(observed.broker_pod(set, &set.replica_name(master.replica))?)?;
    hand_over(observed, set, set.replicas, &format!("because the master's node {node} is cordoned"))
}

/// Orders a handover to the first fit replica below this number, unless there is none or an order stands.
pub fn hand_over(observed: &Observed, set: &Set, below: u32, why: &str) -> Option<Step> {
    let record = observed.record(set).filter(|record| record.order.is_none())?;
    let is_fit = |heir: &ReplicaId| {
        let pod = observed.broker_pod(set, &set.replica_name(*heir));
        heir.0 < below && observed.is_ready(set, *heir) && pod.is_some_and(|pod| unfit_heir(observed, pod).is_none())
    };
    let heir = record.heirs().into_iter().find(is_fit)?;
    let event = handover_ordered(&set.replica_name(heir), why);
    Some(lease::swap(set, observed.lease(set)?, &record.with_handover(heir).ok()??, event))
}

pub fn unfit_heir(observed: &Observed, pod: &Pod) -> Option<&'static str> {
    if pod.metadata.deletion_timestamp.is_some() {
        return Some("it is stopping");
    }
    observed.cordoned_node_of(pod).map(|_| "its node is cordoned")
}

pub fn handover_ordered(pod: &str, why: &str) -> Event {
    Event::normal("HandoverOrdered", format!("Ordered a handover to {pod}, {why}"))
}
