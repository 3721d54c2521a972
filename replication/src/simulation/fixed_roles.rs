//! How a master and a slave behave without elections.

use std::time::{Duration, Instant};

use bytes::Bytes;
use gantry_protocol::{Epoch, LogOffset, VolumeId};

use super::disk::Entry;
use super::world::{Block, MILLI, SECOND, Setup, World};
use super::{A, B};
use crate::settings::WINDOW_BYTES;
use crate::{Action, CloseReason, LinkId, Machine, Message, Mode, Position, Refusal};

fn pair(master: Mode) -> World {
    World::led_by_first(Setup::of(&[master, Mode::Slave]))
}

#[test]
fn an_async_master_commits_as_it_appends() {
    let mut world = pair(Mode::AsyncMaster);
    world.block(&[Block::Process(B), Block::Disk(A)]);
    assert!(world.acknowledges(A, Duration::ZERO));
}

#[test]
fn under_sync_flush_a_master_commits_after_its_own_sync() {
    let mut world = World::led_by_first(Setup { sync_flush: true, ..Setup::of(&[Mode::AsyncMaster]) });
    world.block(&[Block::Disk(A)]);
    assert!(!world.acknowledges(A, SECOND));
    world.lift(&[Block::Disk(A)]);
    assert!(world.acknowledges(A, 100 * MILLI));
}

#[test]
fn a_lone_master_syncs_in_the_background_and_then_sleeps() {
    let mut world = World::led_by_first(Setup { flush_interval: 100 * MILLI, ..Setup::of(&[Mode::AsyncMaster]) });
    world.write(A);
    world.run(150 * MILLI);
    assert_eq!(world.hosts[A].disk.synced, world.hosts[A].disk.entries.len());
    assert_eq!(world.machine(A).unwrap().poll_timeout(), None);
}

#[test]
fn a_sync_master_commits_alone_but_calls_replicated_only_what_a_slave_has() {
    let mut world = pair(Mode::SyncMaster);
    world.block(&[Block::Process(B)]);
    let end = world.write(A).unwrap();
    world.run(SECOND);
    let progress = world.machine(A).unwrap().progress();
    assert!(progress.committed == end && progress.replicated < end && progress.slave_available);
    assert_eq!(world.machine(A).unwrap().slaves()[0].lag_bytes, end.since(progress.replicated));

    world.run(5 * SECOND);
    assert!(!world.machine(A).unwrap().progress().slave_available);
    world.lift(&[Block::Process(B)]);
    assert!(world.acknowledges(A, SECOND));
}

#[test]
fn a_slave_that_is_ahead_of_a_restarted_master_cuts_back() {
    let mut world = pair(Mode::SyncMaster);
    assert!(world.acknowledges(A, SECOND));
    let lost = *world.hosts[B].disk.entries.last().unwrap();
    world.cut_power(A, 0);
    assert_eq!(world.settle(), Ok(()));
    assert_eq!(world.position(A), Some(Position::Master(Epoch(2))));
    assert!(!world.hosts[B].disk.entries.contains(&lost));
}

#[test]
fn a_slave_keeps_its_log_when_the_masters_volume_is_new() {
    let mut world = pair(Mode::SyncMaster);
    let log = world.hosts[B].disk.entries.clone();
    world.wipe(A);
    world.start(A);
    assert!(world.run_until(SECOND, |world| world.master() == Some(A)));
    assert!(!world.acknowledges(A, 10 * SECOND));
    // Nor is a log that starts beyond the slave's a reason to take a seed.
    (0..10).for_each(|_| _ = world.write(A));
    world.append(A, Entry::Expiry(10));
    assert!(!world.acknowledges(A, 10 * SECOND));
    assert_eq!(world.hosts[B].disk.entries, log);
    assert_eq!(world.hosts[B].closed_for.last(), Some(&CloseReason::Refused(Refusal::NewVolume)));
}

/// A sync master, and the link of a mock slave whose log is empty.
struct MockedMaster {
    machine: Machine,
    link: LinkId,
    now: Instant,
}

impl MockedMaster {
    fn with_log_to(end: u64) -> Self {
        let mut world = pair(Mode::SyncMaster);
        let peer = world.machine(B).unwrap().as_peer();
        let (now, mut machine) = (world.now, world.hosts[A].process.take().unwrap().machine);
        machine.handle_appended(LogOffset(end));
        let mut master = Self { link: machine.handle_accepted(now, peer).unwrap(), machine, now };
        master.hears(Message::Follow { highest_epoch: Epoch(0) });
        master.hears(Message::Resume { volume: VolumeId(9), from: LogOffset(0) });
        master
    }

    fn hears(&mut self, message: Message) -> Vec<Action> {
        self.machine.handle_message(self.now, self.link, message);
        self.actions()
    }

    fn has_read(&mut self, bytes: u64) -> Vec<Action> {
        self.machine.handle_entries_read(self.now, self.link, Bytes::from(vec![0; bytes as usize]));
        self.actions()
    }

    fn actions(&mut self) -> Vec<Action> {
        std::iter::from_fn(|| self.machine.poll_action(self.now)).collect()
    }
}

fn ack(end: u64) -> Message {
    Message::Ack { end: LogOffset(end), synced: LogOffset(0), seeding: false }
}

#[test]
fn an_acknowledgement_beyond_what_was_sent_closes_the_link_and_counts_for_nothing() {
    let mut master = MockedMaster::with_log_to(1000);
    master.has_read(999);
    master.hears(ack(900));
    let actions = master.hears(ack(1000));
    assert!(matches!(actions[..], [Action::Close { reason: CloseReason::Violation(_), .. }]), "{actions:?}");
    assert_eq!(master.machine.progress().replicated, LogOffset(900));
}

#[test]
fn a_master_stops_reading_for_a_slave_that_is_a_window_behind() {
    let mut master = MockedMaster::with_log_to(10 * WINDOW_BYTES);
    let reads = |actions: Vec<Action>| actions.iter().any(|action| matches!(action, Action::ReadEntries { .. }));
    assert!(reads(master.has_read(WINDOW_BYTES / 2)));
    assert!(!reads(master.has_read(WINDOW_BYTES / 2)));
    assert!(reads(master.hears(ack(WINDOW_BYTES / 2))));
}
