//! The config files of brokers and nameservers.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::ConfigMap;

use super::pod_template::{CONFIG_DIR, DATA_DIR};
use super::secret::{self, Mounted};
use super::{Component, Manifest, listeners, tls};
use crate::cluster::Cluster;
use crate::crd::ClientAuth;
use crate::names::{self, BROKER_PORT, GRPC_PORT, HTTP_PORT, NAMESRV_PORT, REPLICATION_PORT, Set};
use crate::observed::Observed;
use crate::outside;
use crate::properties::Properties;
use crate::validate::Settings;

pub const NAMESRV_FILE: &str = "namesrv.conf";

/// The keys that brokers and nameservers have in common.
fn secured(cluster: &Cluster, file: &Properties) -> Properties {
    let word = |choice: &dyn std::fmt::Debug| format!("{choice:?}").to_lowercase();
    let tls = cluster.spec.tls_in_use();
    let client_auth = tls.map(|tls| tls.client_auth).filter(|client_auth| *client_auth != ClientAuth::None);
    (file.clone())
        .with("haSecretFile", Mounted::Key.path(secret::KEY))
        .with_any("aclEnable", cluster.spec.acl_in_use().map(|_| true))
        .with_any("tls.server.mode", tls.map(|tls| word(&tls.mode)))
        .with_any("tls.server.certPath", tls.map(|_| Mounted::Certificates.path(tls::CHAIN)))
        .with_any("tls.server.keyPath", tls.map(|_| Mounted::Certificates.path(tls::KEY)))
        .with_any("tls.server.need.client.auth", client_auth.map(|client_auth| word(&client_auth)))
        .with_any("tls.server.trustCertPath", client_auth.map(|_| Mounted::Certificates.path(tls::CLIENT_CA)))
}

/// The keys that a nameserver must restart for.
pub fn namesrv_at_start(cluster: &Cluster, settings: &Settings) -> Properties {
    let listeners = Vec::from_iter(listeners::ports(cluster).iter().map(|(name, port)| format!("{name}:{port}")));
    secured(cluster, &settings.namesrv)
        .with_any("listeners", (!listeners.is_empty()).then(|| listeners.join(",")))
        .with("listenPort", NAMESRV_PORT)
        .with("httpPort", HTTP_PORT)
        .with("kvConfigPath", format!("{DATA_DIR}/kvConfig.json"))
}

/// A new nameserver asks the brokers to register, since cluster DNS may hide it from them for 30 s.
pub fn namesrv(cluster: &Cluster, settings: &Settings, observed: &Observed) -> Manifest {
    let sets: Vec<_> = cluster.sets().map(|set| set.name).collect();
    let replicas = cluster.sets().flat_map(|set| set.replicas().collect::<Vec<_>>());
    let addresses: Vec<_> = replicas
        .filter_map(|(_, name)| {
            let ip = observed.service_ip(&name).or(cluster.status.replica_ip(&name))?;
            Some(format!("{ip}:{BROKER_PORT}"))
        })
        .collect();
    let file = namesrv_at_start(cluster, settings)
        .with_any("advertisedAddresses", Some(outside::mapping(cluster, observed)).filter(|it| !it.is_empty()))
        .with("expectedBrokerNames", sets.join(","))
        .with("brokerAddresses", addresses.join(","));
    config_map(cluster, Component::NameServer, BTreeMap::from([(NAMESRV_FILE.to_owned(), file.to_string())]))
}

/// The keys that all replicas of a set share.
pub fn broker_shared(cluster: &Cluster, settings: &Settings, set: &Set) -> Properties {
    let own = names::namesrv_address(&names::namesrv_headless(&cluster.name), &cluster.namespace);
    let nameservers = [&[own][..], &cluster.spec.brokers.external_name_servers].concat();
    secured(cluster, &settings.broker)
        .with_any("aclFile", cluster.spec.accounts_secret().map(|_| Mounted::Accounts.path(secret::ACCOUNTS_FILE)))
        .with("startHidden", set.index > 0)
        .with("brokerClusterName", &cluster.name)
        .with("brokerName", &set.name)
        .with("listenPort", BROKER_PORT)
        .with("grpcServerPort", GRPC_PORT)
        .with("haListenPort", REPLICATION_PORT)
        .with("httpPort", HTTP_PORT)
        .with("namesrvAddr", nameservers.join(";"))
        .with("storePathRootDir", format!("{DATA_DIR}/store"))
        .with("electionLease", format!("{}/{}", cluster.namespace, set.name))
}

/// A file like the wanted ones, for a running master to judge.
pub fn to_judge(cluster: &Cluster, settings: &Settings, set: &Set) -> String {
    broker_shared(cluster, settings, set).with("replicaId", 0).to_string()
}

/// Why the wanted config must not be written: a broker that restarted would not come back with it.
///
/// Another image may take what this one refuses. Its first pod then shows whether it does.
pub fn problem<'a>(settings: &Settings, observed: &'a Observed, set: &Set) -> Option<&'a str> {
    let image =
        observed.master_pod(set)?.spec.as_ref()?.containers.iter().find(|it| it.name == "broker")?.image.as_ref()?;
    observed.survey(set)?.config_problem.as_deref().filter(|_| *image == settings.image)
}

/// One file for each replica, named after its pod. `None` until every replica's Service has an IP.
pub fn brokers(cluster: &Cluster, settings: &Settings, set: &Set, observed: &Observed) -> Option<Manifest> {
    let shared = broker_shared(cluster, settings, set);
    let files = set.replicas().map(|(replica, name)| {
        let file = shared.clone().with("replicaId", replica).with("brokerIP1", observed.service_ip(&name)?);
        Some((format!("{name}.conf"), file.to_string()))
    });
    Some(config_map(cluster, Component::Broker(set), files.collect::<Option<_>>()?))
}

/// The path of a broker's own file, for Kubernetes to expand.
pub fn broker_path() -> String {
    format!("{CONFIG_DIR}/$(POD_NAME).conf")
}

fn config_map(cluster: &Cluster, component: Component, files: BTreeMap<String, String>) -> Manifest {
    Manifest::new(ConfigMap { metadata: component.metadata(cluster), data: Some(files), ..Default::default() })
}
