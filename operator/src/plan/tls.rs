//! The certificate that brokers and nameservers serve, from the user's Secret or from the operator's CA.
//!
//! Pods mount a copy that is known to be sound. So no bad renewal reaches them, and no change of source restarts them.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::{ConfigMap, Secret};

use super::metadata::{cluster_metadata, strings};
use super::{Manifest, Planner};
use crate::certificates::{Facts, Pair, check_roots, only_certificates};
use crate::cluster::Cluster;
use crate::crd::{ClientAuth, Tls};
use crate::observed::Observed;
use crate::{names, outside, secrets};

pub const CHAIN: &str = "tls.crt";
pub const KEY: &str = "tls.key";
pub const CLIENT_CA: &str = "client-ca.crt";
const CA: &str = "ca.crt";

struct Served {
    pair: Pair,
    /// What clients should trust, if that is known.
    ca: Option<String>,
}

impl Planner<'_> {
    pub(super) fn certificates(&mut self, tls: &Tls) {
        let Self { cluster, observed, .. } = *self;
        let copy = observed.secret(&names::server_certificates(&cluster.name));
        let held = copy.and_then(|copy| served_in(copy).ok());
        let mut steps = Vec::new();
        let wanted = match &tls.secret_name {
            Some(name) => self.given(name),
            None => self.authority(tls).and_then(|ca| {
                let metadata = cluster_metadata(cluster, names::authority(&cluster.name));
                let secret = secrets::holding(metadata, [(CHAIN, ca.chain.as_str()), (KEY, ca.key.as_str())]);
                steps.push(self.ensure(Manifest::new(secret)));
                self.issued(tls, &ca, held.as_ref())
            }),
        };
        let Some(Served { pair, ca }) = self.unless_unusable(wanted).or(held) else { return };
        let client_ca = (tls.client_auth != ClientAuth::None).then(|| self.client_ca(tls, ca.as_deref()));
        // Pods that have yet to roll may still read it.
        let held_client_ca = || Some(secrets::text(copy?, CLIENT_CA).ok()?.to_owned());
        let client_ca = client_ca.and_then(|wanted| self.unless_unusable(wanted)).or_else(held_client_ca);

        let published = cluster_metadata(cluster, names::authority(&cluster.name));
        steps.push(match &ca {
            Some(ca) => {
                let data = Some(strings([(CA, ca)]));
                self.ensure(Manifest::new(ConfigMap { metadata: published, data, ..Default::default() }))
            }
            None => self.remove::<ConfigMap>(&names::authority(&cluster.name)),
        });
        let files = [(CHAIN, Some(pair.chain)), (KEY, Some(pair.key)), (CA, ca), (CLIENT_CA, client_ca)];
        let files: BTreeMap<_, _> = files.into_iter().filter_map(|(name, text)| Some((name, text?))).collect();
        let metadata = cluster_metadata(cluster, names::server_certificates(&cluster.name));
        steps.push(self.ensure(Manifest::new(secrets::holding(metadata, files))));
        self.chain(steps);
    }

    fn given(&self, name: &str) -> Result<Served, String> {
        secrets::read(name, self.observed.given_secret(name), |secret| {
            let served = served_in(secret)?;
            match Facts::of(&served.pair.chain)?.expires {
                expired if expired <= self.now => Err(format!("its certificate expired at {expired}")),
                _ => Ok(served),
            }
        })
    }

    /// One that cannot be read is not replaced, since a new key would cut off every client that verifies.
    fn authority(&self, tls: &Tls) -> Result<Pair, String> {
        let name = names::authority(&self.cluster.name);
        let make = |key| Pair::authority(&self.cluster.name, key, tls.ca_days, self.now).map_err(cannot_issue);
        let Some(secret) = self.observed.secret(&name) else { return make(None) };
        let held = secrets::read(&name, Some(secret), served_in);
        let held = held.map_err(|problem| format!("{problem}; restore it, or delete it for a new CA"))?.pair;
        if Facts::of(&held.chain)?.is_due(tls.ca_days, self.now) { make(Some(&held.key)) } else { Ok(held) }
    }

    fn issued(&self, tls: &Tls, ca: &Pair, held: Option<&Served>) -> Result<Served, String> {
        let (names, root) = (host_names(self.cluster, self.observed), only_certificates(&ca.chain));
        let will_do = |facts: Facts| facts.names.is_superset(&names) && !facts.is_due(tls.certificate_days, self.now);
        let kept =
            held.filter(|held| held.ca.as_ref() == Some(&root) && Facts::of(&held.pair.chain).is_ok_and(will_do));
        let pair = match kept {
            Some(kept) => kept.pair.clone(),
            None => ca.issue(&self.cluster.name, names, tls.certificate_days, self.now).map_err(cannot_issue)?,
        };
        Ok(Served { pair, ca: Some(root) })
    }

    fn client_ca(&self, tls: &Tls, servers_ca: Option<&str>) -> Result<String, String> {
        let checked = |roots: &str| check_roots(roots).map(|()| roots.to_owned()).map_err(|why| format!("{CA} {why}"));
        match (&tls.client_ca_secret_name, servers_ca) {
            (Some(name), _) => {
                secrets::read(name, self.observed.given_secret(name), |it| checked(secrets::text(it, CA)?))
            }
            (None, Some(ca)) => checked(ca),
            (None, None) => Err(format!("clientAuth needs a {CA} in the TLS Secret, or tls.clientCaSecretName")),
        }
    }
}

fn served_in(secret: &Secret) -> Result<Served, String> {
    let pair = Pair { chain: secrets::text(secret, CHAIN)?.to_owned(), key: secrets::text(secret, KEY)?.to_owned() };
    pair.check()?;
    // It is published, so a key that was pasted in with it must stay behind.
    let ca = secrets::text(secret, CA).ok().map(only_certificates).filter(|ca| !ca.is_empty());
    Ok(Served { pair, ca })
}

/// Wildcards stand for the brokers' Services, of which there can be more than fit into a handshake.
fn host_names(cluster: &Cluster, observed: &Observed) -> BTreeSet<String> {
    let (shared, namespace) = ([names::namesrv(&cluster.name), names::grpc(&cluster.name)], &cluster.namespace);
    let in_dns = (shared.iter().map(String::as_str).chain(["*"]))
        .flat_map(|service| [format!("{service}.{namespace}.svc"), format!("{service}.{namespace}.svc.cluster.local")]);
    let replicas = cluster.sets().flat_map(|set| set.replicas().map(|(_, name)| name).collect::<Vec<_>>());
    let ips = replicas.chain(shared.clone()).filter_map(|service| observed.service_ip(&service).map(str::to_owned));
    let short = shared.iter().flat_map(|service| [service.clone(), format!("{service}.{namespace}")]);
    in_dns.chain(short).chain(ips).chain(outside::hosts(cluster, observed)).collect()
}

fn cannot_issue(error: rcgen::Error) -> String {
    format!("no certificate can be issued: {error}")
}
