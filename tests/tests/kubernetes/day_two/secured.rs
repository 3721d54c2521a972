//! TLS, users and a NodePort together.

use std::path::Path;
use std::sync::Arc;

use gantry_protocol::Perm;
use gantry_protocol::body::Route;
use gantry_protocol::code::{request::GET_INVENTORY, response::NO_PERMISSION};
use gantry_protocol::scaling::Inventory;
use gantry_tests::grpc::{GrpcDriver, Letter};
use gantry_tests::{
    Admin, ClientTls, Credentials, Driver, Gantry, Mode, Queue, Sdk, Subscription, bodies, eventually, until,
};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use super::declared::{resource, wait_reason};
use crate::failover::faults::Pod;
use crate::support::{Namespace, is_in_lab, small, text};

const TOPIC: &str = "orders";
const ACCOUNTS: &str = "accounts: [{accessKey: from-the-file, secretKey: kept-in-a-file, admin: true}]";

#[tokio::test]
#[ignore = "needs Kubernetes"]
async fn users_with_tls_work_inside_and_outside_through_a_renewal_a_failover_and_a_new_set_and_a_revoked_one_nowhere() {
    if !is_in_lab() {
        return;
    }
    let namespace = Namespace::new("secured");
    let status = start(&namespace);
    let inside_address = format!("{}:9876", text(&status["nameServers"]["clusterIP"]));
    let outside_address = text(&status["listeners"][0]["address"]).to_owned();
    let key = namespace.secret("demo-replication", "secret");
    let nameserver = Admin::new(&outside_address).as_member(key.as_bytes());
    let ca = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&ca, text(&namespace.get("configmap/demo-ca")["data"]["ca.crt"])).unwrap();
    let client = async |sdk, address, user: &Credentials| {
        let mut client =
            Driver::start_with_tls(sdk, address, &ClientTls::trusting(ca.path())).await.signing(user).await;
        client.hurry().await;
        client
    };
    eventually("the topic's route", async || nameserver.route(TOPIC).await).await;
    let mut revoked = client(Sdk::Java4, &inside_address, &namespace.user("u2")).await;
    assert_denied_the_exception(&mut revoked).await;
    revoked.send(TOPIC, ["before"]).await;
    assert_eq!(namespace.set(0).send(TOPIC, 0, "plain").await.code, NO_PERMISSION);

    namespace.apply(&user("u1", json!({"passwordSecretRef": {"name": "own"}})));
    namespace.kubectl("delete rmquser u2");
    let u1 = namespace.user("u1");
    assert_eq!(u1, Credentials::new("u1", "chosen-by-u1"));
    let (mut inside, mut outside) =
        tokio::join!(client(Sdk::Java4, &inside_address, &u1), client(Sdk::Java5, &outside_address, &u1));
    tokio::join!(assert_denied_the_exception(&mut inside), assert_denied_the_exception(&mut outside));
    outside.subscribe(&Subscription::new("billing", TOPIC)).await;
    assert_eq!(bodies(&outside.receive(1).await), ["before"]);
    assert_refused(&mut revoked, 0).await;
    assert_eq!(namespace.gantry("backup -")["sets"]["demo-broker-0"]["users"]["u1"]["password"], "chosen-by-u1");
    let as_u1 = Gantry::default().with("--namespace", &namespace.name).as_user(&u1);
    let as_u1 = as_u1.with_variable("KUBECONFIG", std::env::var_os("KUBECONFIG").unwrap());
    as_u1.expect("doctor orders-secret", 6, "lacks Pub").await;

    // A shorter lifetime makes the certificate due.
    let (runs, first) = (namespace.broker_runs(), served(ca.path(), &outside_address).await);
    namespace.patch("rmq/demo", json!({"spec": {"tls": {"certificateDays": 30}}}));
    let brokers = status["sets"][0]["replicas"].as_array().unwrap().iter();
    let brokers = brokers.map(|replica| format!("{}:10911", text(&replica["clusterIP"])));
    for address in brokers.chain([outside_address.clone()]) {
        until("the renewed certificate", async || served(ca.path(), &address).await != first).await;
    }
    inside.send(TOPIC, ["renewed"]).await;
    assert_eq!(bodies(&outside.receive(1).await), ["renewed"]);
    assert_eq!(namespace.broker_runs(), runs);

    let master = Pod::find(&namespace, text(&namespace.ready()["sets"][0]["master"]));
    let heir = if master.name == "demo-broker-0-0" { "demo-broker-0-1" } else { "demo-broker-0-0" };
    master.crash();
    namespace.wait_served_by(&format!("{}-outside", master.name), heir);
    send_to(&mut inside, 0, "failed over inside").await;
    send_to(&mut outside, 0, "failed over outside").await;
    let mut delivered = Vec::new();
    until("both messages", async || {
        delivered.extend(bodies(&outside.received().await).into_iter().map(|body| body.to_owned()));
        ["failed over inside", "failed over outside"].iter().all(|body| delivered.iter().any(|it| it == body))
    })
    .await;
    assert_refused(&mut revoked, 0).await;
    master.heal();

    // With a consumer running, the new set would be read-only for a minute.
    outside.unsubscribe().await;
    namespace.kubectl("scale rmq/demo --replicas 2");
    namespace.wait("pod/demo-broker-1-1", "to have an address", |pod| pod["status"]["podIP"].is_string());
    let route = eventually("the new set to be writable", async || {
        let route = nameserver.route(TOPIC).await?;
        route.queue_datas.iter().map(|queues| queues.perm).eq([Perm::READ_WRITE; 2]).then_some(route)
    })
    .await;
    let new_set = Admin::new(&route.broker_datas[1].broker_addrs[&0]).as_member(key.as_bytes());
    let held: Inventory = new_set.fetch(gantry_protocol::Command::request(GET_INVENTORY)).await;
    assert!(held.users.keys().eq(["u1"]), "{:?}", held.users);
    for address in route.broker_datas.iter().flat_map(|set| set.broker_addrs.values()) {
        assert!(address.starts_with("10.200.0.") && !address.ends_with(":10911"), "{address} is not a node port");
    }
    send_to(&mut inside, 1, "scaled inside").await;
    send_to(&mut outside, 1, "scaled outside").await;
    assert_refused(&mut revoked, 1).await;
    drop((inside, outside, revoked));
    assert_grpc_reaches_both_sets(&namespace, ca.path(), &route, &u1).await;
    let from_the_file = Credentials::new("from-the-file", "kept-in-a-file");
    send_to(&mut client(Sdk::Java4, &outside_address, &from_the_file).await, 1, "from the file").await;

    let logs = Namespace::of_operator().kubectl("logs -l app.kubernetes.io/name=gantry-operator --tail -1");
    let pods = namespace.kubectl("logs -l app.kubernetes.io/instance=demo --tail -1 --ignore-errors");
    let shown = [logs, pods, namespace.kubectl("get rmq,rmquser,events,configmaps,pods -o yaml")].concat();
    for secret in [&key, "chosen-by-u1", "kept-in-a-file", "PRIVATE KEY"] {
        assert!(!shown.contains(secret), "{secret} is shown");
    }
}

/// `outside` is the route that remoting clients get on the listener.
async fn assert_grpc_reaches_both_sets(namespace: &Namespace, ca: &Path, outside: &Route, user: &Credentials) {
    let status = namespace.ready();
    let [inner, outer] = [&status, &status["listeners"][0]].map(|it| text(&it["grpcAddress"]));
    for address in outer.split(';').chain([inner]) {
        served(ca, address).await;
    }
    let masters = Vec::from_iter(outside.broker_datas.iter().map(|set| set.broker_addrs[&0].as_str()));
    let mut client = GrpcDriver::start(Sdk::GrpcJava, outer).await;
    for (endpoint, is_outside) in [(outer, true), (inner, false)] {
        client.connect(endpoint, None, Some(user)).await;
        // The SDK takes the queues in turn, and each set has one.
        for _ in &masters {
            client.send(&Letter::new(TOPIC, "by gRPC")).await;
        }
        let used = |master: &&str| client.0.log().contains(*master);
        assert!(!is_outside || masters.iter().all(used), "the SDK has not used {masters:?}");
        assert_eq!(client.0.log().contains(":10911"), !is_outside);
    }
    client.subscribe(&Subscription::new("billing", TOPIC)).await;
    let mut count = 0;
    until("every message sent by gRPC", async || {
        count += client.received().await.unwrap().iter().filter(|it| it.letter.body == "by gRPC").count();
        count == 4
    })
    .await;
}

/// Returns the status of the ready cluster.
fn start(namespace: &Namespace) -> Value {
    let files = json!({"password": "chosen-by-u1\n", "plain_acl.yml": ACCOUNTS});
    namespace.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "own"}, "stringData": files}));
    let mut cluster = small(1, 2);
    cluster["spec"]["tls"] = json!({"mode": "enforcing"});
    cluster["spec"]["acl"] = json!({"secretName": "own"});
    cluster["spec"]["listeners"] = json!([{"name": "outside", "type": "NodePort"}]);
    namespace.apply(&cluster);
    let status = namespace.ready();
    for topic in [TOPIC, "orders-secret"] {
        namespace.apply(&resource("Topic", topic, json!({"queues": 1})));
    }
    namespace.apply(&user("u2", json!({})));
    wait_reason(namespace, "rmqtopic/orders-secret", "Ready");
    status
}

fn user(name: &str, mut spec: Value) -> Value {
    let exception = json!({"name": "orders-secret", "actions": ["Pub"], "deny": true});
    spec["topics"] = json!([{"name": "orders*", "actions": ["Pub", "Sub"]}, exception]);
    spec["groups"] = json!([{"name": "billing", "actions": ["Sub"]}]);
    resource("User", name, spec)
}

impl Namespace {
    fn secret(&self, name: &str, key: &str) -> String {
        self.kubectl(&format!("get secret {name} -o go-template={{{{.data.{key}|base64decode}}}}"))
    }

    fn user(&self, name: &str) -> Credentials {
        wait_reason(self, &format!("rmquser/{name}"), "Ready");
        let secret = format!("{name}-credentials");
        Credentials::new(self.secret(&secret, "accessKey"), self.secret(&secret, "secretKey"))
    }
}

/// The first answer from the set that is more than a lack of route or master.
async fn answer(client: &mut Driver, topic: &str, set: u32, body: &str) -> Result<(), String> {
    eventually("an answer from the set", async || {
        let queue = Queue { broker: format!("demo-broker-{set}"), id: 0 };
        match client.try_send(Mode::Sync, topic, Some(queue), [body]).await.remove(0) {
            Ok(_) => Some(Ok(())),
            Err(error) => error.contains("CODE: 16").then_some(Err(error)),
        }
    })
    .await
}

async fn send_to(client: &mut Driver, set: u32, body: &str) {
    assert_eq!(answer(client, TOPIC, set, body).await, Ok(()));
}

/// Each client's first call. A new JVM can spend a send's three seconds on setting up TLS, and this one stores nothing.
async fn assert_denied_the_exception(client: &mut Driver) {
    let denial = answer(client, "orders-secret", 0, "denied").await.expect_err("a denied topic took a message");
    assert!(denial.contains("lacks Pub"), "{denial}");
}

async fn assert_refused(client: &mut Driver, set: u32) {
    let refusal = answer(client, TOPIC, set, "revoked").await.expect_err("a revoked user has sent");
    assert!(refusal.contains("the access key is unknown"), "{refusal}");
}

/// The certificate at an address, which must be valid for its host. No official client checks that.
async fn served(ca: &Path, address: &str) -> Vec<u8> {
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_file(ca).unwrap()).unwrap();
    let builder = ClientConfig::builder_with_provider(gantry_transport::provider());
    let config = builder.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots);
    let connector = TlsConnector::from(Arc::new(config.with_no_client_auth()));
    let host = address.rsplit_once(':').unwrap().0.to_owned();
    eventually("a certificate for the host", async || {
        let socket = TcpStream::connect(address).await.ok()?;
        let stream = connector.connect(host.clone().try_into().unwrap(), socket).await.ok()?;
        Some(stream.get_ref().1.peer_certificates()?[0].to_vec())
    })
    .await
}
