//! Starts and stops a nameserver.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use gantry_daemon::{Probes, allowance};
use gantry_transport::{LoadError, Stalls, Transport};
use tokio::sync::{Semaphore, watch};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::doors::Doors;
use crate::files::Files;
use crate::kv::{KvStore, now_millis};
use crate::live::{self, Live};
use crate::state::State;
use crate::warm_up::Warmth;
use crate::{NamesrvConfig, invitation, metrics, upkeep};

const MAX_INQUIRIES: usize = 8;

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("cannot listen on {address} ({key}): {error}")]
    Listen { key: &'static str, address: SocketAddr, error: io::Error },
    #[error(transparent)]
    Probes(io::Error),
    #[error(transparent)]
    Keys(#[from] LoadError),
    #[error("cannot load the KV config {path:?}: {problem}; repair it, or remove it to take the brokers' copy")]
    KvFile { path: PathBuf, problem: String },
}

/// A nameserver that holds its ports, and serves once it is [run](Self::run).
pub struct NameServer {
    doors: Doors,
    address: SocketAddr,
    probes: Option<Probes>,
    state: Arc<State>,
    files: Option<Arc<Files>>,
    config_file: Option<PathBuf>,
}

impl NameServer {
    pub async fn start(config: NamesrvConfig) -> Result<Self, StartError> {
        let (doors, address) = Doors::open(&config).await?;
        let probes = match config.http_port {
            0 => None,
            port => Some(Probes::bind(SocketAddr::new(config.bind_address, port)).await.map_err(StartError::Probes)?),
        };
        let files = config.kv_config_path.as_deref().map(|path| Arc::new(Files::new(path, address.port())));
        let table = files.as_ref().map(|files| files.load_kv(now_millis())).transpose()?.unwrap_or_default();
        let state = Arc::new(State {
            transport: Transport::load(config.transport())?,
            live: Live::new(&config).into(),
            stalls: Stalls::new(max_buffered_bytes(&config)),
            max_connections: max_connections(&config),
            config,
            metrics: Default::default(),
            open_connections: Default::default(),
            routes: Default::default(),
            brokers_changed: Default::default(),
            kv: KvStore::new(table, files.clone()),
            warmth: watch::Sender::new(Warmth::Cold(Vec::new())),
            remembered: files.as_ref().map(|files| files.load_broker_names()).unwrap_or_default(),
            started: Instant::now(),
            inquiries: Semaphore::new(MAX_INQUIRIES),
            complaints: Default::default(),
            connections: Default::default(),
        });
        Ok(Self { doors, address, probes, state, files, config_file: None })
    }

    pub fn local_addr(&self) -> SocketAddr {
        self.address
    }

    /// Follows changes to `expectedBrokerNames`, `brokerAddresses` and `advertisedAddresses` in this file.
    pub fn with_config_file(self, config_file: Option<PathBuf>) -> Self {
        Self { config_file, ..self }
    }

    /// Serves until `stop`. Nothing that happens after the start is fatal.
    pub async fn run(self, stop: CancellationToken) -> Result<(), Infallible> {
        let Self { doors, address, probes, state, files, config_file } = self;
        tracing::info!(%address, "the nameserver is listening");
        let probes = probes.map(|probes| tokio::spawn(metrics::serve(probes, state.clone(), stop.clone())));
        let mut connections = JoinSet::new();
        tokio::select! {
            never = doors.accept(&state, &mut connections) => match never {},
            never = upkeep::watch_brokers(&state, files.as_deref()) => match never {},
            never = invitation::call_brokers(&state) => match never {},
            never = live::follow(&state, config_file.as_deref()) => match never {},
            never = state.transport.follow_files() => match never {},
            never = upkeep::save_kv_on_change(&state) => match never {},
            () = stop.cancelled() => {}
        }
        connections.shutdown().await;
        if let Err(error) = state.kv.save().await {
            tracing::warn!(%error, "the KV config is not saved on this nameserver");
        }
        if let Some(probes) = probes {
            let _ = probes.await;
        }
        Ok(())
    }
}

fn max_connections(config: &NamesrvConfig) -> usize {
    let fitting = (allowance::memory_bytes() / (16 << 10)).clamp(1024, 100_000).min(allowance::open_files() / 4 * 3);
    if config.max_connections == 0 { fitting as usize } else { config.max_connections }
}

fn max_buffered_bytes(config: &NamesrvConfig) -> usize {
    let fitting = (allowance::memory_bytes() / 4).clamp(16 << 20, 128 << 20);
    if config.max_buffered_bytes == 0 { fitting as usize } else { config.max_buffered_bytes }
}
