//! A new master's calls to the consumers that are still waiting for the last one. `consumers::stranded` has the rules.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::node::Node;
use crate::term::Term;

/// More than once, because the last master's address leads nowhere until the operator has pointed it here.
const WAKE_CONSUMERS_AT_MS: [u64; 6] = [0, 500, 1000, 1500, 2500, 4000];
/// A client pauses for up to 3 s after a pull has failed.
const LOOK_FOR_STALLS_AT_MS: [u64; 3] = [3600, 8000, 14_000];

impl Node {
    /// A rebalance makes a consumer use its connection to the last master, and so find out that it is dead.
    pub async fn wake_consumers(&self, groups: impl Iterator<Item = &String> + Clone) {
        let began = tokio::time::Instant::now();
        for millis in WAKE_CONSUMERS_AT_MS {
            tokio::time::sleep_until(began + Duration::from_millis(millis)).await;
            groups.clone().for_each(|group| self.notify_members(group));
        }
    }

    pub async fn wake_stalled(&self, term: &Term) {
        let began = tokio::time::Instant::now();
        for millis in LOOK_FOR_STALLS_AT_MS {
            tokio::time::sleep_until(began + Duration::from_millis(millis)).await;
            let groups = term.stranded.lock().groups();
            let stalled: BTreeSet<_> = groups.into_iter().filter(|group| self.has_unread_queue(term, group)).collect();
            term.stranded.lock().set_stalled(stalled.clone());
            stalled.iter().for_each(|group| self.notify_members(group));
            // A member may be behind any connection that has had no heartbeat yet. Any group makes it rebalance all.
            if let Some(group) = stalled.first() {
                let sessions: Vec<_> = self.sessions.lock().values().cloned().collect();
                let is_unheard = |id| self.clients.lock().get(id).is_none_or(|client| client.heard_ms == 0);
                sessions
                    .iter()
                    .filter(|session| is_unheard(session.id))
                    .for_each(|session| session.ask_to_rebalance(group));
            }
        }
    }

    /// Whether a queue that the group was reading has had no pull in this term.
    fn has_unread_queue(&self, term: &Term, group: &str) -> bool {
        let members = self.roster.lock().members(group);
        let topics: BTreeSet<_> = members.values().flat_map(|member| member.subscriptions.keys()).collect();
        topics.into_iter().any(|topic| {
            let queues = self.store().machine().topics.get(topic).map_or(0, |topic| topic.config.read_queue_nums);
            (0..queues).any(|queue_id| {
                let was_read = self.store().machine().offset(topic, group, queue_id).is_some();
                was_read && term.offsets.lock().pulled(topic, group, queue_id).is_none()
            })
        })
    }
}
