//! The part of a connection's dispatcher that keeps its memory within bounds.

use gantry_protocol::code::response;

use super::dispatch::Dispatcher;
use super::ticket::{Kind, Ticket};
use crate::limits::{PULL_BYTES, Share};
use crate::refusal::Refusal;

pub const MAX_OPEN_REQUESTS: usize = 16_384;
/// What an open request holds beside its own bytes: its future, and the rest of the buffer that it was read into.
const REQUEST_OVERHEAD: usize = 4 << 10;
/// A heartbeat is kept for the next master. One of an ordinary size is part of a connection's own cost.
const ORDINARY_HEARTBEAT_BYTES: usize = 32 << 10;

/// Beyond either of these, a connection reads no more until some of it is done.
#[derive(Clone, Copy)]
pub struct Room {
    output_bytes: usize,
    open_bytes: usize,
}

impl Room {
    pub const AMPLE: Self = Self { output_bytes: 1 << 20, open_bytes: 32 << 20 };
    const TIGHT: Self = Self { output_bytes: 4 << 10, open_bytes: 256 << 10 };
}

impl Dispatcher {
    /// Open requests make progress only while their responses have somewhere to go.
    pub fn can_answer(&self) -> bool {
        self.output.len() < self.room.output_bytes
    }

    pub fn has_room(&self) -> bool {
        self.can_answer()
            && self.open.len() + self.itinerary.len() < MAX_OPEN_REQUESTS
            && self.open_bytes + self.itinerary.bytes() < self.room.open_bytes
            && self.relay.as_ref().is_none_or(|relay| relay.output.len() < self.room.output_bytes)
    }

    /// Books what waits for this broker, and returns how many bytes wait for the client.
    pub fn settle_accounts(&mut self, unstarted_bytes: usize) -> usize {
        let node = &self.context.node;
        self.room = if node.limits.is_tight() { Room::TIGHT } else { Room::AMPLE };
        let relayed = self.relay.as_ref().map_or(0, |relay| relay.input.memory() + relay.output.memory());
        let overhead = (self.open.len() - self.open_pulls) * REQUEST_OVERHEAD;
        let waiting = self.itinerary.bytes() + self.backlog.len() + unstarted_bytes;
        let unanswered = self.open_bytes + overhead + relayed + waiting;
        let heartbeat = self.last_heartbeat.as_ref().map_or(0, |it| it.len().saturating_sub(ORDINARY_HEARTBEAT_BYTES));
        let stalled = self.output.memory() + heartbeat;
        if self.can_answer() {
            self.unanswered.set(unanswered);
            return stalled;
        }
        // None of it ends until the client reads, so it must not count against the others.
        self.unanswered.set(0);
        stalled + unanswered + self.context.session.disk_reads_under_way() * node.live().config.max_pull_bytes
    }

    /// Whether sends, and other large requests, must be refused for now.
    pub(super) fn is_overloaded(&self) -> bool {
        let unanswered = &self.context.node.limits.unanswered;
        unanswered.used() >= unanswered.limit() && !self.context.session.origin.is_member
    }

    pub(super) fn overload_refusal(&self, ticket: &Ticket) -> Refusal {
        let unanswered = &self.context.node.limits.unanswered;
        unanswered.note_refusal();
        if ticket.mistakes_errors_for_success() {
            return Refusal::Silence;
        }
        let limit = unanswered.limit();
        let remark = format!("this broker has {limit} bytes of requests open (half of maxBufferedBytes); try again");
        Refusal::new(response::SERVICE_NOT_AVAILABLE, remark)
    }

    pub(super) fn room_for_pull(&self, ticket: &Ticket) -> Result<Share, Refusal> {
        let pulls = &self.context.node.limits.held_pulls;
        // A pop may have taken messages by now, so it must not be dropped. It asks for room itself before it waits.
        if ticket.kind() == Kind::Pop {
            return Ok(Share::empty(pulls));
        }
        pulls.take(1 + ticket.frame.len() / PULL_BYTES).ok_or_else(|| {
            pulls.note_refusal();
            let limit = pulls.limit();
            Refusal::new(
                response::SYSTEM_BUSY,
                format_args!("this broker holds {limit} pulls (maxHeldPulls); try again"),
            )
        })
    }
}
