//! Frames, the unit of the log. One or more make an entry, which is kept or lost as a whole.
//!
//! Big-endian: u32 CRC-32, u32 length with this header, u8 kind, u8 flags, then the payload. The checksum covers
//! all that follows it and is seeded with the frame's offset, so a frame is valid in one place only.

use gantry_protocol::LogOffset;

pub(crate) const HEADER_BYTES: usize = 10;
/// The next frame belongs to the same entry.
const CONTINUED: u8 = 1;

pub(crate) mod kind {
    /// A message record, as a pull returns it, and then its mark if it has one.
    pub const MESSAGE: u8 = 1;
    pub const EPOCH: u8 = 2;
    pub const EXPIRY: u8 = 3;
    /// A change to the broker's state.
    pub const CHANGE: u8 = 4;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Flaw {
    #[error("an entry is cut short")]
    CutShort,
    #[error("an entry has an impossible length")]
    Length,
    #[error("an entry's checksum does not match")]
    Checksum,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Frame<'a> {
    pub offset: LogOffset,
    pub kind: u8,
    pub continued: bool,
    pub payload: &'a [u8],
}

impl<'a> Frame<'a> {
    /// Verifies the frame at the front of `bytes`, which begin at `offset` in the log.
    pub fn read(bytes: &'a [u8], offset: LogOffset) -> Result<Self, Flaw> {
        let &[c0, c1, c2, c3, l0, l1, l2, l3, kind, flags] = bytes.first_chunk().ok_or(Flaw::CutShort)?;
        let len = u32::from_be_bytes([l0, l1, l2, l3]) as usize;
        if len < HEADER_BYTES {
            return Err(Flaw::Length);
        }
        let frame = bytes.get(..len).ok_or(Flaw::CutShort)?;
        if checksum(frame, offset) != [c0, c1, c2, c3] {
            return Err(Flaw::Checksum);
        }
        Ok(Self { offset, kind, continued: flags & CONTINUED != 0, payload: &frame[HEADER_BYTES..] })
    }

    pub fn end(&self) -> LogOffset {
        self.offset + (HEADER_BYTES + self.payload.len()) as u64
    }
}

/// The length of the frame at the front of `bytes`, unverified.
pub(crate) fn declared_len(bytes: &[u8]) -> Option<usize> {
    Some(u32::from_be_bytes(*bytes.get(4..)?.first_chunk()?) as usize)
}

/// Appends to `out` a frame that will lie at `offset` in the log.
pub(crate) fn push(out: &mut Vec<u8>, offset: LogOffset, kind: u8, continued: bool, fill: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len();
    out.extend_from_slice(&[0, 0, 0, 0, 0, 0, 0, 0, kind, if continued { CONTINUED } else { 0 }]);
    fill(out);
    let frame = &mut out[start..];
    let len = frame.len() as u32;
    frame[4..8].copy_from_slice(&len.to_be_bytes());
    let sum = checksum(frame, offset);
    frame[..4].copy_from_slice(&sum);
}

fn checksum(frame: &[u8], offset: LogOffset) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new_with_initial(offset.0 as u32 ^ (offset.0 >> 32) as u32);
    hasher.update(&frame[4..]);
    hasher.finalize().to_be_bytes()
}

/// Walks the whole, verified entries in a run of bytes.
pub(crate) struct Entries<'a> {
    rest: &'a [u8],
    offset: LogOffset,
    frames: Vec<Frame<'a>>,
}

impl<'a> Entries<'a> {
    pub fn new(bytes: &'a [u8], offset: LogOffset) -> Self {
        Self { rest: bytes, offset, frames: Vec::new() }
    }

    /// Where the entries that were returned so far end.
    pub fn offset(&self) -> LogOffset {
        self.offset
    }

    /// The frames of the next entry, or the offset of the first bad frame and what is wrong with it.
    pub fn next_entry(&mut self) -> Result<Option<&[Frame<'a>]>, (LogOffset, Flaw)> {
        if self.rest.is_empty() {
            return Ok(None);
        }
        self.frames.clear();
        let (mut rest, mut offset) = (self.rest, self.offset);
        loop {
            let frame = Frame::read(rest, offset).map_err(|flaw| (offset, flaw))?;
            rest = &rest[frame.end().since(offset) as usize..];
            offset = frame.end();
            self.frames.push(frame);
            if !frame.continued {
                (self.rest, self.offset) = (rest, offset);
                return Ok(Some(&self.frames));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn two_frame_entry(offset: LogOffset) -> Vec<u8> {
        let mut bytes = Vec::new();
        push(&mut bytes, offset, kind::MESSAGE, true, |out| out.extend(b"first"));
        push(&mut bytes, offset + 15, kind::MESSAGE, false, |out| out.extend(b"second"));
        bytes
    }

    #[test]
    fn an_entry_is_read_whole_or_not_at_all() {
        let bytes = two_frame_entry(LogOffset(100));
        let mut entries = Entries::new(&bytes, LogOffset(100));
        let payloads: Vec<_> = entries.next_entry().unwrap().unwrap().iter().map(|frame| frame.payload).collect();
        assert_eq!(payloads, [&b"first"[..], b"second"]);
        assert_eq!(entries.offset(), LogOffset(131));

        for len in 1..bytes.len() {
            let mut entries = Entries::new(&bytes[..len], LogOffset(100));
            assert!(entries.next_entry().is_err());
            assert_eq!(entries.offset(), LogOffset(100));
        }
    }

    #[test]
    fn a_frame_is_valid_only_at_its_own_offset() {
        let bytes = two_frame_entry(LogOffset(100));
        assert_eq!(Frame::read(&bytes, LogOffset(101)).unwrap_err(), Flaw::Checksum);
    }

    proptest! {
        #[test]
        fn any_changed_byte_spoils_the_entry(at: prop::sample::Index, mask in 1u8..) {
            let mut bytes = two_frame_entry(LogOffset(0));
            *at.get_mut(&mut bytes) ^= mask;
            prop_assert!(Entries::new(&bytes, LogOffset(0)).next_entry().is_err());
        }
    }
}
