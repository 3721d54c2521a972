//! Which sets should have a declared topic, and how.

use std::collections::BTreeMap;

use gantry_protocol::Perm;
use gantry_protocol::body::TopicConfig;
use gantry_protocol::scaling::{Edit, MESSAGE_TYPE, PINNED, PLACEMENT, SPREAD, TopicItem, is_pinned};

use super::resource::{Data, Declared, Edits, Holder, Standing};
use crate::crd::{Permissions, Policy, RocketMqTopic, TopicSpec, WhenDeleted};
use crate::finding::{Finding, roughly};
use crate::inheritance::{is_writable, model, put, read_only, readers};

const DEFAULT_QUEUES: u32 = 8;

impl Data for RocketMqTopic {
    fn when_deleted(&self) -> WhenDeleted {
        self.spec.when_deleted
    }

    fn converge(&self, holders: &[Holder]) -> (Edits, Standing) {
        let (name, spec) = (self.claimed(), &self.spec);
        let copies: Vec<_> = holders.iter().filter_map(|holder| holder.inventory.topics.get(name)).collect();
        let fresh = model(&copies).unwrap_or_else(|| TopicConfig::new(name, DEFAULT_QUEUES));
        let fresh = wanted(spec, &TopicItem { config: fresh, ..TopicItem::default() }, true);
        let stays_put = !copies.is_empty() && is_pinned(&fresh, copies.iter().any(|copy| copy.was_locked));
        let (mut edits, mut standing, mut problems) = (Edits::new(), Standing::default(), Vec::new());
        for (position, holder) in holders.iter().enumerate() {
            let own = holder.inventory.topics.get(name);
            let is_home = match &spec.placement.sets {
                Some(sets) => sets.contains(&holder.index),
                None => !stays_put || self.was_at_home(holder, own, &copies),
            };
            let (config, readers) = match own {
                Some(own) if is_home => (wanted(spec, own, false), Default::default()),
                Some(own) => (read_only(&own.config), Default::default()),
                None if is_home && holder.stays => (fresh.clone(), readers(&copies)),
                None => continue,
            };
            if is_home {
                standing.sets.push(holder.name.clone());
                problems.extend(own.filter(|_| spec.queues.is_some()).and_then(|own| retiring(holder, own, &config)));
            }
            edits.extend(put(own, config, readers).map(|edit| (position, edit)));
        }
        let absent = spec.placement.sets.iter().flatten().filter(|set| holders.iter().all(|it| it.index != **set));
        problems.extend(absent.map(|set| Finding::new("SetMissing", format!("the cluster has no open set {set}"))));
        (edits, Standing { lag: slowest(&copies), problem: Finding::joined(&problems), ..standing })
    }

    fn remove(&self, holders: &[Holder]) -> Edits {
        delete_everywhere(holders, self.claimed())
    }
}

impl RocketMqTopic {
    /// The status remembers a set from which the topic was deleted by hand.
    fn was_at_home(&self, holder: &Holder, own: Option<&TopicItem>, copies: &[&TopicItem]) -> bool {
        let remembered = self.status.as_ref().map_or(&[][..], |status| &status.sets);
        let is_unknown = remembered.is_empty() && !copies.iter().any(|copy| is_writable(copy));
        remembered.contains(&holder.name) || own.is_some_and(|own| is_writable(own) || is_unknown)
    }
}

pub fn delete_everywhere(holders: &[Holder], topic: &str) -> Edits {
    let having = holders.iter().enumerate().filter(|(_, holder)| holder.inventory.topics.contains_key(topic));
    having.map(|(position, _)| (position, Edit::DeleteTopic(topic.to_owned()))).collect()
}

/// What the spec leaves out stays as it is.
fn wanted(spec: &TopicSpec, own: &TopicItem, is_new: bool) -> TopicConfig {
    let mut config = own.config.clone();
    if let Some(queues) = spec.queues {
        // A queue stays readable until it has stopped taking sends and has been consumed.
        let is_drained = is_new || (config.write_queue_nums <= queues && own.retiring_backlog == Some(0));
        config.read_queue_nums = if is_drained { queues } else { config.queues().max(queues) };
        config.write_queue_nums = queues;
    }
    config.perm = config.perm.without(Perm::READ_WRITE)
        | match spec.permissions {
            Permissions::ReadWrite => Perm::READ_WRITE,
            Permissions::ReadOnly => Perm::READ,
            Permissions::WriteOnly => Perm::WRITE,
        };
    let attributes = &mut config.attributes;
    attributes.extend(spec.kind.map(|kind| (MESSAGE_TYPE.to_owned(), format!("{kind:?}").to_uppercase())));
    match spec.placement.policy.or(spec.placement.sets.as_ref().map(|_| Policy::Pinned)) {
        Some(Policy::Pinned) => attributes.insert(PLACEMENT.to_owned(), PINNED.to_owned()),
        Some(Policy::Spread) => attributes.insert(PLACEMENT.to_owned(), SPREAD.to_owned()),
        Some(Policy::Auto) => attributes.remove(PLACEMENT),
        None => None,
    };
    config
}

fn retiring(holder: &Holder, own: &TopicItem, config: &TopicConfig) -> Option<Finding> {
    let waits_for = match own.retiring_backlog {
        Some(messages @ 1..) => format!("{} messages to be consumed", roughly(messages)),
        _ => "producers to move".to_owned(),
    };
    let (from, to) = (config.read_queue_nums, config.write_queue_nums);
    let message = format!("{} goes from {from} to {to} queues, and waits for {waits_for}", holder.name);
    (from > to).then(|| Finding::new("DrainingQueues", message))
}

fn slowest(copies: &[&TopicItem]) -> u64 {
    let mut lags = BTreeMap::<_, u64>::new();
    copies.iter().flat_map(|copy| &copy.lag).for_each(|(group, lag)| *lags.entry(group).or_default() += lag);
    lags.into_values().max().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::super::resource::tests::{declared, holders, summaries};
    use super::*;
    use crate::inheritance::tests::{inventory, topic};

    /// The edits, and the reason why it is not ready.
    fn converge(spec: Value, sets: &[Option<TopicItem>]) -> (Vec<String>, Option<&'static str>) {
        let holders = holders(sets.iter().map(|own| inventory(own.clone(), &[])));
        let (edits, standing) = declared::<RocketMqTopic>("t", spec).converge(&holders);
        (summaries(&edits), standing.problem.map(|problem| problem.reason))
    }

    #[test]
    fn a_topic_that_exists_is_adopted_as_it_is_and_reaches_the_other_sets_with_its_readers() {
        let own = TopicItem { lag: [("g".into(), 5)].into(), ..topic("t", 3) };
        assert_eq!(converge(json!({}), &[Some(own), None]), (vec![r#"1: t 3/3 6 {"g"}"#.to_owned()], None));
        assert_eq!(converge(json!({"queues": 2, "permissions": "ReadOnly"}), &[None]).0, ["0: t 2/2 4 {}"]);
    }

    #[test]
    fn a_topic_that_is_consumed_in_order_reaches_another_set_only_if_its_owner_says_so() {
        let sets = [Some(TopicItem { was_locked: true, ..topic("t", 3) }), None];
        assert!(converge(json!({}), &sets).0.is_empty());
        assert_eq!(converge(json!({"placement": {"policy": "Spread"}}), &sets).0, ["0: t 3/3 6 {}", "1: t 3/3 6 {}"]);
    }

    #[test]
    fn a_set_outside_the_placement_keeps_its_messages_readable() {
        let (edits, problem) = converge(json!({"placement": {"sets": [1, 5]}}), &[Some(topic("t", 3)), None]);
        assert_eq!(edits, ["0: t 3/3 4 {}", "1: t 3/3 6 {}"]);
        assert_eq!(problem, Some("SetMissing"));
    }

    #[test]
    fn queues_stop_being_writable_at_once_and_readable_only_when_they_are_drained() {
        let narrowed = |retiring_backlog| {
            let config = TopicConfig { write_queue_nums: 2, ..TopicConfig::new("t", 8) };
            converge(json!({"queues": 2}), &[Some(TopicItem { config, retiring_backlog, ..TopicItem::default() })])
        };
        let draining = Some("DrainingQueues");
        assert_eq!(
            converge(json!({"queues": 2}), &[Some(topic("t", 8))]),
            (vec!["0: t 8/2 6 {}".to_owned()], draining)
        );
        assert_eq!([narrowed(None), narrowed(Some(1))], [(vec![], draining), (vec![], draining)]);
        assert_eq!(narrowed(Some(0)), (vec!["0: t 2/2 6 {}".to_owned()], None));
    }
}
