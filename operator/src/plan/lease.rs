//! The Lease that holds a set's election record. The brokers write the record; the operator only makes a blank one
//! (rule 10), keeps its numbers as the spec has them (rule 11), and adds orders.

use gantry_replication::{RECORD_ANNOTATION, Record, RecordError};
use k8s_openapi::api::coordination::v1::Lease;
use kube::ResourceExt;

use super::{Action, Component, Manifest, Step};
use crate::cluster::Cluster;
use crate::events::Event;
use crate::names::Set;
use crate::observed::record_in;

/// Metadata only, so that no apply can touch the record.
pub fn election(cluster: &Cluster, set: &Set) -> Manifest {
    Manifest::new(Lease { metadata: Component::Broker(set).metadata(cluster), spec: None })
}

pub fn repair_record(cluster: &Cluster, set: &Set, lease: &Lease) -> Option<Step> {
    let min_in_sync = cluster.spec.brokers.min_in_sync;
    let (record, outcome) = match record_in(lease) {
        // It would wait for replicas that are no longer wanted and have never had a volume.
        Ok(record) if record.is_blank() && record.replicas > set.replicas => {
            return Some(replace(set, lease, "it counts too many replicas"));
        }
        Ok(record) => match record.with_replicas(set.wanted.max(record.replicas)) {
            Some(resized) => (resized, format!("it counts {} replicas", set.wanted)),
            None => (record.with_min_in_sync(min_in_sync)?, format!("sends need {min_in_sync} in sync")),
        },
        Err(RecordError::Foreign) => {
            let blank = Record::blank(&lease.uid()?, set.replicas);
            let blank = blank.with_min_in_sync(min_in_sync).unwrap_or(blank);
            (blank, "it is blank, and the replicas will elect a master".to_owned())
        }
        Err(damage @ RecordError::Damaged(_)) => return Some(replace(set, lease, &damage.to_string())),
        Err(RecordError::Version(_)) => return None,
    };
    let event = Event::normal("RecordWritten", format!("Wrote the record of {}: {outcome}", set.name));
    Some(swap(set, lease, &record, event))
}

fn replace(set: &Set, lease: &Lease, why: &str) -> Step {
    Step::delete::<Lease>(&lease.metadata, Event::warning("Deleted", format!("Deleted Lease {}: {why}", set.name)))
}

pub fn swap(set: &Set, lease: &Lease, record: &Record, event: Event) -> Step {
    let mut lease = lease.clone();
    lease.annotations_mut().insert(RECORD_ANNOTATION.to_owned(), record.to_annotation());
    lease.spec.get_or_insert_default().holder_identity = record.holder_identity(&set.name);
    Step { action: Action::Swap(event), manifest: Manifest::new(lease) }
}
