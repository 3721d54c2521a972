//! Consumer groups and their offsets as a broker keeps them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::DataVersion;

const RETRY_POLICY: &str = "groupRetryPolicy";
/// Apache's list mirrors the delay levels, and so the first retry takes its third entry.
const UNUSED_DELAYS: usize = 2;

/// The body of UPDATE_AND_CREATE_SUBSCRIPTIONGROUP, and the answer to GET_SUBSCRIPTIONGROUP_CONFIG.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct SubscriptionGroupConfig {
    pub group_name: String,
    pub consume_enable: bool,
    pub consume_from_min_enable: bool,
    pub consume_broadcast_enable: bool,
    pub consume_message_orderly: bool,
    pub retry_queue_nums: u32,
    pub retry_max_times: i32,
    pub broker_id: i64,
    pub which_broker_when_consume_slowly: i64,
    pub notify_consumer_ids_changed_enable: bool,
    /// Everything else, such as the retry policy, kept as it came.
    #[serde(flatten)]
    pub other: BTreeMap<String, serde_json::Value>,
}

impl SubscriptionGroupConfig {
    pub const RETRY_MAX_TIMES: i32 = 16;

    /// A group with Apache's defaults.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            group_name: name.into(),
            consume_enable: true,
            consume_from_min_enable: true,
            consume_broadcast_enable: true,
            consume_message_orderly: false,
            retry_queue_nums: 1,
            retry_max_times: Self::RETRY_MAX_TIMES,
            broker_id: 0,
            which_broker_when_consume_slowly: 1,
            notify_consumer_ids_changed_enable: true,
            other: BTreeMap::new(),
        }
    }

    /// The wait before each retry, if the group has a list of its own. The last one repeats.
    pub fn retry_delays_ms(&self) -> Vec<u64> {
        let policy = self.other.get(RETRY_POLICY).filter(|policy| policy["type"] == "CUSTOMIZED");
        let next = policy.and_then(|policy| policy["customizedRetryPolicy"]["next"].as_array());
        let next = next.map_or(&[][..], |next| &next[UNUSED_DELAYS.min(next.len().saturating_sub(1))..]);
        next.iter().filter_map(serde_json::Value::as_u64).collect()
    }

    /// The same for a group whose waits grow by a factor. Only gRPC's push consumers follow such a policy.
    pub fn growing_retry_delays_ms(&self) -> Option<impl Iterator<Item = u64>> {
        let policy = self.other.get(RETRY_POLICY).filter(|policy| policy["type"] == "EXPONENTIAL")?;
        let number = |name, apaches_default| policy["exponentialRetryPolicy"][name].as_u64().unwrap_or(apaches_default);
        let (first, most, factor) = (number("initial", 5000), number("max", 7_200_000), number("multiplier", 2));
        let next = move |&last: &u64| Some(last.saturating_mul(factor).min(most)).filter(|&next| next > last);
        Some(std::iter::successors(Some(first.min(most)), next))
    }

    /// An empty list restores the broker's delay levels.
    pub fn set_retry_delays_ms(&mut self, delays: &[u64]) {
        let mut policy = serde_json::json!({"type": "CUSTOMIZED"});
        if let Some(&first) = delays.first() {
            let next = [&[first; UNUSED_DELAYS][..], delays].concat();
            policy["customizedRetryPolicy"] = serde_json::json!({"next": next});
        }
        self.other.insert(RETRY_POLICY.to_owned(), policy);
    }
}

impl Default for SubscriptionGroupConfig {
    fn default() -> Self {
        Self::new("")
    }
}

/// `subscriptionGroup.json`, and the answer to GET_ALL_SUBSCRIPTIONGROUP_CONFIG.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SubscriptionGroupTable {
    #[serde(default)]
    pub data_version: DataVersion,
    /// By group and topic, the permission bits taken away.
    #[serde(default)]
    pub forbidden_table: BTreeMap<String, BTreeMap<String, i32>>,
    pub subscription_group_table: BTreeMap<String, SubscriptionGroupConfig>,
}

/// `consumerOffset.json`, and the answer to GET_ALL_CONSUMER_OFFSET.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ConsumerOffsetTable {
    #[serde(default)]
    pub data_version: DataVersion,
    /// By [`Self::key`] and queue id. Apache's files may hold -1.
    pub offset_table: BTreeMap<String, BTreeMap<u32, i64>>,
}

impl ConsumerOffsetTable {
    pub fn key(topic: &str, group: &str) -> String {
        format!("{topic}@{group}")
    }

    /// The topic and the group.
    pub fn split_key(key: &str) -> Option<(&str, &str)> {
        key.split_once('@')
    }
}

/// `delayOffset.json`, and the answer to GET_ALL_DELAY_OFFSET.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DelayOffsetTable {
    #[serde(default)]
    pub data_version: DataVersion,
    /// How many messages of each delay level have been delivered.
    pub offset_table: BTreeMap<u32, u64>,
}

/// `consumerFilter.json`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ConsumerFilterTable {
    pub filter_data_by_topic: BTreeMap<String, TopicFilters>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct TopicFilters {
    pub topic: String,
    pub group_filter_data: BTreeMap<String, ConsumerFilter>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ConsumerFilter {
    pub topic: String,
    pub consumer_group: String,
    pub expression_type: String,
    pub expression: String,
    pub bloom_filter_data: BloomBits,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct BloomBits {
    pub bit_num: u32,
    pub bit_pos: Vec<u32>,
}
