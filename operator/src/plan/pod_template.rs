//! What broker and nameserver pods have in common: probes, security, placement and the user's settings.

use k8s_openapi::api::core::v1::{
    Affinity, Capabilities, ConfigMapVolumeSource, Container, ContainerPort, EnvVar, HTTPGetAction, PodAffinityTerm,
    PodAntiAffinity, PodSecurityContext, PodSpec, PodTemplateSpec, Probe, ResourceRequirements, SeccompProfile,
    SecurityContext, TopologySpreadConstraint, Volume, VolumeMount, WeightedPodAffinityTerm,
};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde_json::json;

use super::manifest::digest;
use super::{Component, secret};
use crate::cluster::Cluster;
use crate::crd::PodSettings;
use crate::names::{HTTP_PORT, REVISION_ANNOTATION};
use crate::observed::annotation;

pub const CONFIG_DIR: &str = "/etc/gantry";
pub const DATA_DIR: &str = "/var/lib/gantry";

const LOG_FORMAT: &str = "GANTRY_LOG_FORMAT";

/// The image's user and group.
const NON_ROOT: i64 = 65532;

/// The parts of a pod that are one component's own.
pub struct Server<'a> {
    pub component: Component<'a>,
    pub wishes: &'a PodSettings,
    pub default_requests: [(&'a str, &'a str); 2],
    /// What the process reads once. A change to it is a new revision, like a change to the pod.
    pub read_at_start: String,
    pub container: Container,
    pub pod: PodSpec,
}

impl Server<'_> {
    pub fn into_template(self, cluster: &Cluster, image: &str) -> PodTemplateSpec {
        let wishes = self.wishes;
        let peers = self.component.selector(cluster);
        let config = ConfigMapVolumeSource { name: self.component.name(cluster), ..Default::default() };
        let config = Volume { name: "config".into(), config_map: Some(config), ..Default::default() };
        let spec = PodSpec {
            containers: vec![self.finished_container(cluster, image)],
            volumes: joined(&self.pod.volumes, secret::volumes(cluster, self.component).chain([config])),
            image_pull_secrets: cluster.spec.image_pull_secrets.clone(),
            enable_service_links: Some(false),
            security_context: Some(wishes.security_context.clone().unwrap_or_else(restricted_pod)),
            affinity: Some(affinity(wishes, &peers)),
            topology_spread_constraints: spread_constraints(wishes, &peers),
            node_selector: wishes.node_selector.clone(),
            tolerations: wishes.tolerations.clone(),
            priority_class_name: wishes.priority_class_name.clone(),
            ..self.pod
        };

        let mut labels = wishes.pod_labels.clone().unwrap_or_default();
        labels.extend(self.component.labels(cluster));
        let mut annotations = wishes.pod_annotations.clone().unwrap_or_default();
        let revision = digest(&json!([spec, labels, annotations, self.read_at_start, cluster.restart]));
        annotations.insert(REVISION_ANNOTATION.to_owned(), revision);
        let metadata = ObjectMeta { labels: Some(labels), annotations: Some(annotations), ..Default::default() };
        PodTemplateSpec { metadata: Some(metadata), spec: Some(spec) }
    }

    fn finished_container(&self, cluster: &Cluster, image: &str) -> Container {
        let own = self.container.clone();
        let requests = self.default_requests.map(|(name, amount)| (name.to_owned(), Quantity(amount.to_owned())));
        let default_resources = ResourceRequirements { requests: Some(requests.into()), ..Default::default() };
        let wished = self.wishes.env.iter().flatten();
        let log_format = cluster.spec.log_format.clone().filter(|_| wished.clone().all(|it| it.name != LOG_FORMAT));
        let log_format = log_format.map(|it| EnvVar { name: LOG_FORMAT.into(), value: Some(it), value_from: None });
        Container {
            name: self.component.word().to_owned(),
            image: Some(image.to_owned()),
            image_pull_policy: cluster.spec.image_pull_policy.clone(),
            env: joined(&own.env, log_format.into_iter().chain(wished.cloned())),
            ports: joined(&own.ports, [port("http", HTTP_PORT)]),
            volume_mounts: joined(
                &own.volume_mounts,
                secret::mounts(self.component).chain([mount("config", CONFIG_DIR)]),
            ),
            resources: Some(self.wishes.resources.clone().unwrap_or(default_resources)),
            // Recovering a large store takes time, and a restart would only begin it again.
            startup_probe: Some(probe("/healthz", 1, 3600)),
            liveness_probe: Some(probe("/healthz", 10, 6)),
            readiness_probe: Some(probe("/readyz", 2, 2)),
            security_context: Some(restricted_container()),
            // Puts the error that ended the process where the cluster's status can quote it.
            termination_message_policy: Some("FallbackToLogsOnError".into()),
            ..own
        }
    }
}

pub fn revision(template: &PodTemplateSpec) -> Option<&str> {
    annotation(template.metadata.as_ref()?, REVISION_ANNOTATION)
}

pub fn port(name: &str, number: i32) -> ContainerPort {
    ContainerPort {
        name: Some(name.into()),
        container_port: number,
        protocol: Some("TCP".into()),
        ..Default::default()
    }
}

pub fn mount(volume: &str, path: &str) -> VolumeMount {
    VolumeMount { name: volume.into(), mount_path: path.into(), ..Default::default() }
}

fn joined<T: Clone>(first: &Option<Vec<T>>, more: impl IntoIterator<Item = T>) -> Option<Vec<T>> {
    Some(first.iter().flatten().cloned().chain(more).collect::<Vec<_>>()).filter(|all| !all.is_empty())
}

fn probe(path: &str, period_seconds: i32, failures: i32) -> Probe {
    let get = HTTPGetAction { path: Some(path.into()), port: IntOrString::String("http".into()), ..Default::default() };
    Probe {
        http_get: Some(get),
        period_seconds: Some(period_seconds),
        timeout_seconds: Some(3),
        failure_threshold: Some(failures),
        ..Default::default()
    }
}

fn restricted_pod() -> PodSecurityContext {
    PodSecurityContext {
        run_as_user: Some(NON_ROOT),
        run_as_group: Some(NON_ROOT),
        fs_group: Some(NON_ROOT),
        fs_group_change_policy: Some("OnRootMismatch".into()),
        ..Default::default()
    }
}

/// All that the `restricted` level asks for, so that it holds with any pod security context.
fn restricted_container() -> SecurityContext {
    SecurityContext {
        run_as_non_root: Some(true),
        allow_privilege_escalation: Some(false),
        read_only_root_filesystem: Some(true),
        capabilities: Some(Capabilities { drop: Some(vec!["ALL".into()]), add: None }),
        seccomp_profile: Some(SeccompProfile { type_: "RuntimeDefault".into(), localhost_profile: None }),
        ..Default::default()
    }
}

/// Spreading is only preferred, so that a cluster also starts on one node.
fn affinity(wishes: &PodSettings, peers: &LabelSelector) -> Affinity {
    let apart = |weight, topology_key: &str| WeightedPodAffinityTerm {
        weight,
        pod_affinity_term: PodAffinityTerm {
            label_selector: Some(peers.clone()),
            topology_key: topology_key.into(),
            ..Default::default()
        },
    };
    let mut affinity = wishes.affinity.clone().unwrap_or_default();
    affinity.pod_anti_affinity.get_or_insert_with(|| PodAntiAffinity {
        preferred_during_scheduling_ignored_during_execution: Some(vec![
            apart(100, "kubernetes.io/hostname"),
            apart(50, "topology.kubernetes.io/zone"),
        ]),
        required_during_scheduling_ignored_during_execution: None,
    });
    affinity
}

/// One spec serves every set, so it cannot name a set's own pods.
fn spread_constraints(wishes: &PodSettings, peers: &LabelSelector) -> Option<Vec<TopologySpreadConstraint>> {
    let mut constraints = wishes.topology_spread_constraints.clone()?;
    for constraint in &mut constraints {
        constraint.label_selector.get_or_insert_with(|| peers.clone());
    }
    Some(constraints)
}
