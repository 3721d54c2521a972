//! Read-only mappings of log segments: the project's only `unsafe`.
#![allow(unsafe_code)]

use std::borrow::Cow;
use std::fs::File;
use std::io;
use std::ops::Range;

use memmap2::{Advice, MmapOptions, MmapRaw};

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

    #[cfg(target_os = "linux")]
    fn is_cached(&self, range: Range<usize>) -> bool {
        let page_bytes = rustix::param::page_size();
        let (start, end) = (range.start - range.start % page_bytes, range.end.min(self.0.len()));
        let mut pages = vec![0; end.saturating_sub(start).div_ceil(page_bytes)];
        // SAFETY: the range is inside the mapping, and `pages` has the byte for each of its pages that the call writes.
        let asked = start < end
            && unsafe { libc::mincore(self.0.as_mut_ptr().add(start).cast(), end - start, pages.as_mut_ptr()) } == 0;
        asked && pages.iter().all(|page| page & 1 == 1)
    }

    fn prefetch(&self, range: Range<usize>) {
        // Without it the reads are only slower.
        let _ = self.0.advise_range(Advice::WillNeed, range.start, range.len());
    }
}
