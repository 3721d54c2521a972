//! The `RocketMQCluster` resource, and those for its topics, groups and users. Doc comments here become the text of `kubectl explain`.

#![expect(clippy::duplicated_attributes, reason = "each printer column has its own type_")]

mod declared;
mod definition;
mod listener;
mod pod;
mod rules;
mod scaling;
mod security;
mod status;
mod user;

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::LocalObjectReference;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use declared::{
    DeclaredStatus, GroupSpec, Permissions, Placement, Policy, Retry, RocketMqConsumerGroup, RocketMqTopic, TopicSpec,
    TopicType,
};
pub use definition::crd_files;
pub use listener::{Listener, ListenerStatus, ListenerType, OutsideServiceStatus, Overrides, TARGET};
pub use pod::PodSettings;
pub use scaling::{AutoGrow, Autoscaling};
pub use security::{Acl, ClientAuth, NetworkPeers, Tls, TlsMode};
pub use status::{
    ClusterStatus, ElectionStatus, ForcedPromotionStatus, NameServersStatus, Phase, ReplicaStatus, SetStatus,
};
pub use user::{Action, Right, RocketMqUser, SecretKey};

/// Keys of a `.properties` file, with values as YAML typed them.
pub type Config = BTreeMap<String, serde_json::Value>;

/// The wanted cluster. Every field has a default.
#[derive(CustomResource, Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "rocketmq.gantry.dev",
    version = "v1alpha1",
    kind = "RocketMQCluster",
    root = "RocketMqCluster",
    plural = "rocketmqclusters",
    shortname = "rmq",
    namespaced,
    status = "ClusterStatus",
    scale(
        spec_replicas_path = ".spec.brokers.sets",
        status_replicas_path = ".status.currentSets",
        label_selector_path = ".status.selector"
    ),
    doc = "A RocketMQ cluster: nameservers, and replica sets of brokers.",
    printcolumn(name = "Ready", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].status"#),
    printcolumn(name = "Status", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].reason"#),
    printcolumn(name = "Masters", type_ = "string", json_path = ".status.masters"),
    printcolumn(name = "In-Sync", type_ = "string", json_path = ".status.inSync"),
    printcolumn(
        name = "Up-To-Date",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="UpToDate")].status"#
    ),
    printcolumn(
        name = "Scaling",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="Scaled")].reason"#,
        priority = 1
    ),
    printcolumn(name = "Nameserver", type_ = "string", json_path = ".status.nameServers.address"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(default, rename_all = "camelCase")]
pub struct ClusterSpec {
    /// The image of brokers and nameservers. The default is the operator's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    /// When the image is pulled. The default is Kubernetes' own.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String", extend("enum" = ["Always", "IfNotPresent", "Never"]))]
    pub image_pull_policy: Option<String>,
    /// Secrets in this namespace to pull the image with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image_pull_secrets: Option<Vec<LocalObjectReference>>,
    /// The nameservers, which tell clients where topics are.
    pub name_servers: NameServers,
    /// The brokers, which hold the messages.
    pub brokers: Brokers,
    /// TLS for clients. Leave it out for none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tls: Option<Tls>,
    /// Users and their rights. Leave it out to let every client do everything.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub acl: Option<Acl>,
    /// Ways in for clients outside Kubernetes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 8), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub listeners: Vec<Listener>,
    /// Keeps out everyone but these, the cluster's own pods and the operator. Leave it out for no NetworkPolicy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub network_policy: Option<NetworkPeers>,
    /// How brokers and nameservers write their logs. The default is text.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String", extend("enum" = ["text", "json"]))]
    pub log_format: Option<String>,
}

impl ClusterSpec {
    pub fn tls_in_use(&self) -> Option<&Tls> {
        self.tls.as_ref().filter(|tls| tls.mode != TlsMode::Disabled)
    }

    pub fn acl_in_use(&self) -> Option<&Acl> {
        self.acl.as_ref().filter(|acl| acl.enabled)
    }

    pub fn accounts_secret(&self) -> Option<&String> {
        self.acl_in_use()?.secret_name.as_ref()
    }

    /// The user's own Secrets that the cluster needs.
    pub fn given_secrets(&self) -> Vec<&String> {
        let of_tls = self.tls_in_use().into_iter().flat_map(|tls| [&tls.secret_name, &tls.client_ca_secret_name]);
        of_tls.flatten().chain(self.accounts_secret()).collect()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct NameServers {
    /// How many nameservers run, 1 to 9.
    #[schemars(with = "i32")]
    pub replicas: u32,
    /// Keys of namesrv.conf. Values are strings, numbers or booleans.
    #[serde(skip_serializing_if = "Config::is_empty")]
    #[schemars(schema_with = "rules::namesrv_config")]
    pub config: Config,
    #[serde(flatten)]
    pub pod: PodSettings,
}

impl Default for NameServers {
    fn default() -> Self {
        Self { replicas: 2, config: Config::new(), pod: PodSettings::default() }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Brokers {
    /// How many replica sets there are, 1 to 64. Each is one brokerName, with queues of its own, and is drained before
    /// it is removed. The scale subresource sets this.
    #[schemars(with = "i32")]
    pub sets: u32,
    /// Brokers in each set, the master included, 1 to 5.
    #[schemars(with = "i32")]
    pub replicas: u32,
    /// A set refuses sends while fewer replicas than this are in sync, the master included. 1 to `replicas`.
    #[schemars(with = "i32")]
    pub min_in_sync: u32,
    /// Lets the operator choose `sets` by the load, and needs one of its two targets. Leave it out if an HPA or KEDA does that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub autoscaling: Option<Autoscaling>,
    /// More nameservers to register with, each as host:port, such as those of an Apache cluster that this one takes over.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(
        length(max = 16),
        inner(length(max = 260), pattern(r"^([-.a-zA-Z0-9]+|\[[:0-9a-fA-F]+\]):[0-9]{1,5}$"))
    )]
    pub external_name_servers: Vec<String>,
    /// The volume of each broker.
    pub storage: Storage,
    /// Keys of broker.conf. Values are strings, numbers or booleans.
    #[serde(skip_serializing_if = "Config::is_empty")]
    #[schemars(schema_with = "rules::broker_config")]
    pub config: Config,
    #[serde(flatten)]
    pub pod: PodSettings,
}

impl Default for Brokers {
    fn default() -> Self {
        Self {
            sets: 1,
            replicas: 2,
            min_in_sync: 1,
            autoscaling: None,
            external_name_servers: Vec::new(),
            storage: Storage::default(),
            config: Config::new(),
            pod: PodSettings::default(),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Storage {
    /// The size of the volume, at least 256Mi. It can only be raised.
    #[schemars(length(max = 32))]
    pub size: String,
    /// The volume's StorageClass, if not the default one. It cannot be changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253))]
    pub storage_class_name: Option<String>,
    /// What happens to the volumes when the cluster is deleted.
    pub when_deleted: WhenDeleted,
    /// What happens to the volumes of a set that has been drained and removed.
    pub when_scaled: WhenDeleted,
    /// Grows a set's volumes beyond `size` before they are full.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub auto_grow: Option<AutoGrow>,
}

impl Default for Storage {
    fn default() -> Self {
        Self {
            size: "10Gi".to_owned(),
            storage_class_name: None,
            when_deleted: WhenDeleted::Retain,
            when_scaled: WhenDeleted::Retain,
            auto_grow: None,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum WhenDeleted {
    #[default]
    Retain,
    Delete,
}
