//! Brings back the consumers that a forced promotion has left ahead of their queues.
//!
//! The promoted log is shorter, so new messages take offsets that a running consumer has passed. For a while the
//! master therefore believes no position beyond what it has itself shown to that group.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use gantry_protocol::QueueOffset;

/// Long enough for every running consumer to find the new master. After it, a group may skip ahead again.
const WATCH_FOR: Duration = Duration::from_secs(300);

pub struct Rewind {
    until: Instant,
    /// Where each queue ended at the promotion, by topic and queue id.
    kept: HashMap<(String, u32), QueueOffset>,
    /// How far each group has been led since.
    shown: HashMap<(String, u32, String), QueueOffset>,
}

impl Rewind {
    pub fn new(kept: HashMap<(String, u32), QueueOffset>, now: Instant) -> Self {
        Self { until: now + WATCH_FOR, kept, shown: HashMap::new() }
    }

    /// Where to send a group back to, if `position` stems from the log that was lost. `min` is the queue's start.
    pub fn correction(
        &self,
        at: Place<'_>,
        position: QueueOffset,
        min: QueueOffset,
        now: Instant,
    ) -> Option<QueueOffset> {
        if now >= self.until {
            return None;
        }
        let kept = self.kept.get(&(at.topic.to_owned(), at.queue_id)).map_or(min, |end| min.max(*end));
        let shown = self.shown.get(&at.key()).map_or(kept, |shown| kept.max(*shown));
        (position > shown).then_some(kept)
    }

    /// A pull has told the group to go on from `next`.
    pub fn show(&mut self, at: Place<'_>, next: QueueOffset, now: Instant) {
        if now < self.until {
            let shown = self.shown.entry(at.key()).or_default();
            *shown = next.max(*shown);
        }
    }
}

/// One group in one queue.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub topic: &'a str,
    pub queue_id: u32,
    pub group: &'a str,
}

impl Place<'_> {
    fn key(self) -> (String, u32, String) {
        (self.topic.to_owned(), self.queue_id, self.group.to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const AT: Place<'_> = Place { topic: "t", queue_id: 0, group: "g" };

    fn kept_eighty(now: Instant) -> Rewind {
        Rewind::new([(("t".into(), 0), QueueOffset(80))].into(), now)
    }

    #[test]
    fn a_group_is_believed_only_as_far_as_it_has_been_led() {
        let now = Instant::now();
        let mut rewind = kept_eighty(now);
        rewind.show(AT, QueueOffset(90), now);
        let back = |at, position| rewind.correction(at, QueueOffset(position), QueueOffset(0), now).map(|to| to.0);
        assert_eq!([70, 90, 91].map(|position| back(AT, position)), [None, None, Some(80)]);
        assert_eq!([80, 81].map(|position| back(Place { group: "other", ..AT }, position)), [None, Some(80)]);
        assert_eq!(back(Place { topic: "lost", ..AT }, 5), Some(0));
    }

    #[test]
    fn nobody_is_sent_before_the_start_of_a_queue_or_corrected_for_ever() {
        let now = Instant::now();
        let back = |position, at| kept_eighty(now).correction(AT, QueueOffset(position), QueueOffset(85), at);
        assert_eq!((back(85, now), back(100, now)), (None, Some(QueueOffset(85))));
        assert_eq!(back(100, now + WATCH_FOR), None);
    }
}
