//! Names for the checks that the promise rests on, so that the simulator can show that each is needed.

/// One check that a rule demands. Outside this crate's tests, all are always on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Safeguard {
    /// Rule 2.
    SoleMemberSyncs,
    /// Rule 2.
    CommitNeedsEpochEntry,
    /// Rule 3.
    SyncBeforeSwap,
    /// Rule 3.
    MasterObeysBothRecords,
    /// Rule 3.
    ClaimantStopsFollowing,
    /// Rule 3.
    SwapsAreResent,
    /// Rule 4.
    NewcomerIsCaughtUp,
    /// Rule 5.
    OnlyMembersClaim,
    /// Rule 7.
    CutBeforeCopying,
    /// Rule 8.
    RecoveryComparesLogs,
    /// Rule 8.
    RecoveryNeedsNamedVolume,
    /// Rule 9.
    HandoverIsGivenUp,
}

#[cfg(test)]
thread_local! {
    pub(crate) static SWITCHED_OFF: std::cell::Cell<Option<Safeguard>> = const { std::cell::Cell::new(None) };
}

impl Safeguard {
    #[cfg(not(test))]
    pub fn is_on(self) -> bool {
        true
    }

    #[cfg(test)]
    pub fn is_on(self) -> bool {
        SWITCHED_OFF.get() != Some(self)
    }
}
