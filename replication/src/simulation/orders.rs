//! The operator's orders: `minInSync`, handovers and forced promotions.

use super::disk::Entry;
use super::world::{Block, MILLI, SECOND, Setup, World};
use super::{A, B, C};
use crate::{Leadership, LogRank, Order, OrderError, Record, ReplicaId, Risk};

const ID: [ReplicaId; 3] = [ReplicaId(0), ReplicaId(1), ReplicaId(2)];

impl World {
    fn record(&self) -> &Record {
        self.api.record.as_ref().unwrap()
    }
}

/// A is the only member, and has committed one write that B lacks. B is paused.
fn with_b_behind() -> World {
    let mut world = World::led_by_first(Setup::elected(2));
    world.drop_member(B);
    world.partition(A, B);
    assert!(world.acknowledges(A, SECOND));
    world
}

/// A is the only member, and B is stuck in the middle of a seed.
fn with_b_seeding() -> World {
    let mut world = World::led_by_first(Setup::elected(2));
    world.crash(B);
    assert!(world.acknowledges(A, 2 * SECOND));
    world.append(A, Entry::Expiry(world.hosts[A].disk.committed));
    assert!(world.acknowledges(A, SECOND));
    world.start(B);
    assert!(world.run_until(SECOND, |world| world.hosts[B].disk.seed_end.is_some()));
    world.hosts[B].disk.full = true;
    world.run(SECOND);
    world
}

#[test]
fn below_min_in_sync_nothing_is_acknowledged_until_a_replica_returns_or_the_demand_drops() {
    let remedies: [fn(&mut World); 2] = [World::repair, |world| world.set_min_in_sync(2)];
    for remedy in remedies {
        let mut world = World::led_by_first(Setup::elected(3));
        world.set_min_in_sync(3);
        assert!(world.acknowledges(A, 100 * MILLI));

        world.block(&[Block::Process(C)]);
        assert!(!world.acknowledges(A, 3 * SECOND));
        let progress = world.machine(A).unwrap().progress();
        assert!(!progress.enough_replicas && progress.replicated < progress.committed);

        remedy(&mut world);
        assert!(world.acknowledges(A, 2 * SECOND));
    }
}

#[test]
fn an_ordered_handover_happens_once() {
    let mut world = World::led_by_first(Setup::elected(3));
    world.order_handover(C).unwrap();
    assert!(world.run_until(200 * MILLI, |world| world.master() == Some(C)));
    assert_eq!((world.members(), world.record().order), (vec![A, B, C], None));
    assert_eq!(world.order_handover(C), Err(OrderError::AlreadyMaster));

    world.restart(C);
    world.run(30 * SECOND);
    assert_eq!((world.members(), world.checker.masters.len()), (vec![A, B, C], 3));
}

#[test]
fn an_ordered_handover_that_fails_is_tried_again_after_a_pause() {
    let mut world = World::led_by_first(Setup { sync_flush: true, ..Setup::elected(2) });
    world.block(&[Block::Disk(A)]);
    world.write(A);
    world.order_handover(B).unwrap();
    world.run(1100 * MILLI);
    world.lift(&[Block::Disk(A)]);
    assert!(!world.run_until(4 * SECOND, |world| world.machine(A).unwrap().progress().holding));
    assert!(world.run_until(2 * SECOND, |world| world.master() == Some(B)));
}

#[test]
fn an_order_to_hand_over_lapses_when_the_heir_falls_out_of_sync() {
    let mut world = World::led_by_first(Setup::elected(2));
    world.crash(B);
    world.order_handover(B).unwrap();
    world.run(1200 * MILLI);
    assert_eq!((world.record().order, world.order_handover(B)), (None, Err(OrderError::NotInSync)));
    assert_eq!(world.settle(), Ok(()));
    world.run(10 * SECOND);
    assert_eq!(world.master(), Some(A));
}

#[test]
fn a_replica_that_is_behind_leads_only_when_forced_and_the_record_says_what_it_kept() {
    let mut world = with_b_behind();
    world.cut_power(A, 0);
    world.lift(&[Block::Process(B)]);
    assert!(!world.run_until(60 * SECOND, |world| world.master().is_some()));

    let keeps = world.hosts[B].disk.state().rank();
    assert_eq!(world.record().awaited_replicas(), [ID[A]]);
    assert_eq!(world.record().force_candidates(), [Risk { replica: ID[B], keeps, passes_over: vec![ID[A]] }]);
    world.force(B).unwrap();
    assert!(world.run_until(200 * MILLI, |world| world.master() == Some(B)));
    let forced = world.record().forced.clone().unwrap();
    assert_eq!((forced.replica, forced.kept, forced.passed_over), (ID[B], keeps, vec![ID[A]]));

    assert_eq!(world.settle(), Ok(()));
    assert_eq!((world.master(), world.checker.forfeited), (Some(B), 1));
}

#[test]
fn a_force_ends_the_wait_for_a_lost_volume_and_for_a_replica_that_never_starts() {
    let lose_volume = |world: &mut World| {
        world.wipe(A);
        world.start(A);
    };
    let lose_replica_and_lease = |world: &mut World| {
        world.crash(A);
        world.delete_lease();
        world.operate();
    };
    for (loss, awaited) in [(lose_volume as fn(&mut World), vec![]), (lose_replica_and_lease, vec![ID[A]])] {
        let mut world = with_b_behind();
        loss(&mut world);
        world.lift(&[Block::Process(B)]);
        world.run(5 * SECOND);
        assert_eq!((world.master(), world.record().awaited_replicas()), (None, awaited));
        assert_eq!(world.record().force_candidates()[0].replica, ID[B]);
        world.force(B).unwrap();
        world.run(SECOND);
        assert_eq!((world.settle(), world.master()), (Ok(()), Some(B)));
    }
}

#[test]
fn a_member_is_not_forced() {
    let mut world = World::led_by_first(Setup::elected(2));
    assert_eq!([A, B].map(|host| world.force(host)), [Err(OrderError::AlreadyMaster), Err(OrderError::NeedsNoForce)]);
}

#[test]
fn a_replica_that_the_operator_may_delete_is_not_forced() {
    let mut world = with_b_behind();
    world.cut_power(A, 0);
    world.force(B).unwrap();
    world.api.wanted = 1;
    world.operate();
    assert_eq!((world.record().order, world.force(B)), (None, Err(OrderError::NotWanted)));
}

#[test]
fn a_force_lapses_when_the_master_is_alive_or_comes_back() {
    let returns: [fn(&mut World); 2] = [|_| {}, |world| world.restart(A)];
    for comes_back in returns {
        let mut world = with_b_behind();
        world.block(&[Block::Process(A)]);
        world.force(B).unwrap();
        comes_back(&mut world);
        world.lift(&[Block::Process(A)]);
        world.run(SECOND);
        assert_eq!((world.settle(), world.master(), &world.record().forced), (Ok(()), Some(A), &None));
    }
}

#[test]
fn a_replica_that_hears_its_master_takes_a_force_back() {
    let mut world = World::led_by_first(Setup::elected(2));
    world.hosts[B].disk.full = true;
    assert!(world.acknowledges(A, 2 * SECOND));
    world.block(&[Block::Records(A)]);
    world.force(B).unwrap();
    world.run(SECOND);
    assert_eq!((world.record().order, world.record().master), (None, Some(ID[A])));
}

#[test]
fn a_seeding_replica_is_not_offered_and_does_not_obey_a_force() {
    let mut world = with_b_seeding();
    world.cut_power(A, 0);
    world.run(10 * SECOND);
    assert_eq!((world.record().force_candidates(), world.force(B)), (vec![], Err(OrderError::Seeding)));

    let order = Some(Order::Force(world.record().runs[B].identity));
    world.apply_swap(B, Record { order, ..world.record().successor() });
    world.run(10 * SECOND);
    assert_eq!(world.record().master, Some(ID[A]));
}

#[test]
fn under_a_new_lease_neither_a_seeding_replica_nor_an_empty_one_beside_it_wins() {
    let mut world = with_b_seeding();
    world.wipe(A);
    world.delete_lease();
    world.operate();
    world.start(A);
    world.run(10 * SECOND);
    assert_eq!(world.record().leadership(), Leadership::VolumesLost(vec![ID[A], ID[B]]));
    let empty = Risk { replica: ID[A], keeps: LogRank::default(), passes_over: vec![ID[B]] };
    assert_eq!(world.record().force_candidates(), [empty]);
}

#[test]
fn a_finished_seed_is_announced() {
    let mut world = with_b_seeding();
    assert_eq!(world.settle(), Ok(()));
    assert!(!world.record().runs[B].seeding);
}
