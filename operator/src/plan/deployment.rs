//! The nameservers. Brokers give them back all that they know, so they need neither a name nor a volume.

use k8s_openapi::api::apps::v1::{Deployment, DeploymentSpec, DeploymentStrategy, RollingUpdateDeployment};
use k8s_openapi::api::core::v1::{
    Container, EmptyDirVolumeSource, Lifecycle, LifecycleHandler, PodSpec, PodTemplateSpec, SleepAction, Volume,
};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::pod_template::{CONFIG_DIR, DATA_DIR, Server, mount, port};
use super::{Component, Manifest, config_map, listeners};
use crate::cluster::Cluster;
use crate::names::{NAMESRV_PORT, listener_port_name};
use crate::validate::Settings;

/// Time for the nodes to take a stopping pod out of the Service, so that no client is refused.
const DRAIN_SECONDS: i64 = 3;

pub fn namesrv(cluster: &Cluster, template: &PodTemplateSpec) -> Manifest {
    let one_more_at_a_time =
        RollingUpdateDeployment { max_surge: Some(IntOrString::Int(1)), max_unavailable: Some(IntOrString::Int(0)) };
    let spec = DeploymentSpec {
        replicas: Some(cluster.spec.name_servers.replicas.cast_signed()),
        selector: Component::NameServer.selector(cluster),
        strategy: Some(DeploymentStrategy {
            type_: Some("RollingUpdate".into()),
            rolling_update: Some(one_more_at_a_time),
        }),
        template: template.clone(),
        ..Default::default()
    };
    Manifest::new(Deployment { metadata: Component::NameServer.metadata(cluster), spec: Some(spec), status: None })
}

pub fn template(cluster: &Cluster, settings: &Settings) -> PodTemplateSpec {
    let drain = LifecycleHandler { sleep: Some(SleepAction { seconds: DRAIN_SECONDS }), ..Default::default() };
    let outside = listeners::ports(cluster).into_iter().map(|(name, number)| port(&listener_port_name(name), number));
    let container = Container {
        command: Some(vec!["gantry-namesrv".into(), "-c".into(), format!("{CONFIG_DIR}/{}", config_map::NAMESRV_FILE)]),
        ports: Some([port("namesrv", NAMESRV_PORT)].into_iter().chain(outside).collect()),
        volume_mounts: Some(vec![mount("data", DATA_DIR)]),
        lifecycle: Some(Lifecycle { pre_stop: Some(drain), ..Default::default() }),
        ..Default::default()
    };
    let scratch =
        Volume { name: "data".into(), empty_dir: Some(EmptyDirVolumeSource::default()), ..Default::default() };
    let server = Server {
        component: Component::NameServer,
        wishes: &cluster.spec.name_servers.pod,
        default_requests: [("cpu", "25m"), ("memory", "32Mi")],
        read_at_start: config_map::namesrv_at_start(cluster, settings).to_string(),
        container,
        pod: PodSpec {
            automount_service_account_token: Some(false),
            volumes: Some(vec![scratch]),
            ..Default::default()
        },
    };
    server.into_template(cluster, &settings.image)
}
