//! Apache's consume queues. Only they know where an expired queue ends, and which records a deleted topic has left.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;

use bytes::Buf;
use gantry_protocol::{LogOffset, QueueOffset};

use super::run::{Run, names_in};
use crate::error::Result;

const POINTER_BYTES: u64 = 20;
/// The size in the pointers that fill a file up to a queue's first.
const FILLER_SIZE: u32 = i32::MAX as u32;

pub struct Pointer {
    pub offset: LogOffset,
    pub size: u32,
    /// The hash of the tag, or the due time of a message with a delay level.
    pub code: i64,
}

pub struct Queue {
    /// The messages that the log still has.
    pub range: Range<QueueOffset>,
    /// Where in the log the first of them begins, and the last ends.
    pub log: Range<LogOffset>,
    files: Run,
}

/// By topic and queue id.
#[derive(Default)]
pub struct Queues(pub BTreeMap<String, BTreeMap<u32, Queue>>);

impl Queues {
    pub fn read(dir: &Path, log_start: LogOffset) -> Result<Self> {
        let mut queues = Self::default();
        for topic in names_in(dir)? {
            for queue_id in names_in(&dir.join(&topic))?.iter().filter_map(|name| name.parse::<u32>().ok()) {
                let files = Run::in_dirs(&[dir.join(&topic).join(queue_id.to_string())])?;
                if let Some(queue) = Queue::read(files, log_start)? {
                    queues.0.entry(topic.clone()).or_default().insert(queue_id, queue);
                }
            }
        }
        Ok(queues)
    }

    pub fn get(&self, topic: &str, queue_id: u32) -> Option<&Queue> {
        self.0.get(topic)?.get(&queue_id)
    }

    /// The log reached at least this far. What lies beyond was written just before a crash, if anything does.
    pub fn log_end(&self) -> LogOffset {
        self.0.values().flat_map(BTreeMap::values).map(|queue| queue.log.end).max().unwrap_or_default()
    }
}

impl Queue {
    /// `None` if it never had a message.
    fn read(files: Run, log_start: LogOffset) -> Result<Option<Self>> {
        let all = QueueOffset(files.start() / POINTER_BYTES)..QueueOffset(files.end() / POINTER_BYTES);
        let mut queue = Self { range: all.clone(), log: log_start..log_start, files };
        let end = queue.first_where(all.clone(), |pointer| pointer.size == 0)?;
        let is_retained = |pointer: &Pointer| pointer.size != FILLER_SIZE && pointer.offset >= log_start;
        queue.range = queue.first_where(all.start..end, is_retained)?..end;
        if !queue.range.is_empty() {
            let last = queue.pointer(QueueOffset(end.0 - 1))?;
            queue.log = queue.pointer(queue.range.start)?.offset..last.offset + last.size.into();
        }
        Ok((end > QueueOffset(0)).then_some(queue))
    }

    pub fn pointer(&self, at: QueueOffset) -> Result<Pointer> {
        let mut bytes = [0; POINTER_BYTES as usize];
        self.files.read_at(at.0 * POINTER_BYTES, &mut bytes)?;
        let mut bytes = &bytes[..];
        Ok(Pointer { offset: LogOffset(bytes.get_u64()), size: bytes.get_u32(), code: bytes.get_i64() })
    }

    fn first_where(&self, mut range: Range<QueueOffset>, reached: impl Fn(&Pointer) -> bool) -> Result<QueueOffset> {
        while !range.is_empty() {
            let middle = range.start + range.end.since(range.start) / 2;
            if reached(&self.pointer(middle)?) {
                range.end = middle;
            } else {
                range.start = middle + 1;
            }
        }
        Ok(range.start)
    }
}
