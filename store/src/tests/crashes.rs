//! Runs a script once for each of its disk operations, with the machine dying at that operation.

use super::*;
use crate::Cut;

const POWER_LOSSES_PER_STEP: usize = 6;

/// What the script was told before the crash.
#[derive(Default)]
struct Ledger {
    /// Every batch that was offered and not cut away, whether or not its append returned.
    offered: Vec<Vec<String>>,
    synced_messages: usize,
    synced_note: u64,
    /// Messages before this were allowed to expire.
    consumed: u64,
    /// A batch that may still be found at the end, because its cut did not return.
    being_cut: Vec<String>,
}

impl Ledger {
    fn bodies(&self) -> Vec<String> {
        self.offered.concat()
    }
}

fn script(disk: &FakeDisk, ledger: &mut Ledger) -> Result<()> {
    let store = open_fake(disk)?;
    store.commit(store.begin_epoch(EPOCH, RunId(1))?);
    for round in 1..=24 {
        let first = ledger.bodies().len() as u64;
        ledger.offered.push(numbered(first..first + 1 + round % 3));
        store.append_batch("t", ledger.offered.last().unwrap(), 0)?;
        store.commit(store.append_change(EPOCH, Change::Set("round".into(), round))?);
        if round % 3 == 0 {
            store.sync()?;
            (ledger.synced_messages, ledger.synced_note) = (ledger.bodies().len(), round);
        }
        match round {
            4 | 13 => store.flush_queues()?,
            7 | 14 | 22 => store.snapshot()?,
            10 | 19 => lose_an_election(&store, ledger)?,
            16 | 23 => {
                ledger.consumed = first - 5;
                store.commit(store.append_change(EPOCH, Change::Set("t".into(), ledger.consumed))?);
                store.try_expire(RetentionPolicy { max_log_bytes: Some(1), ..KEEP_ALL })?;
                assert!(store.queue_range("t", 0).start > QueueOffset(0));
            }
            _ => {}
        }
    }
    Ok(())
}

/// Syncs a batch that spans a roll and is never committed, cuts it, and leads again.
fn lose_an_election(store: &TestStore, ledger: &mut Ledger) -> Result<()> {
    let end = store.extent().end;
    ledger.being_cut = numbered(9000..9005);
    store.append_batch("t", &ledger.being_cut, 0)?;
    store.sync()?;
    assert_eq!(store.cut(end)?, Cut::Done);
    ledger.being_cut.clear();
    store.commit(store.begin_epoch(EPOCH, RunId(2))?);
    Ok(())
}

/// Returns the messages that were found.
fn check(disk: &FakeDisk, ledger: &Ledger) -> Vec<String> {
    let store = leading(open_fake(disk));
    let range = store.queue_range("t", 0);
    let (min, max) = (range.start.0 as usize, range.end.0 as usize);
    assert!(max >= ledger.synced_messages, "synced messages were lost");
    assert!(range.start.0 <= ledger.consumed, "unconsumed messages expired");
    assert!(store.machine().0.get("round").copied().unwrap_or(0) >= ledger.synced_note, "a synced change was lost");

    let batches: Vec<_> = ledger.offered.iter().chain([&ledger.being_cut]).cloned().collect();
    assert!((0..=batches.len()).any(|count| batches[..count].concat().len() == max), "half a batch survived");
    assert_eq!(store.bodies("t"), batches.concat()[min..max]);

    store.send("t", 7777..7778);
    store.sync().unwrap();
    let found = store.bodies("t");
    assert_eq!(found.len(), max - min + 1, "the store takes no more messages");
    found
}

fn run_until(dies_at: Option<usize>) -> (FakeDisk, Ledger) {
    let (disk, mut ledger) = (FakeDisk::default(), Ledger::default());
    disk.platter().dies_at = dies_at;
    assert_eq!(script(&disk, &mut ledger).is_ok(), dies_at.is_none());
    (disk, ledger)
}

fn steps_of_script() -> usize {
    let steps = run_until(None).0.platter().steps;
    assert!(steps > 200, "the script has shrunk to {steps} steps");
    steps
}

#[test]
fn power_loss_at_any_write_loses_nothing_that_was_synced() {
    for step in 0..steps_of_script() {
        let (disk, ledger) = run_until(Some(step));
        let mut rng = fastrand::Rng::with_seed(step as u64);
        for _ in 0..POWER_LOSSES_PER_STEP {
            println!("step {step}, seed {}", rng.get_seed());
            let survivor = disk.after_power_loss(&mut rng);
            let found = check(&survivor, &ledger);
            // What recovery cut must stay cut, and what it kept must stay kept.
            assert_eq!(leading(open_fake(&survivor.after_power_loss(&mut rng))).bodies("t"), found);
        }
    }
}

#[test]
fn power_loss_during_the_recovery_from_a_process_crash_loses_nothing_that_was_synced() {
    for step in (0..steps_of_script()).step_by(3) {
        let (disk, ledger) = run_until(Some(step));
        let mut rng = fastrand::Rng::with_seed(step as u64);
        for recovery_step in 0.. {
            println!("step {step}, recovery step {recovery_step}");
            let restarted = disk.after_process_crash();
            restarted.platter().dies_at = Some(recovery_step);
            let recovered = open_fake(&restarted).is_ok();
            check(&restarted.after_power_loss(&mut rng), &ledger);
            if recovered {
                break;
            }
        }
    }
}

#[test]
fn power_loss_while_seeding_leaves_the_old_store_an_empty_one_or_the_whole_copy() {
    let master = leading(open_fake(&run_until(None).0));
    let stale = FakeDisk::default();
    let old = leading(open_fake(&stale));
    old.send("t", 500..503);
    old.snapshot().unwrap();

    let mut outcomes = std::collections::BTreeSet::new();
    for step in 0.. {
        let disk = stale.after_process_crash();
        disk.platter().dies_at = Some(step);
        let seeded = open_fake(&disk).and_then(|slave| {
            slave.begin_seed(&master.seed()?)?;
            catch_up(&master, &slave)
        });
        let mut rng = fastrand::Rng::with_seed(step as u64);
        for _ in 0..POWER_LOSSES_PER_STEP {
            let slave = open_fake(&disk.after_power_loss(&mut rng)).unwrap();
            let found = slave.bodies("t");
            assert_eq!(slave.volume() == old.volume(), found == old.bodies("t"), "step {step}");
            assert!(seeded.is_err() || found == master.bodies("t"), "step {step}");
            outcomes.insert(found);
        }
        if seeded.is_ok() {
            break;
        }
    }
    assert_eq!(outcomes, [old.bodies("t"), Vec::new(), master.bodies("t")].into());
}

#[test]
fn after_a_failed_sync_nothing_is_called_durable_again() {
    let disk = FakeDisk::default();
    let store = leading(open_fake(&disk));
    store.send("t", 0..1);
    disk.platter().syncs_fail = true;
    assert!(store.sync().unwrap_err().is_fatal());
    disk.platter().syncs_fail = false;
    assert!(store.sync().unwrap_err().is_fatal());
    assert!(store.append_batch("t", &numbered([1]), 0).unwrap_err().is_fatal());
}
