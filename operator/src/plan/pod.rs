//! What the operator does to broker pods.

use gantry_replication::{Leadership, Record, ReplicaId};
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::ResourceExt;

use super::metadata::{identity_of, strings};
use super::{Action, Manifest, Step};
use crate::health::{Health, health};
use crate::names::{ADDRESS_ANNOTATION, REVISION_ANNOTATION, ROLE_LABEL};
use crate::observed::annotation;

pub fn role(record: Option<&Record>, replica: ReplicaId) -> &'static str {
    match record.map(Record::leadership) {
        Some(Leadership::Held(master)) if master.replica == replica => "master",
        _ => "slave",
    }
}

/// Labels the pod with its role, and notes the address that it has when it is first seen.
pub fn mark(pod: &Pod, role: &str, address: Option<&str>) -> Option<Step> {
    let noted = annotation(&pod.metadata, ADDRESS_ANNOTATION);
    let address = noted.or(address);
    let marked = pod.labels().get(ROLE_LABEL).is_some_and(|label| label == role) && noted == address;
    let metadata = ObjectMeta {
        labels: Some(strings([(ROLE_LABEL, role)])),
        annotations: address.map(|address| strings([(ADDRESS_ANNOTATION, address)])),
        ..identity_of(&pod.metadata)
    };
    (!marked).then(|| Step { action: Action::Mark, manifest: Manifest::new(Pod { metadata, ..Default::default() }) })
}

pub fn is_outdated(pod: &Pod, revision: Option<&str>, address: Option<&str>) -> bool {
    let moved = annotation(&pod.metadata, ADDRESS_ANNOTATION).zip(address).is_some_and(|(then, now)| then != now);
    moved || annotation(&pod.metadata, REVISION_ANNOTATION) != revision
}

/// An outdated pod that is not running serves nobody, and the edit may be its cure. Running pods are left alone.
pub fn replace_if_failing(pod: &Pod) -> Option<Step> {
    matches!(health(pod), Health::Failing(_)).then(|| Step {
        action: Action::Delete("it was not running, and the spec has changed since it was created".to_owned()),
        manifest: Manifest::new(Pod { metadata: identity_of(&pod.metadata), ..Default::default() }),
    })
}
