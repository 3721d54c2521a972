//! Follows the addresses behind the nameservers' names.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::time::Duration;

use tokio::sync::watch;

const PERIOD: Duration = Duration::from_secs(1);

/// The latest answer for each name.
#[derive(Debug, Default)]
pub(super) struct Addresses(BTreeMap<String, BTreeSet<SocketAddr>>);

impl Addresses {
    pub(super) fn all(&self) -> impl Iterator<Item = SocketAddr> {
        self.0.values().flatten().copied()
    }

    /// Says whether that changed anything.
    pub(super) fn set(&mut self, name: &str, addresses: BTreeSet<SocketAddr>) -> bool {
        self.0.insert(name.to_owned(), addresses.clone()) != Some(addresses)
    }
}

/// Keeps one name's addresses up to date. A failed look-up leaves the last ones in place.
pub(super) async fn follow(name: String, resolved: watch::Sender<Addresses>) {
    let mut failing = false;
    loop {
        let answer = tokio::net::lookup_host(&name).await;
        if let (Err(error), false) = (&answer, failing) {
            tracing::warn!(nameserver = ?name, %error, "cannot resolve a nameserver's name; still trying");
        }
        failing = answer.is_err();
        if let Ok(addresses) = answer {
            resolved.send_if_modified(|known| known.set(&name, addresses.collect()));
        }
        if name.parse::<SocketAddr>().is_ok() {
            return;
        }
        tokio::time::sleep(PERIOD).await;
    }
}
