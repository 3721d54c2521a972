//! Keeps every nameserver told about this broker, and keeps a copy of their KV config.
//!
//! Each nameserver address has a link of its own, so a dead one delays nobody.

mod address_server;
mod directory;
mod invitation;
mod kv_sync;
mod link;
mod resolver;
mod status;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use gantry_protocol::KvConfig;
use gantry_protocol::body::{MASTER_ID, Term, TopicConfig};
use gantry_transport::Transport;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

pub use self::directory::{Dialled, Directory};
pub use self::invitation::Invitations;
use self::link::Link;
pub use self::status::RegistrationStatus;
use self::status::StatusBoard;
use crate::node::now_ms;

const MAX_INVITED_LINKS: usize = 64;

#[derive(Clone)]
pub struct RegistrationConfig {
    /// `host:port` each. A name stands for all of its addresses.
    pub nameservers: Vec<String>,
    /// Where to get more of them, and how often.
    pub address_server: Option<(hyper::Uri, Duration)>,
    pub cluster: String,
    pub broker_name: String,
    /// How often to register when nothing changes.
    pub period: Duration,
    pub transport: Transport,
}

/// What nameservers should say about this broker.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listing {
    /// Starts at 1, and rises with every change.
    pub version: u64,
    pub broker_id: u64,
    pub client_address: String,
    pub replication_address: String,
    /// `None` with a fixed role.
    pub term: Option<Term>,
    /// Every topic, with the permissions that clients should see.
    pub topics: BTreeMap<String, TopicConfig>,
}

impl Listing {
    fn is_master(&self) -> bool {
        self.broker_id == MASTER_ID
    }
}

/// Keeps the nameservers' KV config in the replicated log.
pub trait KvKeeper: Send + Sync + 'static {
    fn committed(&self) -> watch::Receiver<Arc<KvConfig>>;

    /// Replaces the table, and resolves once [`Self::committed`] shows it. Only a master is asked, one table at a time.
    fn store(&self, table: KvConfig) -> impl Future<Output = Result<(), String>> + Send;
}

/// What all links share.
struct Context<K> {
    config: RegistrationConfig,
    /// Tells this run's listing versions from an earlier run's.
    started_millis: i64,
    listing: watch::Receiver<Option<Arc<Listing>>>,
    kv: K,
    /// Held from reading the committed table until the merged one is stored, so that no link undoes another's news.
    storing_kv: tokio::sync::Mutex<()>,
    status: StatusBoard,
    stop: CancellationToken,
}

/// Registers `listing` until `stop`. While it is `None`, nameservers are told nothing and keep what they have.
///
/// A broker with a fixed role then unregisters. An elected one does not: its address outlives it.
pub async fn run(
    config: RegistrationConfig,
    listing: watch::Receiver<Option<Arc<Listing>>>,
    kv: impl KvKeeper,
    invitations: &Invitations,
    directory: &Directory,
    status: watch::Sender<RegistrationStatus>,
    stop: CancellationToken,
) {
    let resolved = directory.nameservers.clone();
    let mut addresses = resolved.subscribe();
    let mut resolvers = JoinSet::new();
    for name in &config.nameservers {
        resolvers.spawn(resolver::follow(name.clone(), resolved.clone()));
    }
    if let Some((url, period)) = config.address_server.clone() {
        resolvers.spawn(address_server::follow(url, period, resolved.clone()));
    }
    let started_millis = now_ms();
    let status = StatusBoard::new(status);
    let context = Arc::new(Context { config, started_millis, listing, kv, storing_kv: ().into(), status, stop });

    let mut linked = BTreeSet::new();
    let (mut links, mut invited) = (JoinSet::new(), JoinSet::new());
    while !context.stop.is_cancelled() {
        for address in addresses.borrow_and_update().all().filter(|address| linked.insert(*address)) {
            let (link, resolved) = (Link::new(address, Arc::clone(&context)), resolved.subscribe());
            links.spawn(async move {
                link.dial(resolved).await;
                address
            });
        }
        tokio::select! {
            _ = addresses.changed() => {}
            Some(Ok(ended)) = links.join_next() => {
                linked.remove(&ended);
            }
            Some(stream) = invitations.next() => {
                if let Some(address) = stream.peer() && invited.len() < MAX_INVITED_LINKS {
                    invited.spawn(Link::new(address, Arc::clone(&context)).accept(stream));
                }
            }
            Some(_) = invited.join_next() => {}
            () = context.stop.cancelled() => {}
        }
    }
    links.join_all().await;
}
