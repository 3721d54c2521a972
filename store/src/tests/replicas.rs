use super::*;
use crate::{Cut, StoreError};

fn empty_slave() -> TestStore {
    open_fake(&FakeDisk::default()).unwrap()
}

#[test]
fn a_slave_ends_up_with_the_masters_messages_state_and_epochs() {
    let (master, slave) = (fake_master(), empty_slave());
    master.send("t", 0..30);
    master.note("t", 11);
    master.try_expire(RetentionPolicy { max_log_bytes: Some(1), ..KEEP_ALL }).unwrap();
    catch_up(&master, &slave).unwrap();
    assert_eq!((slave.bodies("t"), slave.epochs()), (master.bodies("t"), master.epochs()));
    assert_eq!(slave.extent().start, master.extent().start);
    assert_eq!(*slave.machine(), *master.machine());
}

#[test]
fn a_new_master_numbers_on_from_entries_that_it_has_not_committed_yet() {
    let (master, slave) = (fake_master(), empty_slave());
    master.append_batch("t", &numbered(0..3), 0).unwrap();
    catch_up(&master, &slave).unwrap();
    slave.begin_epoch(EPOCH, RunId(2)).unwrap();
    slave.send("t", 3..4);
    assert_eq!(slave.bodies("t"), numbered(0..4));
}

#[test]
fn bytes_that_are_damaged_misplaced_or_half_an_entry_are_refused() {
    let (master, slave) = (fake_master(), empty_slave());
    let from = master.extent().end;
    master.append_batch("t", &numbered(0..2), 0).unwrap();
    let mut batch = Vec::new();
    master.copy_out(from, 1, &mut batch).unwrap();
    for (at, bytes) in [(from, &batch[..]), (LogOffset(0), &batch[..]), (from, &batch[..batch.len() / 2])] {
        assert!(matches!(slave.copy_in(at, bytes), Err(StoreError::BadCopy { .. })));
    }
    assert_eq!(slave.extent().end, LogOffset(0));
}

#[test]
fn a_cut_must_fall_between_entries() {
    let store = fake_master();
    let committed = store.extent().end;
    store.append_batch("t", &numbered(0..2), 0).unwrap();
    assert!(matches!(store.cut(committed + 5), Err(StoreError::BadCopy { .. })));
}

#[test]
fn a_cut_winds_committed_state_back_as_far_as_the_snapshot() {
    let store = fake_master();
    let early = store.extent().end;
    store.send("t", 0..10);
    store.snapshot().unwrap();
    store.send("t", 10..12);
    let fork = store.extent().end;
    store.send("t", 900..920);
    store.note("lost", 1);
    store.flush_queues().unwrap();

    assert_eq!(store.cut(early).unwrap(), Cut::NeedsSeed);
    assert_eq!(store.bodies("t").len(), 32);
    assert_eq!(store.cut(fork).unwrap(), Cut::Done);
    assert!(store.machine().0.is_empty());
    store.begin_epoch(EPOCH, RunId(2)).unwrap();
    store.send("t", 12..20);
    store.flush_queues().unwrap();
    assert_eq!(store.bodies("t"), numbered(0..20));
}

#[test]
fn a_slave_behind_the_masters_retention_is_seeded_with_what_is_retained() {
    let (master, slave) = (fake_master(), empty_slave());
    master.note("early", 7);
    master.send("t", 0..3);
    catch_up(&master, &slave).unwrap();
    master.send("t", 3..60);
    master.note("t", 30);
    master.snapshot().unwrap();
    master.try_expire(RetentionPolicy { max_log_bytes: Some(1), ..KEEP_ALL }).unwrap();
    assert!(matches!(catch_up(&master, &slave), Err(StoreError::BeforeStart { .. })));

    let old_volume = slave.volume();
    slave.begin_seed(&master.seed().unwrap()).unwrap();
    master.send("t", 60..65);
    assert!(!slave.finish_seed().unwrap() && slave.is_seeding() && slave.epochs().is_empty());
    assert!(matches!(slave.begin_epoch(EPOCH, RunId(2)), Err(StoreError::NotLeading)));

    catch_up(&master, &slave).unwrap();
    assert!(!slave.is_seeding());
    assert!(![old_volume, master.volume()].contains(&slave.volume()));
    assert_eq!((slave.bodies("t"), slave.epochs()), (master.bodies("t"), master.epochs()));
    assert_eq!(slave.machine().0["early"], 7);
}
