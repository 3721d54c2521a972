//! Serves one connection. Requests take effect in the order they came; those that must wait do not hold up the rest.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use gantry_protocol::code::response;
use gantry_protocol::{Command, MAX_FRAME_LEN};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::net::tcp::OwnedWriteHalf;
use tokio::time::{Instant, sleep_until, timeout};

use crate::handlers::{Outcome, Session};
use crate::reader::Reader;
use crate::routes::ConnectionId;
use crate::state::State;

/// Above this, the connection is not read until one is answered.
const MAX_WAITING_REQUESTS: usize = 16;
const WRITE_TIMEOUT: Duration = Duration::from_secs(10);

pub async fn serve(state: Arc<State>, socket: TcpStream) {
    let id = ConnectionId(state.connections.fetch_add(1, Ordering::Relaxed));
    let peer = socket.peer_addr().map(|peer| peer.to_string()).unwrap_or_default();
    state.open_connections.fetch_add(1, Ordering::Relaxed);
    let outcome = exchange(&Session::new(&state, id), socket).await;
    state.open_connections.fetch_sub(1, Ordering::Relaxed);
    match outcome {
        Err(error) if matches!(error.kind(), io::ErrorKind::InvalidData | io::ErrorKind::OutOfMemory) => {
            tracing::warn!(peer, %error, "closing a connection");
        }
        Err(error) => tracing::debug!(peer, %error, "a connection ended"),
        Ok(()) => {}
    }
    let mut routes = state.routes.lock();
    if routes.uses(id) {
        tracing::info!(peer, "a broker's connection closed");
        routes.disconnect(id);
        state.brokers_changed.notify_one();
    }
}

async fn exchange(session: &Session<'_>, socket: TcpStream) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let (reader, mut writer) = socket.into_split();
    let mut reader = Reader::new(reader, session.state.read_budget.clone());
    let mut waiting = FuturesUnordered::new();
    let mut last_active = Instant::now();
    loop {
        tokio::select! {
            // Polling first what was pushed last time round is what keeps requests in order.
            biased;
            Some(outcome) = waiting.next() => match outcome {
                Outcome::Answer(answer) => write(&mut writer, answer).await?,
                Outcome::Silence => {}
                Outcome::Close => return Ok(()),
            },
            request = reader.next(), if waiting.len() < MAX_WAITING_REQUESTS => match request? {
                Some(request) => waiting.push(session.handle(request)),
                None => return Ok(()),
            },
            () = sleep_until(last_active + session.state.config.max_idle_time), if waiting.is_empty() => return Ok(()),
        }
        last_active = Instant::now();
    }
}

async fn write(writer: &mut OwnedWriteHalf, answer: Command) -> io::Result<()> {
    let mut bytes = answer.to_bytes();
    if bytes.len() > MAX_FRAME_LEN {
        let remark = format!("the answer has {} bytes, more than a frame can hold", bytes.len());
        bytes = Command::response(response::SYSTEM_ERROR).with_remark(remark).with_opaque(answer.opaque).to_bytes();
    }
    timeout(WRITE_TIMEOUT, writer.write_all(&bytes)).await?
}
