//! Consume queues: for each queue of each topic, where its messages lie in the log.

mod files;

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;

use bytes::{Buf, BufMut};
use gantry_protocol::record::Record;
use gantry_protocol::{LogOffset, QueueOffset, property};
use serde::{Deserialize, Serialize};

pub(crate) use self::files::QueueFiles;

pub(crate) type ByQueue<T> = HashMap<Arc<str>, BTreeMap<u32, T>, foldhash::fast::RandomState>;

/// Stands for a message's tag in its queue, so that a filter need not read the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TagHash(u32);

impl TagHash {
    pub fn of(tag: &[u8]) -> Self {
        Self(crc32fast::hash(tag))
    }

    pub(crate) fn in_properties(properties: &[u8]) -> Self {
        Self::of(property::property(properties, property::TAGS).unwrap_or_default())
    }
}

/// What the master has worked out about a message. It is kept in the log and in the queue, and means nothing to the store.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mark {
    pub wide: u64,
    pub narrow: u32,
}

impl Mark {
    pub(crate) const BYTES: usize = 12;

    pub(crate) fn encode(self, out: &mut Vec<u8>) {
        out.put_u64(self.wide);
        out.put_u32(self.narrow);
    }

    /// The default if `bytes` are too few.
    pub(crate) fn decode(bytes: &mut &[u8]) -> Self {
        if bytes.len() < Self::BYTES {
            Self::default()
        } else {
            Self { wide: bytes.get_u64(), narrow: bytes.get_u32() }
        }
    }
}

/// What a queue knows of one message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pointer {
    pub offset: LogOffset,
    pub stored_ms: i64,
    pub tag: TagHash,
    pub mark: Mark,
}

impl Pointer {
    pub(crate) fn to(record: &Record<'_>, mark: Mark) -> Self {
        let (placement, tag) = (record.placement, TagHash::in_properties(record.properties));
        Self { offset: placement.log_offset, stored_ms: placement.stored_ms, tag, mark }
    }
}

/// The log offset of a queue's first message. It tells the queue from one of the same name that was deleted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Birth(pub LogOffset);

impl Birth {
    /// No message lies at 0, because a log begins with an epoch entry.
    pub const UNBORN: Self = Self(LogOffset(0));
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Queue {
    pub birth: Birth,
    pub min: QueueOffset,
    pub max: QueueOffset,
    /// The newest pointers, which are in no file yet.
    #[serde(skip)]
    pub recent: Vec<Pointer>,
    /// The commit that last reported an arrival here, so that each reports a queue once.
    #[serde(skip)]
    pub announced: LogOffset,
}

impl Queue {
    pub fn starting_at(first: QueueOffset) -> Self {
        Self { birth: Birth::UNBORN, min: first, max: first, recent: Vec::new(), announced: LogOffset(0) }
    }

    pub fn range(&self) -> Range<QueueOffset> {
        self.min..self.max
    }

    /// The offset of the first of `recent`.
    pub fn first_recent(&self) -> QueueOffset {
        QueueOffset(self.max.0 - self.recent.len() as u64)
    }

    /// The pointers that must be looked up in files.
    pub fn filed(&self) -> Range<QueueOffset> {
        self.min..self.first_recent()
    }
}

/// Consecutive pointers of one queue, on their way to its files.
pub(crate) struct Run {
    pub birth: Birth,
    pub first: QueueOffset,
    pub pointers: Vec<Pointer>,
}
