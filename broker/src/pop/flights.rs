//! Every queue that has messages in flight. Of any other, the group's offset says all. It is pure.

use std::collections::BTreeMap;

use gantry_protocol::QueueOffset;
use gantry_protocol::pop::MAX_MESSAGES;
use serde::{Deserialize, Serialize, Serializer};

use super::{Flight, Step};
use crate::catalog::{ByName, Change, remove_group_offsets, slot};
use crate::consumers::rewind::Place;

/// Beyond this many messages in all, a queue may have only one pop's worth. So no group can stop another.
const CROWDED: usize = 100_000;

/// By topic, group and queue id.
type Table = ByName<ByName<BTreeMap<u32, Flight>>>;

/// Steps of one group in one topic, each with its queue id.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub topic: String,
    pub group: String,
    pub steps: Vec<(u32, Step)>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(from = "Table")]
pub struct Flights {
    table: Table,
    messages: usize,
}

impl From<Table> for Flights {
    fn from(table: Table) -> Self {
        let messages = table.values().flat_map(ByName::values).flat_map(BTreeMap::values).map(Flight::len).sum();
        Self { table, messages }
    }
}

impl Serialize for Flights {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.table.serialize(serializer)
    }
}

impl Flights {
    pub fn is_empty(&self) -> bool {
        self.messages == 0
    }

    pub fn get(&self, at: Place<'_>) -> Option<&Flight> {
        self.table.get(at.topic)?.get(at.group)?.get(&at.queue_id)
    }

    /// How many messages a queue may have in flight now.
    pub fn limit(&self, configured: usize) -> usize {
        if self.messages < CROWDED { configured } else { configured.min(MAX_MESSAGES as usize) }
    }

    /// `moved` is told the group's offset in each queue that the entry has touched.
    pub fn apply(&mut self, entry: &Entry, mut moved: impl FnMut(Place<'_>, QueueOffset)) {
        for &(queue_id, ref step) in &entry.steps {
            let at = Place { topic: &entry.topic, queue_id, group: &entry.group };
            if matches!(step, Step::Deliver { .. }) {
                slot(slot(&mut self.table, at.topic), at.group).entry(queue_id).or_default();
            }
            self.edit(at, |flight| flight.apply(step)).into_iter().for_each(|floor| moved(at, floor));
        }
    }

    /// Takes in what any other change means for messages in flight.
    pub fn follow(&mut self, change: &Change) {
        match change {
            Change::Offsets(offsets) if !self.is_empty() => {
                for (topic, groups) in offsets {
                    for (group, queues) in groups {
                        for (&queue_id, &offset) in queues {
                            self.edit(Place { topic, queue_id, group }, |flight| flight.settle_before(offset));
                        }
                    }
                }
            }
            Change::Reset { topic, group, targets } => {
                for &queue_id in targets.keys() {
                    self.edit(Place { topic, queue_id, group }, |flight| *flight = Flight::default());
                }
            }
            Change::DeleteTopic { name } => self.prune(|table| _ = table.remove(name)),
            Change::DeleteGroup { name, .. } => self.prune(|table| remove_group_offsets(table, name)),
            _ => {}
        }
    }

    fn prune(&mut self, prune: impl FnOnce(&mut Table)) {
        prune(&mut self.table);
        *self = std::mem::take(&mut self.table).into();
    }

    /// Returns the flight's floor, if there was a flight.
    fn edit(&mut self, at: Place<'_>, edit: impl FnOnce(&mut Flight)) -> Option<QueueOffset> {
        let groups = self.table.get_mut(at.topic)?;
        let queues = groups.get_mut(at.group)?;
        let flight = queues.get_mut(&at.queue_id)?;
        self.messages -= flight.len();
        edit(flight);
        self.messages += flight.len();
        let floor = flight.floor();
        if flight.is_empty() {
            queues.remove(&at.queue_id);
        }
        if queues.is_empty() {
            groups.remove(at.group);
        }
        if groups.is_empty() {
            self.table.remove(at.topic);
        }
        Some(floor)
    }
}
