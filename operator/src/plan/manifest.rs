//! An object of any kind, as the operator wants it.

use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::Resource;
use kube::api::ApiResource;
use ring::digest::SHA256;
use serde::Serialize;
use serde_json::{Value, json};

use super::metadata::identity_of;
use crate::cluster::Cluster;
use crate::crd::RocketMqCluster;
use crate::names::MANIFEST_ANNOTATION;
use crate::observed::annotation;
use crate::secrets::hex;

#[derive(Clone, Debug)]
pub struct Manifest {
    pub resource: ApiResource,
    pub body: Value,
}

impl Manifest {
    pub fn new<K: Resource<DynamicType = ()> + Serialize>(object: K) -> Self {
        Self { resource: ApiResource::erase::<K>(&()), body: json!(object) }
    }

    /// Names exactly this object, and sets nothing.
    pub fn naming<K: Resource<DynamicType = ()>>(live: &ObjectMeta) -> Self {
        Self { resource: ApiResource::erase::<K>(&()), body: json!({"metadata": identity_of(live)}) }
    }

    /// A merge patch of the cluster. The resourceVersion keeps it from undoing a newer edit.
    pub fn patch_of(cluster: &Cluster, mut body: Value) -> Self {
        body["metadata"]["name"] = json!(cluster.name);
        body["metadata"]["resourceVersion"] = json!(cluster.resource_version);
        Self { resource: ApiResource::erase::<RocketMqCluster>(&()), body }
    }

    pub fn kind(&self) -> &str {
        &self.resource.kind
    }

    pub fn name(&self) -> &str {
        self.body["metadata"]["name"].as_str().unwrap_or_default()
    }

    /// Adds the digest by which [`Self::was_applied_to`] knows this manifest again.
    pub(super) fn stamped(mut self) -> Self {
        self.body["metadata"]["annotations"][MANIFEST_ANNOTATION] = digest(&self.body).into();
        self
    }

    pub(super) fn was_applied_to(&self, live: &ObjectMeta) -> bool {
        annotation(live, MANIFEST_ANNOTATION) == self.body["metadata"]["annotations"][MANIFEST_ANNOTATION].as_str()
    }

    /// Makes the write fail if the name has meanwhile gone to another object.
    pub fn only_for(mut self, live: &ObjectMeta) -> Self {
        self.body["metadata"]["uid"] = json!(live.uid);
        self
    }
}

impl fmt::Display for Manifest {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", self.kind(), self.name())
    }
}

pub fn digest(value: &Value) -> String {
    let hash = ring::digest::digest(&SHA256, value.to_string().as_bytes());
    hex(&hash.as_ref()[..8])
}
