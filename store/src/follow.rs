//! What replication needs: copying entries between replicas, cutting a log back, and seeding it anew.

use std::path::Path;

use gantry_protocol::LogOffset;

use crate::checkpoint::Marks;
use crate::entry::Decoder;
use crate::log::Priority;
use crate::log::frame::Entries;
use crate::recovery::{self, SEEDING};
use crate::state::{Machine, State};
use crate::{Result, Saved, Store, StoreError, Tail, snapshot};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Cut {
    Done,
    /// The state cannot be wound back that far. Nothing was changed.
    NeedsSeed,
}

impl<M: Machine> Store<M> {
    /// Whether reading at `offset` may wait for the disk.
    pub fn is_cold(&self, offset: LogOffset) -> bool {
        self.log.is_cold(offset)
    }

    /// Appends whole, verified entries from `from` to `out`, committed or not, and returns where they end.
    ///
    /// It stops at the end of a segment, or with the entry that reaches `max_bytes`. It fails with
    /// [`StoreError::BeforeStart`] if `from` has expired.
    pub fn copy_out(&self, from: LogOffset, max_bytes: usize, out: &mut Vec<u8>) -> Result<LogOffset> {
        self.log.copy(from, max_bytes, out).map_err(|error| self.unless_expired(from, error))
    }

    /// Verifies and appends what [`Self::copy_out`] gave on the master. `at` must be the end of this log.
    pub fn copy_in(&self, at: LogOffset, bytes: &[u8]) -> Result<LogOffset> {
        let mut decoded = Vec::new();
        let (mut entries, mut decoder) = (Entries::new(bytes, at), Decoder::default());
        while let Some(entry) = entries.next_entry().map_err(|(offset, flaw)| bad_copy(offset, flaw))? {
            decoder.decode(entry, &mut decoded)?;
        }
        let mut tail = self.tail.lock();
        if tail.office.is_some() {
            return Err(bad_copy(at, "this replica is a master"));
        }
        if at != self.log.end() {
            return Err(bad_copy(at, format_args!("the log ends at {}", self.log.end())));
        }
        let end = self.log.append(bytes, Priority::Essential)?;
        if tail.seed.is_none() {
            tail.pending.extend(decoded);
        }
        Ok(end)
    }

    /// Ends the log at `to`, where an entry must end, and waits until that is durable. It also ends the epoch.
    ///
    /// Committed entries can go too, because a master with a fixed role may lose what it had committed.
    pub fn cut(&self, to: LogOffset) -> Result<Cut> {
        let mut saved = self.saved.lock();
        let mut checkpoint = self.checkpoint.lock();
        let mut tail = self.tail.lock();
        tail.office = None;
        let extent = self.extent();
        if to >= extent.end {
            return Ok(Cut::Done);
        }
        let rewinds = to < extent.committed;
        if tail.seed.is_some() || rewinds && (to < saved.applied || saved.start != extent.start) {
            return Ok(Cut::NeedsSeed);
        }
        let kept = tail.pending.partition_point(|pending| pending.entry_end <= to);
        if to > extent.committed && (kept == 0 || tail.pending[kept - 1].entry_end != to) {
            return Err(bad_copy(to, "no entry ends there"));
        }
        // First, or recovery would take the shorter log for a damaged one.
        let synced = extent.synced.min(to);
        checkpoint.record(Marks { synced, committed: extent.committed.min(synced) })?;
        checkpoint.sync()?;
        self.log.cut(to, synced)?;
        tail.pending.truncate(kept);
        if rewinds {
            self.reload(&mut saved, &mut tail, Marks { synced: to, committed: to })?;
        }
        Ok(Cut::Done)
    }

    /// The committed state, for a replica that cannot catch up from its own log.
    pub fn seed(&self) -> Result<Vec<u8>> {
        let volume = self.volume();
        snapshot::encode(volume, &self.state.read())
    }

    /// Empties the store and gives it a new volume id. The log then ends where the master's starts.
    ///
    /// Until [`Self::finish_seed`] succeeds, nothing can be committed, and a restart finds an empty store.
    pub fn begin_seed(&self, seed: &[u8]) -> Result<()> {
        let seed = snapshot::decode::<M>(seed, Path::new("the master's snapshot"))?;
        let seed = seed.ok_or_else(|| bad_copy(LogOffset(0), "the snapshot is damaged"))?.state;
        let mut saved = self.saved.lock();
        let _no_sync = self.checkpoint.lock();
        let mut tail = self.tail.lock();
        self.root.open_or_create(SEEDING)?;
        self.root.sync()?;

        let start = seed.start;
        tail.volume = recovery::new_volume_id();
        tail.pending.clear();
        tail.office = None;
        tail.seed = Some(Box::new(seed));
        *self.state.write() = State { start, applied: start, ..State::default() };
        *saved = Saved::default();
        self.queue_files.delete_unused(|_| None)?;
        self.log.restart_at(start)
    }

    pub fn is_seeding(&self) -> bool {
        self.tail.lock().seed.is_some()
    }

    /// Takes on the seed's state if the log has reached it, and says whether the store is whole now.
    ///
    /// It reads the entire log, to build the consume queues.
    pub fn finish_seed(&self) -> Result<bool> {
        let mut saved = self.saved.lock();
        let mut checkpoint = self.checkpoint.lock();
        let (bytes, committed) = match &*self.tail.lock() {
            Tail { seed: None, .. } => return Ok(true),
            Tail { seed: Some(seed), .. } if self.log.end() < seed.applied => return Ok(false),
            Tail { seed: Some(seed), volume, .. } => (snapshot::encode(*volume, seed)?, seed.applied),
        };
        let marks = Marks { synced: self.log.sync()?, committed };
        checkpoint.record(marks)?;
        checkpoint.sync()?;
        snapshot::write(&self.root, &bytes)?;
        self.reload(&mut saved, &mut self.tail.lock(), marks)?;
        drop(checkpoint);
        self.rebuild_queues(&saved, None)?;
        self.root.remove(SEEDING)?;
        self.root.sync()?;
        self.tail.lock().seed = None;
        Ok(true)
    }

    /// Missing data is no damage if it has expired meanwhile.
    pub(crate) fn unless_expired(&self, offset: LogOffset, error: StoreError) -> StoreError {
        let start = self.state.read().start;
        if offset < start {
            return StoreError::BeforeStart { offset, start };
        }
        self.suspect(&error);
        error
    }
}

fn bad_copy(offset: LogOffset, reason: impl ToString) -> StoreError {
    StoreError::BadCopy { offset, reason: reason.to_string() }
}
