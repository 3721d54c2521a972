//! The brokers of one replica set.

use std::collections::BTreeMap;

use gantry_protocol::scaling::is_live_key;
use k8s_openapi::api::apps::v1::{StatefulSet, StatefulSetSpec, StatefulSetUpdateStrategy};
use k8s_openapi::api::core::v1::{
    Container, EnvVar, EnvVarSource, ObjectFieldSelector, PersistentVolumeClaim, PersistentVolumeClaimSpec, PodSpec,
    PodTemplateSpec, VolumeResourceRequirements,
};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::pod_template::{DATA_DIR, Server, mount, port};
use super::volumes::requested;
use super::{Component, Manifest, config_map};
use crate::cluster::Cluster;
use crate::names::{BROKER_PORT, DATA_VOLUME, GRPC_PORT, IN_SERVICE_LABEL, REPLICATION_PORT, Set, VIP_PORT};
use crate::quantity;
use crate::validate::Settings;

/// A stopping broker hands over, and then relays for up to 35 s, until its clients have a new route.
const STOP_GRACE_SECONDS: i64 = 60;

pub fn brokers(cluster: &Cluster, set: &Set, template: &PodTemplateSpec, live: Option<&StatefulSet>) -> Manifest {
    let component = Component::Broker(set);
    let spec = StatefulSetSpec {
        replicas: Some(set.replicas.cast_signed()),
        selector: component.selector(cluster),
        // No replica is ready before the first election, and that needs all of them.
        pod_management_policy: Some("Parallel".into()),
        // Kubernetes would restart by ordinal, whoever is master and whoever is in sync.
        update_strategy: Some(StatefulSetUpdateStrategy { type_: Some("OnDelete".into()), rolling_update: None }),
        template: template.clone(),
        volume_claim_templates: Some(vec![claim_template(cluster, live)]),
        ..Default::default()
    };
    Manifest::new(StatefulSet { metadata: component.metadata(cluster), spec: Some(spec), status: None })
}

pub fn template(cluster: &Cluster, settings: &Settings, set: &Set) -> PodTemplateSpec {
    let container = Container {
        command: Some(vec!["gantry-broker".into(), "-c".into(), config_map::broker_path()]),
        env: Some(vec![
            from_pod("POD_NAME", "metadata.name"),
            from_pod("GANTRY_POD_IP", "status.podIP"),
            from_pod("GANTRY_NODE_NAME", "spec.nodeName"),
        ]),
        ports: Some(vec![
            port("broker", BROKER_PORT),
            port("vip", VIP_PORT),
            port("grpc", GRPC_PORT),
            port("replication", REPLICATION_PORT),
        ]),
        volume_mounts: Some(vec![mount(DATA_VOLUME, DATA_DIR)]),
        ..Default::default()
    };
    let config = config_map::broker_shared(cluster, settings, set);
    let server = Server {
        component: Component::Broker(set),
        wishes: &cluster.spec.brokers.pod,
        default_requests: [("cpu", "100m"), ("memory", "128Mi")],
        read_at_start: config.only(|key| !is_live_key(key)).to_string(),
        container,
        pod: PodSpec {
            service_account_name: Some(set.name.clone()),
            termination_grace_period_seconds: Some(STOP_GRACE_SECONDS),
            ..Default::default()
        },
    };
    let mut template = server.into_template(cluster, &settings.image);
    // The first set is never hidden, so the gRPC endpoint may find its new pods also while no operator runs.
    if set.index == 0 {
        let labels = template.metadata.get_or_insert_default().labels.get_or_insert_default();
        labels.insert(IN_SERVICE_LABEL.to_owned(), true.to_string());
    }
    template
}

/// Whether a pod that is created now gets the present template.
pub fn is_seen_by_its_controller(set: &StatefulSet) -> bool {
    set.status.as_ref().is_some_and(|status| status.observed_generation == set.metadata.generation)
}

/// A StatefulSet's template cannot change. So later claims start at its first size too, and are grown like the others.
fn claim_template(cluster: &Cluster, live: Option<&StatefulSet>) -> PersistentVolumeClaim {
    let storage = &cluster.spec.brokers.storage;
    let first = live.and_then(|live| requested(live.spec.as_ref()?.volume_claim_templates.as_ref()?.first()?));
    let size = first.filter(|first| quantity::bytes(first) != quantity::bytes(&storage.size)).unwrap_or(&storage.size);
    let requests = BTreeMap::from([("storage".to_owned(), Quantity(size.to_owned()))]);
    PersistentVolumeClaim {
        metadata: ObjectMeta { name: Some(DATA_VOLUME.into()), ..Default::default() },
        spec: Some(PersistentVolumeClaimSpec {
            access_modes: Some(vec!["ReadWriteOnce".into()]),
            storage_class_name: storage.storage_class_name.clone(),
            resources: Some(VolumeResourceRequirements { requests: Some(requests), limits: None }),
            ..Default::default()
        }),
        status: None,
    }
}

fn from_pod(name: &str, field_path: &str) -> EnvVar {
    let field = ObjectFieldSelector { api_version: Some("v1".into()), field_path: field_path.into() };
    let source = EnvVarSource { field_ref: Some(field), ..Default::default() };
    EnvVar { name: name.into(), value: None, value_from: Some(source) }
}
