//! What the operator reports about a cluster.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::ListenerStatus;

/// The cluster as the operator last saw it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterStatus {
    /// The generation of the spec that this status describes.
    pub observed_generation: i64,
    /// Ready, Degraded, Reconciled, UpToDate and Scaled.
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// Sets that have a master, out of all sets, as in 1/1.
    pub masters: String,
    /// Brokers that are in sync and ready, out of all brokers, as in 2/2.
    pub in_sync: String,
    /// How many sets there are, those that are being drained included.
    #[schemars(with = "i32")]
    pub current_sets: u32,
    /// Selects the masters' pods, for an autoscaler.
    pub selector: String,
    /// The latest value of the annotation rocketmq.gantry.dev/restart.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restart: Option<String>,
    /// Where remoting clients connect.
    pub name_servers: NameServersStatus,
    /// The endpoint for gRPC clients.
    #[serde(default)]
    pub grpc_address: String,
    /// Where clients outside Kubernetes connect.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub listeners: Vec<ListenerStatus>,
    /// When the certificate that the pods are given expires.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub certificate_expires: Option<Time>,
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
    /// Where the set is on its way into or out of the cluster.
    pub phase: Phase,
    /// What keeps it from its next phase.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub waiting_for: Vec<String>,
    /// It is removed whatever it still holds, as requested.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub abandoned: bool,
    /// When its last surplus pod went. The Services of such pods stay until clients have forgotten them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vacated: Option<Time>,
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
    /// The latest election, failover or switchover.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_election: Option<ElectionStatus>,
    /// The latest forced promotion, and with it the loss of messages.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub forced_promotion: Option<ForcedPromotionStatus>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    Preparing,
    Joining,
    #[default]
    Serving,
    Draining,
    Closing,
    Removing,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ElectionStatus {
    /// The pod that became master.
    pub master: String,
    /// The pod that was master before.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub previous_master: Option<String>,
    /// The epoch that began.
    #[schemars(with = "i64")]
    pub epoch: u64,
    /// When the operator saw it.
    pub time: Time,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ForcedPromotionStatus {
    /// The pod that was made master.
    pub replica: String,
    /// The epoch that began.
    #[schemars(with = "i64")]
    pub epoch: u64,
    /// Where its log ended. Messages that were acknowledged after this offset are lost.
    #[schemars(with = "i64")]
    pub kept_up_to: u64,
    /// The pods that may have had those messages.
    pub passed_over: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReplicaStatus {
    /// The name of the pod and of its Service.
    pub name: String,
    /// The IP that routes give for this broker. If its Service is deleted, it comes back with this IP.
    #[serde(rename = "clusterIP", skip_serializing_if = "Option::is_none")]
    pub cluster_ip: Option<String>,
    /// The pod that answers at that IP: this one while it is in sync, and otherwise the master.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub served_by: Option<String>,
    /// Whether the pod is ready.
    pub ready: bool,
    /// The size that its volume has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub capacity: Option<String>,
}

impl ClusterStatus {
    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.type_ == kind)
    }

    pub fn set(&self, name: &str) -> Option<&SetStatus> {
        self.sets.iter().find(|set| set.name == name)
    }

    /// The IP that this replica's Service had when it was last seen.
    pub fn replica_ip(&self, name: &str) -> Option<&str> {
        self.sets.iter().flat_map(|set| &set.replicas).find(|replica| replica.name == name)?.cluster_ip.as_deref()
    }
}
