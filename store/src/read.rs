//! Reads of committed messages.

use std::collections::HashMap;
use std::ops::{ControlFlow, Range};

use gantry_protocol::record::Record;
use gantry_protocol::{LogOffset, QueueOffset};

use crate::entry;
use crate::queue::{Birth, Pointer};
use crate::state::Machine;
use crate::{Result, Store, StoreError};

/// A filtered read gives up after this many messages, so that one request does bounded work.
const MAX_SCANNED: u64 = 4096;
/// The same for the bytes of the records that it has to look into.
const MAX_EXAMINED_BYTES: usize = 4 << 20;

/// Chooses messages. Its methods must make no call to the store.
pub trait Filter {
    /// `false` spares reading the log.
    fn may_match(&self, pointer: &Pointer) -> bool;

    /// Whether [`Self::matches`] has to be asked too.
    fn needs_records(&self) -> bool;

    fn matches(&self, record: &Record<'_>) -> bool;
}

#[derive(Clone, Copy)]
pub struct ReadRequest<'a> {
    pub topic: &'a str,
    pub queue_id: u32,
    pub from: QueueOffset,
    pub max_count: usize,
    /// The first message is returned even if it is larger.
    pub max_bytes: usize,
    /// `None` matches every message.
    pub filter: Option<&'a dyn Filter>,
}

#[derive(Debug, Default)]
pub struct Batch {
    /// What the queue held. If the read began outside this range, nothing was read.
    pub range: Range<QueueOffset>,
    /// Where the next read should begin.
    pub next: QueueOffset,
    pub count: usize,
    /// Where in the log the last of the records lies.
    pub last: Option<LogOffset>,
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
        let most = if request.filter.is_some_and(Filter::needs_records) { usize::MAX } else { request.max_count };
        selection.picks.reserve(pointers.len().min(request.max_count));
        for pointer in pointers.iter().take(MAX_SCANNED as usize) {
            if request.filter.is_none_or(|filter| filter.may_match(pointer)) {
                if selection.picks.len() == most {
                    break;
                }
                selection.picks.push((selection.next, pointer.offset));
            }
            selection.next = selection.next + 1;
        }
        selection
    }

    /// Where the first `count` lie in the log.
    fn offsets(&self, count: usize) -> Vec<LogOffset> {
        self.picks.iter().take(count).map(|&(_, offset)| offset).collect()
    }
}

impl ReadRequest<'_> {
    fn pointers_wanted(&self) -> u64 {
        if self.filter.is_some() { MAX_SCANNED } else { MAX_SCANNED.min(self.max_count as u64) }
    }
}

impl<M: Machine> Store<M> {
    /// The offsets of a queue's messages. A queue that never had one is empty at 0.
    pub fn queue_range(&self, topic: &str, queue_id: u32) -> Range<QueueOffset> {
        self.state.read().queue(topic, queue_id).map(|queue| queue.range()).unwrap_or_default()
    }

    /// The offsets of each of a topic's queues that has had a message.
    pub fn queue_ranges(&self, topic: &str) -> Vec<(u32, Range<QueueOffset>)> {
        self.state.read().queues.get(topic).into_iter().flatten().map(|(&id, queue)| (id, queue.range())).collect()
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
        let selection = self.select_from_memory(request).or_else(|| self.select_from_cached_files(request))?;
        self.log.are_cached(&selection.offsets(usize::MAX)).then(|| self.gather(selection, request))
    }

    /// Reads the matching messages from one place in a queue. It may wait for the disk.
    ///
    /// A damaged message ends the batch, and fails the read that begins with it.
    pub fn read(&self, request: &ReadRequest<'_>) -> Result<Batch> {
        let (range, pointers) =
            self.pointers(request.topic, request.queue_id, request.from, request.pointers_wanted())?;
        let selection = Selection::new(range, &pointers, request);
        self.log.prefetch(&selection.offsets(request.max_count));
        self.gather(selection, request)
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

    /// It may wait for the disk.
    pub fn pointer(&self, topic: &str, queue_id: u32, at: QueueOffset) -> Result<Option<Pointer>> {
        Ok(self.pointers(topic, queue_id, at, 1)?.1.pop())
    }

    pub(crate) fn pointer_in_memory(&self, topic: &str, queue_id: u32, at: QueueOffset) -> Option<Pointer> {
        let state = self.state.read();
        let queue = state.queue(topic, queue_id)?;
        queue.recent.get(at.0.checked_sub(queue.first_recent().0)? as usize).copied()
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

    fn select_from_cached_files(&self, request: &ReadRequest<'_>) -> Option<Selection> {
        let read = |birth, filed| self.queue_files.read_if_cached(birth, filed).ok_or(());
        let (range, pointers) =
            self.find_pointers(request.topic, request.queue_id, request.from, request.pointers_wanted(), read).ok()?;
        Some(Selection::new(range, &pointers, request))
    }

    /// Up to `count` pointers, with the queue's range. Damaged queue files are rebuilt on the way, and it may wait
    /// for the disk.
    pub fn pointers(&self, topic: &str, queue_id: u32, from: QueueOffset, count: u64) -> Result<Pointers> {
        let attempt =
            || self.find_pointers(topic, queue_id, from, count, |birth, filed| self.queue_files.read(birth, filed));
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

    fn find_pointers<E>(
        &self,
        topic: &str,
        queue_id: u32,
        from: QueueOffset,
        count: u64,
        read_files: impl FnOnce(Birth, Range<QueueOffset>) -> Result<Vec<Pointer>, E>,
    ) -> Result<Pointers, E> {
        let state = self.state.read();
        let Some(queue) = state.queue(topic, queue_id) else { return Ok(Pointers::default()) };
        let (birth, range, first_recent) = (queue.birth, queue.range(), queue.first_recent());
        if !range.contains(&from) {
            return Ok((range, Vec::new()));
        }
        let until = range.end.min(from + count);
        let recent = queue.recent[from.since(first_recent) as usize..until.since(first_recent) as usize].to_vec();
        drop(state);
        let mut pointers = read_files(birth, from..until.min(first_recent))?;
        pointers.extend(recent);
        Ok((range, pointers))
    }

    fn gather(&self, selection: Selection, request: &ReadRequest<'_>) -> Result<Batch> {
        let Selection { range, picks, next } = selection;
        let examiner = request.filter.filter(|filter| filter.needs_records());
        let (mut batch, mut passed, mut examined) = (Batch { range, ..Batch::default() }, 0, 0);
        let mut decoded = Ok(());
        let read = self.log.read_frames(picks.iter().map(|&(_, offset)| offset), |frame| {
            let record = match entry::record_bytes(&frame) {
                Ok(record) => record,
                Err(error) => {
                    decoded = Err(error);
                    return ControlFlow::Break(());
                }
            };
            examined += record.len();
            if examiner.is_none_or(|filter| Record::read(&mut &*record).is_ok_and(|record| filter.matches(&record))) {
                if batch.count == 0 {
                    batch.records.reserve(request.max_bytes.min(record.len() * picks.len().min(request.max_count)));
                } else if batch.records.len() + record.len() > request.max_bytes {
                    return ControlFlow::Break(());
                }
                batch.records.extend_from_slice(record);
                (batch.count, batch.last) = (batch.count + 1, Some(frame.offset));
            }
            passed += 1;
            let enough = batch.count == request.max_count || examiner.is_some() && examined >= MAX_EXAMINED_BYTES;
            if enough { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        match (read.and(decoded), picks.first()) {
            (Err(error), Some(&(_, offset))) if passed == 0 => Err(self.unless_expired(offset, error)),
            _ => Ok(Batch { next: picks.get(passed).map_or(next, |&(at, _)| at), ..batch }),
        }
    }
}

pub type Pointers = (Range<QueueOffset>, Vec<Pointer>);
