//! How an elected set behaves, one situation at a time.

use gantry_protocol::{Epoch, RunId};

use super::disk::Entry;
use super::world::{Block, MILLI, SECOND, Setup, World};
use super::{A, B, C};
use crate::{Leadership, Machine, Position, ReplicaId, Wait};

fn set_of(replicas: usize) -> World {
    World::led_by_first(Setup::elected(replicas))
}

#[test]
fn the_first_election_waits_for_every_replica() {
    let mut world = World::new(Setup::elected(3));
    world.crash(C);
    world.run(10 * SECOND);
    let awaiting = Leadership::AwaitingReplicas(vec![ReplicaId(2)]);
    assert_eq!(world.position(A), Some(Position::Waiting(Wait::NoMaster(awaiting))));
    assert_eq!(world.settle(), Ok(()));
}

#[test]
fn a_settled_set_leaves_the_record_alone_and_needs_no_api() {
    let mut world = set_of(3);
    let record = world.api.record.clone();
    world.run(60 * SECOND);
    assert_eq!(world.api.record, record);
    world.api.unreliability = 100;
    world.run(60 * SECOND);
    assert!(world.acknowledges(A, 10 * MILLI));
}

#[test]
fn two_machines_commit_without_a_disk() {
    let mut world = set_of(2);
    world.block(&[Block::Disk(A), Block::Disk(B)]);
    assert!(world.acknowledges(A, 10 * MILLI));
}

#[test]
fn a_sole_member_and_members_on_one_node_wait_for_the_masters_disk() {
    for setup in [Setup::elected(1), Setup { share_a_node: true, ..Setup::elected(2) }] {
        let mut world = World::led_by_first(setup);
        world.block(&[Block::Disk(A)]);
        assert!(!world.acknowledges(A, 500 * MILLI));
        world.lift(&[Block::Disk(A)]);
        assert!(world.acknowledges(A, 100 * MILLI));
    }
}

#[test]
fn sync_flush_waits_for_every_members_disk() {
    for slow in [A, B] {
        let mut world = World::led_by_first(Setup { sync_flush: true, ..Setup::elected(2) });
        world.block(&[Block::Disk(slow)]);
        assert!(!world.acknowledges(A, 500 * MILLI));
        world.lift(&[Block::Disk(slow)]);
        assert!(world.acknowledges(A, 100 * MILLI));
    }
}

#[test]
fn a_master_whose_process_dies_is_replaced_without_a_timeout() {
    let mut world = set_of(2);
    world.crash(A);
    assert!(world.run_until(100 * MILLI, |world| world.master() == Some(B)));
}

#[test]
fn one_live_member_is_enough() {
    let mut world = set_of(3);
    world.cut_power(A, 0);
    world.cut_power(B, 0);
    assert!(!world.run_until(1200 * MILLI, |world| world.master().is_some()));
    assert!(world.run_until(2 * SECOND, |world| world.master() == Some(C)));
    assert_eq!(world.settle(), Ok(()));
}

#[test]
fn when_only_their_link_is_cut_the_master_stays() {
    let mut world = set_of(2);
    world.partition(A, B);
    assert!(world.acknowledges(A, 1200 * MILLI));
    world.run(10 * SECOND);
    assert_eq!((world.master(), world.members()), (Some(A), vec![A]));
}

#[test]
fn a_master_that_can_neither_commit_nor_swap_says_so() {
    let mut world = set_of(2);
    world.api.unreliability = 100;
    world.restart(B);
    assert!(!world.acknowledges(A, 5 * SECOND));
    assert_eq!(world.position(A), Some(Position::Waiting(Wait::CutOff)));
    assert_eq!(world.settle(), Ok(()));
}

#[test]
fn a_handover_goes_to_the_chosen_member_and_keeps_the_old_master_in_sync() {
    let mut world = set_of(3);
    world.write(A);
    world.step(A, |machine, now| assert!(machine.hand_over(now, Some(ReplicaId(2)))));
    assert!(world.machine(A).unwrap().progress().holding);
    assert!(world.run_until(200 * MILLI, |world| world.master() == Some(C)));
    assert_eq!(world.members(), [A, B, C]);
    assert_eq!(world.settle(), Ok(()));
}

#[test]
fn a_master_carries_on_when_nothing_comes_of_a_handover() {
    let mut world = set_of(2);
    world.block(&[Block::Route(A, B), Block::Swaps(A)]);
    world.step(A, |machine, now| assert!(machine.hand_over(now, None)));
    world.run(1001 * MILLI);
    let progress = world.machine(A).unwrap().progress();
    assert_eq!((progress.epoch, progress.holding), (Some(Epoch(1)), false));
}

#[test]
fn a_replica_that_stops_cleanly_leaves_no_gap_in_writes() {
    for (stopping, staying) in [(A, B), (B, A)] {
        let mut world = set_of(2);
        world.step(stopping, Machine::handle_stop);
        assert!(world.run_until(300 * MILLI, |world| world.machine(stopping).unwrap().may_exit()));
        world.crash(stopping);
        world.run(50 * MILLI);
        assert_eq!(world.members(), [staying]);
        assert!(world.acknowledges(staying, 50 * MILLI));
    }
}

#[test]
fn a_stopping_master_whose_first_heir_fails_hands_over_to_the_next() {
    let mut world = set_of(3);
    world.block(&[Block::Swaps(B), Block::Swaps(C)]);
    world.step(A, Machine::handle_stop);
    world.run(100 * MILLI);
    let asked = |host| world.position(host) == Some(Position::Waiting(Wait::Claim));
    let next = if asked(B) { C } else { B };
    assert!(!asked(next));
    world.lift(&[Block::Swaps(next)]);
    assert!(world.run_until(2 * SECOND, |world| world.machine(A).unwrap().may_exit()));
    assert_eq!(world.master(), Some(next));
}

#[test]
fn a_stopping_master_waits_for_a_slave_that_is_about_to_be_in_sync() {
    let mut world = set_of(2);
    world.hosts[B].disk.full = true;
    assert!(world.acknowledges(A, 2 * SECOND));
    world.step(A, Machine::handle_stop);
    world.hosts[B].disk.full = false;
    assert!(world.run_until(2 * SECOND, |world| world.machine(A).unwrap().may_exit()));
    assert_eq!(world.master(), Some(B));
}

#[test]
fn a_whole_set_that_stops_at_once_does_not_wait_for_itself() {
    let mut world = set_of(3);
    [A, B, C].into_iter().for_each(|host| world.step(host, Machine::handle_stop));
    assert!(world.run_until(300 * MILLI, |world| (A..=C).all(|host| world.machine(host).unwrap().may_exit())));
    [A, B, C].into_iter().for_each(|host| world.crash(host));
    assert_eq!(world.settle(), Ok(()));
}

#[test]
fn a_replica_behind_retention_reseeds_and_is_no_member_until_it_has_caught_up() {
    let mut world = set_of(2);
    world.crash(B);
    assert!(world.acknowledges(A, 2 * SECOND));
    world.append(A, Entry::Expiry(world.hosts[A].disk.committed));
    assert!(world.acknowledges(A, SECOND));

    world.start(B);
    assert!(world.run_until(SECOND, |world| world.hosts[B].disk.seed_end.is_some()));
    world.hosts[B].disk.full = true;
    world.run(3 * SECOND);
    world.block(&[Block::Process(A)]);
    world.run(3 * SECOND);
    assert_eq!((world.members(), world.checker.masters.len()), (vec![A], 1));
    assert_eq!(world.settle(), Ok(()));
}

#[test]
fn a_slave_with_a_full_disk_is_removed_causes_no_failover_and_returns_by_itself() {
    let mut world = set_of(2);
    world.hosts[B].disk.full = true;
    assert!(world.acknowledges(A, 1200 * MILLI));
    let record = world.api.record.clone();
    world.run(30 * SECOND);
    assert_eq!((&world.api.record, world.members()), (&record, vec![A]));
    world.hosts[B].disk.full = false;
    assert!(world.run_until(SECOND, |world| world.members() == [A, B]));
}

#[test]
fn a_process_that_another_has_replaced_knows_it_and_does_not_fight_back() {
    let mut world = set_of(2);
    let mut record = world.api.record.clone().unwrap().successor();
    record.runs[B].identity.run = RunId(u64::MAX);
    world.apply_swap(B, record);
    world.run(3 * SECOND);
    assert!(world.machine(B).unwrap().is_superseded());
    assert_eq!(world.api.record.unwrap().runs[B].identity.run, RunId(u64::MAX));
}
