//! The addresses of a cluster.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Service, ServicePort, ServiceSpec};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::metadata::{cluster_metadata, strings};
use super::{Component, Manifest};
use crate::cluster::Cluster;
use crate::names::{self, BROKER_PORT, CLUSTER_LABEL, GRPC_PORT, IN_SERVICE_LABEL, NAMESRV_PORT, Set, VIP_PORT};

/// For clients: only nameservers that know every set.
pub fn namesrv(cluster: &Cluster) -> Manifest {
    service(cluster, Component::NameServer, names::namesrv(&cluster.name), namesrv_spec(cluster))
}

/// For brokers: every nameserver, since one becomes ready only after the brokers have registered with it.
pub fn namesrv_headless(cluster: &Cluster) -> Manifest {
    let spec = ServiceSpec {
        cluster_ip: Some("None".into()),
        publish_not_ready_addresses: Some(true),
        ..namesrv_spec(cluster)
    };
    service(cluster, Component::NameServer, names::namesrv_headless(&cluster.name), spec)
}

/// One broker's address in routes. Clients keep a route for 30 s, so it must outlive the pod and not wait for probes.
/// Its selector is set by [`super::repoint`].
pub fn replica(cluster: &Cluster, set: &Set, name: &str) -> Manifest {
    let spec = ServiceSpec {
        ports: Some(vec![port("broker", BROKER_PORT), port("vip", VIP_PORT)]),
        publish_not_ready_addresses: Some(true),
        ..Default::default()
    };
    service(cluster, Component::Broker(set), name.to_owned(), spec)
}

/// Where gRPC clients ask for routes. Their messages go to the addresses in those.
pub fn grpc(cluster: &Cluster) -> Manifest {
    let spec = ServiceSpec {
        selector: Some(brokers_in_service(cluster)),
        ports: Some(vec![grpc_port()]),
        ..Default::default()
    };
    let metadata = cluster_metadata(cluster, names::grpc(&cluster.name));
    Manifest::new(Service { metadata, spec: Some(spec), status: None })
}

pub fn brokers_in_service(cluster: &Cluster) -> BTreeMap<String, String> {
    strings([(CLUSTER_LABEL, &cluster.name), (IN_SERVICE_LABEL, "true")])
}

/// Meshes and load balancers would go by the name, and expect HTTP/2 without the TLS that SDKs use by default.
pub fn grpc_port() -> ServicePort {
    ServicePort { app_protocol: Some("tcp".into()), ..port("grpc", GRPC_PORT) }
}

fn namesrv_spec(cluster: &Cluster) -> ServiceSpec {
    ServiceSpec {
        selector: Some(Component::NameServer.selector_labels(cluster)),
        ports: Some(vec![port("namesrv", NAMESRV_PORT)]),
        ..Default::default()
    }
}

fn service(cluster: &Cluster, component: Component, name: String, spec: ServiceSpec) -> Manifest {
    Manifest::new(Service { metadata: component.metadata_named(cluster, name), spec: Some(spec), status: None })
}

pub fn port(name: &str, number: i32) -> ServicePort {
    ServicePort {
        name: Some(name.into()),
        port: number,
        target_port: Some(IntOrString::Int(number)),
        protocol: Some("TCP".into()),
        ..Default::default()
    }
}
