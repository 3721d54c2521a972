//! Finds the requests in what one connection sends.

use std::io;

use gantry_protocol::{Command, Frame, HeaderLimit, frame_len, next_request};
use gantry_transport::{Stall, Stream};
use tokio::io::AsyncReadExt;

/// Holds any request of a client. Only registrations and KV values need more.
const SMALL_BUFFER: usize = 1024;

pub enum Incoming {
    Command(Command),
    /// The answer to a request that was too large to read.
    Refusal(Command),
    End,
}

#[derive(Default)]
pub struct Reader {
    header_limit: HeaderLimit,
    buffer: Vec<u8>,
}

impl Reader {
    /// Cancelling it loses nothing.
    pub async fn next(&mut self, stream: &mut Stream, stall: &mut Stall) -> io::Result<Incoming> {
        loop {
            let (skipped, refusal) = self.header_limit.skip(&self.buffer)?;
            self.buffer.drain(..skipped);
            if let Some(refusal) = refusal {
                return Ok(Incoming::Refusal(refusal));
            }
            if let Some(bytes) = next_request(&self.buffer)? {
                let (command, len) = (Command::from(Frame::parse(bytes)?), bytes.len());
                self.buffer.drain(..len);
                self.buffer.shrink_to(SMALL_BUFFER);
                stall.hold(self.memory(), true);
                return Ok(Incoming::Command(command));
            }
            let held = self.buffer.len();
            if held == self.buffer.capacity() {
                // Memory follows what has arrived, not what a prefix promises.
                let missing = frame_len(&self.buffer)?.map_or(0, |len| len - held);
                self.buffer.reserve_exact(held.min(missing).max(SMALL_BUFFER));
                stall.hold(self.memory(), false);
            }
            if stream.read_buf(&mut self.buffer).await? == 0 {
                return Ok(Incoming::End);
            }
        }
    }

    pub fn memory(&self) -> usize {
        self.buffer.capacity()
    }
}
