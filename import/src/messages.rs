//! Copies the messages that consumers can read, each to the queue offset that it had.

use std::collections::BTreeMap;

use gantry_protocol::record::{Record, sys_flag};
use gantry_protocol::{LogOffset, QueueOffset};

use crate::apache::Source;
use crate::apache::log::Entry;
use crate::error::{ImportError, Result};
use crate::report::Report;
use crate::writer::Writer;

/// So many topics are named with what they leave behind, and the others are counted together.
const MOST_TOPICS: usize = 1000;

/// By topic and queue id, the offset of the next message.
pub type Ends = BTreeMap<String, BTreeMap<u32, QueueOffset>>;

pub struct Messages<'a> {
    source: &'a Source,
    /// Apache's queues have been told of every record before this.
    queued_to: LogOffset,
    /// It has each topic that is carried.
    ends: Ends,
    copied: u64,
    /// By topic.
    left: BTreeMap<String, u64>,
}

impl<'a> Messages<'a> {
    pub fn new(source: &'a Source, topics: impl IntoIterator<Item = String>, writer: &Writer) -> Result<Self> {
        let mut ends = Ends::new();
        for topic in topics {
            let queues = source.queues.0.get(&topic).into_iter().flatten();
            let starts: BTreeMap<_, _> = queues.map(|(&id, queue)| (id, queue.range.start)).collect();
            for (&queue_id, &first) in starts.iter().filter(|(_, first)| first.0 > 0) {
                writer.start_queue(&topic, queue_id, first)?;
            }
            ends.insert(topic, starts);
        }
        Ok(Self { source, queued_to: source.queues.log_end(), ends, copied: 0, left: BTreeMap::new() })
    }

    pub fn see(&mut self, Entry { record, bytes }: &Entry<'_>, writer: &mut Writer) -> Result<()> {
        let (topic, queue_id, at) = (record.topic, record.queue_id, record.placement.queue_offset);
        let is_readable = self.is_readable(record);
        let Some(queues) = self.ends.get_mut(topic).filter(|_| is_readable) else {
            self.leave(topic);
            return Ok(());
        };
        if !queues.contains_key(&queue_id) && at.0 > 0 {
            writer.start_queue(topic, queue_id, at)?;
        }
        let next = queues.entry(queue_id).or_insert(at);
        if at == *next {
            *next = at + 1;
            self.copied += 1;
            return writer.copy(bytes);
        }
        // Apache keeps the first of two records with one queue offset, too.
        if at < *next && self.source.queues.get(topic, queue_id).is_some() {
            self.leave(topic);
            return Ok(());
        }
        let reason = format!("queue {queue_id} of topic {topic} goes on at offset {at}, and not at {next}");
        Err(ImportError::Damaged(self.source.log.flaw_at(record.placement.log_offset, reason)))
    }

    /// A deleted topic leaves its records in the log, and a new one may have taken its name.
    fn is_readable(&self, record: &Record<'_>) -> bool {
        let queue = self.source.queues.get(record.topic, record.queue_id);
        let stage = record.sys_flag & sys_flag::TRANSACTION_MASK;
        record.placement.log_offset >= queue.map_or(self.queued_to, |queue| queue.log.start)
            && !matches!(stage, sys_flag::TRANSACTION_PREPARED | sys_flag::TRANSACTION_ROLLBACK)
    }

    fn leave(&mut self, topic: &str) {
        let is_named = self.left.len() < MOST_TOPICS || self.left.contains_key(topic);
        *self.left.entry(if is_named { topic } else { "other topics" }.to_owned()).or_default() += 1;
    }

    /// For each queue that had more messages than were copied: where the first of those lay, and how many they are.
    pub fn missing(&self) -> impl Iterator<Item = (LogOffset, String)> {
        let ends = self.ends.iter().flat_map(|(topic, ends)| ends.iter().map(move |(&id, &end)| (topic, id, end)));
        ends.filter_map(|(topic, id, end)| {
            let queue = self.source.queues.get(topic, id).filter(|queue| queue.range.end > end)?;
            let offset = queue.pointer(end).map_or(queue.log.start, |pointer| pointer.offset);
            Some((offset, format!("{} in queue {id} of {topic}", queue.range.end.since(end))))
        })
    }

    /// `is_known` says whether Apache has such a topic.
    pub fn finish(self, is_known: impl Fn(&str) -> bool, report: &mut Report) -> Ends {
        report.messages = self.copied;
        let (unfit, deleted): (Vec<_>, Vec<_>) =
            self.left.iter().partition(|(topic, _)| is_known(topic) && !self.ends.contains_key(*topic));
        let counted = |(topic, count): (&String, &u64)| format!("{count} of {topic}");
        report.leave_named("messages in topics that Gantry does not keep", unfit.into_iter().map(counted));
        report.leave_named(
            "records that no queue of Apache's holds, as after a topic is deleted",
            deleted.into_iter().map(counted),
        );
        self.ends
    }
}
