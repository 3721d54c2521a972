//! `RocketMQUser`.

#![expect(clippy::duplicated_attributes, reason = "each printer column has its own type_")]

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::DeclaredStatus;
use super::security::OBJECT_NAME;

/// The wanted user. Its accessKey and secretKey are written to the Secret NAME-credentials.
#[derive(CustomResource, Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "rocketmq.gantry.dev",
    version = "v1alpha1",
    kind = "RocketMQUser",
    root = "RocketMqUser",
    plural = "rocketmqusers",
    shortname = "rmquser",
    namespaced,
    status = "DeclaredStatus",
    doc = "A user of a RocketMQCluster. Deleting it revokes the user.",
    printcolumn(name = "Cluster", type_ = "string", json_path = ".spec.cluster"),
    printcolumn(name = "User", type_ = "string", json_path = ".status.name"),
    printcolumn(name = "Admin", type_ = "boolean", json_path = ".spec.admin"),
    printcolumn(name = "Ready", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].status"#),
    printcolumn(name = "Status", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].reason"#),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
pub struct UserSpec {
    /// The RocketMQCluster, in this namespace. It cannot be changed.
    #[schemars(length(min = 1, max = 40))]
    pub cluster: String,
    /// The user's name in RocketMQ, which is its accessKey, if not metadata.name. A user of that name is replaced, with
    /// its password. It cannot be changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 255))]
    pub name: Option<String>,
    /// Where its secretKey is. A line end is dropped. Left out, the operator makes a random one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub password_secret_ref: Option<SecretKey>,
    /// An admin may do everything, also with users.
    #[serde(default)]
    pub admin: bool,
    /// Its rights to topics. Whatever is not allowed is denied.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 512), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub topics: Vec<Right>,
    /// Its rights to consumer groups. A consumer needs Sub on its group and on its topics.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 512), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub groups: Vec<Right>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct SecretKey {
    /// A Secret in this namespace.
    #[schemars(length(max = 253), pattern(OBJECT_NAME))]
    pub name: String,
    /// The key in it.
    #[serde(default = "password")]
    #[schemars(length(min = 1, max = 253))]
    pub key: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Right {
    /// A name, or the beginning of names and then *.
    #[schemars(length(min = 1, max = 255), pattern(r"^[-%|_a-zA-Z0-9]*\*?$"))]
    pub name: String,
    /// Pub sends and Sub consumes. The others are for administration.
    #[schemars(length(min = 1, max = 8))]
    pub actions: Vec<Action>,
    /// Denies these actions, as an exception to a wider right.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub deny: bool,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub enum Action {
    Pub,
    Sub,
    Create,
    Update,
    Delete,
    Get,
    List,
    All,
}

fn password() -> String {
    "password".to_owned()
}
