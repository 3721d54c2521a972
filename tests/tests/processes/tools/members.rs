//! Groups whose position a test decides. A real consumer would not stay behind.

use std::collections::BTreeMap;

use gantry_protocol::body::ConsumerOffsetTable;
use gantry_protocol::code::{request, response};
use gantry_protocol::{Client, Command};
use gantry_tests::{Admin, PATIENCE, Server, eventually, now_ms, until};
use serde_json::json;

/// A push consumer that is connected, and pulls only when told to.
pub struct IdleMember {
    connection: Client,
    group: String,
    topic: String,
}

impl IdleMember {
    /// `model` is `CLUSTERING` or `BROADCASTING`.
    pub async fn join(broker: &Server, group: &str, topic: &str, model: &str) -> Self {
        let subscription = json!({"topic": topic, "subString": "*", "subVersion": 0, "expressionType": "TAG"});
        let consumer = json!({
            "groupName": group,
            "consumeType": "CONSUME_PASSIVELY",
            "messageModel": model,
            "consumeFromWhere": "CONSUME_FROM_FIRST_OFFSET",
            "subscriptionDataSet": [subscription],
        });
        let heartbeat = json!({"clientID": "idle@1", "producerDataSet": [], "consumerDataSet": [consumer]});
        let connection = Client::connect(broker.address(), PATIENCE).await.unwrap();
        let request = Command::request(request::HEART_BEAT).with_body(heartbeat.to_string().into_bytes());
        connection.call_ok(request, PATIENCE).await.unwrap();
        Self { connection, group: group.to_owned(), topic: topic.to_owned() }
    }

    /// Shows the broker that it has read all that the queue holds now.
    pub async fn pull_at_end(&self, queue: u32, end: u64) {
        let pull = Admin::pull_request(&self.topic, queue, end).with_field("consumerGroup", &self.group);
        assert_eq!(self.connection.call(pull, PATIENCE).await.unwrap().code, response::PULL_NOT_FOUND);
    }
}

/// A group that has consumed up to these offsets, one for each queue. Tools find a group by its retry topic.
pub async fn leave_group_at(nameserver: &Server, broker: &Server, group: &str, topic: &str, offsets: &[u64]) {
    let (admin, retries) = (broker.admin(), format!("%RETRY%{group}"));
    admin.create_group(group).await;
    admin.create_topic(&retries, 1).await;
    for (queue, offset) in (0..).zip(offsets) {
        admin.commit_offset(group, topic, queue, *offset).await;
    }
    eventually(&format!("a route to {retries}"), async || nameserver.admin().route(&retries).await).await;
}

/// Waits until a group has committed these offsets, one for each queue.
pub async fn wait_for_offsets(broker: &Admin, group: &str, topic: &str, offsets: &[u64]) {
    for (queue, offset) in (0..).zip(offsets) {
        let is_there = async || broker.consumer_offset(group, topic, queue).await == Some(*offset);
        until(&format!("{group} to be at {offset} in queue {queue}"), is_there).await;
    }
}

/// All committed offsets, once they include `key`, which is `topic@group`. The table may trail a commit by a moment.
pub async fn offset_table_with(broker: &Admin, key: &str) -> BTreeMap<String, BTreeMap<u32, i64>> {
    eventually(&format!("the offsets of {key}"), async || {
        let all: ConsumerOffsetTable = broker.fetch(Command::request(request::GET_ALL_CONSUMER_OFFSET)).await;
        all.offset_table.contains_key(key).then_some(all.offset_table)
    })
    .await
}

/// A time that is after every message so far, and before every later one.
pub async fn moment() -> i64 {
    let moment = now_ms() + 1;
    until("the clock to move", async || now_ms() > moment).await;
    moment
}
