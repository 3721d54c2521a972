use std::collections::BTreeSet;

use gantry_protocol::code::{request, response};
use gantry_protocol::{Client, Command};
use gantry_tests::usage::resident_mib;
use gantry_tests::{
    Admin, ClientTls, Cluster, Driver, Keys, Maker, Mode, PATIENCE, Pair, Queue, Sdk, Server, Subscription, bodies,
    numbered, until,
};

use super::PortMap;
use crate::replication::assert_holds;
use crate::replication_elected::Set;
use gantry_tests::fake_api::FakeApi;

/// A new JVM can spend a send's three seconds on setting up TLS, so it first does that for a read.
async fn connected(sdk: Sdk, nameserver: &str, tls: &ClientTls) -> Driver {
    let mut client = Driver::start_with_tls(sdk, nameserver, tls).await;
    until("a read over TLS", async || client.try_offsets("orders", Queue::new(0), 0).await.is_ok()).await;
    client
}

#[tokio::test]
async fn java_clients_with_certificates_work_through_a_renewal_and_a_handover_and_others_are_refused() {
    let keys = Keys::generate();
    let settings = keys.settings("enforcing") + " tls.server.need.client.auth=require";
    let mut set = Set::start_empty(FakeApi::start(2).await, Server::nameserver(&settings).await, &settings).await;
    let (old, nameserver) = (set.whole().await, set.nameserver.address());
    let known = keys.client_with(&keys.issue(100, None));
    let mut producer = connected(Sdk::Java4, &nameserver, &known).await;
    let mut consumer = connected(Sdk::Java5, &nameserver, &known).await;
    consumer.subscribe(&Subscription::new("billing", "orders")).await;
    // Large enough to fill TLS's buffers, and too random to be compressed away.
    let large: String = std::iter::repeat_with(fastrand::alphanumeric).take(1 << 20).collect();
    producer.send("orders", [large.as_str()]).await;
    assert!(bodies(&consumer.receive(1).await) == [large]);

    keys.install(&keys.issue(2, None));
    for server in set.replicas.iter().chain([&set.nameserver]) {
        until("the renewal", async || server.log().contains("certificate is reloaded")).await;
    }
    // The old master hands over, and relays for its clients.
    set.replicas[old].process().signal(rustix::process::Signal::TERM);
    producer.send("orders", numbered("m", 0..100)).await;
    set.wait_for_master(1 - old).await;
    producer.send("orders", numbered("m", 100..200)).await;
    let mut received = BTreeSet::new();
    until("every message", async || {
        received.extend(bodies(&consumer.received().await));
        received == BTreeSet::from_iter(numbered("m", 0..200))
    })
    .await;

    let master = &set.replicas[1 - old];
    let plain = Admin::new(&master.address()).send("orders", 0, "plain").await;
    assert!(plain.code == response::NO_PERMISSION && plain.remark.unwrap().contains("only TLS"));
    let anonymous = Client::over(keys.connect(&master.address()).await.0);
    assert!(anonymous.call(Admin::send_request("orders", 0, "anonymous"), PATIENCE).await.is_err());
    let impostor = master.admin().as_member(b"a guess").send("orders", 0, "impostor").await;
    assert_eq!(impostor.code, response::NO_PERMISSION);
    let foreign = keys.client_with(&Keys::generate().issue(100, None));
    let mut stranger = Driver::start_with_tls(Sdk::Java5, &nameserver, &foreign).await;
    assert!(stranger.try_send(Mode::Sync, "orders", None, ["foreign"]).await[0].is_err());
    until("the reason", async || set.nameserver.log().contains("invalid peer certificate")).await;
    assert_eq!(master.admin().max_offset("orders", 0).await, 201);
}

#[tokio::test]
async fn a_permissive_port_serves_both_kinds_and_the_log_is_copied_encrypted_if_either_side_has_tls() {
    let keys = Keys::generate();
    let nameserver = Server::nameserver(&keys.settings("permissive")).await;
    let mut cluster =
        Cluster { broker: Server::broker(&nameserver.address(), &keys.settings("permissive")).await, nameserver };
    cluster.create_topic("orders", 1).await;
    cluster.driver(Sdk::Go).await.send("orders", ["in the clear"]).await;
    let mut java = connected(Sdk::Java5, &cluster.nameserver.address(), &keys.client()).await;
    java.send("orders", ["with TLS"]).await;

    for (master, slave) in [("permissive", "disabled"), ("disabled", "permissive"), ("disabled", "disabled")] {
        cluster.broker.set("tls.server.mode", master);
        cluster.broker.restart().await;
        let wire = PortMap::to(cluster.broker.replication_address()).await;
        let settings = format!("brokerRole=SLAVE brokerId=1 haMasterAddress={} {}", wire.address, keys.settings(slave));
        let replica = Server::broker("", &settings).await;
        assert_holds(&replica, &["in the clear".into(), "with TLS".into()]).await;
        assert_eq!(wire.has_heard("in the clear"), master == slave);
    }
}

#[tokio::test]
async fn two_hundred_renewals_drop_no_connection_and_keep_no_memory_and_a_bad_pair_is_ignored() {
    let keys = Keys::generate();
    let mut broker = Server::broker("", &(keys.settings("enforcing") + " tlsReloadInterval=2")).await;
    let (address, process) = (broker.address(), broker.process().id());
    let old = Client::over(keys.connect(&address).await.0);
    let (mut pair, mut settled_mib) = (keys.issue(1, None), 0.0);
    for serial in 2..=221 {
        if serial == 100 {
            keys.install(&Pair { key: pair.key.clone(), ..keys.issue(1000, None) });
            until("the report", async || broker.log().contains("not the key of the first certificate")).await;
            assert_eq!(keys.connect(&address).await.1, 99);
        }
        pair = keys.issue(serial, (serial % 2 == 0).then_some(&pair.key));
        keys.install(&pair);
        until("the new certificate", async || keys.connect(&address).await.1 == serial).await;
        if serial == 21 {
            settled_mib = resident_mib(process, "RssAnon");
        }
    }
    old.call_ok(Command::request(request::GET_BROKER_CONFIG), PATIENCE).await.unwrap();
    let grown_mib = resident_mib(process, "RssAnon") - settled_mib;
    assert!(grown_mib < 8.0, "the broker grew by {grown_mib} MiB");
    assert!(!broker.log().contains("PRIVATE KEY"));
}

#[tokio::test]
async fn unusable_files_stop_the_start_with_their_key_and_files_saved_on_windows_do_not() {
    let keys = Keys::generate();
    let Pair { certificate, key } = keys.issue(7, None);
    for (certificate, key, cause) in [
        (&key, &key, "(tls.server.certPath): it holds no certificate"),
        (&certificate, &certificate, "(tls.server.keyPath): it holds no private key"),
        (&certificate, &String::new(), "(tls.server.keyPath): it is empty"),
        (&certificate[..200].to_owned(), &key, "cut short"),
    ] {
        keys.install(&Pair { certificate: certificate.clone(), key: key.clone() });
        let mut nameserver = Server::new_nameserver(Maker::Gantry, &keys.settings("enforcing"));
        nameserver.spawn();
        assert_eq!(nameserver.exit().await.code(), Some(1));
        assert!(nameserver.log().contains(cause), "{cause}");
    }
    let saved = |text: &str| format!("\u{feff}{}\r\n", text.replace('\n', "\r\n"));
    keys.install(&Pair { certificate: saved(&certificate), key: saved(&key) });
    std::fs::write(keys.path("secret"), saved(std::str::from_utf8(Keys::SECRET).unwrap())).unwrap();
    let nameserver = Server::nameserver(&keys.settings("enforcing")).await;
    assert_eq!(keys.connect(&nameserver.address()).await.1, 7);
    assert!(nameserver.admin().as_member(Keys::SECRET).route("orders").await.is_none());
}
