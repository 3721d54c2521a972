//! Sequences of faults that broke simpler rules. In each, A leads epoch 1 and all are in sync at first.

use super::world::{Block, MILLI, SECOND, Setup, World};
use super::{A, B, C, Sabotage};
use crate::safeguard::Safeguard;

/// The trace is harmless under the rules.
fn survives(replicas: usize, trace: impl Fn(&mut World)) {
    let mut world = World::led_by_first(Setup::elected(replicas));
    trace(&mut world);
    assert_eq!(world.settle(), Ok(()));
}

/// The trace is harmless under the rules, and breaks this invariant with one of them switched off.
fn needs(sabotage: Sabotage, invariant: &str, replicas: usize, trace: impl Fn(&mut World)) {
    survives(replicas, &trace);
    let mut world = World::led_by_first(Setup { sabotage: Some(sabotage), ..Setup::elected(replicas) });
    trace(&mut world);
    let violation = world.settle().unwrap_err();
    assert!(violation.starts_with(invariant), "{violation}");
}

impl World {
    /// Asserts something of a run under the rules. A sabotaged run is left to the invariants.
    #[track_caller]
    fn expect(&mut self, holds: impl FnOnce(&mut Self) -> bool) {
        assert!(holds(self) || self.setup.sabotage.is_some());
    }

    fn commit_a_write(&mut self, master: usize) {
        self.expect(|world| world.acknowledges(master, 100 * MILLI));
    }

    /// Leaves `host` paused and outside `inSync`.
    pub(super) fn drop_member(&mut self, host: usize) {
        self.block(&[Block::Process(host)]);
        self.run(1200 * MILLI);
        self.expect(|world| !world.members().contains(&host));
    }

    /// B takes over and commits, while A hears of nothing and still believes that it leads.
    fn depose_a(&mut self) {
        self.partition(A, B);
        self.block(&[Block::Swaps(A), Block::Records(A)]);
        self.run(2 * SECOND);
        self.commit_a_write(B);
    }

    fn show_present_record(&mut self, host: usize) {
        if let Some(record) = self.api.record.clone() {
            self.step(host, |machine, now| machine.handle_record(now, record));
        }
    }
}

#[test]
fn a_lost_request_to_remove_a_member_is_sent_again() {
    survives(2, |world| {
        world.block(&[Block::Process(B), Block::Swaps(A)]);
        world.run(1400 * MILLI);
        world.lose_held_swaps();
        world.lift(&[Block::Swaps(A)]);
        assert!(world.acknowledges(A, SECOND));
        assert_eq!(world.members(), [A]);
    });
}

#[test]
fn a_master_that_is_back_at_once_is_still_replaced() {
    survives(2, |world| {
        world.restart(A);
        assert!(world.run_until(200 * MILLI, |world| world.master() == Some(B)));
    });
}

#[test]
fn a_claim_that_outlives_its_process_does_not_make_the_next_run_master() {
    needs(Sabotage::RunsSurviveRestarts, "I1", 2, |world| {
        world.partition(A, B);
        world.block(&[Block::Swaps(A), Block::Swaps(B)]);
        world.run(2 * SECOND);
        world.restart(B);
        world.heal(A, B);
        world.expect(|world| !world.acknowledges(A, SECOND));
        world.cut_power(B, 0);
        world.lift(&[Block::Swaps(B)]);
        world.run(50 * MILLI);
    });
}

#[test]
fn a_sole_master_that_lost_its_tail_does_not_resume_its_epoch() {
    needs(Sabotage::RunsSurviveRestarts, "I2", 2, |world| {
        world.drop_member(B);
        world.block(&[Block::Swaps(A), Block::Disk(A)]);
        world.lift(&[Block::Process(B)]);
        world.run(100 * MILLI);
        let sent = world.write(A);
        world.run(100 * MILLI);
        world.expect(|world| Some(world.hosts[B].disk.end()) == sent);
        world.cut_power(A, 0);
        world.lose_held_swaps();
        world.block(&[Block::Process(B)]);
        world.lift(&[Block::Swaps(A), Block::Disk(A)]);
        world.start(A);
        world.run(SECOND);
        world.commit_a_write(A);
    });
}

#[test]
fn a_new_master_adds_no_replica_that_lacks_what_it_inherited() {
    needs(Sabotage::Off(Safeguard::NewcomerIsCaughtUp), "I1", 3, |world| {
        world.drop_member(C);
        world.hosts[C].disk.full = true;
        world.commit_a_write(A);
        world.crash(A);
        world.lift(&[Block::Process(C)]);
        world.expect(|world| !world.run_until(SECOND, |world| world.members().contains(&C)));
        world.block(&[Block::Process(B)]);
        world.run(2 * SECOND);
        world.hosts[C].disk.full = false;
        world.run(SECOND);
    });
}

#[test]
fn a_replica_that_is_wiped_while_being_added_cannot_claim() {
    survives(2, |world| {
        world.drop_member(B);
        world.block(&[Block::Swaps(A)]);
        world.lift(&[Block::Process(B)]);
        world.run(200 * MILLI);
        world.wipe(B);
        world.block(&[Block::Process(A)]);
        world.lift(&[Block::Swaps(A)]);
        world.start(B);
        world.run(5 * SECOND);
        assert_eq!((world.members(), world.checker.masters.len()), (vec![A, B], 1));
    });
}

#[test]
fn a_member_that_lost_power_cannot_claim_although_it_acknowledges_again() {
    needs(Sabotage::RunsSurviveRestarts, "I1", 2, |world| {
        world.commit_a_write(A);
        world.block(&[Block::Swaps(A)]);
        world.cut_power(B, 0);
        world.hosts[B].disk.full = true;
        world.start(B);
        world.run(500 * MILLI);
        world.crash(A);
        world.hosts[B].disk.full = false;
        world.run(3 * SECOND);
        world.expect(|world| world.master().is_none());
    });
}

#[test]
fn a_clean_restart_does_not_make_up_for_an_earlier_power_cut() {
    needs(Sabotage::RunsSurviveRestarts, "I2", 2, |world| {
        world.commit_a_write(A);
        world.block(&[Block::Process(B)]);
        world.cut_power(A, 0);
        world.start(A);
        world.run(100 * MILLI);
        world.restart(A);
        world.run(3 * SECOND);
        world.expect(|world| !world.acknowledges(A, SECOND));
    });
}

#[test]
fn a_stale_record_that_names_a_replica_alone_does_not_let_it_lead() {
    needs(Sabotage::RunsSurviveRestarts, "I", 2, |world| {
        world.drop_member(B);
        let stale = world.api.record.clone().unwrap();
        assert_eq!(world.settle(), Ok(()));
        world.depose_a();
        world.restart(A);
        let run = world.new_run(A);
        world.step(A, |machine, now| machine.handle_new_lease(now, run, stale));
        world.run(SECOND);
        world.expect(|world| !world.acknowledges(A, SECOND));
    });
}

#[test]
fn a_new_master_shows_nothing_that_another_member_lacks() {
    survives(3, |world| {
        world.partition(A, C);
        world.partition(B, C);
        world.block(&[Block::Swaps(C)]);
        let (committed, sent) = (world.checker.history.len(), world.write(A));
        assert!(world.run_until(SECOND, |world| Some(world.hosts[B].disk.end()) == sent));
        world.crash(A);
        assert!(world.run_until(SECOND, |world| world.members() == [B, C]));
        world.block(&[Block::Swaps(B)]);
        world.run(2 * SECOND);
        assert_eq!(world.checker.history.len(), committed);
        world.lift(&[Block::Swaps(C)]);
        assert!(world.run_until(SECOND, |world| world.master() == Some(C)));
    });
}

#[test]
fn an_inherited_entry_is_not_committed_before_every_member_has_the_epoch_entry() {
    needs(Sabotage::Off(Safeguard::CommitNeedsEpochEntry), "I1", 3, |world| {
        // C's claim is late. Meanwhile A carries on, and x reaches B.
        world.block(&[Block::Swaps(A), Block::Swaps(C)]);
        world.order_handover(C).unwrap();
        world.run(100 * MILLI);
        world.partition(A, C);
        world.partition(B, C);
        world.write(A);
        world.run(50 * MILLI);
        // C begins epoch 2 without x, and is deposed by B, whose epoch entry A cannot store.
        world.lift(&[Block::Swaps(C)]);
        world.run(100 * MILLI);
        world.block(&[Block::Swaps(C)]);
        world.hosts[A].disk.full = true;
        world.run(1800 * MILLI);
        assert_eq!((world.members(), world.checker.masters.len()), (vec![A, B], 3));
        // A has every committed entry, but its log ranks below C's.
        world.wipe(B);
        world.delete_lease();
    });
}

#[test]
fn what_was_cut_does_not_come_back_after_a_power_cut() {
    needs(Sabotage::CutsAreNotDurable, "I2", 2, |world| {
        world.partition(A, B);
        world.write(A);
        world.write(A);
        world.crash(A);
        world.reset_connections(B);
        world.run(2 * SECOND);
        world.commit_a_write(B);
        assert_eq!(world.settle(), Ok(()));
        world.cut_power(A, 10);
    });
}

#[test]
fn a_deposed_master_gains_nothing_from_the_deletion_of_the_lease() {
    needs(Sabotage::LeasesAreRestored, "I", 2, |world| {
        world.depose_a();
        world.delete_lease();
        world.lift(&[Block::Swaps(A)]);
        for _ in 0..3 {
            world.show_present_record(A);
            world.run(300 * MILLI);
        }
        world.expect(|world| !world.acknowledges(A, SECOND));
    });
}

#[test]
fn under_a_new_lease_a_later_epoch_beats_a_longer_log() {
    needs(Sabotage::Off(Safeguard::RecoveryComparesLogs), "I1", 2, |world| {
        world.depose_a();
        for _ in 0..5 {
            world.write(A);
        }
        world.crash(A);
        world.delete_lease();
        world.operate();
        world.run(2 * SECOND);
        world.block(&[Block::Swaps(B)]);
        world.lift(&[Block::Swaps(A), Block::Records(A)]);
        world.start(A);
        world.run(2 * SECOND);
        world.expect(|world| world.master().is_none() && world.hosts[A].disk.end() > world.hosts[B].disk.end());
    });
}

#[test]
fn scaling_in_does_not_delete_the_only_member() {
    needs(Sabotage::OperatorDeletesEarly, "I3", 2, |world| {
        world.crash(A);
        world.run(SECOND);
        world.commit_a_write(B);
        world.api.wanted = 1;
        for _ in 0..3 {
            world.operate();
            world.run(SECOND);
        }
        world.expect(|world| world.hosts[B].exists);
    });
}

#[test]
fn a_claimant_acknowledges_nothing_that_it_has_not_synced_for_its_claim() {
    needs(Sabotage::Off(Safeguard::ClaimantStopsFollowing), "I1", 2, |world| {
        world.partition(A, B);
        world.block(&[Block::Swaps(A), Block::Swaps(B)]);
        world.run(2 * SECOND);
        world.heal(A, B);
        world.expect(|world| !world.acknowledges(A, SECOND));
        world.cut_power(B, 0);
        world.lift(&[Block::Swaps(B)]);
        world.run(50 * MILLI);
    });
}

#[test]
fn when_the_only_member_loses_its_volume_there_is_no_master_rather_than_an_empty_one() {
    let outcome = |sabotage| {
        let mut world = World::led_by_first(Setup { sabotage, ..Setup::elected(2) });
        world.drop_member(B);
        world.commit_a_write(A);
        world.wipe(A);
        world.settle().unwrap_err()
    };
    let waits = outcome(None);
    assert!(waits.starts_with("I3") && waits.contains("VolumesLost"), "{waits}");
    assert!(outcome(Some(Sabotage::Off(Safeguard::RecoveryNeedsNamedVolume))).starts_with("I1"));
}
