//! A replica that does not lead: whom it follows, and when it claims (rules 5, 7, 8, 9 and 12).

use std::time::{Duration, Instant};

use gantry_protocol::{Epoch, LogOffset};

use crate::election::Election;
use crate::local::Local;
use crate::safeguard::Safeguard;
use crate::settings::{HANDOVER_PATIENCE, LINK_PATIENCE, MASTER_PATIENCE};
use crate::upstream::Upstream;
use crate::{CloseReason, DiskOutcome, Identity, LinkId, Message, Peer};

const FIRST_REDIAL_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_REDIAL_PAUSE: Duration = Duration::from_millis(500);
/// A refusal lasts until a person acts, so there is no hurry.
const PAUSE_AFTER_REFUSAL: Duration = Duration::from_secs(5);
/// By now a member would have taken over, if there were one.
const ELECTION_PATIENCE: Duration = Duration::from_secs(3);

pub(crate) struct Slave {
    target: Option<Target>,
    upstream: Option<Upstream>,
    dial_at: Instant,
    redial_pause: Duration,
    /// When the master last led, or else when this slave learnt of it.
    led_at: Instant,
    /// The master refuses connections, or another run answers in its place.
    master_is_gone: bool,
    asked_to_take_over_at: Option<Instant>,
}

/// The master to follow.
struct Target {
    address: String,
    /// `None` with fixed roles.
    elected: Option<(Identity, Epoch)>,
}

impl Slave {
    pub fn new(now: Instant) -> Self {
        Self {
            target: None,
            upstream: None,
            dial_at: now,
            redial_pause: Duration::ZERO,
            led_at: now,
            master_is_gone: false,
            asked_to_take_over_at: None,
        }
    }

    pub fn master_address(&self) -> Option<&str> {
        self.target.as_ref().map(|target| target.address.as_str())
    }

    pub fn is_caught_up(&self) -> bool {
        self.upstream.as_ref().is_some_and(|upstream| upstream.caught_up)
    }

    pub fn has_live_master(&self, now: Instant) -> bool {
        self.target.is_some() && !self.master_is_gone && now < self.led_at + MASTER_PATIENCE
    }

    pub fn has_lost_master(&self, local: &mut Local) -> bool {
        local.is_due(self.led_at + ELECTION_PATIENCE)
    }

    pub fn owns(&self, link: LinkId) -> bool {
        self.upstream.as_ref().is_some_and(|upstream| upstream.link == link)
    }

    /// Follows the master that a person or a nameserver has named.
    pub fn follow_fixed(&mut self, local: &mut Local, address: &str) {
        if self.master_address() != Some(address) {
            self.retarget(local, Some(Target { address: address.to_owned(), elected: None }));
        }
    }

    fn retarget(&mut self, local: &mut Local, target: Option<Target>) {
        self.hang_up(local, CloseReason::Obsolete);
        *self = Self { target, ..Self::new(local.now) };
    }

    pub fn hang_up(&mut self, local: &mut Local, reason: CloseReason) {
        let Some(link) = self.upstream.as_ref().map(|upstream| upstream.link) else { return };
        self.handle_closed(local, false);
        if matches!(reason, CloseReason::Refused(_)) {
            self.dial_at = local.now + PAUSE_AFTER_REFUSAL;
        }
        local.close(link, reason);
    }

    pub fn handle_closed(&mut self, local: &Local, refused: bool) {
        // After a link that worked, dial at once: a refusal is the quickest news of a master's death.
        if self.is_caught_up() {
            self.redial_pause = Duration::ZERO;
        }
        self.upstream = None;
        self.master_is_gone |= refused;
        self.dial_at = local.now + self.redial_pause;
        self.redial_pause = (self.redial_pause * 2).clamp(FIRST_REDIAL_PAUSE, LONGEST_REDIAL_PAUSE);
    }

    pub fn handle_connected(&mut self, local: &mut Local, peer: &Peer) {
        let master = self.target.as_ref().and_then(|target| target.elected).map(|(master, _)| master);
        if master.is_some_and(|master| (master.replica, master.run) != (peer.replica, peer.run)) {
            self.master_is_gone = true;
            self.hang_up(local, CloseReason::Obsolete);
        } else if let Some(upstream) = &mut self.upstream {
            upstream.handle_connected(local);
        }
    }

    pub fn handle_message(&mut self, local: &mut Local, message: Message) {
        let Some(upstream) = &mut self.upstream else { return };
        if message == Message::TakeOver && upstream.is_streaming() {
            self.asked_to_take_over_at = Some(local.now);
            return;
        }
        match upstream.handle_message(local, message) {
            Ok(()) => (self.led_at, self.master_is_gone) = (local.now, false),
            Err(reason) => self.hang_up(local, reason),
        }
    }

    pub fn handle_prepared(&mut self, local: &mut Local, outcome: DiskOutcome) {
        if let Some(Err(reason)) = self.upstream.as_mut().map(|upstream| upstream.handle_prepared(local, outcome)) {
            self.hang_up(local, reason);
        }
    }

    pub fn handle_copied_in(&mut self, local: &mut Local, end: LogOffset) {
        if let Some(upstream) = &mut self.upstream {
            upstream.handle_copied_in(local, end);
        }
    }

    pub fn advance(&mut self, local: &mut Local, election: Option<&mut Election>) {
        if let Some(election) = election {
            self.follow_record(local, election);
            if let Some(in_sync) = self.members_to_claim_with(local, election) {
                election.claim(local, in_sync);
            } else if self.has_live_master(local.now) && self.upstream.as_ref().is_some_and(Upstream::is_streaming) {
                election.withdraw_force(local);
            }
            // Rule 3: a claimant takes nothing from an epoch below the one it asked for.
            if election.is_claiming() && Safeguard::ClaimantStopsFollowing.is_on() {
                return self.hang_up(local, CloseReason::Obsolete);
            }
        }
        if let Some(upstream) = &mut self.upstream {
            if upstream.epoch.is_some_and(|epoch| epoch < local.epoch_seen) {
                self.hang_up(local, CloseReason::Obsolete);
            } else if local.is_due(upstream.heard_at + LINK_PATIENCE) {
                self.hang_up(local, CloseReason::Silent);
            } else {
                upstream.advance(local);
            }
        } else if let Some(target) = &self.target
            && local.log_is_settled()
            && local.is_due(self.dial_at)
        {
            self.upstream = Some(Upstream::dial(local, &target.address));
        }
    }

    fn follow_record(&mut self, local: &mut Local, election: &Election) {
        let record = &election.record;
        let master = record.master_identity().filter(|master| master.replica != local.settings.replica);
        let run = master.and_then(|master| record.announcement(master.replica).filter(|run| run.identity == master));
        let elected = run.map(|run| (run.identity, record.epoch));
        if elected != self.target.as_ref().and_then(|target| target.elected) {
            self.retarget(local, run.map(|run| Target { address: run.address.clone(), elected }));
        }
    }

    /// The `inSync` to claim with, if it is time to claim.
    fn members_to_claim_with(&mut self, local: &mut Local, election: &Election) -> Option<Vec<Identity>> {
        let (me, record) = (local.identity(), &election.record);
        if local.stopping || !election.can_swap(local) {
            return None;
        }
        if !election.is_member(me) {
            let may_usurp = election.is_forced(local) || !(Safeguard::OnlyMembersClaim.is_on() || local.log.seeding);
            return ((may_usurp && self.finds_office_vacant(local)) || election.may_recover(local)).then(|| vec![me]);
        }
        if self.asked_to_take_over_at.is_some_and(|asked_at| local.now < asked_at + HANDOVER_PATIENCE) {
            return Some(record.in_sync.clone());
        }
        let stays = |member: &Identity| *member == me || Some(member.replica) != record.master;
        self.finds_office_vacant(local).then(|| record.in_sync.iter().copied().filter(stays).collect())
    }

    /// Without a target the master has restarted, or is this run, which stopped on hearing of a higher epoch.
    fn finds_office_vacant(&self, local: &mut Local) -> bool {
        self.target.is_none() || self.master_is_gone || local.is_due(self.led_at + MASTER_PATIENCE)
    }
}
