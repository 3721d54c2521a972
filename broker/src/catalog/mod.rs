//! Everything that the broker keeps in the log besides messages. Every replica holds the same catalog.

mod change;
pub mod files;

use std::collections::BTreeMap;
use std::sync::Arc;

use gantry_protocol::body::{ConsumeFromWhere, ConsumeType, MessageModel, SubscriptionGroupConfig, TopicConfig};
use gantry_protocol::{KvConfig, LogOffset, QueueOffset};
use serde::{Deserialize, Serialize};

pub use self::change::{Change, Effect, Import};

pub type ByName<T> = BTreeMap<String, T>;
/// By topic, group and queue id.
pub type Offsets = ByName<ByName<BTreeMap<u32, QueueOffset>>>;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Catalog {
    /// Whether the files that may seed an empty store have had their one chance.
    pub initialised: bool,
    /// Counts the changes that the exported files show.
    pub version: u64,
    pub topics: ByName<Topic>,
    pub groups: ByName<Group>,
    /// A group that subscribes to a topic is listed under it even before its first commit.
    pub offsets: Offsets,
    /// By group and client id.
    pub members: ByName<ByName<Member>>,
    /// The client id that holds each locked queue, by group, topic and queue id.
    pub locks: ByName<ByName<BTreeMap<u32, String>>>,
    /// The nameservers' KV config, which they cannot keep themselves.
    pub kv: Arc<KvConfig>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Topic {
    pub config: TopicConfig,
    /// When it lost its write permission, in milliseconds since 1970.
    pub read_only_since_ms: Option<i64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Group {
    pub config: SubscriptionGroupConfig,
    /// Queues whose first message lies after this are younger than the group.
    pub created_at: LogOffset,
}

/// One client of a consumer group, as its heartbeats describe it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    pub consume_type: ConsumeType,
    pub message_model: MessageModel,
    pub consume_from: ConsumeFromWhere,
    /// By topic.
    pub subscriptions: ByName<Subscription>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Subscription {
    /// `TAG` or `SQL92`.
    pub language: String,
    pub expression: String,
    pub version: i64,
}

impl Catalog {
    pub fn offset(&self, topic: &str, group: &str, queue_id: u32) -> Option<QueueOffset> {
        offset_in(&self.offsets, topic, group, queue_id)
    }

    pub fn subscription(&self, group: &str, topic: &str) -> Option<(MessageModel, Subscription)> {
        newest_subscription(self.members.get(group)?.values(), topic)
    }

    /// The first message of a queue that some group may still want. With no group at all, that is the very first.
    pub fn first_unconsumed(&self, topic: &str, queue_id: u32) -> QueueOffset {
        let readers =
            self.offsets.get(topic).into_iter().flatten().filter(|(group, _)| self.groups.contains_key(*group));
        readers.map(|(_, queues)| queues.get(&queue_id).copied().unwrap_or_default()).min().unwrap_or_default()
    }
}

pub fn newest_subscription<'a>(
    members: impl Iterator<Item = &'a Member>,
    topic: &str,
) -> Option<(MessageModel, Subscription)> {
    let subscriptions = members.filter_map(|member| Some((member.message_model, member.subscriptions.get(topic)?)));
    subscriptions.max_by_key(|(_, subscription)| subscription.version).map(|(model, newest)| (model, newest.clone()))
}

pub fn offset_in(offsets: &Offsets, topic: &str, group: &str, queue_id: u32) -> Option<QueueOffset> {
    offsets.get(topic)?.get(group)?.get(&queue_id).copied()
}

/// Like `entry(name).or_default()`, without copying a name that is already there.
pub fn slot<'a, T: Default>(table: &'a mut ByName<T>, name: &str) -> &'a mut T {
    if !table.contains_key(name) {
        table.insert(name.to_owned(), T::default());
    }
    table.get_mut(name).expect("it was just inserted")
}

pub fn merge_offsets(into: &mut Offsets, newer: Offsets) {
    for (topic, groups) in newer {
        let known = into.entry(topic).or_default();
        for (group, queues) in groups {
            known.entry(group).or_default().extend(queues);
        }
    }
}

pub fn remove_group_offsets(offsets: &mut Offsets, group: &str) {
    offsets.retain(|_, groups| {
        groups.remove(group);
        !groups.is_empty()
    });
}
