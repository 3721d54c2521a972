//! A replica set's way into and out of a cluster. The operator chooses the stage, and the log remembers it.
//!
//! `backlog` finds what would be lost with the set, and `handover` gives an heir what no consumer will come for.

pub mod backlog;
mod handover;

use gantry_protocol::QueueOffset;
use gantry_protocol::record::Record;
use gantry_protocol::scaling::{READ_ONLY_GRACE, Stage};
use serde::{Deserialize, Serialize};

use crate::catalog::{ByName, slot};

pub fn is_past_grace(since_ms: i64, now_ms: i64) -> bool {
    now_ms - since_ms >= READ_ONLY_GRACE.as_millis() as i64
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Phase {
    pub stage: Stage,
    pub since_ms: i64,
    /// `host:port` of the set that takes this one's timers and dead letters.
    pub heir: Option<String>,
}

impl Phase {
    /// Says why, if it does.
    pub fn refuses_sends(&self, now_ms: i64) -> Option<&'static str> {
        match self.stage {
            Stage::Open => None,
            Stage::Draining => is_past_grace(self.since_ms, now_ms).then_some("is leaving the cluster"),
            Stage::Hidden => Some("is not in service"),
            Stage::Joining => Some("is still joining the cluster"),
        }
    }
}

/// The last record taken from each queue of each drained set, by which a repeated batch is known.
///
/// With the store time, a set that has started anew at offset 0 is not mistaken for a repeat.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Adopted(ByName<ByName<(QueueOffset, i64)>>);

impl Adopted {
    pub fn has(&self, source: &str, record: &Record<'_>) -> bool {
        let last = self.0.get(source).and_then(|queues| queues.get(&queue_of(record)));
        last.is_some_and(|&(at, ms)| record.placement.queue_offset <= at && record.placement.stored_ms <= ms)
    }

    pub fn note(&mut self, source: &str, record: &Record<'_>) {
        slot(&mut self.0, source).insert(queue_of(record), (record.placement.queue_offset, record.placement.stored_ms));
    }

    pub fn merge(&mut self, newer: Self) {
        newer.0.into_iter().for_each(|(source, queues)| self.0.entry(source).or_default().extend(queues));
    }

    pub fn has_come_from(&self, source: &str) -> bool {
        self.0.contains_key(source)
    }

    pub fn sources(&self) -> usize {
        self.0.len()
    }
}

fn queue_of(record: &Record<'_>) -> String {
    format!("{}/{}", record.topic, record.queue_id)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_draining_set_has_a_grace_period() {
        let refuses = |stage, now_ms| Phase { stage, since_ms: 1000, heir: None }.refuses_sends(now_ms).is_some();
        assert_eq!([60_999, 61_000].map(|now_ms| refuses(Stage::Draining, now_ms)), [false, true]);
        assert_eq!([Stage::Hidden, Stage::Joining].map(|stage| refuses(stage, 1000)), [true, true]);
        assert!(!refuses(Stage::Open, i64::MAX));
    }
}
