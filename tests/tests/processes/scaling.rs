//! A set that is drained into another, with the orders that the operator would give.

use std::time::Duration;

use gantry_protocol::body::TopicConfig;
use gantry_protocol::code::{request, response};
use gantry_protocol::record::{NewMessage, Placement};
use gantry_protocol::scaling::{Blocker, READ_ONLY_GRACE, Stage};
use gantry_protocol::{Command, LogOffset, Perm, QueueOffset};
use gantry_tests::{
    Admin, Cluster, Message, Mode, Queue, Sdk, Server, Subscription, Verdict, bodies, now_ms, numbered, until,
};

const TOPIC: &str = "orders";
const LEAVER: &str = "broker-b";

/// The cluster's own broker is the heir.
async fn with_leaver(settings: &str) -> (Cluster, Server) {
    let cluster = Cluster::start(settings).await;
    let leaver = Server::broker(&cluster.nameserver.address(), &format!("brokerName={LEAVER} {settings}")).await;
    (cluster, leaver)
}

async fn routed(cluster: &Cluster, topic: &str) -> Vec<Perm> {
    let route = cluster.nameserver.admin().route(topic).await.unwrap_or_default();
    route.queue_datas.iter().map(|data| data.perm).collect()
}

#[tokio::test]
async fn a_drain_ends_only_the_sends_that_insist_on_its_set_and_still_takes_send_backs_and_commits() {
    let (cluster, leaver) = with_leaver("transactionCheckInterval=200 transactionCheckMax=100000").await;
    let (heir, admin) = (cluster.broker.admin(), leaver.admin());
    admin.create_topic("payments", 1).await;
    admin.create_topic(TOPIC, 1).await;
    cluster.create_topic(TOPIC, 1).await;
    until("both routes", async || routed(&cluster, TOPIC).await.len() == 2).await;
    let (mut client, pinned) = (cluster.driver(Sdk::Java4).await, Some(Queue { broker: LEAVER.into(), id: 0 }));
    client.transact("payments", ["open"]).await;
    client
        .send_as(Mode::Sync, TOPIC, pinned.clone(), [Message::from("hopeless").failing(1).retried_at_level(-1)])
        .await;

    admin.enter(Stage::Draining, Some(cluster.broker.address())).await;
    assert_eq!(routed(&cluster, TOPIC).await, [Perm::READ_WRITE, Perm::READ]);
    client.send_as(Mode::Sync, TOPIC, pinned.clone(), ["within the grace"]).await;
    let mut sent = 0;
    while u128::from(admin.survey().await.stage_age_ms) < READ_ONLY_GRACE.as_millis() + 1000 {
        sent += client.send(TOPIC, numbered("m", sent..sent + 2)).await.len();
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
    let refusal = client.try_send(Mode::Sync, TOPIC, pinned, ["too late"]).await.remove(0).unwrap_err();
    assert!(refusal.contains("CODE: 16") && refusal.contains("is leaving the cluster"), "{refusal}");
    assert_eq!(admin.survey().await.blockers[0], Blocker::Transactions(1));

    client.decide("open", Verdict::Commit).await;
    client.subscribe(&Subscription::new("billing", TOPIC)).await;
    assert_eq!(client.receive(sent + 2).await.len(), sent + 2);
    let unread = Blocker::Backlog { topic: "payments".into(), group: None, messages: 1 };
    until("only the unread topic to be left", async || admin.survey().await.blockers == [unread.clone()]).await;
    assert_eq!(heir.read_queue("%DLQ%billing", 0).await, ["hopeless"]);
    assert_eq!(admin.read_queue("payments", 0).await, ["open"]);

    admin.enter(Stage::Hidden, Some(cluster.broker.address())).await;
    assert_eq!(routed(&cluster, TOPIC).await, [Perm::READ_WRITE]);
}

#[tokio::test]
async fn timers_wait_for_an_heir_that_is_down_and_then_fire_there_once_and_can_be_recalled() {
    let (mut cluster, mut leaver) = with_leaver("").await;
    let admin = leaver.admin();
    admin.create_topic(TOPIC, 1).await;
    until("a route", async || !routed(&cluster, TOPIC).await.is_empty()).await;
    let mut client = cluster.driver(Sdk::Java5).await;
    let doomed = client.send(TOPIC, [Message::with("recalled", "TIMER_DELAY_SEC", 3600)]).await.remove(0);
    cluster.broker.stop().await;
    admin.enter(Stage::Draining, Some(cluster.broker.address())).await;
    let (due, expected) = (now_ms() + 3000, numbered("timer", 0..1100));
    client.send(TOPIC, expected.iter().map(|body| Message::with(body, "TIMER_DELAY_MS", 3000))).await;
    until("the cause", async || admin.survey().await.blockers.iter().any(|it| matches!(it, Blocker::Handover(_))))
        .await;

    cluster.broker.start().await;
    let heir = cluster.broker.admin();
    until("the first batch", async || heir.topics().await.topic_config_table.contains_key(TOPIC)).await;
    leaver.kill().await;
    leaver.start().await;
    until("the handover", async || admin.survey().await.blockers.is_empty()).await;
    let recall = Command::request(request::RECALL_MESSAGE).with_field("topic", TOPIC);
    heir.call_ok(recall.with_field("recallHandle", doomed.recall_handle.unwrap())).await;
    until("only that timer and its recall to be left", async || heir.fact("timerCongestNum").await == "2").await;

    client.subscribe(&Subscription::new("billing", TOPIC)).await;
    let received = client.receive(expected.len()).await;
    assert_eq!(bodies(&received), expected);
    assert!(received.iter().all(|message| message.store_time >= due && message.queue.broker != LEAVER));
    assert_eq!(heir.max_offset(TOPIC, 0).await, 1100);
    assert_eq!(routed(&cluster, TOPIC).await, [Perm::READ, Perm::READ]);
}

fn offer(topic: &str, offsets: std::ops::Range<u64>, stored_ms: i64) -> Command {
    let mut body = Vec::new();
    for at in offsets {
        let text = format!("{at}@{stored_ms}");
        let message = NewMessage::new(topic, text.as_bytes());
        message.encode(Placement { queue_offset: QueueOffset(at), log_offset: LogOffset(at), stored_ms }, &mut body);
    }
    let topics = serde_json::json!([TopicConfig::new(topic, 1)]);
    Command::request(request::ADOPT_MESSAGES).with_field("source", LEAVER).with_field("topics", topics).with_body(body)
}

#[tokio::test]
async fn an_heir_takes_a_repeated_batch_once_a_new_store_of_the_same_name_anew_and_no_plain_message() {
    let mut cluster = Cluster::start("").await;
    let heir = cluster.broker.admin();
    heir.call_ok(offer("%DLQ%g", 0..2, 5)).await;
    cluster.broker.restart().await;
    for request in [offer("%DLQ%g", 0..3, 5), offer("%DLQ%g", 0..1, 6)] {
        heir.call_ok(request).await;
    }
    assert_eq!(heir.read_queue("%DLQ%g", 0).await, ["0@5", "1@5", "2@5", "0@6"]);
    assert_eq!(heir.call(offer(TOPIC, 0..1, 7)).await.code, response::MESSAGE_ILLEGAL);
    assert!(!heir.topics().await.topic_config_table.contains_key(TOPIC));
}

#[tokio::test]
async fn a_set_that_starts_hidden_shows_read_only_before_it_takes_sends_and_keeps_its_stage_through_a_restart() {
    let mut cluster = Cluster::start("startHidden=true").await;
    let admin: Admin = cluster.broker.admin();
    admin.create_topic(TOPIC, 1).await;
    assert_eq!(routed(&cluster, TOPIC).await, []);
    admin.enter(Stage::Joining, None).await;
    assert_eq!(admin.send(TOPIC, 0, "early").await.code, response::NO_PERMISSION);
    admin.enter(Stage::Open, None).await;
    cluster.broker.restart().await;
    until("the route", async || routed(&cluster, TOPIC).await == [Perm::READ_WRITE]).await;
    assert_eq!(admin.send(TOPIC, 0, "welcome").await.code, response::SUCCESS);
}
