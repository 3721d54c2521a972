//! Everything that changes the end of the log: append, sync and cut.

use std::io;
use std::mem;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use gantry_protocol::LogOffset;

use super::segment::{self, HEADER_BYTES, Segment};
use super::{Log, MAX_APPEND_BYTES};
use crate::disk::File;
use crate::{Result, StoreError};

/// Blocks are reserved this far ahead, to keep reservations rare.
const RESERVE_STEP_BYTES: u64 = 4 << 20;
/// Messages leave this much of the reservation untouched, for the entries that keep a full disk usable.
const HEADROOM_BYTES: u64 = 2 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Priority {
    /// Refused rather than allowed into the headroom.
    Message,
    /// Epochs, offsets, expiry and whatever the master sends: written while any space is left.
    Essential,
}

pub(super) struct Writer {
    segment: Arc<Segment>,
    file: File,
    /// The file position up to which blocks are reserved.
    reserved: u64,
    /// Segments that were sealed since the last sync.
    sealed: Vec<Sealed>,
}

struct Sealed {
    file: File,
    /// Its length, while blocks are reserved past that.
    untrimmed: Option<u64>,
}

impl Sealed {
    /// Gives up the blocks that were reserved past its end. This can wait for the disk, as when that discards them.
    fn trim(&mut self) -> Result<()> {
        self.untrimmed.take().map_or(Ok(()), |len| self.file.truncate(len))
    }
}

impl Log {
    /// Writes all of `bytes`, which are whole entries, or none. Returns the new end of the log.
    pub fn append(&self, bytes: &[u8], priority: Priority) -> Result<LogOffset> {
        if bytes.len() > MAX_APPEND_BYTES {
            return Err(StoreError::TooLarge { bytes: bytes.len(), limit: MAX_APPEND_BYTES });
        }
        let len = bytes.len() as u64;
        let mut slot = self.writer.lock();
        let writer = slot.as_mut().ok_or_else(|| self.unusable())?;
        if writer.segment.len() > 0 && writer.segment.len() + len > self.segment_bytes {
            match self.roll(writer) {
                Err(StoreError::DiskFull(_)) if priority == Priority::Essential && writer.segment.can_hold(len) => {}
                result => result?,
            }
        }
        let written = writer.write(bytes, priority);
        let end = writer.segment.end();
        if written.as_ref().is_err_and(StoreError::is_fatal) {
            *slot = None;
        }
        written?;
        self.end.store(end.0, Ordering::Release);
        Ok(end)
    }

    /// Makes everything that was appended durable. Appends go on meanwhile; cuts and other syncs must not.
    pub fn sync(&self) -> Result<LogOffset> {
        let (end, mut sealed, active) = {
            let mut writer = self.writer.lock();
            let writer = writer.as_mut().ok_or_else(|| self.unusable())?;
            if self.end() == self.synced() {
                return Ok(self.synced());
            }
            (self.end(), mem::take(&mut writer.sealed), writer.file.clone())
        };
        // A trim that fails only wastes some blocks until the segment expires.
        sealed.iter_mut().for_each(|sealed| drop(sealed.trim()));
        let mut result = sealed.iter().map(|sealed| &sealed.file).chain([&active]).try_for_each(File::sync);
        if !sealed.is_empty() {
            result = result.and_then(|()| self.dir.sync());
        }
        // Without a writer, no later sync can claim what this one lost.
        result.inspect_err(|_| *self.writer.lock() = None)?;
        self.synced.store(end.0, Ordering::Release);
        Ok(end)
    }

    /// Ends the log at `end`, durably, and makes what is left durable too.
    pub fn cut(&self, end: LogOffset, known_synced: LogOffset) -> Result<()> {
        let mut writer = self.writer.lock();
        writer.take().into_iter().flat_map(|old| old.sealed).for_each(|mut sealed| drop(sealed.trim()));
        self.end.store(end.0, Ordering::Release);
        self.remove_segments_from(end)?;

        let kept = self.segments.read().clone();
        for segment in kept.iter().filter(|segment| segment.end() > known_synced && segment.end() < end) {
            self.dir.open_or_create(&segment::name(segment.base))?.sync()?;
        }
        let (segment, file) = match kept.last().filter(|last| last.end() >= end) {
            Some(last) => {
                last.shrink_to(end);
                let file = self.dir.open_or_create(&segment::name(last.base))?;
                // Truncating to the same length would only give up the reservation.
                if file.len()? != HEADER_BYTES + last.len() {
                    file.truncate(HEADER_BYTES + last.len())?;
                }
                (last.clone(), file)
            }
            None => self.add_segment(end)?,
        };
        file.sync()?;
        self.dir.sync()?;
        *writer = Some(Writer { segment, file, reserved: 0, sealed: Vec::new() });
        self.synced.store(end.0, Ordering::Release);
        self.written_from.store(end.0, Ordering::Relaxed);
        Ok(())
    }

    /// Deletes every segment, and starts again at `start`.
    pub fn restart_at(&self, start: LogOffset) -> Result<()> {
        *self.writer.lock() = None;
        self.end.store(0, Ordering::Release);
        self.remove_segments_from(LogOffset(0))?;
        self.cut(start, start)
    }

    fn remove_segments_from(&self, offset: LogOffset) -> Result<()> {
        let doomed = {
            let mut segments = self.segments.write();
            let kept = segments.partition_point(|segment| segment.base < offset);
            segments.split_off(kept)
        };
        for segment in doomed.iter().rev() {
            self.dir.remove(&segment::name(segment.base))?;
        }
        // Otherwise a crash could bring an old segment back beside a new one.
        if doomed.is_empty() { Ok(()) } else { self.dir.sync() }
    }

    fn roll(&self, writer: &mut Writer) -> Result<()> {
        let (segment, file) = self.add_segment(writer.segment.end())?;
        let len = HEADER_BYTES + mem::replace(&mut writer.segment, segment).len();
        writer.sealed.push(Sealed { file: mem::replace(&mut writer.file, file), untrimmed: Some(len) });
        // Trimming is left to the next sync, unless the new segment needs those blocks, or small segments would fill
        // the disk with them.
        let is_wasteful = mem::take(&mut writer.reserved) > 2 * len;
        if is_wasteful || writer.reserve(0).is_err() {
            writer.sealed.iter_mut().try_for_each(Sealed::trim)?;
        }
        Ok(())
    }

    fn add_segment(&self, base: LogOffset) -> Result<(Arc<Segment>, File)> {
        let (segment, file) = Segment::create(&self.dir, base, self.segment_bytes)?;
        let segment = Arc::new(segment);
        self.segments.write().push(segment.clone());
        Ok((segment, file))
    }

    fn unusable(&self) -> StoreError {
        StoreError::NotDurable { path: self.dir.path().to_owned(), cause: io::Error::other("an earlier write failed") }
    }
}

impl Writer {
    /// Makes sure of blocks for so many more bytes, and for the headroom.
    fn reserve(&mut self, bytes: u64) -> Result<()> {
        let position = HEADER_BYTES + self.segment.len();
        let wanted = position + bytes + HEADROOM_BYTES;
        if wanted > self.reserved {
            self.file.reserve(position..wanted + RESERVE_STEP_BYTES)?;
            self.reserved = wanted + RESERVE_STEP_BYTES;
        }
        Ok(())
    }

    fn write(&mut self, bytes: &[u8], priority: Priority) -> Result<()> {
        match self.reserve(bytes.len() as u64) {
            Err(StoreError::DiskFull(_)) if priority == Priority::Essential => {}
            result => result?,
        }
        let position = HEADER_BYTES + self.segment.len();
        if let Err(error) = self.file.write_at(position, bytes) {
            // A part of a refused write must not be found by recovery.
            self.reserved = 0;
            return match self.file.truncate(position) {
                Ok(()) => Err(error),
                Err(cause) => {
                    Err(StoreError::NotDurable { path: self.file.path().to_owned(), cause: io::Error::other(cause) })
                }
            };
        }
        self.segment.grow(bytes.len() as u64);
        Ok(())
    }
}
