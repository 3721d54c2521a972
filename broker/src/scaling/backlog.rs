//! What a set holds that its consumers have not had.

use std::ops::Range;

use gantry_protocol::QueueOffset;
use gantry_protocol::name::RETRY_PREFIX;
use gantry_protocol::scaling::Blocker;
use gantry_store::Store;

use crate::catalog::{ByName, Catalog};
use crate::config::BrokerConfig;
use crate::consumers::broadcast::{progress_name, real_group};
use crate::consumers::rewind::Place;
use crate::held::HALF_TOPIC;
use crate::pop::Flight;
use crate::term::Term;
use crate::{timers, topics};

const MOST_BACKLOGS: usize = 10;

/// Queue ids, with what each holds.
pub type Queues = [(u32, Range<QueueOffset>)];

/// For each group that reads the topic, its unconsumed messages in these queues.
pub fn lag(catalog: &Catalog, topic: &str, queues: &Queues) -> ByName<u64> {
    let readers = catalog.offsets.get(topic).into_iter().flat_map(ByName::keys).map(|name| real_group(name));
    let lag = |group: &str| {
        let names = [group, &progress_name(group)];
        let reached = |queue_id| {
            let popped = catalog.flights.get(Place { topic, queue_id, group }).map(Flight::reached);
            let offsets = names.iter().filter_map(|name| catalog.offset(topic, name, queue_id));
            offsets.chain(popped).max().unwrap_or_default()
        };
        queues.iter().map(|(id, range)| range.end.since(reached(*id).clamp(range.start, range.end))).sum()
    };
    readers.filter(|group| catalog.groups.contains_key(*group)).map(|group| (group.to_owned(), lag(group))).collect()
}

/// The largest lag. Messages that no group reads may be waiting for their first one.
pub fn backlog(lag: &ByName<u64>, queues: &Queues) -> u64 {
    lag.values().copied().max().unwrap_or_else(|| queues.iter().map(|(_, range)| range.end.since(range.start)).sum())
}

/// The parts of queues of dead letters that have gone neither to an heir nor to every reader.
pub fn dead_letters(store: &Store<Catalog>) -> Vec<(String, u32, Range<QueueOffset>)> {
    let names: Vec<_> =
        store.machine().topics.keys().filter(|name| topics::holds_dead_letters(name)).cloned().collect();
    let mut parts = Vec::new();
    for topic in names {
        for (queue_id, range) in store.queue_ranges(&topic) {
            let catalog = store.machine();
            let handed = catalog.handed_over.get(&topic).and_then(|queues| queues.get(&queue_id)).copied();
            let from = handed.max(catalog.first_unconsumed(&topic, queue_id)).unwrap_or_default().max(range.start);
            parts.extend((from < range.end).then(|| (topic.clone(), queue_id, from..range.end)));
        }
    }
    parts
}

/// Looks at what holds messages back before it looks where they go, so that one on its way is never missed.
pub fn blockers(term: &Term, config: &BrokerConfig) -> Vec<Blocker> {
    let (store, mut blockers) = (term.store(), Vec::new());
    let halves_end = store.queue_range(HALF_TOPIC, 0).end;
    let open = store.machine().transactions.count(halves_end);
    blockers.extend((open > 0).then_some(Blocker::Transactions(open)));

    let timers = has_timers(store).then(|| Blocker::Timers(term.timers.pending().max(1)));
    let dead: u64 = dead_letters(store).iter().map(|(_, _, part)| part.end.since(part.start)).sum();
    let for_heir: Vec<_> = timers.into_iter().chain((dead > 0).then_some(Blocker::DeadLetters(dead))).collect();
    let problem = term.handover_problem.lock().clone().filter(|_| !for_heir.is_empty());
    blockers.extend(for_heir.into_iter().chain(problem.map(Blocker::Handover)));

    let names: Vec<_> = store.machine().topics.keys().cloned().collect();
    let mut backlogs = Vec::new();
    for topic in names.iter().filter(|name| !topics::holds_dead_letters(name) && !topics::is_byproduct(config, name)) {
        let queues = store.queue_ranges(topic);
        let catalog = store.machine();
        let lag = lag(&catalog, topic, &queues);
        let is_ownerless = topic.strip_prefix(RETRY_PREFIX).is_some_and(|group| !catalog.groups.contains_key(group));
        if lag.is_empty() && !is_ownerless {
            backlogs.push((backlog(&lag, &queues), topic, None));
        }
        backlogs.extend(lag.into_iter().map(|(group, messages)| (messages, topic, Some(group))));
    }
    backlogs.retain(|(messages, ..)| *messages > 0);
    backlogs.sort_by_key(|(messages, ..)| std::cmp::Reverse(*messages));
    let largest = backlogs.into_iter().take(MOST_BACKLOGS);
    blockers.extend(largest.map(|(messages, topic, group)| Blocker::Backlog { topic: topic.clone(), group, messages }));
    blockers
}

/// By the log, because a new master's agenda is empty at first.
fn has_timers(store: &Store<Catalog>) -> bool {
    timers::lanes(store).any(|(lane, range)| store.machine().timers.floor(lane).max(range.start) < range.end)
}

#[cfg(test)]
mod tests {
    use gantry_protocol::LogOffset;
    use gantry_protocol::body::SubscriptionGroupConfig;

    use super::*;
    use crate::catalog::Group;

    #[test]
    fn every_group_that_exists_lags_from_its_offset_or_its_pulls_and_expired_messages_do_not_count() {
        let group =
            |name: &str| (name.into(), Group { config: SubscriptionGroupConfig::new(name), created_at: LogOffset(0) });
        let at = |name: &str, offset: Option<u64>| {
            (name.into(), offset.map(|it| (0, QueueOffset(it))).into_iter().collect())
        };
        let readers =
            [at("half", Some(15)), at("new", None), at("all", None), at("all@broadcast", Some(20)), at("gone", None)];
        let catalog = Catalog {
            groups: ["half", "new", "all"].map(group).into(),
            offsets: [("t".into(), readers.into())].into(),
            ..Catalog::default()
        };
        let queues = [(0, QueueOffset(10)..QueueOffset(20))];
        let lags = lag(&catalog, "t", &queues);
        assert_eq!(lags, [("all".into(), 0), ("half".into(), 5), ("new".into(), 10)].into());
        assert_eq!(backlog(&lag(&catalog, "unread", &queues), &queues), 10);
    }
}
