use super::*;
use crate::StoreError;

const TINY: RetentionPolicy = RetentionPolicy { max_log_bytes: Some(1), ..KEEP_ALL };

#[test]
fn a_size_limit_takes_only_consumed_messages_unless_the_user_opts_in() {
    let store = fake_master();
    store.send("t", 0..40);
    store.try_expire(TINY).unwrap();
    assert_eq!(store.bodies("t"), numbered(0..40));

    store.note("t", 22);
    store.try_expire(TINY).unwrap();
    let min = store.queue_range("t", 0).start.0;
    assert!((17..=22).contains(&min), "{min}");
    assert_eq!(store.bodies("t"), numbered(min..40));

    store.try_expire(RetentionPolicy { delete_unconsumed: true, ..TINY }).unwrap();
    assert!(store.queue_range("t", 0).start.0 >= 35);
}

#[test]
fn one_unconsumed_message_of_another_topic_holds_the_log() {
    let store = fake_master();
    store.send("rare", 0..1);
    store.send("t", 0..40);
    store.note("t", 40);
    store.try_expire(TINY).unwrap();
    assert_eq!(store.bodies("rare"), numbered(0..1));
}

#[test]
fn expired_files_are_deleted_and_an_emptied_queue_keeps_counting() {
    let dir = tempfile::tempdir().unwrap();
    let store = master_in(dir.path());
    store.send("old", 0..20);
    store.send("t", 0..7);
    store.snapshot().unwrap();
    store.try_expire(RetentionPolicy { max_age: Duration::ZERO, ..KEEP_ALL }).unwrap();
    assert!(files_in(&dir.path().join("commitlog")).len() <= 2);
    assert_eq!(files_in(&dir.path().join("consumequeue")).len(), 2);
    assert!(matches!(store.copy_out(LogOffset(0), 1, &mut Vec::new()), Err(StoreError::BeforeStart { .. })));

    drop(store);
    let store = master_in(dir.path());
    assert_eq!(store.queue_range("old", 0), QueueOffset(20)..QueueOffset(20));
    store.send("old", 20..21);
    assert_eq!(store.bodies("old"), numbered(20..21));
}

#[test]
fn segments_that_the_snapshot_still_needs_wait_for_the_next_one() {
    let dir = tempfile::tempdir().unwrap();
    let store = master_in(dir.path());
    store.note("kept", 1);
    store.send("t", 0..20);
    store.try_expire(RetentionPolicy { max_age: Duration::ZERO, ..KEEP_ALL }).unwrap();
    assert!(dir.path().join("commitlog/00000000000000000000").exists());
    store.snapshot().unwrap();
    store.delete_expired_files().unwrap();
    assert!(!dir.path().join("commitlog/00000000000000000000").exists());
    drop(store);
    assert_eq!(master_in(dir.path()).machine().0["kept"], 1);
}
