//! Consumer offsets on their way to the log. They come with every pull, so they are written in batches.

use std::collections::BTreeMap;

use gantry_protocol::QueueOffset;

use super::rewind::Place;
use crate::catalog::{ByName, Offsets, merge_offsets, offset_in, remove_group_offsets, remove_queue, slot};

/// An offset that an operator has set, while its consumer may still be elsewhere.
#[derive(Clone, Copy)]
struct Reset {
    target: QueueOffset,
    /// A consumer that has pulled up to the target by chance still has earlier messages to drop.
    told: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Moving {
    To { target: QueueOffset, first: bool },
    Arrived,
}

#[derive(Default)]
pub struct OffsetBuffer {
    /// Everything that this master was told, so that a read sees it before the log does.
    latest: Offsets,
    unwritten: Offsets,
    resets: ByName<ByName<BTreeMap<u32, Reset>>>,
    /// How far each group has pulled.
    pulled: Offsets,
}

impl OffsetBuffer {
    pub fn inherit(resets: &Offsets) -> Self {
        let mut buffer = Self::default();
        for (topic, groups) in resets {
            for (group, targets) in groups {
                targets.iter().for_each(|(&queue_id, &target)| buffer.reset(topic, group, queue_id, target));
            }
        }
        buffer
    }

    /// Returns whether the offset is news. During a reset it is out of date.
    pub fn set(&mut self, topic: &str, group: &str, queue_id: u32, offset: QueueOffset) -> bool {
        if self.reset_at(Place { topic, queue_id, group }).is_some() {
            return false;
        }
        let changed = slot(slot(&mut self.latest, topic), group).insert(queue_id, offset) != Some(offset);
        if changed {
            slot(slot(&mut self.unwritten, topic), group).insert(queue_id, offset);
        }
        changed
    }

    pub fn get(&self, topic: &str, group: &str, queue_id: u32) -> Option<QueueOffset> {
        offset_in(&self.latest, topic, group, queue_id)
    }

    pub fn latest(&self) -> &Offsets {
        &self.latest
    }

    /// The caller writes this one to the log.
    pub fn reset(&mut self, topic: &str, group: &str, queue_id: u32, target: QueueOffset) {
        slot(slot(&mut self.latest, topic), group).insert(queue_id, target);
        slot(slot(&mut self.resets, topic), group).insert(queue_id, Reset { target, told: false });
        remove_queue(&mut self.unwritten, topic, group, queue_id);
        remove_queue(&mut self.pulled, topic, group, queue_id);
    }

    /// An entry of pop has moved the offset, and is in the log already.
    pub fn note_pop(&mut self, at: Place<'_>, offset: QueueOffset) {
        slot(slot(&mut self.latest, at.topic), at.group).insert(at.queue_id, offset);
        remove_queue(&mut self.unwritten, at.topic, at.group, at.queue_id);
        self.end_reset(at);
    }

    /// A consumer has read its offset, and so starts from there.
    pub fn note_query(&mut self, at: Place<'_>) {
        self.reset_at(at).into_iter().for_each(|reset| reset.told = true);
    }

    /// `start` gives the queue's first offset, which may have passed the target.
    pub fn pull_during_reset(
        &mut self,
        at: Place<'_>,
        from: QueueOffset,
        start: impl FnOnce() -> QueueOffset,
    ) -> Option<Moving> {
        let reset = self.reset_at(at)?;
        let (target, first) = (reset.target.max(start()), !std::mem::replace(&mut reset.told, true));
        Some(if from == target && !first { Moving::Arrived } else { Moving::To { target, first } })
    }

    pub fn is_resetting(&mut self, at: Place<'_>) -> bool {
        self.reset_at(at).is_some()
    }

    pub fn end_reset(&mut self, at: Place<'_>) {
        remove_queue(&mut self.resets, at.topic, at.group, at.queue_id);
    }

    fn reset_at(&mut self, at: Place<'_>) -> Option<&mut Reset> {
        self.resets.get_mut(at.topic)?.get_mut(at.group)?.get_mut(&at.queue_id)
    }

    pub fn note_pull(&mut self, at: Place<'_>, next: QueueOffset) {
        slot(slot(&mut self.pulled, at.topic), at.group).insert(at.queue_id, next);
    }

    pub fn pulled(&self, topic: &str, group: &str, queue_id: u32) -> Option<QueueOffset> {
        offset_in(&self.pulled, topic, group, queue_id)
    }

    pub fn take_unwritten(&mut self) -> Offsets {
        std::mem::take(&mut self.unwritten)
    }

    /// Takes back offsets that could not be written. Newer ones win.
    pub fn put_back(&mut self, offsets: Offsets) {
        let newer = std::mem::replace(&mut self.unwritten, offsets);
        merge_offsets(&mut self.unwritten, newer);
    }

    pub fn forget_topic(&mut self, topic: &str) {
        self.latest.remove(topic);
        self.unwritten.remove(topic);
        self.resets.remove(topic);
        self.pulled.remove(topic);
    }

    pub fn forget_group(&mut self, group: &str, with_offsets: bool) {
        remove_group_offsets(&mut self.resets, group);
        remove_group_offsets(&mut self.pulled, group);
        if with_offsets {
            remove_group_offsets(&mut self.latest, group);
            remove_group_offsets(&mut self.unwritten, group);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_last_of_many_commits_is_written_and_only_once() {
        let mut buffer = OffsetBuffer::default();
        assert_eq!([5, 9, 9].map(|offset| buffer.set("t", "g", 0, QueueOffset(offset))), [true, true, false]);
        assert_eq!(offset_in(&buffer.take_unwritten(), "t", "g", 0), Some(QueueOffset(9)));
        assert!(buffer.take_unwritten().is_empty());
        assert_eq!(buffer.get("t", "g", 0), Some(QueueOffset(9)));
    }

    #[test]
    fn a_reset_outlasts_stale_commits_until_its_consumer_has_been_told_and_has_arrived() {
        let (mut buffer, at) = (OffsetBuffer::default(), Place { topic: "t", queue_id: 0, group: "g" });
        buffer.set("t", "g", 0, QueueOffset(90));
        buffer.reset("t", "g", 0, QueueOffset(10));
        assert!(!buffer.set("t", "g", 0, QueueOffset(95)) && buffer.take_unwritten().is_empty());
        let pulls = [10, 95, 10].map(|from| buffer.pull_during_reset(at, QueueOffset(from), QueueOffset::default));
        let go = |first| Some(Moving::To { target: QueueOffset(10), first });
        assert_eq!(pulls, [go(true), go(false), Some(Moving::Arrived)]);
        buffer.end_reset(at);
        assert!(buffer.set("t", "g", 0, QueueOffset(11)));
    }

    #[test]
    fn a_failed_write_is_repeated_without_hiding_a_newer_commit() {
        let mut buffer = OffsetBuffer::default();
        buffer.set("t", "g", 0, QueueOffset(5));
        buffer.set("t", "g", 1, QueueOffset(5));
        let failed = buffer.take_unwritten();
        buffer.set("t", "g", 1, QueueOffset(2));
        buffer.put_back(failed);
        assert_eq!(buffer.take_unwritten()["t"]["g"], [(0, QueueOffset(5)), (1, QueueOffset(2))].into());
    }
}
