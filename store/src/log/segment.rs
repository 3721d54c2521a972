//! One file of the log: a header, then entries. It is named after the offset of its first entry.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use gantry_protocol::LogOffset;
use parking_lot::RwLock;

use super::{MAX_APPEND_BYTES, frame};
use crate::disk::{Dir, File, Mapping};
use crate::envelope::{self, Magic};
use crate::{Result, StoreError};

const MAGIC: &Magic = b"GANTRYLG";
pub(super) const HEADER_BYTES: u64 = envelope::OVERHEAD as u64 + 8;
const USUAL_FRAME_BYTES: usize = 4 << 10;

pub(super) struct Segment {
    pub base: LogOffset,
    pub sound: bool,
    path: PathBuf,
    mapping: Box<dyn Mapping>,
    capacity: u64,
    /// Bytes of entries that may be read.
    len: AtomicU64,
    /// Readers share this, because touching a mapping past its file's end kills the process.
    truncation: RwLock<()>,
}

pub(super) fn name(base: LogOffset) -> String {
    format!("{:020}", base.0)
}

pub(super) fn parse_name(name: &str) -> Option<LogOffset> {
    name.parse().ok().map(LogOffset).filter(|&base| self::name(base) == name)
}

impl Segment {
    pub fn create(dir: &Dir, base: LogOffset, segment_bytes: u64) -> Result<(Self, File)> {
        let file = dir.open_or_create(&name(base))?;
        if let Err(error) = file.write_at(0, &envelope::seal(MAGIC, &base.0.to_be_bytes())) {
            dir.remove(&name(base))?;
            return Err(error);
        }
        Ok((Self::map(&file, base, 0, segment_bytes)?, file))
    }

    /// A file whose header is damaged opens as a segment that holds nothing and is not `sound`.
    pub fn open(file: &File, base: LogOffset, segment_bytes: u64) -> Result<Self> {
        if let Some(len) = file.len()?.checked_sub(HEADER_BYTES) {
            let mut header = [0; HEADER_BYTES as usize];
            file.read_at(0, &mut header)?;
            if envelope::open(MAGIC, &header, file.path())? == Some(&base.0.to_be_bytes()) {
                return Self::map(file, base, len, segment_bytes);
            }
        }
        Ok(Self { sound: false, ..Self::map(file, base, 0, segment_bytes)? })
    }

    fn map(file: &File, base: LogOffset, len: u64, segment_bytes: u64) -> Result<Self> {
        let capacity = len.max(segment_bytes) + MAX_APPEND_BYTES as u64;
        let mapping = file.map(HEADER_BYTES + capacity)?;
        Ok(Self {
            base,
            sound: true,
            path: file.path().to_owned(),
            mapping,
            capacity,
            len: len.into(),
            truncation: RwLock::new(()),
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn len(&self) -> u64 {
        self.len.load(Ordering::Acquire)
    }

    pub fn end(&self) -> LogOffset {
        self.base + self.len()
    }

    pub fn can_hold(&self, more: u64) -> bool {
        self.len() + more <= self.capacity
    }

    /// Shows readers bytes that were just written.
    pub fn grow(&self, bytes: u64) {
        self.len.fetch_add(bytes, Ordering::Release);
    }

    /// Hides everything from `end` on, and waits for those who are reading it.
    pub fn shrink_to(&self, end: LogOffset) {
        let _readers_out = self.truncation.write();
        self.len.fetch_min(end.since(self.base), Ordering::Release);
    }

    /// Lends the bytes from `offset` to the end of the segment. `use_bytes` must take no lock of the store.
    pub fn with_bytes<T>(&self, offset: LogOffset, use_bytes: impl FnOnce(&[u8]) -> T) -> T {
        let _no_truncation = self.truncation.read();
        let end = HEADER_BYTES + self.len();
        let start = HEADER_BYTES.saturating_add(offset.since(self.base)).min(end);
        use_bytes(&self.mapping.bytes(start as usize..end as usize))
    }

    /// Whether the frames from the one at `first` to the one at `last` can be read without waiting for the disk.
    pub fn is_cached(&self, first: LogOffset, last: LogOffset) -> bool {
        let (first_at, last_at) = (self.position(first), self.position(last));
        self.mapping.is_cached(first_at..last_at + USUAL_FRAME_BYTES.min(self.end().since(last) as usize))
            && self
                .with_bytes(last, frame::declared_len)
                .is_some_and(|len| len <= USUAL_FRAME_BYTES || self.mapping.is_cached(last_at..last_at + len))
    }

    pub fn prefetch(&self, range: Range<LogOffset>) {
        self.mapping.prefetch(self.position(range.start)..self.position(range.end));
    }

    /// Where an offset lies in the file. One that is outside counts as the nearer end.
    fn position(&self, offset: LogOffset) -> usize {
        (HEADER_BYTES + offset.since(self.base).min(self.len())) as usize
    }

    pub fn damage(&self, offset: LogOffset, reason: impl ToString) -> StoreError {
        let byte = HEADER_BYTES.saturating_add(offset.since(self.base));
        StoreError::Damaged { file: self.path.clone(), byte, offset, reason: reason.to_string() }
    }
}
