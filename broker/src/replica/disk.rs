//! The thread that does whatever waits for the disk: syncs, epoch entries, cuts and seeds.

use std::io;
use std::sync::Weak;
use std::sync::mpsc::Receiver;

use gantry_replication::{DiskOutcome, DiskTask, LogState};
use gantry_store::{Cut, StoreError};

use super::driver::Driver;
use crate::journal::Journal;

/// The thread sleeps until there is a task, and ends with the driver.
pub(super) fn spawn(driver: Weak<Driver>, tasks: Receiver<DiskTask>) -> io::Result<()> {
    let work = move || {
        for task in tasks {
            let Some(driver) = driver.upgrade() else { return };
            let outcome = match perform(&driver.journal, &task) {
                Ok(outcome) => outcome,
                // The task is never reported as done, so nothing that waits for it is acknowledged.
                Err(error) if error.is_fatal() => return driver.fail(error.into()),
                Err(error) => {
                    driver.complaints.warn(format_args!("cannot {}, and will try again: {error}", describe(&task)));
                    DiskOutcome::Failed
                }
            };
            // Read under the machine's lock, so that no copy from the master comes between.
            driver.step(|machine, now| machine.handle_disk_done(now, outcome, log_state(&driver.journal)));
        }
    };
    std::thread::Builder::new().name("log-sync".to_owned()).spawn(work).map(drop)
}

pub(super) fn log_state(journal: &Journal) -> LogState {
    let store = journal.store();
    let extent = store.extent();
    LogState {
        volume: store.volume(),
        start: extent.start,
        synced: extent.synced,
        end: extent.end,
        epochs: store.epochs(),
        seeding: store.is_seeding(),
    }
}

fn perform(journal: &Journal, task: &DiskTask) -> Result<DiskOutcome, StoreError> {
    let store = journal.store();
    match task {
        DiskTask::Sync => journal.sync()?,
        DiskTask::BeginEpoch(epoch, run) => {
            store.begin_epoch(*epoch, *run)?;
            journal.sync()?;
        }
        DiskTask::EndEpoch => store.end_epoch(),
        DiskTask::Cut(to) => {
            let dropped_bytes = store.extent().end.since(*to);
            if store.cut(*to)? == Cut::NeedsSeed {
                return Ok(DiskOutcome::NeedsSeed);
            }
            tracing::warn!(%to, dropped_bytes, "cut the log back to where it agrees with the master's");
            journal.state_replaced();
        }
        DiskTask::BeginSeed(seed) => {
            tracing::info!("this log cannot be continued from the master's: re-seeding it from the master");
            store.begin_seed(seed)?;
            journal.state_replaced();
        }
        DiskTask::FinishSeed => {
            if !store.finish_seed()? {
                return Ok(DiskOutcome::Failed);
            }
            tracing::info!("re-seeded from the master");
            journal.state_replaced();
        }
    }
    Ok(DiskOutcome::Done)
}

fn describe(task: &DiskTask) -> &'static str {
    match task {
        DiskTask::Sync => "sync the log",
        DiskTask::BeginEpoch(..) => "begin an epoch",
        DiskTask::EndEpoch => "end an epoch",
        DiskTask::Cut(_) => "cut the log back",
        DiskTask::BeginSeed(_) | DiskTask::FinishSeed => "re-seed from the master",
    }
}
