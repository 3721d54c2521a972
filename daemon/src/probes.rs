use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use axum::http::StatusCode;
use axum::routing::get;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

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

    /// Also answers `/metrics`, with the OpenMetrics text that `render` makes.
    #[must_use]
    pub fn with_metrics(self, render: impl Fn() -> String + Send + Sync + 'static) -> Self {
        const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
        let render = Arc::new(render);
        let page = move || std::future::ready(([("content-type", CONTENT_TYPE)], render()));
        Self { pages: self.pages.route("/metrics", get(page)), ..self }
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
        // Not axum's graceful shutdown: a peer that never finishes its request would hold that up for ever.
        if let Some(Err(error)) = stop.run_until_cancelled(axum::serve(self.listener, routes).into_future()).await {
            tracing::error!(%error, "the probe port stopped answering");
        }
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
}
