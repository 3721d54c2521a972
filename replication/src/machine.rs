//! One replica's state machine: the inputs that it takes and the outputs that it gives.

use std::time::Instant;

use bytes::Bytes;
use gantry_protocol::{Epoch, LogOffset, RunId};

use crate::election::Election;
use crate::feed::Feed;
use crate::local::Local;
use crate::master::Master;
use crate::settings::LINK_PATIENCE;
use crate::slave::Slave;
use crate::{
    Action, CloseReason, DiskOutcome, DiskTask, LinkId, LogState, Message, Mode, Peer, Record, ReplicaId, Settings,
};

/// One replica, without I/O and without a clock.
///
/// Tell it what happened with one `handle_*` call. Then call [`Self::poll_action`] and carry out what it returns,
/// until it returns `None`; and do that again when [`Self::poll_timeout`] has come.
pub struct Machine {
    pub(crate) local: Local,
    /// `None` with fixed roles, and until the record has been read.
    pub(crate) election: Option<Election>,
    pub(crate) role: Role,
    /// Links that slaves have opened. They may come before this replica knows that it leads, and then wait.
    pub(crate) feeds: Vec<Feed>,
}

pub(crate) enum Role {
    Master(Master),
    Slave(Slave),
}

impl Machine {
    /// `run` must be random. `committed` is how far the log has been applied already.
    pub fn new(now: Instant, settings: Settings, run: RunId, log: LogState, committed: LogOffset) -> Self {
        let role = match settings.mode {
            Mode::AsyncMaster | Mode::SyncMaster => Role::Master(Master::new(log.last_epoch() + 1)),
            Mode::Elected | Mode::Slave => Role::Slave(Slave::new(now)),
        };
        Self { local: Local::new(now, settings, run, log, committed), election: None, role, feeds: Vec::new() }
    }

    /// Begins a run under a Lease: at start, and whenever the Lease's UID has changed (rules 1 and 10).
    /// `run` must be random, and `record` must come from a consistent read.
    pub fn handle_new_lease(&mut self, now: Instant, run: RunId, record: Record) {
        self.local.now = now;
        self.become_slave();
        self.local.run = run;
        self.local.epoch_seen = Epoch(0);
        self.election = Some(Election::new(&mut self.local, record));
    }

    /// Takes in a record from any read, however stale. Those of another Lease are ignored.
    pub fn handle_record(&mut self, now: Instant, record: Record) {
        self.local.now = now;
        if let Some(election) = &mut self.election {
            election.handle_record(&mut self.local, record);
        }
    }

    /// Tells a slave with a fixed role where its master's replication port is.
    pub fn handle_master_address(&mut self, now: Instant, address: &str) {
        self.local.now = now;
        if let (Mode::Slave, Role::Slave(slave)) = (self.local.settings.mode, &mut self.role) {
            slave.follow_fixed(&mut self.local, address);
        }
    }

    /// The master has appended up to `end`.
    pub fn handle_appended(&mut self, end: LogOffset) {
        if matches!(self.role, Role::Master(_)) {
            self.local.log.end = self.local.log.end.max(end);
        }
    }

    /// The log now begins at `start`. Call it before a slave's messages, since a master's offer says so.
    pub fn handle_retention(&mut self, start: LogOffset) {
        self.local.log.start = start;
    }

    /// Answers [`Action::CopyIn`] with the end of the log. What did not fit is offered again after a pause.
    pub fn handle_copied_in(&mut self, end: LogOffset) {
        if let Role::Slave(slave) = &mut self.role {
            slave.handle_copied_in(&mut self.local, end);
        }
    }

    /// Answers [`Action::Disk`] with the log as it now is.
    pub fn handle_disk_done(&mut self, now: Instant, outcome: DiskOutcome, log: LogState) {
        self.local.now = now;
        let task = self.local.finish_disk_task(outcome, log);
        if let (Some(DiskTask::Cut(_) | DiskTask::BeginSeed(_)), Role::Slave(slave)) = (task, &mut self.role) {
            slave.handle_prepared(&mut self.local, outcome);
        }
    }

    /// A peer has connected to this replica's port and shaken hands.
    pub fn handle_accepted(&mut self, now: Instant, peer: Peer) -> Result<LinkId, CloseReason> {
        self.local.now = now;
        self.check_lease(&peer)?;
        if let Some(index) = self.feeds.iter().position(|feed| feed.peer.run == peer.run) {
            self.close_feed(index, CloseReason::Obsolete);
        }
        let link = self.local.new_link();
        self.feeds.push(Feed::new(link, peer, now));
        Ok(link)
    }

    /// Answers [`Action::Dial`].
    pub fn handle_connected(&mut self, now: Instant, link: LinkId, peer: &Peer) {
        self.local.now = now;
        let same_lease = self.check_lease(peer);
        match &mut self.role {
            Role::Slave(slave) if slave.owns(link) => match same_lease {
                Ok(()) => slave.handle_connected(&mut self.local, peer),
                Err(reason) => slave.hang_up(&mut self.local, reason),
            },
            _ => {}
        }
    }

    /// A link has broken, or could not be made. `refused` says that nothing listens at the address.
    pub fn handle_closed(&mut self, now: Instant, link: LinkId, refused: bool) {
        self.local.now = now;
        match &mut self.role {
            Role::Slave(slave) if slave.owns(link) => slave.handle_closed(&self.local, refused),
            _ => self.feeds.retain(|feed| feed.link != link),
        }
    }

    pub fn handle_message(&mut self, now: Instant, link: LinkId, message: Message) {
        self.local.now = now;
        if let Some(index) = self.feeds.iter().position(|feed| feed.link == link) {
            match (self.feeds[index].handle_message(&mut self.local, message), &mut self.role) {
                (Err(reason), _) => self.close_feed(index, reason),
                (Ok(()), Role::Master(master)) => master.hear(&self.local, &self.feeds[index]),
                (Ok(()), Role::Slave(_)) => {}
            }
        } else if let Role::Slave(slave) = &mut self.role
            && slave.owns(link)
        {
            slave.handle_message(&mut self.local, message);
        }
    }

    /// Answers [`Action::ReadEntries`]. A master closes its links when it stops, so a late read is never sent.
    pub fn handle_entries_read(&mut self, now: Instant, link: LinkId, bytes: Bytes) {
        self.local.now = now;
        if let Some(feed) = self.feeds.iter_mut().find(|feed| feed.link == link) {
            feed.handle_entries_read(&mut self.local, bytes);
        }
    }

    /// Answers [`Action::ReadSeed`]. A slave can finish the seed once its log reaches `complete_at`.
    pub fn handle_seed_read(&mut self, now: Instant, link: LinkId, complete_at: LogOffset, bytes: Bytes) {
        self.local.now = now;
        if let Some(feed) = self.feeds.iter_mut().find(|feed| feed.link == link) {
            feed.handle_seed_read(&mut self.local, complete_at, bytes);
        }
    }

    /// Starts a handover to the given member or to any (rule 9). Returns whether there is one to try.
    pub fn hand_over(&mut self, now: Instant, to: Option<ReplicaId>) -> bool {
        self.local.now = now;
        match (&mut self.role, &self.election) {
            (Role::Master(master), Some(election)) => master.hand_over(&self.local, election, to),
            _ => false,
        }
    }

    /// Prepares a clean stop: a master hands over, and a member asks to be removed. See [`Self::may_exit`].
    pub fn handle_stop(&mut self, now: Instant) {
        self.local.now = now;
        self.local.stopping = true;
    }

    /// The next thing to do, if any.
    pub fn poll_action(&mut self, now: Instant) -> Option<Action> {
        if self.local.actions.is_empty() {
            self.local.now = now;
            self.advance();
        }
        self.local.actions.pop_front()
    }

    /// When to poll again if nothing happens before. It is valid once [`Self::poll_action`] has returned `None`.
    pub fn poll_timeout(&self) -> Option<Instant> {
        self.local.next_deadline
    }

    /// Looks at the whole state and queues what is due. Inputs only change state; decisions are made here.
    fn advance(&mut self) {
        self.local.next_deadline = None;
        self.settle_role();
        while let Some(index) = self.feeds.iter().position(|feed| self.local.is_due(feed.heard_at + LINK_PATIENCE)) {
            self.close_feed(index, CloseReason::Silent);
        }
        if let Some(election) = &mut self.election {
            let lost_its_master = matches!(&self.role, Role::Slave(slave) if slave.has_lost_master(&mut self.local));
            election.announce(&self.local, lost_its_master);
        }
        match &mut self.role {
            Role::Master(master) => master.advance(&mut self.local, self.election.as_mut(), &mut self.feeds),
            Role::Slave(slave) => slave.advance(&mut self.local, self.election.as_mut()),
        }
        if let Some(election) = &mut self.election {
            election.send_swap(&mut self.local);
        }
        self.local.start_sync();
    }

    /// Rules 6 and 7. Only a claim names a run as master, so a record that names this run shows its own claim.
    fn settle_role(&mut self) {
        if let Role::Master(master) = &self.role
            && master.epoch < self.local.epoch_seen
        {
            self.become_slave();
        }
        let (Role::Slave(slave), Some(Election { record, .. })) = (&mut self.role, &self.election) else { return };
        if record.master_identity() == Some(self.local.identity()) && record.epoch >= self.local.highest_epoch() {
            slave.hang_up(&mut self.local, CloseReason::Obsolete);
            self.role = Role::Master(Master::new(record.epoch));
        }
    }

    fn become_slave(&mut self) {
        match &mut self.role {
            Role::Master(_) => self.local.start_disk_task(DiskTask::EndEpoch),
            Role::Slave(slave) => slave.hang_up(&mut self.local, CloseReason::Obsolete),
        }
        for feed in self.feeds.drain(..) {
            self.local.close(feed.link, CloseReason::Obsolete);
        }
        self.role = Role::Slave(Slave::new(self.local.now));
    }

    fn close_feed(&mut self, index: usize, reason: CloseReason) {
        let feed = self.feeds.remove(index);
        self.local.close(feed.link, reason);
    }

    /// Rule 10: a replica deals only with replicas that see the same Lease.
    fn check_lease(&self, peer: &Peer) -> Result<(), CloseReason> {
        let is_same =
            peer.lease_uid.as_deref() == self.lease_uid() && peer.lease_uid.is_some() == self.local.is_elected();
        if is_same { Ok(()) } else { Err(CloseReason::OtherLease) }
    }
}
