//! What each set should have according to a backup, and where it differs from that. Nothing here does I/O.

use std::collections::{BTreeMap, BTreeSet};

use gantry_protocol::QueueOffset;
use gantry_protocol::body::{SubscriptionGroupConfig, TopicConfig, User};
use gantry_protocol::pop::ModeSetting;
use gantry_protocol::scaling::is_pinned;

use super::Part;
use super::file::Contents;

pub type Sets = BTreeMap<String, Contents>;

/// Something that the backup has, with what the set has in its place.
#[derive(Debug, PartialEq)]
pub enum Item {
    Topic { saved: TopicConfig, present: Option<TopicConfig> },
    Group { saved: SubscriptionGroupConfig },
    Forbidden { group: String, topic: String },
    Mode(ModeSetting),
    User { saved: User, present: Option<User> },
    Offset { group: String, topic: String, queue: u32, saved: QueueOffset, present: Option<QueueOffset> },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Missing,
    Same,
    Different,
}

impl Item {
    pub fn part(&self) -> Part {
        match self {
            Self::Topic { .. } => Part::Topics,
            Self::Group { .. } | Self::Forbidden { .. } | Self::Mode(_) => Part::Groups,
            Self::User { .. } => Part::Users,
            Self::Offset { .. } => Part::Offsets,
        }
    }

    /// Items are written in this order, since each needs some of those before it. Users come last, since one of them
    /// may be who is asking.
    pub fn turn(&self) -> (Part, bool) {
        (self.part(), matches!(self, Self::Forbidden { .. } | Self::Mode(_)))
    }

    pub fn name(&self) -> String {
        match self {
            Self::Topic { saved, .. } => format!("topic {}", saved.topic_name),
            Self::Group { saved } => format!("group {}", saved.group_name),
            Self::Forbidden { group, topic } => format!("the ban on {group} reading {topic}"),
            Self::Mode(it) => format!("the consume mode of {} in {}", it.consumer_group, it.topic),
            Self::User { saved, .. } => format!("user {}", saved.username),
            Self::Offset { group, topic, queue, .. } => format!("the offset of {group} in queue {queue} of {topic}"),
        }
    }
}

/// A set that the backup knows gets back what it had. Any other gets every topic, group and user, and no offset.
pub fn share_out(saved: &Sets, names: &[&str]) -> Sets {
    let own = |name: &&str| (name.to_string(), saved.get(*name).cloned().unwrap_or_default());
    let mut wanted: Sets = names.iter().map(own).collect();
    let topics: BTreeMap<_, _> = saved.values().rev().flat_map(|set| &set.topics).collect();
    for (topic, config) in topics {
        let holders: BTreeSet<_> =
            saved.iter().filter(|(_, set)| set.topics.contains_key(topic)).map(|it| it.0).collect();
        let has_home = holders.iter().any(|name| wanted.contains_key(*name));
        // More sets would send a key's messages to another queue.
        let most = match is_pinned(config, false) {
            true if has_home => 0,
            true => holders.len(),
            false => usize::MAX,
        };
        for (_, set) in wanted.iter_mut().filter(|(name, _)| !has_home || !saved.contains_key(*name)).take(most) {
            set.topics.insert(topic.clone(), config.clone());
        }
    }
    for (name, set) in &mut wanted {
        let is_new = !saved.contains_key(name);
        for (_, other) in saved.iter().filter(|(other, _)| is_new || !names.contains(&other.as_str())) {
            add_missing(&mut set.groups, &other.groups);
            add_missing(&mut set.users, &other.users);
            add_missing(&mut set.forbidden, &other.forbidden);
            add_missing(&mut set.modes, &other.modes);
        }
    }
    wanted
}

fn add_missing<T: Clone>(table: &mut BTreeMap<String, T>, more: &BTreeMap<String, T>) {
    for (name, value) in more {
        table.entry(name.clone()).or_insert_with(|| value.clone());
    }
}

fn state<T: PartialEq>(saved: &T, present: Option<&T>) -> State {
    present.map_or(State::Missing, |present| if present == saved { State::Same } else { State::Different })
}

pub fn compare(wanted: Contents, present: &Contents) -> Vec<(State, Item)> {
    let mut items = Vec::new();
    for (name, saved) in &wanted.topics {
        let present = present.topics.get(name);
        items.push((state(saved, present), Item::Topic { saved: saved.clone(), present: present.cloned() }));
    }
    for (name, saved) in wanted.groups {
        let present = present.groups.get(&name);
        items.push((state(&saved, present), Item::Group { saved }));
    }
    let is_here = |topic: &String| wanted.topics.contains_key(topic) || present.topics.contains_key(topic);
    for (group, topics) in wanted.modes {
        for (topic, mode) in topics.into_iter().filter(|(topic, _)| is_here(topic)) {
            let state = state(&mode, present.modes.get(&group).and_then(|modes| modes.get(&topic)));
            items.push((state, Item::Mode(ModeSetting { topic, consumer_group: group.clone(), mode })));
        }
    }
    for (group, topics) in wanted.forbidden {
        for topic in topics.into_iter().filter(is_here) {
            // In a group that exists, someone may have lifted it.
            let state = match present.forbidden.get(&group).is_some_and(|topics| topics.contains(&topic)) {
                true => State::Same,
                false if present.groups.contains_key(&group) => State::Different,
                false => State::Missing,
            };
            items.push((state, Item::Forbidden { group: group.clone(), topic }));
        }
    }
    for (name, saved) in wanted.users {
        let present = present.users.get(&name);
        items.push((state(&saved, present), Item::User { saved, present: present.cloned() }));
    }
    for (group, topics) in wanted.offsets {
        for (topic, queues) in topics {
            for (queue, saved) in queues {
                let present = present.offset(&group, &topic, queue);
                let (group, topic) = (group.clone(), topic.clone());
                items.push((state(&saved, present.as_ref()), Item::Offset { group, topic, queue, saved, present }));
            }
        }
    }
    items
}

#[cfg(test)]
mod tests {
    use super::*;

    fn saved() -> Sets {
        let set = |topics: &[&str], group: &str| {
            let topic = |name: &&str| TopicConfig { order: name.starts_with("ordered"), ..TopicConfig::new(*name, 1) };
            Contents {
                topics: topics.iter().map(|name| (name.to_string(), topic(name))).collect(),
                groups: [(group.to_owned(), SubscriptionGroupConfig::new(group))].into(),
                offsets: [(group.to_owned(), BTreeMap::new())].into(),
                ..Contents::default()
            }
        };
        [("a".to_owned(), set(&["both", "ordered"], "of-a")), ("b".to_owned(), set(&["both", "only-b"], "of-b"))].into()
    }

    fn names(set: &Contents) -> String {
        let offsets = set.offsets.keys().map(|group| format!("@{group}"));
        Vec::from_iter(set.topics.keys().chain(set.groups.keys()).cloned().chain(offsets)).join(" ")
    }

    #[test]
    fn the_same_sets_get_what_they_had_and_a_new_one_all_but_offsets_and_ordered_topics() {
        let wanted = share_out(&saved(), &["a", "b", "c"]);
        assert_eq!((&wanted["a"], &wanted["b"]), (&saved()["a"], &saved()["b"]));
        assert_eq!(names(&wanted["c"]), "both only-b of-a of-b");
    }

    #[test]
    fn what_a_lost_set_had_goes_to_those_that_there_are() {
        assert_eq!(names(&share_out(&saved(), &["a"])["a"]), "both only-b ordered of-a of-b @of-a");
        let wanted = share_out(&saved(), &["x", "y"]);
        assert_eq!(
            [names(&wanted["x"]), names(&wanted["y"])],
            ["both only-b ordered of-a of-b", "both only-b of-a of-b"]
        );
    }
}
