//! Delayed messages: delay levels, timers and their recall.
//!
//! Each waits in a *lane*, a hidden consume queue whose pointers carry the due time. The log records which are done as
//! a `progress` of a few numbers. Only the master keeps an `agenda` of those that come next, and runs the `clock`.

mod agenda;
mod clock;
mod progress;

use std::ops::{Range, RangeInclusive};

use gantry_protocol::record::NewMessage;
use gantry_protocol::{LogOffset, QueueOffset, property};
use gantry_store::{Mark, Pointer, Store};
use serde::{Deserialize, Serialize};

pub use self::clock::Timers;
pub use self::progress::{Advance, TimerProgress};
use crate::catalog::Catalog;
use crate::held::{LEVEL_TOPIC, TIMER_TOPIC};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Lane {
    /// The delay level, less one.
    Level(u32),
    Timer(u32),
}

impl Lane {
    /// Timers share a lane with others of about their length. Otherwise one long timer would make a new master read
    /// through all the short ones that came after it.
    pub fn for_delay(delay_ms: i64) -> Self {
        Self::Timer((delay_ms / 1000).max(1).ilog(16))
    }

    pub fn queue(self) -> (&'static str, u32) {
        match self {
            Self::Level(queue_id) => (LEVEL_TOPIC, queue_id),
            Self::Timer(queue_id) => (TIMER_TOPIC, queue_id),
        }
    }
}

/// Every lane that has had a timer, with what it holds.
pub fn lanes(store: &Store<Catalog>) -> impl Iterator<Item = (Lane, Range<QueueOffset>)> {
    let levels = store.queue_ranges(LEVEL_TOPIC).into_iter().map(|(id, range)| (Lane::Level(id), range));
    levels.chain(store.queue_ranges(TIMER_TOPIC).into_iter().map(|(id, range)| (Lane::Timer(id), range)))
}

/// Timers fire in this order. A recall comes right after the timers that it may mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Turn {
    due_ms: i64,
    /// A hash of the unique key, with [`RECALL`] as its last bit. Levels have 0, and so keep their order.
    rank: u32,
    offset: LogOffset,
}

const RECALL: u32 = 1;

impl Turn {
    fn of(pointer: &Pointer) -> Self {
        Self { due_ms: pointer.mark.wide as i64, rank: pointer.mark.narrow, offset: pointer.offset }
    }

    fn is_recall(self) -> bool {
        self.rank & RECALL != 0
    }

    /// From the first to the last turn that a recall of this timer can have.
    fn recalls(self) -> RangeInclusive<Self> {
        let recall = |offset| Self { rank: self.rank | RECALL, offset: LogOffset(offset), ..self };
        recall(0)..=recall(u64::MAX)
    }
}

/// The mark of a message that goes into a lane, from which its [`Turn`] is read.
pub fn mark(message: &NewMessage<'_>) -> Option<Mark> {
    let rank = match message.topic {
        LEVEL_TOPIC => 0,
        TIMER_TOPIC => {
            let recalls = property::text(message.properties, property::TIMER_RECALLS).is_some();
            let key = identity(message.properties).map_or("", |(_, key)| key);
            crc32fast::hash(key.as_bytes()) & !RECALL | u32::from(recalls)
        }
        _ => return None,
    };
    Some(Mark { wide: property::number(message.properties, property::TIMER_DUE_MS)?, narrow: rank })
}

/// The real topic and the unique key of a timer, or of the one that a recall means.
fn identity(properties: &[u8]) -> Option<(&str, &str)> {
    let topic = property::text(properties, property::REAL_TOPIC)?;
    let recalled = property::text(properties, property::TIMER_RECALLS);
    let bare = recalled.map(|key| key.strip_prefix(topic).and_then(|rest| rest.strip_prefix('+')).unwrap_or(key));
    Some((topic, bare.or_else(|| property::text(properties, property::UNIQUE_KEY))?))
}
