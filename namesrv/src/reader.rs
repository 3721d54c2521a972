//! Reads requests from one connection, within a memory budget that all connections share.

use std::io;
use std::sync::Arc;

use gantry_protocol::{Command, Frame, frame_len, next_frame};
use tokio::io::AsyncReadExt;
use tokio::net::tcp::OwnedReadHalf;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// Holds any request of a client. Only registrations and KV values need more, and draw on the budget.
const SMALL_BUFFER: usize = 1024;
const SHARED_BUDGET: usize = 64 * 1024 * 1024;

#[derive(Clone)]
pub struct Budget(Arc<Semaphore>);

impl Default for Budget {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(SHARED_BUDGET)))
    }
}

pub struct Reader {
    socket: OwnedReadHalf,
    buffer: Vec<u8>,
    budget: Budget,
    borrowed: Vec<OwnedSemaphorePermit>,
}

impl Reader {
    pub fn new(socket: OwnedReadHalf, budget: Budget) -> Self {
        Self { socket, buffer: Vec::with_capacity(SMALL_BUFFER), budget, borrowed: Vec::new() }
    }

    /// The next command, or `None` when the peer has closed. Cancelling it loses nothing.
    pub async fn next(&mut self) -> io::Result<Option<Command>> {
        loop {
            if let Some(bytes) = next_frame(&self.buffer)? {
                let (command, len) = (Command::from(Frame::parse(bytes)?), bytes.len());
                self.buffer.drain(..len);
                self.buffer.shrink_to(SMALL_BUFFER);
                self.borrowed.clear();
                return Ok(Some(command));
            }
            if self.buffer.len() == self.buffer.capacity() {
                self.grow()?;
            }
            if self.socket.read_buf(&mut self.buffer).await? == 0 {
                return Ok(None);
            }
        }
    }

    /// Doubles a full buffer, but not past its frame: memory follows what has arrived, not what a prefix promises.
    fn grow(&mut self) -> io::Result<()> {
        let held = self.buffer.len();
        let more = held.min(frame_len(&self.buffer)?.unwrap_or(held) - held);
        let permit = Arc::clone(&self.budget.0).try_acquire_many_owned(more as u32);
        self.borrowed.push(
            permit.map_err(|_| {
                io::Error::new(io::ErrorKind::OutOfMemory, "too many large requests are arriving at once")
            })?,
        );
        self.buffer.reserve_exact(more);
        Ok(())
    }
}
