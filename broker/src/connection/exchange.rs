//! The loop of one connection: read, dispatch, write.

use std::io;
use std::time::Instant;

use bytes::BytesMut;
use futures::{FutureExt, StreamExt};
use gantry_protocol::{Command, next_frame};
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;
use tokio::sync::{mpsc, watch};
use tokio::time::sleep_until;

use super::dispatch::Dispatcher;
use super::relay::{Event, Relay};

/// The read buffer starts small, and grows while reads fill it.
const READ_BYTES: std::ops::RangeInclusive<usize> = 4 << 10..=256 << 10;

/// Returns once the session is closing and all that it had read is answered.
pub async fn run(
    socket: &mut TcpStream,
    dispatcher: &mut Dispatcher,
    mut notices: mpsc::Receiver<Command>,
) -> io::Result<()> {
    let (node, session) = (dispatcher.context.node.clone(), dispatcher.context.session.clone());
    let mut input = Input { bytes: BytesMut::new(), read_bytes: *READ_BYTES.start() };
    let (mut reading, mut rerouting, mut last_traffic) = (true, false, Instant::now());
    let mut idle = std::pin::pin!(tokio::time::sleep(node.config.idle_timeout));
    let mut closing = std::pin::pin!(session.closing.cancelled());
    let mut master_change = std::pin::pin!(next_change(node.master_changes.subscribe()));
    loop {
        let now = Instant::now();
        let dispatched = dispatcher.dispatch(&mut input.bytes, now);
        if std::mem::take(&mut rerouting) || dispatcher.itinerary.has_waiting() {
            dispatcher.reroute();
        }
        if dispatcher.output.write_to(socket)? {
            last_traffic = now;
        }
        dispatched.map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))?;
        let has_frames = dispatcher.has_backlog() || next_frame(&input.bytes) != Ok(None);
        if has_frames && dispatcher.has_room() {
            tokio::task::coop::consume_budget().await;
            continue;
        }
        if !reading && dispatcher.is_idle() {
            return Ok(());
        }
        let (can_read, can_answer) = (reading && dispatcher.has_room(), dispatcher.can_answer());
        let deadline = dispatcher.itinerary.next_deadline();
        let finished = !reading && !has_frames && deadline.is_none();
        let (mut reader, writer) = socket.split();
        tokio::select! {
            read = input.read_from(&mut reader), if can_read => {
                last_traffic = Instant::now();
                if read? == 0 {
                    session.closing.cancel();
                }
                reading = !session.closing.is_cancelled();
            }
            Some(first) = dispatcher.open.next(), if can_answer => {
                dispatcher.complete(first);
                // One write for all that a commit has released.
                while dispatcher.can_answer()
                    && let Some(Some(finished)) = dispatcher.open.next().now_or_never()
                {
                    dispatcher.complete(finished);
                }
            }
            writable = writer.writable(), if !dispatcher.output.is_empty() => writable?,
            Some(notice) = notices.recv(), if can_answer => notice.encode(&mut dispatcher.output.buffer),
            Some(event) = relay_event(&mut dispatcher.relay, finished), if can_answer => dispatcher.relay_event(event),
            () = async { sleep_until(deadline.unwrap_or(now).into()).await }, if deadline.is_some() => {}
            changes = &mut master_change => {
                master_change.set(next_change(changes));
                rerouting = true;
            }
            () = &mut closing, if reading => reading = false,
            () = &mut idle => {
                let due = last_traffic + node.config.idle_timeout;
                if Instant::now() >= due {
                    return Err(io::ErrorKind::TimedOut.into());
                }
                idle.as_mut().reset(due.into());
            }
        }
    }
}

async fn relay_event(relay: &mut Option<Relay>, finished: bool) -> Option<io::Result<Event>> {
    Some(relay.as_mut()?.next(finished).await)
}

/// Owns its receiver, so that it stays registered from one turn of the loop to the next.
async fn next_change<T>(mut changes: watch::Receiver<T>) -> watch::Receiver<T> {
    if changes.changed().await.is_err() {
        std::future::pending::<()>().await;
    }
    changes
}

struct Input {
    bytes: BytesMut,
    read_bytes: usize,
}

impl Input {
    async fn read_from(&mut self, reader: &mut (impl AsyncReadExt + Unpin)) -> io::Result<usize> {
        // A buffer that one large frame blew up is not kept.
        if self.bytes.is_empty() && self.bytes.try_reclaim(4 * READ_BYTES.end()) {
            self.bytes = BytesMut::new();
        }
        // Memory follows the bytes that have come, not the length that a frame declares.
        if self.spare() < self.read_bytes / 4 {
            self.bytes.reserve(self.read_bytes.max(self.bytes.len()));
        }
        let read = reader.read_buf(&mut self.bytes).await?;
        if self.spare() == 0 && read >= self.read_bytes / 2 {
            self.read_bytes = (2 * self.read_bytes).min(*READ_BYTES.end());
        }
        Ok(read)
    }

    fn spare(&self) -> usize {
        self.bytes.capacity() - self.bytes.len()
    }
}
