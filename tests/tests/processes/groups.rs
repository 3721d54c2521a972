//! Consumer groups: members, rebalancing, broadcast, queue locks and committed offsets.

use std::collections::BTreeSet;
use std::time::Duration;

use gantry_protocol::code::request;
use gantry_protocol::{Client, Command};
use gantry_tests::{
    Admin, Cluster, Driver, Mode, PATIENCE, Queue, Received, Sdk, Style, Subscription, bodies, numbered, until,
};
use serde_json::{Value, json};
use tokio::time::timeout;

with_every_client!(
    members_share_the_queues_and_take_over_from_one_that_dies,
    every_broadcast_consumer_gets_every_message,
    an_orderly_consumer_locks_its_queues_and_keeps_their_order,
    a_group_resumes_where_it_stopped_after_consumer_and_broker_restarts,
    a_consumer_that_is_past_the_end_goes_on_from_its_groups_offset,
);

/// Sends one message to each of four queues, and tells from which queues each client got one.
async fn queues_served(admin: &Admin, clients: &mut [&mut Driver]) -> Vec<BTreeSet<u32>> {
    let probe = format!("probe-{}", fastrand::u64(..));
    for queue in 0..4 {
        admin.call_ok(Admin::send_request("orders", queue, probe.as_str())).await;
    }
    let mut served = vec![BTreeSet::new(); clients.len()];
    until("a delivery from each queue", async || {
        for (client, queues) in clients.iter_mut().zip(&mut served) {
            queues.extend(client.received().await.iter().filter(|m| m.body == probe).map(|m| m.queue.id));
        }
        served.iter().flatten().collect::<BTreeSet<_>>().len() == 4
    })
    .await;
    served
}

async fn members_share_the_queues_and_take_over_from_one_that_dies(sdk: Sdk) {
    let cluster = Cluster::start("").await;
    cluster.create_topic("orders", 4).await;
    let admin = cluster.broker.admin();
    let (mut first, mut second) = tokio::join!(cluster.driver(sdk), cluster.driver(sdk));
    first.subscribe(&Subscription::new("billing", "orders")).await;
    assert_eq!(queues_served(&admin, &mut [&mut first]).await[0].len(), 4);

    second.subscribe(&Subscription::new("billing", "orders")).await;
    until("two queues for each member", async || {
        queues_served(&admin, &mut [&mut first, &mut second]).await.iter().all(|queues| queues.len() == 2)
    })
    .await;
    assert_eq!(admin.members("billing").await.len(), 2);

    drop(second);
    assert_eq!(queues_served(&admin, &mut [&mut first]).await[0].len(), 4);
    assert_eq!(admin.members("billing").await.len(), 1);
}

/// Clients also rebalance on a timer, so only a member that we play ourselves can show that the notices are sent.
#[tokio::test]
async fn a_member_is_notified_when_any_client_joins_leaves_or_dies() {
    let cluster = Cluster::start("").await;
    cluster.create_topic("orders", 4).await;
    for sdk in Sdk::ALL {
        let group = sdk.name();
        let watcher = Client::connect(cluster.broker.address(), PATIENCE).await.unwrap();
        let heartbeat = json!({"clientID": "watcher", "producerDataSet": [], "consumerDataSet": [{
            "groupName": group, "consumeType": "CONSUME_PASSIVELY", "messageModel": "CLUSTERING",
            "consumeFromWhere": "CONSUME_FROM_FIRST_OFFSET", "subscriptionDataSet": []}]});
        watcher
            .call_ok(Command::request(request::HEART_BEAT).with_body(heartbeat.to_string()), PATIENCE)
            .await
            .unwrap();
        let notified_of = async |members: usize| loop {
            let notice = timeout(PATIENCE, watcher.next_request()).await.expect("a notice").unwrap();
            assert_eq!(notice.code, request::NOTIFY_CONSUMER_IDS_CHANGED);
            assert_eq!(notice.fields.get("consumerGroup"), Some(group));
            if cluster.broker.admin().members(group).await.len() == members {
                break;
            }
        };
        // An earlier notice must not pass for the one that is awaited.
        let drain =
            async || while timeout(Duration::from_secs(1), watcher.next_request()).await.is_ok_and(|n| n.is_some()) {};

        let mut client = cluster.driver(sdk).await;
        drain().await;
        client.subscribe(&Subscription::new(group, "orders")).await;
        notified_of(2).await;
        drain().await;
        // Java says goodbye on a connection that stays open. Go never does: its connection just ends.
        if sdk == Sdk::Go {
            drop(client);
        } else {
            client.unsubscribe().await;
        }
        notified_of(1).await;
    }
}

async fn every_broadcast_consumer_gets_every_message(sdk: Sdk) {
    let cluster = Cluster::start("").await;
    cluster.create_topic("prices", 4).await;
    let (mut first, mut second) = tokio::join!(cluster.driver(sdk), cluster.driver(sdk));
    for client in [&mut first, &mut second] {
        client.subscribe(&Subscription::new("caches", "prices").style(Style::Broadcast)).await;
    }
    first.send("prices", numbered("m", 0..20)).await;
    for client in [&mut first, &mut second] {
        assert_eq!(bodies(&client.receive(20).await), numbered("m", 0..20));
    }
}

/// How many of the two queues of `orders` a request to lock them is granted.
async fn lock(admin: &Admin, code: i32, group: &str) -> usize {
    let queues = [0, 1].map(|id| json!({"topic": "orders", "brokerName": gantry_tests::BROKER, "queueId": id}));
    let body = json!({"consumerGroup": group, "clientId": "rival", "mqSet": queues});
    let answer = admin.call_ok(Command::request(code).with_body(body.to_string())).await;
    let answer: Value = serde_json::from_slice(&answer.body).unwrap_or_default();
    answer["lockOKMQSet"].as_array().map_or(0, Vec::len)
}

async fn an_orderly_consumer_locks_its_queues_and_keeps_their_order(sdk: Sdk) {
    let cluster = Cluster::start("").await;
    cluster.create_topic("orders", 2).await;
    let admin = cluster.broker.admin();
    let mut client = cluster.driver(sdk).await;
    for queue in 0..2 {
        client.send_as(Mode::Sync, "orders", Some(Queue::new(queue)), numbered("m", 0..100)).await;
    }

    // Another client's locks bind the group only until they are given back.
    assert_eq!(lock(&admin, request::LOCK_BATCH_MQ, "billing").await, 2);
    lock(&admin, request::UNLOCK_BATCH_MQ, "billing").await;
    client.subscribe(&Subscription::new("billing", "orders").style(Style::Orderly)).await;
    let messages = client.receive(200).await;
    for queue in 0..2 {
        let in_queue = messages.iter().filter(|message| message.queue.id == queue);
        assert_eq!(in_queue.map(|message| message.body.clone()).collect::<Vec<_>>(), numbered("m", 0..100));
    }

    assert_eq!(lock(&admin, request::LOCK_BATCH_MQ, "billing").await, 0);
    assert_eq!(lock(&admin, request::LOCK_BATCH_MQ, "shipping").await, 2);
    client.unsubscribe().await;
    until("the locks to be given back", async || lock(&admin, request::LOCK_BATCH_MQ, "billing").await == 2).await;
}

/// Consumes `count` messages in a new process, and stops it once the broker has its offsets.
async fn consume_and_stop(cluster: &Cluster, sdk: Sdk, count: usize, end_of_queues: u64) -> Vec<Received> {
    let mut client = cluster.driver(sdk).await;
    client.subscribe(&Subscription::new("billing", "orders")).await;
    let messages = client.receive(count).await;
    for queue in 0..2 {
        let committed = async || cluster.broker.admin().consumer_offset("billing", "orders", queue).await;
        until("the client's commit", async || committed().await == Some(end_of_queues)).await;
    }
    client.unsubscribe().await;
    messages
}

async fn a_group_resumes_where_it_stopped_after_consumer_and_broker_restarts(sdk: Sdk) {
    let mut cluster = Cluster::start("").await;
    cluster.create_topic("orders", 2).await;
    let mut producer = cluster.driver(Sdk::Go).await;
    producer.send("orders", numbered("m", 0..20)).await;
    assert_eq!(bodies(&consume_and_stop(&cluster, sdk, 20, 10).await), numbered("m", 0..20));

    producer.send("orders", numbered("m", 20..30)).await;
    cluster.broker.restart().await;
    let mut client = cluster.driver(sdk).await;
    client.subscribe(&Subscription::new("billing", "orders").style(Style::Orderly)).await;
    assert_eq!(bodies(&client.receive(10).await), numbered("m", 20..30));
}

async fn a_consumer_that_is_past_the_end_goes_on_from_its_groups_offset(sdk: Sdk) {
    let cluster = Cluster::start("").await;
    cluster.create_topic("orders", 1).await;
    let mut client = cluster.driver(sdk).await;
    client.send("orders", numbered("old", 0..5)).await;
    let lost = client.pull("orders", Queue::new(0), 1000, "*").await.unwrap();
    assert_eq!((lost.status.as_str(), lost.next), ("OFFSET_ILLEGAL", 5), "the group has no offset yet");

    cluster.broker.admin().commit_offset("pullers", "orders", 0, 2).await;
    let lost = client.pull("orders", Queue::new(0), 1000, "*").await.unwrap();
    assert_eq!((lost.status.as_str(), lost.next), ("OFFSET_ILLEGAL", if cluster.is_apache() { 5 } else { 2 }));
}
