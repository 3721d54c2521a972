use super::*;
use crate::StoreError;

fn fill(disk: &FakeDisk) {
    let mut platter = disk.platter();
    platter.capacity = Some(platter.used());
}

#[test]
fn a_full_disk_refuses_messages_takes_changes_serves_reads_and_recovers() {
    let disk = FakeDisk::default();
    let store = leading(open_fake(&disk));
    store.send("t", 0..9);
    fill(&disk);
    assert!(matches!(store.append_batch("t", &numbered([9]), 1000), Err(StoreError::DiskFull(_))));
    for offset in 0..50 {
        store.note("t", offset);
    }
    assert!(matches!(store.snapshot(), Err(StoreError::DiskFull(_))));
    store.sync().unwrap();
    assert_eq!(store.bodies("t"), numbered(0..9));

    let restarted = leading(open_fake(&disk.after_process_crash()));
    assert_eq!((restarted.bodies("t"), restarted.machine().0["t"]), (numbered(0..9), 49));

    disk.platter().capacity = None;
    store.commit(store.append_batch("t", &numbered([9]), 2000).unwrap());
    store.snapshot().unwrap();
    assert_eq!(store.bodies("t"), numbered(0..10));
}

#[test]
fn a_write_that_the_disk_refuses_leaves_no_gap_in_the_queue() {
    let disk = FakeDisk::default();
    let store = leading(open_fake(&disk));
    store.send("t", 20..23);
    // The last measurement of free space is still believed, so the write itself fails.
    fill(&disk);
    assert!(matches!(store.append_batch("t", &numbered(100..110), 220), Err(StoreError::DiskFull(_))));
    disk.platter().capacity = None;
    store.send("t", 23..25);
    assert_eq!(store.bodies("t"), numbered(20..25));
    assert_eq!(leading(open_fake(&disk.after_process_crash())).bodies("t"), numbered(20..25));
}

#[test]
fn consuming_frees_a_disk_that_has_no_room_for_a_snapshot() {
    let disk = FakeDisk::default();
    let store = leading(open_fake(&disk));
    store.send("t", 0..40);
    store.snapshot().unwrap();
    fill(&disk);
    store.note("t", 40);
    store.try_expire(RetentionPolicy { max_disk_percent: 75, ..KEEP_ALL }).unwrap();
    assert!(store.space().unwrap().free > 3000);
}
