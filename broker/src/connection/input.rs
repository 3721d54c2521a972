//! What a connection has read and not yet used.

use std::io;
use std::ops::RangeInclusive;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::BytesMut;
use gantry_protocol::frame_len;
use gantry_transport::Stream;
use tokio_util::io::poll_read_buf;

/// Each read has room for twice the last one.
const READ_BYTES: RangeInclusive<usize> = 4 << 10..=256 << 10;

#[derive(Default)]
pub struct Input {
    pub bytes: BytesMut,
    last_read: usize,
    /// The size of the buffer that `bytes` lies in.
    allocated: usize,
}

impl Input {
    pub fn starting_with(bytes: &[u8]) -> Self {
        Self { bytes: bytes.into(), ..Self::default() }
    }

    /// Returns how many bytes came: 0 at the end.
    pub fn poll_read(&mut self, stream: &mut Stream, context: &mut Context<'_>) -> Poll<io::Result<usize>> {
        let wanted = (2 * self.last_read).clamp(*READ_BYTES.start(), *READ_BYTES.end());
        let held = self.bytes.len();
        let missing = frame_len(&self.bytes).ok().flatten().map_or(0, |len| len.saturating_sub(held));
        let spare = self.bytes.capacity() - held;
        if spare < wanted / 4 && !(1..=spare).contains(&missing) {
            // Memory follows the bytes that have come, not the length that a frame declares.
            let mut larger = BytesMut::with_capacity(held + wanted.max(held.min(missing)));
            larger.extend_from_slice(&self.bytes);
            (self.allocated, self.bytes) = (larger.capacity(), larger);
        }
        let read = poll_read_buf(Pin::new(stream), context, &mut self.bytes);
        match read {
            Poll::Ready(Ok(read)) => self.last_read = read,
            _ => self.shed(),
        }
        read
    }

    /// Lets go of a buffer that holds little or nothing. Most connections are idle most of the time.
    pub fn shed(&mut self) {
        if self.bytes.len() <= *READ_BYTES.start() && self.allocated > self.bytes.len() {
            (self.allocated, self.bytes) = (self.bytes.len(), self.bytes[..].into());
        }
    }

    pub fn memory(&self) -> usize {
        self.allocated
    }
}
