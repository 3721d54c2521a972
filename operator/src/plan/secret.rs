//! The Secrets that pods mount: the key by which a cluster's members know each other, certificates, and accounts.

use gantry_acl::PlainAcl;
use k8s_openapi::api::core::v1::{Secret, SecretVolumeSource, Volume, VolumeMount};
use serde_json::{Value, json};

use super::metadata::cluster_metadata;
use super::pod_template::mount;
use super::{Component, Manifest, Planner, Seed, tls};
use crate::cluster::Cluster;
use crate::crd::ClientAuth;
use crate::finding::Finding;
use crate::observed::Observed;
use crate::{names, secrets};

pub const KEY: &str = "secret";
pub const ACCOUNTS_FILE: &str = "plain_acl.yml";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mounted {
    Key,
    Certificates,
    Accounts,
}

impl Mounted {
    fn by(component: Component) -> &'static [Self] {
        match component {
            Component::NameServer => &[Self::Key, Self::Certificates],
            Component::Broker(_) => &[Self::Key, Self::Certificates, Self::Accounts],
        }
    }

    fn volume(self) -> &'static str {
        match self {
            Self::Key => "replication",
            Self::Certificates => "tls",
            Self::Accounts => "acl",
        }
    }

    fn name(self, cluster: &Cluster) -> String {
        match self {
            Self::Key => names::replication_secret(&cluster.name),
            Self::Certificates => names::server_certificates(&cluster.name),
            Self::Accounts => names::accounts(&cluster.name),
        }
    }

    fn dir(self) -> String {
        format!("/etc/gantry-{}", self.volume())
    }

    pub fn path(self, file: &str) -> String {
        format!("{}/{file}", self.dir())
    }
}

impl Planner<'_> {
    pub(super) fn secrets(&mut self) {
        let cluster = self.cluster;
        // Metadata only: the key is made once, when the Secret is created.
        let key = Secret { metadata: cluster_metadata(cluster, Mounted::Key.name(cluster)), ..Default::default() };
        self.chain([self.ensure_seeded(Manifest::new(key), Seed::RandomKey)]);
        if let Some(tls) = cluster.spec.tls_in_use() {
            self.certificates(tls);
        }
        if let Some(name) = cluster.spec.accounts_secret() {
            let file = secrets::read(name, self.observed.given_secret(name), accounts_in);
            let metadata = cluster_metadata(cluster, Mounted::Accounts.name(cluster));
            let copy = self.unless_unusable(file).map(|file| secrets::holding(metadata, [(ACCOUNTS_FILE, file)]));
            self.chain([copy.and_then(|copy| self.ensure(Manifest::new(copy)))]);
        }
    }

    /// Once no pod reads them. The CA stays, since clients trust it.
    pub(super) fn unused_secrets(&mut self) {
        let (cluster, is_rolled) = (self.cluster, self.plan.notes.rolling.is_empty());
        let unused = [
            (Mounted::Certificates, cluster.spec.tls_in_use().is_none()),
            (Mounted::Accounts, cluster.spec.accounts_secret().is_none()),
        ];
        let unused = unused.into_iter().filter(|(_, is_unused)| *is_unused && is_rolled);
        self.chain(unused.map(|(secret, _)| self.remove::<Secret>(&secret.name(cluster))).collect::<Vec<_>>());
    }

    pub(super) fn unless_unusable<T>(&mut self, outcome: Result<T, String>) -> Option<T> {
        outcome.map_err(|why| self.plan.notes.problems.push(Finding::new(secrets::UNUSABLE, why))).ok()
    }
}

fn accounts_in(secret: &Secret) -> Result<&[u8], String> {
    let file = secrets::bytes(secret, ACCOUNTS_FILE).ok_or_else(|| format!("it has no key {ACCOUNTS_FILE}"))?;
    PlainAcl::parse(file).map(|_| file).map_err(|error| format!("{ACCOUNTS_FILE}, {error}"))
}

/// Whether a pod with the wanted config would find the certificates and accounts that this names.
pub fn has_every_file(cluster: &Cluster, observed: &Observed) -> bool {
    let has = |secret: Mounted, file| {
        observed.secret(&secret.name(cluster)).and_then(|it| secrets::bytes(it, file)).is_some()
    };
    let tls = cluster.spec.tls_in_use();
    (tls.is_none() || has(Mounted::Certificates, tls::CHAIN))
        && (tls.is_none_or(|tls| tls.client_auth == ClientAuth::None) || has(Mounted::Certificates, tls::CLIENT_CA))
        && (cluster.spec.accounts_secret().is_none() || has(Mounted::Accounts, ACCOUNTS_FILE))
}

/// Changes with the content of a component's Secrets, and tells nothing of it.
pub fn versions(cluster: &Cluster, observed: &Observed, component: Component) -> Value {
    let found = Mounted::by(component).iter().map(|secret| observed.secret(&secret.name(cluster)));
    found.map(|secret| json!(secret.and_then(|secret| secret.metadata.resource_version.as_ref()))).collect()
}

/// All are mounted whether or not they exist, since a container that restarts reads the newest config.
pub fn volumes(cluster: &Cluster, component: Component) -> impl Iterator<Item = Volume> {
    Mounted::by(component).iter().map(|&secret| {
        let (secret_name, optional) = (Some(secret.name(cluster)), (secret != Mounted::Key).then_some(true));
        let source = SecretVolumeSource { secret_name, optional, ..Default::default() };
        Volume { name: secret.volume().into(), secret: Some(source), ..Default::default() }
    })
}

pub fn mounts(component: Component) -> impl Iterator<Item = VolumeMount> {
    Mounted::by(component).iter().map(|secret| mount(secret.volume(), &secret.dir()))
}
