//! The commit log, its consume queues and key index, recovery and retention.
//!
//! One log holds everything: messages, and the [`Machine`] changes in which the broker keeps its other state. An
//! entry is *pending* from its append until [`Store::commit`] reaches it, and only then can anyone read it.
//!
//! Calls block and may come from any thread. Those that can wait for the disk say so. [`Store`]'s methods are
//! grouped by who calls them:
//!
//! | Module | Caller |
//! |---|---|
//! | `lead` | the master, appending |
//! | `follow` | replication: copying, cutting and seeding |
//! | `read` | pulls and offset queries |
//! | `lookup` | finding single messages, by log offset or by key |
//! | `upkeep` | a background thread: snapshots, expiry and repair |
//! | `recovery` | start-up |
//! | `damage` | replication: deciding to rebuild |
//!
//! An [`Inspection`] reads a store's files without opening it.

mod checkpoint;
mod damage;
mod disk;
mod entry;
mod envelope;
mod error;
mod follow;
mod index;
mod inspect;
mod lead;
mod log;
mod lookup;
mod next_offsets;
mod queue;
mod read;
mod recovery;
mod retention;
mod snapshot;
mod state;
#[cfg(test)]
mod tests;
mod upkeep;

use std::collections::VecDeque;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use gantry_protocol::{EpochStart, LogOffset, VolumeId};
use parking_lot::{MappedRwLockReadGuard, Mutex, RwLock, RwLockReadGuard};

use crate::checkpoint::{Checkpoint, Marks};
pub use crate::damage::{set_aside, set_aside_copies};
pub use crate::disk::Space;
#[cfg(any(test, feature = "fake-disk"))]
pub use crate::disk::fake::FakeDisk;
use crate::disk::{Dir, RealDisk};
use crate::entry::{Item, Pending};
pub use crate::error::{Result, StoreError};
pub use crate::follow::Cut;
use crate::index::KeyIndex;
pub use crate::inspect::{Content, Inspection, Verdict};
use crate::lead::Office;
pub use crate::lead::Stamp;
use crate::log::Log;
pub use crate::log::{MAX_APPEND_BYTES, Priority};
pub use crate::lookup::{KeyKind, KeyQuery, Stored};
use crate::queue::QueueFiles;
pub use crate::queue::{Mark, Pointer, TagHash};
pub use crate::read::{Batch, Filter, ReadRequest};
pub use crate::retention::RetentionPolicy;
use crate::state::State;
pub use crate::state::{Committed, Machine, QueueEdit};

#[derive(Clone, Copy, Debug)]
pub struct StoreOptions {
    /// A new segment is begun when the next write would take the last one past this size.
    pub segment_bytes: u64,
    /// Messages are refused while less than this is free. `None` scales with the volume.
    pub reserved_bytes: Option<u64>,
}

/// How far the log reaches. `committed` and `synced` both lie in `start..=end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extent {
    pub start: LogOffset,
    pub committed: LogOffset,
    pub synced: LogOffset,
    pub end: LogOffset,
}

/// Locks are taken in the order of the fields.
pub struct Store<M: Machine> {
    /// Held by whatever writes snapshots or queue files.
    saved: Mutex<Saved>,
    /// Held for the length of a sync.
    checkpoint: Mutex<Checkpoint>,
    tail: Mutex<Tail<M>>,
    state: RwLock<State<M>>,
    /// Where a read has met what looks like damage.
    suspect: Mutex<Option<LogOffset>>,
    log: Log,
    queue_files: QueueFiles,
    /// How many queues the last flush wrote to.
    busy_queues: AtomicUsize,
    index: KeyIndex,
    root: Dir,
    options: StoreOptions,
}

/// What the snapshot on disk covers.
#[derive(Clone, Copy, Default)]
pub(crate) struct Saved {
    start: LogOffset,
    applied: LogOffset,
    /// False if a copy is missing or damaged, and so wants rewriting.
    intact: bool,
}

/// The uncommitted end of the log, and who may add to it.
struct Tail<M: Machine> {
    volume: VolumeId,
    pending: VecDeque<Pending<M::Change>>,
    office: Option<Office>,
    /// The master's state, while the log that leads up to it is being copied.
    seed: Option<Box<State<M>>>,
}

impl<M: Machine> Store<M> {
    /// Locks the directory, and creates or recovers the store in it.
    pub fn open(root: &Path, options: StoreOptions) -> Result<Self> {
        Self::recover(Dir::new(Arc::new(RealDisk::lock(root)?), root.to_owned())?, options)
    }

    #[cfg(any(test, feature = "fake-disk"))]
    pub fn open_fake(disk: &FakeDisk, options: StoreOptions) -> Result<Self> {
        Self::recover(Dir::new(Arc::new(disk.clone()), "/store".into())?, options)
    }

    pub fn volume(&self) -> VolumeId {
        self.tail.lock().volume
    }

    pub fn extent(&self) -> Extent {
        let state = self.state.read();
        let synced = self.log.synced();
        Extent { start: state.start, committed: state.applied, synced, end: self.log.end() }
    }

    /// The epoch entries of the log, committed or not, oldest first. Some may lie before its start.
    pub fn epochs(&self) -> Vec<EpochStart> {
        let tail = self.tail.lock();
        let mut epochs = self.state.read().epochs.clone();
        epochs.extend(tail.pending.iter().filter_map(|pending| match pending.item {
            Item::Epoch(start) => Some(start),
            _ => None,
        }));
        epochs
    }

    /// The committed state. Commits wait while this is held, and no other call to the store may be made.
    pub fn machine(&self) -> MappedRwLockReadGuard<'_, M> {
        RwLockReadGuard::map(self.state.read(), |state| &state.machine)
    }

    /// Makes every entry that ends at or before `to` take effect. It does no I/O.
    pub fn commit(&self, to: LogOffset) -> Committed<M> {
        let mut tail = self.tail.lock();
        self.state.write().commit(&mut tail.pending, to)
    }

    /// Waits for the disk until everything appended before the call is durable, and returns how far that is.
    pub fn sync(&self) -> Result<LogOffset> {
        let mut checkpoint = self.checkpoint.lock();
        let synced = self.log.sync()?;
        let committed = self.state.read().applied.min(synced);
        match checkpoint.record(Marks { synced, committed }) {
            // A copy-on-write volume can refuse even an overwrite. Marks that lag are safe.
            Ok(()) | Err(StoreError::DiskFull(_)) => Ok(synced),
            Err(error) => Err(error),
        }
    }

    pub fn space(&self) -> Result<Space> {
        self.root.space()
    }

    /// How much of this space can be written before messages are refused.
    pub fn headroom(&self, space: Space) -> u64 {
        space.free.saturating_sub(space.reserve(self.options.reserved_bytes))
    }
}
