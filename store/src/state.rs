//! What the committed entries add up to. It is the same on every replica, and is what a snapshot holds.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;

use gantry_protocol::{EpochStart, LogOffset, QueueOffset};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::entry::{Expiry, Item, Pending};
use crate::queue::{Birth, ByQueue, Pointer, Queue};

/// Epochs that ended before the log's start are kept up to this count, to recognise replicas that were long away.
const KEPT_EPOCHS: usize = 1024;

/// State that the store's user keeps in the log, beside the messages.
pub trait Machine: Default + Serialize + DeserializeOwned + Send + Sync + 'static {
    type Change: Serialize + DeserializeOwned + Send;
    /// What the user wants to hear of when a change is committed.
    type Effect;

    /// Must depend on nothing but the state and the change.
    fn apply(&mut self, change: Self::Change, effects: &mut Vec<Self::Effect>);

    /// What the change does to the consume queues.
    fn queue_edits(change: &Self::Change) -> Vec<QueueEdit<'_>>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QueueEdit<'a> {
    /// Its messages go, and its queues start again at 0.
    DeleteTopic(&'a str),
    /// A queue that never had a message gives this offset to its first.
    StartAt { topic: &'a str, queue_id: u32, first: QueueOffset },
}

/// What one commit made visible.
pub struct Committed<M: Machine> {
    /// Each queue that has new messages, as topic and queue id.
    pub arrivals: Vec<(Arc<str>, u32)>,
    pub effects: Vec<M::Effect>,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct State<M> {
    pub start: LogOffset,
    pub applied: LogOffset,
    pub epochs: Vec<EpochStart>,
    pub queues: ByQueue<Queue>,
    pub machine: M,
    /// How many pointers the queues hold in memory.
    #[serde(skip)]
    pub recent_pointers: usize,
    /// Whether files may have become useless.
    #[serde(skip)]
    pub has_garbage: bool,
}

impl<M: Machine> State<M> {
    pub fn queue(&self, topic: &str, queue_id: u32) -> Option<&Queue> {
        self.queues.get(topic)?.get(&queue_id)
    }

    pub fn all_queues(&self) -> impl Iterator<Item = (&Arc<str>, u32, &Queue)> {
        self.queues.iter().flat_map(|(topic, queues)| queues.iter().map(move |(&id, queue)| (topic, id, queue)))
    }

    pub fn all_queues_mut(&mut self) -> impl Iterator<Item = &mut Queue> {
        self.queues.values_mut().flat_map(|queues| queues.values_mut())
    }

    /// Whether a log can have led to this. The rest of the store relies on it.
    pub fn is_possible(&self) -> bool {
        let mut births = HashSet::new();
        let mut is_new = |birth: Birth| birth.0 < self.applied && births.insert(birth);
        (self.start..LogOffset(u64::MAX / 2)).contains(&self.applied)
            && self.all_queues().all(|(_, _, queue)| match queue.birth {
                Birth::UNBORN => queue.min == queue.max,
                birth => queue.min <= queue.max && is_new(birth),
            })
    }

    /// Applies the entries that end at or before `to`.
    pub fn commit(&mut self, pending: &mut VecDeque<Pending<M::Change>>, to: LogOffset) -> Committed<M> {
        let mut committed = Committed { arrivals: Vec::new(), effects: Vec::new() };
        let commit_id = self.applied + 1;
        while let Some(Pending { entry_end, item }) = pending.pop_front_if(|next| next.entry_end <= to) {
            self.applied = entry_end;
            match item {
                Item::Message { topic, queue_id, at, pointer } => {
                    let queue = self.add_message(&topic, queue_id, at, pointer);
                    if std::mem::replace(&mut queue.announced, commit_id) != commit_id {
                        committed.arrivals.push((topic, queue_id));
                    }
                }
                Item::Epoch(start) => self.epochs.push(start),
                Item::Expiry(expiry) => self.expire(*expiry),
                Item::Change(change) => {
                    M::queue_edits(&change).into_iter().for_each(|edit| self.edit_queues(edit));
                    self.machine.apply(*change, &mut committed.effects);
                }
            }
        }
        committed
    }

    fn add_message(&mut self, topic: &Arc<str>, queue_id: u32, at: QueueOffset, pointer: Pointer) -> &mut Queue {
        let queues = self.queues.entry(topic.clone()).or_default();
        let queue = queues.entry(queue_id).or_insert_with(|| Queue::starting_at(at));
        if queue.birth == Birth::UNBORN {
            queue.birth = Birth(pointer.offset);
        }
        debug_assert_eq!(queue.max, at, "queue offsets have no gaps");
        queue.recent.push(pointer);
        queue.max = queue.max + 1;
        self.recent_pointers += 1;
        queue
    }

    fn edit_queues(&mut self, edit: QueueEdit<'_>) {
        match edit {
            QueueEdit::DeleteTopic(topic) => {
                let queues = self.queues.remove(topic).unwrap_or_default();
                self.recent_pointers -= queues.values().map(|queue| queue.recent.len()).sum::<usize>();
                self.has_garbage = true;
            }
            QueueEdit::StartAt { topic, queue_id, first } => {
                self.queues.entry(topic.into()).or_default().entry(queue_id).or_insert(Queue::starting_at(first));
            }
        }
    }

    fn expire(&mut self, expiry: Expiry) {
        let mins: HashMap<_, _> = expiry.mins.into_iter().collect();
        for queue in self.all_queues_mut() {
            if let Some(&min) = mins.get(&queue.birth) {
                queue.min = min.clamp(queue.min, queue.max);
            }
        }
        self.start = self.start.max(expiry.start);
        self.has_garbage = true;
        let ended = self.epochs.partition_point(|epoch| epoch.offset <= self.start).saturating_sub(1);
        self.epochs.drain(..ended.saturating_sub(KEPT_EPOCHS));
    }
}
