//! Finds the requests in what one connection sends.

use std::io;

use gantry_protocol::{Command, Frame, frame_len, next_frame};
use gantry_transport::{Stall, Stream};
use tokio::io::AsyncReadExt;

/// Holds any request of a client. Only registrations and KV values need more.
const SMALL_BUFFER: usize = 1024;

#[derive(Default)]
pub struct Reader {
    buffer: Vec<u8>,
}

impl Reader {
    /// The next command, or `None` when the peer has closed. Cancelling it loses nothing.
    pub async fn next(&mut self, stream: &mut Stream, stall: &mut Stall) -> io::Result<Option<Command>> {
        loop {
            if let Some(bytes) = next_frame(&self.buffer)? {
                let (command, len) = (Command::from(Frame::parse(bytes)?), bytes.len());
                self.buffer.drain(..len);
                self.buffer.shrink_to(SMALL_BUFFER);
                stall.hold(self.memory(), true);
                return Ok(Some(command));
            }
            let held = self.buffer.len();
            if held == self.buffer.capacity() {
                // Memory follows what has arrived, not what a prefix promises.
                let missing = frame_len(&self.buffer)?.map_or(0, |len| len - held);
                self.buffer.reserve_exact(held.min(missing).max(SMALL_BUFFER));
                stall.hold(self.memory(), false);
            }
            if stream.read_buf(&mut self.buffer).await? == 0 {
                return Ok(None);
            }
        }
    }

    pub fn memory(&self) -> usize {
        self.buffer.capacity()
    }
}
