//! The store that is spoiled: three segments, a snapshot of a part of them, and one entry of each kind.

use std::collections::BTreeMap;
use std::path::PathBuf;

use gantry_protocol::record::{NewMessage, Placement};
use gantry_protocol::{Epoch, LogOffset, QueueOffset, RunId};
use gantry_store::{FakeDisk, Machine, Mark, QueueEdit, Stamp, Store, StoreError, StoreOptions};
use serde::{Deserialize, Serialize};

pub const OPTIONS: StoreOptions = StoreOptions { segment_bytes: 700, reserved_bytes: None };

/// How many changes were committed.
#[derive(Default, Serialize, Deserialize)]
pub struct Changes(u64);

#[derive(Serialize, Deserialize)]
pub enum Change {
    Delete(String),
    StartAt(String, QueueOffset),
}

impl Machine for Changes {
    type Change = Change;
    type Effect = ();

    fn apply(&mut self, _: Change, _: &mut Vec<()>) {
        self.0 = self.0.saturating_add(1);
    }

    fn queue_edits(change: &Change) -> Vec<QueueEdit<'_>> {
        vec![match change {
            Change::Delete(topic) => QueueEdit::DeleteTopic(topic),
            Change::StartAt(topic, first) => QueueEdit::StartAt { topic, queue_id: 0, first: *first },
        }]
    }
}

pub struct Original {
    pub files: Vec<(PathBuf, Vec<u8>)>,
    /// Every record that was appended, by its log offset.
    pub records: BTreeMap<LogOffset, Vec<u8>>,
    /// What the store serves.
    pub served: super::Served,
}

impl Original {
    pub fn write() -> Self {
        let (disk, epoch, mut records) = (FakeDisk::default(), Epoch(1), BTreeMap::new());
        let store = Store::<Changes>::open_fake(&disk, OPTIONS).unwrap();
        let change = |change| drop(store.commit(store.append_change(epoch, change).unwrap()));
        let mut send = |topics: &[&str]| {
            for topic in topics {
                for placement in append(&store, epoch, topic, 2).unwrap() {
                    records.insert(placement.log_offset, store.message(placement.log_offset).unwrap().into_bytes());
                }
            }
        };
        store.begin_epoch(epoch, RunId(1)).unwrap();
        change(Change::StartAt("b".into(), QueueOffset(5)));
        send(&["a", "b", "a", "c"]);
        store.snapshot().unwrap();
        change(Change::Delete("c".into()));
        send(&["b", "c"]);
        store.commit(store.expire(epoch, store.queue_birth("b", 0).unwrap() + 500).unwrap().unwrap());
        send(&["a"]);
        store.sync().unwrap();
        Self { files: disk.files(), records, served: super::serve(&store) }
    }
}

/// Appends a batch, and commits it with all that is before it.
pub fn append(store: &Store<Changes>, epoch: Epoch, topic: &str, count: usize) -> Result<Vec<Placement>, StoreError> {
    let message = NewMessage { properties: b"KEYS\x01k", ..NewMessage::new(topic, b"x") };
    let mut placements = Vec::new();
    let stamp = Stamp { now_ms: 1, mark: &|_| Mark { wide: 1, narrow: 2 }, placements: &mut placements };
    store.commit(store.append_messages(epoch, [&vec![message; count][..]], stamp)?);
    Ok(placements)
}
