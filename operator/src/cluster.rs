//! A cluster resource, with the optional parts of its metadata settled.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use kube::{Resource, ResourceExt};

use crate::crd::{ClusterSpec, ClusterStatus, RocketMqCluster};
use crate::names::{CLUSTER_LABEL, MANAGED_BY_LABEL, OPERATOR, Set};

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
}

/// What a user asks for by annotating the cluster with a pod's name.
#[derive(Clone, Debug)]
pub struct Request {
    pub kind: RequestKind,
    pub pod: String,
}

#[derive(Clone, Copy, Debug)]
pub enum RequestKind {
    Switchover,
    ForcePromote,
}

impl RequestKind {
    pub fn annotation(self) -> &'static str {
        match self {
            Self::Switchover => "rocketmq.gantry.dev/switchover",
            Self::ForcePromote => "rocketmq.gantry.dev/force-promote",
        }
    }
}

impl Cluster {
    /// `None` for a resource that did not come from an API server.
    pub fn new(resource: RocketMqCluster) -> Option<Self> {
        let request =
            |kind: RequestKind| Some(Request { kind, pod: resource.annotations().get(kind.annotation())?.clone() });
        Some(Self {
            request: request(RequestKind::Switchover).or_else(|| request(RequestKind::ForcePromote)),
            owner: OwnerReference { controller: Some(true), ..resource.owner_ref(&())? },
            name: resource.metadata.name?,
            namespace: resource.metadata.namespace?,
            generation: resource.metadata.generation?,
            resource_version: resource.metadata.resource_version,
            spec: resource.spec,
            status: resource.status.unwrap_or_default(),
        })
    }

    pub fn sets(&self) -> impl Iterator<Item = Set> + '_ {
        (0..self.spec.brokers.sets).map(|index| Set::new(&self.name, index, self.spec.brokers.replicas))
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
