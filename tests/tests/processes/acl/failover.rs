//! Users on a slave, through a failover, and into a new replica set.

use gantry_protocol::Command;
use gantry_protocol::body::Action::{Pub, Sub};
use gantry_protocol::body::{PolicyEntry, User, UserInfo};
use gantry_protocol::code::{request, response};
use gantry_protocol::scaling::Inventory;
use gantry_tests::{Admin, Driver, Keys, Mode, Sdk, Server, Subscription, bodies, until};

use super::{Guarded, Line, acl_settings, application, assert_denied, credentials, heartbeat, user};
use crate::replication_elected::Set;
use gantry_tests::fake_api::FakeApi;

#[tokio::test]
async fn a_new_user_works_and_a_revoked_one_is_refused_after_a_failover_and_in_a_new_set() {
    // The set is made by unsigned requests, which a white address lets in until it is taken out.
    let (keys, file) = (Keys::generate(), tempfile::NamedTempFile::new().unwrap());
    std::fs::write(&file, "globalWhiteRemoteAddresses: [127.0.0.*]").unwrap();
    let settings = format!("{} aclFile={}", acl_settings(&keys), file.path().display());
    let mut set = Set::start_with(FakeApi::start(2).await, &settings).await;
    std::fs::write(&file, "accounts: []").unwrap();
    let config = Command::request(request::GET_BROKER_CONFIG);
    for replica in &set.replicas {
        // Each answers this by itself.
        until("a refusal", async || replica.admin().call(config.clone()).await.code == response::NO_PERMISSION).await;
    }
    let old = set.whole().await;
    let (slave, nameserver) = (&set.replicas[1 - old], set.nameserver.address());
    let (member, send) = (slave.admin().as_member(Keys::SECRET), Admin::send_request("orders", 0, "raw"));
    let afar = PolicyEntry { source_ips: vec!["192.0.2.0/24".into()], ..PolicyEntry::allow("*", &[Pub, Sub]) };
    member.put_users([application("revoked", "orders", "old"), user("afar", [afar])]).await;
    let mut revoked = Driver::start(Sdk::Go, &nameserver).await.signing(&credentials("revoked")).await;
    revoked.send("orders", ["while it may"]).await;

    member.put_users([application("added", "orders", "billing")]).await;
    member.call_ok(UserInfo::delete_request("revoked")).await;
    assert!(revoked.try_send(Mode::Sync, "orders", None, ["no more"]).await[0].is_err());
    assert_denied(&member.as_user(&credentials("afar")).call(send.clone()).await, "lacks Pub");
    let mut java = Driver::start(Sdk::Java5, &nameserver).await.signing(&credentials("added")).await;
    java.hurry().await;
    // First, because only a producer gets over a JVM that is too cold for its first request.
    java.send("orders", ["before"]).await;
    java.subscribe(&Subscription::new("billing", "orders")).await;
    java.receive(102).await;
    // A slave notes heartbeats as it passes them on, and these stay connected until it leads.
    let intruders = [Line::open(slave, "revoked").await, Line::open(slave, "afar").await];
    for (intruder, cause) in intruders.iter().zip(["unknown", "lacks Sub"]) {
        assert_denied(&intruder.call(heartbeat("intruder@1", &[("intruders", "orders")])).await, cause);
    }

    set.replicas[old].kill().await;
    set.wait_for_master(1 - old).await;
    set.master().await;
    assert!(member.members("intruders").await.is_empty());
    assert!(!member.groups().await.subscription_group_table.contains_key("intruders"));
    until("Java to find the heir", async || java.try_send(Mode::Sync, "orders", None, ["java"]).await[0].is_ok()).await;
    Driver::start(Sdk::Go, &nameserver).await.signing(&credentials("added")).await.send("orders", ["go"]).await;
    until("deliveries", async || bodies(&java.received().await).contains(&"go".to_owned())).await;

    // As the operator gives a new set its users.
    let new = Server::broker(&nameserver, &format!("{settings} brokerName=broker-b")).await;
    let users: Vec<User> =
        member.fetch::<Inventory>(Command::request(request::GET_INVENTORY)).await.users.into_values().collect();
    new.admin().as_member(Keys::SECRET).put_users(users).await;
    set.replicas[old].start().await;
    set.whole().await;
    for broker in set.replicas.iter().chain([&new]) {
        broker.admin().as_user(&credentials("added")).call_ok(send.clone()).await;
        assert_denied(&broker.admin().as_user(&credentials("revoked")).call(send.clone()).await, "unknown");
    }
}

#[tokio::test]
async fn a_slave_with_a_fixed_role_judges_reads_by_the_users_that_it_has_copied() {
    let (mut cluster, keys) = (Guarded::start("").await, Keys::generate());
    let settings = format!("{} brokerId=1 brokerRole=SLAVE", acl_settings(&keys));
    let slave = Server::broker(&cluster.nameserver.address(), &settings).await;
    cluster.member.call_ok(Admin::send_request("orders", 0, "copied")).await;
    cluster.member.put_users([application("shop", "orders", "TOOLS_CONSUMER")]).await;
    let create =
        |name| UserInfo { password: Some(credentials(name).secret_key), ..user(name, []).info() }.create_request();
    cluster.admin("root").call_ok(create("ann")).await;
    let at_slave = |name| slave.admin().as_user(&credentials(name));
    until("the slave to confirm", async || at_slave("root").call(create("ann")).await.code == response::SUCCESS).await;

    cluster.broker.kill().await;
    assert_eq!(at_slave("shop").read_queue("orders", 0).await, ["copied"]);
    assert_denied(&at_slave("ann").call(Admin::pull_request("orders", 0, 0)).await, "lacks Sub on Topic:orders");
    let unheard = at_slave("root").call(create("bob")).await;
    assert!(unheard.remark.is_some_and(|remark| remark.contains("give the command to its master")));
}
