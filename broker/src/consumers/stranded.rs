//! Restarts the pulls that consumers had open with a master that died.
//!
//! Go waits 30 s for such a pull even though its connection is gone, and nothing cancels it but losing the queue.
//! So the first member list that a reconnected Go client asks for is empty. It drops its queues, as in any
//! rebalance, and takes them again when it is told to rebalance a moment later.
//!
//! Java before 5.1.3 fails its open pulls on a reset, unless another thread has begun to reconnect first. It gets the
//! same treatment only if a queue of its group stays unread.

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use super::ConnectionId;

/// A rebalance asks once for each topic, and must hear the same each time.
pub const BLANK_FOR: Duration = Duration::from_millis(150);
/// A client may reconnect during the election, before the term begins.
const BEFORE_TERM: Duration = Duration::from_secs(3);
/// By then the pulls have timed out by themselves.
const AFTER_TERM: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Listing {
    True,
    /// `first` is set once for each connection and group: that is when to arrange the next rebalance.
    Blank {
        first: bool,
    },
}

pub struct Stranded {
    /// The groups that had members under a master that died.
    groups: BTreeSet<String>,
    /// Those of them that have not gone on reading.
    stalled: BTreeSet<String>,
    term_began: Instant,
    blanked: HashMap<(ConnectionId, String), Instant>,
}

impl Stranded {
    pub fn new(groups: BTreeSet<String>, now: Instant) -> Self {
        Self { groups, stalled: BTreeSet::new(), term_began: now, blanked: HashMap::new() }
    }

    pub fn groups(&self) -> Vec<String> {
        self.groups.iter().cloned().collect()
    }

    pub fn set_stalled(&mut self, groups: BTreeSet<String>) {
        self.stalled = groups;
    }

    pub fn is_stalled(&self, group: &str) -> bool {
        self.stalled.contains(group)
    }

    /// A group to rebalance, if a Go client that connected at `connected_at` may be stranded. Any makes it rebalance all.
    pub fn group_to_wake(&self, connected_at: Instant, now: Instant) -> Option<&str> {
        self.groups.first().filter(|_| self.may_be_waiting(connected_at, now)).map(String::as_str)
    }

    /// One that kept its connection has had an answer to every pull.
    fn may_be_waiting(&self, connected_at: Instant, now: Instant) -> bool {
        connected_at + BEFORE_TERM >= self.term_began && now < self.term_began + AFTER_TERM
    }

    /// What such a client that connected at `connected_at` should hear about its group.
    pub fn listing(&mut self, group: &str, on: ConnectionId, connected_at: Instant, now: Instant) -> Listing {
        if !self.may_be_waiting(connected_at, now) || !self.groups.contains(group) {
            return Listing::True;
        }
        let mut first = false;
        let since = *self.blanked.entry((on, group.to_owned())).or_insert_with(|| {
            first = true;
            now
        });
        if now < since + BLANK_FOR { Listing::Blank { first } } else { Listing::True }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ON: ConnectionId = ConnectionId(1);

    #[test]
    fn a_reconnected_client_hears_of_no_members_for_one_rebalance() {
        let began = Instant::now();
        let mut stranded = Stranded::new(["g".into()].into(), began);
        let heard = [0, 149, 150].map(|millis| stranded.listing("g", ON, began, began + Duration::from_millis(millis)));
        assert_eq!(heard, [Listing::Blank { first: true }, Listing::Blank { first: false }, Listing::True]);
    }

    #[test]
    fn old_connections_new_groups_and_latecomers_hear_the_truth() {
        let long_ago = Instant::now();
        let began = long_ago + AFTER_TERM;
        let mut stranded = Stranded::new(["g".into()].into(), began);
        assert_eq!(stranded.listing("g", ON, long_ago, began), Listing::True);
        assert_eq!(
            [long_ago, began].map(|connected_at| stranded.group_to_wake(connected_at, began)),
            [None, Some("g")]
        );
        assert_eq!(stranded.listing("new", ON, began, began), Listing::True);
        assert_eq!(stranded.listing("g", ON, began + AFTER_TERM, began + AFTER_TERM), Listing::True);
    }
}
