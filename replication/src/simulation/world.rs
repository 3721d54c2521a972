//! The clock, the queue of events, and what tests do and see.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use gantry_protocol::{LogOffset, VolumeId};

use super::Sabotage;
use super::checker::Checker;
use super::disk::{Disk, Entry};
use super::host::{Host, Input};
use super::lease::Api;
use super::network::Connection;
use crate::{Machine, Mode, Position, Record};

pub const MILLI: Duration = Duration::from_millis(1);
pub const SECOND: Duration = Duration::from_secs(1);
/// How long a set may take to recover once faults have stopped.
const RECOVERY_LIMIT: Duration = Duration::from_secs(30);

#[derive(Clone, Debug)]
pub struct Setup {
    pub seed: u64,
    /// One for each replica. With fixed roles, replica 0 is the master.
    pub modes: Vec<Mode>,
    pub sync_flush: bool,
    pub share_a_node: bool,
    pub flush_interval: Duration,
    pub sabotage: Option<Sabotage>,
}

impl Setup {
    /// Nothing is synced unless a rule demands it, so that a missing sync shows.
    pub fn of(modes: &[Mode]) -> Self {
        let flush_interval = 3600 * SECOND;
        Self { seed: 0, modes: modes.to_vec(), sync_flush: false, share_a_node: false, flush_interval, sabotage: None }
    }

    pub fn elected(replicas: usize) -> Self {
        Self::of(&vec![Mode::Elected; replicas])
    }
}

/// Something that holds events back until it is lifted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Block {
    Process(usize),
    Disk(usize),
    /// Packets from the first replica to the second.
    Route(usize, usize),
    /// Swaps on their way to the API.
    Swaps(usize),
    /// Records on their way from the API.
    Records(usize),
}

#[derive(Debug)]
pub enum Event {
    /// For one process of a host; it is dropped if that process has ended.
    Input { host: usize, process: u64, via: Option<Block>, input: Input },
    /// A swap reaches the API, even if its sender is dead by then.
    Swap { host: usize, asked: Record },
}

pub struct World {
    pub setup: Setup,
    pub now: Instant,
    pub random: fastrand::Rng,
    pub hosts: Vec<Host>,
    pub connections: Vec<Connection>,
    pub api: Api,
    pub checker: Checker,
    pub blocks: BTreeSet<Block>,
    /// Counts swaps and epochs, just after which a fault does the most harm.
    pub turning_points: u64,
    /// Whether to print every event and fault.
    pub verbose: bool,
    began: Instant,
    /// By time, then by the order in which they were made.
    events: BTreeMap<(Instant, u64), Event>,
    held: Vec<(u64, Event)>,
    last_id: u64,
}

impl World {
    /// Starts every replica on an empty volume.
    pub fn new(setup: Setup) -> Self {
        Sabotage::install(setup.sabotage);
        let (now, replicas) = (Instant::now(), setup.modes.len());
        let mut world = Self {
            now,
            random: fastrand::Rng::with_seed(setup.seed),
            hosts: (0..replicas).map(|host| Host::new(Disk::new(VolumeId(host as u64)))).collect(),
            connections: Vec::new(),
            api: Api::new(replicas),
            checker: Checker::default(),
            blocks: BTreeSet::new(),
            turning_points: 0,
            verbose: std::env::var_os("GANTRY_SIM_SEED").is_some(),
            began: now,
            events: BTreeMap::new(),
            held: Vec::new(),
            last_id: replicas as u64,
            setup,
        };
        (0..replicas).for_each(|host| world.start(host));
        world
    }

    /// A settled set, led by replica 0.
    pub fn led_by_first(setup: Setup) -> Self {
        let settled = |seed| {
            let mut world = Self::new(Setup { seed, ..setup.clone() });
            assert_eq!(world.settle(), Ok(()));
            (world.master() == Some(0)).then_some(world)
        };
        (0..).find_map(settled).unwrap()
    }

    pub fn is_elected(&self) -> bool {
        self.setup.modes[0] == Mode::Elected
    }

    pub fn is_sabotaged(&self, sabotage: Sabotage) -> bool {
        self.setup.sabotage == Some(sabotage)
    }

    pub fn new_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    pub fn note(&self, what: std::fmt::Arguments<'_>) {
        if self.verbose {
            println!("{:9.4} {what}", (self.now - self.began).as_secs_f64());
        }
    }

    /// A moment up to `longest` from now.
    pub fn soon(&mut self, longest: Duration) -> Instant {
        self.now + longest.mul_f64(self.random.f64())
    }

    pub fn schedule(&mut self, at: Instant, event: Event) {
        let order = self.new_id();
        self.events.insert((at, order), event);
    }

    /// Schedules an input for the process that now runs on `host`.
    pub fn tell(&mut self, host: usize, at: Instant, via: Option<Block>, input: Input) {
        if let Some(process) = self.hosts[host].process.as_ref().map(|process| process.id) {
            self.schedule(at, Event::Input { host, process, via, input });
        }
    }

    pub fn block(&mut self, blocks: &[Block]) {
        self.note(format_args!("block {blocks:?}"));
        self.blocks.extend(blocks);
    }

    pub fn lift(&mut self, blocks: &[Block]) {
        self.note(format_args!("lift {blocks:?}"));
        self.blocks.retain(|block| !blocks.contains(block));
        self.events.extend(self.held.drain(..).map(|(order, event)| ((self.now, order), event)));
    }

    /// Loses the swaps that are being held back.
    pub fn lose_held_swaps(&mut self) {
        self.held.retain(|(_, event)| !matches!(event, Event::Swap { .. }));
    }

    pub fn run(&mut self, span: Duration) {
        self.run_until(span, |_| false);
    }

    /// Runs until `done` holds, for `limit` at most, and says whether it held.
    pub fn run_until(&mut self, limit: Duration, done: impl Fn(&Self) -> bool) -> bool {
        let end = self.now + limit;
        while !done(self) {
            if self.checker.violation.is_some() || !self.take_next_before(end) {
                self.now = end;
                return false;
            }
        }
        true
    }

    fn take_next_before(&mut self, end: Instant) -> bool {
        let awake = (0..self.hosts.len()).filter(|host| !self.blocks.contains(&Block::Process(*host)));
        let alarm = awake.filter_map(|host| Some((self.machine(host)?.poll_timeout()?, host))).min();
        let event_at = self.events.first_key_value().map_or(end, |((at, _), _)| end.min(*at));
        if let Some((at, host)) = alarm.filter(|(at, _)| *at < event_at) {
            self.now = self.now.max(at);
            self.drive(host);
            return true;
        }
        let Some(entry) = self.events.first_entry().filter(|entry| entry.key().0 <= end) else { return false };
        let ((at, order), event) = entry.remove_entry();
        self.now = at;
        if self.is_held(&event) {
            self.held.push((order, event));
            return true;
        }
        self.note(format_args!("{event:?}"));
        match event {
            Event::Input { host, process, input, .. } => self.deliver(host, process, input),
            Event::Swap { host, asked } => self.apply_swap(host, asked),
        }
        true
    }

    fn is_held(&self, event: &Event) -> bool {
        let holders = match *event {
            Event::Input { host, via, .. } => [Some(Block::Process(host)), via],
            Event::Swap { host, .. } => [Some(Block::Swaps(host)), None],
        };
        holders.iter().flatten().any(|block| self.blocks.contains(block))
    }

    pub fn machine(&self, host: usize) -> Option<&Machine> {
        self.hosts[host].process.as_ref().map(|process| &process.machine)
    }

    pub fn position(&self, host: usize) -> Option<Position> {
        self.machine(host).map(Machine::position)
    }

    /// The replica that leads the highest epoch with its epoch entry committed.
    pub fn master(&self) -> Option<usize> {
        let epoch_of = |host| Some((self.machine(host)?.progress().epoch?, host));
        (0..self.hosts.len()).filter_map(epoch_of).max().map(|(_, host)| host)
    }

    /// Appends at a replica that believes that it is master, and returns the end of its log.
    pub fn append(&mut self, host: usize, entry: Entry) -> Option<LogOffset> {
        let Host { disk, process: Some(process), .. } = &mut self.hosts[host] else { return None };
        process.machine.progress().epoch.filter(|_| disk.leading && !self.blocks.contains(&Block::Process(host)))?;
        disk.entries.push(entry);
        let end = disk.end();
        process.machine.handle_appended(end);
        self.note(format_args!("{host} appends {entry:?}"));
        self.drive(host);
        Some(end)
    }

    pub fn write(&mut self, host: usize) -> Option<LogOffset> {
        let number = self.new_id();
        self.append(host, Entry::Write(number))
    }

    /// Writes, and says whether the write may be answered with `SEND_OK` within `limit`.
    pub fn acknowledges(&mut self, host: usize, limit: Duration) -> bool {
        let Some(end) = self.write(host) else { return false };
        let progress = |world: &Self| world.machine(host).map(Machine::progress).unwrap_or_default();
        let epoch = progress(self).epoch;
        self.run_until(limit, |world| progress(world).epoch == epoch && progress(world).replicated >= end)
    }

    /// Ends all faults, and demands that every replica gets in sync and commits a new write (I3).
    pub fn settle(&mut self) -> Result<(), String> {
        self.repair();
        let deadline = self.now + RECOVERY_LIMIT;
        while self.checker.violation.is_none() {
            self.run(100 * MILLI);
            self.operate();
            if let Some(master) = self.master().filter(|master| self.is_whole(*master))
                && self.machine(master).is_some_and(|machine| !machine.progress().holding)
                && self.acknowledges(master, SECOND)
                && self.run_until(SECOND, |world| world.is_whole(master))
            {
                break;
            }
            if self.now > deadline {
                let positions: Vec<_> = (0..self.hosts.len()).map(|host| self.position(host)).collect();
                self.checker.fail(format!("I3: no recovery: {positions:?} under {:?}", self.api.record));
            }
        }
        self.checker.violation.clone().map_or(Ok(()), Err)
    }

    /// Whether every replica that is wanted is in sync with `master`, and has committed all of its log.
    fn is_whole(&self, master: usize) -> bool {
        let log = &self.hosts[master].disk.entries;
        self.hosts.iter().enumerate().filter(|(_, it)| it.exists).all(|(host, Host { disk, .. })| {
            let is_placed =
                host == master || matches!(self.position(host), Some(Position::Slave { in_sync: true, .. }));
            host < self.api.wanted && is_placed && disk.committed == log.len() && disk.entries == *log
        })
    }
}
