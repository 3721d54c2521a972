//! Who may reach a cluster, and how.

use k8s_openapi::api::networking::v1::NetworkPolicyPeer;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The name of an object in the same namespace.
pub(super) const OBJECT_NAME: &str = "^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$";

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Tls {
    /// With permissive, plain clients are served too.
    pub mode: TlsMode,
    /// A Secret in this namespace with tls.crt and tls.key, as cert-manager writes it. Without one, the operator
    /// issues the certificate from a CA of its own, whose certificate is in the ConfigMap CLUSTER-ca.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), pattern(OBJECT_NAME))]
    pub secret_name: Option<String>,
    /// How long a certificate from the operator is valid. It is renewed with a third of that left, and a shorter time
    /// takes effect at once.
    #[schemars(with = "i32", range(min = 1, max = 36_500))]
    pub certificate_days: u32,
    /// As certificateDays, for the operator's CA, which keeps its key when it is renewed.
    #[schemars(with = "i32", range(min = 1, max = 36_500))]
    pub ca_days: u32,
    /// Whether clients show a certificate. With optional they may come without one, but not with a bad one.
    pub client_auth: ClientAuth,
    /// A Secret in this namespace whose ca.crt signs the clients' certificates. The default is the servers' own CA.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), pattern(OBJECT_NAME))]
    pub client_ca_secret_name: Option<String>,
}

impl Default for Tls {
    fn default() -> Self {
        Self {
            mode: TlsMode::Enforcing,
            secret_name: None,
            certificate_days: 90,
            ca_days: 3650,
            client_auth: ClientAuth::None,
            client_ca_secret_name: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum TlsMode {
    Disabled,
    Permissive,
    Enforcing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ClientAuth {
    None,
    Optional,
    Require,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Acl {
    /// Whether clients must sign their requests as a user who has the right to them.
    pub enabled: bool,
    /// A Secret in this namespace whose plain_acl.yml has more accounts, beside the RocketMQUser resources.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), pattern(OBJECT_NAME))]
    pub secret_name: Option<String>,
}

impl Default for Acl {
    fn default() -> Self {
        Self { enabled: true, secret_name: None }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NetworkPeers {
    /// Who may use the clients' ports of nameservers and brokers. The default is every pod of this namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clients: Option<Vec<NetworkPolicyPeer>>,
    /// Who may use the listeners' ports on the nameservers, and with them the brokers' 8081 and 10911. It counts only
    /// if there is a listener. The default is everyone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outside: Option<Vec<NetworkPolicyPeer>>,
    /// Who may read metrics, on port 8080. The default is every pod of every namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub monitoring: Option<Vec<NetworkPolicyPeer>>,
}
