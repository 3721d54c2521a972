//! The commit log: one run of bytes, kept in segment files.
//!
//! Offsets count entries' bytes only, so replicas agree on them wherever each ends its segments.

pub(crate) mod frame;
mod segment;
mod writer;

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use gantry_protocol::LogOffset;
use parking_lot::{Mutex, RwLock};

use self::frame::{Entries, Frame};
use self::segment::Segment;
pub use self::writer::Priority;
use self::writer::Writer;
use crate::disk::Dir;
use crate::retention::SealedSegment;
use crate::{Result, StoreError};

/// The most that one write may hold, and so the size of the largest entry.
pub const MAX_APPEND_BYTES: usize = 64 << 20;
/// This much of what was written last is taken to be in the page cache.
const HOT_BYTES: u64 = 64 << 20;
/// Frames that lie closer than this are looked up, or read from the disk, as one stretch.
const NEAR_BYTES: u64 = 128 << 10;
/// So much is read ahead of a consumer whose messages lie close together.
const READ_AHEAD_BYTES: u64 = 4 << 20;
const MISSING: &str = "the log has no data here; a segment is missing, cut short or has a damaged header";

pub(crate) struct Log {
    dir: Dir,
    segment_bytes: u64,
    segments: RwLock<Vec<Arc<Segment>>>,
    /// `None` until the first [`Self::cut`] has settled where the log ends.
    writer: Mutex<Option<Writer>>,
    end: AtomicU64,
    synced: AtomicU64,
    /// Everything before this was on disk when the log was opened.
    written_from: AtomicU64,
}

impl Log {
    /// Opens the log for reading, and changes nothing.
    pub fn open(dir: Dir, segment_bytes: u64) -> Result<Self> {
        let mut bases: Vec<_> = dir.list()?.iter().filter_map(|name| segment::parse_name(name)).collect();
        bases.sort();
        let mut segments = Vec::new();
        for base in bases {
            let file = dir.open_or_create(&segment::name(base))?;
            segments.push(Arc::new(Segment::open(&file, base, segment_bytes)?));
        }
        let end = segments.last().map_or(0, |last| last.end().0);
        Ok(Self {
            dir,
            segment_bytes,
            segments: RwLock::new(segments),
            writer: Mutex::new(None),
            end: end.into(),
            synced: 0.into(),
            written_from: end.into(),
        })
    }

    pub fn first_segment(&self) -> Option<LogOffset> {
        self.segments.read().first().map(|first| first.base)
    }

    /// Where the last segment that begins at or before `offset` begins.
    pub fn segment_base(&self, offset: LogOffset) -> Option<LogOffset> {
        self.last_segment_from(offset).map(|segment| segment.base)
    }

    /// Where the first segment that begins after `offset` begins.
    pub fn next_segment_base(&self, offset: LogOffset) -> Option<LogOffset> {
        self.segments.read().iter().map(|segment| segment.base).find(|&base| base > offset)
    }

    /// Whether the files hold nothing after `offset`, not even a damaged header.
    pub fn ends_cleanly_at(&self, offset: LogOffset) -> bool {
        self.segments.read().last().is_none_or(|last| last.sound && last.end() <= offset)
    }

    /// Whether the log reaches `offset`, or a segment begins there because all before it has expired.
    pub fn reaches(&self, offset: LogOffset) -> bool {
        self.last_segment_from(offset).is_some_and(|segment| segment.end() >= offset)
    }

    pub fn end(&self) -> LogOffset {
        LogOffset(self.end.load(Ordering::Acquire))
    }

    pub fn synced(&self) -> LogOffset {
        LogOffset(self.synced.load(Ordering::Acquire))
    }

    pub fn is_cold(&self, offset: LogOffset) -> bool {
        offset.0 < self.written_from.load(Ordering::Relaxed) || self.end().since(offset) > HOT_BYTES
    }

    /// Whether the frames at these rising offsets can be read without waiting for the disk.
    pub fn are_cached(&self, offsets: &[LogOffset]) -> bool {
        stretches(offsets).all(|(first, last)| {
            !self.is_cold(first) || self.segment_at(first).is_ok_and(|it| last < it.end() && it.is_cached(first, last))
        })
    }

    /// Starts reading the frames at these rising offsets from the disk, all at once. A page fault would read one by one.
    pub fn prefetch(&self, offsets: &[LogOffset]) {
        let is_dense = offsets.len() > 1 && stretches(offsets).count() == 1;
        for (first, last) in stretches(offsets).filter(|&(first, _)| self.is_cold(first)) {
            let end = last + if is_dense { READ_AHEAD_BYTES } else { 4 << 10 };
            self.segment_at(first).iter().for_each(|segment| segment.prefetch(first..end));
        }
    }

    /// Verifies the frame at each offset and lends it to `visit`.
    pub fn read_frames(
        &self,
        offsets: impl IntoIterator<Item = LogOffset>,
        mut visit: impl FnMut(Frame<'_>) -> ControlFlow<()>,
    ) -> Result<()> {
        let mut current: Option<Arc<Segment>> = None;
        for offset in offsets {
            let segment = match current.take().filter(|segment| (segment.base..segment.end()).contains(&offset)) {
                Some(segment) => segment,
                None => self.segment_at(offset)?,
            };
            let flow = segment.with_bytes(offset, |bytes| Frame::read(bytes, offset).map(&mut visit));
            if flow.map_err(|flaw| segment.damage(offset, flaw))?.is_break() {
                break;
            }
            current = Some(segment);
        }
        Ok(())
    }

    /// Lends `visit` each entry from `from` until `until` or the end of the log is reached.
    pub fn scan(
        &self,
        from: LogOffset,
        until: LogOffset,
        mut visit: impl FnMut(&[Frame<'_>]) -> Result<()>,
    ) -> Result<()> {
        let mut offset = from;
        while offset < until.min(self.end()) {
            let segment = self.segment_at(offset)?;
            offset = segment.with_bytes(offset, |bytes| -> Result<_> {
                let mut entries = Entries::new(bytes, offset);
                while entries.offset() < until {
                    match entries.next_entry().map_err(|(at, flaw)| segment.damage(at, flaw))? {
                        Some(frames) => visit(frames)?,
                        None => break,
                    }
                }
                Ok(entries.offset())
            })?;
        }
        Ok(())
    }

    /// Appends whole entries to `out`, stopping at the first that reaches `max_bytes`. Returns where they end.
    pub fn copy(&self, from: LogOffset, max_bytes: usize, out: &mut Vec<u8>) -> Result<LogOffset> {
        if from >= self.end() {
            return Ok(from);
        }
        let segment = self.segment_at(from)?;
        segment.with_bytes(from, |bytes| {
            let mut entries = Entries::new(bytes, from);
            while entries.next_entry().map_err(|(at, flaw)| segment.damage(at, flaw))?.is_some()
                && entries.offset().since(from) < max_bytes as u64
            {}
            out.extend_from_slice(&bytes[..entries.offset().since(from) as usize]);
            Ok(entries.offset())
        })
    }

    /// Every place in `from..until` where the segments do not meet.
    pub fn gaps(&self, from: LogOffset, until: LogOffset) -> Vec<StoreError> {
        let ends: Vec<_> = self.segments.read().iter().map(|segment| segment.end()).filter(|&end| end > from).collect();
        let joints = [from].into_iter().chain(ends).filter(|&offset| offset < until);
        joints.filter(|&offset| self.segment_at(offset).is_err()).map(|offset| self.missing(offset)).collect()
    }

    pub fn missing(&self, offset: LogOffset) -> StoreError {
        match self.last_segment_from(offset) {
            Some(segment) => segment.damage(offset, MISSING),
            None => {
                let file = self.dir.path_of(&segment::name(offset));
                StoreError::Damaged { file, byte: 0, offset, reason: MISSING.into() }
            }
        }
    }

    /// The segments that take no more writes, oldest first.
    pub fn sealed_segments(&self) -> Result<Vec<SealedSegment>> {
        let segments = self.segments.read().clone();
        let mut sealed = Vec::new();
        for pair in segments.windows(2) {
            if let Some(file) = self.dir.open(&segment::name(pair[0].base))? {
                sealed.push(SealedSegment { end: pair[1].base, bytes: pair[0].len(), modified: file.modified()? });
            }
        }
        Ok(sealed)
    }

    /// Deletes the sealed segments that lie wholly before `offset`.
    pub fn delete_before(&self, offset: LogOffset) -> Result<()> {
        let expired: Vec<_> = {
            let mut segments = self.segments.write();
            let count = segments.partition_point(|segment| segment.base <= offset).saturating_sub(1);
            segments.drain(..count).collect()
        };
        for segment in expired {
            self.dir.remove(&segment::name(segment.base))?;
            tracing::info!(file = ?segment.path(), "deleted a log segment");
        }
        Ok(())
    }

    fn segment_at(&self, offset: LogOffset) -> Result<Arc<Segment>> {
        self.last_segment_from(offset).filter(|segment| offset < segment.end()).ok_or_else(|| self.missing(offset))
    }

    fn last_segment_from(&self, offset: LogOffset) -> Option<Arc<Segment>> {
        let segments = self.segments.read();
        segments[..segments.partition_point(|segment| segment.base <= offset)].last().cloned()
    }
}

/// The first and the last of each run of offsets that lie near each other.
fn stretches(offsets: &[LogOffset]) -> impl Iterator<Item = (LogOffset, LogOffset)> {
    offsets.chunk_by(|one, next| next.since(*one) < NEAR_BYTES).map(|run| (run[0], run[run.len() - 1]))
}
