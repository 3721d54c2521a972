//! Sums up what the links know.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use parking_lot::Mutex;
use tokio::sync::watch;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RegistrationStatus {
    /// At least one nameserver lists this broker now.
    pub registered: bool,
    /// Every nameserver that answers has this listing version or a later one. `u64::MAX` while none answers.
    pub acknowledged_version: u64,
    /// Where a nameserver last said that this set's master replicates.
    pub master_replication_address: Option<String>,
}

pub(super) struct StatusBoard {
    /// For each nameserver that answers, the listing version it has, or 0.
    versions: Mutex<BTreeMap<SocketAddr, u64>>,
    status: watch::Sender<RegistrationStatus>,
}

impl StatusBoard {
    pub(super) fn new(status: watch::Sender<RegistrationStatus>) -> Self {
        let board = Self { versions: Mutex::default(), status };
        board.update(|_| {});
        board
    }

    pub(super) fn holds(&self, nameserver: SocketAddr, version: u64) {
        self.update(|versions| _ = versions.insert(nameserver, version));
    }

    pub(super) fn lost(&self, nameserver: SocketAddr) {
        self.update(|versions| _ = versions.remove(&nameserver));
    }

    pub(super) fn master_replicates_at(&self, address: &str) {
        self.status.send_if_modified(|status| {
            status.master_replication_address.replace(address.to_owned()).as_deref() != Some(address)
        });
    }

    fn update(&self, change: impl FnOnce(&mut BTreeMap<SocketAddr, u64>)) {
        let mut versions = self.versions.lock();
        change(&mut versions);
        let registered = versions.values().any(|&version| version > 0);
        let lowest = versions.values().copied().min().unwrap_or(u64::MAX);
        self.status.send_if_modified(|status| {
            let changed = (status.registered, status.acknowledged_version) != (registered, lowest);
            (status.registered, status.acknowledged_version) = (registered, lowest);
            changed
        });
    }
}
