//! What the operator reports about a cluster.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The cluster as the operator last saw it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterStatus {
    /// The generation of the spec that this status describes.
    pub observed_generation: i64,
    /// Ready, Reconciled and UpToDate.
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// Sets that have a master, out of all sets.
    pub masters: String,
    /// Brokers that are in sync and ready, out of all brokers.
    pub in_sync: String,
    /// Where clients connect.
    pub name_servers: NameServersStatus,
    /// The replica sets.
    pub sets: Vec<SetStatus>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NameServersStatus {
    /// The address for Java clients and mqadmin.
    pub address: String,
    /// The address for the Go client, which refuses a bare host name.
    pub go_address: String,
    /// The IP of the nameservers' Service. If the Service is deleted, it comes back with this IP.
    #[serde(rename = "clusterIP", skip_serializing_if = "Option::is_none")]
    pub cluster_ip: Option<String>,
    /// How many nameservers take clients.
    #[schemars(with = "i32")]
    pub ready_replicas: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SetStatus {
    /// The set's brokerName, which also names its StatefulSet and Lease.
    pub name: String,
    /// The master's pod, if there is a master.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub master: Option<String>,
    /// Raised each time that a replica becomes master.
    #[schemars(with = "i64")]
    pub epoch: u64,
    /// The pods that hold every committed message, the master included.
    pub in_sync: Vec<String>,
    /// The set's brokers.
    pub replicas: Vec<ReplicaStatus>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReplicaStatus {
    /// The name of the pod and of its Service.
    pub name: String,
    /// The IP that routes give for this broker. If its Service is deleted, it comes back with this IP.
    #[serde(rename = "clusterIP", skip_serializing_if = "Option::is_none")]
    pub cluster_ip: Option<String>,
    /// Whether the pod is ready.
    pub ready: bool,
}

impl ClusterStatus {
    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.type_ == kind)
    }

    /// The IP that this replica's Service had when it was last seen.
    pub fn replica_ip(&self, name: &str) -> Option<&str> {
        self.sets.iter().flat_map(|set| &set.replicas).find(|replica| replica.name == name)?.cluster_ip.as_deref()
    }
}
