//! A store in memory that can lose power.

use bytes::{Buf, BufMut, Bytes};
use gantry_protocol::{Epoch, EpochStart, LogOffset, RunId, VolumeId};

use crate::{DiskOutcome, LogState};

pub const ENTRY_BYTES: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entry {
    Epoch(Epoch, RunId, VolumeId),
    /// A client's write, with a number that is never used twice.
    Write(u64),
    /// Retention: once committed, the log starts at this index.
    Expiry(usize),
}

pub fn offset_of(index: usize) -> LogOffset {
    LogOffset((index * ENTRY_BYTES) as u64)
}

pub fn index_of(offset: LogOffset) -> usize {
    offset.0 as usize / ENTRY_BYTES
}

fn encode(entries: &[Entry]) -> Bytes {
    let mut bytes = Vec::new();
    for entry in entries {
        let words = match *entry {
            Entry::Epoch(epoch, run, volume) => [0, epoch.0, run.0, volume.0],
            Entry::Write(number) => [1, number, 0, 0],
            Entry::Expiry(start) => [2, start as u64, 0, 0],
        };
        words.into_iter().for_each(|word| bytes.put_u64(word));
    }
    bytes.into()
}

fn decode(bytes: &[u8]) -> Vec<Entry> {
    let entry = |mut bytes: &[u8]| match std::array::from_fn(|_| bytes.get_u64()) {
        [0, epoch, run, volume] => Entry::Epoch(Epoch(epoch), RunId(run), VolumeId(volume)),
        [1, number, ..] => Entry::Write(number),
        [_, start, ..] => Entry::Expiry(start as usize),
    };
    bytes.chunks(ENTRY_BYTES).map(entry).collect()
}

fn start_after(committed: &[Entry]) -> usize {
    committed.iter().map(|entry| if let Entry::Expiry(start) = entry { *start } else { 0 }).max().unwrap_or(0)
}

/// Positions are indexes into `entries`. Those before `start` stand for the snapshot, and cannot be read.
pub struct Disk {
    pub volume: VolumeId,
    pub entries: Vec<Entry>,
    pub start: usize,
    pub committed: usize,
    pub synced: usize,
    pub leading: bool,
    pub full: bool,
    /// While seeding, how far the log must reach.
    pub seed_end: Option<usize>,
    /// Overwritten entries that a power cut would bring back, by index.
    pub ghosts: Vec<(usize, Entry)>,
    /// The commit point that a restart finds.
    recorded_commit: usize,
}

impl Disk {
    pub fn new(volume: VolumeId) -> Self {
        Self {
            volume,
            entries: Vec::new(),
            start: 0,
            committed: 0,
            synced: 0,
            leading: false,
            full: false,
            seed_end: None,
            ghosts: Vec::new(),
            recorded_commit: 0,
        }
    }

    pub fn end(&self) -> LogOffset {
        offset_of(self.entries.len())
    }

    pub fn state(&self) -> LogState {
        let epoch_start = |(index, entry): (usize, &Entry)| match *entry {
            Entry::Epoch(epoch, run, volume) => Some(EpochStart { epoch, offset: offset_of(index), run, volume }),
            _ => None,
        };
        let seeding = self.seed_end.is_some();
        let known = if seeding { &[][..] } else { &self.entries };
        let epochs = known.iter().enumerate().filter_map(epoch_start).collect();
        let (start, synced) = (offset_of(self.start), offset_of(self.synced));
        LogState { volume: self.volume, start, synced, end: self.end(), epochs, seeding }
    }

    pub fn commit(&mut self, to: usize) {
        if to > self.committed {
            self.start = self.start.max(start_after(&self.entries[self.committed..to]));
            self.committed = to;
        }
    }

    pub fn sync(&mut self, to: usize) {
        self.synced = self.synced.max(to.min(self.entries.len()));
        self.recorded_commit = self.committed.min(self.synced);
    }

    pub fn copy_out(&self, from: usize, count: usize) -> Option<Bytes> {
        let to = self.entries.len().min(from + count);
        (self.start <= from && from < to).then(|| encode(&self.entries[from..to]))
    }

    pub fn copy_in(&mut self, at: LogOffset, bytes: &[u8]) {
        assert!(at == self.end() && !self.leading, "a copy must continue a slave's log");
        if !self.full {
            self.entries.extend(decode(bytes));
        }
    }

    pub fn cut(&mut self, to: usize) -> DiskOutcome {
        if to < self.recorded_commit || self.seed_end.is_some() {
            return DiskOutcome::NeedsSeed;
        }
        self.entries.truncate(to);
        (self.synced, self.committed) = (self.synced.min(to), self.committed.min(to));
        self.start = start_after(&self.entries[..self.committed]);
        DiskOutcome::Done
    }

    pub fn seed(&self) -> Bytes {
        encode(&self.entries[..self.committed])
    }

    pub fn begin_seed(&mut self, volume: VolumeId, seed: &[u8]) {
        let mut entries = decode(seed);
        let (start, seed_end) = (start_after(&entries), Some(entries.len()));
        entries.truncate(start);
        *self = Self { entries, start, committed: start, synced: start, seed_end, ..Self::new(volume) };
    }

    /// Returns how far the seed was committed.
    pub fn finish_seed(&mut self) -> usize {
        let seed_end = self.seed_end.take().expect("only a seed that was begun is finished");
        self.synced = self.entries.len();
        seed_end
    }

    /// Keeps only `kept` of the entries that were not synced.
    pub fn lose_power(&mut self, kept: usize) {
        self.entries.truncate(self.synced + kept);
        for (index, ghost) in self.ghosts.drain(..) {
            if let Some(entry @ Entry::Write(_)) = self.entries.get_mut(index) {
                *entry = ghost;
            }
        }
    }

    /// What a new process finds. `spare_volume` is used if an unfinished seed leaves the store empty.
    pub fn reopen(&mut self, spare_volume: VolumeId) {
        if self.seed_end.is_some() {
            *self = Self::new(spare_volume);
        }
        self.leading = false;
        self.committed = self.recorded_commit.min(self.entries.len());
        self.start = start_after(&self.entries[..self.committed]);
    }
}
