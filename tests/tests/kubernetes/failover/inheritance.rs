//! What a new master takes over besides messages.

use std::time::Duration;

use gantry_protocol::body::{LockRequest, LockResponse, MessageQueue};
use gantry_protocol::code::request;
use gantry_protocol::{Command, fastjson};
use gantry_tests::{Admin, Sdk, Style, Subscription, bodies, numbered, until};
use tokio::time::sleep;

use super::stage::{SET, Stage, TOPIC};

const GROUP: &str = "billing";

/// Offsets reach the log up to 200 ms after their commit is answered.
async fn commit_and_settle(master: &Admin, offset: u64) {
    master.commit_offset(GROUP, TOPIC, 0, offset).await;
    assert_eq!(master.consumer_offset(GROUP, TOPIC, 0).await, Some(offset));
    sleep(Duration::from_secs(1)).await;
}

#[tokio::test]
#[ignore = "needs Kubernetes"]
async fn topics_groups_messages_and_offsets_follow_the_master_there_and_back() {
    let Some(stage) = Stage::new("there-and-back", 1, 2).await else { return };
    let [first, second] = stage.replicas();
    let mut client = stage.client(Sdk::Java5).await;
    let (master, sent) = (Admin::new(&first.address()), numbered("m", 0..500));
    master.create_topic("deleted", 1).await;
    master.create_group(GROUP).await;
    client.send(TOPIC, &sent).await;
    master.delete_topic("deleted").await;
    commit_and_settle(&master, 100).await;
    master.create_topic("last-moment", 1).await;
    first.crash();

    let master = stage.wait_master(&second).await;
    let topics = master.topics().await.topic_config_table;
    assert!(topics.contains_key("last-moment") && !topics.contains_key("deleted"), "{:?}", topics.keys());
    assert!(master.groups().await.subscription_group_table.contains_key(GROUP));
    let mut consumer = stage.client(Sdk::Java4).await;
    consumer.subscribe(&Subscription::new(GROUP, TOPIC)).await;
    assert_eq!(bodies(&consumer.receive(400).await), sent[100..]);
    until("the consumer's commit", async || master.consumer_offset(GROUP, TOPIC, 0).await == Some(500)).await;
    consumer.unsubscribe().await;

    // The old master misses a topic's creation and its first messages.
    let created = numbered("auto", 0..100);
    consumer.send("auto-created", &created[..50]).await;
    first.heal();
    stage.wait_whole(SET).await;
    consumer.send("auto-created", &created[50..]).await;
    let master = stage.switch_over_to(&first).await;
    assert_eq!(master.consumer_offset(GROUP, TOPIC, 0).await, Some(500), "it came back with its own stale offset");
    let mut held = Vec::new();
    for queue in 0..master.topics().await.topic_config_table["auto-created"].read_queue_nums {
        held.extend(master.read_queue("auto-created", queue).await);
    }
    held.sort();
    assert_eq!(held, created);

    // A reset must survive too, so keeping the highest offset would be wrong.
    stage.wait_whole(SET).await;
    commit_and_settle(&master, 50).await;
    first.crash();
    stage.wait_master(&second).await;
    let mut consumer = stage.client(Sdk::Go).await;
    consumer.subscribe(&Subscription::new(GROUP, TOPIC)).await;
    assert_eq!(bodies(&consumer.receive(450).await), sent[50..]);
}

async fn lock_is_granted(master: &Admin, client_id: &str) -> bool {
    let mq_set = vec![MessageQueue { topic: TOPIC.into(), broker_name: SET.into(), queue_id: 0 }];
    let body = LockRequest { consumer_group: GROUP.into(), client_id: client_id.into(), mq_set };
    let answer: LockResponse =
        master.fetch(Command::request(request::LOCK_BATCH_MQ).with_body(fastjson::to_vec(&body))).await;
    !answer.locked.is_empty()
}

#[tokio::test]
#[ignore = "needs Kubernetes"]
async fn an_orderly_consumer_keeps_its_queue_through_a_failover() {
    let Some(stage) = Stage::new("locks", 1, 2).await else { return };
    let [first, second] = stage.replicas();
    let (master, sent) = (Admin::new(&first.address()), numbered("m", 0..40));
    let mut holder = stage.client(Sdk::Java4).await;
    holder.send(TOPIC, &sent[..20]).await;
    holder.subscribe(&Subscription::new(GROUP, TOPIC).style(Style::Orderly)).await;
    let mut delivered = holder.receive(20).await;
    let members = master.members(GROUP).await;
    first.crash();

    let master = stage.wait_master(&second).await;
    assert!(!lock_is_granted(&master, "rival").await);
    assert_eq!(master.members(GROUP).await, members);
    assert!(lock_is_granted(&master, &members[0]).await);
    for body in &sent[20..] {
        master.call_ok(Admin::send_request(TOPIC, 0, body.clone())).await;
    }
    delivered.extend(holder.receive(20).await);
    assert_eq!(Vec::from_iter(delivered.into_iter().map(|message| message.body)), sent);
    assert!(!lock_is_granted(&master, "rival").await);
}
