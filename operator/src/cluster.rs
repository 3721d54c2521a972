//! A cluster resource, with the optional parts of its metadata settled.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use kube::{Resource, ResourceExt};

use crate::crd::{ClusterSpec, ClusterStatus, RocketMqCluster};
use crate::events::printable;
use crate::names::{CLUSTER_LABEL, Fate, MANAGED_BY_LABEL, OPERATOR, PAUSED_ANNOTATION, RESTART_ANNOTATION, Set};

#[derive(Clone, Debug)]
pub struct Cluster {
    pub name: String,
    pub namespace: String,
    pub generation: i64,
    pub resource_version: Option<String>,
    /// What the cluster's objects point back with.
    pub owner: OwnerReference,
    pub spec: ClusterSpec,
    /// What was last reported.
    pub status: ClusterStatus,
    /// The first request that waits for an answer.
    pub request: Option<Request>,
    pub paused: bool,
    /// The latest value of the restart annotation, so that removing that restarts nothing.
    pub restart: Option<String>,
    /// As the spec has them, until they are [laid out](crate::layout::lay_out).
    pub all_sets: Vec<Set>,
}

/// What a user asks for by annotating the cluster with the name of a pod or set.
#[derive(Clone, Debug)]
pub struct Request {
    pub kind: RequestKind,
    pub target: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RequestKind {
    Switchover,
    ForcePromote,
    Replace,
    AbandonBacklog,
}

impl RequestKind {
    const ALL: [Self; 4] = [Self::Switchover, Self::ForcePromote, Self::Replace, Self::AbandonBacklog];

    pub fn annotation(self) -> &'static str {
        match self {
            Self::Switchover => "rocketmq.gantry.dev/switchover",
            Self::ForcePromote => "rocketmq.gantry.dev/force-promote",
            Self::Replace => "rocketmq.gantry.dev/replace",
            Self::AbandonBacklog => "rocketmq.gantry.dev/abandon-backlog",
        }
    }
}

impl Cluster {
    /// `None` for a resource that did not come from an API server.
    pub fn new(resource: RocketMqCluster) -> Option<Self> {
        let (annotations, brokers) = (resource.annotations(), &resource.spec.brokers);
        let request = |kind: RequestKind| Some(Request { kind, target: annotations.get(kind.annotation())?.clone() });
        let restart = annotations.get(RESTART_ANNOTATION).map(|value| printable(value, 256));
        Some(Self {
            request: RequestKind::ALL.into_iter().find_map(request),
            paused: annotations.get(PAUSED_ANNOTATION).is_some_and(|value| value.trim().eq_ignore_ascii_case("true")),
            restart: restart.or_else(|| resource.status.as_ref()?.restart.clone()),
            all_sets: (0..brokers.sets).map(|index| Set::new(&resource.name_any(), index, brokers.replicas)).collect(),
            owner: OwnerReference { controller: Some(true), ..resource.owner_ref(&())? },
            name: resource.metadata.name?,
            namespace: resource.metadata.namespace?,
            generation: resource.metadata.generation?,
            resource_version: resource.metadata.resource_version,
            spec: resource.spec,
            status: resource.status.unwrap_or_default(),
        })
    }

    /// The sets that must run.
    pub fn sets(&self) -> impl Iterator<Item = Set> + '_ {
        self.all_sets.iter().filter(|set| set.fate != Fate::Removed).cloned()
    }

    /// Whether a user has asked to remove this set with whatever it holds. That lapses if the set is wanted again.
    pub fn abandons(&self, set: &Set) -> bool {
        let is_asked = |request: &Request| request.kind == RequestKind::AbandonBacklog && request.target == set.name;
        set.fate != Fate::Stays
            && (self.request.as_ref().is_some_and(is_asked)
                || self.status.set(&set.name).is_some_and(|it| it.abandoned))
    }

    /// Whether the operator may change this object: it is this cluster's, or was made for a cluster of this name and
    /// has no controller, as after `kubectl delete --cascade=orphan` or a restore from backup.
    pub fn may_manage(&self, object: &ObjectMeta) -> bool {
        let label = |key: &str| object.labels.as_ref()?.get(key).map(String::as_str);
        match controller_of(object) {
            Some(controller) => controller.uid == self.owner.uid,
            None => label(CLUSTER_LABEL) == Some(&self.name) && label(MANAGED_BY_LABEL) == Some(OPERATOR),
        }
    }
}

pub fn controller_of(object: &ObjectMeta) -> Option<&OwnerReference> {
    object.owner_references.iter().flatten().find(|owner| owner.controller == Some(true))
}
