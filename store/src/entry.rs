//! What the frames of the log mean.

use std::sync::Arc;

use gantry_protocol::record::Record;
use gantry_protocol::{EpochStart, LogOffset, QueueOffset};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::log::frame::{Frame, kind};
use crate::queue::{Birth, Mark, Pointer};
use crate::{Result, StoreError};

/// The decoded content of one frame.
pub(crate) enum Item<C> {
    Message { topic: Arc<str>, queue_id: u32, at: QueueOffset, pointer: Pointer },
    Epoch(EpochStart),
    Expiry(Box<Expiry>),
    Change(Box<C>),
}

impl<C> Item<C> {
    fn can_lie_at(&self, offset: LogOffset) -> bool {
        match self {
            Self::Message { pointer, .. } => pointer.offset == offset && Birth(offset) != Birth::UNBORN,
            Self::Epoch(start) => start.offset == offset,
            Self::Expiry(expiry) => expiry.start <= offset,
            Self::Change(_) => true,
        }
    }
}

/// Moves the start of the log. The master works out the queues' new minimums, so applying it needs no I/O.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Expiry {
    pub start: LogOffset,
    pub mins: Vec<(Birth, QueueOffset)>,
}

/// A frame that is in the log but not committed.
pub(crate) struct Pending<C> {
    /// Where its entry ends: it takes effect when the commit point gets there.
    pub entry_end: LogOffset,
    pub item: Item<C>,
}

/// Decodes entries, sharing one copy of the topic name among neighbouring messages.
#[derive(Default)]
pub(crate) struct Decoder {
    last_topic: Arc<str>,
}

impl Decoder {
    pub fn decode<C: DeserializeOwned>(
        &mut self,
        entry: &[Frame<'_>],
        out: &mut impl Extend<Pending<C>>,
    ) -> Result<()> {
        let Some(entry_end) = entry.last().map(Frame::end) else { return Ok(()) };
        for frame in entry {
            let item = match frame.kind {
                kind::MESSAGE => self.message(message_in(frame)?),
                kind::EPOCH => Item::Epoch(json_in(frame)?),
                kind::EXPIRY => Item::Expiry(json_in(frame)?),
                kind::CHANGE => Item::Change(json_in(frame)?),
                other => return Err(unknown(frame, format_args!("its kind is {other}"))),
            };
            if !item.can_lie_at(frame.offset) {
                return Err(unknown(frame, "it was written for another place in the log"));
            }
            out.extend([Pending { entry_end, item }]);
        }
        Ok(())
    }

    fn message<C>(&mut self, (record, pointer): (Record<'_>, Pointer)) -> Item<C> {
        if *self.last_topic != *record.topic {
            self.last_topic = record.topic.into();
        }
        let (topic, at) = (self.last_topic.clone(), record.placement.queue_offset);
        Item::Message { topic, queue_id: record.queue_id, at, pointer }
    }
}

pub(crate) fn record_in<'a>(frame: &Frame<'a>) -> Result<Record<'a>> {
    Record::read(&mut &*frame.payload).map_err(|error| unknown(frame, error))
}

pub(crate) fn message_in<'a>(frame: &Frame<'a>) -> Result<(Record<'a>, Pointer)> {
    let mut rest = frame.payload;
    let record = Record::read(&mut rest).map_err(|error| unknown(frame, error))?;
    Ok((record, Pointer::to(&record, Mark::decode(&mut rest))))
}

/// The record in a message's frame, without the mark that may follow it. Only its size is looked at.
pub(crate) fn record_bytes<'a>(frame: &Frame<'a>) -> Result<&'a [u8]> {
    let size = frame.payload.first_chunk().map_or(0, |size| u32::from_be_bytes(*size));
    let record = frame.payload.get(..size as usize).filter(|record| frame.kind == kind::MESSAGE && !record.is_empty());
    record.ok_or_else(|| unknown(frame, "it is not a message"))
}

fn json_in<T: DeserializeOwned>(frame: &Frame<'_>) -> Result<T> {
    serde_json::from_slice(frame.payload).map_err(|error| unknown(frame, error))
}

fn unknown(frame: &Frame<'_>, reason: impl ToString) -> StoreError {
    StoreError::UnknownEntry { offset: frame.offset, reason: reason.to_string() }
}
