//! Starts and stops a nameserver.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use gantry_daemon::Probes;
use gantry_transport::{LoadError, Transport};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::files::Files;
use crate::kv::{KvStore, now_millis};
use crate::state::State;
use crate::warm_up::Warmth;
use crate::{NamesrvConfig, connection, invitation, metrics, upkeep};

const ACCEPT_RETRY: Duration = Duration::from_millis(200);
const FULL_WARNING_PERIOD: Duration = Duration::from_secs(60);

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("cannot listen on {address} (listenPort): {error}")]
    Listen { address: SocketAddr, error: io::Error },
    #[error(transparent)]
    Probes(io::Error),
    #[error(transparent)]
    Keys(#[from] LoadError),
    #[error("cannot load the KV config {path:?}: {problem}; repair it, or remove it to take the brokers' copy")]
    KvFile { path: PathBuf, problem: String },
}

/// A nameserver that holds its ports, and serves once it is [run](Self::run).
pub struct NameServer {
    listener: TcpListener,
    address: SocketAddr,
    probes: Option<Probes>,
    state: Arc<State>,
    files: Option<Arc<Files>>,
    config_file: Option<PathBuf>,
}

impl NameServer {
    pub async fn start(config: NamesrvConfig) -> Result<Self, StartError> {
        let address = SocketAddr::new(config.bind_address, config.listen_port);
        let cannot_listen = |error| StartError::Listen { address, error };
        let listener = TcpListener::bind(address).await.map_err(cannot_listen)?;
        let address = listener.local_addr().map_err(cannot_listen)?;
        let probes = match config.http_port {
            0 => None,
            port => Some(Probes::bind(SocketAddr::new(config.bind_address, port)).await.map_err(StartError::Probes)?),
        };
        let files = config.kv_config_path.as_deref().map(|path| Arc::new(Files::new(path, address.port())));
        let table = files.as_ref().map(|files| files.load_kv(now_millis())).transpose()?.unwrap_or_default();
        let state = Arc::new(State {
            transport: Transport::load(config.transport())?,
            config,
            metrics: Default::default(),
            open_connections: Default::default(),
            routes: Default::default(),
            brokers_changed: Default::default(),
            kv: KvStore::new(table, files.clone()),
            warmth: watch::Sender::new(Warmth::Cold(Vec::new())),
            remembered: files.as_ref().map(|files| files.load_broker_names()).unwrap_or_default(),
            started: Instant::now(),
            read_budget: Default::default(),
            connections: Default::default(),
        });
        Ok(Self { listener, address, probes, state, files, config_file: None })
    }

    pub fn local_addr(&self) -> SocketAddr {
        self.address
    }

    /// Follows changes to `expectedBrokerNames` and `brokerAddresses` in this file.
    pub fn with_config_file(self, config_file: Option<PathBuf>) -> Self {
        Self { config_file, ..self }
    }

    /// Serves until `stop`. Nothing that happens after the start is fatal.
    pub async fn run(self, stop: CancellationToken) -> Result<(), Infallible> {
        let Self { listener, address, probes, state, files, config_file } = self;
        tracing::info!(%address, "the nameserver is listening");
        let probes = probes.map(|probes| tokio::spawn(metrics::serve(probes, state.clone(), stop.clone())));
        let mut connections = JoinSet::new();
        tokio::select! {
            never = accept(listener, &state, &mut connections) => match never {},
            never = upkeep::watch_brokers(&state, files.as_deref(), config_file.as_deref()) => match never {},
            never = invitation::call_brokers(&state, config_file.as_deref()) => match never {},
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

async fn accept(listener: TcpListener, state: &Arc<State>, connections: &mut JoinSet<()>) -> Infallible {
    let mut warned_at: Option<Instant> = None;
    loop {
        let outcome = tokio::select! {
            biased;
            Some(_) = connections.join_next() => continue,
            outcome = listener.accept() => outcome,
        };
        match outcome {
            Ok((socket, _)) if connections.len() < state.config.max_connections => {
                connections.spawn(connection::serve(Arc::clone(state), socket));
            }
            // Closing at once sends the client to the next nameserver.
            Ok(_) if warned_at.is_some_and(|at| at.elapsed() < FULL_WARNING_PERIOD) => {}
            Ok(_) => {
                warned_at = Some(Instant::now());
                tracing::warn!(
                    limit = state.config.max_connections,
                    "turning connections away: maxConnections is reached"
                );
            }
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(ACCEPT_RETRY).await;
            }
        }
    }
}
