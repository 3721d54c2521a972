//! Starting, running and stopping a broker.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, SocketAddrV4};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use gantry_store::{Store, StoreError, StoreOptions};
use gantry_transport::{LoadError, Transport};
use tokio::net::TcpListener;
use tokio::sync::{Semaphore, mpsc, watch};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::access::{Access, AccessError};
use crate::catalog::files::{self, ImportError};
use crate::catalog::{Catalog, Import};
use crate::config::BrokerConfig;
use crate::connection::Doors;
use crate::journal::Journal;
use crate::limits::Limits;
use crate::listing::Lister;
use crate::node::{Node, now_ms};
use crate::registration::{self, Directory, RegistrationConfig};
use crate::reload::ConfigFile;
use crate::replica::{self, Replica, ReplicaError};
use crate::stats::Stats;
use crate::{connection, metrics, offline, stop, upkeep};

/// How long a stop waits for each of its steps that depends on others.
const STOP_PATIENCE: Duration = Duration::from_secs(3);
const KEY_QUERIES: usize = 2;

/// Why a broker cannot start or go on. Each message is one line.
#[derive(Debug, thiserror::Error)]
pub enum BrokerError {
    #[error("cannot listen on {address} ({key}): {cause}")]
    Listen { key: &'static str, address: SocketAddr, cause: io::Error },
    #[error(transparent)]
    Probes(io::Error),
    #[error(transparent)]
    Keys(#[from] LoadError),
    #[error(transparent)]
    Access(#[from] AccessError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Import(#[from] ImportError),
    #[error("an import into {0:?} has not finished; run it again, or empty the directory")]
    HalfImported(PathBuf),
    #[error(transparent)]
    Replica(#[from] ReplicaError),
    #[error("a task of the broker failed: {0}")]
    Task(#[from] tokio::task::JoinError),
}

/// A broker that has its store and its ports, and serves once it is [run](Self::run).
pub struct Broker {
    node: Arc<Node>,
    doors: Doors,
    import: Import,
    replication: BoxFuture<'static, Result<(), ReplicaError>>,
    master_address: watch::Sender<Option<String>>,
    probes: Option<AbortOnDropHandle<()>>,
    config_file: Option<ConfigFile>,
}

impl Broker {
    pub async fn start(config: BrokerConfig) -> Result<Self, BrokerError> {
        // First, because recovery may take long and must not look like a dead process.
        let probed = Arc::new(OnceLock::new());
        let probes = metrics::serve_probes(&config, probed.clone()).await?;
        let (transport, access) = (Transport::load(config.transport())?, Access::load(&config)?);
        let limits = Limits::new(&config);
        let (store, import) = open_store(&config).await?;
        let listeners =
            [listen(&config, "listenPort", config.listen_port)?, listen(&config, "listenPort - 2", config.vip_port())?];
        let grpc = listen_for_grpc(&config)?;
        let journal = Arc::new(Journal::new(store, config.clone()));
        let master_address = watch::Sender::new(None);
        let (relay, relayed) = mpsc::channel(1);
        let (replica, replication) =
            Replica::start(&config, transport.clone(), journal.clone(), master_address.subscribe(), relay).await?;
        let node = Arc::new(Node {
            store_host: store_host(&config).await,
            started_ms: now_ms(),
            directory: Directory::new(transport.clone()),
            transport,
            access,
            limits,
            journal,
            replica,
            lister: Lister::default(),
            term: watch::Sender::new(None),
            master_changes: watch::Sender::new(None),
            roster: Default::default(),
            sessions: Default::default(),
            clients: Default::default(),
            calls: Default::default(),
            metrics: Default::default(),
            stats: Stats::new(config.max_series),
            key_queries: Semaphore::new(KEY_QUERIES),
            unwritten: Default::default(),
            config,
        });
        probed.get_or_init(|| node.clone());
        Ok(Self {
            node,
            doors: Doors { listeners, grpc, relayed },
            import,
            replication: replication.boxed(),
            master_address,
            probes,
            config_file: None,
        })
    }

    /// The one to give to gRPC clients.
    pub fn grpc_port(&self) -> u16 {
        let config = &self.node.config;
        config.grpc_port().filter(|_| self.doors.grpc.is_some()).unwrap_or(config.listen_port)
    }

    /// Makes the broker take edits of this file while it runs.
    #[must_use]
    pub fn following(self, config_file: Option<ConfigFile>) -> Self {
        Self { config_file, ..self }
    }

    /// Serves until `stop`, then answers what it has accepted and saves the store.
    pub async fn run(self, stop: CancellationToken) -> Result<(), BrokerError> {
        let Self { node, doors, import, replication, master_address, probes: _probes, config_file } = self;
        let config = &node.config;
        tracing::info!(name = config.broker_name, address = config.client_address(), store = ?config.store_dir, "broker started");
        if !config.has_nameservers() {
            tracing::warn!("no nameserver is given (-n or namesrvAddr), so clients will not find this broker");
        }
        let mut essential = JoinSet::new();
        essential.spawn(replication.map(|result| result.map_err(BrokerError::from)));
        essential.spawn(upkeep::run(node.clone()).map(|error| Err(error.into())));
        essential.spawn(keep_house(node.clone(), import, master_address));
        if let Some(file) = config_file {
            let node = node.clone();
            essential.spawn(async move { match node.follow_config(file).await {} });
        }

        let closing = CancellationToken::new();
        let connections =
            AbortOnDropHandle::new(tokio::spawn(connection::accept(node.clone(), doors, closing.clone())));
        let unlisting = CancellationToken::new();
        let registration = AbortOnDropHandle::new(tokio::spawn(register(node.clone(), unlisting.clone())));
        let serve_then_stop = async {
            let damage = tokio::select! {
                () = stop.cancelled() => None,
                damage = node.replica.give_way_if_damaged(), if node.is_elected() => Some(damage),
            };
            if node.is_elected() {
                stop::step_aside(&node).await;
            }
            unlisting.cancel();
            let _ = tokio::time::timeout(STOP_PATIENCE, registration).await;
            closing.cancel();
            let _ = tokio::time::timeout(STOP_PATIENCE, connections).await;
            stop::finish(&node).await?;
            damage.map_or(Ok(()), |damage| Err(damage.into()))
        };
        tokio::select! {
            Some(ended) = essential.join_next() => ended?,
            stopped = serve_then_stop => stopped,
        }
    }
}

async fn keep_house(node: Arc<Node>, import: Import, master: watch::Sender<Option<String>>) -> Result<(), BrokerError> {
    let mut registration = node.lister.status.subscribe();
    let pass_on_master_address = async {
        while registration.changed().await.is_ok() {
            let address = registration.borrow_and_update().master_replication_address.clone();
            master.send_if_modified(|known| std::mem::replace(known, address.clone()) != address);
        }
        std::future::pending().await
    };
    match tokio::select! {
        never = node.hold_office(import) => never,
        never = node.watch_master() => never,
        never = node.keep_listed() => never,
        never = node.transport.follow_files() => never,
        never = node.keep_access() => never,
        never = node.keep_stats() => never,
        never = node.expire_consumers() => never,
        never = node.replica.discard_damaged_copies(&node.config), if node.is_elected() => never,
        never = pass_on_master_address => never,
    } {}
}

async fn register(node: Arc<Node>, stop: CancellationToken) {
    let config = RegistrationConfig {
        nameservers: node.config.nameservers.clone(),
        address_server: node.config.address_server.clone().map(|url| (url, node.config.address_server_period)),
        cluster: node.config.cluster_name.clone(),
        broker_name: node.config.broker_name.clone(),
        period: node.config.register_period,
        transport: node.transport.clone(),
    };
    let (listing, status) = (node.lister.listing.subscribe(), node.lister.status.clone());
    registration::run(config, listing, node.clone(), &node.lister.invitations, &node.directory, status, stop).await;
}

async fn open_store(config: &BrokerConfig) -> Result<(Store<Catalog>, Import), BrokerError> {
    let (dir, hidden) = (config.store_dir.clone(), config.start_hidden);
    if dir.join(offline::UNFINISHED).exists() {
        return Err(BrokerError::HalfImported(dir));
    }
    let reserved_bytes = Some(config.disk_reserved_bytes).filter(|&bytes| bytes > 0);
    let options = StoreOptions { segment_bytes: config.segment_size, reserved_bytes };
    let store = replica::open_store(config, options).await?;
    tokio::task::spawn_blocking(move || {
        let initialised = store.machine().initialised;
        let import = if initialised { Import::default() } else { files::import(&dir.join("config"))? };
        Ok((store, Import { hidden, ..import }))
    })
    .await?
}

fn listen(config: &BrokerConfig, key: &'static str, port: u16) -> Result<TcpListener, BrokerError> {
    const BACKLOG: u32 = 1024;
    let address = SocketAddr::new(config.bind_address, port);
    let bind = || {
        let socket = if address.is_ipv4() { tokio::net::TcpSocket::new_v4() } else { tokio::net::TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(BACKLOG)
    };
    bind().map_err(|cause| BrokerError::Listen { key, address, cause })
}

/// Several brokers on one machine cannot all have the usual port, and each serves gRPC on its main one anyway.
fn listen_for_grpc(config: &BrokerConfig) -> Result<Option<TcpListener>, BrokerError> {
    match config.grpc_port().map(|port| listen(config, "grpcServerPort", port)).transpose() {
        Err(error) if config.grpc_server_port.is_none() => {
            tracing::warn!("{error}; gRPC clients must use listenPort");
            Ok(None)
        }
        listener => listener,
    }
}

/// Records have room for an IPv4 address only.
async fn store_host(config: &BrokerConfig) -> SocketAddrV4 {
    let addresses = tokio::net::lookup_host(config.client_address()).await;
    let found = addresses.into_iter().flatten().find_map(|address| match address.ip() {
        IpAddr::V4(ip) => Some(ip),
        IpAddr::V6(_) => None,
    });
    SocketAddrV4::new(found.unwrap_or(Ipv4Addr::UNSPECIFIED), config.listen_port)
}
