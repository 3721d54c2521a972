//! Everything that one client was told while it sent and consumed numbered messages, and what must hold of it.

mod gaps;
#[cfg(test)]
mod tests;
mod traffic;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::Deserialize;

pub use self::gaps::{Gap, Outage};
pub use self::traffic::{Traffic, now};

/// Since 1970, on the clock that the clients share with the test.
pub type Millis = i64;

/// How much of the latest commits a failover may forget.
const COMMIT_DELAY: Millis = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Stream {
    Sync,
    Async,
    /// One send at a time, to a topic of its own that has an orderly consumer.
    Ordered,
}

impl Stream {
    fn body(self, number: u64) -> String {
        format!("{self:?}-{number}").to_lowercase()
    }
}

#[derive(Clone, Debug, Deserialize)]
pub struct Event {
    pub at: Millis,
    pub what: What,
}

#[derive(Clone, Debug, Deserialize)]
pub enum What {
    Acked {
        stream: Stream,
        number: u64,
        broker: String,
        queue: u32,
        offset: u64,
    },
    Failed {
        stream: Stream,
        began: Millis,
        error: String,
    },
    Delivered {
        ordered: bool,
        body: String,
        broker: String,
        queue: u32,
        offset: u64,
    },
    /// The prober's commit was acknowledged.
    Committed {
        offset: u64,
    },
    /// The prober read its offset from the broker.
    ReadBack {
        offset: u64,
    },
    ProbeFailed {
        error: String,
    },
}

/// A queue of the client's plain or ordered topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Lane {
    pub ordered: bool,
    pub set: u32,
    pub queue: u32,
}

impl Lane {
    /// A broker whose name ends in no number counts as the first set.
    fn new(ordered: bool, broker: &str, queue: u32) -> Self {
        Self { ordered, set: broker.rsplit('-').next().and_then(|number| number.parse().ok()).unwrap_or(0), queue }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub lane: Lane,
    pub offset: u64,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let topic = if self.lane.ordered { "ordered" } else { "plain" };
        write!(f, "offset {} of {topic} queue {} on set {}", self.offset, self.lane.queue, self.lane.set)
    }
}

/// A broken promise.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub enum Violation {
    #[error("{1} was acknowledged or delivered at {0}, and the broker no longer has it")]
    Lost(Place, String),
    #[error("{0} has held both {1} and {2}")]
    TwoMessages(Place, String, String),
    #[error("the broker has nothing at {0}, but has later messages")]
    Hole(Place),
    #[error("{0} was never delivered")]
    Undelivered(Place),
    #[error("{0} was stored or delivered out of order")]
    Reordered(Place),
    #[error("a committed offset went back to {offset}, which forgets {forgotten} ms of commits")]
    OffsetWentBack { offset: u64, forgotten: Millis },
    #[error("the client found no address for the broker: {0}")]
    NoBroker(String),
}

/// What is known of one queue offset.
#[derive(Debug)]
struct Slot {
    body: String,
    acked: Option<Millis>,
    /// The first time.
    delivered: Option<Millis>,
}

#[derive(Debug, Default)]
struct QueueLedger {
    slots: BTreeMap<u64, Slot>,
    last_acked: Option<u64>,
    /// Everything below has been delivered.
    delivered_to: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    pub acked: usize,
    pub failed: usize,
    /// Deliveries after a message's first, which RocketMQ allows.
    pub redelivered: usize,
    pub probes_failed: usize,
}

#[derive(Debug, Default)]
pub struct Ledger {
    queues: BTreeMap<Lane, QueueLedger>,
    acks: Vec<(Millis, Stream)>,
    failures: Vec<Failure>,
    commits: Vec<(Millis, u64)>,
    counts: Counts,
    violations: BTreeSet<Violation>,
}

#[derive(Clone, Debug)]
struct Failure {
    began: Millis,
    ended: Millis,
    stream: Stream,
    error: String,
}

impl Ledger {
    pub fn record(&mut self, Event { at, what }: Event) {
        match what {
            What::Acked { stream, number, broker, queue, offset } => {
                let place = Place { lane: Lane::new(stream == Stream::Ordered, &broker, queue), offset };
                self.slot(place, stream.body(number)).acked = Some(at);
                let last = &mut self.queues.entry(place.lane).or_default().last_acked;
                if place.lane.ordered && *last > Some(offset) {
                    self.violations.insert(Violation::Reordered(place));
                }
                *last = (*last).max(Some(offset));
                self.acks.push((at, stream));
                self.counts.acked += 1;
            }
            What::Failed { stream, began, error } => {
                self.read_client_text(&error);
                self.failures.push(Failure { began, ended: at, stream, error });
                self.counts.failed += 1;
            }
            What::Delivered { ordered, body, broker, queue, offset } => {
                self.delivered(Place { lane: Lane::new(ordered, &broker, queue), offset }, body, at);
            }
            What::Committed { offset } => self.commits.push((at, offset)),
            What::ReadBack { offset } => self.read_back(offset),
            What::ProbeFailed { error } => {
                self.read_client_text(&error);
                self.counts.probes_failed += 1;
            }
        }
    }

    fn slot(&mut self, place: Place, body: String) -> &mut Slot {
        let slots = &mut self.queues.entry(place.lane).or_default().slots;
        let slot = slots.entry(place.offset).or_insert(Slot { body: body.clone(), acked: None, delivered: None });
        if slot.body != body {
            self.violations.insert(Violation::TwoMessages(place, slot.body.clone(), body));
        }
        slot
    }

    fn delivered(&mut self, place: Place, body: String, at: Millis) {
        let slot = self.slot(place, body);
        if slot.delivered.is_some() {
            self.counts.redelivered += 1;
            return;
        }
        slot.delivered = Some(at);
        let queue = self.queues.entry(place.lane).or_default();
        let skipped = place.offset > queue.delivered_to;
        // One skipped message is reported once, and not again for each that follows it.
        let follows = |offset| queue.slots.get(&offset).is_some_and(|slot: &Slot| slot.delivered.is_some());
        if place.lane.ordered && skipped && !follows(place.offset - 1) {
            self.violations.insert(Violation::Reordered(place));
        }
        while follows(queue.delivered_to) {
            queue.delivered_to += 1;
        }
    }

    fn read_back(&mut self, offset: u64) {
        let lost = self.commits.iter().rev().take_while(|&&(_, committed)| committed > offset);
        let forgotten = self.commits.last().zip(lost.last()).map_or(0, |(newest, oldest)| newest.0 - oldest.0);
        if forgotten > COMMIT_DELAY {
            self.violations.insert(Violation::OffsetWentBack { offset, forgotten });
        }
    }

    /// Looks through an error or a log for "The broker[x] not exist", and for what the Go client says instead.
    pub fn read_client_text(&mut self, text: &str) {
        const SIGNS: [&str; 5] =
            ["The broker[", "the broker [", "address not found", "broker can not found", "route info not found"];
        let is_error = |line: &&str| line.contains("not exist") || line.contains("not found");
        let found = text.lines().filter(is_error).find(|line| SIGNS.iter().any(|sign| line.contains(sign)));
        self.violations.extend(found.map(|line| Violation::NoBroker(format!("{line:.200}"))));
    }

    /// For each queue, the end of what has been acknowledged so far.
    pub fn acked_ends(&self) -> Vec<Place> {
        let end = |(&lane, queue): (_, &QueueLedger)| Some(Place { lane, offset: queue.last_acked? + 1 });
        self.queues.iter().filter_map(end).collect()
    }

    /// The first place in each queue that lies before its end and has not been delivered.
    pub fn undelivered(&self, ends: &[Place]) -> Vec<Place> {
        let next = |end: &Place| Place { offset: self.queues[&end.lane].delivered_to, ..*end };
        ends.iter().filter(|end| next(end) < **end).map(next).collect()
    }

    /// Stops waiting for these deliveries.
    pub fn give_up_on(&mut self, ends: &[Place]) {
        self.violations.extend(self.undelivered(ends).into_iter().map(Violation::Undelivered));
    }

    /// Compares with what the broker holds from `from` on, read after every event so far: offsets and bodies.
    pub fn audit(&mut self, from: Place, stored: &[(u64, String)]) {
        let mut next = from.offset;
        for (offset, body) in stored {
            if *offset != next {
                self.violations.insert(Violation::Hole(Place { offset: next, ..from }));
            }
            self.slot(Place { offset: *offset, ..from }, body.clone());
            next = offset + 1;
        }
        let held: BTreeMap<_, _> = stored.iter().map(|(offset, body)| (offset, body)).collect();
        for (offset, slot) in self.queues.entry(from.lane).or_default().slots.range(from.offset..) {
            if slot.acked.or(slot.delivered).is_some() && held.get(offset) != Some(&&slot.body) {
                self.violations.insert(Violation::Lost(Place { offset: *offset, ..from }, slot.body.clone()));
            }
        }
    }

    pub fn counts(&self) -> Counts {
        self.counts
    }

    pub fn violations(&self) -> &BTreeSet<Violation> {
        &self.violations
    }
}
