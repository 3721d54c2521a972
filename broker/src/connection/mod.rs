//! Client connections, one task each.
//!
//! | Module | Job |
//! |---|---|
//! | `doors` | Accepts connections, with or without TLS, or turns them away |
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
use std::time::{Duration, Instant};

use gantry_transport::Stream;
use rustix::net::sockopt::set_socket_linger;
use tokio::io::AsyncWriteExt;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use self::dispatch::Dispatcher;
pub use self::doors::Doors;
use self::doors::{Arrival, Doorman, Seat};
pub use self::load::MAX_OPEN_REQUESTS;
use self::session::Origin;
pub use self::session::Session;
use crate::consumers::ConnectionId;
use crate::handlers::Context;
use crate::node::Node;

/// How long a client has to read its last responses and close its own end.
const PARTING_TIME: Duration = Duration::from_secs(1);
const ACCEPT_RETRY_PAUSE: Duration = Duration::from_millis(100);

/// Serves until `closing`, then waits until every connection has answered what it had read.
pub async fn accept(node: Arc<Node>, mut doors: Doors, closing: CancellationToken) {
    let (doorman, mut connections) = (Arc::new(Doorman::new(node)), JoinSet::new());
    for id in (0..).map(ConnectionId) {
        let accepted = tokio::select! {
            accepted = doors.next() => accepted,
            Some(_) = connections.join_next() => continue,
            () = closing.cancelled() => break,
        };
        match accepted.map(|arrival| (arrival, doorman.seat())) {
            Ok(((arrival, origin), Some(seat))) => {
                connections.spawn(serve(doorman.clone(), arrival, origin, seat, id, closing.clone()));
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

async fn serve(
    doorman: Arc<Doorman>,
    arrival: Arrival,
    mut origin: Origin,
    seat: Seat,
    id: ConnectionId,
    closing: CancellationToken,
) {
    let admitted = closing.run_until_cancelled(Box::pin(doorman.admit(arrival, &mut origin, &seat))).await;
    let (mut stream, input) = match admitted {
        Some(Ok(Some(client))) => client,
        Some(Err(error)) => return doorman.note_failure(&origin, &error),
        _ => return,
    };
    let node = &doorman.node;
    let (session, notices) = Session::new(id, origin, closing.child_token());
    let session = Arc::new(session);
    node.sessions.lock().insert(id, session.clone());
    let mut dispatcher = Dispatcher::new(Context { node: node.clone(), session: session.clone() });
    let exchanged = async {
        // If this process dies, the kernel then resets the connection. Java 4 fails its open requests on a reset,
        // but after an ordinary close it waits for their timeouts: 30 s for a pull.
        stream.socket().set_zero_linger()?;
        exchange::run(&mut stream, input, &mut dispatcher, notices).await
    };
    if let Err(error) = exchanged.await {
        doorman.note_failure(&origin, &error);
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
    let _ = tokio::time::timeout(PARTING_TIME, part(stream)).await;
}

/// Closing with unread input would reset the connection, and could take the last responses with it.
async fn part(mut stream: Stream) -> io::Result<u64> {
    set_socket_linger(stream.socket(), None)?;
    stream.shutdown().await?;
    tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
}
