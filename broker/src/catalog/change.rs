//! The log entries that change the catalog. Their JSON is a stored format.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use gantry_protocol::body::{SubscriptionData, TopicConfig, User};
use gantry_protocol::pop::ConsumeMode;
use gantry_protocol::scaling::Stage;
use gantry_protocol::{KvConfig, QueueOffset};
use gantry_store::{Machine, QueueEdit};
use serde::{Deserialize, Serialize};

use super::{
    ByName, Catalog, Group, Member, Offsets, Setting, Topic, merge_offsets, remove_group_offsets, remove_queue, slot,
};
use crate::scaling::{Adopted, Phase};
use crate::stats::Tally;
use crate::{pop, timers, transactions};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Change {
    /// The first change of every log.
    Initialise(Import),
    /// Adds those that do not exist yet.
    Create {
        topics: Vec<TopicConfig>,
        groups: Vec<Group>,
    },
    PutTopic {
        config: TopicConfig,
        now_ms: i64,
    },
    DeleteTopic {
        name: String,
    },
    PutGroup(Group),
    DeleteGroup {
        name: String,
        with_offsets: bool,
    },
    Offsets(Offsets),
    /// Group, client id, and `None` for one that left.
    Members(Vec<(String, String, Option<Member>)>),
    /// Topics and queue ids that a client now holds, or that nobody does.
    Locks {
        group: String,
        holder: Option<String>,
        queues: Vec<(String, u32)>,
    },
    Kv(Arc<KvConfig>),
    /// Sets offsets by queue id, and makes running consumers go there.
    Reset {
        topic: String,
        group: String,
        targets: BTreeMap<u32, QueueOffset>,
    },
    ResetDone {
        topic: String,
        group: String,
        queue_id: u32,
    },
    Forbid {
        group: String,
        topic: String,
        forbidden: bool,
    },
    Pop(Vec<pop::Entry>),
    Mode {
        group: String,
        topic: String,
        mode: Option<ConsumeMode>,
    },
    Timers(timers::Advance),
    Transactions(transactions::Entry),
    Settings(ByName<Setting>),
    Totals {
        more: Tally,
        now_ms: i64,
    },
    Phase(Phase),
    HandedOver {
        topic: String,
        queue_id: u32,
        next: QueueOffset,
    },
    /// Goes to the log in one entry with the messages that were taken.
    Adopted(Adopted),
    /// With all its policies.
    PutUser(User),
    DeleteUser {
        name: String,
    },
    /// A queue that never had a message gives this offset to its first.
    StartQueue {
        topic: String,
        queue_id: u32,
        first: QueueOffset,
    },
}

/// What an empty store starts with.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Import {
    pub topics: Vec<TopicConfig>,
    pub groups: Vec<Group>,
    pub offsets: Offsets,
    pub forbidden: ByName<BTreeSet<String>>,
    /// SQL expressions, by topic and group.
    pub filters: ByName<ByName<String>>,
    /// The set starts outside the routes.
    #[serde(default)]
    pub hidden: bool,
}

/// What has changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Topics,
    Kv,
    /// The settings or the filters.
    Live,
}

impl Machine for Catalog {
    type Change = Change;
    type Effect = Effect;

    fn apply(&mut self, change: Change, effects: &mut Vec<Effect>) {
        if !matches!(
            change,
            Change::Members(_) | Change::Locks { .. } | Change::Kv(_) | Change::Transactions(_) | Change::Totals { .. }
        ) {
            self.version += 1;
        }
        self.flights.follow(&change);
        match change {
            Change::Initialise(import) => self.initialise(import, effects),
            Change::Create { topics, groups } => {
                effects.extend((!topics.is_empty()).then_some(Effect::Topics));
                self.create(topics, groups);
            }
            Change::PutTopic { config, now_ms } => {
                match self.topics.get_mut(&config.topic_name) {
                    Some(topic) => topic.change(config, now_ms),
                    None => drop(self.topics.insert(config.topic_name.clone(), Topic::new(config))),
                }
                effects.push(Effect::Topics);
            }
            Change::DeleteTopic { name } => self.delete_topic(&name, effects),
            Change::PutGroup(Group { config, created_at }) => {
                let created_at = self.groups.get(&config.group_name).map_or(created_at, |group| group.created_at);
                self.groups.insert(config.group_name.clone(), Group { config, created_at });
            }
            Change::DeleteGroup { name, with_offsets } => self.delete_group(&name, with_offsets, effects),
            Change::Offsets(mut offsets) => {
                // A commit can cross its topic's deletion, and would make a new topic of that name skip messages.
                offsets.retain(|topic, _| self.topics.contains_key(topic));
                merge_offsets(&mut self.offsets, offsets);
            }
            Change::Members(members) => {
                members.into_iter().for_each(|(group, client, member)| self.set_member(group, client, member, effects));
            }
            Change::Locks { group, holder, queues } => self.set_locks(group, holder, queues),
            Change::Kv(table) => {
                self.kv = table;
                effects.push(Effect::Kv);
            }
            Change::Reset { topic, group, targets } if self.topics.contains_key(&topic) => {
                slot(slot(&mut self.offsets, &topic), &group).extend(&targets);
                slot(slot(&mut self.resets, &topic), &group).extend(targets);
            }
            Change::Reset { .. } => {}
            Change::ResetDone { topic, group, queue_id } => remove_queue(&mut self.resets, &topic, &group, queue_id),
            Change::Forbid { group, topic, forbidden } => {
                let topics = self.forbidden.entry(group).or_default();
                if forbidden {
                    topics.insert(topic)
                } else {
                    topics.remove(&topic)
                };
                self.forbidden.retain(|_, topics| !topics.is_empty());
            }
            Change::Pop(entries) => entries.iter().for_each(|entry| self.apply_pop(entry)),
            Change::Mode { group, topic, mode: Some(mode) } if self.groups.contains_key(&group) => {
                self.modes.entry(group).or_default().insert(topic, mode);
            }
            Change::Mode { group, topic, .. } => _ = self.modes.get_mut(&group).map(|topics| topics.remove(&topic)),
            Change::Timers(advance) => self.timers.apply(advance),
            Change::Transactions(entry) => self.transactions.apply(&entry),
            Change::Settings(settings) => {
                self.settings.extend(settings);
                // Built-in topics and permissions follow from the config.
                effects.extend([Effect::Live, Effect::Topics]);
            }
            Change::Totals { more, now_ms } => self.totals = self.totals.plus(more, now_ms),
            Change::Phase(phase) => {
                self.phase = phase;
                effects.push(Effect::Topics);
            }
            Change::HandedOver { topic, queue_id, next } if self.topics.contains_key(&topic) => {
                self.handed_over.entry(topic).or_default().insert(queue_id, next);
            }
            Change::HandedOver { .. } => {}
            Change::Adopted(adopted) => self.adopted.merge(adopted),
            Change::PutUser(user) => drop(self.users.insert(user.username.clone(), Arc::new(user.into()))),
            Change::DeleteUser { name } => drop(self.users.remove(&name)),
            Change::StartQueue { .. } => {}
        }
    }

    fn queue_edits(change: &Change) -> Vec<QueueEdit<'_>> {
        match change {
            Change::DeleteTopic { name } => vec![QueueEdit::DeleteTopic(name)],
            Change::Initialise(import) => import.queue_starts(),
            &Change::StartQueue { ref topic, queue_id, first } => vec![QueueEdit::StartAt { topic, queue_id, first }],
            _ => Vec::new(),
        }
    }
}

impl Import {
    /// Queues start at the highest imported offset, or a group would skip the first messages that arrive.
    fn queue_starts(&self) -> Vec<QueueEdit<'_>> {
        let mut edits = Vec::new();
        for (topic, groups) in &self.offsets {
            let mut queues: Vec<_> = groups.values().flatten().collect();
            queues.sort_by(|a, b| b.cmp(a));
            queues.dedup_by_key(|(queue_id, _)| **queue_id);
            edits.extend(queues.into_iter().map(|(&queue_id, &first)| QueueEdit::StartAt { topic, queue_id, first }));
        }
        edits
    }
}

impl Catalog {
    fn initialise(&mut self, import: Import, effects: &mut Vec<Effect>) {
        let Import { topics, groups, offsets, forbidden, filters, hidden } = import;
        self.initialised = true;
        self.phase.stage = if hidden { Stage::Hidden } else { Stage::Open };
        self.create(topics, groups);
        merge_offsets(&mut self.offsets, offsets);
        self.forbidden = forbidden;
        for (topic, groups) in filters {
            for (group, expression) in groups {
                self.set_filter(&topic, &group, Some(&expression));
            }
        }
        effects.extend([Effect::Topics, Effect::Live]);
    }

    fn delete_topic(&mut self, name: &str, effects: &mut Vec<Effect>) {
        self.topics.remove(name);
        self.offsets.remove(name);
        self.resets.remove(name);
        self.handed_over.remove(name);
        self.modes.values_mut().for_each(|topics| _ = topics.remove(name));
        effects.extend(self.filters.remove(name).map(|_| Effect::Live));
        effects.push(Effect::Topics);
    }

    fn delete_group(&mut self, name: &str, with_offsets: bool, effects: &mut Vec<Effect>) {
        self.groups.remove(name);
        self.forbidden.remove(name);
        self.modes.remove(name);
        remove_group_offsets(&mut self.resets, name);
        for topic in self.filters.keys().cloned().collect::<Vec<_>>() {
            effects.extend(self.set_filter(&topic, name, None).then_some(Effect::Live));
        }
        if with_offsets {
            remove_group_offsets(&mut self.offsets, name);
        }
    }

    fn create(&mut self, topics: Vec<TopicConfig>, groups: Vec<Group>) {
        for config in topics {
            self.topics.entry(config.topic_name.clone()).or_insert(Topic::new(config));
        }
        for group in groups {
            self.groups.entry(group.config.group_name.clone()).or_insert(group);
        }
    }

    fn apply_pop(&mut self, entry: &pop::Entry) {
        let Some(topic) = self.topics.get_mut(&entry.topic) else { return };
        topic.was_locked |=
            entry.steps.iter().any(|(_, step)| matches!(step, pop::Step::Deliver { attempt: Some(_), .. }));
        self.flights.apply(entry, |at, floor| {
            slot(slot(&mut self.offsets, at.topic), at.group).insert(at.queue_id, floor);
            // A group that pops is wherever the broker says, so it has arrived.
            remove_queue(&mut self.resets, at.topic, at.group, at.queue_id);
        });
    }

    fn set_member(&mut self, group: String, client: String, member: Option<Member>, effects: &mut Vec<Effect>) {
        for (topic, subscription) in member.iter().flat_map(|member| &member.subscriptions) {
            let sql = (subscription.language == SubscriptionData::SQL).then_some(subscription.expression.as_str());
            if self.set_filter(topic, &group, sql) {
                self.version += 1;
                effects.push(Effect::Live);
            }
        }
        let members = slot(&mut self.members, &group);
        match member {
            Some(member) => {
                for topic in member.subscriptions.keys() {
                    slot(slot(&mut self.offsets, topic), &group);
                }
                members.insert(client, member);
            }
            None => drop(members.remove(&client)),
        }
        if members.is_empty() {
            self.members.remove(&group);
        }
    }

    fn set_locks(&mut self, group: String, holder: Option<String>, queues: Vec<(String, u32)>) {
        let topics = slot(&mut self.locks, &group);
        for (topic, queue_id) in queues {
            self.topics.get_mut(&topic).into_iter().for_each(|topic| topic.was_locked = true);
            let locked = topics.entry(topic).or_default();
            match &holder {
                Some(client) => locked.insert(queue_id, client.clone()),
                None => locked.remove(&queue_id),
            };
        }
        topics.retain(|_, locked| !locked.is_empty());
        if topics.is_empty() {
            self.locks.remove(&group);
        }
    }
}

#[cfg(test)]
mod tests {
    use gantry_protocol::body::SubscriptionGroupConfig;
    use gantry_protocol::{LogOffset, Perm};

    use super::*;
    use crate::catalog::Subscription;

    fn group(name: &str) -> Group {
        Group { config: SubscriptionGroupConfig::new(name), created_at: LogOffset(0) }
    }

    fn offsets(group: &str, offset: u64) -> Offsets {
        [("t".into(), [(group.into(), [(0, QueueOffset(offset))].into())].into())].into()
    }

    /// Applies each change as a slave would: from its JSON.
    fn after(changes: impl IntoIterator<Item = Change>) -> Catalog {
        let mut catalog = Catalog::default();
        let create = Change::Create { topics: vec![TopicConfig::new("t", 1)], groups: vec![group("a"), group("b")] };
        for change in [create].into_iter().chain(changes) {
            catalog.apply(serde_json::from_slice(&serde_json::to_vec(&change).unwrap()).unwrap(), &mut Vec::new());
        }
        serde_json::from_slice(&serde_json::to_vec(&catalog).unwrap()).unwrap()
    }

    #[test]
    fn the_slowest_group_decides_what_is_consumed_and_a_deleted_one_does_not() {
        let commits = [Change::Offsets(offsets("a", 9)), Change::Offsets(offsets("b", 4))];
        assert_eq!(after([]).first_unconsumed("t", 0), None);
        assert_eq!(after(commits.clone()).first_unconsumed("t", 0), Some(QueueOffset(4)));
        let deleted = Change::DeleteGroup { name: "b".into(), with_offsets: false };
        assert_eq!(after(commits.into_iter().chain([deleted])).first_unconsumed("t", 0), Some(QueueOffset(9)));
    }

    #[test]
    fn a_group_that_subscribed_and_never_committed_has_consumed_nothing() {
        let all = Subscription { language: "TAG".into(), expression: "*".into(), version: 1 };
        let member = Member { subscriptions: [("t".into(), all)].into(), ..Member::default() };
        let came_and_went = [Some(member), None].map(|member| ("b".to_owned(), "client".to_owned(), member));
        let catalog = after([Change::Offsets(offsets("a", 9)), Change::Members(came_and_went.into())]);
        assert_eq!(catalog.first_unconsumed("t", 0), Some(QueueOffset(0)));
        assert!(catalog.members.is_empty());
    }

    #[test]
    fn an_offset_may_go_back_but_does_not_outlive_its_topic() {
        let reset = after([Change::Offsets(offsets("a", 9)), Change::Offsets(offsets("a", 2))]);
        assert_eq!(reset.offset("t", "a", 0), Some(QueueOffset(2)));
        let late = after([Change::DeleteTopic { name: "t".into() }, Change::Offsets(offsets("a", 9))]);
        assert_eq!(late.offset("t", "a", 0), None);
    }

    #[test]
    fn a_topic_remembers_when_it_first_became_read_only() {
        let put = |perm, now_ms| Change::PutTopic { config: TopicConfig { perm, ..TopicConfig::new("t", 1) }, now_ms };
        assert_eq!(after([put(Perm::READ, 5), put(Perm::READ, 9)]).topics["t"].read_only_since_ms, Some(5));
        assert_eq!(after([put(Perm::READ, 5), put(Perm::READ_WRITE, 9)]).topics["t"].read_only_since_ms, None);
    }

    #[test]
    fn imported_queues_start_at_the_highest_imported_offset() {
        let mut import = Import { offsets: offsets("a", 300), ..Import::default() };
        merge_offsets(&mut import.offsets, offsets("b", 500));
        assert_eq!(import.queue_starts(), [QueueEdit::StartAt { topic: "t", queue_id: 0, first: QueueOffset(500) }]);
    }
}
