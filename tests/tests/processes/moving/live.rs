//! `gantry migrate` there, back and there again, under official clients that never stop.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::time::Duration;

use gantry_protocol::Command;
use gantry_protocol::body::{Action, PolicyEntry, TopicConfig, User, UserInfo};
use gantry_protocol::code::request;
use gantry_tests::fake_api::FakeApi;
use gantry_tests::{
    Admin, BROKER, Credentials, Driver, Gantry, Maker, Message, Mode, Sdk, Server, Subscription, Verdict, until,
};
use serde_json::json;

use super::{Release, started};
use crate::scenes::PROMPT_ENDS;

const NEW: &str = "new-0";
/// The body that is sent before the traffic that counts.
const FIRST: &str = "first";
const QUICK: &str = "messageDelayLevel=1s 1s 1s 1s transactionCheckInterval=1000 transactionTimeOut=1000";
const KEEPS_USERS: &str = "
    authenticationMetadataProvider=org.apache.rocketmq.auth.authentication.provider.LocalAuthenticationMetadataProvider
    authorizationMetadataProvider=org.apache.rocketmq.auth.authorization.provider.LocalAuthorizationMetadataProvider";

#[tokio::test]
async fn between_two_gantry_clusters_with_a_hurried_client() {
    let nameserver = Server::nameserver("").await;
    let old = Server::broker(&nameserver.address(), QUICK).await;
    Move { nameserver, old, has_users: false, sdks: &[Sdk::Java5], settle: "--settle 1" }.run().await;
}

#[tokio::test]
#[ignore = "starts Apache's servers"]
async fn from_5_with_its_users_under_default_clients() {
    let nameserver = Release::Five.nameserver().await;
    let old = Release::Five.broker(&nameserver.address(), &format!("{QUICK} {PROMPT_ENDS} {KEEPS_USERS}"));
    Move { nameserver, old: started(old).await, has_users: true, sdks: &Sdk::ALL, settle: "" }.run().await;
}

#[tokio::test]
#[ignore = "starts Apache's servers"]
async fn from_4_under_default_clients() {
    let nameserver = Release::Four.nameserver().await;
    let old = started(Release::Four.broker(&nameserver.address(), QUICK)).await;
    Move { nameserver, old, has_users: false, sdks: &[Sdk::Java4, Sdk::Go], settle: "" }.run().await;
}

struct Move {
    nameserver: Server,
    old: Server,
    /// The new side then checks signatures, so no client gets in unless its user was copied.
    has_users: bool,
    sdks: &'static [Sdk],
    /// Empty unless the clients are hurried.
    settle: &'static str,
}

/// A client that sends to a topic of its own, and consumes it.
struct Client {
    driver: Driver,
    sent: BTreeSet<String>,
    consumed: BTreeSet<String>,
}

impl Client {
    /// Returns the brokers that took its sends, all of which must succeed.
    async fn round(&mut self) -> BTreeSet<String> {
        let (driver, number) = (&mut self.driver, self.sent.len());
        let (topic, body) = (driver.sdk().name(), |kind| format!("{kind}-{number}"));
        let odd = [Message::with(&body("delayed"), "DELAY", 2), Message::from(body("retried")).failing(1)];
        let mut receipts = driver.send(topic, odd).await;
        receipts.extend(driver.send_as(Mode::Async, topic, None, [body("async")]).await);
        driver.decide(&body("transaction"), Verdict::Commit).await;
        receipts.extend(driver.transact(topic, [body("transaction")]).await);
        self.sent.extend(["delayed", "retried", "async", "transaction"].map(body));
        self.collect().await;
        receipts.into_iter().map(|receipt| receipt.queue.broker).collect()
    }

    async fn collect(&mut self) {
        let received = self.driver.received().await.into_iter().filter(|it| it.body != FIRST);
        self.consumed.extend(received.filter(|it| it.retries > 0 || !it.body.starts_with("retried")).map(|it| it.body));
    }
}

impl Move {
    async fn run(mut self) {
        let (root, shop) = (Credentials::new("root", "root-secret"), Credentials::new("shop", "shop-secret"));
        self.furnish().await;
        let (_api, _secret, new) = self.new_set().await;
        let mut clients = Vec::new();
        for &sdk in self.sdks {
            let mut driver = Driver::start(sdk, &self.nameserver.address()).await.signing(&shop).await;
            if !self.settle.is_empty() {
                driver.hurry().await;
            }
            // Every JVM is cold, and a request has only 3 s.
            until("a first send", async || driver.try_send(Mode::Sync, sdk.name(), None, [FIRST]).await[0].is_ok())
                .await;
            driver.subscribe(&Subscription::new(sdk.name(), sdk.name())).await;
            clients.push(Client { driver, sent: BTreeSet::new(), consumed: BTreeSet::new() });
        }
        let (is_over, rounds) = (Cell::new(false), RefCell::new(Vec::new()));
        let traffic = async {
            while !is_over.get() {
                let mut brokers = BTreeSet::new();
                for client in &mut clients {
                    brokers.extend(client.round().await);
                }
                rounds.borrow_mut().push(brokers);
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        };
        let written_only_on = async |broker: &str| {
            rounds.borrow_mut().clear();
            until(&format!("every send to go to {broker}"), async || {
                rounds.borrow().last_chunk::<5>().is_some_and(|last| last.iter().flatten().all(|it| it == broker))
            })
            .await;
        };
        let steps = async {
            self.steps(&Gantry::at(&self.nameserver.address()).as_user(&root), written_only_on).await;
            self.old.stop().await;
            written_only_on(NEW).await;
            is_over.set(true);
        };
        tokio::join!(traffic, steps);

        for client in &mut clients {
            until("every message to be consumed", async || {
                client.collect().await;
                client.consumed == client.sent
            })
            .await;
            println!("{:?} sent and consumed {} messages", client.driver.sdk(), client.sent.len());
        }
        let new = new[0].admin().as_user(&root);
        assert_eq!(new.consumer_offset("asleep", self.sdks[0].name(), 1).await, Some(0));
        assert!(new.topics().await.topic_config_table["fifo"].order);
    }

    async fn steps(&self, gantry: &Gantry, written_only_on: impl AsyncFn(&str)) {
        let there = |step: &str| format!("migrate {step} --from DefaultCluster --to new {}", self.settle);
        let back = |step: &str| format!("migrate {step} --from {NEW} --to {BROKER} {}", self.settle);
        let gantry = gantry.clone().with_patience(Duration::from_mins(5));
        written_only_on(BROKER).await;
        gantry.expect("migrate switch --from DefaultCluster --to other", 4, "knows no other").await;
        gantry.expect(&format!("migrate switch --from DefaultCluster --to {BROKER}"), 2, "on both sides").await;
        let prepared = gantry.json(&there("prepare")).await;
        assert_eq!((&prepared["users"], &prepared["ordered"]), (&json!(u8::from(self.has_users)), &json!(["fifo"])));
        written_only_on(BROKER).await;
        gantry.expect(&there("status"), 6, "to be switched").await;

        gantry.expect(&there("switch"), 0, "Ordered topics stay: fifo").await;
        written_only_on(NEW).await;
        gantry.ok(&back("switch")).await;
        written_only_on(BROKER).await;
        gantry.expect(&back("status --wait --abandon asleep"), 0, "is drained").await;

        gantry.ok(&there("switch")).await;
        gantry.expect(&there("switch --topic fifo"), 6, "has 1 unconsumed message").await;
        self.old.admin().commit_offset("asleep", "fifo", 0, 1).await;
        assert_eq!(gantry.json(&there("switch --topic fifo")).await["switched"], json!(["fifo"]));
        let late = Message::with("late", "DELAY", 1);
        self.old.admin().call_ok(Admin::message_request("quiet", &late)).await;
        gantry.expect(&there("status"), 6, "group asleep to consume").await;
        gantry.expect(&there("status --wait --abandon asleep,quiet"), 0, "is drained").await;
        gantry.expect(&there("status --abandon asleep"), 6, "1 message of quiet, which has none").await;
    }

    /// The group `asleep` reads two topics, and never runs.
    async fn furnish(&self) {
        let old = self.old.admin();
        old.call_ok(Admin::topic_request(&TopicConfig { order: true, ..TopicConfig::new("fifo", 1) })).await;
        // mqadmin writes this too, and 4.x learns from nothing else that a topic is ordered.
        let order = Command::request(request::PUT_KV_CONFIG).with_field("namespace", "ORDER_TOPIC_CONFIG");
        let order = order.with_field("key", "fifo").with_field("value", format!("{BROKER}:1"));
        self.nameserver.admin().call_ok(order).await;
        until("the topic to be ordered", async || old.topics().await.topic_config_table["fifo"].order).await;
        old.call_ok(Admin::send_request("fifo", 0, "first")).await;
        old.create_group("asleep").await;
        for topic in ["quiet"].into_iter().chain(self.sdks.iter().map(|sdk| sdk.name())) {
            old.create_topic(topic, 2).await;
            until("a route", async || self.nameserver.admin().route(topic).await.is_some()).await;
        }
        for topic in ["fifo", self.sdks[0].name()] {
            old.commit_offset("asleep", topic, 0, 0).await;
        }
        if self.has_users {
            let rights = ["Topic:*", "Group:*"].map(|all| PolicyEntry::allow(all, &[Action::Pub, Action::Sub]));
            let shop = User::new("shop", "shop-secret").with_entries(rights);
            old.call_ok(UserInfo { password: Some(shop.password.clone()), ..shop.info() }.create_request()).await;
            old.call_ok(shop.acl().create_request()).await;
        }
    }

    /// Two elected replicas with a secret, as the operator makes them.
    async fn new_set(&self) -> (FakeApi, tempfile::NamedTempFile, [Server; 2]) {
        let (api, secret) = (FakeApi::start(2).await, tempfile::NamedTempFile::new().unwrap());
        std::fs::write(&secret, "the secret of the new cluster").unwrap();
        let mut replicas = [0, 1].map(|id| {
            let mut replica = Server::new_broker(Maker::Gantry, &self.nameserver.address(), QUICK);
            replica.configure(&format!("brokerClusterName=new brokerName={NEW} aclEnable={}", self.has_users));
            replica.set("initAuthenticationUser", json!({"username": "root", "password": "root-secret"}));
            replica.set("haSecretFile", secret.path().display());
            api.enlist(&mut replica, id);
            replica.spawn();
            replica
        });
        for replica in &mut replicas {
            replica.wait_ready().await;
        }
        (api, secret, replicas)
    }
}
