//! The steps of a planned stop.

use std::time::{Duration, Instant};

use gantry_store::StoreError;

use crate::node::{Master, Node};
use crate::upkeep;

/// Clients refresh their routes every 30 s.
const LONGEST_LINGER: Duration = Duration::from_secs(35);
/// Time for this replica's address to be pointed at the master, and for an election to end.
const SHORTEST_LINGER: Duration = Duration::from_secs(2);
/// Longer than any client lets a pull be held.
const QUIET: Duration = Duration::from_secs(22);

/// Hands over or leaves the in-sync set, and then relays until clients have moved.
///
/// Go clients lose a request that crosses a close, and only a new route makes them leave a connection.
pub async fn step_aside(node: &Node) {
    write_unwritten(node);
    node.replica.stop().await;
    let began = Instant::now();
    loop {
        let last_use = node.sessions.lock().values().filter_map(|session| session.last_use()).max();
        if !keeps_relaying(&node.master(), began.elapsed(), last_use.map(|at| at.elapsed())) {
            return;
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}

fn keeps_relaying(master: &Master, lingered: Duration, unused_for: Option<Duration>) -> bool {
    match master {
        Master::Here => false,
        _ if lingered < SHORTEST_LINGER => true,
        Master::At(_) => lingered < LONGEST_LINGER && unused_for.is_some_and(|unused_for| unused_for < QUIET),
        Master::Unknown => false,
    }
}

/// Saves everything, once no client is left.
pub async fn finish(node: &Node) -> Result<(), StoreError> {
    write_unwritten(node);
    node.replica.stop().await;
    match upkeep::save(node, &mut None).await {
        Err(error) if error.is_fatal() => return Err(error),
        Err(error) => tracing::warn!("the next start will replay more of the log: {error}"),
        Ok(()) => tracing::info!("broker stopped"),
    }
    Ok(())
}

fn write_unwritten(node: &Node) {
    node.write_totals();
    if let Ok(term) = node.term()
        && let Err(refusal) = node.write_unwritten(&term)
    {
        tracing::warn!(?refusal, "the last consumer offsets were not saved");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stopping_replica_stays_while_it_has_a_master_and_clients_for_it() {
        let (master, seconds) = (Master::At("there".into()), Duration::from_secs);
        assert!(keeps_relaying(&master, seconds(1), None));
        assert!(!keeps_relaying(&master, seconds(3), None));
        assert!(keeps_relaying(&master, seconds(34), Some(seconds(20))));
        assert!(!keeps_relaying(&master, seconds(35), Some(seconds(0))));
        assert!(!keeps_relaying(&Master::Unknown, seconds(3), Some(seconds(0))));
        assert!(!keeps_relaying(&Master::Here, seconds(0), Some(seconds(0))));
    }
}
