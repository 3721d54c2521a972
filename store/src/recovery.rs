//! Start-up: load the snapshot, replay the log after it, and cut a torn tail.

use std::collections::VecDeque;

use gantry_protocol::{LogOffset, VolumeId};
use parking_lot::{Mutex, RwLock};

use crate::checkpoint::{self, Checkpoint, Marks};
use crate::disk::Dir;
use crate::entry::{Decoder, Pending};
use crate::index::KeyIndex;
use crate::log::Log;
use crate::next_offsets::NextOffsets;
use crate::queue::QueueFiles;
use crate::snapshot::{self, Found, Snapshot};
use crate::state::{Machine, State};
use crate::{Result, Saved, Store, StoreError, StoreOptions, Tail, damage};

/// While this file exists, the store is a partial copy of a master's, and worth nothing.
pub(crate) const SEEDING: &str = "seeding";

pub(crate) fn new_volume_id() -> VolumeId {
    VolumeId(fastrand::u64(1..))
}

/// The snapshot, and as much of the log after it as is sound.
pub(crate) struct Replayed<M: Machine> {
    volume: VolumeId,
    pub saved: Saved,
    pub state: State<M>,
    pending: VecDeque<Pending<M::Change>>,
    pub end: LogOffset,
    /// What ended the replay before the end of the files.
    pub flaw: Option<StoreError>,
}

impl<M: Machine> Replayed<M> {
    /// Fails if the replay has ended at damage instead.
    pub fn has_torn_tail(&mut self, root: &Dir, log: &Log, marks: Option<Marks>) -> Result<bool> {
        let known_synced = marks.unwrap_or_default().synced.max(self.saved.applied);
        match self.flaw.take() {
            Some(damage) if self.end < known_synced => Err(damage),
            None if self.end < known_synced => Err(log.missing(self.end)),
            Some(damage) if marks.is_none() => {
                let reason = format!("without it a torn tail cannot be told from damage, and {damage}");
                Err(StoreError::DamagedFile { file: root.path_of(checkpoint::NAME), reason })
            }
            flaw => Ok(flaw.is_some()),
        }
    }
}

impl<M: Machine> Store<M> {
    pub(crate) fn recover(root: Dir, options: StoreOptions) -> Result<Self> {
        let log_dir = root.subdir("commitlog")?;
        let queue_files = QueueFiles::new(root.subdir("consumequeue")?);
        if root.open(SEEDING)?.is_some() {
            tracing::warn!("the copy of the master's log was interrupted: starting empty");
            wipe(&root, &log_dir)?;
        }
        let log = Log::open(log_dir, options.segment_bytes)?;
        let marks = Checkpoint::read(&root)?;
        let mut replayed = replay::<M>(&root, &log, snapshot::read(&root)?, marks.unwrap_or_default())?;
        let is_torn = replayed.has_torn_tail(&root, &log, marks)?;
        let Replayed { volume, saved, state, pending, end, .. } = replayed;
        if is_torn {
            tracing::warn!(offset = %end, bytes = log.end().since(end), "cutting the log's torn tail");
        }
        let known_synced = marks.unwrap_or_default().synced.max(saved.applied);
        let gaps = log.gaps(state.start, saved.applied);
        // A new store needs its checkpoint before its first segment, whose header a crash may tear.
        let mut checkpoint = Checkpoint::start(&root, marks.unwrap_or_default())?;
        log.cut(end, known_synced)?;
        checkpoint.record(Marks { synced: end, committed: state.applied })?;

        let store = Self {
            saved: Mutex::new(saved),
            checkpoint: Mutex::new(checkpoint),
            tail: Mutex::new(Tail { volume, pending, office: None, seed: None }),
            state: RwLock::new(state),
            suspect: Mutex::new(damage::noted_offset(&root)?),
            log,
            queue_files,
            busy_queues: 0.into(),
            index: KeyIndex::new(root.subdir("index")?),
            root,
            options,
        };
        // What is left can still be served, so these are reported and stop nothing.
        for gap in &gaps {
            tracing::error!("{gap}");
            store.suspect(gap);
        }
        store.rebuild_queues(&store.saved.lock(), None)?;
        if !saved.intact {
            // The snapshot is also where the volume id is kept.
            store.snapshot()?;
        }
        Ok(store)
    }

    /// Replaces what is in memory with the snapshot and the log, which is known to be whole.
    pub(crate) fn reload(&self, saved: &mut Saved, tail: &mut Tail<M>, marks: Marks) -> Result<()> {
        let replayed = replay::<M>(&self.root, &self.log, snapshot::read(&self.root)?, marks)?;
        if let Some(damage) = replayed.flaw {
            return Err(damage);
        }
        *saved = replayed.saved;
        tail.pending = replayed.pending;
        *self.state.write() = replayed.state;
        Ok(())
    }
}

/// Changes nothing on the disk.
pub(crate) fn replay<M: Machine>(root: &Dir, log: &Log, found: Found<M>, marks: Marks) -> Result<Replayed<M>> {
    let Snapshot { volume, mut state } = match (found.newest, log.first_segment()) {
        (Some(snapshot), _) => snapshot,
        (None, first) if first.map_or(found.files == 0, |base| base == LogOffset(0)) => {
            Snapshot { volume: new_volume_id(), state: State::default() }
        }
        (None, _) => {
            let [name, copy] = snapshot::NAMES;
            let reason =
                format!("neither it nor {copy} can be read, and the log no longer reaches back to its beginning");
            return Err(StoreError::DamagedFile { file: root.path_of(name), reason });
        }
    };
    let saved = Saved { start: state.start, applied: state.applied, intact: found.intact };
    if saved.start < saved.applied && !log.reaches(saved.applied) {
        return Err(log.missing(log.end().clamp(saved.start, saved.applied)));
    }

    let (mut pending, mut decoder, mut end) = (VecDeque::new(), Decoder::default(), state.applied);
    let mut next_offsets = NextOffsets::after(&state);
    let scanned = log.scan(state.applied, log.end(), |entry| {
        let first = pending.len();
        decoder.decode(entry, &mut pending)?;
        // Its checksum is right, so it is no torn tail, and must not be cut.
        if !pending.range(first..).all(|decoded: &Pending<_>| next_offsets.note::<M>(&decoded.item)) {
            return Err(StoreError::UnknownEntry { offset: end, reason: "it does not continue its queue".into() });
        }
        end = pending.back().map_or(end, |last: &Pending<_>| last.entry_end);
        if pending.len() >= 4096 && end <= marks.committed {
            state.commit(&mut pending, marks.committed);
        }
        Ok(())
    });
    let flaw = match scanned {
        Ok(()) if log.ends_cleanly_at(end) => None,
        Ok(()) => Some(log.missing(end)),
        Err(damage @ StoreError::Damaged { .. }) => Some(damage),
        Err(error) => return Err(error),
    };
    state.commit(&mut pending, marks.committed);
    state.has_garbage = true;
    Ok(Replayed { volume, saved, state, pending, end, flaw })
}

fn wipe(root: &Dir, log_dir: &Dir) -> Result<()> {
    for name in log_dir.list()? {
        log_dir.remove(&name)?;
    }
    log_dir.sync()?;
    for name in snapshot::NAMES.into_iter().chain([checkpoint::NAME]) {
        root.remove(name)?;
    }
    root.sync()?;
    root.remove(SEEDING)?;
    root.sync()
}
