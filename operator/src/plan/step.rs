//! One write to the API.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::Resource;

use super::Manifest;
use crate::events::Event;

#[derive(Clone, Debug)]
pub struct Step {
    pub action: Action,
    pub manifest: Manifest,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    /// The object was not among the cluster's. It may still exist, and be someone else's.
    Create(Seed),
    /// The manifest has changed.
    Update,
    /// Someone has changed the object.
    Repair,
    /// Sets metadata on a pod or claim, which Kubernetes made.
    Mark,
    /// Replaces the object, unless it has changed since it was read.
    Swap(Event),
    /// Removes a request from the cluster. The manifest is a merge patch.
    Dismiss(Option<Event>),
    /// The manifest is a merge patch.
    Patch(Event),
    Delete(Event),
    /// Deletes a pod without waiting for its node to confirm.
    Kill(Event),
}

impl Step {
    /// Deletes this very object, and not another that has taken its name.
    pub(super) fn delete<K: Resource<DynamicType = ()>>(live: &ObjectMeta, event: Event) -> Self {
        Self { action: Action::Delete(event), manifest: Manifest::naming::<K>(live) }
    }
}

/// What a new object starts with, beyond its manifest. Later applies leave it alone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Seed {
    Nothing,
    /// The IP that the Service had before, which clients may still hold.
    ClusterIp(String),
    /// Likewise its node port.
    NodePort(i32),
    RandomKey,
    PlaceholderRecord,
}
