//! `RocketMQTopic` and `RocketMQConsumerGroup`.

#![expect(clippy::duplicated_attributes, reason = "each printer column has its own type_")]

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::WhenDeleted;

/// The wanted topic. One that exists already is adopted.
#[derive(CustomResource, Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "rocketmq.gantry.dev",
    version = "v1alpha1",
    kind = "RocketMQTopic",
    root = "RocketMqTopic",
    plural = "rocketmqtopics",
    shortname = "rmqtopic",
    namespaced,
    status = "DeclaredStatus",
    doc = "A topic of a RocketMQCluster.",
    printcolumn(name = "Cluster", type_ = "string", json_path = ".spec.cluster"),
    printcolumn(name = "Topic", type_ = "string", json_path = ".status.name"),
    printcolumn(name = "Ready", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].status"#),
    printcolumn(name = "Status", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].reason"#),
    printcolumn(name = "Lag", type_ = "integer", json_path = ".status.lag"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
pub struct TopicSpec {
    /// The RocketMQCluster, in this namespace. It cannot be changed.
    #[schemars(length(min = 1, max = 40))]
    pub cluster: String,
    /// The topic's name in RocketMQ, if not metadata.name: for names that Kubernetes does not allow. It cannot be
    /// changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 255))]
    pub name: Option<String>,
    /// Queues on each set. More of them change where a key's messages go, and those that are taken away are drained
    /// first. Left out, a topic keeps what it has, and a new one gets 8.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<i32>", range(min = 1, max = 10_240))]
    pub queues: Option<u32>,
    /// The attribute message.type. Left out, it stays as it is. Sends by the remoting protocol are taken whatever it
    /// says.
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub kind: Option<TopicType>,
    /// What clients may do.
    #[serde(default)]
    pub permissions: Permissions,
    /// Which sets have the topic.
    #[serde(default)]
    pub placement: Placement,
    /// What happens to the topic and its messages when this resource is deleted.
    #[serde(default)]
    pub when_deleted: WhenDeleted,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub enum TopicType {
    Normal,
    #[serde(rename = "FIFO")]
    Fifo,
    Delay,
    Transaction,
    Mixed,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub enum Permissions {
    #[default]
    ReadWrite,
    ReadOnly,
    WriteOnly,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Placement {
    /// Spread follows the cluster as it scales. Pinned keeps the sets that it has. Auto is Pinned for a topic that is
    /// FIFO or has been consumed in order, and Spread otherwise. Left out, it stays as it is, which at first is Auto.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy: Option<Policy>,
    /// Pins the topic to these sets, such as [0, 2]. On any other it becomes read-only, and keeps its messages.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Vec<i32>>", length(min = 1, max = 64))]
    pub sets: Option<Vec<u32>>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub enum Policy {
    Auto,
    Pinned,
    Spread,
}

/// The wanted consumer group. One that exists already is adopted.
#[derive(CustomResource, Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "rocketmq.gantry.dev",
    version = "v1alpha1",
    kind = "RocketMQConsumerGroup",
    root = "RocketMqConsumerGroup",
    plural = "rocketmqconsumergroups",
    shortname = "rmqgroup",
    namespaced,
    status = "DeclaredStatus",
    doc = "A consumer group of a RocketMQCluster.",
    printcolumn(name = "Cluster", type_ = "string", json_path = ".spec.cluster"),
    printcolumn(name = "Group", type_ = "string", json_path = ".status.name"),
    printcolumn(name = "Ready", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].status"#),
    printcolumn(name = "Status", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].reason"#),
    printcolumn(name = "Lag", type_ = "integer", json_path = ".status.lag"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
pub struct GroupSpec {
    /// The RocketMQCluster, in this namespace. It cannot be changed.
    #[schemars(length(min = 1, max = 40))]
    pub cluster: String,
    /// The group's name in RocketMQ, if not metadata.name. It cannot be changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 255))]
    pub name: Option<String>,
    /// Whether the group may consume.
    #[serde(default = "yes")]
    pub consume: bool,
    /// Whether its members may each consume every message.
    #[serde(default = "yes")]
    pub broadcast: bool,
    /// What becomes of a message that a consumer fails on. Left out, the group keeps the policy that it has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry: Option<Retry>,
    /// What happens to the group, its offsets, retries and dead letters when this resource is deleted.
    #[serde(default)]
    pub when_deleted: WhenDeleted,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Retry {
    /// Retries before a message becomes a dead letter. A consumer that sets a limit other than 16 keeps its own.
    #[schemars(range(min = 0))]
    pub max_times: i32,
    /// The wait before each retry; the last one repeats. Left out, the broker's delay levels apply. A consumer that
    /// names a level gets that.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<i32>", length(max = 64))]
    pub delay_seconds: Vec<u32>,
}

impl Default for Retry {
    fn default() -> Self {
        Self { max_times: 16, delay_seconds: Vec::new() }
    }
}

/// The resource as the operator last saw it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DeclaredStatus {
    /// The generation of the spec that this status describes.
    pub observed_generation: i64,
    /// Ready.
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// Its name in RocketMQ.
    pub name: String,
    /// The sets that have it.
    pub sets: Vec<String>,
    /// Messages that a group has not consumed; for a topic, those of its slowest group. It is renewed every 30 s,
    /// if it has changed by a tenth.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<i64>")]
    pub lag: Option<u64>,
}

fn yes() -> bool {
    true
}
