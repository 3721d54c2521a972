//! Follows the list of nameservers that an HTTP server gives out, as `host:port;host:port`.

use std::collections::BTreeSet;
use std::error::Error;
use std::net::SocketAddr;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Empty, Limited};
use hyper::{Request, Uri, header};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::sync::watch;

use super::resolver::Addresses;
use crate::config::parse_nameservers;

const PATIENCE: Duration = Duration::from_secs(3);
const MAX_LIST_BYTES: usize = 4096;

type Failure = Box<dyn Error + Send + Sync>;

/// A failure, or an empty list, leaves the last addresses in place.
pub(super) async fn follow(url: Uri, period: Duration, resolved: watch::Sender<Addresses>) {
    let mut failing = false;
    loop {
        let answer = tokio::time::timeout(PATIENCE, fetch(&url)).await.unwrap_or_else(|late| Err(late.into()));
        if let (Err(error), false) = (&answer, failing) {
            tracing::warn!(%url, %error, "cannot get the nameservers from the address server; still trying");
        }
        failing = answer.is_err();
        if let Ok(addresses) = answer {
            resolved.send_if_modified(|known| known.set(&url.to_string(), addresses));
        }
        tokio::time::sleep(period).await;
    }
}

async fn fetch(url: &Uri) -> Result<BTreeSet<SocketAddr>, Failure> {
    let authority = url.authority().ok_or("the URL has no host")?;
    let socket = TcpStream::connect(format!("{}:{}", authority.host(), authority.port_u16().unwrap_or(80))).await?;
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(socket)).await?;
    let path = url.path_and_query().map_or("/", |path| path.as_str());
    let request = Request::get(path).header(header::HOST, authority.as_str()).body(Empty::<Bytes>::new())?;
    let exchange = async move {
        let response = sender.send_request(request).await?;
        if !response.status().is_success() {
            return Err(format!("it answers {}", response.status()).into());
        }
        Ok::<_, Failure>(Limited::new(response.into_body(), MAX_LIST_BYTES).collect().await?.to_bytes())
    };
    let body = tokio::join!(exchange, connection).0?;
    let mut addresses = BTreeSet::new();
    for name in parse_nameservers(&String::from_utf8_lossy(&body))? {
        addresses.extend(tokio::net::lookup_host(name).await?);
    }
    if addresses.is_empty() { Err("its list is empty".into()) } else { Ok(addresses) }
}
