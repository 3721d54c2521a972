//! What one master knows of a group: how far it has got, and who its members are.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use gantry_protocol::body::{ConsumeStats, MessageModel, MessageQueue, SubscriptionData, TopicStats};
use gantry_protocol::code::{request, response};
use gantry_protocol::pop::AssignedQueue;
use gantry_protocol::{Command, QueueOffset, fastjson};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use crate::reach::{Master, about, promptly};

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Progress {
    pub topic: String,
    pub set: String,
    pub queue: u32,
    /// Of the first message that the group has not consumed.
    pub offset: QueueOffset,
    pub end: QueueOffset,
    pub lag: u64,
    /// Pulled or popped, and not committed or acknowledged yet.
    pub in_flight: u64,
    /// When the oldest message that it has not consumed was stored.
    pub waiting_since_ms: Option<i64>,
    pub client: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Members {
    pub connection_set: Vec<Connection>,
    pub subscription_table: BTreeMap<String, SubscriptionData>,
    pub message_model: MessageModel,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Connection {
    pub client_id: String,
    pub client_addr: String,
    pub language: String,
}

impl Progress {
    /// The end of what has been pulled or popped.
    pub fn given(&self) -> QueueOffset {
        QueueOffset(self.end.0.saturating_sub(self.lag) + self.in_flight)
    }

    /// At most. A group that pops acknowledges in any order, and brokers tell only how many it has in flight.
    pub fn unconsumed_before(&self, offset: QueueOffset) -> u64 {
        offset.since(self.offset).min(self.in_flight) + offset.since(self.given())
    }
}

fn of_group(code: i32, group: &str) -> Command {
    Command::request(code).with_field("consumerGroup", group)
}

pub async fn readers_on(master: &Master, topic: &str) -> Result<BTreeSet<String>> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Readers {
        group_list: BTreeSet<String>,
    }
    Ok(master.server.fetch::<Readers>(about(request::QUERY_TOPIC_CONSUME_BY_WHO, topic)).await?.group_list)
}

/// In one topic, or in all that it reads. Messages that have expired do not count as lag.
pub async fn progress_on(master: &Master, group: &str, topic: Option<&str>) -> Result<Vec<Progress>> {
    let request = of_group(request::GET_CONSUME_STATS, group).with_field("topic", topic.unwrap_or_default());
    let rows = master.server.fetch::<ConsumeStats>(request).await?.offset_table;
    let behind = rows.iter().filter(|(_, row)| row.consumer_offset < row.broker_offset);
    let mut held = BTreeMap::new();
    for topic in BTreeSet::from_iter(behind.map(|(queue, _)| &queue.topic)) {
        // A user may be allowed to see the group, and not the topic.
        let stats = master.server.fetch::<TopicStats>(about(request::GET_TOPIC_STATS_INFO, topic)).await;
        held.extend(stats.unwrap_or_default().offset_table);
    }
    let progress = rows.into_iter().map(|(queue, row)| {
        let first = held.get(&queue).map(|it| it.min_offset).unwrap_or_default();
        let reached = row.consumer_offset.max(first);
        let offset = row.pop_offset.unwrap_or(reached).max(first);
        let (MessageQueue { topic, broker_name: set, queue_id: queue }, end) = (queue, row.broker_offset);
        let (lag, in_flight) = (end.since(reached), row.pull_offset.since(reached));
        Progress { topic, set, queue, offset, end, lag, in_flight, waiting_since_ms: None, client: None }
    });
    Ok(progress.collect())
}

/// Fills in since when each queue has waited.
pub async fn date(master: &Master, group: &str, queues: &mut [Progress], now_ms: i64) {
    #[derive(Default, Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Spans {
        consume_time_span_set: Vec<Span>,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Span {
        message_queue: MessageQueue,
        delay_time: i64,
    }
    for of_topic in queues.chunk_by_mut(|one, next| one.topic == next.topic) {
        let Some(behind) = of_topic.iter().find(|queue| queue.lag > 0) else { continue };
        let request = about(request::QUERY_CONSUME_TIME_SPAN, &behind.topic).with_field("group", group);
        let spans = master.server.fetch::<Spans>(request).await.unwrap_or_default().consume_time_span_set;
        let delays: BTreeMap<_, _> = spans.iter().map(|it| (it.message_queue.queue_id, it.delay_time)).collect();
        for queue in of_topic.iter_mut().filter(|queue| queue.lag > 0) {
            queue.waiting_since_ms = delays.get(&queue.queue).map(|delay| now_ms.saturating_sub(*delay));
        }
    }
}

pub async fn members_on(master: &Master, group: &str) -> Result<Members> {
    let request = of_group(request::GET_CONSUMER_CONNECTION_LIST, group);
    Ok(master.server.fetch_unless(response::CONSUMER_NOT_ONLINE, request).await?.unwrap_or_default())
}

/// What a client says that it reads.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Share {
    #[serde(deserialize_with = "fastjson::object_keys")]
    pub mq_table: BTreeMap<MessageQueue, IgnoredAny>,
    /// What it pops, which others may pop too.
    #[serde(default, deserialize_with = "fastjson::object_keys")]
    pub mq_pop_table: BTreeMap<AssignedQueue, IgnoredAny>,
}

/// Clients share the queues out among themselves, so only they know. `None` if this one does not say.
pub async fn share_of(master: &Master, group: &str, client: &str) -> Option<Share> {
    let request = of_group(request::GET_CONSUMER_RUNNING_INFO, group).with_field("clientId", client);
    promptly(master.server.fetch(request.with_field("jstackEnable", false))).await.ok()
}
