//! Client connections, one task each.
//!
//! | Module | Job |
//! |---|---|
//! | `exchange`, `output` | The loop that reads and writes |
//! | `dispatch` | Calls handlers, and turns their results into responses |
//! | `forward`, `itinerary`, `relay` | Away from the master: holds requests, and passes them on |
//! | `session`, `ticket` | One connection and one open request, as others see them |

mod dispatch;
mod exchange;
mod forward;
mod itinerary;
mod output;
mod relay;
mod session;
mod ticket;

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::net::sockopt::set_socket_linger;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use self::dispatch::Dispatcher;
pub use self::dispatch::MAX_OPEN_REQUESTS;
use self::session::Origin;
pub use self::session::Session;
use crate::consumers::ConnectionId;
use crate::handlers::Context;
use crate::node::Node;
use crate::replica::Relayed;

const MAX_CONNECTIONS: usize = 50_000;
/// How long a client has to read its last responses and close its own end.
const PARTING_TIME: Duration = Duration::from_secs(1);

/// Where connections come from.
pub struct Doors {
    /// The main port and the VIP port.
    pub listeners: [TcpListener; 2],
    pub relayed: mpsc::Receiver<Relayed>,
}

impl Doors {
    async fn next(&mut self) -> io::Result<(TcpStream, Origin)> {
        let (socket, address, relayed_for) = tokio::select! {
            accepted = self.listeners[0].accept() => accepted.map(|(socket, address)| (socket, address, None))?,
            accepted = self.listeners[1].accept() => accepted.map(|(socket, address)| (socket, address, None))?,
            Some((socket, client)) = self.relayed.recv() => (socket, client.address, Some(client.age)),
        };
        let now = Instant::now();
        let connected_at = relayed_for.and_then(|age| now.checked_sub(age)).unwrap_or(now);
        Ok((socket, Origin { address, connected_at, relayed: relayed_for.is_some(), is_member: false }))
    }
}

/// Serves until `closing`, then waits until every connection has answered what it had read.
pub async fn accept(node: Arc<Node>, mut doors: Doors, closing: CancellationToken) {
    let mut connections = JoinSet::new();
    for id in (0..).map(ConnectionId) {
        let accepted = tokio::select! {
            accepted = doors.next() => accepted,
            Some(_) = connections.join_next() => continue,
            () = closing.cancelled() => break,
        };
        match accepted {
            Ok((_, origin)) if connections.len() >= MAX_CONNECTIONS => {
                tracing::warn!(client = %origin.address, "refusing a connection, because {MAX_CONNECTIONS} are open");
            }
            Ok((socket, origin)) => drop(connections.spawn(serve(node.clone(), socket, id, origin, closing.clone()))),
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
    drop(doors);
    connections.join_all().await;
}

async fn serve(node: Arc<Node>, socket: TcpStream, id: ConnectionId, origin: Origin, closing: CancellationToken) {
    let Some(mut socket) = node.lister.invitations.divert(socket).await else { return };
    let (session, notices) = Session::new(id, origin, closing.child_token());
    let session = Arc::new(session);
    node.sessions.lock().insert(id, session.clone());
    let mut dispatcher = Dispatcher::new(Context { node: node.clone(), session: session.clone() });
    let exchanged = async {
        socket.set_nodelay(true)?;
        // If this process dies, the kernel then resets the connection. Java 4 fails its open requests on a reset,
        // but after an ordinary close it waits for their timeouts: 30 s for a pull.
        socket.set_zero_linger()?;
        exchange::run(&mut socket, &mut dispatcher, notices).await
    };
    match exchanged.await {
        Err(error) if error.kind() == io::ErrorKind::InvalidData => {
            tracing::warn!(client = %origin.address, "closing a connection: {error}");
        }
        Err(error) => tracing::debug!(client = %origin.address, %error, "a connection failed"),
        Ok(()) => {}
    }
    session.closing.cancel();
    // One-way requests count even if their sender is gone.
    dispatcher.finish_unheard().await;

    node.sessions.lock().remove(&id);
    node.clients.lock().disconnected(id);
    // Members whose broker goes away have not left their groups.
    if dispatcher.had_heartbeat && !closing.is_cancelled() {
        let rebalance = match origin.relayed {
            true => node.roster.lock().relay_ended(id, Instant::now()),
            false => node.roster.lock().disconnected(id),
        };
        node.roster_changed(&rebalance);
    }
    let _ = tokio::time::timeout(PARTING_TIME, part(socket)).await;
}

/// Closing with unread input would reset the connection, and could take the last responses with it.
async fn part(mut socket: TcpStream) -> io::Result<u64> {
    set_socket_linger(&socket, None)?;
    socket.shutdown().await?;
    tokio::io::copy(&mut socket, &mut tokio::io::sink()).await
}
