//! The names, labels and ports that users and their scripts rely on.

use gantry_replication::ReplicaId;

/// The field manager of every write, and the value of [`MANAGED_BY_LABEL`].
pub const OPERATOR: &str = "gantry-operator";

pub const MANAGED_BY_LABEL: &str = "app.kubernetes.io/managed-by";
pub const COMPONENT_LABEL: &str = "app.kubernetes.io/component";
/// On everything that belongs to a cluster. The operator watches nothing else.
pub const CLUSTER_LABEL: &str = "rocketmq.gantry.dev/cluster";
pub const SET_LABEL: &str = "rocketmq.gantry.dev/set";
pub const ROLE_LABEL: &str = "rocketmq.gantry.dev/role";
/// On a broker pod: `true` while it is in sync and its set has the cluster's users, so that it can give gRPC routes.
pub const IN_SERVICE_LABEL: &str = "rocketmq.gantry.dev/in-service";
/// On the Services of a listener.
pub const LISTENER_LABEL: &str = "rocketmq.gantry.dev/listener";
/// On a user's Secret: the user's cluster.
pub const USER_OF_LABEL: &str = "rocketmq.gantry.dev/user-of";
/// Kubernetes puts it on each pod of a StatefulSet.
pub const POD_NAME_LABEL: &str = "statefulset.kubernetes.io/pod-name";

/// On an object: a digest of the manifest that was last applied.
pub const MANIFEST_ANNOTATION: &str = "rocketmq.gantry.dev/manifest";
/// On a pod: a digest of everything that it reads only when it starts.
pub const REVISION_ANNOTATION: &str = "rocketmq.gantry.dev/revision";
/// On a broker pod: the Service IP that it was started with.
pub const ADDRESS_ANNOTATION: &str = "rocketmq.gantry.dev/address";
/// On a pod: a digest of what it reads while it runs. A change makes the kubelet renew the pod's files at once.
pub const CONFIG_ANNOTATION: &str = "rocketmq.gantry.dev/config";
/// On a cluster: while it is `true`, the operator starts and repairs nothing.
pub const PAUSED_ANNOTATION: &str = "rocketmq.gantry.dev/paused";
/// On a cluster: each new value restarts every pod.
pub const RESTART_ANNOTATION: &str = "rocketmq.gantry.dev/restart";
/// On a broker's Service: the record that its selector was last set by.
pub const POINTED_BY_ANNOTATION: &str = "rocketmq.gantry.dev/pointed-by";

/// A claim is named after this and its pod.
pub const DATA_VOLUME: &str = "data";

pub const NAMESRV_PORT: i32 = 9876;
/// The nameservers have a port for each listener, from this one up.
pub const FIRST_LISTENER_PORT: i32 = 9880;
pub const BROKER_PORT: i32 = 10911;
pub const VIP_PORT: i32 = BROKER_PORT - 2;
pub const REPLICATION_PORT: i32 = BROKER_PORT + 1;
pub const HTTP_PORT: i32 = 8080;
pub const GRPC_PORT: i32 = 8081;

/// The nameservers' Deployment, ConfigMap, disruption budget and the Service for clients.
pub fn namesrv(cluster: &str) -> String {
    format!("{cluster}-namesrv")
}

/// The Service through which brokers find every nameserver pod.
pub fn namesrv_headless(cluster: &str) -> String {
    format!("{cluster}-namesrv-headless")
}

/// The Service that gRPC clients are configured with.
pub fn grpc(cluster: &str) -> String {
    format!("{cluster}-grpc")
}

pub fn replication_secret(cluster: &str) -> String {
    format!("{cluster}-replication")
}

/// The Secret with the operator's CA, and the ConfigMap with the certificate that clients should trust.
pub fn authority(cluster: &str) -> String {
    format!("{cluster}-ca")
}

/// The Secret with the certificate that the pods serve.
pub fn server_certificates(cluster: &str) -> String {
    format!("{cluster}-mounted-tls")
}

/// The Secret with the `plain_acl.yml` that the brokers read.
pub fn accounts(cluster: &str) -> String {
    format!("{cluster}-mounted-acl")
}

/// The Secret with the keys of a `RocketMQUser`.
pub fn credentials(user: &str) -> String {
    format!("{user}-credentials")
}

pub fn network_policy(cluster: &str) -> String {
    format!("{cluster}-rocketmq")
}

pub fn listener_port_name(listener: &str) -> String {
    format!("from-{listener}")
}

/// A nameserver Service's address from any namespace, whatever the cluster's DNS domain is.
pub fn namesrv_address(service: &str, namespace: &str) -> String {
    format!("{service}.{namespace}.svc:{NAMESRV_PORT}")
}

pub fn grpc_address(cluster: &str, namespace: &str) -> String {
    format!("{}.{namespace}.svc:{GRPC_PORT}", grpc(cluster))
}

/// The number in a name that begins with `parent` and a hyphen.
pub fn ordinal(parent: &str, name: &str) -> Option<u32> {
    let digits = name.strip_prefix(parent)?.strip_prefix('-')?;
    digits.parse().ok().filter(|number: &u32| number.to_string() == digits)
}

/// The number of a cluster's set, from its name.
pub fn set_index(cluster: &str, set: &str) -> Option<u32> {
    ordinal(&format!("{cluster}-broker"), set)
}

/// One replica set of a cluster.
#[derive(Clone, Debug)]
pub struct Set {
    /// The brokerName, and the name of each object that a set has one of.
    pub name: String,
    pub index: u32,
    /// The replicas that must run now, those that have yet to leave included.
    pub replicas: u32,
    /// The number that it is heading for.
    pub wanted: u32,
    pub fate: Fate,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Stays,
    /// The spec no longer counts it, and it is kept whole until it is drained.
    Leaves,
    /// It is drained, and its objects are being deleted.
    Removed,
}

impl Set {
    pub fn new(cluster: &str, index: u32, replicas: u32) -> Self {
        Self { name: format!("{cluster}-broker-{index}"), index, replicas, wanted: replicas, fate: Fate::Stays }
    }

    /// The name of a replica's pod and of its Service.
    pub fn replica_name(&self, replica: ReplicaId) -> String {
        format!("{}-{replica}", self.name)
    }

    pub fn replicas(&self) -> impl Iterator<Item = (ReplicaId, String)> + '_ {
        (0..self.replicas).map(ReplicaId).map(|replica| (replica, self.replica_name(replica)))
    }
}
