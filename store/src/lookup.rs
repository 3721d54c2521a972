//! Finding single messages, by log offset or by key. All of it may wait for the disk.
//!
//! Keys cost a send nothing: the log is indexed in the background, a stretch at a time, and a query reads what is not
//! indexed yet.

use std::collections::VecDeque;
use std::ops::{ControlFlow, Range, RangeInclusive};

use gantry_protocol::record::Record;
use gantry_protocol::{LogOffset, property};

use crate::index::{KeyHash, Part};
use crate::log::frame::kind;
use crate::state::Machine;
use crate::{Result, Store, StoreError, entry};

const PART_BYTES: u64 = if cfg!(test) { 1000 } else { 32 << 20 };
/// A part ends early once it has this many keys, which is checked after each step.
const PART_ROWS: usize = 1 << 20;
const STEP_BYTES: u64 = if cfg!(test) { 300 } else { 1 << 20 };
/// A query would rather fail than read more of the log than this.
const MAX_UNINDEXED_BYTES: u64 = 4 << 30;

/// A copy of one message's record, known to be well-formed.
#[derive(Clone, Debug)]
pub struct Stored(Vec<u8>);

impl Stored {
    pub fn record(&self) -> Record<'_> {
        Record::read(&mut &self.0[..]).expect("it was read once before it was copied")
    }

    pub fn size(&self) -> usize {
        self.0.len()
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.0
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyKind {
    /// One of a message's keys, or its unique key.
    Key,
    Tag,
}

#[derive(Clone, Debug)]
pub struct KeyQuery {
    pub topic: String,
    pub kind: KeyKind,
    pub key: String,
    pub stored_ms: RangeInclusive<i64>,
    pub max_count: usize,
    /// The newest message is returned even if it is larger.
    pub max_bytes: usize,
}

impl KeyQuery {
    fn matches(&self, record: &Record<'_>) -> bool {
        record.topic == self.topic
            && self.stored_ms.contains(&record.placement.stored_ms)
            && keys(record).any(|key| key == (self.kind, self.key.as_bytes()))
    }
}

fn keys<'a>(record: &Record<'a>) -> impl Iterator<Item = (KeyKind, &'a [u8])> {
    let lists = property::properties(record.properties).filter_map(|(name, value)| match name {
        _ if name == property::KEYS.as_bytes() || name == property::UNIQUE_KEY.as_bytes() => {
            Some((KeyKind::Key, value))
        }
        _ => (name == property::TAGS.as_bytes()).then_some((KeyKind::Tag, value)),
    });
    let split = |(kind, list): (KeyKind, &'a [u8])| {
        list.split(move |&byte| kind == KeyKind::Key && byte == b' ').map(move |key| (kind, key))
    };
    lists.flat_map(split).filter(|(_, key)| !key.is_empty())
}

impl<M: Machine> Store<M> {
    /// The message that a pointer names.
    pub fn message(&self, offset: LogOffset) -> Result<Stored> {
        let stored = self.copy_record(offset).map_err(|error| self.unless_expired(offset, error))?;
        stored.ok_or_else(|| StoreError::UnknownEntry { offset, reason: "it is not a message".into() })
    }

    /// The message at an offset that a client has quoted, if one of a queue's messages really begins there.
    pub fn quoted_message(&self, offset: LogOffset) -> Result<Option<Stored>> {
        let extent = self.extent();
        let held = (extent.start..extent.committed).contains(&offset);
        let Some(stored) = held.then(|| self.copy_record(offset).ok().flatten()).flatten() else { return Ok(None) };
        // A body can hold what looks like a frame, but no queue points there.
        let record = stored.record();
        let pointer = self.pointer(record.topic, record.queue_id, record.placement.queue_offset)?;
        Ok(pointer.is_some_and(|pointer| pointer.offset == offset).then_some(stored))
    }

    /// Finds most of the newest messages without waiting for the disk. `None` proves nothing.
    pub fn quoted_message_if_hot(&self, offset: LogOffset) -> Option<Stored> {
        let stored = (!self.log.is_cold(offset)).then(|| self.copy_record(offset).ok()?).flatten()?;
        let record = stored.record();
        (self.pointer_in_memory(record.topic, record.queue_id, record.placement.queue_offset)?.offset == offset)
            .then_some(stored)
    }

    /// When the oldest message in the log was stored.
    pub fn earliest_stored_ms(&self) -> Result<Option<i64>> {
        let (extent, mut earliest) = (self.extent(), None);
        let first_message =
            self.state.read().all_queues().map(|(_, _, queue)| queue.birth.0).filter(|&at| at > LogOffset(0)).min();
        let mut from = first_message.unwrap_or(extent.committed).max(extent.start);
        while earliest.is_none() && from < extent.committed {
            from =
                self.each_record(from..from + 1, |record| earliest = earliest.or(Some(record.placement.stored_ms)))?;
        }
        Ok(earliest)
    }

    /// The newest messages that match, oldest first.
    pub fn find_by_key(&self, query: &KeyQuery) -> Result<Vec<Stored>> {
        let extent = self.extent();
        let stretches = stretches(self.index.parts(self.volume(), extent.start)?, extent.start..extent.committed);
        let unindexed = stretches.iter().filter(|(_, part)| part.is_none()).map(|(log, _)| log.end.since(log.start));
        if let bytes @ MAX_UNINDEXED_BYTES.. = unindexed.sum() {
            return Err(StoreError::IndexBehind { bytes });
        }
        let (mut found, mut bytes) = (Vec::new(), 0);
        'search: for (log, part) in stretches.into_iter().rev() {
            for offset in self.candidates(log, part, query)?.into_iter().rev() {
                let Some(stored) = self.quoted_message(offset)?.filter(|it| query.matches(&it.record())) else {
                    continue;
                };
                bytes += stored.size();
                if bytes > query.max_bytes && !found.is_empty() {
                    break 'search;
                }
                found.push(stored);
                if found.len() >= query.max_count {
                    break 'search;
                }
            }
        }
        found.reverse();
        Ok(found)
    }

    /// Indexes one more stretch of the log, and says whether there was one. It also deletes expired index files.
    pub fn index_keys(&self) -> Result<bool> {
        // What a snapshot covers is never cut, only wiped with the whole volume.
        let (volume, settled) = {
            let saved = self.saved.lock();
            (self.volume(), saved.applied)
        };
        let start = self.extent().start;
        let parts = self.index.parts(volume, start)?;
        self.index.keep_only(&parts)?;
        let is_due = |log: &Range<LogOffset>| log.end < settled || log.end.since(log.start) >= PART_BYTES;
        let next = stretches(parts, start..settled).into_iter().find(|(log, part)| part.is_none() && is_due(log));
        let Some((log, _)) = next else { return Ok(false) };

        let (mut rows, mut end, mut earliest, mut latest) = (Vec::new(), log.start, i64::MAX, i64::MIN);
        while end < log.end && end.since(log.start) < PART_BYTES && rows.len() < PART_ROWS {
            end = self.each_record(end..log.end.min(end + STEP_BYTES), |record| {
                let distance = record.placement.log_offset.since(log.start) as u32;
                (earliest, latest) = (earliest.min(record.placement.stored_ms), latest.max(record.placement.stored_ms));
                rows.extend(keys(record).map(|(kind, key)| (KeyHash::of(record.topic, kind, key), distance)));
            })?;
        }
        self.index.write(&Part { volume, log: log.start..end, stored_ms: earliest..=latest }, rows).map(|()| true)
    }

    /// Oldest first.
    fn candidates(&self, log: Range<LogOffset>, part: Option<Part>, query: &KeyQuery) -> Result<Vec<LogOffset>> {
        if let Some(part) = part {
            if part.stored_ms.end() < query.stored_ms.start() || query.stored_ms.end() < part.stored_ms.start() {
                return Ok(Vec::new());
            }
            if let Some(mut offsets) =
                self.index.find(&part, KeyHash::of(&query.topic, query.kind, query.key.as_bytes()))?
            {
                offsets.dedup();
                return Ok(offsets);
            }
        }
        let mut newest = VecDeque::new();
        self.each_record(log, |record| {
            if query.matches(record) {
                newest.push_back(record.placement.log_offset);
                newest.drain(..newest.len().saturating_sub(query.max_count));
            }
        })?;
        Ok(newest.into())
    }

    /// Visits the messages of the entries that begin in `log`, and returns where the last of those ends.
    ///
    /// The rest of a segment that is damaged or has just expired is passed over.
    fn each_record(&self, log: Range<LogOffset>, mut visit: impl FnMut(&Record<'_>)) -> Result<LogOffset> {
        let mut end = log.start;
        while end < log.end {
            let scanned = self.log.scan(end, log.end, |frames| {
                for frame in frames {
                    if frame.kind == kind::MESSAGE {
                        visit(&entry::record_in(frame)?);
                    }
                    end = frame.end();
                }
                Ok(())
            });
            match (scanned, self.log.next_segment_base(end)) {
                (Ok(()), _) if end >= log.end => {}
                (Ok(()), _) => return Err(self.log.missing(end)),
                (Err(damage @ StoreError::Damaged { .. }), Some(next)) => {
                    tracing::warn!("keys are not found in the rest of a segment: {}", self.unless_expired(end, damage));
                    end = next;
                }
                (Err(error), _) => return Err(self.unless_expired(end, error)),
            }
        }
        Ok(end)
    }

    fn copy_record(&self, offset: LogOffset) -> Result<Option<Stored>> {
        let mut stored = None;
        self.log.read_frames([offset], |frame| {
            let record = entry::record_bytes(&frame).ok().filter(|_| entry::message_in(&frame).is_ok());
            stored = record.map(|record| Stored(record.to_vec()));
            ControlFlow::Break(())
        })?;
        Ok(stored)
    }
}

/// Divides `log` into the stretches that have a part and those that have none.
fn stretches(parts: Vec<Part>, log: Range<LogOffset>) -> Vec<(Range<LogOffset>, Option<Part>)> {
    let (mut stretches, mut reached) = (Vec::new(), log.start);
    for part in parts {
        stretches.push((reached..part.log.start, None));
        let covered = reached.max(part.log.start)..part.log.end;
        reached = reached.max(part.log.end);
        stretches.push((covered, Some(part)));
    }
    stretches.push((reached..log.end, None));
    stretches.retain(|(log, _)| !log.is_empty());
    stretches
}
