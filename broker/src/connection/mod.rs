//! Client connections: one task each, which reads, dispatches and writes.

mod dispatch;
pub mod output;

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, SocketAddrV4};
use std::sync::Arc;
use std::time::Duration;

use bytes::BytesMut;
use futures::{FutureExt, StreamExt};
use gantry_protocol::{Command, next_frame};
use tokio::io::AsyncReadExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, mpsc};
use tokio::task::JoinSet;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use self::dispatch::Dispatcher;
use crate::consumers::ConnectionId;
use crate::node::Node;

const MAX_CONNECTIONS: usize = 50_000;
/// The read buffer starts small, and grows while reads fill it.
const READ_BYTES: std::ops::RangeInclusive<usize> = 4 << 10..=256 << 10;
const MAX_NOTICES: usize = 64;
/// Each may hold a whole response that its client has not read.
const MAX_DISK_READS: usize = 4;

/// What handlers know of the connection that a request came on.
pub struct Session {
    pub id: ConnectionId,
    pub peer: SocketAddr,
    /// Cancelled once no more requests will be read. Held pulls are then answered.
    pub closing: CancellationToken,
    pub disk_reads: Semaphore,
}

impl Session {
    /// The client's address as a message record can hold it.
    pub fn born_host(&self) -> SocketAddrV4 {
        match self.peer.ip().to_canonical() {
            IpAddr::V4(ip) => SocketAddrV4::new(ip, self.peer.port()),
            IpAddr::V6(_) => SocketAddrV4::new(Ipv4Addr::UNSPECIFIED, self.peer.port()),
        }
    }
}

/// Serves both ports until `closing`, then waits until every connection has answered what it had read.
pub async fn accept(node: Arc<Node>, listeners: [TcpListener; 2], closing: CancellationToken) {
    let mut connections = JoinSet::new();
    for id in (0..).map(ConnectionId) {
        let accepted = tokio::select! {
            accepted = listeners[0].accept() => accepted,
            accepted = listeners[1].accept() => accepted,
            Some(_) = connections.join_next() => continue,
            () = closing.cancelled() => break,
        };
        match accepted {
            Ok((_, peer)) if connections.len() >= MAX_CONNECTIONS => {
                tracing::warn!(%peer, "refusing a connection, because {MAX_CONNECTIONS} are open");
            }
            Ok((socket, peer)) => {
                let session =
                    Session { id, peer, closing: closing.child_token(), disk_reads: Semaphore::new(MAX_DISK_READS) };
                connections.spawn(serve(node.clone(), socket, Arc::new(session), closing.clone()));
            }
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
    drop(listeners);
    connections.join_all().await;
}

async fn serve(node: Arc<Node>, socket: TcpStream, session: Arc<Session>, broker_closing: CancellationToken) {
    let Some(socket) = node.lister.invitations.divert(socket).await else { return };
    let (notifier, notices) = mpsc::channel(MAX_NOTICES);
    node.clients.lock().insert(session.id, notifier);
    let dispatcher = Dispatcher::new(node.clone(), session.clone());
    let mut connection =
        Connection { socket, input: BytesMut::new(), read_bytes: *READ_BYTES.start(), notices, dispatcher };
    match connection.exchange(&session, node.config.idle_timeout).await {
        Err(error) if error.kind() == io::ErrorKind::InvalidData => {
            tracing::warn!(peer = %session.peer, "closing a connection: {error}");
        }
        Err(error) => tracing::debug!(peer = %session.peer, %error, "a connection failed"),
        Ok(()) => {}
    }
    session.closing.cancel();
    // One-way requests count even if their sender is gone.
    connection.dispatcher.finish_unheard().await;

    node.clients.lock().remove(&session.id);
    // Members whose broker goes away have not left their groups.
    if connection.dispatcher.had_heartbeat() && !broker_closing.is_cancelled() {
        let rebalance = node.roster.lock().disconnected(session.id);
        node.roster_changed(&rebalance);
    }
}

struct Connection {
    socket: TcpStream,
    input: BytesMut,
    read_bytes: usize,
    notices: mpsc::Receiver<Command>,
    dispatcher: Dispatcher,
}

impl Connection {
    async fn exchange(&mut self, session: &Session, idle_timeout: Duration) -> io::Result<()> {
        let mut last_traffic = Instant::now();
        let mut idle = std::pin::pin!(tokio::time::sleep(idle_timeout));
        let mut closing = std::pin::pin!(session.closing.cancelled());
        let mut reading = true;
        loop {
            let dispatched = self.dispatcher.dispatch(&mut self.input);
            if self.dispatcher.output.write_to(&self.socket)? {
                last_traffic = Instant::now();
            }
            dispatched.map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))?;
            let has_room = self.dispatcher.has_room();
            if has_room && (self.dispatcher.has_backlog() || next_frame(&self.input) != Ok(None)) {
                tokio::task::coop::consume_budget().await;
                continue;
            }
            if !reading && self.dispatcher.is_idle() {
                return Ok(());
            }
            if reading && has_room {
                self.make_room_to_read();
            }
            let spare = self.input.capacity() - self.input.len();
            let (can_answer, has_output) = (self.dispatcher.can_answer(), !self.dispatcher.output.is_empty());
            let (mut reader, writer) = self.socket.split();
            tokio::select! {
                read = reader.read_buf(&mut self.input), if reading && has_room => {
                    last_traffic = Instant::now();
                    match read? {
                        0 => session.closing.cancel(),
                        read if read == spare => self.read_bytes = (2 * self.read_bytes).min(*READ_BYTES.end()),
                        _ => {}
                    }
                    reading = !session.closing.is_cancelled();
                }
                Some(finished) = self.dispatcher.open.next(), if can_answer => {
                    self.dispatcher.complete(finished);
                    // One write for all that a commit has released.
                    while self.dispatcher.can_answer()
                        && let Some(Some(finished)) = self.dispatcher.open.next().now_or_never()
                    {
                        self.dispatcher.complete(finished);
                    }
                }
                writable = writer.writable(), if has_output => writable?,
                Some(notice) = self.notices.recv(), if can_answer => notice.encode(&mut self.dispatcher.output.buffer),
                () = &mut closing, if reading => reading = false,
                () = &mut idle => {
                    if last_traffic.elapsed() >= idle_timeout {
                        return Err(io::ErrorKind::TimedOut.into());
                    }
                    idle.as_mut().reset(last_traffic + idle_timeout);
                }
            }
        }
    }

    fn make_room_to_read(&mut self) {
        // A buffer that one large frame blew up is not kept.
        if self.input.is_empty() && self.input.try_reclaim(4 * READ_BYTES.end()) {
            self.input = BytesMut::new();
        }
        // Memory follows the bytes that have come, not the length that a frame declares.
        if self.input.capacity() - self.input.len() < self.read_bytes / 4 {
            self.input.reserve(self.read_bytes.max(self.input.len()));
        }
    }
}
