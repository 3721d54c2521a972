//! The offset that each queue gives to its next message, counting entries that are not committed yet.

use std::sync::Arc;

use gantry_protocol::QueueOffset;

use crate::entry::Item;
use crate::queue::ByQueue;
use crate::state::{Machine, QueueEdit, State};

pub(crate) struct NextOffsets(ByQueue<QueueOffset>);

impl NextOffsets {
    pub fn after<M: Machine>(state: &State<M>) -> Self {
        let mut next = Self(ByQueue::default());
        for (topic, queue_id, queue) in state.all_queues() {
            next.set(topic, queue_id, queue.max);
        }
        next
    }

    /// Gives out a queue's next offset, with a shared copy of its topic's name.
    pub fn take(&mut self, topic: &str, queue_id: u32) -> (Arc<str>, QueueOffset) {
        let topic = self.0.get_key_value(topic).map_or_else(|| topic.into(), |(name, _)| name.clone());
        let next = self.0.entry(topic.clone()).or_default().entry(queue_id).or_default();
        (topic, std::mem::replace(next, *next + 1))
    }

    /// Returns what it was before, if the queue is known.
    pub fn set(&mut self, topic: &Arc<str>, queue_id: u32, next: QueueOffset) -> Option<QueueOffset> {
        self.0.entry(topic.clone()).or_default().insert(queue_id, next)
    }

    /// Takes in an item of the log, and says whether it continues its queue.
    pub fn note<M: Machine>(&mut self, item: &Item<M::Change>) -> bool {
        match item {
            Item::Message { topic, queue_id, at, .. } => {
                return self.set(topic, *queue_id, *at + 1).is_none_or(|expected| expected == *at);
            }
            Item::Change(change) => M::queue_edits(change).into_iter().for_each(|edit| self.edit(edit)),
            Item::Epoch(_) | Item::Expiry(_) => {}
        }
        true
    }

    fn edit(&mut self, edit: QueueEdit<'_>) {
        match edit {
            QueueEdit::DeleteTopic(topic) => drop(self.0.remove(topic)),
            QueueEdit::StartAt { topic, queue_id, first } => {
                self.0.entry(topic.into()).or_default().entry(queue_id).or_insert(first);
            }
        }
    }
}
