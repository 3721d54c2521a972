//! The HTTP port. Anyone may reach it, so all that a peer can make it hold is bounded.

use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use axum::Router;
use axum::body::Bytes;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::{Complaints, metrics};

/// One more closes the oldest. Refusing it would let idle peers fail the liveness probe.
const MAX_CONNECTIONS: usize = 64;
/// For a connection's one request and its answer. Prometheus waits as long by default.
const MAX_CONNECTION_TIME: Duration = Duration::from_secs(10);
const MAX_HEADER_BYTES: usize = 16 << 10;
/// Pages of metrics that are being made or sent.
const MAX_PAGES: usize = 4;
const ACCEPT_RETRY: Duration = Duration::from_millis(200);

/// The HTTP port that answers `/healthz` and `/readyz`.
#[derive(Debug)]
pub struct Probes {
    listener: TcpListener,
    pages: Router,
}

impl Probes {
    /// Takes the port. The error names it.
    pub async fn bind(address: SocketAddr) -> io::Result<Self> {
        match TcpListener::bind(address).await {
            Ok(listener) => Ok(Self { listener, pages: Router::new() }),
            Err(error) => Err(io::Error::new(error.kind(), format!("cannot listen on {address} (httpPort): {error}"))),
        }
    }

    pub fn local_addr(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }

    /// Also answers `/metrics`, with the OpenMetrics text that `render` makes and with the process's own metrics.
    ///
    /// `render` runs on a thread that may wait, and never twice at once.
    #[must_use]
    pub fn with_metrics(self, render: impl Fn() -> String + Send + Sync + 'static) -> Self {
        let started = SystemTime::now();
        let whole_page = move || {
            let mut text = render();
            text.truncate(text.trim_end_matches("# EOF\n").len());
            text + &metrics::render(&[], move |page| metrics::process::write(page, started))
        };
        let (render, places) = (Arc::new(Mutex::new(whole_page)), Arc::new(Semaphore::new(MAX_PAGES)));
        Self { pages: self.pages.route("/metrics", get(move || scrape(render, places))), ..self }
    }

    /// Answers until `stop`. `/readyz` is 200 while `readiness` is `Ok`, and otherwise 503 with its reason.
    pub async fn serve<F>(self, readiness: F, stop: CancellationToken)
    where
        F: Fn() -> Result<(), String> + Send + Sync + 'static,
    {
        let readiness = Arc::new(readiness);
        let ready = move || {
            std::future::ready(match readiness() {
                Ok(()) => (StatusCode::OK, "ready\n".to_owned()),
                Err(reason) => (StatusCode::SERVICE_UNAVAILABLE, reason + "\n"),
            })
        };
        let routes = self.pages.route("/healthz", get("alive\n")).route("/readyz", get(ready));
        let (mut connections, complaints) = (VecDeque::<AbortOnDropHandle<()>>::new(), Complaints::default());
        while let Some(accepted) = stop.run_until_cancelled(self.listener.accept()).await {
            match accepted {
                Ok((socket, _)) => {
                    connections.retain(|connection| !connection.is_finished());
                    if connections.len() == MAX_CONNECTIONS {
                        connections.pop_front();
                    }
                    connections.push_back(AbortOnDropHandle::new(tokio::spawn(answer(socket, routes.clone()))));
                    // So that a request that has arrived is read before a backlog of others can push it out.
                    tokio::task::yield_now().await;
                }
                Err(error) => {
                    complaints.warn(format_args!("cannot accept a connection on httpPort: {error}"));
                    tokio::time::sleep(ACCEPT_RETRY).await;
                }
            }
        }
    }
}

async fn answer(socket: TcpStream, routes: Router) {
    let exchange = http1::Builder::new()
        .keep_alive(false)
        .half_close(true)
        .max_buf_size(MAX_HEADER_BYTES)
        .serve_connection(TokioIo::new(socket), TowerToHyperService::new(routes));
    if let Ok(Err(error)) = tokio::time::timeout(MAX_CONNECTION_TIME, exchange).await {
        tracing::debug!(%error, "a connection to httpPort failed");
    }
}

/// Keeps its place until its last byte is sent.
struct HeldPage {
    text: String,
    _place: OwnedSemaphorePermit,
}

impl AsRef<[u8]> for HeldPage {
    fn as_ref(&self) -> &[u8] {
        self.text.as_bytes()
    }
}

async fn scrape(render: Arc<Mutex<impl Fn() -> String + Send + 'static>>, places: Arc<Semaphore>) -> Response {
    const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    let Ok(place) = places.acquire_owned().await else { return StatusCode::SERVICE_UNAVAILABLE.into_response() };
    match tokio::task::spawn_blocking(move || HeldPage { text: render.lock()(), _place: place }).await {
        Ok(page) => ([("content-type", CONTENT_TYPE)], Bytes::from_owner(page)).into_response(),
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, Ordering};

    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpStream;

    use super::*;

    async fn fetch(address: SocketAddr, path: &str) -> String {
        let mut stream = TcpStream::connect(address).await.unwrap();
        stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).await.unwrap();
        let mut answer = String::new();
        stream.read_to_string(&mut answer).await.unwrap();
        answer
    }

    #[tokio::test]
    async fn an_unready_server_is_alive_and_says_why_it_is_not_ready() {
        static READY: AtomicBool = AtomicBool::new(false);
        let probes = Probes::bind(([127, 0, 0, 1], 0).into()).await.unwrap();
        let address = probes.local_addr().unwrap();
        let stop = CancellationToken::new();
        let readiness = || if READY.load(Ordering::SeqCst) { Ok(()) } else { Err("warming up".to_owned()) };
        let server = tokio::spawn(probes.serve(readiness, stop.clone()));

        assert!(fetch(address, "/healthz").await.starts_with("HTTP/1.0 200"));
        let unready = fetch(address, "/readyz").await;
        assert!(unready.starts_with("HTTP/1.0 503") && unready.ends_with("warming up\n"), "{unready}");
        READY.store(true, Ordering::SeqCst);
        assert!(fetch(address, "/readyz").await.starts_with("HTTP/1.0 200"));

        let _silent = TcpStream::connect(address).await.unwrap();
        stop.cancel();
        server.await.unwrap();
    }

    #[tokio::test]
    async fn stuck_scrapes_and_half_sent_requests_do_not_keep_a_probe_out() {
        let (release, stuck) = std::sync::mpsc::channel::<()>();
        let stuck = Mutex::new(stuck);
        let probes = Probes::bind(([127, 0, 0, 1], 0).into()).await.unwrap().with_metrics(move || {
            let _ = stuck.lock().recv();
            metrics::render(&[], |page| page.gauge("own", "Own", true))
        });
        let address = probes.local_addr().unwrap();
        tokio::spawn(probes.serve(|| Ok(()), CancellationToken::new()));

        let mut peers = Vec::new();
        for request in ["GET /metrics HTTP/1.0\r\n\r\n", "GET /hea"].repeat(MAX_CONNECTIONS) {
            peers.push(TcpStream::connect(address).await.unwrap());
            peers.last_mut().unwrap().write_all(request.as_bytes()).await.unwrap();
        }
        assert!(fetch(address, "/healthz").await.starts_with("HTTP/1.0 200"));
        for oldest in &mut peers[..MAX_CONNECTIONS] {
            assert_eq!(oldest.read(&mut [0]).await.unwrap_or(0), 0);
        }
        assert!(peers.last().unwrap().try_read(&mut [0]).is_err_and(|it| it.kind() == io::ErrorKind::WouldBlock));

        drop(release);
        let page = fetch(address, "/metrics").await;
        assert!(page.contains("\nown 1.0\n") && page.contains("\ngantry_build_info{"), "{page}");
        assert_eq!(page.find("# EOF\n"), Some(page.len() - 6));
    }
}
