//! One write to the API.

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
    /// The text says why.
    Delete(String),
}

/// What a new object starts with, beyond its manifest. Later applies leave it alone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Seed {
    Nothing,
    /// The IP that the Service had before, which clients may still hold.
    ClusterIp(String),
    RandomKey,
    PlaceholderRecord,
}
