//! Read-only mappings of log segments: the project's only `unsafe`.
#![allow(unsafe_code)]

use std::borrow::Cow;
use std::fs::File;
use std::io;
use std::ops::Range;

use memmap2::{MmapOptions, MmapRaw};

use super::Mapping;

/// Longer than its file, so that the file can grow without being mapped again.
pub(super) struct FileMapping(MmapRaw);

impl FileMapping {
    pub fn new(file: &File, capacity: u64) -> io::Result<Self> {
        MmapOptions::new().len(capacity as usize).map_raw_read_only(file).map(Self)
    }
}

impl Mapping for FileMapping {
    fn bytes(&self, range: Range<usize>) -> Cow<'_, [u8]> {
        assert!(range.start <= range.end && range.end <= self.0.len(), "read outside the mapping");
        // SAFETY: the range is inside the mapping, which outlives the slice. A segment hands out only bytes that
        // were written, never rewrites them, and holds off truncation while they are borrowed. The store's lock
        // file keeps other brokers away.
        Cow::Borrowed(unsafe { std::slice::from_raw_parts(self.0.as_ptr().add(range.start), range.len()) })
    }
}
