//! A store's start after one of its files was replaced. The input is flags, the file's number, and its new content.

mod checksums;
mod original;

use std::collections::BTreeMap;
use std::sync::LazyLock;

use gantry_protocol::record::Record;
use gantry_protocol::{Epoch, QueueOffset, RunId};
use gantry_store::{FakeDisk, KeyKind, KeyQuery, ReadRequest, Store};

use self::original::{Changes, OPTIONS, Original};
use crate::{split_choice, within_memory};

const MEND_CHECKSUMS: u8 = 1;
/// The other flags each delete the files whose paths have this in them.
const DELETIONS: [(u8, &str); 3] = [(2, "snapshot"), (4, "checkpoint"), (8, "consumequeue")];
/// The fake disk is memory too, and a queue file can begin with a hole of 9 MiB.
const MAX_MEMORY: usize = 64 << 20;

static ORIGINAL: LazyLock<Original> = LazyLock::new(Original::write);

/// The record at each place of each queue. `None` is a read that failed, and the last that was tried.
type Served = BTreeMap<(String, u32, QueueOffset), Option<Vec<u8>>>;

pub fn seeds() -> Vec<Vec<u8>> {
    let files = || (0..).zip(&ORIGINAL.files);
    let seeds = |flags| files().map(move |(number, (_, content))| [&[flags, number], &content[..]].concat());
    [0, MEND_CHECKSUMS, MEND_CHECKSUMS | 2].into_iter().flat_map(seeds).collect()
}

pub fn check(input: &[u8]) -> bool {
    let (flags, rest) = split_choice(input);
    let (number, content) = split_choice(rest);
    let mut files = ORIGINAL.files.clone();
    let (path, bytes) = &mut files[usize::from(number) % ORIGINAL.files.len()];
    *bytes = content.to_vec();
    let forged = flags & MEND_CHECKSUMS != 0;
    if forged {
        checksums::mend(path, bytes);
    }
    // Without its checkpoint, a store cannot know that a whole entry is missing from its end.
    let knows_its_end = !path.ends_with("checkpoint") && flags & 4 == 0;
    files.retain(|(path, _)| {
        !DELETIONS.iter().any(|(flag, name)| flags & flag != 0 && path.to_string_lossy().contains(name))
    });

    let disk = FakeDisk::holding(files);
    let Ok(store) = within_memory(MAX_MEMORY, || Store::<Changes>::open_fake(&disk, OPTIONS)) else { return false };
    store.commit(store.extent().end);
    let served = serve(&store);
    if !forged {
        check_against_original(&served, knows_its_end);
    }
    check_goes_on(store, &disk, served);
    true
}

fn serve(store: &Store<Changes>) -> Served {
    let mut served = Served::new();
    for (topic, queue_id) in store.queue_ends().into_keys() {
        let range = store.queue_range(&topic, queue_id);
        assert!(range.start <= range.end, "a queue ends before it begins");
        for from in (range.start.0..range.end.0).map(QueueOffset) {
            let request = ReadRequest { topic: &topic, queue_id, from, max_count: 1, max_bytes: 1, filter: None };
            let record = store.read(&request).ok().map(|batch| batch.records);
            served.insert((topic.clone(), queue_id, from), record.clone());
            assert!(record.as_ref().is_none_or(|record| !record.is_empty()), "a consumer would ask for ever");
            if record.is_none() {
                break;
            }
        }
    }
    served
}

/// Only what was written is served, each in its place, and nothing is lost without an error.
fn check_against_original(served: &Served, knows_its_end: bool) {
    for ((topic, queue_id, at), bytes) in served {
        let Some(bytes) = bytes else { continue };
        let record = Record::read_all(bytes).unwrap()[0];
        assert_eq!(ORIGINAL.records.get(&record.placement.log_offset), Some(bytes));
        assert_eq!((record.topic, record.queue_id, record.placement.queue_offset), (&**topic, *queue_id, *at));
    }
    if knows_its_end && served.values().all(Option::is_some) {
        assert_eq!(served, &ORIGINAL.served);
    }
}

/// A store that has started can search, lead and take a message, and has all of that after its next start.
fn check_goes_on(store: Store<Changes>, disk: &FakeDisk, mut served: Served) {
    let (topic, key) = ("a".to_owned(), "k".to_owned());
    let query = KeyQuery { topic, kind: KeyKind::Key, key, stored_ms: 0..=9, max_count: 99, max_bytes: 1 << 20 };
    for found in store.find_by_key(&query).unwrap_or_default() {
        assert_eq!(found.record().topic, "a");
    }
    // Where a read has failed, replication replaces the store. And no queue gets as far as 2^63.
    if served.values().any(Option::is_none) || store.queue_range("a", 0).end.0 >> 63 != 0 {
        return;
    }
    store.begin_epoch(Epoch(2), RunId(2)).unwrap();
    let placement = original::append(&store, Epoch(2), "a", 1).unwrap()[0];
    let record = store.message(placement.log_offset).unwrap().into_bytes();
    assert_eq!(served.insert(("a".into(), 0, placement.queue_offset), Some(record)), None);
    store.snapshot().unwrap();
    drop(store);
    assert_eq!(serve(&Store::open_fake(disk, OPTIONS).unwrap()), served);
}
