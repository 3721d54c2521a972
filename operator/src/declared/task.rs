//! What a round comes to for one resource.

use kube::ResourceExt;

use super::reach::Reach;
use super::resource::{self, Data, Declared, Edits, Standing};
use crate::crd::WhenDeleted;
use crate::finding::Finding;

pub struct Task<'a, K> {
    pub resource: &'a K,
    pub edits: Edits,
    /// `None` leaves the status as it is.
    pub seen: Option<Result<Standing, Finding>>,
    /// Whether it should have the finalizer afterwards.
    pub is_held: bool,
}

impl<'a, K: Declared> Task<'a, K> {
    pub fn idle(resource: &'a K, is_held: bool) -> Self {
        Self { resource, edits: Edits::new(), seen: None, is_held }
    }

    pub fn saying(self, problem: Finding) -> Self {
        Self { seen: Some(Err(problem)), ..self }
    }

    pub fn unreachable(self, why: &str) -> Self {
        let message = format!("cluster {} cannot be asked: {why}", self.resource.cluster());
        self.saying(Finding::new("ClusterNotReady", message))
    }

    pub fn without_cluster(resource: &'a K) -> Self {
        let message = format!("this namespace has no RocketMQCluster {}", resource.cluster());
        Self::idle(resource, false).saying(Finding::new("ClusterNotFound", message))
    }

    /// `None` unless another resource has its name.
    pub fn in_conflict(resource: &'a K, owner: Option<&K>) -> Option<Self> {
        let owner = owner.filter(|owner| owner.uid() != resource.uid())?.name_any();
        let message = format!("{} {owner} is older and claims the name {} too", K::kind(&()), resource.claimed());
        Some(Self::idle(resource, false).saying(Finding::new("NameConflict", message)))
    }
}

/// For a topic or a group.
pub fn of_data<'a, K: Data>(resource: &'a K, owner: Option<&K>, reach: Option<&Reach>) -> Task<'a, K> {
    let deletes_data = resource.when_deleted() == WhenDeleted::Delete;
    let idle = Task::idle(resource, deletes_data);
    if resource::is_deleted(resource) {
        // Another resource that claims the name takes the data over.
        let must_delete = deletes_data && resource::is_held(resource) && owner.is_none();
        return match reach.filter(|_| must_delete).map(|reach| (reach, reach.closure())) {
            Some((reach, None)) => Task { edits: resource.remove(&reach.holders), is_held: false, ..idle },
            Some((_, Some(why))) => idle.unreachable(why),
            None => Task { is_held: false, ..idle },
        };
    }
    if let Some(task) = Task::in_conflict(resource, owner) {
        return task;
    }
    let Some(reach) = reach else { return Task::without_cluster(resource) };
    match reach.closure() {
        None => {
            let (edits, standing) = resource.converge(&reach.holders);
            Task { edits, seen: Some(Ok(standing)), ..idle }
        }
        // A failover must not rewrite the status of every topic twice.
        Some(_) if resource::is_observed(resource) && resource.status().is_some_and(|it| it.lag.is_some()) => idle,
        Some(why) => idle.unreachable(why),
    }
}
