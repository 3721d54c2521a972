//! What an elected master commits, and whom it keeps as members (rules 2, 3, 4 and 11).

use std::time::Instant;

use gantry_protocol::LogOffset;

use crate::election::Election;
use crate::feed::Feed;
use crate::local::Local;
use crate::safeguard::Safeguard;
use crate::settings::MEMBER_PATIENCE;
use crate::{Identity, Record, ReplicaId};

/// What each run has acknowledged in this epoch. It outlasts links, since a member may connect again.
#[derive(Default)]
pub(crate) struct Members {
    copies: Vec<LogCopy>,
}

struct LogCopy {
    owner: Identity,
    held: LogOffset,
    progressed_at: Instant,
    leaving: bool,
}

impl Members {
    /// Takes in what a slave has just said.
    pub fn hear(&mut self, local: &Local, feed: &Feed) {
        let Some(stream) = feed.stream() else { return };
        let copy = self.copy_of(stream.slave, local.now);
        if stream.held > copy.held || stream.held >= local.log.end {
            copy.progressed_at = local.now;
        }
        copy.held = copy.held.max(stream.held);
        copy.leaving |= feed.leaving;
    }

    fn copy_of(&mut self, owner: Identity, now: Instant) -> &mut LogCopy {
        let index = self.copies.iter().position(|copy| copy.owner == owner).unwrap_or_else(|| {
            self.copies.push(LogCopy { owner, held: LogOffset(0), progressed_at: now, leaving: false });
            self.copies.len() - 1
        });
        &mut self.copies[index]
    }

    fn held_by(&self, member: Identity) -> LogOffset {
        self.copies.iter().find(|copy| copy.owner == member).map_or(LogOffset(0), |copy| copy.held)
    }

    /// How far every member of every binding record has the log. Asks for a sync if the master's own copy needs one.
    pub fn held_by_all(&self, local: &mut Local, election: &Election) -> LogOffset {
        let me = local.identity();
        let mut limit = local.log.end;
        for record in election.binding_records() {
            let others = || record.in_sync.iter().copied().filter(|member| *member != me);
            limit = others().map(|member| self.held_by(member)).fold(limit, LogOffset::min);
            let is_alone = !others().any(|member| is_elsewhere(record, member, &local.settings.node));
            if local.settings.sync_flush || (is_alone && Safeguard::SoleMemberSyncs.is_on()) {
                limit = limit.min(local.log.synced);
                local.want_synced(local.log.end);
            }
        }
        limit
    }

    /// Rule 4. `epoch_entry` is where this master's epoch entry begins.
    pub fn review(&mut self, local: &mut Local, election: &mut Election, feeds: &[Feed], epoch_entry: LogOffset) {
        if !election.can_swap(local) {
            return;
        }
        let (me, record) = (local.identity(), &election.record);
        let is_fed = |owner| feeds.iter().filter_map(Feed::stream).any(|stream| stream.slave == owner);
        self.copies.retain(|copy| record.in_sync.contains(&copy.owner) || is_fed(copy.owner));

        let others = record.in_sync.iter().copied().filter(|member| *member != me);
        let unfit: Vec<_> = others.filter(|member| !self.copy_of(*member, local.now).is_fit(local, record)).collect();
        let newcomer = self.copies.iter().find(|copy| {
            let caught_up =
                (copy.held > epoch_entry && copy.held >= local.committed) || !Safeguard::NewcomerIsCaughtUp.is_on();
            record.member(copy.owner.replica).is_none() && caught_up && copy.is_fit(local, record)
        });
        if !unfit.is_empty() || newcomer.is_some() {
            let kept = record.in_sync.iter().copied().filter(|member| !unfit.contains(member));
            let in_sync = kept.chain(newcomer.map(|copy| copy.owner)).collect();
            election.change_members(local, in_sync);
        }
    }

    /// The members that could take over from this master, with what they hold.
    pub fn heirs<'a>(&'a self, record: &'a Record) -> impl Iterator<Item = (Identity, LogOffset)> + 'a {
        let is_heir = |copy: &&LogCopy| record.in_sync.contains(&copy.owner) && copy.is_welcome(record);
        self.copies.iter().filter(is_heir).map(|copy| (copy.owner, copy.held))
    }

    pub fn has_heir(&self, record: &Record, wanted: Option<ReplicaId>) -> bool {
        self.heirs(record).any(|(heir, _)| wanted.is_none_or(|wanted| wanted == heir.replica))
    }

    /// Whether a member has stopped acknowledging, so that nothing can be committed while it stays one.
    pub fn any_stalled(&self, election: &Election, now: Instant) -> bool {
        let binds = |copy: &LogCopy| election.binding_records().any(|record| record.in_sync.contains(&copy.owner));
        self.copies.iter().any(|copy| binds(copy) && now >= copy.progressed_at + MEMBER_PATIENCE)
    }
}

impl LogCopy {
    fn is_welcome(&self, record: &Record) -> bool {
        record.is_latest(self.owner) && record.wants(self.owner.replica) && !self.leaving
    }

    fn is_fit(&self, local: &mut Local, record: &Record) -> bool {
        self.is_welcome(record) && !local.is_due(self.progressed_at + MEMBER_PATIENCE)
    }
}

/// Whether a member is known to run on another machine than `node`, so that one power cut does not take both.
fn is_elsewhere(record: &Record, member: Identity, node: &str) -> bool {
    let run = record.announcement(member.replica).filter(|run| run.identity == member);
    !node.is_empty() && run.is_some_and(|run| !run.node.is_empty() && run.node != node)
}
