//! Records how far the log is synced, which is what tells a torn tail from damage.

use bytes::{Buf, BufMut};
use gantry_protocol::LogOffset;

use crate::Result;
use crate::disk::{Dir, File};
use crate::envelope::{self, Magic};

pub(crate) const NAME: &str = "checkpoint";
const MAGIC: &Magic = b"GANTRYCK";
/// Two slots, a page apart, so that a torn write spoils only one.
const SLOT_BYTES: usize = 4096;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Marks {
    pub synced: LogOffset,
    /// Never past `synced`.
    pub committed: LogOffset,
}

pub(crate) struct Checkpoint {
    file: File,
    marks: Marks,
    sequence: u64,
    /// The slot that may be overwritten. The other holds the last durable marks.
    open_slot: usize,
    unsynced: bool,
}

impl Checkpoint {
    /// The newest marks on disk, or `None` if the file is missing or damaged.
    pub fn read(dir: &Dir) -> Result<Option<Marks>> {
        Ok(newest_slot(dir)?.map(|slot| slot.marks))
    }

    /// Makes `marks` durable, and keeps the file open for more.
    pub fn start(dir: &Dir, marks: Marks) -> Result<Self> {
        let newest = newest_slot(dir)?;
        let file = dir.open_or_create(NAME)?;
        // After a mere process crash the newest slot may not be durable yet.
        file.sync()?;
        let (sequence, open_slot) = newest.map_or((0, 0), |slot| (slot.sequence, 1 - slot.index));
        let mut checkpoint = Self { file, marks, sequence, open_slot, unsynced: false };
        // Writing both slots now means that a full disk cannot refuse either later.
        for _ in 0..2 {
            checkpoint.write(marks)?;
            checkpoint.sync()?;
        }
        dir.sync()?;
        Ok(checkpoint)
    }

    /// Not durable until [`Self::sync`]. Marks that lag are safe, so a group commit pays for one fsync, not two.
    pub fn record(&mut self, marks: Marks) -> Result<()> {
        if marks == self.marks { Ok(()) } else { self.write(marks) }
    }

    pub fn sync(&mut self) -> Result<()> {
        if self.unsynced {
            self.file.sync()?;
            self.open_slot = 1 - self.open_slot;
            self.unsynced = false;
        }
        Ok(())
    }

    fn write(&mut self, marks: Marks) -> Result<()> {
        self.sequence += 1;
        let mut payload = Vec::with_capacity(24);
        for value in [self.sequence, marks.synced.0, marks.committed.0] {
            payload.put_u64(value);
        }
        self.file.write_at((self.open_slot * SLOT_BYTES) as u64, &envelope::seal(MAGIC, &payload))?;
        self.marks = marks;
        self.unsynced = true;
        Ok(())
    }
}

struct Slot {
    index: usize,
    sequence: u64,
    marks: Marks,
}

fn newest_slot(dir: &Dir) -> Result<Option<Slot>> {
    let bytes = dir.read(NAME)?.unwrap_or_default();
    let mut slots = Vec::new();
    for (index, slot) in bytes.chunks(SLOT_BYTES).take(2).enumerate() {
        if let Some(mut payload) = envelope::open(MAGIC, slot, &dir.path_of(NAME))?.filter(|found| found.len() == 24) {
            let sequence = payload.get_u64();
            let marks = Marks { synced: LogOffset(payload.get_u64()), committed: LogOffset(payload.get_u64()) };
            // No store counts that far, and the next number would not be a higher one.
            slots.extend((sequence <= u64::MAX / 2).then_some(Slot { index, sequence, marks }));
        }
    }
    Ok(slots.into_iter().max_by_key(|slot| slot.sequence))
}
