//! Which topics, groups and users a new set gets from the others, and what a leaving set leaves to its heir. It is pure.

use std::collections::{BTreeMap, BTreeSet};

use gantry_protocol::Perm;
use gantry_protocol::body::TopicConfig;
use gantry_protocol::scaling::{Amendment, Edit, GroupItem, Inventory, TopicItem};

/// Makes a set that takes no sends yet like the `sources`, except for the topics that must keep their queues.
pub fn seed(sources: &[Inventory], own: &Inventory) -> Amendment {
    let mut groups = BTreeMap::<&String, GroupItem>::new();
    for (name, item) in sources.iter().flat_map(|source| &source.groups) {
        groups.entry(name).or_insert_with(|| item.clone()).members.extend(item.members.clone());
    }
    let deleted = own.groups.keys().filter(|name| !groups.contains_key(name)).cloned().map(Edit::DeleteGroup);
    let mut edits: Vec<_> = deleted.collect();
    // Members are sent each time, because they lapse unless they are renewed.
    groups.retain(|name, item| !item.members.is_empty() || own.groups.get(*name) != Some(item));
    edits.extend(groups.into_values().map(Edit::PutGroup));

    let users: BTreeMap<_, _> = sources.iter().rev().flat_map(|source| &source.users).collect();
    edits.extend(own.users.keys().filter(|name| !users.contains_key(name)).cloned().map(Edit::DeleteUser));
    let missing = users.into_iter().filter(|(name, user)| own.users.get(*name) != Some(user));
    edits.extend(missing.map(|(_, user)| Edit::PutUser(user.clone())));

    let names: BTreeSet<_> = sources.iter().chain([own]).flat_map(|inventory| inventory.topics.keys()).collect();
    for name in names {
        let copies: Vec<_> = sources.iter().filter_map(|source| source.topics.get(name)).collect();
        let wanted = model(&copies).filter(|_| !copies.iter().any(|copy| copy.is_pinned()));
        edits.extend(match (wanted, own.topics.get(name)) {
            (Some(config), own) => put(own, fit_over(config, own), readers(&copies)),
            (None, Some(own)) if own.backlog == 0 => Some(Edit::DeleteTopic(name.clone())),
            // It stems from this set's earlier service, and still holds something.
            (None, Some(own)) => put(Some(own), read_only(&own.config), BTreeSet::new()),
            (None, None) => None,
        });
    }
    Amendment(edits)
}

/// What the first of the `stayers` needs, so that no topic or group vanishes with the `leaver`.
pub fn bequest(leaver: &Inventory, stayers: &[Inventory]) -> Amendment {
    let Some(heir) = stayers.first() else { return Amendment::default() };
    let groups = leaver.groups.iter().filter(|(name, _)| !heir.groups.contains_key(*name));
    let groups = groups.map(|(_, item)| Edit::PutGroup(GroupItem { members: BTreeMap::new(), ..item.clone() }));
    let topics = leaver.topics.iter().filter_map(|(name, item)| {
        let copies: Vec<_> = stayers.iter().filter_map(|stayer| stayer.topics.get(name)).collect();
        let is_needed = copies.is_empty() || (is_writable(item) && !copies.iter().any(|copy| is_writable(copy)));
        let own = heir.topics.get(name);
        put(own, fit_over(model(&[item]).filter(|_| is_needed)?, own), readers(&[item]))
    });
    Amendment(groups.chain(topics).collect())
}

/// What a new copy of a topic is like. Queues that are being retired are left out.
pub fn model(copies: &[&TopicItem]) -> Option<TopicConfig> {
    let config = &copies.iter().find(|copy| is_writable(copy)).or(copies.first())?.config;
    let read_queue_nums = if config.write_queue_nums > 0 { config.write_queue_nums } else { config.read_queue_nums };
    Some(TopicConfig { read_queue_nums, ..config.clone() })
}

pub fn readers(copies: &[&TopicItem]) -> BTreeSet<String> {
    copies.iter().flat_map(|copy| copy.lag.keys().cloned()).collect()
}

pub fn is_writable(item: &TopicItem) -> bool {
    item.config.perm.contains(Perm::WRITE)
}

pub fn read_only(config: &TopicConfig) -> TopicConfig {
    TopicConfig { perm: config.perm.without(Perm::WRITE), ..config.clone() }
}

/// Keeps queues readable that still hold something.
fn fit_over(config: TopicConfig, own: Option<&TopicItem>) -> TopicConfig {
    let held = own.filter(|own| own.backlog > 0).map_or(0, |own| own.config.read_queue_nums);
    TopicConfig { read_queue_nums: config.read_queue_nums.max(held), ..config }
}

/// The edit that makes a set's `own` copy so, unless it is.
pub fn put(own: Option<&TopicItem>, config: TopicConfig, readers: BTreeSet<String>) -> Option<Edit> {
    let is_so = own.is_some_and(|own| own.config == config && readers.iter().all(|group| own.lag.contains_key(group)));
    (!is_so).then_some(Edit::PutTopic { config, readers })
}

#[cfg(test)]
pub mod tests {
    use gantry_protocol::body::{SubscriptionGroupConfig, User};

    use super::*;

    pub fn topic(name: &str, queues: u32) -> TopicItem {
        TopicItem { config: TopicConfig::new(name, queues), retiring_backlog: Some(0), ..TopicItem::default() }
    }

    pub fn inventory(topics: impl IntoIterator<Item = TopicItem>, groups: &[&str]) -> Inventory {
        let group = |name: &&str| {
            ((*name).to_owned(), GroupItem { config: SubscriptionGroupConfig::new(*name), ..GroupItem::default() })
        };
        let topics = topics.into_iter().map(|item| (item.config.topic_name.clone(), item)).collect();
        Inventory { topics, groups: groups.iter().map(group).collect(), ..Inventory::default() }
    }

    /// A topic as "name read/write perm readers".
    pub fn summary(edit: &Edit) -> String {
        match edit {
            Edit::PutTopic { config: it, readers } => {
                format!("{} {}/{} {} {readers:?}", it.topic_name, it.read_queue_nums, it.write_queue_nums, it.perm)
            }
            Edit::PutGroup(group) => {
                format!("group {} {:?}", group.config.group_name, Vec::from_iter(group.members.keys()))
            }
            Edit::PutUser(user) => format!("user {}", user.username),
            Edit::DeleteTopic(name) | Edit::DeleteGroup(name) | Edit::DeleteUser(name) => format!("delete {name}"),
        }
    }

    fn summaries(Amendment(edits): Amendment) -> Vec<String> {
        edits.iter().map(summary).collect()
    }

    #[test]
    fn a_new_set_gets_what_any_set_has_but_no_topic_that_is_pinned_on_one() {
        let read = TopicItem { lag: [("g".into(), 3)].into(), ..topic("read", 4) };
        let mut first = inventory([read, topic("ordered", 2)], &["g"]);
        first.groups.get_mut("g").unwrap().members.insert("client".into(), serde_json::json!({}));
        let second = inventory([TopicItem { was_locked: true, ..topic("ordered", 2) }, topic("rare", 1)], &[]);
        let edits = summaries(seed(&[first, second], &Inventory::default()));
        assert_eq!(edits, [r#"group g ["client"]"#, "rare 1/1 6 {}", r#"read 4/4 6 {"g"}"#]);
    }

    #[test]
    fn a_returning_set_drops_what_has_been_deleted_unless_it_still_holds_messages() {
        let holding = |name, queues| TopicItem { backlog: 1, ..topic(name, queues) };
        let own = inventory([topic("gone", 1), holding("held", 1), holding("narrower", 8), topic("same", 1)], &["old"]);
        let source = inventory([topic("narrower", 2), topic("same", 1)], &[]);
        assert_eq!(
            summaries(seed(&[source], &own)),
            ["delete old", "delete gone", "held 1/1 4 {}", "narrower 8/2 6 {}"]
        );
    }

    #[test]
    fn a_new_set_gets_every_user_as_the_first_set_has_it_and_loses_those_that_are_revoked() {
        let with = |users: &[(&str, &str)]| {
            let users = users.iter().map(|&(name, password)| (name.to_owned(), User::new(name, password))).collect();
            Inventory { users, ..Inventory::default() }
        };
        let sources = [with(&[("same", "a"), ("changed", "new")]), with(&[("changed", "old")])];
        let Amendment(edits) = seed(&sources, &with(&[("same", "a"), ("changed", "old"), ("revoked", "a")]));
        assert_eq!(edits, [Edit::DeleteUser("revoked".into()), Edit::PutUser(User::new("changed", "new"))]);
    }

    #[test]
    fn an_heir_gets_only_what_would_otherwise_vanish() {
        let retired = TopicItem { config: read_only(&topic("retired", 1).config), ..TopicItem::default() };
        let leaver = inventory([topic("only", 2), topic("elsewhere", 1), topic("retired", 1)], &["g"]);
        let stayers = [inventory([retired], &[]), inventory([topic("elsewhere", 1)], &[])];
        assert_eq!(summaries(bequest(&leaver, &stayers)), ["group g []", "only 2/2 6 {}", "retired 1/1 6 {}"]);
    }
}
