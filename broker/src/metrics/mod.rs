//! What the HTTP port says of this broker.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use gantry_daemon::Probes;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::node::Node;
use crate::{BrokerConfig, BrokerError};

#[derive(Default)]
pub struct Metrics {
    relayed_requests: AtomicU64,
}

impl Metrics {
    pub fn relayed(&self, requests: usize) {
        self.relayed_requests.fetch_add(requests as u64, Ordering::Relaxed);
    }
}

pub async fn serve_probes(
    config: &BrokerConfig,
    node: Arc<OnceLock<Arc<Node>>>,
) -> Result<Option<AbortOnDropHandle<()>>, BrokerError> {
    if config.http_port == 0 {
        return Ok(None);
    }
    let probes =
        Probes::bind(SocketAddr::new(config.bind_address, config.http_port)).await.map_err(BrokerError::Probes)?;
    let readiness = move || node.get().map_or(Err("opening the store".into()), |node| node.readiness());
    Ok(Some(AbortOnDropHandle::new(tokio::spawn(probes.serve(readiness, CancellationToken::new())))))
}
