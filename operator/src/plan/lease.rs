//! The Lease that holds a set's election record. The brokers write the record; the operator only by rules 10 and 11.

use gantry_replication::{RECORD_ANNOTATION, Record, RecordError};
use k8s_openapi::api::coordination::v1::Lease;
use kube::ResourceExt;

use super::metadata::identity_of;
use super::{Action, Component, Manifest, Step};
use crate::cluster::Cluster;
use crate::names::Set;
use crate::observed::record_in;

/// Metadata only, so that no apply can touch the record.
pub fn election(cluster: &Cluster, set: &Set) -> Manifest {
    Manifest::new(Lease { metadata: Component::Broker(set).metadata(cluster), spec: None })
}

pub fn repair_record(set: &Set, lease: &Lease) -> Option<Step> {
    match record_in(lease) {
        Ok(record) => {
            let resized = record.with_replicas(set.replicas)?;
            Some(swap(set, lease, &resized, format!("its record counts {} replicas", set.replicas)))
        }
        Err(RecordError::Foreign) => {
            let blank = Record::blank(&lease.uid()?, set.replicas);
            Some(swap(set, lease, &blank, "its record is blank, and the replicas will elect a master".to_owned()))
        }
        Err(damage @ RecordError::Damaged(_)) => Some(Step {
            action: Action::Delete(damage.to_string()),
            manifest: Manifest::new(Lease { metadata: identity_of(&lease.metadata), spec: None }),
        }),
        Err(RecordError::Version(_)) => None,
    }
}

fn swap(set: &Set, lease: &Lease, record: &Record, outcome: String) -> Step {
    let mut lease = lease.clone();
    lease.annotations_mut().insert(RECORD_ANNOTATION.to_owned(), record.to_annotation());
    lease.spec.get_or_insert_default().holder_identity = record.holder_identity(&set.name);
    Step { action: Action::Swap(outcome), manifest: Manifest::new(lease) }
}
