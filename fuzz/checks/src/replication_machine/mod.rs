//! One replica with a sound disk and Lease, whose peers say anything. The first byte chooses its role.
//!
//! Peers are authenticated, and one that lies can lose data. But it must not make the replica panic, spin, ask the
//! impossible of its store, or acknowledge what nobody has.

mod script;

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use gantry_protocol::{Epoch, EpochStart, LogOffset, RunId, VolumeId};
use gantry_replication::{
    Action, Announcement, CloseReason, DiskOutcome, DiskTask, Identity, LinkId, LogRank, LogState, Machine, Message,
    Mode, Peer, Record, ReplicaId, Settings,
};

use self::script::Script;
use crate::{split_choice, with_choice};

const ME: Identity = Identity { replica: ReplicaId(0), volume: VolumeId(9), run: RunId(9) };
const OTHER: Identity = Identity { replica: ReplicaId(1), volume: VolumeId(1), run: RunId(1) };

const MESSAGE: u8 = 0;
const ACCEPT: u8 = 1;
const FINISH_DISK_TASK: u8 = 2;
const WAIT: u8 = 3;
const APPEND: u8 = 4;
const DISCONNECT: u8 = 5;
const STOP: u8 = 6;

pub fn seeds() -> Vec<Vec<u8>> {
    let disk = [FINISH_DISK_TASK, 0];
    let lead: &[&[u8]] = &[
        &disk,
        &disk,
        &[ACCEPT, MESSAGE, 1, 1, MESSAGE, 5, 1, 40, APPEND, 10, MESSAGE, 8, 60, 60, 0],
        &disk,
        &[WAIT, 3, STOP, WAIT, 20],
    ];
    let follow: &[&[u8]] = &[&[MESSAGE, 2, 1, 1, 0, 90, 2, 1, 0, 2, 30], &disk, &[MESSAGE, 6, 30, 50, 40, MESSAGE, 11]];
    let seed: &[&[u8]] = &[&[MESSAGE, 2, 0, 1, 60, 90, 1, 1, 0, MESSAGE, 4, 70, 60], &disk, &[MESSAGE, 6, 60, 70, 20]];
    let with = |choice, steps: &[&[u8]]| with_choice(choice, [&steps.concat()[..], &disk, &disk].concat());
    (0..8)
        .flat_map(|choice| {
            if choice % 2 == 0 { vec![with(choice, lead)] } else { vec![with(choice, follow), with(choice, seed)] }
        })
        .collect()
}

/// Says whether the replica found no fault with its peers.
pub fn check(input: &[u8]) -> bool {
    let (choice, script) = split_choice(input);
    let (mut host, mut script) = (Host::new(choice), Script(script));
    host.drive();
    while !script.0.is_empty() {
        host.step(&mut script);
        host.drive();
    }
    !host.saw_violation
}

struct Host {
    machine: Machine,
    now: Instant,
    log: LogState,
    tasks: VecDeque<DiskTask>,
    leading: bool,
    link: LinkId,
    /// What the entries that are copied in are taken to hold.
    offered_epochs: Vec<EpochStart>,
    /// The most that any slave has said that it has.
    acknowledged: LogOffset,
    saw_violation: bool,
}

impl Host {
    fn new(choice: u8) -> Self {
        let [follows, elected, sync_flush] = [1, 2, 4].map(|bit| choice & bit != 0);
        let mode = match (elected, follows) {
            (true, _) => Mode::Elected,
            (false, true) => Mode::Slave,
            (false, false) => Mode::SyncMaster,
        };
        let (address, node, flush_interval) = ("me".into(), "a".into(), Duration::from_millis(500));
        let settings = Settings { mode, replica: ME.replica, address, node, sync_flush, flush_interval };
        let epochs = vec![EpochStart { epoch: Epoch(1), offset: LogOffset(0), run: OTHER.run, volume: OTHER.volume }];
        let (now, end) = (Instant::now(), LogOffset(40));
        let log = LogState { volume: ME.volume, start: LogOffset(0), synced: end, end, epochs, seeding: false };
        let mut machine = Machine::new(now, settings, ME.run, log.clone(), LogOffset(20));
        machine.handle_master_address(now, "other");
        if elected {
            machine.handle_new_lease(now, ME.run, record(if follows { OTHER } else { ME }));
        }
        Self {
            machine,
            now,
            log,
            tasks: VecDeque::new(),
            leading: false,
            link: LinkId(0),
            offered_epochs: Vec::new(),
            acknowledged: LogOffset(0),
            saw_violation: false,
        }
    }

    fn peer(&self) -> Peer {
        Peer { replica: OTHER.replica, run: OTHER.run, ..self.machine.as_peer() }
    }

    fn step(&mut self, script: &mut Script<'_>) {
        match script.byte() % 7 {
            MESSAGE => {
                let message = script.message();
                match &message {
                    Message::Offer { log, .. } => self.offered_epochs = log.epochs.clone(),
                    Message::Ack { end, .. } => self.acknowledged = self.acknowledged.max(*end),
                    _ => {}
                }
                self.machine.handle_message(self.now, self.link, message);
            }
            ACCEPT => self.link = self.machine.handle_accepted(self.now, self.peer()).unwrap(),
            FINISH_DISK_TASK => self.finish_disk_task(script.byte()),
            WAIT => self.now += Duration::from_millis(100) * script.byte().into(),
            APPEND => {
                let len = script.byte().into();
                if self.leading && self.machine.progress().epoch.is_some() {
                    self.log.end = self.log.end + len;
                    self.machine.handle_appended(self.log.end);
                }
            }
            DISCONNECT => self.machine.handle_closed(self.now, self.link, script.byte() == 1),
            _ => self.machine.handle_stop(self.now),
        }
    }

    fn drive(&mut self) {
        for _ in 0..1000 {
            let Some(action) = self.machine.poll_action(self.now) else {
                assert!(self.machine.poll_timeout().is_none_or(|at| at > self.now), "the replica would spin");
                let progress = self.machine.progress();
                assert!(progress.replicated <= progress.committed && progress.committed <= self.log.end);
                assert!(self.machine.record().is_some() || progress.replicated <= self.acknowledged);
                assert!(self.machine.slaves().iter().all(|slave| slave.acknowledged <= self.log.end));
                return;
            };
            self.carry_out(action);
        }
        panic!("the replica acts without end");
    }

    fn carry_out(&mut self, action: Action) {
        let (now, log) = (self.now, &mut self.log);
        match action {
            Action::Dial { link, .. } => {
                self.link = link;
                self.machine.handle_connected(now, link, &self.peer());
            }
            Action::Send { message: Message::Ack { end, synced, .. }, .. } => {
                assert!(end <= log.end && synced <= log.synced, "it acknowledges what it does not have");
            }
            Action::Send { .. } => {}
            Action::Close { reason, .. } => self.saw_violation |= matches!(reason, CloseReason::Violation(_)),
            Action::ReadEntries { link, from, .. } => {
                assert!(from < log.end, "it reads past the end of its log");
                self.machine.handle_entries_read(now, link, vec![0; log.end.since(from).min(500) as usize].into());
            }
            Action::ReadSeed { link } => self.machine.handle_seed_read(now, link, log.end, "seed".into()),
            Action::CopyIn { at, bytes, .. } => {
                assert!(at == log.end && !self.leading, "a copy must continue a slave's log");
                log.end = at + bytes.len() as u64;
                log.epochs.extend(self.offered_epochs.iter().filter(|epoch| (at..log.end).contains(&epoch.offset)));
                self.machine.handle_copied_in(log.end);
            }
            Action::Commit(to) => assert!(to <= log.end && !log.seeding, "it commits what it does not have"),
            Action::Disk(task) => self.tasks.push_back(task),
            Action::Swap(asked) => {
                let stored = Record::from_annotation(Some(&asked.to_annotation()), &asked.lease_uid).unwrap();
                self.machine.handle_record(now, stored);
            }
        }
    }

    /// A `luck` of 1 fails the task, as a full disk would, and 2 makes a cut need a seed.
    fn finish_disk_task(&mut self, luck: u8) {
        let Some(task) = self.tasks.pop_front() else { return };
        let (log, mut outcome) = (&mut self.log, DiskOutcome::Done);
        match task {
            DiskTask::EndEpoch => self.leading = false,
            _ if luck == 1 => outcome = DiskOutcome::Failed,
            DiskTask::Sync => log.synced = log.end,
            DiskTask::BeginEpoch(epoch, run) => {
                assert!(!log.seeding, "it leads with an unfinished seed");
                log.epochs.push(EpochStart { epoch, offset: log.end, run, volume: log.volume });
                (log.end, log.synced, self.leading) = (log.end + 10, log.end + 10, true);
            }
            DiskTask::Cut(_) if luck == 2 => outcome = DiskOutcome::NeedsSeed,
            DiskTask::Cut(to) => {
                assert!((log.start..log.end).contains(&to), "it cuts outside its log");
                log.epochs.retain(|epoch| epoch.offset < to);
                (log.end, log.synced) = (to, to);
            }
            DiskTask::BeginSeed(seed) => {
                let (volume, start) = (VolumeId(log.volume.0 + 1), LogOffset(seed[0].into()));
                *log = LogState { volume, start, synced: start, end: start, epochs: Vec::new(), seeding: true };
            }
            DiskTask::FinishSeed => (log.seeding, log.synced) = (false, log.end),
        }
        self.machine.handle_disk_done(self.now, outcome, self.log.clone());
    }
}

/// Both replicas are members.
fn record(master: Identity) -> Record {
    let announced = |(identity, node): (Identity, &str)| Announcement {
        identity,
        address: node.into(),
        node: node.into(),
        log: LogRank::default(),
        seeding: false,
    };
    let mut record = Record::blank("lease", 2);
    record.epoch = Epoch(if master == ME { 2 } else { 1 });
    (record.master, record.in_sync) = (Some(master.replica), vec![ME, OTHER]);
    record.runs = [(ME, "a"), (OTHER, "b")].map(announced).into();
    record
}
