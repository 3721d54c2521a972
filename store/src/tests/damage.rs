//! Real files, spoiled between one start and the next.

use std::fs;

use super::*;
use crate::StoreError;

const SPOILERS: [fn(&mut Vec<u8>); 4] = [
    |bytes| bytes.clear(),
    |bytes| bytes.truncate(bytes.len() / 2),
    |bytes| bytes.fill(0),
    |bytes| bytes.extend(b"junk"),
];

fn spoil(path: &Path, spoiler: impl Fn(&mut Vec<u8>)) {
    let mut bytes = fs::read(path).unwrap();
    spoiler(&mut bytes);
    fs::write(path, bytes).unwrap();
}

/// Changes a byte of a message's body, and returns the name of its segment.
fn spoil_message(dir: &Path, number: u64) -> String {
    let body = numbered([number]).remove(0);
    let position = |path: &Path| fs::read(path).unwrap().windows(body.len()).position(|found| found == body.as_bytes());
    let segment = files_in(&dir.join("commitlog")).into_iter().find(|path| position(path).is_some()).unwrap();
    let at = position(&segment).unwrap();
    spoil(&segment, |bytes| bytes[at] ^= 1);
    segment.file_name().unwrap().to_str().unwrap().to_owned()
}

/// Twenty messages and a note under a snapshot, and ten more that are only synced.
fn stopped_store() -> tempfile::TempDir {
    let dir = tempfile::tempdir().unwrap();
    let store = master_in(dir.path());
    store.send("t", 0..20);
    store.note("t", 12);
    store.snapshot().unwrap();
    store.send("t", 20..30);
    store.sync().unwrap();
    dir
}

fn refusal(dir: &Path) -> String {
    TestStore::open(dir, OPTIONS).err().expect("the store opened").to_string()
}

#[test]
fn two_brokers_cannot_open_one_store() {
    let dir = tempfile::tempdir().unwrap();
    let first = master_in(dir.path());
    assert!(matches!(TestStore::open(dir.path(), OPTIONS), Err(StoreError::Locked(_))));
    drop(first);
    master_in(dir.path());
}

#[test]
fn a_torn_tail_is_cut() {
    let dir = stopped_store();
    master_in(dir.path()).send("t", 30..33);
    spoil_message(dir.path(), 31);
    assert_eq!(master_in(dir.path()).bodies("t"), numbered(0..31));
}

#[test]
fn damage_before_the_synced_offset_stops_the_start_and_changes_nothing() {
    let dir = stopped_store();
    let segment = spoil_message(dir.path(), 25);
    let sizes = || {
        files_in(&dir.path().join("commitlog")).iter().map(|path| path.metadata().unwrap().len()).collect::<Vec<_>>()
    };
    let before = sizes();
    let error = refusal(dir.path());
    assert!(error.contains(&segment) && error.contains("damaged at offset"), "{error}");
    assert_eq!(sizes(), before);
}

#[test]
fn a_damaged_message_under_the_snapshot_is_reported_and_its_neighbours_are_served() {
    let dir = stopped_store();
    let offset = {
        let records = master_in(dir.path()).read(&request("t", 3)).unwrap().records;
        Record::read_all(&records).unwrap()[0].placement.log_offset
    };
    let segment = spoil_message(dir.path(), 3);
    let store = master_in(dir.path());

    let before = store.read(&request("t", 0)).unwrap();
    assert_eq!((before.count, before.next), (3, QueueOffset(3)));
    let error = store.read(&request("t", 3)).unwrap_err().to_string();
    assert!(error.contains(&segment) && error.contains(&format!("offset {offset},")), "{error}");
    assert_eq!(store.read(&request("t", 4)).unwrap().count, 7);
    assert!(matches!(store.copy_out(offset, 1, &mut Vec::new()), Err(StoreError::Damaged { .. })));
}

#[test]
fn a_lost_segment_is_never_taken_for_the_end_of_the_log() {
    for from_the_end in 1..=3 {
        let dir = stopped_store();
        let segments = files_in(&dir.path().join("commitlog"));
        fs::remove_file(&segments[segments.len() - from_the_end]).unwrap();
        assert!(refusal(dir.path()).contains("a segment is missing"));
    }
    let dir = stopped_store();
    fs::remove_dir_all(dir.path().join("commitlog")).unwrap();
    assert!(refusal(dir.path()).contains("a segment is missing"));
}

#[test]
fn lost_or_spoiled_queue_files_are_rebuilt() {
    for spoiler in SPOILERS {
        let dir = stopped_store();
        files_in(&dir.path().join("consumequeue")).iter().for_each(|file| spoil(file, spoiler));
        assert_eq!(master_in(dir.path()).bodies("t"), numbered(0..30));
    }
    let dir = stopped_store();
    fs::remove_dir_all(dir.path().join("consumequeue")).unwrap();
    let store = master_in(dir.path());
    assert_eq!(files_in(&dir.path().join("consumequeue")).len(), 3);
    fs::remove_dir_all(dir.path().join("consumequeue")).unwrap();
    assert_eq!(store.bodies("t"), numbered(0..30));
}

#[test]
fn any_one_metadata_file_can_be_spoiled_without_loss() {
    for name in ["snapshot", "snapshot.copy", "checkpoint"] {
        for spoiler in SPOILERS {
            let dir = stopped_store();
            let volume = TestStore::open(dir.path(), OPTIONS).unwrap().volume();
            spoil(&dir.path().join(name), spoiler);
            let store = master_in(dir.path());
            assert_eq!((store.bodies("t"), store.volume()), (numbered(0..30), volume), "{name}");
            assert_eq!(store.machine().0["t"], 12, "{name}");
            assert_eq!(
                fs::read(dir.path().join("snapshot")).unwrap(),
                fs::read(dir.path().join("snapshot.copy")).unwrap()
            );
        }
    }
}

#[test]
fn without_snapshots_the_state_comes_from_a_whole_log_or_the_start_is_refused() {
    let dir = stopped_store();
    let spoil_both = || ["snapshot", "snapshot.copy"].map(|name| spoil(&dir.path().join(name), |bytes| bytes.fill(0)));
    spoil_both();
    let store = master_in(dir.path());
    assert_eq!((store.bodies("t"), store.machine().0["t"]), (numbered(0..30), 12));

    store.snapshot().unwrap();
    store.try_expire(RetentionPolicy { max_log_bytes: Some(1), ..KEEP_ALL }).unwrap();
    drop(store);
    spoil_both();
    assert!(refusal(dir.path()).contains("snapshot\" is damaged"));
}

#[test]
fn a_directory_with_another_brokers_log_is_refused_and_left_alone() {
    let dir = tempfile::tempdir().unwrap();
    let foreign = dir.path().join("commitlog/00000000000000000000");
    fs::create_dir(foreign.parent().unwrap()).unwrap();
    fs::write(&foreign, [7; 500]).unwrap();
    assert!(refusal(dir.path()).contains("00000000000000000000"));
    assert_eq!(crate::set_aside(dir.path(), &[]).unwrap(), None);
    assert_eq!(fs::read(&foreign).unwrap(), [7; 500]);
}

#[test]
fn damage_that_a_read_has_met_is_remembered_across_starts_until_it_is_mended() {
    let dir = stopped_store();
    let segment = dir.path().join("commitlog").join(spoil_message(dir.path(), 3));
    let found = || TestStore::open(dir.path(), OPTIONS).unwrap().find_damage().unwrap().is_some();
    assert!(!found());
    let store = master_in(dir.path());
    store.read(&request("t", 3)).unwrap_err();
    assert!(store.find_damage().unwrap().is_some());
    drop(store);
    assert!(found());

    spoil(&segment, |bytes| {
        let at = bytes.windows(9).position(|found| found == b"cody-0003").unwrap();
        bytes[at] = b'b';
    });
    assert!(!found());
}

#[test]
fn a_read_at_an_offset_where_nothing_begins_is_no_damage() {
    let store = fake_master();
    store.send("t", 0..20);
    store.copy_out(LogOffset(701), 1, &mut Vec::new()).unwrap_err();
    assert!(store.may_be_damaged());
    assert!(store.find_damage().unwrap().is_none() && !store.may_be_damaged());
}

#[test]
fn a_segment_that_is_missing_under_the_snapshot_is_found_at_the_start() {
    let dir = stopped_store();
    fs::remove_file(&files_in(&dir.path().join("commitlog"))[1]).unwrap();
    assert!(master_in(dir.path()).find_damage().unwrap().is_some());
}

#[test]
fn a_store_that_is_set_aside_is_kept_whole_and_leaves_a_new_volume() {
    let dir = stopped_store();
    let volume = TestStore::open(dir.path(), OPTIONS).unwrap().volume();
    let aside = crate::set_aside(dir.path(), &[]).unwrap().unwrap();
    let empty = TestStore::open(dir.path(), OPTIONS).unwrap();
    assert!(empty.volume() != volume && empty.extent().end == LogOffset(0));
    let kept = master_in(&aside);
    assert_eq!((kept.bodies("t"), kept.volume()), (numbered(0..30), volume));
    assert_eq!(crate::set_aside_copies(dir.path()).unwrap(), [aside]);
}
