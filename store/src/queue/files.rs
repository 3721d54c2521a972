//! The files of the consume queues, named `v1-<birth>-<first queue offset>`.
//!
//! Each holds up to 2^18 pointers of 36 big-endian bytes: u64 log offset, i64 store time, u32 tag hash, the mark, and a
//! u32 CRC-32 that also covers the queue's birth and the pointer's queue offset.

use std::collections::BTreeSet;
use std::ops::Range;

use bytes::{Buf, BufMut};
use gantry_protocol::{LogOffset, QueueOffset};
use parking_lot::Mutex;

use super::{Birth, Mark, Pointer, Run, TagHash};
use crate::disk::Dir;
use crate::{Result, StoreError};

const POINTER_BYTES: u64 = 36;
const POINTERS_PER_FILE: u64 = if cfg!(test) { 8 } else { 1 << 18 };
/// Each sync of a file waits for the disk, so more than these are synced with their whole volume.
const FEW_FILES: usize = 64;

pub(crate) struct QueueFiles {
    dir: Dir,
    unsynced: Mutex<BTreeSet<String>>,
}

/// The part of a range of queue offsets that lies in one file.
struct Piece {
    name: String,
    first: QueueOffset,
    count: u64,
}

impl Piece {
    fn position(&self) -> u64 {
        self.first.0 % POINTERS_PER_FILE * POINTER_BYTES
    }

    fn end_position(&self) -> u64 {
        self.position() + self.count * POINTER_BYTES
    }

    /// `None` if a checksum does not match.
    fn decode(&self, birth: Birth, mut bytes: &[u8], pointers: &mut Vec<Pointer>) -> Option<()> {
        (0..self.count).try_for_each(|index| {
            let pointer = Pointer {
                offset: LogOffset(bytes.get_u64()),
                stored_ms: bytes.get_i64(),
                tag: TagHash(bytes.get_u32()),
                mark: Mark::decode(&mut bytes),
            };
            (bytes.get_u32() == checksum(birth, self.first + index, &pointer)).then(|| pointers.push(pointer))
        })
    }
}

fn pieces(birth: Birth, mut range: Range<QueueOffset>) -> impl Iterator<Item = Piece> {
    std::iter::from_fn(move || {
        let first = Some(range.start).filter(|_| !range.is_empty())?;
        let file_start = first.0 - first.0 % POINTERS_PER_FILE;
        range.start = range.end.min(QueueOffset(file_start) + POINTERS_PER_FILE);
        Some(Piece { name: format!("v1-{:020}-{file_start:020}", birth.0.0), first, count: range.start.since(first) })
    })
}

fn parse_name(name: &str) -> Option<(Birth, QueueOffset)> {
    let (birth, first) = name.strip_prefix("v1-")?.split_once('-')?;
    Some((Birth(LogOffset(birth.parse().ok()?)), QueueOffset(first.parse().ok()?)))
}

impl QueueFiles {
    pub fn new(dir: Dir) -> Self {
        Self { dir, unsynced: Mutex::default() }
    }

    pub fn write<'a>(&self, runs: impl IntoIterator<Item = &'a Run>) -> Result<()> {
        // The directory holds nothing that cannot be rebuilt, so someone may have removed it.
        self.dir.ensure_exists()?;
        runs.into_iter().try_for_each(|run| self.write_run(run))
    }

    fn write_run(&self, run: &Run) -> Result<()> {
        let mut pointers = run.pointers.iter();
        for piece in pieces(run.birth, run.first..run.first + run.pointers.len() as u64) {
            let mut bytes = Vec::with_capacity((piece.count * POINTER_BYTES) as usize);
            for (index, pointer) in (0..piece.count).zip(&mut pointers) {
                bytes.put_u64(pointer.offset.0);
                bytes.put_i64(pointer.stored_ms);
                bytes.put_u32(pointer.tag.0);
                pointer.mark.encode(&mut bytes);
                bytes.put_u32(checksum(run.birth, piece.first + index, pointer));
            }
            self.dir.open_or_create(&piece.name)?.write_at(piece.position(), &bytes)?;
            self.unsynced.lock().insert(piece.name);
        }
        Ok(())
    }

    pub fn sync(&self) -> Result<()> {
        let names = std::mem::take(&mut *self.unsynced.lock());
        if names.len() > FEW_FILES && self.dir.sync_volume()? {
            return Ok(());
        }
        for name in &names {
            if let Some(file) = self.dir.open(name)? {
                file.sync()?;
            }
        }
        if names.is_empty() { Ok(()) } else { self.dir.sync() }
    }

    /// Fails with [`StoreError::DamagedFile`] if the queue needs rebuilding.
    pub fn read(&self, birth: Birth, range: Range<QueueOffset>) -> Result<Vec<Pointer>> {
        let mut pointers = Vec::with_capacity(range.end.since(range.start) as usize);
        for piece in pieces(birth, range) {
            let damaged =
                |reason: &str| StoreError::DamagedFile { file: self.dir.path_of(&piece.name), reason: reason.into() };
            let file = self.dir.open(&piece.name)?.ok_or_else(|| damaged("it is missing"))?;
            let mut bytes = vec![0; (piece.count * POINTER_BYTES) as usize];
            file.read_at(piece.position(), &mut bytes).map_err(|error| damaged(&error.to_string()))?;
            piece.decode(birth, &bytes, &mut pointers).ok_or_else(|| damaged("a checksum does not match"))?;
        }
        Ok(pointers)
    }

    /// `None` instead of waiting for the disk, and if anything is wrong.
    pub fn read_if_cached(&self, birth: Birth, range: Range<QueueOffset>) -> Option<Vec<Pointer>> {
        let mut pointers = Vec::with_capacity(range.end.since(range.start) as usize);
        for piece in pieces(birth, range) {
            let mut bytes = vec![0; (piece.count * POINTER_BYTES) as usize];
            self.dir.read_if_cached(&piece.name, piece.position(), &mut bytes).then_some(())?;
            piece.decode(birth, &bytes, &mut pointers)?;
        }
        Some(pointers)
    }

    /// Whether files of the right length exist for `range`. Their content is verified when it is read.
    pub fn cover(&self, birth: Birth, range: Range<QueueOffset>) -> Result<bool> {
        for piece in pieces(birth, range) {
            match self.dir.open(&piece.name)? {
                Some(file) if file.len()? >= piece.end_position() => {}
                _ => return Ok(false),
            }
        }
        Ok(true)
    }

    /// Deletes the files that end before their queue's minimum, and those of queues that have none.
    pub fn delete_unused(&self, min_of: impl Fn(Birth) -> Option<QueueOffset>) -> Result<()> {
        self.dir.ensure_exists()?;
        for name in self.dir.list()? {
            let Some((birth, first)) = parse_name(&name) else { continue };
            if min_of(birth).is_none_or(|min| first + POINTERS_PER_FILE <= min) {
                self.dir.remove(&name)?;
            }
        }
        Ok(())
    }
}

fn checksum(birth: Birth, at: QueueOffset, pointer: &Pointer) -> u32 {
    let Pointer { offset, stored_ms, tag, mark } = *pointer;
    let words =
        [birth.0.0, at.0, offset.0, stored_ms as u64, u64::from(tag.0) << 32 | u64::from(mark.narrow), mark.wide];
    crc32fast::hash(words.map(u64::to_be_bytes).as_flattened())
}
