//! Background work. All of it waits for the disk.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::SystemTime;

use gantry_protocol::{Epoch, LogOffset, QueueOffset};

use crate::entry::{self, Expiry, Item};
use crate::log::frame::kind;
use crate::queue::{Birth, ByQueue, Run};
use crate::state::{Machine, State};
use crate::{Result, RetentionPolicy, Saved, Store, snapshot};

/// About 2 MiB of pointers.
const FLUSH_POINTERS: usize = 1 << 16;
/// A flush opens a file for each busy queue, so with many of those it waits for more.
const FLUSH_POINTERS_PER_QUEUE: usize = 48;
const MAX_FLUSH_POINTERS: usize = 1 << 19;
/// A start after a crash replays what no snapshot covers.
const REPLAY_BYTES: u64 = 512 << 20;

impl<M: Machine> Store<M> {
    /// Whether enough pointers are in memory that [`Self::flush_queues`] should run now.
    pub fn wants_flush(&self) -> bool {
        let wanted = self.busy_queues.load(Ordering::Relaxed) * FLUSH_POINTERS_PER_QUEUE;
        self.state.read().recent_pointers >= wanted.clamp(FLUSH_POINTERS, MAX_FLUSH_POINTERS)
    }

    /// Whether the log has grown so much since the last [`Self::snapshot`] that the next should not wait.
    pub fn wants_snapshot(&self) -> bool {
        let applied = self.saved.lock().applied;
        self.extent().committed.since(applied) > REPLAY_BYTES
    }

    /// Moves the queues' newest pointers from memory to their files. A snapshot does that too.
    pub fn flush_queues(&self) -> Result<()> {
        let _one_writer = self.saved.lock();
        let runs = recent_runs(&self.state.read());
        self.file_runs(runs)
    }

    /// Saves the committed state if it has changed, so that a start need not replay the log before it.
    pub fn snapshot(&self) -> Result<()> {
        let mut saved = self.saved.lock();
        if self.is_seeding() {
            return Ok(());
        }
        let volume = self.volume();
        let (bytes, runs, now_saved) = {
            let state = self.state.read();
            if saved.intact && saved.applied == state.applied {
                return Ok(());
            }
            let now_saved = Saved { start: state.start, applied: state.applied, intact: true };
            (snapshot::encode(volume, &state)?, recent_runs(&state), now_saved)
        };
        self.file_runs(runs)?;
        self.queue_files.sync()?;
        self.sync_log_and_checkpoint()?;
        snapshot::write(&self.root, &bytes)?;
        *saved = now_saved;
        Ok(())
    }

    /// Deletes the files that committed entries have made useless.
    ///
    /// It needs no new snapshot, for which a full disk may have no room.
    pub fn delete_expired_files(&self) -> Result<()> {
        let saved = self.saved.lock();
        let (start, mins) = {
            let mut state = self.state.write();
            if !std::mem::take(&mut state.has_garbage) {
                return Ok(());
            }
            // What the snapshot does not cover yet must wait for the next round.
            state.has_garbage = saved.applied < state.start;
            let mins: HashMap<_, _> = state.all_queues().map(|(_, _, queue)| (queue.birth, queue.min)).collect();
            (state.start, mins)
        };
        let deleted = self.sync_log_and_checkpoint().and_then(|()| {
            self.log.delete_before(start.min(saved.applied))?;
            self.queue_files.delete_unused(|birth| mins.get(&birth).copied())
        });
        deleted.inspect_err(|_| self.state.write().has_garbage = true)
    }

    /// Where the log may start by `policy`, if that is later than it does.
    ///
    /// `first_unconsumed` names the first message of a queue that some consumer may still want.
    pub fn expirable(
        &self,
        policy: &RetentionPolicy,
        now: SystemTime,
        first_unconsumed: impl Fn(&M, &str, u32) -> QueueOffset,
    ) -> Result<Option<LogOffset>> {
        let extent = self.extent();
        let mut segments = self.log.sealed_segments()?;
        let mut space = self.root.space()?;
        // Segments that have expired but are not deleted yet must not cost their successors' place.
        space.free += segments.iter().filter(|old| old.end <= extent.start).map(|old| old.bytes).sum::<u64>();
        segments.retain(|segment| extent.start < segment.end && segment.end <= extent.committed);
        let limits = policy.limits(&segments, extent.end.since(extent.start), space, now);
        let unconsumed =
            if limits.by_size > limits.by_age { self.oldest_unconsumed(first_unconsumed)? } else { extent.end };
        let start = limits.start(&segments, if policy.delete_unconsumed { extent.end } else { unconsumed });
        if start <= extent.start {
            return Ok(None);
        }
        if start > unconsumed.max(limits.by_age) {
            tracing::warn!(%start, "over a size limit: deleting messages that were not consumed, as configured");
        }
        Ok(Some(start))
    }

    /// On the master: appends an entry that expires the segments before the one that holds `keep`. Returns the log's
    /// new end if there are any.
    pub fn expire(&self, epoch: Epoch, keep: LogOffset) -> Result<Option<LogOffset>> {
        let Some(start) = self.log.segment_base(keep).filter(|&base| base > self.extent().start) else {
            return Ok(None);
        };
        let mut mins = Vec::new();
        for (topic, queue_id, birth, range) in self.queues_born_before(start) {
            let min = self.first_where(&topic, queue_id, |pointer| pointer.offset >= start)?;
            if min > range.start {
                mins.push((birth, min));
            }
        }
        let expiry = Box::new(Expiry { start, mins });
        self.append_as_master(epoch, kind::EXPIRY, &serde_json::to_vec(&expiry)?, Item::Expiry(expiry)).map(Some)
    }

    /// Rebuilds from the log the queues whose files are missing or short, and the one that is known to be damaged.
    pub(crate) fn rebuild_queues(&self, _held: &Saved, damaged: Option<(&str, u32)>) -> Result<()> {
        let filed: Vec<_> = self
            .state
            .read()
            .all_queues()
            .map(|(topic, id, queue)| (topic.clone(), id, queue.birth, queue.filed()))
            .collect();
        let mut lost: ByQueue<(Run, Range<QueueOffset>)> = ByQueue::default();
        for (topic, queue_id, birth, range) in filed {
            if damaged == Some((&topic, queue_id)) || !self.queue_files.cover(birth, range.clone())? {
                let run = Run { birth, first: range.start, pointers: Vec::new() };
                lost.entry(topic).or_default().insert(queue_id, (run, range));
            }
        }
        if lost.is_empty() {
            return Ok(());
        }
        tracing::info!(topics = lost.len(), "rebuilding consume queues from the log");
        let extent = self.extent();
        let mut buffered = 0;
        self.log.scan(extent.start, extent.committed, |entry| {
            for frame in entry.iter().filter(|frame| frame.kind == kind::MESSAGE) {
                let (record, pointer) = entry::message_in(frame)?;
                if let Some((run, range)) =
                    lost.get_mut(record.topic).and_then(|queues| queues.get_mut(&record.queue_id))
                    && frame.offset >= run.birth.0
                    && range.contains(&record.placement.queue_offset)
                {
                    run.pointers.push(pointer);
                    buffered += 1;
                }
            }
            if buffered >= FLUSH_POINTERS {
                buffered = 0;
                self.write_rebuilt(&mut lost)?;
            }
            Ok(())
        })?;
        self.write_rebuilt(&mut lost)?;
        self.queue_files.sync()
    }

    fn write_rebuilt(&self, lost: &mut ByQueue<(Run, Range<QueueOffset>)>) -> Result<()> {
        for (run, _) in lost.values_mut().flat_map(|queues| queues.values_mut()) {
            self.queue_files.write([&*run])?;
            run.first = run.first + std::mem::take(&mut run.pointers).len() as u64;
        }
        Ok(())
    }

    fn file_runs(&self, runs: Vec<Run>) -> Result<()> {
        self.busy_queues.store(runs.len(), Ordering::Relaxed);
        self.queue_files.write(&runs)?;
        let counts: HashMap<_, _> = runs.iter().map(|run| (run.birth, run.pointers.len())).collect();
        let mut state = self.state.write();
        let mut filed = 0;
        for queue in state.all_queues_mut() {
            if let Some(&count) = counts.get(&queue.birth) {
                queue.recent = queue.recent.split_off(count);
                filed += count;
            }
        }
        state.recent_pointers -= filed;
        Ok(())
    }

    fn sync_log_and_checkpoint(&self) -> Result<()> {
        self.sync()?;
        self.checkpoint.lock().sync()
    }

    fn oldest_unconsumed(&self, first_unconsumed: impl Fn(&M, &str, u32) -> QueueOffset) -> Result<LogOffset> {
        let mut oldest = self.log.end();
        for (topic, queue_id, _, range) in self.queues_born_before(oldest) {
            let at = first_unconsumed(&self.machine(), &topic, queue_id).max(range.start);
            if let Some(pointer) = self.pointer(&topic, queue_id, at)? {
                oldest = oldest.min(pointer.offset);
            }
        }
        Ok(oldest)
    }

    fn queues_born_before(&self, offset: LogOffset) -> Vec<(Arc<str>, u32, Birth, Range<QueueOffset>)> {
        let state = self.state.read();
        let old = state.all_queues().filter(|(_, _, queue)| queue.birth.0 < offset);
        old.map(|(topic, id, queue)| (topic.clone(), id, queue.birth, queue.range())).collect()
    }
}

fn recent_runs<M: Machine>(state: &State<M>) -> Vec<Run> {
    let busy = state.all_queues().map(|(_, _, queue)| queue).filter(|queue| !queue.recent.is_empty());
    busy.map(|queue| Run { birth: queue.birth, first: queue.first_recent(), pointers: queue.recent.clone() }).collect()
}
