//! Real [`Machine`](crate::Machine)s with a fake clock, network, disk and Lease.
//!
//! A `World` is a pure function of its seed. `chaos` runs it under random faults; the other tests script it.

mod chaos;
mod checker;
mod counter_examples;
mod disk;
mod elected;
mod faults;
mod fixed_roles;
mod host;
mod lease;
mod network;
mod orders;
mod world;

use crate::safeguard::{SWITCHED_OFF, Safeguard};

const A: usize = 0;
const B: usize = 1;
const C: usize = 2;

/// A rule that is broken on purpose, to show that the checks notice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Sabotage {
    Off(Safeguard),
    /// Rule 1: a process that restarts keeps its run id.
    RunsSurviveRestarts,
    /// Rule 3: the API applies a swap whatever record it holds.
    SwapsAreUnconditional,
    /// Rule 6: the disk says that an epoch entry is synced, and it is not.
    EpochEntriesAreNotSynced,
    /// Rule 7: after a power cut, entries that were cut are back.
    CutsAreNotDurable,
    /// Rule 10: a deleted Lease comes back as a copy of an earlier record.
    LeasesAreRestored,
    /// Rule 11: the operator deletes a replica as soon as it has lowered the count.
    OperatorDeletesEarly,
}

impl Sabotage {
    /// Each test has its own thread, and each world sets this anew.
    fn install(sabotage: Option<Self>) {
        SWITCHED_OFF.set(if let Some(Self::Off(safeguard)) = sabotage { Some(safeguard) } else { None });
    }
}
