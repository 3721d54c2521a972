//! The messages that one group has popped from one queue, and not acknowledged. It is pure.

use std::collections::{BTreeMap, BTreeSet};

use gantry_protocol::QueueOffset;
use gantry_protocol::pop::MAX_MESSAGES;
use serde::{Deserialize, Serialize};

/// A batch ack has a bit for each offset between the first and the last that one pop took from a queue.
const MAX_SPREAD: u64 = 1 << 15;

/// A message's latest delivery.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "(u32, i64, i64, i64)", into = "(u32, i64, i64, i64)")]
pub struct Delivery {
    /// 1 for the first.
    pub count: u32,
    /// The times in its first and its newest handle. Those of the next delivery are later than both.
    first_stamp_ms: i64,
    pub stamp_ms: i64,
    pub visible_ms: i64,
}

impl From<(u32, i64, i64, i64)> for Delivery {
    fn from((count, first_stamp_ms, stamp_ms, visible_ms): (u32, i64, i64, i64)) -> Self {
        Self { count, first_stamp_ms, stamp_ms, visible_ms }
    }
}

impl From<Delivery> for (u32, i64, i64, i64) {
    fn from(it: Delivery) -> Self {
        (it.count, it.first_stamp_ms, it.stamp_ms, it.visible_ms)
    }
}

/// What the log records. Its JSON is a stored format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Step {
    /// Begins a delivery of each of these. The others before `next` that were never given out are skipped.
    Deliver {
        offsets: Vec<QueueOffset>,
        next: QueueOffset,
        stamp_ms: i64,
        invisible_ms: u64,
        /// For an ordered pop: its attempt id, which may be empty.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        attempt: Option<String>,
    },
    /// The present deliveries go on, with a new handle and a new time.
    Hide { offsets: Vec<QueueOffset>, stamp_ms: i64, invisible_ms: u64 },
    /// They are acknowledged, dead letters or expired.
    Settle(Vec<QueueOffset>),
}

impl Step {
    pub fn skip_to(next: QueueOffset) -> Self {
        Self::Deliver { offsets: Vec::new(), next, stamp_ms: 0, invisible_ms: 0, attempt: None }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Demand<'a> {
    /// As in [`Step::Deliver`].
    pub attempt: Option<&'a str>,
    /// With this many in flight, a queue gives out no new messages.
    pub limit: usize,
    pub now_ms: i64,
}

/// What a queue has for a pop.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Offer {
    /// Whatever it holds from its next offset on.
    New,
    /// These have become visible again.
    Again(Vec<(QueueOffset, Delivery)>),
    /// The same attempt was given these, and cannot have got the answer.
    Repeat(Vec<(QueueOffset, Delivery)>),
    Blocked,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "StoredFlight")]
pub struct Flight {
    /// The first message that has not been given out or skipped.
    next: QueueOffset,
    out: BTreeMap<QueueOffset, Delivery>,
    /// The id and stamp of the last delivery, if that was ordered.
    attempt: Option<(String, i64)>,
    #[serde(skip)]
    by_time: BTreeSet<(i64, QueueOffset)>,
}

#[derive(Deserialize)]
struct StoredFlight {
    next: QueueOffset,
    out: BTreeMap<QueueOffset, Delivery>,
    attempt: Option<(String, i64)>,
}

impl From<StoredFlight> for Flight {
    fn from(StoredFlight { next, out, attempt }: StoredFlight) -> Self {
        let by_time = out.iter().map(|(&offset, delivery)| (delivery.visible_ms, offset)).collect();
        Self { next, out, attempt, by_time }
    }
}

impl Flight {
    pub fn next(&self) -> QueueOffset {
        self.next
    }

    pub fn len(&self) -> usize {
        self.out.len()
    }

    pub fn is_empty(&self) -> bool {
        self.out.is_empty()
    }

    pub fn is_ordered(&self) -> bool {
        self.attempt.is_some()
    }

    /// The group's consumer offset: everything before it is done with.
    pub fn floor(&self) -> QueueOffset {
        self.out.first_key_value().map_or(self.next, |(&offset, _)| offset)
    }

    /// The offset from which a group that pulls would have the same lag.
    pub fn reached(&self) -> QueueOffset {
        QueueOffset(self.next.0.saturating_sub(self.len() as u64))
    }

    pub fn holds(&self, offset: QueueOffset) -> bool {
        self.out.contains_key(&offset)
    }

    /// The delivery that a handle names, unless it is over.
    pub fn named(&self, offset: QueueOffset, stamp_ms: i64) -> Option<Delivery> {
        self.out.get(&offset).copied().filter(|it| (it.first_stamp_ms..=it.stamp_ms).contains(&stamp_ms))
    }

    /// When a pop will next be offered something again.
    pub fn visible_ms(&self, ordered: bool) -> Option<i64> {
        (if ordered { self.by_time.last() } else { self.by_time.first() }).map(|&(visible_ms, _)| visible_ms)
    }

    pub fn offer(&self, demand: Demand<'_>) -> Offer {
        let is_due = self.visible_ms(demand.attempt.is_some()).is_some_and(|at_ms| at_ms <= demand.now_ms);
        let in_order = || self.out.iter().map(|(&offset, &delivery)| (offset, delivery));
        match (demand.attempt, &self.attempt) {
            _ if self.is_empty() => Offer::New,
            (Some(_), _) if is_due => Offer::Again(one_batch(in_order())),
            (Some(id), Some((last, stamp_ms))) if id == last && !id.is_empty() => {
                let given = in_order().take(MAX_MESSAGES as usize).filter(|(_, it)| it.first_stamp_ms == *stamp_ms);
                Some(given.collect::<Vec<_>>()).filter(|given| !given.is_empty()).map_or(Offer::Blocked, Offer::Repeat)
            }
            (Some(_), _) => Offer::Blocked,
            (None, _) if is_due => {
                let due = self.by_time.iter().take_while(|(visible_ms, _)| *visible_ms <= demand.now_ms);
                Offer::Again(one_batch(due.filter_map(|&(_, offset)| Some((offset, *self.out.get(&offset)?)))))
            }
            (None, _) if self.len() < demand.limit => Offer::New,
            (None, _) => Offer::Blocked,
        }
    }

    pub fn apply(&mut self, step: &Step) {
        match step {
            &Step::Deliver { ref offsets, next, stamp_ms, invisible_ms, ref attempt } => {
                self.next = self.next.max(next);
                if !offsets.is_empty() {
                    self.attempt = attempt.clone().map(|id| (id, stamp_ms));
                }
                let visible_ms = visible_after(stamp_ms, invisible_ms);
                for &offset in offsets {
                    let count = self.remove(offset).map_or(1, |last| last.count.saturating_add(1));
                    self.insert(offset, Delivery { count, first_stamp_ms: stamp_ms, stamp_ms, visible_ms });
                }
            }
            Step::Hide { offsets, stamp_ms, invisible_ms } => {
                for &offset in offsets {
                    let Some(delivery) = self.remove(offset) else { continue };
                    let stamp_ms = delivery.stamp_ms.max(*stamp_ms);
                    let visible_ms = visible_after(stamp_ms, *invisible_ms);
                    self.insert(offset, Delivery { stamp_ms, visible_ms, ..delivery });
                }
            }
            Step::Settle(offsets) => offsets.iter().for_each(|&offset| _ = self.remove(offset)),
        }
    }

    /// A consumer that pulls has committed this offset.
    pub fn settle_before(&mut self, offset: QueueOffset) {
        while !self.is_empty() && self.floor() < offset {
            self.remove(self.floor());
        }
    }

    fn insert(&mut self, offset: QueueOffset, delivery: Delivery) {
        self.by_time.insert((delivery.visible_ms, offset));
        self.out.insert(offset, delivery);
    }

    fn remove(&mut self, offset: QueueOffset) -> Option<Delivery> {
        self.out.remove(&offset).inspect(|delivery| _ = self.by_time.remove(&(delivery.visible_ms, offset)))
    }
}

/// Always later than the stamp, so that two deliveries never share one.
fn visible_after(stamp_ms: i64, invisible_ms: u64) -> i64 {
    stamp_ms.saturating_add_unsigned(invisible_ms.max(1))
}

/// The first of these, with as many of the others as one pop can take, by offset.
fn one_batch(due: impl Iterator<Item = (QueueOffset, Delivery)>) -> Vec<(QueueOffset, Delivery)> {
    let mut batch: Vec<_> = due.take(MAX_MESSAGES as usize).collect();
    let first = batch.first().map_or(0, |(offset, _)| offset.0);
    batch.retain(|(offset, _)| offset.0.abs_diff(first) < MAX_SPREAD);
    batch.sort_unstable_by_key(|&(offset, _)| offset);
    batch
}
