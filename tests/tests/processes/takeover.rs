//! The master dies in the middle of each feature, and its heir completes the work.
//!
//! No Service is re-pointed here, so a running client would need up to 30 s to find the heir. Most are started anew.

use std::time::Duration;

use gantry_tests::{
    Admin, Driver, Message, Sdk, Style, Subscription, Verdict, bodies, eventually, now_ms, numbered, until,
};

use crate::filters::{BITMAPS, LARGE, orders};
use crate::replication_elected::Set;
use crate::scenes::{checks_of, with_body};
use crate::traces::{TRACES, assert_traced, send_and_consume};
use crate::transactions::{ENDLESS_CHECKS, GIVEN_UP};
use gantry_tests::fake_api::FakeApi;

const TOPIC: &str = "events";
const RETRIES: &str = "%RETRY%billing";

async fn start(settings: &str) -> Set {
    let set = Set::start_with(FakeApi::start(2).await, settings).await;
    set.create_topic(TOPIC).await;
    set
}

impl Set {
    async fn admin(&self) -> Admin {
        self.replicas[self.master().await].admin()
    }

    async fn driver(&self, sdk: Sdk) -> Driver {
        Driver::start(sdk, &self.nameserver.address()).await
    }

    async fn create_topic(&self, topic: &str) {
        self.admin().await.create_topic(topic, 1).await;
        self.wait_for_route(topic).await;
    }

    async fn wait_for_route(&self, topic: &str) {
        eventually(&format!("a route to {topic}"), async || self.nameserver.admin().route(topic).await).await;
    }

    /// Kills the master, waits until routes lead to its heir, and returns the dead replica.
    async fn fail_over(&mut self) -> usize {
        let old = self.whole().await;
        self.replicas[old].kill().await;
        self.wait_for_master(1 - old).await;
        self.master().await;
        self.wait_for_route(TOPIC).await;
        old
    }

    async fn rejoin(&mut self, replica: usize) {
        self.replicas[replica].start().await;
        self.whole().await;
    }
}

#[tokio::test]
async fn a_retry_keeps_its_count_and_ends_as_a_dead_letter() {
    let mut set = start("messageDelayLevel=1s 1s 1s 5s 1s").await;
    set.create_topic(RETRIES).await;
    let (admin, mut client) = (set.admin().await, set.driver(Sdk::Java5).await);
    client.hurry().await;
    let receipt = client.send(TOPIC, [Message::from("hopeless").failing(99)]).await.remove(0);
    client.subscribe(&Subscription::new("billing", TOPIC).max_retries(3)).await;
    let second = client.receive(2).await.remove(1);
    // A client commits past a message once the broker has taken it back, and its commits ride on pulls.
    until("the second attempt to be sent back", async || {
        admin.call_ok(Admin::send_request(RETRIES, 0, "nudge")).await;
        admin.consumer_offset("billing", RETRIES, 0).await >= Some(1)
    })
    .await;
    set.fail_over().await;

    let admin = set.admin().await;
    let dead = admin.wait_for_stored("%DLQ%billing", 1).await.remove(0);
    assert_eq!((dead.retries, &dead.properties["ORIGIN_MESSAGE_ID"]), (4, &receipt.offset_id));
    let deliveries = client.received().await;
    let last = with_body(&deliveries, "hopeless").pop().unwrap();
    assert_eq!((last.topic.as_str(), &last.id, last.retries), (TOPIC, &receipt.id, 3));
    let mut retries = admin.stored(RETRIES).await;
    retries.retain(|retry| retry.body == "hopeless");
    assert_eq!(retries.iter().map(|retry| retry.retries).collect::<Vec<_>>(), [1, 2, 3]);
    assert!(retries[1].store_time >= second.arrival_time + 5000, "too early: {retries:?}");
}

#[tokio::test]
async fn a_thousand_timers_fire_once_each_and_none_early_while_the_master_dies_and_rejoins() {
    let mut set = start("messageDelayLevel=6s").await;
    let (admin, mut client) = (set.admin().await, set.driver(Sdk::Go).await);
    let (timers, first_due) = (numbered("timer", 0..1000), now_ms() + 3000);
    let due = |number: usize| first_due + 12 * number as i64;
    let levelled = numbered("level", 0..20);
    client
        .send(TOPIC, timers.iter().enumerate().map(|(n, body)| Message::with(body, "TIMER_DELIVER_MS", due(n))))
        .await;
    client.send(TOPIC, levelled.iter().map(|body| Message::with(body, "DELAY", 1))).await;

    until("the first timers", async || admin.max_offset(TOPIC, 0).await >= 150).await;
    let old = set.fail_over().await;
    let mut consumer = set.driver(Sdk::Go).await;
    consumer.subscribe(&Subscription::new("billing", TOPIC)).await;
    let mut deliveries = consumer.receive(700).await;
    set.rejoin(old).await;
    let mut expected = [levelled, timers.clone()].concat();
    until("every timer to arrive", async || {
        deliveries.extend(consumer.received().await);
        let arrived = bodies(&deliveries);
        expected.iter().all(|body| arrived.binary_search(body).is_ok())
    })
    .await;
    for delivery in &deliveries {
        let due = timers.binary_search(&delivery.body).map_or(delivery.born_time + 6000, due);
        assert!(delivery.store_time >= due && delivery.arrival_time >= due, "too early: {delivery:?}");
    }

    // The old master last knew most of them as pending. It must not fire them when it leads again.
    set.fail_over().await;
    set.driver(Sdk::Go).await.send(TOPIC, [Message::with("ultimate", "TIMER_DELAY_MS", 500)]).await;
    expected.push("ultimate".to_owned());
    assert_eq!(set.admin().await.bodies_once_stored(TOPIC, "ultimate").await, expected);
}

#[tokio::test]
async fn a_recall_holds_and_a_handle_stays_good() {
    let mut set = start("recallMessageEnable=true").await;
    let mut client = set.driver(Sdk::Java5).await;
    client.hurry().await;
    client.send("orders", ["warm-up"]).await;
    let due = now_ms() + 15_000;
    let timers = [("recalled before", due), ("recalled after", due), ("kept", due + 100)];
    let receipts = client.send(TOPIC, timers.map(|(body, due)| Message::with(body, "TIMER_DELIVER_MS", due))).await;
    client.recall(TOPIC, &receipts[0]).await.unwrap();
    set.fail_over().await;

    until("the heir to take a recall", async || client.recall(TOPIC, &receipts[1]).await.is_ok()).await;
    assert_eq!(set.admin().await.bodies_once_stored(TOPIC, "kept").await, ["kept"]);
}

#[tokio::test]
async fn the_heir_checks_open_transactions_and_delivers_only_the_commits() {
    let mut set = start(ENDLESS_CHECKS).await;
    let (admin, mut client) = (set.admin().await, set.driver(Sdk::Go).await);
    let (commits, rollbacks) = (numbered("commit", 0..10), numbered("rollback", 0..10));
    let halves = client.transact(TOPIC, [&commits[..], &rollbacks].concat()).await;
    admin.call_ok(Admin::end_request(&halves[10], Verdict::Rollback)).await;
    admin.call_ok(Admin::end_request(&halves[0], Verdict::Commit)).await;
    admin.wait_for_stored(TOPIC, 1).await;
    drop(client);
    let old = set.fail_over().await;

    // The offsets that the old master gave out hold on its heir, for ended transactions and open ones.
    let admin = set.admin().await;
    for half in [&halves[0], &halves[10]] {
        admin.call(Admin::end_request(half, Verdict::Commit)).await;
    }
    admin.call_ok(Admin::end_request(&halves[1], Verdict::Commit)).await;
    let mut client = set.driver(Sdk::Java4).await;
    for (commit, rollback) in commits.iter().zip(&rollbacks) {
        client.decide(commit, Verdict::Commit).await;
        client.decide(rollback, Verdict::Rollback).await;
    }
    client.transact(TOPIC, ["still open"]).await;
    let open: Vec<_> = commits[2..].iter().chain(&rollbacks[1..]).map(String::as_str).collect();
    checks_of(&mut client, &open).await;
    admin.wait_for_stored(TOPIC, commits.len()).await;
    set.rejoin(old).await;
    client.checks().await;
    for _ in 0..2 {
        checks_of(&mut client, &["still open"]).await;
    }
    assert_eq!(admin.bodies_once_stored(TOPIC, &commits[9]).await, commits);
}

#[tokio::test]
async fn a_commit_while_too_few_replicas_are_in_sync_is_delivered_once() {
    let mut set = start("transactionTimeOut=3000 transactionCheckInterval=300 transactionCheckMax=3").await;
    let slave = 1 - set.whole().await;
    set.api.swap(|record| record.with_min_in_sync(2));
    let (admin, mut client) = (set.admin().await, set.driver(Sdk::Go).await);
    let half = client.transact(TOPIC, ["committed"]).await.remove(0);
    set.replicas[slave].kill().await;

    client.decide("committed", Verdict::Commit).await;
    // A producer never sees the answer, so it may be anything.
    admin.call(Admin::end_request(&half, Verdict::Commit)).await;
    // Nothing shows that the rounds have passed, so this waits half as long again as all of them.
    tokio::time::sleep(Duration::from_secs(6)).await;
    set.rejoin(slave).await;

    admin.wait_for_stored(TOPIC, 1).await;
    client.transact(TOPIC, ["left open"]).await;
    assert_eq!(admin.bodies_once_stored(GIVEN_UP, "left open").await, ["left open"]);
    assert_eq!(admin.read_queue(TOPIC, 0).await, ["committed"]);
}

#[tokio::test]
async fn an_sql_consumer_gets_its_messages_from_before_and_after() {
    let mut set = start(BITMAPS).await;
    let mut client = set.driver(Sdk::Go).await;
    client.subscribe(&Subscription::new("billing", TOPIC).sql(LARGE)).await;
    client.send(TOPIC, orders("first")).await;
    assert_eq!(bodies(&client.receive(1).await), ["large first"]);
    drop(client);
    // The heir would keep the queue for a member that it inherits.
    let admin = set.admin().await;
    until("the member to leave", async || admin.members("billing").await.is_empty()).await;
    set.driver(Sdk::Go).await.send(TOPIC, orders("unread")).await;
    set.fail_over().await;

    let (admin, mut client) = (set.admin().await, set.driver(Sdk::Go).await);
    client.send(TOPIC, orders("inherited")).await;
    admin.commit_offset("billing", TOPIC, 0, 0).await;
    client.subscribe(&Subscription::new("billing", TOPIC).sql(LARGE)).await;
    client.send(TOPIC, orders("last")).await;
    assert_eq!(bodies(&client.receive(4).await), ["large first", "large inherited", "large last", "large unread"]);
}

#[tokio::test]
async fn messages_are_found_on_the_heir_and_by_offset_id_once_the_old_master_is_back() {
    let mut set = start("").await;
    let before = set.driver(Sdk::Go).await.send(TOPIC, [Message::keyed("before", "k1")]).await.remove(0);
    let old = set.fail_over().await;

    let mut client = set.driver(Sdk::Java5).await;
    let after = client.send(TOPIC, [Message::keyed("after", "k1")]).await.remove(0);
    assert_eq!(bodies(&client.find_by_key(TOPIC, "k1").await), ["after", "before"]);
    assert_eq!(client.find_by_id(TOPIC, &before.id).await.unwrap().body, "before");
    set.rejoin(old).await;
    for (receipt, body) in [(&before, "before"), (&after, "after")] {
        assert_eq!(client.find_by_offset_id(TOPIC, &receipt.offset_id).await.unwrap().body, body);
    }
}

#[tokio::test]
async fn a_request_made_of_the_old_master_is_answered_through_its_heir() {
    let mut set = start("").await;
    let (admin, mut asker) = (set.admin().await, set.driver(Sdk::Java5).await);
    // The heir can reach the asker only after the asker has found it.
    asker.hurry().await;
    let answer_after_failover = async {
        admin.wait_for_stored(TOPIC, 1).await;
        set.fail_over().await;
        let heir = set.admin().await;
        until("the asker's heartbeat", async || heir.has_producers("producers").await).await;
        let mut replier = set.driver(Sdk::Go).await;
        replier.subscribe(&Subscription::new("oracles", TOPIC).style(Style::Replying)).await;
        assert_eq!(replier.receive(1).await[0].properties["replied"], "SEND_OK");
        replier
    };
    let (reply, _replier) = tokio::join!(asker.request(TOPIC, "before"), answer_after_failover);
    assert_eq!(reply.unwrap().body, "re: before");
    assert_eq!(set.driver(Sdk::Go).await.request(TOPIC, "after").await.unwrap().body, "re: after");
}

#[tokio::test]
async fn the_heir_keeps_old_traces_and_takes_new_ones() {
    let mut set = start("traceTopicEnable=true autoCreateTopicEnable=false").await;
    set.create_topic("later").await;
    set.wait_for_route(TRACES).await;
    let mut client = set.driver(Sdk::Go).await;
    let before = send_and_consume(&mut client, TOPIC).await;
    assert_traced(&set.admin().await, TOPIC, &before).await;
    set.fail_over().await;

    let mut client = set.driver(Sdk::Go).await;
    let after = send_and_consume(&mut client, "later").await;
    assert_traced(&set.admin().await, "later", &after).await;
    assert_traced(&set.admin().await, TOPIC, &before).await;
}
