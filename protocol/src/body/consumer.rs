//! What clients tell a broker about themselves: heartbeats, subscriptions and queue locks.

use std::collections::BTreeSet;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};

use super::lenient::{self, NumberOrText};

/// The body of HEART_BEAT.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Heartbeat {
    #[serde(rename = "clientID")]
    pub client_id: String,
    #[serde(default)]
    pub producer_data_set: Vec<ProducerData>,
    #[serde(default)]
    pub consumer_data_set: Vec<ConsumerData>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ProducerData {
    pub group_name: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ConsumerData {
    pub group_name: String,
    #[serde(default)]
    pub consume_type: ConsumeType,
    #[serde(default)]
    pub message_model: MessageModel,
    #[serde(default)]
    pub consume_from_where: ConsumeFromWhere,
    #[serde(default)]
    pub subscription_data_set: Vec<SubscriptionData>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub enum ConsumeType {
    /// A pull consumer.
    #[serde(rename = "CONSUME_ACTIVELY")]
    Actively,
    /// A push consumer.
    #[default]
    #[serde(rename = "CONSUME_PASSIVELY")]
    Passively,
    #[serde(rename = "CONSUME_POP")]
    Pop,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum MessageModel {
    Broadcasting,
    #[default]
    Clustering,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub enum ConsumeFromWhere {
    #[default]
    #[serde(rename = "CONSUME_FROM_LAST_OFFSET")]
    LastOffset,
    #[serde(rename = "CONSUME_FROM_FIRST_OFFSET")]
    FirstOffset,
    #[serde(rename = "CONSUME_FROM_TIMESTAMP")]
    Timestamp,
}

// The C++ client sends these three as ordinals, so the tables are in Java's order.

impl<'de> Deserialize<'de> for MessageModel {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        NumberOrText::deserialize(deserializer)?
            .select(&[("BROADCASTING", Self::Broadcasting), ("CLUSTERING", Self::Clustering)])
            .ok_or_else(|| D::Error::custom("messageModel must be BROADCASTING or CLUSTERING"))
    }
}

impl<'de> Deserialize<'de> for ConsumeType {
    /// This only describes a client, so an unknown value is no reason to refuse its heartbeat.
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let variants =
            [("CONSUME_ACTIVELY", Self::Actively), ("CONSUME_PASSIVELY", Self::Passively), ("CONSUME_POP", Self::Pop)];
        Ok(NumberOrText::deserialize(deserializer)?.select(&variants).unwrap_or_default())
    }
}

impl<'de> Deserialize<'de> for ConsumeFromWhere {
    /// Clients treat the three deprecated values as the last offset. So does this, with any unknown one.
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let variants = [
            ("CONSUME_FROM_LAST_OFFSET", Self::LastOffset),
            ("CONSUME_FROM_LAST_OFFSET_AND_FROM_MIN_WHEN_BOOT_FIRST", Self::LastOffset),
            ("CONSUME_FROM_MIN_OFFSET", Self::LastOffset),
            ("CONSUME_FROM_MAX_OFFSET", Self::LastOffset),
            ("CONSUME_FROM_FIRST_OFFSET", Self::FirstOffset),
            ("CONSUME_FROM_TIMESTAMP", Self::Timestamp),
        ];
        Ok(NumberOrText::deserialize(deserializer)?.select(&variants).unwrap_or_default())
    }
}

/// A group's filter on one topic.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SubscriptionData {
    pub topic: String,
    /// The expression as the user wrote it, such as `*` or `a || b`.
    #[serde(default = "every_tag")]
    pub sub_string: String,
    #[serde(default)]
    pub tags_set: BTreeSet<String>,
    /// The client's hashes of its tags. Clients disagree on text outside ASCII, so hash `tags_set` instead.
    #[serde(default, deserialize_with = "lenient::hash_codes")]
    pub code_set: BTreeSet<i32>,
    /// A later subscription has a higher one: milliseconds from Java, nanoseconds from Go.
    #[serde(default, deserialize_with = "lenient::number")]
    pub sub_version: i64,
    #[serde(default = "by_tag")]
    pub expression_type: String,
    #[serde(default)]
    pub class_filter_mode: bool,
}

impl SubscriptionData {
    pub const TAG: &str = "TAG";
    pub const SQL: &str = "SQL92";

    /// Whether this filters by tag, as opposed to SQL.
    pub fn is_by_tag(&self) -> bool {
        self.expression_type.is_empty() || self.expression_type == Self::TAG
    }
}

/// `String.hashCode`, by which Java names a tag.
pub fn java_hash(text: &str) -> i32 {
    text.encode_utf16().fold(0, |hash: i32, unit| hash.wrapping_mul(31).wrapping_add(unit.into()))
}

impl Default for SubscriptionData {
    fn default() -> Self {
        Self {
            topic: String::new(),
            sub_string: every_tag(),
            tags_set: BTreeSet::new(),
            code_set: BTreeSet::new(),
            sub_version: 0,
            expression_type: by_tag(),
            class_filter_mode: false,
        }
    }
}

fn every_tag() -> String {
    "*".to_owned()
}

fn by_tag() -> String {
    SubscriptionData::TAG.to_owned()
}

/// The body of CHECK_CLIENT_CONFIG.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct CheckClientRequest {
    pub client_id: String,
    pub group: String,
    pub subscription_data: SubscriptionData,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MessageQueue {
    pub topic: String,
    pub broker_name: String,
    #[serde(deserialize_with = "lenient::number")]
    pub queue_id: u32,
}

/// The body of LOCK_BATCH_MQ and UNLOCK_BATCH_MQ.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LockRequest {
    pub consumer_group: String,
    pub client_id: String,
    #[serde(default)]
    pub mq_set: Vec<MessageQueue>,
}

/// The answer to LOCK_BATCH_MQ.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LockResponse {
    #[serde(rename = "lockOKMQSet", default)]
    pub locked: Vec<MessageQueue>,
}

/// The answer to GET_CONSUMER_LIST_BY_GROUP.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ConsumerIdList {
    pub consumer_id_list: Vec<String>,
}
