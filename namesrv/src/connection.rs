//! Serves one connection. Requests take effect in the order they came; those that must wait do not hold up the rest.

use std::io;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use gantry_protocol::code::response;
use gantry_protocol::{Command, MAX_FRAME_LEN};
use gantry_transport::{Stall, Stream};
use tokio::io::AsyncWriteExt;
use tokio::time::{Instant, sleep_until, timeout};

use crate::handlers::{Caller, Outcome, Session};
use crate::reader::{Incoming, Reader};
use crate::routes::ConnectionId;
use crate::state::State;

/// Above this, the connection is not read until one is answered.
const MAX_WAITING_REQUESTS: usize = 16;
const WRITE_TIMEOUT: Duration = Duration::from_secs(10);

/// `listener` is `None` on the main port.
pub async fn serve(state: &State, stream: Stream, listener: Option<&str>) {
    let Some(peer) = stream.peer() else { return };
    let id = ConnectionId(state.connections.fetch_add(1, Ordering::Relaxed));
    let session = Session::new(state, id, Caller { ip: peer.ip(), is_member: stream.is_member(), listener });
    let stall = Stall::new(state.stalls.clone());
    state.open_connections.fetch_add(1, Ordering::Relaxed);
    let outcome = tokio::select! {
        error = stall.eviction() => Err(error),
        outcome = exchange(&session, stream, stall) => outcome,
    };
    state.open_connections.fetch_sub(1, Ordering::Relaxed);
    if let Err(error) = outcome {
        state.complaints.connection_failed(peer, &error);
    }
    let mut routes = state.routes.lock();
    if routes.uses(id) {
        tracing::info!(%peer, "a broker's connection closed");
        routes.disconnect(id);
        state.brokers_changed.notify_one();
    }
}

async fn exchange(session: &Session<'_>, mut stream: Stream, mut stall: Stall) -> io::Result<()> {
    let (mut reader, mut waiting, mut last_active) = (Reader::default(), FuturesUnordered::new(), Instant::now());
    loop {
        let outcome = tokio::select! {
            // Polling first what was pushed last time round is what keeps requests in order.
            biased;
            Some(outcome) = waiting.next() => outcome,
            incoming = reader.next(&mut stream, &mut stall), if waiting.len() < MAX_WAITING_REQUESTS => match incoming? {
                Incoming::Command(request) => {
                    waiting.push(session.handle(request));
                    Outcome::Silence
                }
                Incoming::Refusal(answer) => Outcome::Answer(answer),
                Incoming::End => Outcome::Close,
            },
            () = sleep_until(last_active + session.state.config.max_idle_time), if waiting.is_empty() => Outcome::Close,
        };
        match outcome {
            Outcome::Answer(answer) => {
                let bytes = encode(answer);
                stall.hold(reader.memory() + bytes.len(), false);
                timeout(WRITE_TIMEOUT, async { stream.write_all(&bytes).await.and(stream.flush().await) }).await??;
                stall.hold(reader.memory(), true);
            }
            Outcome::Silence => {}
            Outcome::Close => return Ok(()),
        }
        last_active = Instant::now();
    }
}

fn encode(answer: Command) -> Vec<u8> {
    let bytes = answer.to_bytes();
    if bytes.len() <= MAX_FRAME_LEN {
        return bytes;
    }
    let remark = format!("the answer has {} bytes, more than a frame can hold", bytes.len());
    Command::response(response::SYSTEM_ERROR).with_remark(remark).with_opaque(answer.opaque).to_bytes()
}
