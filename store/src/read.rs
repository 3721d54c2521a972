//! Reads of committed messages.

use std::collections::HashMap;
use std::ops::{ControlFlow, Range};

use gantry_protocol::{LogOffset, QueueOffset};

use crate::queue::{Birth, Pointer, TagHash};
use crate::state::Machine;
use crate::{Result, Store, StoreError};

/// A filtered read gives up after this many messages, so that one request does bounded work.
const MAX_SCANNED: u64 = 4096;

#[derive(Clone, Copy, Debug)]
pub struct ReadRequest<'a> {
    pub topic: &'a str,
    pub queue_id: u32,
    pub from: QueueOffset,
    pub max_count: usize,
    /// The first message is returned even if it is larger.
    pub max_bytes: usize,
    /// `None` matches every message.
    pub tags: Option<&'a [TagHash]>,
}

#[derive(Debug, Default)]
pub struct Batch {
    /// What the queue held. If the read began outside this range, nothing was read.
    pub range: Range<QueueOffset>,
    /// Where the next read should begin.
    pub next: QueueOffset,
    pub count: usize,
    /// Message records, as a pull returns them.
    pub records: Vec<u8>,
}

/// The messages that a read will return, if they fit.
struct Selection {
    range: Range<QueueOffset>,
    picks: Vec<(QueueOffset, LogOffset)>,
    next: QueueOffset,
}

impl Selection {
    fn new(range: Range<QueueOffset>, pointers: &[Pointer], request: &ReadRequest<'_>) -> Self {
        let mut selection = Self { range, picks: Vec::new(), next: request.from };
        for pointer in pointers.iter().take(MAX_SCANNED as usize) {
            if request.tags.is_none_or(|tags| tags.contains(&pointer.tag)) {
                if selection.picks.len() == request.max_count {
                    break;
                }
                selection.picks.push((selection.next, pointer.offset));
            }
            selection.next = selection.next + 1;
        }
        selection
    }
}

impl<M: Machine> Store<M> {
    /// The offsets of a queue's messages. A queue that never had one is empty at 0.
    pub fn queue_range(&self, topic: &str, queue_id: u32) -> Range<QueueOffset> {
        self.state.read().queue(topic, queue_id).map(|queue| queue.range()).unwrap_or_default()
    }

    /// Where every queue that has had a message ends, by topic and queue id.
    pub fn queue_ends(&self) -> HashMap<(String, u32), QueueOffset> {
        self.state.read().all_queues().map(|(topic, id, queue)| ((topic.to_string(), id), queue.range().end)).collect()
    }

    /// The log offset of the first message that a queue ever had.
    pub fn queue_birth(&self, topic: &str, queue_id: u32) -> Option<LogOffset> {
        let birth = self.state.read().queue(topic, queue_id)?.birth;
        (birth != Birth::UNBORN).then_some(birth.0)
    }

    /// Like [`Self::read`], but `None` instead of waiting for the disk.
    pub fn read_if_hot(&self, request: &ReadRequest<'_>) -> Option<Result<Batch>> {
        let selection = self.select_from_memory(request)?;
        let cold = selection.picks.first().is_some_and(|&(_, offset)| self.log.is_cold(offset));
        (!cold).then(|| self.gather(selection, request.max_bytes))
    }

    /// Reads the matching messages from one place in a queue. It may wait for the disk.
    ///
    /// A damaged message ends the batch, and fails the read that begins with it.
    pub fn read(&self, request: &ReadRequest<'_>) -> Result<Batch> {
        let wanted = if request.tags.is_some() { MAX_SCANNED } else { MAX_SCANNED.min(request.max_count as u64) };
        let (range, pointers) = self.pointers(request.topic, request.queue_id, request.from, wanted)?;
        self.gather(Selection::new(range, &pointers, request), request.max_bytes)
    }

    /// When the message at `at` was stored, if the queue holds it. It may wait for the disk.
    pub fn stored_ms(&self, topic: &str, queue_id: u32, at: QueueOffset) -> Result<Option<i64>> {
        Ok(self.pointer(topic, queue_id, at)?.map(|pointer| pointer.stored_ms))
    }

    /// The first message stored at or after a time, or the queue's end. It may wait for the disk.
    pub fn first_stored_from(&self, topic: &str, queue_id: u32, time_ms: i64) -> Result<QueueOffset> {
        self.first_where(topic, queue_id, |pointer| pointer.stored_ms >= time_ms)
    }

    /// Binary search: `reached` must hold for every pointer after the first for which it holds.
    pub(crate) fn first_where(
        &self,
        topic: &str,
        queue_id: u32,
        reached: impl Fn(Pointer) -> bool,
    ) -> Result<QueueOffset> {
        let Range { start: mut low, end: mut high } = self.queue_range(topic, queue_id);
        while low < high {
            let middle = low + high.since(low) / 2;
            if self.pointer(topic, queue_id, middle)?.is_some_and(&reached) {
                high = middle;
            } else {
                low = middle + 1;
            }
        }
        Ok(low)
    }

    pub(crate) fn pointer(&self, topic: &str, queue_id: u32, at: QueueOffset) -> Result<Option<Pointer>> {
        Ok(self.pointers(topic, queue_id, at, 1)?.1.pop())
    }

    fn select_from_memory(&self, request: &ReadRequest<'_>) -> Option<Selection> {
        let state = self.state.read();
        match state.queue(request.topic, request.queue_id) {
            Some(queue) if queue.filed().contains(&request.from) => None,
            Some(queue) if queue.range().contains(&request.from) => {
                let recent = &queue.recent[request.from.since(queue.first_recent()) as usize..];
                Some(Selection::new(queue.range(), recent, request))
            }
            queue => Some(Selection::new(queue.map(|queue| queue.range()).unwrap_or_default(), &[], request)),
        }
    }

    /// Up to `count` pointers, with the queue's range. Damaged queue files are rebuilt on the way.
    fn pointers(&self, topic: &str, queue_id: u32, from: QueueOffset, count: u64) -> Result<Pointers> {
        let attempt = || self.try_pointers(topic, queue_id, from, count);
        let is_damaged = |result: &Result<_>| matches!(result, Err(StoreError::DamagedFile { .. }));
        let result = attempt();
        if !is_damaged(&result) {
            return result;
        }
        let saved = self.saved.lock();
        // Another reader may have rebuilt the file, or it may just have expired.
        match attempt() {
            Err(damage @ StoreError::DamagedFile { .. }) => tracing::warn!("{damage}"),
            result => return result,
        }
        self.rebuild_queues(&saved, Some((topic, queue_id))).inspect_err(|error| self.suspect(error))?;
        attempt()
    }

    fn try_pointers(&self, topic: &str, queue_id: u32, from: QueueOffset, count: u64) -> Result<Pointers> {
        let state = self.state.read();
        let Some(queue) = state.queue(topic, queue_id) else { return Ok(Pointers::default()) };
        let (birth, range, first_recent) = (queue.birth, queue.range(), queue.first_recent());
        if !range.contains(&from) {
            return Ok((range, Vec::new()));
        }
        let until = range.end.min(from + count);
        let recent = queue.recent[from.since(first_recent) as usize..until.since(first_recent) as usize].to_vec();
        drop(state);
        let mut pointers = self.queue_files.read(birth, from..until.min(first_recent))?;
        pointers.extend(recent);
        Ok((range, pointers))
    }

    fn gather(&self, selection: Selection, max_bytes: usize) -> Result<Batch> {
        let Selection { range, picks, next } = selection;
        let (mut records, mut count) = (Vec::new(), 0);
        let read = self.log.read_frames(picks.iter().map(|&(_, offset)| offset), |frame| {
            if count == 0 {
                records.reserve(max_bytes.min(frame.payload.len() * picks.len()));
            } else if records.len() + frame.payload.len() > max_bytes {
                return ControlFlow::Break(());
            }
            records.extend_from_slice(frame.payload);
            count += 1;
            ControlFlow::Continue(())
        });
        match (read, picks.first()) {
            (Err(error), Some(&(_, offset))) if count == 0 => Err(self.unless_expired(offset, error)),
            _ => Ok(Batch { range, next: picks.get(count).map_or(next, |&(at, _)| at), count, records }),
        }
    }
}

type Pointers = (Range<QueueOffset>, Vec<Pointer>);
