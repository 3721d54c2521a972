//! A summary of the messages in each queue, by which the new store is compared with what was read.

use std::collections::BTreeMap;

use gantry_protocol::QueueOffset;
use gantry_protocol::record::{Record, sys_flag};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Sum {
    first: QueueOffset,
    messages: u64,
    checksum: u32,
}

/// By topic and queue id.
#[derive(Default)]
pub struct Tally(BTreeMap<String, BTreeMap<u32, Sum>>);

impl Tally {
    /// Each queue's messages must come in their order.
    pub fn add(&mut self, record: &Record<'_>) {
        let queues = match self.0.get_mut(record.topic) {
            Some(queues) => queues,
            None => self.0.entry(record.topic.to_owned()).or_default(),
        };
        let first = record.placement.queue_offset;
        let sum = queues.entry(record.queue_id).or_insert(Sum { first, messages: 0, checksum: 0 });
        let sys_flag = record.sys_flag & !(sys_flag::BORN_HOST_V6 | sys_flag::STORE_HOST_V6);
        let small = [record.flag, sys_flag, record.reconsume_times, record.body.len() as i32];
        let mut hasher = crc32fast::Hasher::new_with_initial(sum.checksum);
        hasher.update(small.map(i32::to_be_bytes).as_flattened());
        hasher.update([record.born_ms, record.placement.stored_ms].map(i64::to_be_bytes).as_flattened());
        hasher.update(record.body);
        hasher.update(record.properties);
        (sum.messages, sum.checksum) = (sum.messages + 1, hasher.finalize());
    }

    /// The first queue in which `found` is not the same.
    pub fn difference(&self, found: &Self) -> Option<String> {
        let mut queues = self.queues().chain(found.queues());
        let (topic, id) = queues.find(|&(topic, id)| self.sum(topic, id) != found.sum(topic, id))?;
        Some(format!(
            "queue {id} of {topic} should hold {:?}, and holds {:?}",
            self.sum(topic, id),
            found.sum(topic, id)
        ))
    }

    fn queues(&self) -> impl Iterator<Item = (&str, u32)> {
        self.0.iter().flat_map(|(topic, queues)| queues.keys().map(move |&id| (topic.as_str(), id)))
    }

    fn sum(&self, topic: &str, queue_id: u32) -> Option<&Sum> {
        self.0.get(topic)?.get(&queue_id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::record;

    #[test]
    fn a_message_that_is_missing_changed_moved_or_added_makes_a_difference() {
        let tally = |records: &[Record<'_>]| {
            let mut tally = Tally::default();
            records.iter().for_each(|record| tally.add(record));
            tally
        };
        let (first, second) = (record("t", 5, 0, "a"), record("t", 6, 0, "b"));
        let read = tally(&[first, second]);
        assert_eq!(read.difference(&tally(&[record("t", 5, 77, "a"), second])), None);
        for other in [
            &[first][..],
            &[first, Record { body: b"other", ..second }],
            &[record("t", 5, 0, "b"), record("t", 6, 0, "a")],
            &[record("t", 0, 0, "a"), record("t", 1, 0, "b")],
            &[first, second, record("u", 0, 0, "")],
        ] {
            assert!(read.difference(&tally(other)).is_some(), "{other:?}");
        }
    }
}
