//! The slave's side of one link: match the logs, then copy and acknowledge (rule 7).

use std::collections::VecDeque;
use std::time::Instant;

use bytes::{Buf, Bytes};
use gantry_protocol::{Epoch, EpochStart, LogOffset};

use crate::local::Local;
use crate::log::Preparation;
use crate::settings::WINDOW_BYTES;
use crate::{Action, CloseReason, DiskOutcome, DiskTask, LinkId, LogState, Message, Refusal};

pub(crate) struct Upstream {
    pub link: LinkId,
    pub heard_at: Instant,
    /// The epoch that the master leads, once its offer is accepted.
    pub epoch: Option<Epoch>,
    /// This slave has had everything that the master had committed, at some time on this link.
    pub caught_up: bool,
    phase: Phase,
    sync_acks: bool,
    master_epochs: Vec<EpochStart>,
    master_committed: LogOffset,
    seed_complete_at: LogOffset,
    /// Entries that the disk has not taken yet. The master's window bounds them.
    backlog: VecDeque<Bytes>,
    /// Where the next entries must begin: the end of the log plus the backlog.
    expected: LogOffset,
    acknowledged: Option<Acknowledged>,
    said_leaving: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Dialing,
    AwaitingOffer,
    AwaitingSeed,
    /// The disk is cutting the log, or wiping it for a seed.
    Preparing,
    Streaming,
}

/// What the last acknowledgement said, as far as the master cares.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Acknowledged {
    end: LogOffset,
    synced: Option<LogOffset>,
    seeding: bool,
}

impl Upstream {
    pub fn dial(local: &mut Local, address: &str) -> Self {
        let link = local.new_link();
        local.act(Action::Dial { link, address: address.to_owned() });
        Self {
            link,
            heard_at: local.now,
            epoch: None,
            caught_up: false,
            phase: Phase::Dialing,
            sync_acks: false,
            master_epochs: Vec::new(),
            master_committed: LogOffset(0),
            seed_complete_at: LogOffset(0),
            backlog: VecDeque::new(),
            expected: LogOffset(0),
            acknowledged: None,
            said_leaving: false,
        }
    }

    pub fn is_streaming(&self) -> bool {
        self.phase == Phase::Streaming
    }

    pub fn handle_connected(&mut self, local: &mut Local) {
        self.phase = Phase::AwaitingOffer;
        local.send(self.link, Message::Follow { highest_epoch: local.highest_epoch() });
    }

    pub fn handle_message(&mut self, local: &mut Local, message: Message) -> Result<(), CloseReason> {
        self.heard_at = local.now;
        match (self.phase, message) {
            (Phase::AwaitingOffer, Message::Offer { log, sync_acks }) => {
                self.sync_acks = sync_acks;
                self.consider_offer(local, &log).map_err(CloseReason::Refused)?;
                self.master_epochs = log.epochs;
            }
            (Phase::AwaitingSeed, Message::Seed { complete_at, bytes }) => {
                self.seed_complete_at = complete_at;
                self.prepare(local, DiskTask::BeginSeed(bytes));
            }
            (Phase::AwaitingSeed | Phase::Preparing, Message::Heartbeat { .. }) => local.send(self.link, Message::Busy),
            (Phase::Streaming, Message::Heartbeat { committed }) => {
                self.master_committed = committed;
                self.acknowledged = None;
            }
            (Phase::Streaming, Message::Entries { at, committed, bytes }) => {
                if at != self.expected || at.since(local.log.end) >= WINDOW_BYTES {
                    return Err(CloseReason::Violation("entries out of order or beyond the window"));
                }
                self.master_committed = committed;
                self.expected = at + bytes.len() as u64;
                self.backlog.extend(Some(bytes).filter(|bytes| !bytes.is_empty()));
            }
            _ => return Err(CloseReason::Violation("a message out of turn")),
        }
        Ok(())
    }

    fn consider_offer(&mut self, local: &mut Local, master: &LogState) -> Result<(), Refusal> {
        // An elected master has everything that is committed, on whatever volume. A fixed one has only its role.
        if !local.is_elected() && local.log.is_stranger_to(master) {
            return Err(Refusal::NewVolume);
        }
        let (offered, seen) = (master.last_epoch(), local.highest_epoch());
        if offered < seen {
            return Err(Refusal::OlderEpoch { offered, seen });
        }
        local.see_epoch(offered);
        self.epoch = Some(offered);
        match local.log.preparation_for(master) {
            Preparation::Nothing => self.resume(local),
            Preparation::Cut(to) => self.prepare(local, DiskTask::Cut(to)),
            Preparation::Seed => self.request_seed(local),
        }
        Ok(())
    }

    fn prepare(&mut self, local: &mut Local, task: DiskTask) {
        self.phase = Phase::Preparing;
        local.start_disk_task(task);
    }

    fn request_seed(&mut self, local: &mut Local) {
        self.phase = Phase::AwaitingSeed;
        local.send(self.link, Message::SeedRequest);
    }

    fn resume(&mut self, local: &mut Local) {
        self.phase = Phase::Streaming;
        self.expected = local.log.end;
        local.send(self.link, Message::Resume { volume: local.log.volume, from: local.log.end });
    }

    /// Takes in the end of a cut or of the start of a seed.
    pub fn handle_prepared(&mut self, local: &mut Local, outcome: DiskOutcome) -> Result<(), CloseReason> {
        match outcome {
            DiskOutcome::Done => self.resume(local),
            DiskOutcome::NeedsSeed => self.request_seed(local),
            DiskOutcome::Failed => return Err(CloseReason::DiskFailed),
        }
        Ok(())
    }

    /// Moves what the disk has taken from the backlog to the log, which now reaches `end`.
    pub fn handle_copied_in(&mut self, local: &mut Local, end: LogOffset) {
        let (from, taken) = (local.log.end, end.since(local.log.end));
        let first_new = self.master_epochs.partition_point(|epoch| epoch.offset < from);
        local.log.epochs.extend(self.master_epochs[first_new..].iter().take_while(|epoch| epoch.offset < end));
        local.log.end = end;

        let Some(front) = self.backlog.front_mut() else { return };
        if taken >= front.len() as u64 {
            self.backlog.pop_front();
        } else {
            front.advance(taken as usize);
            local.rest_disk();
        }
    }

    pub fn advance(&mut self, local: &mut Local) {
        if local.stopping && !self.said_leaving && self.phase != Phase::Dialing {
            self.said_leaving = true;
            local.send(self.link, Message::Leaving);
        }
        if !self.is_streaming() {
            return;
        }
        if local.log_is_settled() && local.disk_is_rested() {
            if local.log.seeding && local.log.end >= self.seed_complete_at {
                local.start_disk_task(DiskTask::FinishSeed);
            } else if let Some(bytes) = self.backlog.front() {
                local.act(Action::CopyIn { link: self.link, at: local.log.end, bytes: bytes.clone() });
                return;
            }
        }
        self.acknowledge(local);
        if !local.log.seeding {
            local.commit(self.master_committed.min(local.log.end));
            self.caught_up |= self.master_committed > LogOffset(0) && local.log.end >= self.master_committed;
        }
    }

    fn acknowledge(&mut self, local: &mut Local) {
        let LogState { end, synced, seeding, .. } = local.log;
        if self.sync_acks {
            local.want_synced(end);
        }
        let news = Some(Acknowledged { end, synced: self.sync_acks.then_some(synced), seeding });
        if self.acknowledged != news {
            self.acknowledged = news;
            local.send(self.link, Message::Ack { end, synced, seeding });
        }
    }
}
