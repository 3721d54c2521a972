//! Which client of a group may consume a queue in order.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use gantry_protocol::LogOffset;

use crate::catalog::Catalog;

/// Clients renew every 20 s, and stop consuming 30 s after the last renewal.
const LIFETIME: Duration = Duration::from_secs(60);
/// A successor counts [`LIFETIME`] from a moment after our last committed entry. So within this time of writing
/// that entry, a renewal runs out in the client before a successor could give the queue away.
const PROOF_LIFETIME: Duration = Duration::from_secs(25);

/// Topic and queue id.
pub type Queue = (String, u32);

struct Lock {
    client: String,
    renewed: Instant,
    /// Where the log entry of that renewal ends. `None` for a lock from an earlier master.
    logged_at: Option<LogOffset>,
}

#[derive(Default)]
pub struct LockTable(HashMap<String, BTreeMap<Queue, Lock>>);

impl LockTable {
    /// The earlier master may have renewed any lock a moment ago.
    pub fn inherit(catalog: &Catalog, now: Instant) -> Self {
        let mut table = Self::default();
        for (group, topics) in &catalog.locks {
            for (topic, queues) in topics {
                for (&queue_id, client) in queues {
                    let lock = Lock { client: client.clone(), renewed: now, logged_at: None };
                    table.0.entry(group.clone()).or_default().insert((topic.clone(), queue_id), lock);
                }
            }
        }
        table
    }

    pub fn is_free_for(&self, group: &str, queue: &Queue, client: &str, now: Instant) -> bool {
        self.lock(group, queue).is_none_or(|lock| lock.client == client || now >= lock.renewed + LIFETIME)
    }

    pub fn is_held_by(&self, group: &str, queue: &Queue, client: &str) -> bool {
        self.lock(group, queue).is_some_and(|lock| lock.client == client)
    }

    /// Whether a renewal may be answered before its own entry commits, which a stalled replica can delay
    /// beyond the one second that clients wait.
    pub fn is_proven(&self, group: &str, queue: &Queue, client: &str, committed: LogOffset, now: Instant) -> bool {
        self.lock(group, queue).is_some_and(|lock| {
            lock.client == client
                && now < lock.renewed + PROOF_LIFETIME
                && lock.logged_at.is_some_and(|at| at <= committed)
        })
    }

    pub fn grant(&mut self, group: &str, queues: &[Queue], client: &str, logged_at: LogOffset, now: Instant) {
        let lock = || Lock { client: client.to_owned(), renewed: now, logged_at: Some(logged_at) };
        self.0.entry(group.to_owned()).or_default().extend(queues.iter().map(|queue| (queue.clone(), lock())));
    }

    pub fn release(&mut self, group: &str, queues: &[Queue]) {
        let Some(locks) = self.0.get_mut(group) else { return };
        for queue in queues {
            locks.remove(queue);
        }
        if locks.is_empty() {
            self.0.remove(group);
        }
    }

    /// By group, the locks that have run out.
    pub fn expired(&self, now: Instant) -> Vec<(String, Vec<Queue>)> {
        let expired = |locks: &BTreeMap<Queue, Lock>| -> Vec<_> {
            locks.iter().filter(|(_, lock)| now >= lock.renewed + LIFETIME).map(|(queue, _)| queue.clone()).collect()
        };
        self.0
            .iter()
            .map(|(group, locks)| (group.clone(), expired(locks)))
            .filter(|(_, queues)| !queues.is_empty())
            .collect()
    }

    fn lock(&self, group: &str, queue: &Queue) -> Option<&Lock> {
        self.0.get(group)?.get(queue)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn queue() -> Queue {
        ("t".into(), 0)
    }

    #[test]
    fn a_lock_keeps_others_of_its_group_out_for_a_minute_after_each_renewal() {
        let (mut locks, start) = (LockTable::default(), Instant::now());
        locks.grant("g", &[queue()], "first", LogOffset(1), start);
        locks.grant("g", &[queue()], "first", LogOffset(2), start + 20 * SECOND);
        assert!(!locks.is_free_for("g", &queue(), "second", start + 79 * SECOND));
        assert!(locks.is_free_for("g", &queue(), "second", start + 80 * SECOND));
        assert!(locks.is_free_for("other", &queue(), "second", start));
        assert!(locks.expired(start + 79 * SECOND).is_empty());
        assert_eq!(locks.expired(start + 80 * SECOND), [("g".to_owned(), vec![queue()])]);
    }

    #[test]
    fn a_new_master_honours_its_predecessors_locks() {
        let held = [("g".into(), [("t".into(), [(0, "first".into())].into())].into())].into();
        let now = Instant::now();
        let locks = LockTable::inherit(&Catalog { locks: held, ..Catalog::default() }, now);
        assert!(!locks.is_free_for("g", &queue(), "second", now + 59 * SECOND));
        assert!(locks.is_free_for("g", &queue(), "first", now));
        assert!(!locks.is_proven("g", &queue(), "first", LogOffset(9), now));
    }

    #[test]
    fn a_master_that_cannot_commit_renews_at_most_once() {
        let (mut locks, start) = (LockTable::default(), Instant::now());
        let committed = LogOffset(10);
        locks.grant("g", &[queue()], "first", committed, start);
        assert!(locks.is_proven("g", &queue(), "first", committed, start + 20 * SECOND));
        assert!(!locks.is_proven("g", &queue(), "first", committed, start + 25 * SECOND));
        locks.grant("g", &[queue()], "first", committed + 50, start + 20 * SECOND);
        assert!(!locks.is_proven("g", &queue(), "first", committed, start + 40 * SECOND));
    }
}
