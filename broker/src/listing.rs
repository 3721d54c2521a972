//! What this broker tells the nameservers, and what it keeps for them.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use gantry_protocol::body::{self, MASTER_ID};
use gantry_protocol::scaling::Stage;
use gantry_protocol::{KvConfig, Perm};
use tokio::sync::watch;

use crate::catalog::Change;
use crate::node::Node;
use crate::registration::{Invitations, KvKeeper, Listing, RegistrationStatus};
use crate::replica::Standing;

/// A request waits this long for the nameservers to learn of a topic that it changed.
const ACKNOWLEDGEMENT_PATIENCE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Lister {
    pub listing: watch::Sender<Option<Arc<Listing>>>,
    pub status: watch::Sender<RegistrationStatus>,
    pub invitations: Invitations,
    was_registered: AtomicBool,
    version: parking_lot::Mutex<u64>,
}

impl Node {
    /// Keeps the listing in step with the topics and with this replica's role.
    pub async fn keep_listed(&self) -> Infallible {
        let (mut topics, mut standing) = (self.journal.topic_changes(), self.replica.standing());
        let mut term = self.term.subscribe();
        loop {
            self.refresh_listing();
            // The senders live as long as `self`.
            let _ = tokio::select! {
                changed = topics.changed() => changed,
                changed = standing.changed() => changed,
                changed = term.changed() => changed,
            };
        }
    }

    /// Waits, briefly, until the nameservers route the topics as they are now.
    pub async fn routes_published(&self) {
        let version = self.refresh_listing();
        let mut status = self.lister.status.subscribe();
        if self.config.has_nameservers() {
            let acknowledged = status.wait_for(|status| status.acknowledged_version >= version);
            let _ = tokio::time::timeout(ACKNOWLEDGEMENT_PATIENCE, acknowledged).await;
        }
    }

    /// Why this replica should get no traffic, if it should not.
    pub fn readiness(&self) -> Result<(), String> {
        match &*self.replica.standing().borrow() {
            Standing::Waiting { reason } => return Err(reason.clone()),
            Standing::Slave { in_sync: false, .. } => return Err("not in sync with the master".into()),
            Standing::Master { .. } if self.term.borrow().is_none() => return Err("taking office".into()),
            Standing::Master { .. } | Standing::Slave { .. } => {}
        }
        // Losing the nameservers later is no fault of this replica, and clients keep their routes.
        let registered = !self.config.has_nameservers() || self.lister.status.borrow().registered;
        if self.lister.was_registered.fetch_or(registered, Ordering::Relaxed) || registered {
            Ok(())
        } else {
            Err("not registered with any nameserver".into())
        }
    }

    /// Returns the version of the listing that is now current.
    fn refresh_listing(&self) -> u64 {
        let mut version = self.lister.version.lock();
        let listing = self.listing(*version);
        if listing.as_ref() != self.lister.listing.borrow().as_deref() {
            *version += 1;
            self.lister.listing.send_replace(listing.map(|listing| Arc::new(Listing { version: *version, ..listing })));
        }
        *version
    }

    fn listing(&self, version: u64) -> Option<Listing> {
        let standing = self.replica.standing().borrow().clone();
        let (broker_id, term) = match standing {
            Standing::Master { epoch, lease_uid, .. } if self.term.borrow().is_some() => {
                (MASTER_ID, lease_uid.map(|lease_uid| body::Term { lease_uid, epoch }))
            }
            // A slave with a fixed role learns its master's address by registering.
            Standing::Slave { broker_id, in_sync, term, .. } if in_sync || term.is_none() => (broker_id, term),
            _ => return None,
        };
        let live = self.live();
        let catalog = self.store().machine();
        let (mut topics, stage) = (catalog.topic_table(&live.built_in_topics).topic_config_table, catalog.phase.stage);
        drop(catalog);
        let allowed = if stage == Stage::Open { live.permission() } else { live.permission().without(Perm::WRITE) };
        topics.retain(|_, topic| {
            topic.perm = topic.perm & (allowed | Perm::INHERIT);
            stage != Stage::Hidden
        });
        let (client_address, replication_address) = (self.config.client_address(), self.config.replication_address());
        Some(Listing { version, broker_id, client_address, replication_address, term, topics })
    }
}

impl KvKeeper for Arc<Node> {
    fn committed(&self) -> watch::Receiver<Arc<KvConfig>> {
        self.journal.kv()
    }

    async fn store(&self, table: KvConfig) -> Result<(), String> {
        let stored = async { self.term()?.commit(Change::Kv(Arc::new(table))).await };
        stored.await.map_err(|refusal| format!("{refusal:?}"))
    }
}
