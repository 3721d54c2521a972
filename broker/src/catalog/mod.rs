//! Everything that the broker keeps in the log besides messages. Every replica holds the same catalog.

mod change;
pub mod files;
mod filters;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use gantry_acl::Account;
use gantry_protocol::body::{
    ConsumeFromWhere, ConsumeType, MessageModel, SubscriptionData, SubscriptionGroupConfig, TopicConfig, java_hash,
};
use gantry_protocol::pop::ConsumeMode;
use gantry_protocol::{KvConfig, LogOffset, Perm, QueueOffset};
use serde::{Deserialize, Serialize};

pub use self::change::{Change, Effect, Import};
use self::filters::SqlFilter;
use crate::consumers::broadcast::real_group;
use crate::held::{self, Detour};
use crate::pop::Flights;
use crate::scaling::{Adopted, Phase};
use crate::stats::Totals;
use crate::timers::TimerProgress;
use crate::transactions::Book;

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
    /// The offsets that an operator has set, and that their consumers have not arrived at yet.
    pub resets: Offsets,
    /// The messages that are popped and not acknowledged.
    pub flights: Flights,
    /// By group and topic.
    pub modes: ByName<ByName<ConsumeMode>>,
    /// By group, the topics that it may not read.
    pub forbidden: ByName<BTreeSet<String>>,
    /// By topic and group.
    pub filters: ByName<ByName<SqlFilter>>,
    /// Rises with each new filter.
    pub filter_generation: u32,
    /// By group and client id.
    pub members: ByName<ByName<Member>>,
    /// The client id that holds each locked queue, by group, topic and queue id.
    pub locks: ByName<ByName<BTreeMap<u32, String>>>,
    /// The nameservers' KV config, which they cannot keep themselves.
    pub kv: Arc<KvConfig>,
    pub timers: TimerProgress,
    pub transactions: Book,
    /// By config key.
    pub settings: ByName<Setting>,
    pub totals: Totals,
    pub phase: Phase,
    /// By topic and queue id, how far the dead letters have gone to an heir.
    pub handed_over: ByName<BTreeMap<u32, QueueOffset>>,
    pub adopted: Adopted,
    pub users: ByName<Arc<Account>>,
}

/// A value that a tool has given to a config key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Setting {
    pub value: String,
    /// What the master's file said then.
    pub replaces: String,
    pub set_ms: i64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Topic {
    pub config: TopicConfig,
    /// When it lost its write permission, in milliseconds since 1970.
    pub read_only_since_ms: Option<i64>,
    /// When it last lost writable queues.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub narrowed_ms: Option<i64>,
    /// Some group has consumed it in order: with queue locks, or by ordered pops.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub was_locked: bool,
}

impl Topic {
    fn new(config: TopicConfig) -> Self {
        let read_only_since_ms = (!config.perm.contains(Perm::WRITE)).then_some(0);
        Self { config, read_only_since_ms, narrowed_ms: None, was_locked: false }
    }

    fn change(&mut self, config: TopicConfig, now_ms: i64) {
        self.read_only_since_ms =
            (!config.perm.contains(Perm::WRITE)).then(|| self.read_only_since_ms.unwrap_or(now_ms));
        if config.write_queue_nums < self.config.write_queue_nums {
            self.narrowed_ms = Some(now_ms);
        }
        self.config = config;
    }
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

impl Subscription {
    /// As a client would describe it.
    pub fn data(&self, topic: &str) -> SubscriptionData {
        let mut data = SubscriptionData {
            topic: topic.to_owned(),
            sub_string: self.expression.clone(),
            sub_version: self.version,
            expression_type: self.language.clone(),
            ..SubscriptionData::default()
        };
        if data.is_by_tag() {
            data.tags_set = crate::consumers::filter::tags(&self.expression).map(str::to_owned).collect();
            data.code_set = data.tags_set.iter().map(|tag| java_hash(tag)).collect();
        }
        data
    }
}

impl Catalog {
    pub fn offset(&self, topic: &str, group: &str, queue_id: u32) -> Option<QueueOffset> {
        offset_in(&self.offsets, topic, group, queue_id)
    }

    pub fn subscription(&self, group: &str, topic: &str) -> Option<(MessageModel, Subscription)> {
        newest_subscription(self.members.get(group)?.values(), topic)
    }

    /// The first message of a queue that some group may still want, if the topic has any group.
    pub fn first_unconsumed(&self, topic: &str, queue_id: u32) -> Option<QueueOffset> {
        let readers = self.offsets.get(topic)?.iter().filter(|(group, _)| self.groups.contains_key(*group));
        readers.map(|(_, queues)| queues.get(&queue_id).copied().unwrap_or_default()).min()
    }

    /// Takes a held message with these properties to its queue. `None` if its topic has been deleted.
    pub fn way_out(&self, properties: &[u8]) -> Option<Detour> {
        let (topic, queue_id) = held::destination(properties)?;
        // The topic may have lost queues meanwhile, or be draining some.
        let config = &self.topics.get(topic)?.config;
        let queue_id =
            queue_id % if config.write_queue_nums > 0 { config.write_queue_nums } else { config.queues().max(1) };
        Some(Detour { topic: topic.to_owned(), queue_id, properties: properties.to_vec() })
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

/// `is_wanted` is given a topic and a group. A group's broadcast progress goes with it, and nothing empty is kept.
pub fn select_offsets(offsets: &Offsets, is_wanted: impl Fn(&str, &str) -> bool) -> Offsets {
    let mut selected = Offsets::new();
    for (topic, groups) in offsets {
        for (name, queues) in groups {
            if !queues.is_empty() && is_wanted(topic, real_group(name)) {
                slot(&mut selected, topic).insert(name.clone(), queues.clone());
            }
        }
    }
    selected
}

pub fn remove_group_offsets<T>(offsets: &mut ByName<ByName<T>>, group: &str) {
    offsets.retain(|_, groups| {
        groups.retain(|name, _| real_group(name) != group);
        !groups.is_empty()
    });
}

/// Removes one queue's entry, and the tables that this leaves empty.
pub fn remove_queue<T>(table: &mut ByName<ByName<BTreeMap<u32, T>>>, topic: &str, group: &str, queue_id: u32) {
    let Some(groups) = table.get_mut(topic) else { return };
    let Some(queues) = groups.get_mut(group) else { return };
    queues.remove(&queue_id);
    if queues.is_empty() {
        groups.remove(group);
    }
    if groups.is_empty() {
        table.remove(topic);
    }
}
