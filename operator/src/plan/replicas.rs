//! Takes replicas out of a set (rule 11): first out of its record, and only then their pods, volumes and addresses.

use super::{Move, lease, orders};
use crate::events::Event;
use crate::finding::Finding;
use crate::names::Set;
use crate::observed::Observed;

pub const SHRINKING: &str = "RemovingReplicas";

/// The next move of a set that has more replicas than it wants.
pub fn shrink(observed: &Observed, set: &Set) -> Move {
    let note = |words: &str| {
        Finding::new(SHRINKING, format!("{} goes down to {} replicas, and {words}", set.name, set.wanted))
    };
    let wait = |words: &str| Move { step: None, note: note(words) };
    if let Some(pod) = observed.first_unsound(set, set.wanted) {
        return wait(&format!("waits for {pod}, which stays, to be ready and in sync"));
    }
    let (Some(lease), Some(record)) = (observed.lease(set), observed.record(set)) else {
        return wait("waits for its record");
    };
    if record.master.is_some_and(|master| master.0 >= set.wanted) {
        let step = orders::hand_over(observed, set, set.wanted, "because the master's replica is being removed");
        return Move { step, note: note("hands over to one that stays and whose node is not cordoned") };
    }
    let event =
        Event::normal("RecordWritten", format!("Wrote the record of {}: it counts {} replicas", set.name, set.wanted));
    let step = record.with_replicas(set.wanted).map(|record| lease::swap(set, lease, &record, event));
    Move { step, note: note("waits for its master to release the others") }
}
