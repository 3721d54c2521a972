//! Consumer offsets on their way to the log. They come with every pull, so they are written in batches.

use gantry_protocol::QueueOffset;

use crate::catalog::{Offsets, merge_offsets, offset_in, remove_group_offsets, slot};

#[derive(Default)]
pub struct OffsetBuffer {
    /// Everything that this master was told, so that a read sees it before the log does.
    latest: Offsets,
    unwritten: Offsets,
}

impl OffsetBuffer {
    /// Returns whether the offset is news.
    pub fn set(&mut self, topic: &str, group: &str, queue_id: u32, offset: QueueOffset) -> bool {
        let changed = slot(slot(&mut self.latest, topic), group).insert(queue_id, offset) != Some(offset);
        if changed {
            slot(slot(&mut self.unwritten, topic), group).insert(queue_id, offset);
        }
        changed
    }

    pub fn get(&self, topic: &str, group: &str, queue_id: u32) -> Option<QueueOffset> {
        offset_in(&self.latest, topic, group, queue_id)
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
    }

    pub fn forget_group(&mut self, group: &str) {
        remove_group_offsets(&mut self.latest, group);
        remove_group_offsets(&mut self.unwritten, group);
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
