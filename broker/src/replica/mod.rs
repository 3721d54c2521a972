//! Replication's I/O. Every decision is made by [`gantry_replication::Machine`]; this module feeds it and obeys it.
//!
//! | Module | Job |
//! |---|---|
//! | `driver` | Holds the machine, carries out its actions and publishes its state |
//! | `link`, `handshake` | The replication port and its connections |
//! | `relay` | Clients' connections that other replicas pass on through that port |
//! | `disk` | The thread that syncs, cuts and seeds |
//! | `lease` | Reads and swaps the election record |
//! | `rebuild` | Replaces a damaged store |

mod disk;
mod driver;
mod handshake;
mod lease;
mod link;
mod rebuild;
mod relay;

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use gantry_protocol::body::Term;
use gantry_protocol::{Epoch, LogOffset, RunId};
use gantry_replication::{Machine, Mode, ReplicaId, Settings};
pub use gantry_replication::{Progress, SlaveReport};
use gantry_store::StoreError;
use gantry_transport::Transport;
use ring::rand::{SecureRandom, SystemRandom};
use tokio::net::TcpListener;
use tokio::sync::{mpsc, watch};

use self::driver::Driver;
use self::handshake::Credentials;
use self::lease::LeaseClient;
pub use self::rebuild::open_store;
pub use self::relay::{Relayed, RelayedClient};
use crate::config::{BrokerConfig, BrokerRole, FlushDiskType};
use crate::journal::Journal;

/// How long a clean stop waits for other replicas.
const STOP_PATIENCE: Duration = Duration::from_secs(3);

/// Why replication cannot start or go on.
#[derive(Debug, thiserror::Error)]
pub enum ReplicaError {
    #[error("cannot listen on the replication port {address} (haListenPort): {cause}")]
    Listen { address: SocketAddr, cause: io::Error },
    #[error("electionLease is set, but there is no way to reach Kubernetes: {0}")]
    Kubernetes(String),
    #[error("cannot start the thread that syncs the log: {0}")]
    Thread(io::Error),
    #[error("another process has started as replica {0} of this set, so this one ends")]
    Superseded(ReplicaId),
    #[error("{0}; this replica stops, and rebuilds from its master when it starts again")]
    MustRebuild(StoreError),
    #[error(
        "{0}; no other replica is known to be in sync, so the store stays as it is: repair it, or force another replica"
    )]
    OnlyCopyDamaged(StoreError),
    #[error("{damage}; the store stays as it is, because the Lease cannot be read: {cause}")]
    DamagedWithoutLease { damage: StoreError, cause: String },
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// A replica's place in its set. It changes rarely.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Standing {
    /// It leads, and its epoch entry is committed. `lease_uid` is `None` with fixed roles.
    Master {
        epoch: Epoch,
        lease_uid: Option<String>,
        /// It is handing over, and takes no new requests.
        holding: bool,
    },
    /// `master_address` is the master's replication port. With a fixed role it is `None` until someone names it.
    Slave {
        broker_id: u64,
        in_sync: bool,
        master_address: Option<String>,
        /// The master has not fallen silent or refused a connection.
        master_alive: bool,
        /// The Lease and epoch that it follows. `None` with fixed roles.
        term: Option<Term>,
    },
    Waiting {
        reason: String,
    },
}

impl Standing {
    pub fn epoch_led(&self) -> Option<Epoch> {
        if let Self::Master { epoch, .. } = self { Some(*epoch) } else { None }
    }
}

/// A cheap handle to this broker's replication.
#[derive(Clone)]
pub struct Replica {
    driver: Arc<Driver>,
    credentials: Arc<Credentials>,
}

impl Replica {
    /// Opens the replication port. The future does all the work, and ends only on an error that must end the process.
    ///
    /// `master_address` is what the nameserver says; only a fixed slave without `haMasterAddress` heeds it.
    pub async fn start(
        config: &BrokerConfig,
        transport: Transport,
        journal: Arc<Journal>,
        master_address: watch::Receiver<Option<String>>,
        relayed: mpsc::Sender<Relayed>,
    ) -> Result<(Self, impl Future<Output = Result<(), ReplicaError>> + Send + use<>), ReplicaError> {
        let credentials = Arc::new(Credentials::new(&config.cluster_name, &config.broker_name, transport));
        let address = SocketAddr::new(config.bind_address, config.ha_port());
        let listener = TcpListener::bind(address).await.map_err(|cause| ReplicaError::Listen { address, cause })?;
        let lease = match &config.election_lease {
            Some(name) => Some(LeaseClient::new(name).await?),
            None => None,
        };

        let (log, committed) = (disk::log_state(&journal), journal.store().extent().committed);
        let machine = Machine::new(Instant::now(), settings(config), new_run(), log, committed);
        let (driver, mut queues) = Driver::new(machine, journal, config.broker_id);
        disk::spawn(Arc::downgrade(&driver), queues.disk).map_err(ReplicaError::Thread)?;
        let master_address = config.ha_master_address.clone().map_or(master_address, |it| watch::channel(Some(it)).1);

        let replica = Self { driver: driver.clone(), credentials: credentials.clone() };
        let work = async move {
            let elect = async {
                match &lease {
                    Some(lease) => lease.run(&driver, queues.swaps).await,
                    None => follow_master_address(&driver, master_address).await,
                }
            };
            tokio::select! {
                Some(error) = queues.fatal.recv() => Err(error),
                never = driver.keep_time() => match never {},
                never = link::serve(&driver, listener, credentials, relayed, queues.dials) => match never {},
                never = elect => match never {},
            }
        };
        Ok((replica, work))
    }

    /// Reports a master's appends. What needs neither a slave nor a sync is committed before this returns.
    ///
    /// The caller must hold no lock that [`Journal::commit`] takes.
    pub fn appended(&self, end: LogOffset) {
        // A caller that was slow to report may speak of entries that have been cut since.
        self.driver.step(|machine, _| machine.handle_appended(end.min(self.driver.journal.store().extent().end)));
    }

    /// Changes only after the journal has applied what it calls committed.
    pub fn progress(&self) -> watch::Receiver<Progress> {
        self.driver.progress.subscribe()
    }

    pub fn progress_now(&self) -> Progress {
        *self.driver.progress.borrow()
    }

    pub fn standing(&self) -> watch::Receiver<Standing> {
        self.driver.standing.subscribe()
    }

    /// Whether `epoch` began with a forced promotion, so that consumers may have seen more than the log holds.
    pub fn was_forced(&self, epoch: Epoch) -> bool {
        self.driver
            .inspect(|machine| machine.record().and_then(|it| it.forced.as_ref()).is_some_and(|it| it.epoch == epoch))
    }

    /// Whether this run of a replica is in the in-sync set.
    pub fn is_member(&self, run: RunId) -> bool {
        self.driver
            .inspect(|machine| machine.record().is_some_and(|it| it.in_sync.iter().any(|member| member.run == run)))
    }

    /// The newest election record seen. There is none with fixed roles.
    pub fn record(&self) -> Option<gantry_replication::Record> {
        self.driver.inspect(|machine| machine.record().cloned())
    }

    /// The slaves that are copying from this replica.
    pub fn slaves(&self) -> Vec<SlaveReport> {
        self.driver.inspect(Machine::slaves)
    }

    /// Hands over or leaves the in-sync set, lets slaves fetch the tail, and syncs. The future that
    /// [`Self::start`] returned must still be running. Afterwards the replica goes on following the record and the
    /// master, but never claims.
    pub async fn stop(&self) {
        let mut may_exit = self.driver.may_exit.subscribe();
        self.driver.step(|machine, now| machine.handle_stop(now));
        if tokio::time::timeout(STOP_PATIENCE, may_exit.wait_for(|may_exit| *may_exit)).await.is_err() {
            tracing::warn!("stopping without waiting any longer for the other replicas");
        }
        let journal = self.driver.journal.clone();
        if let Ok(Err(error)) = tokio::task::spawn_blocking(move || journal.store().sync()).await {
            tracing::error!(%error, "the last sync failed");
        }
    }
}

fn settings(config: &BrokerConfig) -> Settings {
    let (mode, replica) = match (config.election_lease.as_ref().and(config.replica_id), config.role) {
        (Some(ordinal), _) => (Mode::Elected, ordinal),
        (None, BrokerRole::AsyncMaster) => (Mode::AsyncMaster, 0),
        (None, BrokerRole::SyncMaster) => (Mode::SyncMaster, 0),
        (None, BrokerRole::Slave) => (Mode::Slave, u32::try_from(config.broker_id).unwrap_or(u32::MAX)),
    };
    Settings {
        mode,
        replica: ReplicaId(replica),
        address: config.replication_address(),
        node: config.node_name.clone().unwrap_or_default(),
        sync_flush: config.flush_disk_type == FlushDiskType::Sync,
        flush_interval: config.flush_interval,
    }
}

async fn follow_master_address(driver: &Driver, mut addresses: watch::Receiver<Option<String>>) -> Infallible {
    loop {
        // A nameserver that knows no master is no reason to leave the one at hand.
        let address = addresses.borrow_and_update().clone();
        if let Some(address) = address {
            driver.step(|machine, now| machine.handle_master_address(now, &address));
        }
        if addresses.changed().await.is_err() {
            return std::future::pending().await;
        }
    }
}

fn new_run() -> RunId {
    RunId(u64::from_be_bytes(random_bytes()))
}

fn random_bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    SystemRandom::new().fill(&mut bytes).expect("the operating system gives random bytes");
    bytes
}
