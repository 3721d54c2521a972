use super::*;
use crate::log::frame::{self, kind};
use crate::{Filter, KeyKind, KeyQuery, Pointer, Priority};

fn query(key: &str) -> KeyQuery {
    KeyQuery {
        topic: "t".into(),
        kind: KeyKind::Key,
        key: key.into(),
        stored_ms: 0..=i64::MAX,
        max_count: 64,
        max_bytes: 1 << 20,
    }
}

impl TestStore {
    /// Message `n` is stored at time `n`, with the keys `own-n` and `even` or `odd`.
    fn send_keyed(&self, topic: &str, numbers: std::ops::Range<u64>) {
        for number in numbers {
            let keys = encode_property("KEYS", &format!("own-{number} {}", ["even", "odd"][number as usize % 2]));
            self.send_one(message(topic, 0, &numbered([number])[0], &keys), number as i64);
        }
    }

    fn index_all(&self) {
        self.snapshot().unwrap();
        while self.index_keys().unwrap() {}
    }

    fn found(&self, query: &KeyQuery) -> Vec<String> {
        let found = self.find_by_key(query).unwrap();
        found.iter().map(|stored| String::from_utf8(stored.record().body.to_vec()).unwrap()).collect()
    }
}

#[test]
fn keys_are_found_alike_with_a_sound_a_damaged_and_no_index() {
    let dir = tempfile::tempdir().unwrap();
    let store = master_in(dir.path());
    store.send_tagged("a tag");
    store.send_keyed("t", 0..60);
    store.send_keyed("other", 0..3);
    let check = || {
        assert_eq!(store.found(&query("odd")), numbered((1..60).step_by(2)));
        assert_eq!(store.found(&query("own-2")), numbered([2]));
        assert_eq!(store.found(&KeyQuery { stored_ms: 10..=14, ..query("even") }), numbered([10, 12, 14]));
        assert_eq!(store.found(&KeyQuery { max_count: 2, ..query("even") }), numbered([56, 58]));
        assert_eq!(store.found(&KeyQuery { max_bytes: 1, ..query("even") }), numbered([58]));
        assert!(store.found(&query("own")).is_empty() && store.found(&query("a tag")).is_empty());
        assert_eq!(store.found(&KeyQuery { kind: KeyKind::Tag, ..query("a tag") }), ["a tag"]);
    };
    check();
    store.index_all();
    let files = files_in(&dir.path().join("index"));
    assert!(files.len() > 4, "{files:?}");
    check();

    std::fs::write(&files[0], vec![0; 20_000]).unwrap();
    std::fs::write(&files[1], b"short").unwrap();
    std::fs::remove_file(&files[3]).unwrap();
    check();
    store.index_all();
    assert_eq!(files_in(&dir.path().join("index")), files);
    check();
}

#[test]
fn expired_and_deleted_messages_are_not_found_and_their_index_files_go() {
    let dir = tempfile::tempdir().unwrap();
    let store = master_in(dir.path());
    store.send_keyed("t", 0..60);
    store.index_all();
    store.commit(store.append_change(EPOCH, Change::DeleteTopic("t".into())).unwrap());
    store.send_keyed("t", 100..102);
    assert_eq!(store.found(&query("even")), numbered([100]));

    store.try_expire(RetentionPolicy { max_age: Duration::ZERO, ..KEEP_ALL }).unwrap();
    store.index_all();
    assert!(files_in(&dir.path().join("index")).len() <= 1);
    assert!(store.found(&query("own-0")).is_empty());
}

#[test]
fn only_the_offset_of_a_real_message_is_believed() {
    let store = fake_master();
    let real = store.send_one(message("t", 0, "real", b""), 0);
    // A body that is a valid frame for the very place where it will lie.
    let (body_position, mut forged) = (frame::HEADER_BYTES as u64 + 88, Vec::new());
    let inside = store.extent().end + body_position;
    frame::push(&mut forged, inside, kind::MESSAGE, false, |out| out.extend(store.message(real).unwrap().into_bytes()));
    let carrier = store.send_one(NewMessage { body: &forged, ..message("t", 0, "", b"") }, 0);
    store.note("a change", 1);
    assert_eq!(store.message(inside).unwrap().record().body, b"real", "the forgery must be a good one");

    let offsets = (0..store.extent().end.0 + 9).chain([u64::MAX]).map(LogOffset);
    let believed: Vec<_> = offsets.filter(|&offset| store.quoted_message(offset).unwrap().is_some()).collect();
    assert_eq!(believed, [real, carrier]);
    assert_eq!([real, inside].map(|offset| store.quoted_message_if_hot(offset).is_some()), [true, false]);
    assert!(!store.may_be_damaged());
}

/// Takes bodies of two bytes by their mark, and of those the ones that begin with `y`.
struct ShortYes;

impl Filter for ShortYes {
    fn may_match(&self, pointer: &Pointer) -> bool {
        pointer.mark == Mark { wide: 2, narrow: 7 }
    }

    fn needs_records(&self) -> bool {
        true
    }

    fn matches(&self, record: &Record<'_>) -> bool {
        record.body.starts_with(b"y")
    }
}

#[test]
fn marks_reach_slaves_files_and_rebuilt_queues_and_never_a_client() {
    let dir = tempfile::tempdir().unwrap();
    let (master, slave) = (fake_master(), Store::open(dir.path(), OPTIONS).unwrap());
    for body in ["y1", "yes", "n2", "y3", "n4", "y5", "n6"] {
        master.send_one(message("t", 0, body, b""), 0);
    }
    let check = |store: &TestStore| {
        let batch = store.read(&ReadRequest { filter: Some(&ShortYes), max_count: 2, ..request("t", 0) }).unwrap();
        let bodies: Vec<_> = Record::read_all(&batch.records).unwrap().iter().map(|record| record.body).collect();
        assert_eq!((bodies, batch.next), (vec![&b"y1"[..], b"y3"], QueueOffset(4)));
    };
    catch_up(&master, &slave).unwrap();
    check(&slave);
    slave.snapshot().unwrap();
    check(&slave);
    std::fs::remove_dir_all(dir.path().join("consumequeue")).unwrap();
    check(&slave);
}

#[test]
fn messages_and_their_change_take_effect_together_or_not_at_all() {
    let (master, slave) = (fake_master(), open_fake(&FakeDisk::default()).unwrap());
    let stamp = Stamp { now_ms: 0, mark: &|_| Mark::default(), placements: &mut Vec::new() };
    let (messages, change) = ([message("t", 0, "a", b""), message("t", 0, "b", b"")], Change::Set("done".into(), 2));
    let end = master.append_together(EPOCH, &messages, change, Priority::Message, stamp).unwrap();
    catch_up(&master, &slave).unwrap();
    for store in [master, slave] {
        store.commit(LogOffset(end.0 - 1));
        assert!(store.bodies("t").is_empty() && store.machine().0.is_empty());
        store.commit(end);
        assert_eq!((store.bodies("t").len(), store.machine().0["done"]), (2, 2));
    }
}
