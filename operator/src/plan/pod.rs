//! What the operator does to pods.

use gantry_replication::{Leadership, Record, ReplicaId};
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::ResourceExt;

use super::metadata::{identity_of, strings};
use super::{Action, Manifest, Step, pod_template, stateful_set};
use crate::cluster::Cluster;
use crate::names::{ADDRESS_ANNOTATION, CONFIG_ANNOTATION, IN_SERVICE_LABEL, REVISION_ANNOTATION, ROLE_LABEL, Set};
use crate::observed::{Observed, annotation};
use crate::validate::Settings;

pub fn role(record: Option<&Record>, replica: ReplicaId) -> &'static str {
    match record.map(Record::leadership) {
        Some(Leadership::Held(master)) if master.replica == replica => "master",
        _ => "slave",
    }
}

/// Labels the pod, notes the address that it has when it is first seen, and the `config` that is written.
pub fn mark(pod: &Pod, role: &str, in_service: bool, address: Option<&str>, config: Option<&str>) -> Option<Step> {
    let labels = strings([(ROLE_LABEL, role), (IN_SERVICE_LABEL, &in_service.to_string())]);
    let noted = |key| annotation(&pod.metadata, key);
    let wanted = [
        (ADDRESS_ANNOTATION, noted(ADDRESS_ANNOTATION).or(address)),
        (CONFIG_ANNOTATION, config.or(noted(CONFIG_ANNOTATION))),
    ];
    let marked = labels.iter().all(|(key, value)| pod.labels().get(key) == Some(value))
        && wanted.iter().all(|(key, value)| noted(key) == *value);
    let metadata = ObjectMeta {
        labels: Some(labels),
        annotations: Some(
            wanted.iter().filter_map(|&(key, value)| Some((key.to_owned(), value?.to_owned()))).collect(),
        ),
        ..identity_of(&pod.metadata)
    };
    (!marked).then(|| Step { action: Action::Mark, manifest: Manifest::new(Pod { metadata, ..Default::default() }) })
}

/// Notes on a nameserver the `config` that is written.
pub fn renew_files(pod: &Pod, config: &str) -> Option<Step> {
    let metadata =
        ObjectMeta { annotations: Some(strings([(CONFIG_ANNOTATION, config)])), ..identity_of(&pod.metadata) };
    (annotation(&pod.metadata, CONFIG_ANNOTATION) != Some(config))
        .then(|| Step { action: Action::Mark, manifest: Manifest::new(Pod { metadata, ..Default::default() }) })
}

/// The set's pods that were started from an earlier spec, or with an address that is no longer theirs.
pub fn outdated<'a>(
    cluster: &Cluster,
    settings: &Settings,
    observed: &'a Observed,
    set: &Set,
) -> Vec<(ReplicaId, &'a Pod)> {
    let template = stateful_set::template(cluster, settings, set);
    let outdated = set.replicas().filter_map(|(replica, name)| {
        let pod = observed.broker_pod(set, &name)?;
        let addresses = annotation(&pod.metadata, ADDRESS_ANNOTATION).zip(observed.service_ip(&name));
        let has_moved = addresses.is_some_and(|(then, now)| then != now);
        (has_moved || revision(pod) != pod_template::revision(&template)).then_some((replica, pod))
    });
    outdated.collect()
}

pub fn revision(pod: &Pod) -> Option<&str> {
    annotation(&pod.metadata, REVISION_ANNOTATION)
}
