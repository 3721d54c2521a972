//! Which pod answers at a broker's address. The selector is no part of the Service's manifest: it follows the record.

use std::collections::BTreeMap;

use gantry_replication::{Leadership, Record, ReplicaId};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Service;
use kube::{Resource, ResourceExt};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::metadata::strings;
use crate::cluster::controller_of;
use crate::crd::RocketMqCluster;
use crate::names::{POD_NAME_LABEL, POINTED_BY_ANNOTATION, SET_LABEL};
use crate::observed::{annotation, record_in, replica_of, selected_pod};

/// The merge patch that points a replica's Service where it belongs, if it points elsewhere.
pub fn repoint(service: &Service, lease: Option<&Lease>) -> Option<Value> {
    let owner = controller_of(&service.metadata).filter(|owner| owner.kind == RocketMqCluster::kind(&()))?;
    let set = service.labels().get(SET_LABEL)?;
    let own = replica_of(service, set)?;
    let lease = lease.filter(|lease| controller_of(&lease.metadata).is_some_and(|its| its.uid == owner.uid));

    let mut patch = json!({"metadata": {"resourceVersion": service.metadata.resource_version}});
    let target = match lease.and_then(|lease| Some((lease, record_in(lease).ok()?))) {
        Some((lease, record)) => {
            let stamp = Stamp::of(lease, &record);
            if Stamp::on(service).is_some_and(|last| stamp.is_older_than(&last)) {
                return None;
            }
            patch["metadata"]["annotations"] = json!({POINTED_BY_ANNOTATION: json!(stamp).to_string()});
            target(&record, own)
        }
        // Without a record, the last choice is the best that is known.
        None if selected_pod(service).is_some() => return None,
        None => own,
    };

    let wanted = strings([(SET_LABEL, set), (POD_NAME_LABEL, &format!("{set}-{target}"))]);
    let present = service.spec.as_ref()?.selector.clone().unwrap_or_default();
    if present == wanted {
        return None;
    }
    let mut selector: BTreeMap<_, _> = present.into_keys().map(|key| (key, None)).collect();
    selector.extend(wanted.into_iter().map(|(key, value)| (key, Some(value))));
    patch["spec"] = json!({"selector": selector});
    Some(patch)
}

/// A replica itself while it is in sync, and otherwise the master, or whoever is about to be.
fn target(record: &Record, own: ReplicaId) -> ReplicaId {
    if record.in_sync_replicas().contains(&own) {
        return own;
    }
    match record.leadership() {
        Leadership::Held(master) => master.replica,
        Leadership::OpenToMembers(members) => members.first().copied().unwrap_or(own),
        Leadership::OpenToBest(_) | Leadership::AwaitingReplicas(_) | Leadership::VolumesLost(_) => own,
    }
}

/// The record that a Service was last pointed by, so that an operator replica whose watch lags does not undo it.
#[derive(Serialize, Deserialize)]
struct Stamp {
    lease: String,
    created: i64,
    seq: u64,
}

impl Stamp {
    fn of(lease: &Lease, record: &Record) -> Self {
        let created = lease.creation_timestamp().map_or(0, |time| time.0.as_second());
        Self { lease: record.lease_uid.clone(), created, seq: record.seq }
    }

    fn on(service: &Service) -> Option<Self> {
        serde_json::from_str(annotation(&service.metadata, POINTED_BY_ANNOTATION)?).ok()
    }

    fn is_older_than(&self, other: &Self) -> bool {
        if self.lease == other.lease { self.seq < other.seq } else { self.created < other.created }
    }
}
