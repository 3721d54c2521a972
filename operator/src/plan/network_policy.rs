//! Who may connect to a cluster's pods. What they connect to themselves is not restricted.

use k8s_openapi::api::networking::v1::{
    NetworkPolicy, NetworkPolicyIngressRule, NetworkPolicyPeer, NetworkPolicyPort, NetworkPolicySpec,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::metadata::{cluster_metadata, strings};
use super::{Manifest, Planner, listeners};
use crate::names::{
    self, BROKER_PORT, CLUSTER_LABEL, GRPC_PORT, HTTP_PORT, MANAGED_BY_LABEL, NAMESRV_PORT, OPERATOR, VIP_PORT,
};

impl Planner<'_> {
    pub(super) fn network_policy(&mut self) {
        let cluster = self.cluster;
        let name = names::network_policy(&cluster.name);
        let Some(peers) = &cluster.spec.network_policy else {
            return self.chain([self.remove::<NetworkPolicy>(&name)]);
        };
        let members = labelled([(CLUSTER_LABEL, &cluster.name), (MANAGED_BY_LABEL, OPERATOR)]);
        let operator = pods(
            Some(labelled([("kubernetes.io/metadata.name", &self.settings.operator_namespace)])),
            labelled([("app.kubernetes.io/name", OPERATOR)]),
        );
        let clients = peers.clients.clone().unwrap_or_else(|| pods(None, LabelSelector::default()));
        let monitoring = peers.monitoring.clone().unwrap_or_else(|| pods(Some(Default::default()), Default::default()));
        let mut rules = vec![
            rule(Some(pods(None, members.clone())), &[]),
            rule(Some(operator), &[NAMESRV_PORT, BROKER_PORT]),
            rule(Some(clients), &[NAMESRV_PORT, BROKER_PORT, VIP_PORT, GRPC_PORT]),
            rule(Some(monitoring), &[HTTP_PORT]),
        ];
        if !cluster.spec.listeners.is_empty() {
            let ports = listeners::ports(cluster).into_iter().map(|(_, port)| port).chain([BROKER_PORT, GRPC_PORT]);
            rules.push(rule(peers.outside.clone(), &Vec::from_iter(ports)));
        }
        let spec = NetworkPolicySpec {
            pod_selector: Some(members),
            policy_types: Some(vec!["Ingress".into()]),
            ingress: Some(rules.into_iter().flatten().collect()),
            egress: None,
        };
        let policy = NetworkPolicy { metadata: cluster_metadata(cluster, name), spec: Some(spec) };
        self.chain([self.ensure(Manifest::new(policy))]);
    }
}

/// An empty list of peers means nobody here, and would mean everybody in a rule.
fn rule(from: Option<Vec<NetworkPolicyPeer>>, ports: &[i32]) -> Option<NetworkPolicyIngressRule> {
    let port = |&number| NetworkPolicyPort {
        port: Some(IntOrString::Int(number)),
        protocol: Some("TCP".into()),
        end_port: None,
    };
    let ports = (!ports.is_empty()).then(|| ports.iter().map(port).collect());
    from.as_ref().is_none_or(|from| !from.is_empty()).then_some(NetworkPolicyIngressRule { from, ports })
}

fn pods(namespace_selector: Option<LabelSelector>, pod_selector: LabelSelector) -> Vec<NetworkPolicyPeer> {
    vec![NetworkPolicyPeer { namespace_selector, pod_selector: Some(pod_selector), ip_block: None }]
}

fn labelled<const N: usize>(labels: [(&str, &str); N]) -> LabelSelector {
    LabelSelector { match_labels: Some(strings(labels)), match_expressions: None }
}
