//! What a broker reports to tools.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::MessageQueue;
use crate::{LogOffset, QueueOffset, fastjson};

/// The answer to GET_BROKER_RUNTIME_INFO and GET_KVLIST_BY_NAMESPACE.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct KvTable {
    pub table: BTreeMap<String, String>,
}

/// The answer to GET_TOPIC_STATS_INFO.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TopicStats {
    #[serde(deserialize_with = "fastjson::object_keys")]
    pub offset_table: BTreeMap<MessageQueue, TopicOffset>,
    #[serde(default)]
    pub topic_put_tps: f64,
}

impl TopicStats {
    pub fn encode(&self) -> Vec<u8> {
        let table = fastjson::object_keyed_map(&self.offset_table);
        fastjson::object([("offsetTable", table), ("topicPutTps", fastjson::to_vec(&self.topic_put_tps))])
    }
}

/// The answer to GET_CONSUME_STATS.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ConsumeStats {
    #[serde(deserialize_with = "fastjson::object_keys")]
    pub offset_table: BTreeMap<MessageQueue, QueueProgress>,
    pub consume_tps: f64,
}

impl ConsumeStats {
    pub fn encode(&self) -> Vec<u8> {
        let table = fastjson::object_keyed_map(&self.offset_table);
        fastjson::object([("consumeTps", fastjson::to_vec(&self.consume_tps)), ("offsetTable", table)])
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct QueueProgress {
    /// The end of the queue.
    pub broker_offset: QueueOffset,
    pub consumer_offset: QueueOffset,
    /// How far the group has pulled.
    pub pull_offset: QueueOffset,
    /// When the last consumed message was stored, or 0.
    pub last_timestamp: i64,
    /// Gantry's own, for a group that pops: its first message that is not acknowledged. `consumer_offset` then only
    /// makes the lag come out right.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pop_offset: Option<QueueOffset>,
}

/// A client's answer to GET_CONSUMER_STATUS_FROM_CLIENT.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ConsumerStatus {
    #[serde(deserialize_with = "fastjson::object_keys")]
    pub message_queue_table: BTreeMap<MessageQueue, i64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct TopicOffset {
    pub min_offset: QueueOffset,
    pub max_offset: QueueOffset,
    /// When the last message was stored, or 0.
    pub last_update_timestamp: i64,
}

/// The answer to GET_BROKER_HA_STATUS.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct HaRuntimeInfo {
    pub master: bool,
    pub master_commit_log_max_offset: LogOffset,
    pub in_sync_slave_nums: u32,
    /// A master's slaves.
    pub ha_connection_info: Vec<HaConnectionInfo>,
    /// A slave's view of its master.
    pub ha_client_runtime_info: HaClientInfo,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct HaConnectionInfo {
    pub addr: String,
    pub slave_ack_offset: LogOffset,
    /// The slave's lag in bytes.
    pub diff: u64,
    pub in_sync: bool,
    pub transferred_byte_in_second: u64,
    pub transfer_from_where: LogOffset,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct HaClientInfo {
    pub master_addr: String,
    pub transferred_byte_in_second: u64,
    pub max_offset: LogOffset,
    pub last_read_timestamp: i64,
    pub last_write_timestamp: i64,
    pub master_flush_offset: i64,
}
