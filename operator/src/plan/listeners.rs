//! The Services of the listeners. A broker's is pointed like its stable address, by [`super::repoint`].

use k8s_openapi::api::core::v1::{Service, ServicePort, ServiceSpec};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::ResourceExt;

use super::{Component, Manifest, Planner, Seed, service};
use crate::cluster::Cluster;
use crate::crd::{ListenerType, TARGET};
use crate::names::{self, FIRST_LISTENER_PORT, LISTENER_LABEL};
use crate::outside::Entrance;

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
    let Entrance { listener, set, target, overrides } = entrance;
    let component = set.map_or(Component::NameServer, Component::Broker);
    let mut metadata = component.metadata_named(cluster, entrance.service());
    metadata.labels.get_or_insert_default().insert(LISTENER_LABEL.to_owned(), listener.name.clone());
    let annotations = listener.annotations.iter().chain(overrides.iter().flat_map(|it| &it.annotations));
    metadata.annotations = Some(annotations.map(|(key, value)| (key.clone(), value.replace(TARGET, target))).collect());

    let mut port = ServicePort {
        node_port: overrides.and_then(|it| it.node_port),
        ..service::port(component.word(), entrance.port())
    };
    let mut spec = ServiceSpec { type_: Some(format!("{:?}", listener.kind)), ..Default::default() };
    if set.is_some() {
        spec.publish_not_ready_addresses = Some(true);
    } else {
        // By name, since the number can differ from pod to pod while the nameservers roll.
        port.target_port = Some(IntOrString::String(names::listener_port_name(&listener.name)));
        spec.selector = Some(component.selector_labels(cluster));
    }
    if listener.kind == ListenerType::LoadBalancer {
        spec.load_balancer_class.clone_from(&listener.load_balancer_class);
        spec.load_balancer_source_ranges.clone_from(&listener.load_balancer_source_ranges);
    }
    Manifest::new(Service { metadata, spec: Some(ServiceSpec { ports: Some(vec![port]), ..spec }), status: None })
}
