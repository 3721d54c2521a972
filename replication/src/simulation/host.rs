//! One replica's process and volume: what the broker does around a machine, in miniature.

use std::time::Instant;

use gantry_protocol::{LogOffset, RunId, VolumeId};

use super::Sabotage;
use super::disk::{Disk, Entry, index_of, offset_of};
use super::lease::generation_of;
use super::network::Packet;
use super::world::{Block, MILLI, World};
use crate::machine::Role;
use crate::{Action, CloseReason, DiskOutcome, DiskTask, LinkId, Machine, Record, ReplicaId, Settings};

/// More than this from one input is a loop.
const MAX_ACTIONS_PER_INPUT: usize = 1000;

pub struct Host {
    pub disk: Disk,
    pub process: Option<Process>,
    /// False once the operator has deleted it.
    pub exists: bool,
    /// Without power a host does not even refuse connections.
    pub has_power: bool,
    /// Runs with ids up to this may have lost entries to a power cut, or to the loss of the volume.
    pub lost_tail_until: u64,
    pub lost_volume_until: u64,
    /// Why its machine has closed links.
    pub closed_for: Vec<CloseReason>,
    first_run: Option<RunId>,
}

pub struct Process {
    pub id: u64,
    pub machine: Machine,
    disk_idle_at: Instant,
}

#[derive(Debug)]
pub enum Input {
    Packet {
        connection: usize,
        packet: Packet,
    },
    DialFailed {
        link: LinkId,
        refused: bool,
    },
    ReadEntries {
        link: LinkId,
        from: LogOffset,
    },
    ReadSeed {
        link: LinkId,
    },
    /// `end` is where the log ended when the task was queued.
    Disk {
        task: DiskTask,
        end: usize,
    },
    /// Time for a consistent read of the Lease.
    ReadLease,
    LeaseRead(Option<Record>),
    Watched(Record),
}

impl Host {
    pub fn new(disk: Disk) -> Self {
        Self {
            disk,
            process: None,
            exists: true,
            has_power: true,
            lost_tail_until: 0,
            lost_volume_until: 0,
            closed_for: Vec::new(),
            first_run: None,
        }
    }
}

impl World {
    pub fn start(&mut self, host: usize) {
        if self.hosts[host].process.is_some() || !self.hosts[host].exists {
            return;
        }
        self.note(format_args!("start {host}"));
        let settings = Settings {
            mode: self.setup.modes[host],
            replica: ReplicaId(host as u32),
            address: host.to_string(),
            node: format!("node-{}", if self.setup.share_a_node { 0 } else { host }),
            sync_flush: self.setup.sync_flush,
            flush_interval: self.setup.flush_interval,
        };
        let id = self.new_id();
        let disk = &mut self.hosts[host].disk;
        disk.reopen(VolumeId(id));
        let mut machine = Machine::new(self.now, settings, RunId(id), disk.state(), offset_of(disk.committed));
        machine.handle_master_address(self.now, "0");
        self.hosts[host].process = Some(Process { id, machine, disk_idle_at: self.now });
        self.hosts[host].has_power = true;
        if self.is_elected() {
            self.tell(host, self.now, Some(Block::Records(host)), Input::ReadLease);
        }
        self.drive(host);
    }

    pub fn new_run(&mut self, host: usize) -> RunId {
        let run = RunId(self.new_id());
        let first = *self.hosts[host].first_run.get_or_insert(run);
        if self.is_sabotaged(Sabotage::RunsSurviveRestarts) { first } else { run }
    }

    /// Gives the machine on `host` an input, if it runs, and does what follows.
    pub fn step(&mut self, host: usize, input: impl FnOnce(&mut Machine, Instant)) {
        if let Some(process) = &mut self.hosts[host].process {
            input(&mut process.machine, self.now);
            self.drive(host);
        }
    }

    pub fn deliver(&mut self, host: usize, process: u64, input: Input) {
        if self.hosts[host].process.as_ref().is_none_or(|running| running.id != process) {
            return;
        }
        match input {
            Input::Packet { connection, packet } => self.receive(host, connection, packet),
            Input::DialFailed { link, refused } => {
                self.step(host, |machine, now| machine.handle_closed(now, link, refused))
            }
            Input::ReadEntries { link, from } => {
                match self.hosts[host].disk.copy_out(index_of(from), self.random.usize(1..8)) {
                    Some(bytes) => self.step(host, |machine, now| machine.handle_entries_read(now, link, bytes)),
                    None => {
                        self.transmit(host, link, Packet::Closed);
                        self.step(host, |machine, now| machine.handle_closed(now, link, false));
                    }
                }
            }
            Input::ReadSeed { link } => {
                let disk = &self.hosts[host].disk;
                let (complete_at, seed) = (offset_of(disk.committed), disk.seed());
                self.step(host, |machine, now| machine.handle_seed_read(now, link, complete_at, seed));
            }
            Input::Disk { task, end } => self.finish_disk_task(host, task, end),
            Input::ReadLease => self.read_lease(host),
            Input::LeaseRead(record) => self.take_lease_read(host, record),
            Input::Watched(record) => self.step(host, |machine, now| machine.handle_record(now, record)),
        }
    }

    pub fn drive(&mut self, host: usize) {
        let resumes_epochs = self.is_sabotaged(Sabotage::RunsSurviveRestarts);
        for _ in 0..MAX_ACTIONS_PER_INPUT {
            let Host { disk, process: Some(Process { machine, .. }), .. } = &mut self.hosts[host] else { return };
            let action = machine.poll_action(self.now);
            // The store alone would stop a run that resumes an epoch, and so hide what the sabotage does.
            disk.leading |= resumes_epochs && matches!(machine.role, Role::Master(_));
            let Some(action) = action else {
                assert!(machine.poll_timeout().is_none_or(|at| at > self.now), "replica {host} would spin");
                return;
            };
            self.note(format_args!("    {host}: {action:?}"));
            self.carry_out(host, action);
        }
        panic!("replica {host} acts without end");
    }

    fn carry_out(&mut self, host: usize, action: Action) {
        let shortly = self.soon(MILLI);
        match action {
            Action::Dial { link, address } => self.dial(host, link, address.parse().unwrap()),
            Action::Send { link, message } => self.transmit(host, link, Packet::Message(message)),
            Action::Close { link, reason } => {
                self.hosts[host].closed_for.push(reason);
                self.transmit(host, link, Packet::Closed);
            }
            Action::ReadEntries { link, from, .. } => self.tell(host, shortly, None, Input::ReadEntries { link, from }),
            Action::ReadSeed { link } => self.tell(host, shortly, None, Input::ReadSeed { link }),
            Action::CopyIn { at, bytes, .. } => {
                let Host { disk, process: Some(process), .. } = &mut self.hosts[host] else { return };
                disk.copy_in(at, &bytes);
                process.machine.handle_copied_in(disk.end());
            }
            Action::Commit(to) => self.commit(host, index_of(to)),
            Action::Disk(task) => {
                let (took, end) = (self.soon(20 * MILLI) - self.now, self.hosts[host].disk.entries.len());
                let Some(process) = &mut self.hosts[host].process else { return };
                process.disk_idle_at = process.disk_idle_at.max(self.now) + took;
                let done_at = process.disk_idle_at;
                self.tell(host, done_at, Some(Block::Disk(host)), Input::Disk { task, end });
            }
            Action::Swap(asked) => self.send_swap(host, asked),
        }
    }

    fn commit(&mut self, host: usize, to: usize) {
        let disk = &self.hosts[host].disk;
        assert!(disk.seed_end.is_none() && to <= disk.entries.len(), "replica {host} commits what it does not have");
        if self.is_elected() {
            let generation = self.machine(host).and_then(Machine::lease_uid).map_or(0, generation_of);
            let epoch = disk.entries.iter().rev().find_map(|entry| match entry {
                Entry::Epoch(epoch, ..) => Some(*epoch),
                _ => None,
            });
            let term = (generation, epoch.unwrap_or_default());
            if term >= self.checker.forced {
                for index in disk.committed..to {
                    self.checker.committed(host, disk.leading.then_some(term), index, disk.entries[index]);
                }
            }
        }
        self.hosts[host].disk.commit(to);
    }

    fn finish_disk_task(&mut self, host: usize, task: DiskTask, end: usize) {
        let (spare_volume, sabotage) = (VolumeId(self.new_id()), self.setup.sabotage);
        let hides_unsynced =
            matches!(task, DiskTask::BeginEpoch(..)) && self.is_sabotaged(Sabotage::EpochEntriesAreNotSynced);
        let disk = &mut self.hosts[host].disk;
        let mut outcome = DiskOutcome::Done;
        match task {
            DiskTask::Sync => disk.sync(end),
            DiskTask::BeginEpoch(..) | DiskTask::BeginSeed(_) | DiskTask::FinishSeed if disk.full => {
                outcome = DiskOutcome::Failed
            }
            // It is left unsynced, as after a failed sync, so that a crash can come between the append and the sync.
            DiskTask::BeginEpoch(epoch, run) => {
                assert!(disk.seed_end.is_none(), "replica {host} leads with an unfinished seed");
                if let Some(generation) = self.api.generation_of_run.get(&run) {
                    self.checker.began_epoch(host, (*generation, epoch), &disk.entries);
                }
                disk.entries.push(Entry::Epoch(epoch, run, disk.volume));
                disk.leading = true;
                self.turning_points += 1;
            }
            DiskTask::EndEpoch => disk.leading = false,
            DiskTask::Cut(to) => {
                if sabotage == Some(Sabotage::CutsAreNotDurable) {
                    disk.ghosts = disk.entries.iter().copied().enumerate().skip(index_of(to)).collect();
                }
                outcome = disk.cut(index_of(to));
            }
            DiskTask::BeginSeed(seed) => disk.begin_seed(spare_volume, &seed),
            DiskTask::FinishSeed => {
                let committed = disk.finish_seed();
                self.commit(host, committed);
                self.hosts[host].disk.sync(committed);
            }
        }
        let mut log = self.hosts[host].disk.state();
        if hides_unsynced {
            log.synced = log.end;
        }
        self.step(host, |machine, now| machine.handle_disk_done(now, outcome, log));
    }
}
