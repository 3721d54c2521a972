//! The parts of a running broker that requests reach.

use std::collections::HashMap;
use std::net::SocketAddrV4;
use std::sync::Arc;
use std::time::SystemTime;

use gantry_protocol::body::TopicConfig;
use gantry_protocol::code::request;
use gantry_protocol::{Command, Perm};
use gantry_store::{Store, StoreError};
use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc, watch};

use crate::catalog::{ByName, Catalog};
use crate::config::BrokerConfig;
use crate::consumers::{ConnectionId, Roster};
use crate::journal::Journal;
use crate::listing::Lister;
use crate::refusal::Refusal;
use crate::replica::Replica;
use crate::term::Term;

pub struct Node {
    pub config: BrokerConfig,
    pub built_in_topics: ByName<TopicConfig>,
    /// The address that message ids carry.
    pub store_host: SocketAddrV4,
    /// The encoded properties that every stored message gets.
    pub added_properties: Vec<u8>,
    pub started_ms: i64,

    pub journal: Arc<Journal>,
    pub replica: Replica,
    pub lister: Lister,
    /// Set while this replica serves as master.
    pub term: watch::Sender<Option<Arc<Term>>>,
    /// Every replica has its own, because consumers send heartbeats to each. Only a master's reaches the log.
    pub roster: Mutex<Roster>,
    /// The way to send a request to the client on each connection.
    pub clients: Mutex<HashMap<ConnectionId, mpsc::Sender<Command>>>,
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

    pub fn permission(&self) -> Perm {
        Perm(self.config.permission.into())
    }

    pub fn topic<'a>(&'a self, catalog: &'a Catalog, name: &str) -> Option<&'a TopicConfig> {
        catalog.topics.get(name).map(|topic| &topic.config).or_else(|| self.built_in_topics.get(name))
    }

    /// Runs store calls that may wait for the disk, away from the threads that serve connections.
    pub async fn on_disk<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Store<Catalog>) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, StoreError> {
        let journal = self.journal.clone();
        match tokio::task::spawn_blocking(move || work(journal.store())).await {
            Ok(result) => result,
            Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
            // The runtime is shutting down, and this task with it.
            Err(_) => std::future::pending().await,
        }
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
        for group in rebalance {
            if self.store().machine().groups.get(group).is_none_or(|it| it.config.notify_consumer_ids_changed_enable) {
                self.notify_members(group);
            }
        }
    }

    fn notify_members(&self, group: &str) {
        let notice = Command::request(request::NOTIFY_CONSUMER_IDS_CHANGED).with_field("consumerGroup", group).oneway();
        let connections: Vec<_> = self.roster.lock().connections(group).collect();
        let clients = self.clients.lock();
        for client in connections.iter().filter_map(|connection| clients.get(connection)) {
            // A client that is this far behind has notices waiting, and rebalances on a timer besides.
            let _ = client.try_send(notice.clone());
        }
    }
}

pub fn now_ms() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_millis() as i64)
}
