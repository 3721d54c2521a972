//! Ways into a cluster from outside Kubernetes.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// In a host or an annotation, it stands for what the Service leads to: `demo-namesrv`, `demo-grpc` or
/// `demo-broker-0-1`.
pub const TARGET: &str = "{name}";

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Listener {
    /// Up to 10 small letters and digits. The Services are CLUSTER-namesrv-NAME, CLUSTER-grpc-NAME,
    /// CLUSTER-broker-0-0-NAME and so on.
    #[schemars(length(max = 10))]
    pub name: String,
    /// The type of its Services: one for the nameservers, one for gRPC, and one for each broker.
    #[serde(rename = "type")]
    pub kind: ListenerType,
    /// The host name or IPv4 address that clients are given, in place of a node's or a load balancer's. {name} stands
    /// for the name of the broker, CLUSTER-namesrv or CLUSTER-grpc.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 200))]
    pub advertised_host: Option<String>,
    /// For each of its Services. {name} is replaced in the values.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
    /// Which address of a broker's node is given for a NodePort. The default is ExternalIP, or else InternalIP.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String", extend("enum" = ["ExternalIP", "ExternalDNS", "InternalIP", "InternalDNS", "Hostname"]))]
    #[serde(default)]
    pub node_address_type: Option<String>,
    /// As in a Service.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub load_balancer_class: Option<String>,
    /// As in a Service.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub load_balancer_source_ranges: Option<Vec<String>>,
    /// Settings for the nameservers' Service alone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bootstrap: Option<Overrides>,
    /// Settings for the Service of the gRPC endpoint alone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grpc: Option<Overrides>,
    /// Settings for the Services of single brokers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 384), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["set", "replica"]))]
    pub brokers: Vec<BrokerOverrides>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ListenerType {
    NodePort,
    LoadBalancer,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Overrides {
    /// The Service's node port, if Kubernetes is not to choose it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 65_535))]
    pub node_port: Option<i32>,
    /// The host that clients are given.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 200))]
    pub advertised_host: Option<String>,
    /// The port that clients are given, where something in between maps ports.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 65_535))]
    pub advertised_port: Option<i32>,
    /// More annotations.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct BrokerOverrides {
    /// The number of the set.
    #[schemars(with = "i32", range(min = 0, max = 63))]
    pub set: u32,
    /// The number of the replica in its set.
    #[schemars(with = "i32", range(min = 0, max = 5))]
    pub replica: u32,
    #[serde(flatten)]
    pub overrides: Overrides,
}

/// Where clients of a listener connect.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ListenerStatus {
    /// The listener's name.
    pub name: String,
    /// The nameserver address for its clients.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<String>,
    /// The endpoint for its gRPC clients.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grpc_address: Option<String>,
    /// Its Services: the nameservers', the gRPC endpoint's, and then the brokers'.
    pub services: Vec<OutsideServiceStatus>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OutsideServiceStatus {
    /// The Service's name.
    pub name: String,
    /// What clients are given for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<String>,
    /// If the Service is deleted, it comes back with this node port.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_port: Option<i32>,
}
