//! The master of one epoch (rules 2, 6 and 9).

use std::time::{Duration, Instant};

use gantry_protocol::{Epoch, LogOffset};

use crate::election::Election;
use crate::feed::Feed;
use crate::local::Local;
use crate::members::Members;
use crate::safeguard::Safeguard;
use crate::settings::HANDOVER_PATIENCE;
use crate::{DiskTask, Message, Mode, Order, ReplicaId};

/// Each try at a handover holds writes, so a master that can stay leaves this long between two.
const HANDOVER_RETRY_PAUSE: Duration = Duration::from_secs(5);
/// One that is stopping only lets the held writes through.
const STOPPING_RETRY_PAUSE: Duration = Duration::from_millis(100);

pub(crate) struct Master {
    pub epoch: Epoch,
    /// With fixed roles, the most that any slave has acknowledged. Elected, the most that enough members had.
    best_copy: LogOffset,
    /// Where the epoch entry begins, once it is synced.
    epoch_entry: Option<LogOffset>,
    members: Members,
    handover: Option<Handover>,
    handover_failed_at: Option<Instant>,
    /// It is asked again only if no other member can be.
    last_heir: Option<ReplicaId>,
}

struct Handover {
    /// `None` if any member will do.
    to: Option<ReplicaId>,
    asked: bool,
    gives_up_at: Instant,
}

impl Master {
    pub fn new(epoch: Epoch) -> Self {
        let members = Members::default();
        Self {
            epoch,
            best_copy: LogOffset(0),
            epoch_entry: None,
            members,
            handover: None,
            handover_failed_at: None,
            last_heir: None,
        }
    }

    /// Whether the epoch entry is committed, and with it everything inherited.
    pub fn is_established(&self, local: &Local) -> bool {
        self.epoch_entry.is_some_and(|entry| local.committed > entry)
    }

    pub fn is_handing_over(&self) -> bool {
        self.handover.is_some()
    }

    /// Whether a slave could take over now, or soon.
    pub fn may_find_heir(&self, election: &Election, feeds: &[Feed]) -> bool {
        let record = &election.record;
        self.members.has_heir(record, None) || feeds.iter().any(|feed| !feed.leaving && record.wants(feed.peer.replica))
    }

    /// Whether it can neither commit nor change the record.
    pub fn is_cut_off(&self, local: &Local, election: &Election) -> bool {
        election.api_is_unreachable(local.now) && self.members.any_stalled(election, local.now)
    }

    /// How far sends may be answered with `SEND_OK`.
    pub fn replicated(&self, local: &Local) -> LogOffset {
        match local.settings.mode {
            Mode::SyncMaster | Mode::Elected => local.committed.min(self.best_copy),
            _ => local.committed,
        }
    }

    /// Takes in what a slave has just said.
    pub fn hear(&mut self, local: &Local, feed: &Feed) {
        if local.is_elected() {
            self.members.hear(local, feed);
        } else if let Some(stream) = feed.stream() {
            self.best_copy = self.best_copy.max(stream.held);
        }
    }

    /// Starts a handover if there is a member to hand over to.
    pub fn hand_over(&mut self, local: &Local, election: &Election, to: Option<ReplicaId>) -> bool {
        let possible = self.members.has_heir(&election.record, to);
        if possible && self.handover.is_none() {
            self.handover = Some(Handover { to, asked: false, gives_up_at: local.now + HANDOVER_PATIENCE });
        }
        possible
    }

    pub fn advance(&mut self, local: &mut Local, election: Option<&mut Election>, feeds: &mut [Feed]) {
        let Some(epoch_entry) = self.epoch_entry.or_else(|| self.begin_epoch(local)) else { return };
        match election {
            Some(election) => {
                // Growing comes first: the commit point has had less time to run away from a newcomer.
                self.members.review(local, election, feeds, epoch_entry);
                let held = self.members.held_by_all(local, election);
                if held > epoch_entry || !Safeguard::CommitNeedsEpochEntry.is_on() {
                    local.commit(held);
                }
                if election.record.has_enough_members() {
                    self.best_copy = local.committed;
                }
                election.withdraw_force(local);
                self.give_up_handover(local, election);
                self.hand_over_if_due(local, election);
                self.advance_handover(local, election, feeds);
            }
            None => local.commit(if local.settings.sync_flush { local.log.synced } else { local.log.end }),
        }
        for feed in feeds {
            feed.advance(local);
        }
    }

    /// Rule 6: nothing is sent or committed until the epoch entry is synced.
    fn begin_epoch(&mut self, local: &mut Local) -> Option<LogOffset> {
        if !local.log_is_settled() {
            return None;
        }
        match local.log.epochs.last().filter(|last| last.epoch == self.epoch).map(|last| last.offset) {
            Some(entry) if local.log.synced > entry => self.epoch_entry = Some(entry),
            Some(_) => local.want_synced(local.log.end),
            None if local.disk_is_rested() => local.start_disk_task(DiskTask::BeginEpoch(self.epoch, local.run)),
            None => {}
        }
        self.epoch_entry
    }

    /// A master gives way when it is stopping, on the operator's order, and when it is beyond the count (rule 11).
    fn hand_over_if_due(&mut self, local: &mut Local, election: &Election) {
        let (to, pause) = match election.record.order {
            _ if local.stopping => (None, STOPPING_RETRY_PAUSE),
            Some(Order::HandOver(to)) => (Some(to), HANDOVER_RETRY_PAUSE),
            _ if !election.record.wants(local.settings.replica) => (None, HANDOVER_RETRY_PAUSE),
            _ => return,
        };
        if self.handover_failed_at.is_none_or(|failed_at| local.is_due(failed_at + pause)) {
            self.hand_over(local, election, to);
        }
    }

    fn give_up_handover(&mut self, local: &Local, election: &Election) {
        let is_over =
            |it: &mut Handover| local.now >= it.gives_up_at || !self.members.has_heir(&election.record, it.to);
        if Safeguard::HandoverIsGivenUp.is_on() && self.handover.take_if(is_over).is_some() {
            self.handover_failed_at = Some(local.now);
        }
    }

    /// Rule 9. The heir's claim is what ends it; if this master commits on meanwhile, it does so with the heir.
    fn advance_handover(&mut self, local: &mut Local, election: &Election, feeds: &[Feed]) {
        let Some(handover) = &mut self.handover else { return };
        if local.is_due(handover.gives_up_at)
            || handover.asked
            || election.is_swapping()
            || local.committed < local.log.end
        {
            return;
        }
        let feed = self
            .members
            .heirs(&election.record)
            .filter(|(heir, held)| *held >= local.log.end && handover.to.is_none_or(|to| to == heir.replica))
            .filter_map(|(heir, _)| feeds.iter().find(|feed| feed.stream().is_some_and(|stream| stream.slave == heir)))
            .min_by_key(|feed| Some(feed.peer.replica) == self.last_heir);
        if let Some(feed) = feed {
            (handover.asked, self.last_heir) = (true, Some(feed.peer.replica));
            local.send(feed.link, Message::TakeOver);
        }
    }
}
