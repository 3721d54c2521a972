//! What the HTTP port says of this broker.
//!
//! Names that begin with `rocketmq_` are Apache's, as its Prometheus exporter spells them. What is true of a whole
//! set comes from its master alone, so that a sum over all replicas counts it once.

mod clients;
mod lag;
mod replication;
mod storage;
mod traffic;
mod worst;

use std::fmt;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use gantry_daemon::Probes;
use gantry_daemon::metrics::{self, Page};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::node::Node;
use crate::{BrokerConfig, BrokerError, topics};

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
    let (cluster, name, scraped) = (config.cluster_name.clone(), config.broker_name.clone(), node.clone());
    let probes = probes.with_metrics(move || {
        let node = scraped.get().cloned();
        let labels = [("cluster", &cluster[..]), ("node_type", "broker"), ("node_id", &name[..])];
        metrics::render(&labels, move |page| write(page, node.as_deref()))
    });
    let readiness = move || node.get().map_or(Err("opening the store".into()), |node| node.readiness());
    Ok(Some(AbortOnDropHandle::new(tokio::spawn(probes.serve(readiness, CancellationToken::new())))))
}

/// There is no `node` while the store is being opened. It may wait for the disk, and holds no lock for long.
fn write(page: &mut Page<'_>, node: Option<&Node>) -> fmt::Result {
    page.gauge("gantry_broker_ready", "1 while /readyz says so", node.is_some_and(|node| node.readiness().is_ok()))?;
    let Some(node) = node else { return Ok(()) };
    replication::write(page, node)?;
    storage::write(page, node)?;
    traffic::write(page, node)?;
    clients::write_connections(page, node)?;
    page.limits(&node.limits.report())?;
    if let Some(status) = node.transport.certificate_status() {
        page.certificate(status.expires, status.renewal_is_bad)?;
    }
    if let Ok(term) = node.term() {
        storage::write_contents(page, node, &term)?;
        clients::write_members(page, node)?;
        lag::write(page, node)?;
    }
    Ok(())
}

fn flag(is_so: bool) -> &'static str {
    if is_so { "true" } else { "false" }
}

/// The value of the label `is_system`. Either name may be empty.
fn is_system(topic: &str, group: &str) -> &'static str {
    let is_own_group = group.get(..12).is_some_and(|start| start.eq_ignore_ascii_case("CID_RMQ_SYS_"));
    flag(is_own_group || topics::is_reserved(topic) || topic.starts_with("RMQ_SYS_"))
}
