//! Where certificates come from, and what their renewal does to pods and to clients.

use std::time::Duration;

use gantry_operator::certificates::{Facts, Pair};
use k8s_openapi::ByteString;
use k8s_openapi::jiff::Timestamp;
use rustls::RootCertStore;
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::ServerCertVerifier;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, UnixTime};
use serde_json::{Value, json};

use crate::report::condition;
use crate::rolling::moves;
use crate::world::{SET, World, summary};

const DAY: i64 = 24 * 3600;
const MOUNTED: &str = "demo-mounted-tls";
const RENEWAL: [&str; 5] = [
    "Update Secret demo-mounted-tls",
    "Mark Pod demo-namesrv-a",
    "Mark Pod demo-namesrv-b",
    "Mark Pod demo-broker-0-0",
    "Mark Pod demo-broker-0-1",
];

impl World {
    /// Every pod has been started from this spec.
    pub fn running_with(spec: Value) -> Self {
        let mut world = Self::running();
        world.restart_with(spec);
        world
    }

    fn restart_with(&mut self, spec: Value) {
        self.edit(spec);
        self.settle();
        ["demo-broker-0-0", "demo-broker-0-1"].into_iter().for_each(|pod| self.start_broker(pod));
        self.start_nameservers();
        self.settle();
    }

    pub fn served(&mut self) -> String {
        let chain: ByteString =
            serde_json::from_value(self.object("Secret", MOUNTED)["data"]["tls.crt"].clone()).unwrap();
        String::from_utf8(chain.0).unwrap()
    }

    fn published(&mut self) -> String {
        self.object("ConfigMap", "demo-ca")["data"]["ca.crt"].as_str().unwrap().to_owned()
    }

    fn give_secret(&mut self, name: &str, files: &[(&str, &str)]) {
        let data = Value::from_iter(files.iter().map(|(key, text)| (*key, json!(ByteString(text.as_bytes().into())))));
        self.remove("Secret", name);
        self.add(json!({"kind": "Secret", "metadata": {"name": name}, "data": data}));
    }

    /// As a client that trusts `ca` and checks names would find it.
    fn verify(&mut self, ca: &str, host: &str) -> Result<(), rustls::Error> {
        let der = |pem: &str| CertificateDer::from_pem_slice(pem.as_bytes()).unwrap();
        let mut roots = RootCertStore::empty();
        roots.add(der(ca)).unwrap();
        let provider = gantry_transport::provider();
        let verifier = WebPkiServerVerifier::builder_with_provider(roots.into(), provider).build().unwrap();
        let now = UnixTime::since_unix_epoch(Duration::from_secs(self.second as u64));
        verifier.verify_server_cert(&der(&self.served()), &[], &host.try_into().unwrap(), &[], now).map(drop)
    }
}

fn own_pair() -> (Pair, Pair) {
    let ca = Pair::authority("own", None, 100, Timestamp::UNIX_EPOCH).unwrap();
    (ca.issue("own", ["mq.example.com".to_owned()].into(), 10, Timestamp::UNIX_EPOCH).unwrap(), ca)
}

#[test]
fn the_operators_certificate_names_every_address_and_is_renewed_without_a_restart() {
    let mut world = World::running_with(json!({"tls": {}}));
    let (ca, first) = (world.published(), world.served());
    let ip = world.object("Service", "demo-broker-0-1")["spec"]["clusterIP"].as_str().unwrap().to_owned();
    for host in [
        "demo-namesrv",
        "demo-namesrv.shop.svc",
        "demo-grpc",
        "demo-grpc.shop.svc",
        "demo-broker-0-0.shop.svc.cluster.local",
        &ip,
    ] {
        assert_eq!(world.verify(&ca, host), Ok(()), "{host}");
    }
    assert!(world.verify(&ca, "demo-namesrv.other.svc").is_err());

    world.second = 59 * DAY;
    assert!(world.settle().is_empty());
    world.second = 61 * DAY;
    assert_eq!(summary(&world.settle()), RENEWAL);
    assert_ne!(world.served(), first);
    assert_eq!(world.cluster.status.certificate_expires.as_ref().unwrap().0.as_second(), 151 * DAY);
    assert!(condition(&world.cluster.status, "UpToDate").starts_with("True"));
}

#[test]
fn clients_may_hold_the_ca_from_before_or_after_its_renewal() {
    let mut world = World::running_with(json!({"tls": {"caDays": 30}}));
    let old = world.published();
    world.second = 21 * DAY;
    assert!(moves(&mut world).is_empty());
    let new = world.published();
    assert_eq!(Facts::of(&new).unwrap().expires.as_second(), 51 * DAY);
    assert_eq!([old, new].map(|ca| world.verify(&ca, "demo-namesrv")), [Ok(()), Ok(())]);
}

#[test]
fn a_damaged_ca_is_reported_and_not_replaced() {
    let mut world = World::running_with(json!({"tls": {}}));
    world.object("Secret", "demo-ca")["data"]["tls.key"] = json!("");
    assert!(world.settle().is_empty());
    assert!(condition(&world.cluster.status, "Reconciled").contains("restore it, or delete it for a new CA"));
}

#[test]
fn nothing_rolls_until_the_users_secret_is_there() {
    for (spec, file) in
        [(json!({"tls": {"secretName": "own"}}), "tls.crt"), (json!({"acl": {"secretName": "own"}}), "plain_acl.yml")]
    {
        let mut world = World::running();
        let mut spec = spec;
        // This would call for a stand-in.
        spec["brokers"] = json!({"minInSync": 2});
        world.edit(spec);
        assert_eq!(summary(&world.settle()), ["Swap Lease demo-broker-0"]);
        assert_eq!(world.record().replicas, 2);
        assert_eq!(
            condition(&world.cluster.status, "Reconciled"),
            "False SecretUnusable: this namespace has no Secret own"
        );
        world.give_secret("own", &[]);
        assert!(condition(&world.status(0), "Reconciled").ends_with(&format!("it has no key {file}")));
    }
}

#[test]
fn a_bad_file_of_accounts_is_reported_without_its_passwords_and_reaches_no_broker() {
    let mut world = World::running();
    world.give_secret("own", &[("plain_acl.yml", "accounts: [{accessKey: shop-user, secretKey: hunter22}]")]);
    world.restart_with(json!({"acl": {"secretName": "own"}}));
    assert!(world.has("Secret", "demo-mounted-acl"));
    world.give_secret("own", &[("plain_acl.yml", "accounts:\n- accessKey: shop-user\n  hunter22: secretKey")]);
    assert!(world.settle().is_empty());
    let said = condition(&world.cluster.status, "Reconciled");
    assert!(said.contains("plain_acl.yml, line 3") && !said.contains("hunter22"), "{said}");
}

#[test]
fn a_bad_renewal_never_reaches_the_pods_and_a_good_one_restarts_none() {
    let (mut world, (first, ca), (second, _)) = (World::running(), own_pair(), own_pair());
    let saved = format!("\u{feff}{}", first.chain.replace('\n', "\r\n"));
    world
        .give_secret("own", &[("tls.crt", &saved), ("tls.key", &first.key), ("ca.crt", &(ca.key.clone() + &ca.chain))]);
    world.restart_with(json!({"tls": {"secretName": "own", "mode": "permissive", "clientAuth": "require"}}));
    assert_eq!((world.published(), world.verify(&ca.chain, "mq.example.com")), (ca.chain.clone(), Ok(())));
    let file = world.object("ConfigMap", SET)["data"]["demo-broker-0-0.conf"].as_str().unwrap().to_owned();
    assert!(file.contains("tls.server.mode=permissive\ntls.server.need.client.auth=require\n"), "{file}");

    for (chain, key, second_of_day, words) in [
        (&second.chain[..], &first.key[..], 0, "tls.key is not the key of the first certificate"),
        (&second.chain[..200], &second.key, 0, "tls.crt is damaged or cut short"),
        (&second.chain, "password", 0, "tls.key has no private key in PEM form, or only one with a password"),
        (&second.chain, &second.key, 11 * DAY, "its certificate expired at 1970-01-11T00:00:00Z"),
    ] {
        world.second = second_of_day;
        world.give_secret("own", &[("tls.crt", chain), ("tls.key", key), ("ca.crt", &ca.chain)]);
        assert!(world.settle().is_empty());
        let said = condition(&world.cluster.status, "Reconciled");
        assert_eq!(said, format!("False SecretUnusable: Secret own cannot be used: {words}"));
    }
    world.second = 0;
    assert_eq!(summary(&world.settle()), RENEWAL);
    assert_eq!(world.served(), second.chain);
}

#[test]
fn turning_tls_off_removes_the_certificate_after_the_roll_and_keeps_the_ca() {
    let mut world = World::running_with(json!({"tls": {}}));
    world.edit(json!({}));
    assert_eq!(moves(&mut world), ["Delete Pod demo-broker-0-0"]);
    world.restart_with(json!({}));
    assert!(!world.has("Secret", MOUNTED) && world.has("Secret", "demo-ca"));
}
