//! The parts of a running broker that requests reach.

use std::collections::HashMap;
use std::convert::Infallible;
use std::net::SocketAddrV4;
use std::sync::Arc;
use std::time::{Instant, SystemTime};

use gantry_protocol::QueueOffset;
use gantry_protocol::body::{MessageQueue, TopicConfig};
use gantry_store::{Store, StoreError};
use gantry_transport::Transport;
use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore, watch};

use crate::access::Access;
use crate::catalog::Catalog;
use crate::clients::{Calls, Clients};
use crate::config::BrokerConfig;
use crate::connection::Session;
use crate::consumers::broadcast::progress_name;
use crate::consumers::{ConnectionId, Roster};
use crate::journal::Journal;
use crate::limits::Limits;
use crate::listing::Lister;
use crate::live::Live;
use crate::metrics::Metrics;
use crate::refusal::Refusal;
use crate::registration::Directory;
use crate::replica::{Replica, Standing};
use crate::stats::Stats;
use crate::term::Term;

/// Where requests for the master should go.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Master {
    /// With a fixed role a replica never relays or holds: it serves what it can.
    Here,
    /// The master's replication port.
    At(String),
    /// An election or a handover is under way, or nobody can be elected.
    Unknown,
}

pub struct Node {
    /// As the broker was started. The keys that can change since are in [`Self::live`].
    pub config: BrokerConfig,
    /// The address that message ids carry.
    pub store_host: SocketAddrV4,
    pub started_ms: i64,

    pub transport: Transport,
    pub access: Access,
    pub limits: Limits,
    pub journal: Arc<Journal>,
    pub replica: Replica,
    pub lister: Lister,
    pub directory: Directory,
    /// Set while this replica serves as master.
    pub term: watch::Sender<Option<Arc<Term>>>,
    /// Signalled whenever [`Self::master`] may have changed. It holds since when that has been unknown.
    pub master_changes: watch::Sender<Option<Instant>>,
    /// Every replica has its own, because consumers send heartbeats to each. Only a master's reaches the log.
    pub roster: Mutex<Roster>,
    pub sessions: Mutex<HashMap<ConnectionId, Arc<Session>>>,
    pub clients: Mutex<Clients>,
    pub calls: Calls,
    pub stats: Stats,
    pub metrics: Metrics,
    /// A query by key may read much of the log, so few run at once.
    pub key_queries: Semaphore,
    /// Signalled when the roster or the offset buffer has something for the log.
    pub unwritten: Notify,
}

impl Node {
    pub fn store(&self) -> &Store<Catalog> {
        self.journal.store()
    }

    /// The current term, if it takes new requests.
    pub fn term(&self) -> Result<Arc<Term>, Refusal> {
        let progress = self.replica.progress_now();
        let serving = |term: &Arc<Term>| progress.epoch == Some(term.epoch) && !progress.holding;
        self.term.borrow().clone().filter(serving).ok_or(Refusal::NotMaster)
    }

    /// Whether this replica's state is the newest there is. It is for the rare answers that make a client skip
    /// or go back, because it costs a commit.
    pub async fn has_last_word(&self) -> bool {
        match self.term() {
            Ok(term) => !self.is_elected() || term.confirm().await.is_ok(),
            Err(_) => false,
        }
    }

    pub fn is_elected(&self) -> bool {
        self.config.election_lease.is_some()
    }

    pub fn master(&self) -> Master {
        if !self.is_elected() || self.term().is_ok() {
            return Master::Here;
        }
        match &*self.replica.standing().borrow() {
            Standing::Slave { master_address: Some(address), master_alive: true, .. } => Master::At(address.clone()),
            _ => Master::Unknown,
        }
    }

    /// Keeps [`Self::master_changes`] signalled.
    pub async fn watch_master(&self) -> Infallible {
        let (mut standing, mut term) = (self.replica.standing(), self.term.subscribe());
        loop {
            let unknown = self.master() == Master::Unknown;
            self.master_changes.send_modify(|since| *since = unknown.then(|| since.unwrap_or_else(Instant::now)));
            // The senders live as long as `self`.
            let _ = tokio::select! {
                changed = standing.changed() => changed,
                changed = term.changed() => changed,
            };
        }
    }

    pub fn live(&self) -> Arc<Live> {
        self.journal.live()
    }

    /// A group's offset, even if the log does not have it yet.
    pub fn offset(&self, topic: &str, group: &str, queue_id: u32) -> Option<QueueOffset> {
        let buffered = self.term().ok().and_then(|term| term.offsets.lock().get(topic, group, queue_id));
        buffered.or_else(|| self.store().machine().offset(topic, group, queue_id))
    }

    /// The names under which a group's progress may be kept, the likelier first.
    pub fn progress_names(&self, group: &str) -> [String; 2] {
        let (own, broadcast) = (group.to_owned(), progress_name(group));
        if self.roster.lock().is_broadcast(group) { [broadcast, own] } else { [own, broadcast] }
    }

    /// Looks at a topic of the catalog or of the config. Commits wait meanwhile.
    pub fn with_topic<T>(&self, name: &str, look: impl FnOnce(&TopicConfig) -> T) -> Result<T, Refusal> {
        self.live().topic(&self.store().machine(), name).map(look).ok_or_else(|| Refusal::no_topic(name))
    }

    pub fn message_queue(&self, topic: &str, queue_id: u32) -> MessageQueue {
        MessageQueue { topic: topic.to_owned(), broker_name: self.config.broker_name.clone(), queue_id }
    }

    /// Runs store calls that may wait for the disk, away from the threads that serve connections.
    pub async fn on_disk<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Store<Catalog>) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, StoreError> {
        let journal = self.journal.clone();
        blocking(move || work(journal.store())).await
    }

    /// Follows up a change of the roster: tells the log, and tells these groups' members to rebalance.
    pub fn roster_changed(&self, rebalance: &[String]) {
        let mut roster = self.roster.lock();
        if self.term.borrow().is_some() {
            self.unwritten.notify_one();
        } else {
            roster.mark_written();
        }
        drop(roster);
        // The master has heard the same through the relay, and sends its own notices.
        if !matches!(self.master(), Master::At(_)) {
            rebalance.iter().for_each(|group| self.notify_members(group));
        }
    }

    pub fn notify_members(&self, group: &str) {
        if self.store().machine().groups.get(group).is_some_and(|it| !it.config.notify_consumer_ids_changed_enable) {
            return;
        }
        let connections: Vec<_> = self.roster.lock().connections(group).collect();
        let sessions = self.sessions.lock();
        connections.iter().filter_map(|id| sessions.get(id)).for_each(|session| session.ask_to_rebalance(group));
    }
}

/// Runs work that may wait, away from the threads that serve connections.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await {
        Ok(result) => result,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        // The runtime is shutting down, and this task with it.
        Err(_) => std::future::pending().await,
    }
}

pub fn now_ms() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_millis() as i64)
}
