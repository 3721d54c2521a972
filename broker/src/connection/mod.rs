//! Client connections, one task each.
//!
//! | Module | Job |
//! |---|---|
//! | `doors` | Accepts connections, with or without TLS, for remoting or gRPC, or turns them away |
//! | `exchange`, `input`, `output` | The loop that reads and writes |
//! | `dispatch` | Calls handlers, and turns their results into responses |
//! | `load` | Bounds what one connection holds, and books it against the limits |
//! | `forward`, `itinerary`, `relay` | Away from the master: holds requests, and passes them on |
//! | `session`, `ticket` | One connection and one open request, as others see them |

mod dispatch;
mod doors;
mod exchange;
mod forward;
mod input;
mod itinerary;
mod load;
mod output;
mod relay;
mod session;
mod ticket;

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use gantry_transport::Stream;
use rustix::net::sockopt::set_socket_linger;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use self::dispatch::Dispatcher;
pub use self::doors::Doors;
use self::doors::{Arrival, Doorman, Guest, Seat};
use self::input::Input;
pub use self::load::MAX_OPEN_REQUESTS;
pub use self::session::{Origin, Session};
use crate::consumers::ConnectionId;
use crate::grpc;
use crate::handlers::Context;
use crate::node::Node;

/// How long a client has to read its last responses and close its own end.
const PARTING_TIME: Duration = Duration::from_secs(1);
const ACCEPT_RETRY_PAUSE: Duration = Duration::from_millis(100);

/// Serves until `closing`, then waits until every connection has answered what it had read.
pub async fn accept(node: Arc<Node>, mut doors: Doors, closing: CancellationToken) {
    let (doorman, mut connections) = (Arc::new(Doorman::new(node)), JoinSet::new());
    loop {
        let accepted = tokio::select! {
            accepted = doors.next() => accepted,
            Some(_) = connections.join_next() => continue,
            () = closing.cancelled() => break,
        };
        match accepted.map(|arrival| (arrival, doorman.seat())) {
            Ok(((arrival, origin), Some(seat))) => {
                connections.spawn(serve(doorman.clone(), arrival, origin, seat, closing.clone()));
            }
            Ok((_, None)) => {}
            Err(error) => {
                doorman.note_deafness(&error);
                tokio::time::sleep(ACCEPT_RETRY_PAUSE).await;
            }
        }
    }
    drop(doors);
    connections.join_all().await;
}

async fn serve(doorman: Arc<Doorman>, arrival: Arrival, mut origin: Origin, seat: Seat, closing: CancellationToken) {
    let admitted = closing.run_until_cancelled(Box::pin(doorman.admit(arrival, &mut origin, &seat))).await;
    let result = match admitted {
        Some(Ok(Some(Guest::Remoting(mut stream, input)))) => {
            let result = converse(&doorman.node, &mut stream, input, origin, closing.child_token(), &closing).await;
            result.unwrap_or_else(|error| doorman.note_failure(&origin, &error));
            let _ = tokio::time::timeout(PARTING_TIME, part(stream)).await;
            Ok(())
        }
        Some(Ok(Some(Guest::Grpc(stream)))) => {
            Box::pin(grpc::serve(doorman.node.clone(), stream, origin, closing)).await
        }
        Some(Err(error)) => Err(error),
        _ => Ok(()),
    };
    result.unwrap_or_else(|error| doorman.note_failure(&origin, &error));
}

/// Serves the remoting side of a gRPC client. It reads requests until `reading` is cancelled.
pub async fn serve_in_memory(
    node: Arc<Node>,
    mut pipe: Stream,
    origin: Origin,
    reading: CancellationToken,
    closing: CancellationToken,
) {
    if let Err(error) = converse(&node, &mut pipe, Input::default(), origin, reading, &closing).await {
        tracing::debug!(client = %origin.address, %error, "the connection of a gRPC client ended");
    }
}

/// A session, from its first request to its last response.
async fn converse(
    node: &Arc<Node>,
    stream: &mut Stream,
    input: Input,
    origin: Origin,
    reading: CancellationToken,
    closing: &CancellationToken,
) -> io::Result<()> {
    static NEXT_ID: AtomicU64 = AtomicU64::new(0);
    // If this process dies, the kernel then resets the connection. Java 4 fails its open requests on a reset,
    // but after an ordinary close it waits for their timeouts: 30 s for a pull.
    stream.socket().map_or(Ok(()), TcpStream::set_zero_linger)?;
    let id = ConnectionId(NEXT_ID.fetch_add(1, Ordering::Relaxed));
    let (session, notices) = Session::new(id, origin, reading);
    let session = Arc::new(session);
    node.sessions.lock().insert(id, session.clone());
    let mut dispatcher = Dispatcher::new(Context { node: node.clone(), session: session.clone() });
    let result = exchange::run(stream, input, &mut dispatcher, notices).await;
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
    result
}

/// Closing with unread input would reset the connection, and could take the last responses with it.
async fn part(mut stream: Stream) -> io::Result<u64> {
    stream.socket().map_or(Ok(()), |socket| set_socket_linger(socket, None))?;
    stream.shutdown().await?;
    tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
}
