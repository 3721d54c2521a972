//! The Services of the listeners. A broker's is pointed like its stable address, by [`super::repoint`].

use k8s_openapi::api::core::v1::{Service, ServicePort, ServiceSpec};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::ResourceExt;

use super::metadata::cluster_metadata;
use super::{Component, Manifest, Planner, Seed, service};
use crate::cluster::Cluster;
use crate::crd::{ListenerType, TARGET};
use crate::names::{self, FIRST_LISTENER_PORT, LISTENER_LABEL};
use crate::outside::{Behind, Entrance};

impl Planner<'_> {
    /// Each has a chain of its own, so that a node port that is taken holds up nothing else.
    pub(super) fn listeners(&mut self) {
        let Self { cluster, observed, .. } = *self;
        for entrance in cluster.spec.listeners.iter().flat_map(|listener| Entrance::all(cluster, listener)) {
            let is_chosen = entrance.overrides.is_some_and(|it| it.node_port.is_some());
            let last = entrance.was(cluster).and_then(|was| was.node_port).filter(|_| !is_chosen);
            self.chain([self.ensure_seeded(manifest(cluster, &entrance), last.map_or(Seed::Nothing, Seed::NodePort))]);
        }
        let is_gone = |name: &String| cluster.spec.listeners.iter().all(|listener| listener.name != *name);
        for service in observed.services.iter().filter(|it| it.labels().get(LISTENER_LABEL).is_some_and(is_gone)) {
            self.chain([self.remove::<Service>(&service.name_any())]);
        }
    }
}

/// Each listener's name, and its port on the nameservers. The order in the spec does not matter.
pub fn ports(cluster: &Cluster) -> Vec<(&str, i32)> {
    let mut names: Vec<_> = cluster.spec.listeners.iter().map(|listener| listener.name.as_str()).collect();
    names.sort_unstable();
    names.into_iter().zip(FIRST_LISTENER_PORT..).collect()
}

fn manifest(cluster: &Cluster, entrance: &Entrance) -> Manifest {
    let Entrance { listener, behind, target, overrides } = entrance;
    let (name, mut spec) = (entrance.service(), ServiceSpec::default());
    let (mut metadata, mut port) = match *behind {
        Behind::NameServers => {
            spec.selector = Some(Component::NameServer.selector_labels(cluster));
            // By name, since the number can differ from pod to pod while the nameservers roll.
            let target_port = Some(IntOrString::String(names::listener_port_name(&listener.name)));
            let port = ServicePort { target_port, ..service::port("namesrv", entrance.port()) };
            (Component::NameServer.metadata_named(cluster, name), port)
        }
        Behind::Grpc => {
            spec.selector = Some(service::brokers_in_service(cluster));
            (cluster_metadata(cluster, name), service::grpc_port())
        }
        Behind::Broker(set) => {
            spec.publish_not_ready_addresses = Some(true);
            (Component::Broker(set).metadata_named(cluster, name), service::port("broker", entrance.port()))
        }
    };
    metadata.labels.get_or_insert_default().insert(LISTENER_LABEL.to_owned(), listener.name.clone());
    let annotations = listener.annotations.iter().chain(overrides.iter().flat_map(|it| &it.annotations));
    metadata.annotations = Some(annotations.map(|(key, value)| (key.clone(), value.replace(TARGET, target))).collect());

    port.node_port = overrides.and_then(|it| it.node_port);
    spec.type_ = Some(format!("{:?}", listener.kind));
    if listener.kind == ListenerType::LoadBalancer {
        spec.load_balancer_class.clone_from(&listener.load_balancer_class);
        spec.load_balancer_source_ranges.clone_from(&listener.load_balancer_source_ranges);
    }
    Manifest::new(Service { metadata, spec: Some(ServiceSpec { ports: Some(vec![port]), ..spec }), status: None })
}
