//! The master's side of one link: what has been sent to a slave, and what the slave says it has.

use std::time::Instant;

use bytes::Bytes;
use gantry_protocol::LogOffset;

use crate::local::Local;
use crate::settings::{BATCH_BYTES, COMMIT_NOTICE_DELAY, HEARTBEAT_INTERVAL, WINDOW_BYTES};
use crate::{Action, CloseReason, Identity, LinkId, Message, Peer};

pub(crate) struct Feed {
    pub link: LinkId,
    pub peer: Peer,
    pub heard_at: Instant,
    /// The slave is about to stop.
    pub leaving: bool,
    phase: Phase,
    spoke_at: Instant,
}

enum Phase {
    Connected,
    /// The slave waits for an offer, which comes only if this replica leads.
    Asked,
    Offered,
    ReadingSeed,
    Streaming(Stream),
}

pub(crate) struct Stream {
    pub slave: Identity,
    /// The end of the slave's log. It opens the window even while it counts for nothing.
    pub received: LogOffset,
    /// What counts as the slave's copy.
    pub held: LogOffset,
    pub told_committed: LogOffset,
    sent: LogOffset,
    reading: bool,
}

impl Feed {
    pub fn new(link: LinkId, peer: Peer, now: Instant) -> Self {
        Self { link, peer, heard_at: now, leaving: false, phase: Phase::Connected, spoke_at: now }
    }

    pub fn stream(&self) -> Option<&Stream> {
        match &self.phase {
            Phase::Streaming(stream) => Some(stream),
            _ => None,
        }
    }

    pub fn handle_message(&mut self, local: &mut Local, message: Message) -> Result<(), CloseReason> {
        self.heard_at = local.now;
        match (&mut self.phase, message) {
            (Phase::Connected, Message::Follow { highest_epoch }) => {
                local.see_epoch(highest_epoch);
                self.phase = Phase::Asked;
            }
            (Phase::Offered, Message::SeedRequest) => {
                local.act(Action::ReadSeed { link: self.link });
                self.phase = Phase::ReadingSeed;
            }
            (Phase::Offered, Message::Resume { volume, from }) => {
                if from > local.log.end {
                    return Err(CloseReason::Violation("a position beyond the end of the log"));
                }
                let slave = Identity { replica: self.peer.replica, volume, run: self.peer.run };
                let (held, told_committed) = (LogOffset(0), LogOffset(0));
                let stream = Stream { slave, received: from, held, told_committed, sent: from, reading: false };
                self.phase = Phase::Streaming(stream);
            }
            (Phase::Streaming(stream), Message::Ack { end, synced, seeding }) => {
                if end > stream.sent || synced > end {
                    return Err(CloseReason::Violation("an acknowledgement beyond what was sent to it"));
                }
                stream.received = end;
                if !seeding {
                    stream.held = if wants_sync_acks(local) { synced } else { end };
                }
            }
            (Phase::Offered | Phase::ReadingSeed, Message::Busy) => {}
            (_, Message::Leaving) => self.leaving = true,
            _ => return Err(CloseReason::Violation("a message out of turn")),
        }
        Ok(())
    }

    pub fn handle_seed_read(&mut self, local: &mut Local, complete_at: LogOffset, bytes: Bytes) {
        if matches!(self.phase, Phase::ReadingSeed) {
            self.phase = Phase::Offered;
            self.send(local, Message::Seed { complete_at, bytes });
        }
    }

    pub fn handle_entries_read(&mut self, local: &mut Local, bytes: Bytes) {
        let Phase::Streaming(stream) = &mut self.phase else { return };
        let (at, committed) = (stream.sent, local.committed);
        stream.reading = false;
        stream.sent = at + bytes.len() as u64;
        stream.told_committed = committed;
        // The read may have overtaken the news of an append.
        local.log.end = local.log.end.max(stream.sent);
        self.send(local, Message::Entries { at, committed, bytes });
    }

    /// Sends what is due. Only a master whose epoch entry is synced calls this (rule 6).
    pub fn advance(&mut self, local: &mut Local) {
        let mut pause = HEARTBEAT_INTERVAL;
        match &mut self.phase {
            Phase::Connected => return,
            Phase::Asked => {
                self.phase = Phase::Offered;
                let offer = Message::Offer { log: local.log.clone(), sync_acks: wants_sync_acks(local) };
                self.send(local, offer);
            }
            Phase::Offered | Phase::ReadingSeed => {}
            Phase::Streaming(stream) => {
                let has_room = stream.sent.since(stream.received) < WINDOW_BYTES;
                if !stream.reading && stream.sent < local.log.end && has_room {
                    stream.reading = true;
                    local.act(Action::ReadEntries { link: self.link, from: stream.sent, max_bytes: BATCH_BYTES });
                }
                if stream.told_committed < local.committed && !stream.reading {
                    pause = COMMIT_NOTICE_DELAY;
                }
            }
        }
        if local.is_due(self.spoke_at + pause) {
            if let Phase::Streaming(stream) = &mut self.phase {
                stream.told_committed = local.committed;
            }
            self.send(local, Message::Heartbeat { committed: local.committed });
        }
    }

    fn send(&mut self, local: &mut Local, message: Message) {
        self.spoke_at = local.now;
        local.send(self.link, message);
    }
}

/// With fixed roles `SYNC_FLUSH` speaks of a broker's own disk only, as it does in Apache RocketMQ.
fn wants_sync_acks(local: &Local) -> bool {
    local.is_elected() && local.settings.sync_flush
}
