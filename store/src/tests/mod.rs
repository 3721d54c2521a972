mod crashes;
mod damage;
mod expiry;
mod full_disk;
mod impossible;
mod lookups;
mod queues;
mod replicas;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, SystemTime};

use gantry_protocol::property::encode_property;
use gantry_protocol::record::{NewMessage, Record};
use gantry_protocol::{Epoch, LogOffset, QueueOffset, RunId};
use serde::{Deserialize, Serialize};

use crate::disk::fake::FakeDisk;
use crate::{Machine, Mark, QueueEdit, ReadRequest, Result, RetentionPolicy, Stamp, Store, StoreOptions};

const EPOCH: Epoch = Epoch(1);
/// About five messages to a segment.
const OPTIONS: StoreOptions = StoreOptions { segment_bytes: 600, reserved_bytes: None };
const KEEP_ALL: RetentionPolicy =
    RetentionPolicy { max_age: Duration::MAX, max_log_bytes: None, max_disk_percent: 100, delete_unconsumed: false };

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Notes(BTreeMap<String, u64>);

#[derive(Serialize, Deserialize)]
enum Change {
    Set(String, u64),
    DeleteTopic(String),
    StartAt(String, QueueOffset),
}

impl Machine for Notes {
    type Change = Change;
    type Effect = String;

    fn apply(&mut self, change: Change, effects: &mut Vec<String>) {
        if let Change::Set(key, value) = change {
            effects.push(key.clone());
            self.0.insert(key, value);
        }
    }

    fn queue_edits(change: &Change) -> Vec<QueueEdit<'_>> {
        match change {
            Change::Set(..) => Vec::new(),
            Change::DeleteTopic(topic) => vec![QueueEdit::DeleteTopic(topic)],
            Change::StartAt(topic, first) => vec![QueueEdit::StartAt { topic, queue_id: 0, first: *first }],
        }
    }
}

type TestStore = Store<Notes>;

fn open_fake(disk: &FakeDisk) -> Result<TestStore> {
    Store::open_fake(disk, OPTIONS)
}

fn leading(store: Result<TestStore>) -> TestStore {
    let store = store.unwrap();
    store.commit(store.begin_epoch(EPOCH, RunId(fastrand::u64(..))).unwrap());
    store
}

fn master_in(dir: &Path) -> TestStore {
    leading(Store::open(dir, OPTIONS))
}

fn fake_master() -> TestStore {
    leading(open_fake(&FakeDisk::default()))
}

fn message<'a>(topic: &'a str, queue_id: u32, body: &'a str, properties: &'a [u8]) -> NewMessage<'a> {
    NewMessage { queue_id, properties, ..NewMessage::new(topic, body.as_bytes()) }
}

fn numbered(numbers: impl IntoIterator<Item = u64>) -> Vec<String> {
    numbers.into_iter().map(|number| format!("body-{number:04}")).collect()
}

impl TestStore {
    /// Appends the bodies to queue 0 as one entry.
    fn append_batch(&self, topic: &str, bodies: &[String], now_ms: i64) -> Result<LogOffset> {
        let batch: Vec<_> = bodies.iter().map(|body| message(topic, 0, body, b"")).collect();
        self.append_messages(
            EPOCH,
            [&batch[..]],
            Stamp { now_ms, mark: &|_| Mark::default(), placements: &mut Vec::new() },
        )
    }

    /// Appends and commits one message for each number, stored at ten times that number.
    fn send(&self, topic: &str, numbers: std::ops::Range<u64>) {
        for number in numbers {
            self.commit(self.append_batch(topic, &numbered([number]), 10 * number as i64).unwrap());
        }
    }

    fn send_tagged(&self, tag: &str) {
        self.send_one(message("t", 0, tag, &encode_property("TAGS", tag)), 0);
    }

    /// Marks the message with the length of its body.
    fn send_one(&self, message: NewMessage<'_>, now_ms: i64) -> LogOffset {
        let mark = &|message: &NewMessage<'_>| Mark { wide: message.body.len() as u64, narrow: 7 };
        let placements = &mut Vec::new();
        self.commit(self.append_messages(EPOCH, [&[message][..]], Stamp { now_ms, mark, placements }).unwrap());
        placements[0].log_offset
    }

    fn note(&self, key: &str, value: u64) {
        self.commit(self.append_change(EPOCH, Change::Set(key.into(), value)).unwrap());
    }

    /// Every body in queue 0, having checked that queue offsets have no gaps.
    fn bodies(&self, topic: &str) -> Vec<String> {
        let range = self.queue_range(topic, 0);
        let mut bodies = Vec::new();
        while range.start + (bodies.len() as u64) < range.end {
            let batch = self.read(&request(topic, range.start.0 + bodies.len() as u64)).unwrap();
            assert_ne!(batch.count, 0);
            for record in Record::read_all(&batch.records).unwrap() {
                assert_eq!(record.placement.queue_offset, range.start + bodies.len() as u64);
                bodies.push(String::from_utf8(record.body.to_vec()).unwrap());
            }
        }
        bodies
    }

    /// Expires what the policy lets go, taking the note named after a topic as its consumers' offset.
    fn try_expire(&self, policy: RetentionPolicy) -> Result<()> {
        let consumed = |notes: &Notes, topic: &str, _| QueueOffset(notes.0.get(topic).copied().unwrap_or(0));
        if let Some(start) = self.expirable(&policy, SystemTime::now(), consumed)?
            && let Some(end) = self.expire(EPOCH, start)?
        {
            self.commit(end);
        }
        self.delete_expired_files()
    }
}

fn request(topic: &str, from: u64) -> ReadRequest<'_> {
    ReadRequest { topic, queue_id: 0, from: QueueOffset(from), max_count: 7, max_bytes: 1 << 20, filter: None }
}

fn files_in(dir: &Path) -> Vec<std::path::PathBuf> {
    let mut files: Vec<_> = std::fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path()).collect();
    files.sort();
    files
}

/// Copies the master's log to its end, and commits as far as the master has.
fn catch_up(master: &TestStore, slave: &TestStore) -> Result<()> {
    while slave.extent().end < master.extent().end {
        let (from, mut bytes) = (slave.extent().end, Vec::new());
        master.copy_out(from, 250, &mut bytes)?;
        slave.copy_in(from, &bytes)?;
    }
    slave.finish_seed()?;
    slave.commit(master.extent().committed);
    Ok(())
}
