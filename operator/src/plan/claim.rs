//! Whether volumes go with the cluster.
//!
//! A StatefulSet's own retention policy would also delete them when only the StatefulSet is deleted. So the claims
//! point at the cluster instead.

use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};

use super::metadata::identity_of;
use super::{Action, Manifest, Step};
use crate::cluster::Cluster;
use crate::crd::WhenDeleted;
use crate::names::{DATA_VOLUME, set_index};

pub fn retention(cluster: &Cluster, claim: &ObjectMeta) -> Option<Step> {
    // A copy that someone made of a claim has its labels too.
    let (set, replica) = claim.name.as_deref()?.strip_prefix(DATA_VOLUME)?.strip_prefix('-')?.rsplit_once('-')?;
    let is_ours = set_index(&cluster.name, set).is_some() && replica.parse::<u32>().is_ok();
    let goes_with_cluster = cluster.spec.brokers.storage.when_deleted == WhenDeleted::Delete;
    let owned = claim.owner_references.iter().flatten().any(|owner| owner.uid == cluster.owner.uid);
    if !is_ours || owned == goes_with_cluster || claim.deletion_timestamp.is_some() {
        return None;
    }
    let owner = OwnerReference { controller: None, ..cluster.owner.clone() };
    let metadata = ObjectMeta { owner_references: goes_with_cluster.then(|| vec![owner]), ..identity_of(claim) };
    Some(Step {
        action: Action::Mark,
        manifest: Manifest::new(PersistentVolumeClaim { metadata, ..Default::default() }),
    })
}
