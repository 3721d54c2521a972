//! What the core knows of a log, and how a slave's log is matched with a master's (rule 7).

use gantry_protocol::{Epoch, EpochStart, LogOffset, VolumeId};

use crate::LogRank;
use crate::safeguard::Safeguard;

/// The outline of one replica's log.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LogState {
    pub volume: VolumeId,
    /// Retention has dropped what was before this.
    pub start: LogOffset,
    pub synced: LogOffset,
    pub end: LogOffset,
    /// The epoch entries, oldest first, with at least the last one before `start`.
    pub epochs: Vec<EpochStart>,
    /// A seed was begun and not finished. Such a log counts as empty.
    pub seeding: bool,
}

/// What a slave must do before it copies from a master.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Preparation {
    Nothing,
    Cut(LogOffset),
    Seed,
}

/// Why a slave keeps its log rather than follow a master.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error(
        "the master's volume is new: it shares no history with this slave, which keeps its data. Start the master \
         on a copy of this slave's store to keep the data, or empty this slave's store to drop it"
    )]
    NewVolume,
    #[error("the master leads epoch {offered}, and this replica has seen epoch {seen}, so it keeps its data")]
    OlderEpoch { offered: Epoch, seen: Epoch },
}

impl LogState {
    /// The newest epoch in the log, or 0.
    pub fn last_epoch(&self) -> Epoch {
        self.rank().last_epoch
    }

    pub fn rank(&self) -> LogRank {
        match self.epochs.last() {
            Some(last) if !self.seeding => LogRank { last_epoch: last.epoch, end: self.end },
            _ => LogRank::default(),
        }
    }

    /// Whether this log holds entries, none of which came from the master's volume or from a history they share.
    pub(crate) fn is_stranger_to(&self, master: &Self) -> bool {
        let related = |own: &EpochStart| own.volume == master.volume || master.epochs.contains(own);
        self.rank() != LogRank::default() && !self.epochs.iter().any(related)
    }

    pub(crate) fn preparation_for(&self, master: &Self) -> Preparation {
        let agreed = self.agreement_with(master);
        if self.seeding || agreed < master.start || agreed < self.start {
            Preparation::Seed
        } else if agreed < self.end && Safeguard::CutBeforeCopying.is_on() {
            Preparation::Cut(agreed)
        } else {
            Preparation::Nothing
        }
    }

    /// The offset up to which both logs are equal. One run wrote all of an epoch, so within the newest epoch that
    /// they share, the shorter log is a prefix of the longer.
    fn agreement_with(&self, other: &Self) -> LogOffset {
        let shared = self.epochs.iter().enumerate().rev().find_map(|(own_index, epoch)| {
            other.epochs.iter().rposition(|theirs| theirs == epoch).map(|other_index| (own_index, other_index))
        });
        shared.map_or(LogOffset(0), |(own, theirs)| self.end_of_epoch(own).min(other.end_of_epoch(theirs)))
    }

    fn end_of_epoch(&self, index: usize) -> LogOffset {
        self.epochs.get(index + 1).map_or(self.end, |next| next.offset)
    }
}

#[cfg(test)]
mod tests {
    use gantry_protocol::RunId;

    use super::*;

    /// A log on `volume` whose epochs, given as (epoch, offset), were all written on volume 1.
    fn log(volume: u64, epochs: &[(u64, u64)], end: u64) -> LogState {
        let start_of = |&(epoch, offset): &(u64, u64)| EpochStart {
            epoch: Epoch(epoch),
            offset: LogOffset(offset),
            run: RunId(epoch),
            volume: VolumeId(1),
        };
        LogState {
            volume: VolumeId(volume),
            start: LogOffset(0),
            synced: LogOffset(end),
            end: LogOffset(end),
            epochs: epochs.iter().map(start_of).collect(),
            seeding: false,
        }
    }

    #[test]
    fn a_slave_that_is_behind_keeps_everything() {
        let master = log(1, &[(1, 0), (2, 100)], 150);
        assert_eq!(log(2, &[(1, 0)], 80).preparation_for(&master), Preparation::Nothing);
        assert_eq!(log(2, &[], 0).preparation_for(&master), Preparation::Nothing);
    }

    #[test]
    fn a_slave_that_is_ahead_cuts_to_where_the_next_epoch_begins() {
        let master = log(1, &[(1, 0), (2, 100)], 150);
        assert_eq!(log(2, &[(1, 0)], 120).preparation_for(&master), Preparation::Cut(LogOffset(100)));
    }

    #[test]
    fn an_epoch_that_the_master_never_had_is_cut_whole() {
        let master = log(1, &[(1, 0), (3, 100)], 150);
        assert_eq!(log(2, &[(1, 0), (2, 60)], 90).preparation_for(&master), Preparation::Cut(LogOffset(60)));
    }

    #[test]
    fn a_slave_behind_retention_needs_a_seed_but_one_at_its_edge_does_not() {
        let master = LogState { start: LogOffset(80), ..log(1, &[(1, 0)], 150) };
        assert_eq!(log(2, &[(1, 0)], 79).preparation_for(&master), Preparation::Seed);
        assert_eq!(log(2, &[(1, 0)], 80).preparation_for(&master), Preparation::Nothing);
    }

    #[test]
    fn an_unfinished_seed_counts_as_an_empty_log_and_starts_again() {
        let slave = LogState { seeding: true, ..log(2, &[(1, 0)], 90) };
        assert_eq!(slave.rank(), LogRank::default());
        assert_eq!(slave.preparation_for(&log(1, &[(1, 0)], 150)), Preparation::Seed);
    }

    #[test]
    fn a_wiped_master_is_a_stranger_and_a_promoted_slave_is_not() {
        let slave = log(2, &[(1, 0)], 90);
        let mut wiped = log(7, &[(1, 0)], 200);
        wiped.epochs[0].volume = wiped.volume;
        assert!(slave.is_stranger_to(&wiped));
        assert!(!log(2, &[], 0).is_stranger_to(&wiped));
        assert!(!slave.is_stranger_to(&log(3, &[(1, 0)], 50)));
    }
}
