//! The checker can fail: each kind of harm, done to a sound history, is found.

use super::*;

const PLAIN: Lane = Lane { ordered: false, set: 0, queue: 0 };
const ORDERED: Lane = Lane { ordered: true, set: 0, queue: 0 };

fn place(lane: Lane, offset: u64) -> Place {
    Place { lane, offset }
}

fn acked(stream: Stream, number: u64, offset: u64) -> What {
    What::Acked { stream, number, broker: "broker-a".into(), queue: 0, offset }
}

fn delivered(body: &str, offset: u64) -> What {
    What::Delivered {
        ordered: body.starts_with("ordered"),
        body: body.to_owned(),
        broker: "broker-a".into(),
        queue: 0,
        offset,
    }
}

fn ledger_of(events: impl IntoIterator<Item = (Millis, What)>) -> Ledger {
    let mut ledger = Ledger::default();
    events.into_iter().for_each(|(at, what)| ledger.record(Event { at, what }));
    ledger
}

/// What is wrong with these events, if the broker ends up with `stored` in the queue `lane`.
fn verdict(events: impl IntoIterator<Item = What>, lane: Lane, stored: &[(u64, &str)]) -> Vec<Violation> {
    let mut ledger = ledger_of((0..).zip(events));
    ledger.audit(place(lane, 0), &stored.iter().map(|&(offset, body)| (offset, body.to_owned())).collect::<Vec<_>>());
    ledger.give_up_on(&ledger.acked_ends());
    ledger.violations().iter().cloned().collect()
}

fn sound() -> Vec<What> {
    vec![acked(Stream::Sync, 0, 0), delivered("sync-1", 1), delivered("sync-0", 0), acked(Stream::Sync, 1, 1)]
}

#[test]
fn redeliveries_and_a_retry_that_was_stored_twice_are_allowed() {
    let more = [delivered("sync-0", 0), delivered("sync-2", 2), delivered("sync-2", 3), acked(Stream::Sync, 2, 3)];
    let stored = [(0, "sync-0"), (1, "sync-1"), (2, "sync-2"), (3, "sync-2"), (4, "sync-3")];
    assert_eq!(verdict(sound().into_iter().chain(more), PLAIN, &stored), []);
}

#[test]
fn a_message_that_the_broker_no_longer_has_is_lost_even_if_it_was_only_delivered() {
    assert_eq!(verdict(sound(), PLAIN, &[(0, "sync-0")]), [Violation::Lost(place(PLAIN, 1), "sync-1".into())]);
    assert_eq!(verdict([delivered("sync-0", 0)], PLAIN, &[]), [Violation::Lost(place(PLAIN, 0), "sync-0".into())]);
}

#[test]
fn two_messages_at_one_offset_are_found_among_acks_and_in_the_store() {
    let twice = Violation::TwoMessages(place(PLAIN, 1), "sync-1".into(), "async-7".into());
    let events = sound().into_iter().chain([acked(Stream::Async, 7, 1)]);
    assert_eq!(verdict(events, PLAIN, &[(0, "sync-0"), (1, "sync-1")]), std::slice::from_ref(&twice));
    let lost = Violation::Lost(place(PLAIN, 1), "sync-1".into());
    assert_eq!(verdict(sound(), PLAIN, &[(0, "sync-0"), (1, "async-7")]), [lost, twice]);
}

#[test]
fn a_hole_in_a_queue_or_in_its_deliveries_is_found() {
    let stored = [(0, "sync-0"), (1, "sync-1"), (3, "sync-3")];
    assert_eq!(verdict(sound(), PLAIN, &stored), [Violation::Hole(place(PLAIN, 2))]);
    let skipped = [acked(Stream::Sync, 1, 1), delivered("sync-1", 1)];
    assert_eq!(verdict(skipped, PLAIN, &stored[..2]), [Violation::Undelivered(place(PLAIN, 0))]);
}

#[test]
fn ordered_messages_may_be_neither_stored_nor_first_delivered_out_of_order() {
    let stored = [(0, "ordered-1"), (1, "ordered-0")];
    let acks = [acked(Stream::Ordered, 0, 1), acked(Stream::Ordered, 1, 0)];
    let events = acks.into_iter().chain(stored.map(|(offset, body)| delivered(body, offset)));
    assert_eq!(verdict(events, ORDERED, &stored), [Violation::Reordered(place(ORDERED, 0))]);
    let backwards = [delivered("ordered-0", 1), delivered("ordered-1", 0)];
    assert_eq!(verdict(backwards, ORDERED, &stored), [Violation::Reordered(place(ORDERED, 1))]);
}

#[test]
fn an_offset_may_forget_200_ms_of_commits_and_no_more() {
    let read_back = |offset| {
        let commits = (1..=10).map(|offset| (offset as Millis * 100, What::Committed { offset }));
        ledger_of(commits.chain([(5000, What::ReadBack { offset })])).violations().first().cloned()
    };
    assert_eq!([read_back(10), read_back(7)], [None, None]);
    assert_eq!(read_back(6), Some(Violation::OffsetWentBack { offset: 6, forgotten: 300 }));
}

#[test]
fn a_client_that_finds_no_broker_is_a_violation_and_a_timeout_is_not() {
    let count = |error: &str| ledger_of([(0, What::ProbeFailed { error: error.to_owned() })]).violations().len();
    assert_eq!(count("MQClientException: The broker[demo-broker-0] not exist"), 1);
    assert_eq!(count("the broker [demo-broker-0] does not exist"), 1);
    assert_eq!(count("RemotingTimeoutException: wait response on the channel timeout"), 0);
}

#[test]
fn a_gap_runs_from_the_last_ack_before_the_fault_and_counts_failures_outside_it() {
    let acks = [900, 990, 3000, 3100].into_iter().zip(0..).map(|(at, n)| (at, acked(Stream::Sync, n, n)));
    let failed = |began| What::Failed { stream: Stream::Async, began, error: "timeout".into() };
    let ledger = ledger_of(acks.chain([(3050, failed(1500)), (3150, failed(3120))]));
    let outage = ledger.outage(&(1000..3200), &[Stream::Sync]);
    assert_eq!((outage.acks, outage.failed, outage.failed_outside), (Gap { from: 990, to: 3000 }, 2, 1));
    assert_eq!(ledger.outage(&(1000..9000), &[Stream::Sync]).acks, Gap { from: 3100, to: 9000 });
}

#[test]
fn one_stalled_queue_is_a_gap_in_delivery_though_its_consumer_is_busy() {
    let others = (0..50).flat_map(|n| {
        let plain = What::Delivered {
            ordered: false,
            body: format!("async-{n}"),
            broker: "broker-a".into(),
            queue: 1,
            offset: n,
        };
        [plain, delivered(&format!("ordered-{n}"), n)].map(|what| (n as Millis * 100, what))
    });
    let ledger = ledger_of(others.chain([(500, acked(Stream::Sync, 0, 0)), (4500, delivered("sync-0", 0))]));
    assert_eq!(ledger.outage(&(0..5000), &[]).delivery, Gap { from: 500, to: 4500 });
}
