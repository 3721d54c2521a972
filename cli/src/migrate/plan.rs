//! What has to be written to each side's sets, which are known by their index. Nothing here does I/O.

use std::collections::{BTreeMap, BTreeSet};

use gantry_protocol::body::TopicConfig;
use gantry_protocol::scaling::{belongs_to_a_group, is_pinned};
use gantry_protocol::{Perm, QueueOffset};

use crate::backup::{Contents, Item};

pub type Writes = Vec<(usize, Item)>;

#[derive(Default, clap::Args)]
pub struct Choice {
    /// Only these topics, separated by commas. An ordered topic moves only when it is named here
    #[arg(long = "topic", value_name = "NAMES", value_delimiter = ',')]
    pub topics: Vec<String>,
    /// All topics but these
    #[arg(long, value_name = "NAMES", value_delimiter = ',', conflicts_with = "topics")]
    pub except: Vec<String>,
}

impl Choice {
    pub fn has(&self, topic: &str) -> bool {
        let is_in = |names: &[String]| names.iter().any(|name| name == topic);
        if self.topics.is_empty() { !is_in(&self.except) } else { is_in(&self.topics) }
    }

    /// The topics that move, and the ordered ones that stay because they were not named.
    ///
    /// Retries and dead letters stay writable where they are: a Go client drops a message that it cannot send back.
    pub fn split(&self, old: &[Contents]) -> (BTreeSet<String>, BTreeSet<String>) {
        let names = old.iter().flat_map(|set| set.topics.keys());
        let chosen = names.filter(|name| self.has(name) && !belongs_to_a_group(name)).cloned();
        chosen.partition(|name| !self.topics.is_empty() || !is_ordered(old, name))
    }
}

fn copies<'a>(side: &'a [Contents], topic: &'a str) -> impl Iterator<Item = (usize, &'a TopicConfig)> {
    side.iter().enumerate().filter_map(move |(set, contents)| Some((set, contents.topics.get(topic)?)))
}

pub fn is_ordered(side: &[Contents], topic: &str) -> bool {
    copies(side, topic).any(|(_, config)| is_pinned(config, false))
}

pub fn is_writable(side: &[Contents], topic: &str) -> bool {
    copies(side, topic).any(|(_, config)| config.perm.contains(Perm::WRITE) && config.write_queue_nums > 0)
}

/// Read-only copies of the topics that the new side lacks, and an offset in them for every group that reads them.
pub fn topics(old: &[Contents], new: &[Contents], moving: &BTreeSet<String>) -> Writes {
    let mut writes = Writes::new();
    for topic in moving.iter().filter(|topic| !is_writable(new, topic)) {
        let mut homes = Vec::from_iter(copies(new, topic).map(|(set, config)| (set, config.read_queue_nums)));
        let model = copies(old, topic).map(|(_, config)| config).max_by_key(|config| config.write_queue_nums);
        if let Some(model) = model.filter(|_| homes.is_empty()) {
            let saved = TopicConfig { perm: model.perm.without(Perm::WRITE), ..model.clone() };
            let sets = if is_ordered(old, topic) { copies(old, topic).count().min(new.len()) } else { new.len() };
            writes.extend((0..sets).map(|set| (set, Item::Topic { saved: saved.clone(), present: None })));
            homes.extend((0..sets).map(|set| (set, saved.read_queue_nums)));
        }
        // A group that is not running, and starts from the last offset, would skip what arrives before it does.
        for group in BTreeSet::from_iter(old.iter().flat_map(|set| readers(set, topic))) {
            let queues = homes.iter().flat_map(|&(set, queues)| (0..queues).map(move |queue| (set, queue)));
            writes.extend(queues.filter(|&(set, queue)| new[set].offset(group, topic, queue).is_none()).map(
                |(set, queue)| {
                    (
                        set,
                        Item::Offset {
                            group: group.clone(),
                            topic: topic.clone(),
                            queue,
                            saved: QueueOffset(0),
                            present: None,
                        },
                    )
                },
            ));
        }
    }
    writes
}

/// The groups that exist and have an offset in the topic.
pub fn readers<'a>(set: &'a Contents, topic: &'a str) -> impl Iterator<Item = &'a String> {
    let reading = set.offsets.iter().filter(move |(_, topics)| topics.contains_key(topic));
    reading.map(|(group, _)| group).filter(|group| set.groups.contains_key(*group))
}

/// A consumer's heartbeat may have made its group on the new side already, with the defaults. `replace` mends that.
pub fn groups(old: &[Contents], new: &[Contents], replace: bool) -> Writes {
    let groups = BTreeMap::from_iter(old.iter().rev().flat_map(|set| &set.groups));
    let bans =
        old.iter().flat_map(|set| &set.forbidden).flat_map(|(group, topics)| topics.iter().map(move |it| (group, it)));
    let bans = BTreeSet::from_iter(bans.filter(|(group, _)| groups.contains_key(group)));
    let mut writes = Writes::new();
    for (set, has) in new.iter().enumerate() {
        let is_written = |group: &String| replace || !has.groups.contains_key(group);
        let differing =
            groups.iter().filter(|&(&name, &config)| is_written(name) && has.groups.get(name) != Some(config));
        writes.extend(differing.map(|(_, &config)| (set, Item::Group { saved: config.clone() })));
        for &(group, topic) in bans.iter().filter(|(group, _)| is_written(group)) {
            if !has.forbidden.get(group).is_some_and(|topics| topics.contains(topic)) {
                writes.push((set, Item::Forbidden { group: group.clone(), topic: topic.clone() }));
            }
        }
    }
    writes
}

/// Those that the new side lacks. One that it has may be who is asking, and stays as it is.
pub fn users(old: &[Contents], new: &[Contents]) -> Writes {
    let users = BTreeMap::from_iter(old.iter().rev().flat_map(|set| &set.users));
    let pairs = new.iter().enumerate().flat_map(|(set, has)| users.values().map(move |&user| (set, has, user)));
    let missing = pairs.filter(|(_, has, user)| !has.users.contains_key(&user.username));
    missing.map(|(set, _, user)| (set, Item::User { saved: user.clone(), present: None })).collect()
}

/// Gives these topics the write permission on one side, or takes it.
pub fn permit(side: &[Contents], topics: &BTreeSet<String>, write: bool) -> Writes {
    let all = topics.iter().flat_map(|topic| copies(side, topic));
    let edit = |(set, config): (usize, &TopicConfig)| {
        let perm = if write { config.perm | Perm::WRITE } else { config.perm.without(Perm::WRITE) };
        (set, Item::Topic { saved: TopicConfig { perm, ..config.clone() }, present: Some(config.clone()) })
    };
    all.filter(|(_, config)| config.perm.contains(Perm::WRITE) != write).map(edit).collect()
}

#[cfg(test)]
pub mod tests {
    use gantry_protocol::body::SubscriptionGroupConfig;

    use super::*;

    /// Its topics have two queues, and the group `g` is at 5 in the first queue of `orders`.
    pub fn old_set() -> Contents {
        let topic = |name: &str| (name.to_owned(), TopicConfig { order: name == "fifo", ..TopicConfig::new(name, 2) });
        let at = |group: &str| (group.to_owned(), [("orders".to_owned(), [(0, QueueOffset(5))].into())].into());
        Contents {
            topics: ["orders", "fifo", "%RETRY%g"].map(topic).into(),
            groups: [("g".to_owned(), SubscriptionGroupConfig::new("g"))].into(),
            offsets: [at("g"), at("deleted")].into(),
            ..Contents::default()
        }
    }

    fn names(writes: &Writes) -> Vec<String> {
        writes.iter().map(|(set, item)| format!("{set}: {}", item.name())).collect()
    }

    #[test]
    fn an_ordered_topic_moves_only_by_name_and_to_no_more_sets_than_it_had() {
        let (old, new) = ([old_set()], [Contents::default(), Contents::default()]);
        assert_eq!(Choice::default().split(&old), (["orders".into()].into(), ["fifo".into()].into()));
        let (moving, _) = Choice { topics: vec!["fifo".into()], ..Choice::default() }.split(&old);
        assert_eq!(names(&topics(&old, &new, &moving)), ["0: topic fifo"]);
    }

    #[test]
    fn a_new_copy_is_read_only_and_its_readers_start_at_its_beginning() {
        let writes = topics(&[old_set()], &[Contents::default()], &["orders".into()].into());
        assert!(matches!(&writes[0].1, Item::Topic { saved, .. } if saved.perm == Perm::READ));
        let offsets = [0, 1].map(|queue| format!("0: the offset of g in queue {queue} of orders"));
        assert_eq!(names(&writes)[1..], offsets);
    }

    #[test]
    fn the_way_back_keeps_a_topics_sets_and_its_groups_offsets() {
        let mut closed = old_set();
        closed.topics.values_mut().for_each(|config| config.perm = Perm::READ);
        let (back, moving) = ([Contents::default(), closed], ["orders".into()].into());
        assert_eq!(names(&topics(&[old_set()], &back, &moving)), ["1: the offset of g in queue 1 of orders"]);
        assert_eq!(names(&permit(&back, &moving, true)), ["1: topic orders"]);
        assert_eq!(permit(&back, &moving, false), []);
    }
}
