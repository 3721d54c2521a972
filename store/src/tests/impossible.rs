//! Files whose checksums are right, and whose content no store writes.

use gantry_protocol::record::Placement;
use gantry_protocol::{EpochStart, VolumeId};

use super::*;
use crate::checkpoint::Marks;
use crate::entry::Expiry;
use crate::envelope;
use crate::log::Priority;
use crate::log::frame::{self, kind};
use crate::queue::Queue;

fn record(queue_offset: u64, log_offset: LogOffset) -> Vec<u8> {
    let (mut bytes, queue_offset) = (Vec::new(), QueueOffset(queue_offset));
    message("t", 0, "forged", b"").encode(Placement { queue_offset, log_offset, stored_ms: 0 }, &mut bytes);
    bytes
}

/// What a start says to three messages and then this entry.
fn start_after(kind: u8, payload: impl Fn(LogOffset) -> Vec<u8>) -> std::result::Result<usize, String> {
    let disk = FakeDisk::default();
    let store = leading(open_fake(&disk));
    store.send("t", 0..3);
    let (end, mut bytes) = (store.extent().end, Vec::new());
    frame::push(&mut bytes, end, kind, false, |out| out.extend(payload(end)));
    let end = store.log.append(&bytes, Priority::Essential).unwrap();
    store.checkpoint.lock().record(Marks { synced: end, committed: end }).unwrap();
    open_fake(&disk).map(|store| leading(Ok(store)).bodies("t").len()).map_err(|error| error.to_string())
}

#[test]
fn an_entry_that_does_not_fit_its_place_stops_the_start() {
    assert_eq!(start_after(kind::MESSAGE, |end| record(3, end)), Ok(4));
    assert!(start_after(kind::MESSAGE, |end| record(4, end)).unwrap_err().ends_with("does not continue its queue"));

    let epoch = EpochStart { epoch: EPOCH, offset: LogOffset(1), run: RunId(1), volume: VolumeId(1) };
    for refusal in [
        start_after(kind::MESSAGE, |_| record(3, LogOffset(1))),
        start_after(kind::EPOCH, |_| serde_json::to_vec(&epoch).unwrap()),
        start_after(kind::EXPIRY, |end| serde_json::to_vec(&Expiry { start: end + 1, mins: Vec::new() }).unwrap()),
    ] {
        assert!(refusal.unwrap_err().ends_with("written for another place in the log"));
    }
}

#[test]
fn an_impossible_snapshot_counts_as_damaged_and_the_log_is_replayed() {
    let spoilers: [fn(&mut Queue, &Queue); 3] = [
        |queue, _| queue.min = queue.max + 1,
        |queue, other| queue.birth = other.birth,
        |queue, _| queue.birth.0 = LogOffset(u64::MAX),
    ];
    for spoil in spoilers {
        let disk = FakeDisk::default();
        let store = leading(open_fake(&disk));
        store.send("t", 0..3);
        store.send("u", 0..1);
        store.flush_queues().unwrap();
        let other = store.state.read().queue("u", 0).unwrap().clone();
        spoil(store.state.write().queues.get_mut("t").unwrap().get_mut(&0).unwrap(), &other);
        store.snapshot().unwrap();
        let store = leading(open_fake(&disk));
        assert_eq!((store.bodies("t"), store.bodies("u")), (numbered(0..3), numbered(0..1)));
        assert!(store.queue_birth("t", 0) < store.queue_birth("u", 0));
    }
}

#[test]
fn a_checkpoint_that_cannot_be_succeeded_counts_as_damaged() {
    let slot = envelope::seal(b"GANTRYCK", [u64::MAX, 0, 0].map(u64::to_be_bytes).as_flattened());
    let disk = FakeDisk::holding(vec![("/store/checkpoint".into(), slot)]);
    let store = leading(open_fake(&disk));
    store.send("t", 0..3);
    store.sync().unwrap();
    assert_eq!(open_fake(&disk).unwrap().bodies("t"), numbered(0..3));
}

#[test]
fn a_pointer_to_what_is_no_message_ends_the_batch_and_fails_the_next_read() {
    let store = fake_master();
    store.send("t", 0..3);
    store.state.write().queues.get_mut("t").unwrap().get_mut(&0).unwrap().recent[1].offset = LogOffset(0);
    assert_eq!(store.read(&request("t", 0)).unwrap().count, 1);
    assert!(store.read(&request("t", 1)).unwrap_err().to_string().ends_with("it is not a message"));
}
