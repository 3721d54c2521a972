use std::collections::{BTreeMap, BTreeSet};

use gantry_protocol::QueueOffset;
use gantry_protocol::body::TopicConfig;
use gantry_store::Machine;

use super::*;
use crate::catalog::{Catalog, Change};
use crate::consumers::rewind::Place;

const AT: Place<'static> = Place { topic: "t", queue_id: 0, group: "g" };

fn offsets(numbers: impl IntoIterator<Item = u64>) -> Vec<QueueOffset> {
    numbers.into_iter().map(QueueOffset).collect()
}

fn deliver(numbers: std::ops::Range<u64>, stamp_ms: i64, attempt: Option<&str>) -> Step {
    let (next, attempt) = (QueueOffset(numbers.end), attempt.map(str::to_owned));
    Step::Deliver { offsets: offsets(numbers), next, stamp_ms, invisible_ms: 10, attempt }
}

fn change(step: Step) -> Change {
    Change::Pop(vec![Entry { topic: "t".into(), group: "g".into(), steps: vec![(0, step)] }])
}

fn through_json<T: serde::Serialize + serde::de::DeserializeOwned>(value: &T) -> T {
    serde_json::from_slice(&serde_json::to_vec(value).unwrap()).unwrap()
}

fn catalog_after(changes: impl IntoIterator<Item = Change>) -> Catalog {
    let mut catalog = Catalog::default();
    let create = Change::Create { topics: vec![TopicConfig::new("t", 1)], groups: Vec::new() };
    [create].into_iter().chain(changes).for_each(|change| catalog.apply(through_json(&change), &mut Vec::new()));
    catalog
}

/// The kind of offer, and each offset with its deliveries so far.
fn offered(flight: &Flight, attempt: Option<&str>, now_ms: i64) -> (&'static str, Vec<(u64, u32)>) {
    let (kind, due) = match flight.offer(Demand { attempt, limit: 3, now_ms }) {
        Offer::New => ("new", Vec::new()),
        Offer::Blocked => ("blocked", Vec::new()),
        Offer::Again(due) => ("again", due),
        Offer::Repeat(given) => ("repeat", given),
    };
    (kind, due.into_iter().map(|(offset, delivery)| (offset.0, delivery.count)).collect())
}

#[test]
fn a_message_that_is_never_acknowledged_holds_the_offset_but_not_the_queue() {
    let mut flight = Flight::default();
    flight.apply(&deliver(0..3, 100, None));
    assert_eq!(offered(&flight, None, 109).0, "blocked");
    flight.apply(&Step::Settle(offsets([0, 2])));
    flight.apply(&Step::skip_to(QueueOffset(1000)));
    assert_eq!(offered(&flight, None, 109).0, "new");
    assert_eq!((flight.floor(), flight.reached(), flight.len()), (QueueOffset(1), QueueOffset(999), 1));
    assert_eq!(offered(&flight, None, 110), ("again", vec![(1, 1)]));
}

#[test]
fn an_ordered_queue_waits_for_all_that_it_gave_out_except_for_the_attempt_that_lost_them() {
    let mut flight = Flight::default();
    flight.apply(&deliver(0..3, 100, Some("a")));
    flight.apply(&Step::Settle(offsets([0])));
    flight.apply(&Step::Hide { offsets: offsets([1]), stamp_ms: 105, invisible_ms: 50 });
    assert_eq!(offered(&flight, Some("b"), 154).0, "blocked");
    assert_eq!(offered(&flight, Some("a"), 154), ("repeat", vec![(1, 1), (2, 1)]));
    assert_eq!(offered(&flight, Some("a"), 155), ("again", vec![(1, 1), (2, 1)]));
    flight.apply(&deliver(1..2, 155, Some("")));
    assert_eq!(offered(&flight, Some(""), 156).0, "blocked");
    flight.apply(&Step::Settle(offsets([1])));
    assert_eq!(offered(&flight, Some("c"), 156), ("again", vec![(2, 1)]));
}

#[test]
fn resets_deletions_and_the_commits_of_pulls_end_deliveries() {
    let after = |other: Change| {
        let catalog = catalog_after([change(deliver(5..9, 1, None)), other, change(Step::Settle(offsets([5])))]);
        (catalog.flights.get(AT).map(Flight::len), catalog.offset("t", "g", 0).map(|offset| offset.0))
    };
    let commit = |to| Change::Offsets([("t".into(), [("g".into(), [(0, QueueOffset(to))].into())].into())].into());
    let reset = || Change::Reset { topic: "t".into(), group: "g".into(), targets: [(0, QueueOffset(2))].into() };
    assert_eq!([2, 7, 20].map(|to| after(commit(to))), [(Some(3), Some(6)), (Some(2), Some(7)), (None, Some(20))]);
    assert_eq!(after(reset()), (None, Some(2)));
    assert_eq!(after(Change::DeleteTopic { name: "t".into() }), (None, None));
    assert_eq!(after(Change::DeleteGroup { name: "g".into(), with_offsets: true }), (None, None));
    // Or a later change to pull would go back to the reset's target.
    assert!(catalog_after([reset(), change(deliver(2..4, 1, None))]).resets.is_empty());
}

#[test]
fn a_crowded_broker_leaves_each_queue_one_batch() {
    let limit = |count| catalog_after([change(deliver(0..count, 1, None))]).flights.limit(500);
    assert_eq!([limit(1000), limit(100_000)], [500, 32]);
}

/// Consumers pop, ack and renew with any handle that they ever had, under a clock that also goes back.
#[test]
fn in_any_history_only_the_latest_delivery_counts_and_nothing_is_lost_or_comes_back() {
    for seed in 0..100 {
        let (mut random, mut catalog, mut now_ms) = (fastrand::Rng::with_seed(seed), catalog_after([]), 1000);
        let (mut handles, mut counts, mut acked) = (Vec::new(), BTreeMap::<QueueOffset, u32>::new(), BTreeSet::new());
        for _ in 0..300 {
            now_ms += random.i64(-3..6);
            let flight = catalog.flights.get(AT).cloned().unwrap_or_default();
            let (next, invisible_ms) = (QueueOffset(counts.len() as u64), random.u64(0..20));
            let step = if let Some((offset, stamp_ms, count)) = random.choice(handles.iter().rev().take(20)).copied()
                && random.u8(..3) > 0
            {
                let named = flight.named(offset, stamp_ms);
                assert_eq!(named.is_some(), counts[&offset] == count && !acked.contains(&offset), "seed {seed}");
                let Some(delivery) = named else { continue };
                if random.bool() {
                    acked.insert(offset);
                    Step::Settle(vec![offset])
                } else {
                    handles.push((offset, delivery.stamp_ms.max(now_ms), count));
                    Step::Hide { offsets: vec![offset], stamp_ms: now_ms, invisible_ms }
                }
            } else {
                let given = match flight.offer(Demand { attempt: None, limit: 8, now_ms }) {
                    Offer::New => offsets(next.0..next.0 + random.u64(1..4)),
                    Offer::Again(due) => due.into_iter().map(|(offset, _)| offset).collect(),
                    _ => continue,
                };
                for &offset in &given {
                    assert!(!acked.contains(&offset), "seed {seed}");
                    let count = counts.entry(offset).and_modify(|count| *count += 1).or_insert(1);
                    handles.push((offset, now_ms, *count));
                }
                let next = QueueOffset(counts.len() as u64);
                Step::Deliver { offsets: given, next, stamp_ms: now_ms, invisible_ms, attempt: None }
            };
            catalog.apply(change(step), &mut Vec::new());
            let open: Vec<_> = counts.keys().filter(|offset| !acked.contains(offset)).copied().collect();
            let floor = open.first().copied().unwrap_or(QueueOffset(counts.len() as u64));
            assert_eq!(catalog.offset("t", "g", 0), Some(floor), "seed {seed}");
            assert_eq!(catalog.flights.get(AT).map_or(0, Flight::len), open.len(), "seed {seed}");
            assert!(open.len() < 8 + 3, "seed {seed}");
        }
        assert_eq!(through_json(&catalog).flights, catalog.flights, "seed {seed}");
    }
}
