use super::*;
use crate::{Filter, Pointer, StoreError, TagHash};

impl Filter for [TagHash; 2] {
    fn may_match(&self, pointer: &Pointer) -> bool {
        self.contains(&pointer.tag)
    }

    fn needs_records(&self) -> bool {
        false
    }

    fn matches(&self, _: &Record<'_>) -> bool {
        unreachable!("the pointer has decided")
    }
}

#[test]
fn nothing_is_visible_before_its_whole_entry_is_committed() {
    let store = fake_master();
    let batch_end = store.append_batch("t", &numbered(0..3), 0).unwrap();
    let change_end = store.append_change(EPOCH, Change::Set("k".into(), 1)).unwrap();
    assert!(store.commit(LogOffset(batch_end.0 - 1)).arrivals.is_empty());
    assert!(store.bodies("t").is_empty());

    assert_eq!(store.commit(batch_end).arrivals, [("t".into(), 0)]);
    assert_eq!(store.bodies("t"), numbered(0..3));
    assert!(store.machine().0.is_empty());
    assert_eq!(store.commit(change_end).effects, ["k"]);
}

#[test]
fn a_restart_shows_only_what_was_known_to_be_committed() {
    let disk = FakeDisk::default();
    let store = leading(open_fake(&disk));
    store.send("t", 0..2);
    let end = store.append_batch("t", &numbered([2]), 0).unwrap();
    store.sync().unwrap();
    let store = open_fake(&disk.after_process_crash()).unwrap();
    assert_eq!(store.bodies("t"), numbered(0..2));
    store.commit(end);
    assert_eq!(store.bodies("t"), numbered(0..3));
}

#[test]
fn only_the_current_epoch_may_append() {
    let store = fake_master();
    store.end_epoch();
    assert!(matches!(store.append_batch("t", &numbered([0]), 0), Err(StoreError::NotLeading)));
    store.begin_epoch(EPOCH + 1, RunId(2)).unwrap();
    assert!(matches!(store.append_batch("t", &numbered([0]), 0), Err(StoreError::NotLeading)));
    assert!(matches!(store.append_change(EPOCH, Change::Set("k".into(), 1)), Err(StoreError::NotLeading)));
}

#[test]
fn a_read_spans_queue_files_and_memory() {
    let store = fake_master();
    store.send("t", 0..19);
    store.flush_queues().unwrap();
    store.send("t", 19..25);
    assert_eq!(store.bodies("t"), numbered(0..25));
    assert!(store.read_if_hot(&request("t", 18)).is_none());
    assert_eq!(store.read_if_hot(&request("t", 19)).unwrap().unwrap().count, 6);
}

#[test]
fn a_read_stops_at_its_byte_limit_but_returns_at_least_one_message() {
    let store = fake_master();
    store.send("t", 0..5);
    for (max_bytes, count) in [(1, 1), (250, 2)] {
        let batch = store.read(&ReadRequest { max_bytes, ..request("t", 1) }).unwrap();
        assert_eq!((batch.count, batch.next), (count, QueueOffset(1 + count as u64)));
    }
}

#[test]
fn a_tag_filter_skips_what_does_not_match_and_nothing_else() {
    let store = fake_master();
    ["a", "b", "c", "a", "b", "a", "b"].into_iter().for_each(|tag| store.send_tagged(tag));
    let tags = [TagHash::of(b"a"), TagHash::of(b"c")];
    let read = |from| {
        let batch = store.read(&ReadRequest { filter: Some(&tags), max_count: 3, ..request("t", from) }).unwrap();
        (
            Record::read_all(&batch.records).unwrap().iter().map(|record| record.body[0]).collect::<Vec<_>>(),
            batch.next.0,
        )
    };
    assert_eq!([read(0), read(5), read(6)], [(b"aca".to_vec(), 5), (b"a".to_vec(), 7), (Vec::new(), 7)]);
}

#[test]
fn search_by_time_finds_the_first_message_not_before_it() {
    let store = fake_master();
    store.send("t", 0..12);
    store.flush_queues().unwrap();
    store.send("t", 12..15);
    let found = [-5, 0, 1, 110, 125, 140, 141].map(|time| store.first_stored_from("t", 0, time).unwrap().0);
    assert_eq!(found, [0, 0, 1, 11, 13, 14, 15]);
}

#[test]
fn a_deleted_topic_starts_again_at_zero_even_before_the_deletion_commits() {
    let dir = tempfile::tempdir().unwrap();
    let store = master_in(dir.path());
    store.send("t", 0..10);
    store.snapshot().unwrap();
    store.append_change(EPOCH, Change::DeleteTopic("t".into())).unwrap();
    store.send("t", 50..53);
    store.snapshot().unwrap();
    store.delete_expired_files().unwrap();
    assert_eq!(files_in(&dir.path().join("consumequeue")).len(), 1);
    std::fs::remove_dir_all(dir.path().join("consumequeue")).unwrap();
    assert_eq!((store.queue_range("t", 0).start, store.bodies("t")), (QueueOffset(0), numbered(50..53)));
}

#[test]
fn only_a_queue_without_messages_can_be_given_a_first_offset() {
    let store = fake_master();
    store.send("used", 0..2);
    for topic in ["new", "used"] {
        store.append_change(EPOCH, Change::StartAt(topic.into(), QueueOffset(500))).unwrap();
        store.send(topic, 2..12);
    }
    store.snapshot().unwrap();
    assert_eq!((store.queue_range("new", 0).start, store.bodies("new")), (QueueOffset(500), numbered(2..12)));
    assert_eq!((store.queue_range("used", 0).start, store.bodies("used")), (QueueOffset(0), numbered(0..12)));
}
