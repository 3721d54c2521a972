//! One HTTP/2 connection.

use std::collections::HashMap;
use std::convert::Infallible;
use std::error::Error;
use std::future::{poll_fn, ready};
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::Poll;
use std::time::{Duration, Instant};

use gantry_transport::{Stall, Stream};
use hyper::server::conn::http2::Builder;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::chores::{Chores, Spawner};
use super::peer::Peer;
use super::service;
use crate::connection::Origin;
use crate::limits::Quota;
use crate::node::Node;

const MAX_STREAMS: u32 = 2048;
const MAX_LOOKUPS: usize = 8;
const MAX_HEADER_BYTES: u32 = 8 << 10;
/// Of requests that are open. Beyond it, more are refused.
const MAX_REQUEST_BYTES: usize = 64 << 20;
/// Of what waits for the client. Beyond it, the connection is closed.
const MAX_STALLED_BYTES: usize = 256 << 20;
/// Of a connection that has only asked for routes. Kept until the next question, it could be to a node that has
/// gone silent, which Java takes over five minutes to notice.
const ROUTES_ONLY_IDLE: Duration = Duration::from_secs(5);
/// After GOAWAY: for the calls that crossed it, and then for those that were held.
const PARTING_TIMES: [Duration; 2] = [Duration::from_millis(500), Duration::from_secs(3)];

/// What the calls of one connection share.
pub struct Front {
    pub node: Arc<Node>,
    pub origin: Origin,
    /// By client id. A proxy, or an SDK that shares channels, brings several.
    pub peers: Mutex<HashMap<String, Arc<Peer>>>,
    pub request_bytes: Arc<Quota>,
    /// Requests that have half arrived, and responses that are not read.
    pub stalled_bytes: Arc<Quota>,
    /// A receive outlasts its stream, if the client cancels it.
    pub receives: Arc<Quota>,
    /// Held while the bodies of a receive are expanded.
    pub expansions: tokio::sync::Mutex<()>,
    /// Each lookup of a route may dial a nameserver, and its answer can be far larger than its request.
    pub lookups: Semaphore,
    /// The broker is stopping.
    pub closing: CancellationToken,
    /// The client has been told to make its next calls on another connection.
    pub leaving: CancellationToken,
    /// The connections in memory take no more requests, and answer what they hold.
    pub draining: CancellationToken,
    pub chores: Spawner,
}

/// Returns once all that the client has asked is done.
pub async fn serve(node: Arc<Node>, stream: Stream, origin: Origin, closing: CancellationToken) -> io::Result<()> {
    let mut chores = Chores::default();
    let front = Arc::new(Front {
        node,
        origin,
        peers: Mutex::default(),
        request_bytes: Quota::new(MAX_REQUEST_BYTES),
        stalled_bytes: Quota::new(MAX_STALLED_BYTES),
        receives: Quota::new(MAX_STREAMS as usize),
        expansions: Default::default(),
        lookups: Semaphore::new(MAX_LOOKUPS),
        leaving: closing.child_token(),
        closing,
        draining: CancellationToken::new(),
        chores: chores.spawner.clone(),
    });
    let parting = async {
        front.leaving.cancelled().await;
        sleep(PARTING_TIMES[0]).await;
        front.draining.cancel();
        sleep(PARTING_TIMES[1]).await;
    };
    let result = tokio::select! {
        result = exchange(&front, stream, &mut chores) => result,
        () = parting => Ok(()),
    };
    front.draining.cancel();
    chores.finish().await;
    result
}

async fn exchange(front: &Arc<Front>, stream: Stream, chores: &mut Chores) -> io::Result<()> {
    let (was_called, usual) = (AtomicBool::new(false), front.node.config.idle_timeout);
    let short = if front.node.is_elected() { ROUTES_ONLY_IDLE.min(usual) } else { usual };
    let service = service_fn(|request| {
        was_called.store(true, Relaxed);
        service::answer(front.clone(), request)
    });
    let mut builder = Builder::new(front.chores.clone());
    builder.max_concurrent_streams(MAX_STREAMS).max_pending_accept_reset_streams(MAX_STREAMS as usize);
    builder.max_header_list_size(MAX_HEADER_BYTES).auto_date_header(false);
    let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));

    let mut stall = Stall::new(front.node.limits.stalls.clone());
    let (mut eviction, mut idle) = (pin!(stall.eviction()), pin!(sleep(short)));
    let mut leaving = pin!(front.leaving.cancelled());
    let (mut has_left, mut last_call, mut was_stalled) = (false, Instant::now(), 0);
    poll_fn(|context| {
        while idle.as_mut().poll(context).is_ready() {
            let idle_timeout = if front.peers.lock().is_empty() { short } else { usual };
            // Every SDK sends heartbeats, so an open stream alone is no sign of life.
            if last_call.elapsed() >= idle_timeout {
                front.leaving.cancel();
                last_call = Instant::now();
            }
            idle.as_mut().reset((last_call + idle_timeout).into());
        }
        if !has_left && leaving.as_mut().poll(context).is_ready() {
            has_left = true;
            connection.as_mut().graceful_shutdown();
        }
        if let Poll::Ready(result) = chores.poll_beside(&mut connection, context) {
            return Poll::Ready(result.map_err(explain));
        }
        if was_called.swap(false, Relaxed) {
            last_call = Instant::now();
        }
        let stalled = front.stalled_bytes.used();
        stall.hold(stalled, stalled < std::mem::replace(&mut was_stalled, stalled));
        if stalled > MAX_STALLED_BYTES {
            return Poll::Ready(Err(io::Error::new(io::ErrorKind::OutOfMemory, "it does not read its responses")));
        }
        eviction.as_mut().poll(context).map(Err)
    })
    .await
}

/// Answers every call with the reason why it is not served, for as long as the caller waits.
pub async fn turn_away(stream: Stream, reason: &str) {
    let refusal = tonic::Status::unavailable(reason);
    let service = service_fn(move |_| ready(Ok::<_, Infallible>(refusal.clone().into_http::<tonic::body::Body>())));
    let _ = Builder::new(TokioExecutor::new()).serve_connection(TokioIo::new(stream), service).await;
}

fn explain(error: hyper::Error) -> io::Error {
    let cause = error.source().unwrap_or(&error);
    let kind = cause.downcast_ref::<io::Error>().map_or(io::ErrorKind::InvalidData, io::Error::kind);
    io::Error::new(kind, format!("HTTP/2 for gRPC: {cause}"))
}
