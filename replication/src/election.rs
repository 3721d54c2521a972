//! One run's view of the record, and the swaps that it makes (rules 1, 3, 5, 8 and 12).

use std::time::{Duration, Instant};

use gantry_protocol::LogOffset;

use crate::local::Local;
use crate::safeguard::Safeguard;
use crate::settings::SWAP_RESEND_INTERVAL;
use crate::{Action, Announcement, ForcedPromotion, Identity, Leadership, Order, Record};

/// A swap that stays open this long means that the API is out of reach.
const API_PATIENCE: Duration = Duration::from_secs(3);

pub(crate) struct Election {
    /// The newest record that this run has seen.
    pub record: Record,
    /// A record has shown this run as its replica's latest.
    was_announced: bool,
    swap: Option<Swap>,
}

/// A swap that is open: it may have been applied, or may be later, until a newer record is seen.
struct Swap {
    asked: Record,
    /// It is sent only once the log is synced up to here.
    after_sync: LogOffset,
    opened_at: Instant,
    resend_at: Instant,
}

impl Election {
    pub fn new(local: &mut Local, record: Record) -> Self {
        local.see_epoch(record.epoch);
        Self { record, was_announced: false, swap: None }
    }

    pub fn handle_record(&mut self, local: &mut Local, record: Record) {
        if record.lease_uid != self.record.lease_uid || record.seq <= self.record.seq {
            return;
        }
        local.see_epoch(record.epoch);
        self.record = record;
        self.swap = None;
        self.was_announced |= self.shows_run(local);
    }

    fn shows_run(&self, local: &Local) -> bool {
        self.record.announcement(local.settings.replica).is_some_and(|latest| latest.identity.run == local.run)
    }

    /// Another process has announced itself as this replica, after this one did.
    pub fn is_superseded(&self, local: &Local) -> bool {
        self.was_announced && !self.shows_run(local)
    }

    /// The records to obey: the one seen, and the one asked for (rule 3).
    pub fn binding_records(&self) -> impl Iterator<Item = &Record> {
        let asked = self.swap.as_ref().filter(|_| Safeguard::MasterObeysBothRecords.is_on()).map(|swap| &swap.asked);
        std::iter::once(&self.record).chain(asked)
    }

    pub fn is_member(&self, identity: Identity) -> bool {
        self.record.in_sync.contains(&identity)
    }

    pub fn is_swapping(&self) -> bool {
        self.swap.is_some()
    }

    pub fn is_claiming(&self) -> bool {
        self.swap.as_ref().is_some_and(|swap| swap.asked.epoch > self.record.epoch)
    }

    pub fn api_is_unreachable(&self, now: Instant) -> bool {
        self.swap.as_ref().is_some_and(|swap| now >= swap.opened_at + API_PATIENCE)
    }

    /// One swap is open at a time, and it speaks of a log that is not about to change.
    pub fn can_swap(&self, local: &Local) -> bool {
        !self.is_swapping() && local.log_is_settled() && !self.is_superseded(local)
    }

    /// Announces a new run or volume, and the end of a seed.
    ///
    /// It also corrects what it said of its log while logs are being compared: by rule 8, or, if this run has
    /// `lost_its_master` and may not claim, by a person who thinks of forcing it.
    pub fn announce(&mut self, local: &Local, lost_its_master: bool) {
        let (identity, log, seeding) = (local.identity(), local.log.rank(), local.log.seeding);
        let log_matters = !self.record.has_surviving_member() || (lost_its_master && !self.is_member(identity));
        let current = self.record.announcement(identity.replica).is_some_and(|latest| {
            latest.identity == identity && latest.seeding == seeding && (latest.log == log || !log_matters)
        });
        if current || !self.can_swap(local) {
            return;
        }
        let (address, node) = (local.settings.address.clone(), local.settings.node.clone());
        let mut asked = self.record.successor();
        asked.runs.retain(|run| run.identity.replica != identity.replica);
        asked.runs.push(Announcement { identity, address, node, log, seeding });
        asked.runs.sort_by_key(|run| run.identity);
        if !self.record.is_latest(identity) {
            asked.drop_lapsed_order();
        }
        self.open(local, asked);
    }

    /// Rule 8. Call it after [`Self::announce`], so that the rank in the record is the log's.
    pub fn may_recover(&self, local: &Local) -> bool {
        let is_best =
            |leadership| matches!(leadership, Leadership::OpenToBest(best) if best.contains(&local.settings.replica));
        !local.log.seeding && is_best(self.record.leadership())
    }

    /// Whether a person has ordered this run to claim (rule 12).
    pub fn is_forced(&self, local: &Local) -> bool {
        !local.log.seeding && self.record.order == Some(Order::Force(local.identity()))
    }

    /// Asks for the next epoch, with these members.
    pub fn claim(&mut self, local: &Local, in_sync: Vec<Identity>) {
        let (epoch, replica) = (local.highest_epoch() + 1, local.settings.replica);
        let mut asked = Record { epoch, master: Some(replica), in_sync, order: None, ..self.record.successor() };
        if self.is_forced(local) {
            let passed_over = self.record.passed_over_by(replica);
            asked.forced = Some(ForcedPromotion { replica, epoch, kept: local.log.rank(), passed_over });
        }
        self.open(local, asked);
    }

    /// Rule 12: whoever knows that the master is alive takes back an order to force.
    pub fn withdraw_force(&mut self, local: &Local) {
        if matches!(self.record.order, Some(Order::Force(_))) && self.can_swap(local) {
            self.open(local, Record { order: None, ..self.record.successor() });
        }
    }

    /// Asks for other members in the same epoch.
    pub fn change_members(&mut self, local: &Local, mut in_sync: Vec<Identity>) {
        in_sync.sort();
        let mut asked = Record { in_sync, ..self.record.successor() };
        asked.drop_lapsed_order();
        self.open(local, asked);
    }

    fn open(&mut self, local: &Local, asked: Record) {
        self.swap = Some(Swap { asked, after_sync: local.log.end, opened_at: local.now, resend_at: local.now });
    }

    /// Rule 3: sync first, then resend until a newer record is seen.
    pub fn send_swap(&mut self, local: &mut Local) {
        let Some(swap) = &mut self.swap else { return };
        if local.log.synced < swap.after_sync.min(local.log.end) && Safeguard::SyncBeforeSwap.is_on() {
            local.want_synced(swap.after_sync);
        } else if (swap.resend_at == swap.opened_at || Safeguard::SwapsAreResent.is_on())
            && local.is_due(swap.resend_at)
        {
            swap.resend_at = local.now + SWAP_RESEND_INTERVAL;
            local.act(Action::Swap(swap.asked.clone()));
        }
    }
}
