//! Topics as a broker keeps them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::Perm;

/// One topic on one broker, and the answer to GET_TOPIC_CONFIG.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct TopicConfig {
    pub topic_name: String,
    pub read_queue_nums: u32,
    pub write_queue_nums: u32,
    pub perm: Perm,
    pub topic_filter_type: TopicFilterType,
    pub topic_sys_flag: i32,
    pub order: bool,
    pub attributes: BTreeMap<String, String>,
}

impl TopicConfig {
    /// A readable and writable topic.
    pub fn new(name: impl Into<String>, queues: u32) -> Self {
        Self {
            topic_name: name.into(),
            read_queue_nums: queues,
            write_queue_nums: queues,
            perm: Perm::READ_WRITE,
            topic_filter_type: TopicFilterType::SingleTag,
            topic_sys_flag: 0,
            order: false,
            attributes: BTreeMap::new(),
        }
    }

    /// How many queues are readable or writable.
    pub fn queues(&self) -> u32 {
        self.read_queue_nums.max(self.write_queue_nums)
    }
}

impl Default for TopicConfig {
    /// What Apache assumes for members that a file leaves out.
    fn default() -> Self {
        Self::new("", 16)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum TopicFilterType {
    #[default]
    SingleTag,
    MultiTag,
}

/// Names one state of a table. Apache's servers skip a table whose version they have seen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct DataVersion {
    pub counter: u64,
    /// Of two addresses that claim one broker id, a nameserver keeps the one with the higher state version.
    pub state_version: i64,
    pub timestamp: i64,
}

/// `topics.json`, and the answer to GET_ALL_TOPIC_CONFIG.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TopicConfigTable {
    #[serde(default)]
    pub data_version: DataVersion,
    /// Required, so that some other JSON file never reads as "no topics".
    pub topic_config_table: BTreeMap<String, TopicConfig>,
}
