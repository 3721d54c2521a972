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

    pub(super) fn contains(&self, address: SocketAddr) -> bool {
        self.0.values().any(|addresses| addresses.contains(&address))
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

/// Resolves once no name has had `address` for `period` on end.
pub(super) async fn absent_for(period: Duration, address: SocketAddr, mut resolved: watch::Receiver<Addresses>) {
    while resolved.wait_for(|known| !known.contains(address)).await.is_ok() {
        if tokio::time::timeout(period, resolved.wait_for(|known| known.contains(address))).await.is_err() {
            return;
        }
    }
    // The broker is stopping, and the link still has to unregister.
    std::future::pending().await
}

#[cfg(test)]
mod tests {
    use tokio::time::timeout;

    use super::*;

    #[tokio::test]
    async fn an_address_is_absent_only_when_no_name_has_it() {
        let address = SocketAddr::from(([127, 0, 0, 1], 1));
        let resolved = watch::Sender::new(Addresses::default());
        let set = |name, addresses: &[SocketAddr]| {
            resolved.send_if_modified(|known| known.set(name, addresses.iter().copied().collect()))
        };
        let absent_within = async |millis| {
            let absent = absent_for(Duration::from_millis(1), address, resolved.subscribe());
            timeout(Duration::from_millis(millis), absent).await.is_ok()
        };
        assert!(set("a", &[address]) && set("b", &[address]) && set("a", &[]));
        assert!(!absent_within(50).await);
        assert!(set("b", &[]));
        assert!(absent_within(20_000).await);
    }
}
