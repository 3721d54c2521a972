//! The limit on the headers that a server reads, and how it gets past a longer one without keeping it.

use super::{BINARY_HEADER, Command, FrameError, JSON_HEADER, ONEWAY_FLAG, PREFIX_LEN, RESPONSE_FLAG};
use super::{frame_len, next_frame};
use crate::code::response;

/// JSON can make six bytes of one, so 32 KiB of properties take up to 192 KiB, and an SQL filter up to 384 KiB.
///
/// Responses are exempt: the answer to a full batch lists 2 MiB of ids.
pub const MAX_HEADER_LEN: usize = 1024 * 1024;

/// Clients write the opaque and the flags either before the long part of a header or after it.
const END_LEN: usize = 256;

/// [`next_frame`] for what a server reads. A header over the limit is refused from the first eight bytes.
pub fn next_request(buffer: &[u8]) -> Result<Option<&[u8]>, FrameError> {
    match Oversized::starting(buffer)? {
        Some(frame) => Err(FrameError::HeaderOverLimit(frame.header_len)),
        None => next_frame(buffer),
    }
}

/// Drops one connection's requests whose headers are over the limit, so that each is answered and the next is read.
#[derive(Debug, Default)]
pub struct HeaderLimit(Option<Box<Oversized>>);

impl HeaderLimit {
    /// Returns how many bytes to drop from the front of `buffer`, and the answer if they end a request. Call it
    /// before [`next_request`], and again after each answer.
    ///
    /// It fails if the request cannot be answered, or wants no answer: closing is then the only way to tell.
    pub fn skip(&mut self, buffer: &[u8]) -> Result<(usize, Option<Command>), FrameError> {
        if self.0.is_none() {
            self.0 = Oversized::starting(buffer)?.map(Box::new);
        }
        let len = self.0.as_mut().map_or(0, |frame| frame.pass(buffer));
        let ended = self.0.take_if(|frame| frame.passed == frame.len);
        Ok((len, ended.map(|frame| frame.answer()).transpose()?))
    }

    /// Whether a part of a request has been dropped, and the rest is still to come.
    pub fn is_skipping(&self) -> bool {
        self.0.is_some()
    }
}

#[derive(Debug)]
struct Oversized {
    header_type: u8,
    header_len: usize,
    len: usize,
    passed: usize,
    /// The first and the last bytes of the header.
    ends: [Vec<u8>; 2],
}

impl Oversized {
    fn starting(buffer: &[u8]) -> Result<Option<Self>, FrameError> {
        let (Some(len), Some(&[.., header_type, high, middle, low])) =
            (frame_len(buffer)?, buffer.first_chunk::<PREFIX_LEN>())
        else {
            return Ok(None);
        };
        match u32::from_be_bytes([0, high, middle, low]) as usize {
            ..=MAX_HEADER_LEN => Ok(None),
            header if header > len - PREFIX_LEN => Err(FrameError::HeaderTooLong { header, frame: len }),
            header_len => Ok(Some(Self { header_type, header_len, len, passed: 0, ends: Default::default() })),
        }
    }

    /// Returns how many of these bytes belong to the frame.
    fn pass(&mut self, bytes: &[u8]) -> usize {
        let len = bytes.len().min(self.len - self.passed);
        let in_bytes = |position: usize| position.saturating_sub(self.passed).min(len);
        for (end, start) in self.ends.iter_mut().zip([PREFIX_LEN, PREFIX_LEN + self.header_len - END_LEN]) {
            end.extend_from_slice(&bytes[in_bytes(start)..in_bytes(start + END_LEN)]);
        }
        self.passed += len;
        len
    }

    fn answer(&self) -> Result<Command, FrameError> {
        let binary = |at: usize| Some(i32::from_be_bytes(*self.ends[0].get(at..)?.first_chunk()?));
        let json = |key| self.ends.iter().find_map(|end| number_after(end, key));
        let (opaque, flags) = match self.header_type {
            JSON_HEADER => (json("\"opaque\":"), json("\"flag\":")),
            BINARY_HEADER => (binary(5), binary(9)),
            other => return Err(FrameError::UnknownHeaderType(other)),
        };
        let error = FrameError::HeaderOverLimit(self.header_len);
        match opaque.filter(|_| flags.unwrap_or(0) & (RESPONSE_FLAG | ONEWAY_FLAG) == 0) {
            Some(opaque) => Ok(Command::response(response::SYSTEM_ERROR).with_opaque(opaque).with_remark(error)),
            None => Err(error),
        }
    }
}

/// Text within a string never matches, because its quotes are escaped.
fn number_after(json: &[u8], key: &str) -> Option<i32> {
    memchr::memmem::find_iter(json, key).find_map(|at| {
        let value = &json[at + key.len()..];
        let len = value.iter().position(|byte| matches!(byte, b',' | b'}'))?;
        str::from_utf8(&value[..len]).ok()?.trim().parse().ok()
    })
}
