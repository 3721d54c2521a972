//! Turns one connection's frames into handler calls, and their results into responses.

use std::time::{Duration, Instant};

use bytes::{Buf, Bytes, BytesMut};
use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use gantry_protocol::code::response;
use gantry_protocol::{Command, Frame, FrameError, HeaderLimit, Language, next_frame, next_request};

use super::itinerary::Itinerary;
use super::load::Room;
use super::output::Output;
use super::relay::Relay;
use super::ticket::{Kind, Ticket};
use crate::handlers::send::{self, Receipts, Sent};
use crate::handlers::{self, Context};
use crate::limits::Share;
use crate::node::Master;
use crate::refusal::{Answer, Refusal};

/// Sends that came together are appended in one write, up to about this much.
const MAX_SENDS_BYTES: usize = 1 << 20;
const USUAL_BURST: usize = 512;
/// Answers are written once they are this large, so that the client works on them while the next are made.
const EARLY_WRITE_BYTES: usize = 48 << 10;
/// An overloaded broker still takes requests up to this size, other than sends.
const SMALL_REQUEST_BYTES: usize = 64 << 10;

pub enum Finished {
    Request(Ticket, Answer),
    /// Pulls have a limit of their own, since they are meant to wait.
    Pull(Ticket, Answer, Share),
    Sends(Vec<Ticket>, Receipts, Result<i32, Refusal>),
}

pub struct Dispatcher {
    pub(super) context: Context,
    pub output: Output,
    /// Requests that this replica is working on.
    pub open: FuturesUnordered<BoxFuture<'static, Finished>>,
    pub(super) open_pulls: usize,
    /// Without those of pulls.
    pub(super) open_bytes: usize,
    /// Whole frames that have not been started.
    pub(super) backlog: Bytes,
    header_limit: HeaderLimit,
    pub(super) room: Room,
    pub(super) unanswered: Share,
    pub had_heartbeat: bool,
    was_served: bool,

    pub itinerary: Itinerary,
    pub relay: Option<Relay>,
    pub(super) redial_pause: Duration,
    pub(super) last_heartbeat: Option<Bytes>,
}

impl Dispatcher {
    pub fn new(context: Context) -> Self {
        Self {
            unanswered: Share::empty(&context.node.limits.unanswered),
            header_limit: HeaderLimit::default(),
            room: Room::AMPLE,
            context,
            output: Output::default(),
            open: FuturesUnordered::new(),
            open_pulls: 0,
            open_bytes: 0,
            backlog: Bytes::new(),
            had_heartbeat: false,
            was_served: false,
            itinerary: Itinerary::default(),
            relay: None,
            redial_pause: Duration::ZERO,
            last_heartbeat: None,
        }
    }

    pub fn is_idle(&self) -> bool {
        self.open.is_empty()
            && self.output.is_empty()
            && self.backlog.is_empty()
            && self.itinerary.len() == 0
            && self.relay.is_none()
    }

    /// Whether frames that were taken from the input still wait for room.
    pub fn has_backlog(&self) -> bool {
        !self.backlog.is_empty()
    }

    /// Takes whole frames from the front of `input`, and starts as many as there is room for.
    pub fn dispatch(&mut self, input: &mut BytesMut, now: Instant) -> Result<(), FrameError> {
        if self.backlog.is_empty() {
            loop {
                let (skipped, refusal) = self.header_limit.skip(input)?;
                input.advance(skipped);
                let Some(refusal) = refusal else { break };
                self.output.respond(refusal.opaque, refusal);
            }
            let mut len = next_request(input)?.map_or(0, <[u8]>::len);
            // Garbage after a sound frame is reported once it is at the front.
            while (1..MAX_SENDS_BYTES).contains(&len)
                && let Ok(Some(frame)) = next_request(&input[len..])
            {
                len += frame.len();
            }
            if len == 0 {
                return Ok(());
            }
            self.backlog = input.split_to(len).freeze();
        }
        let frames = std::mem::take(&mut self.backlog);
        self.backlog = self.dispatch_frames(&frames, now)?;
        Ok(())
    }

    pub fn complete(&mut self, finished: Finished) {
        match finished {
            Finished::Request(ticket, answer) => {
                self.open_bytes -= ticket.frame.len();
                self.answer(ticket, answer);
            }
            Finished::Pull(ticket, answer, share) => {
                self.open_pulls -= 1;
                drop(share);
                self.answer(ticket, answer);
            }
            Finished::Sends(tickets, receipts, result) => {
                self.open_bytes -= tickets.iter().map(|ticket| ticket.frame.len()).sum::<usize>();
                match result {
                    Ok(code) => receipts.write(&self.context.node, code, &mut self.output.buffer),
                    Err(refusal) => tickets.into_iter().for_each(|ticket| self.answer(ticket, Err(refusal.clone()))),
                }
            }
        }
    }

    /// Lets the open requests run to their end, for a client that can no longer be answered.
    pub async fn finish_unheard(&mut self) {
        (self.relay, self.output, self.backlog) = Default::default();
        while let Some(finished) = self.open.next().await {
            self.complete(finished);
            self.output = Output::default();
        }
    }

    /// Returns the frames that it has not started.
    fn dispatch_frames(&mut self, bytes: &Bytes, now: Instant) -> Result<Bytes, FrameError> {
        let (mut rest, mut sends, mut used) = (&bytes[..], Vec::new(), false);
        // New requests must not overtake those that wait.
        let serves = !self.itinerary.has_waiting() && self.context.node.master() == Master::Here;
        let (is_overloaded, enough) = (self.is_overloaded(), self.output.len() + EARLY_WRITE_BYTES);
        let result = loop {
            let goes_on = self.has_room() && self.output.len() < enough;
            let Some(raw) = next_frame(rest)?.filter(|_| goes_on) else { break Ok(bytes.slice_ref(rest)) };
            rest = &rest[raw.len()..];
            // Most are sends, so each is parsed where a send would stay.
            let (_, frame) = sends.push_mut((raw, Frame::default()));
            let parsed = frame.fill(raw);
            let is_served = serves && parsed.is_ok() && !frame.is_response();
            if is_served && !std::mem::replace(&mut self.was_served, true) && frame.language == Language::GO {
                handlers::members::wake_if_stranded(&self.context);
            }
            if is_served && !is_overloaded && send::is_send(frame.code) {
                if sends.len() == 1 {
                    sends.reserve((rest.len() / raw.len()).min(USUAL_BURST));
                }
                used = true;
                continue;
            }
            let frame = sends.pop().unwrap_or_default().1;
            if let Err(error) = parsed {
                break Err(error);
            }
            if frame.is_response() {
                match &mut self.relay {
                    Some(relay) => relay.output.push(bytes.slice_ref(raw)),
                    None => self.context.node.calls.answered(frame.into()),
                }
                continue;
            }
            if is_overloaded && (send::is_send(frame.code) || raw.len() > SMALL_REQUEST_BYTES) {
                let ticket = Ticket::new(bytes, raw, &frame, now);
                let refusal = self.overload_refusal(&ticket);
                self.answer(ticket, Err(refusal));
                continue;
            }
            let kind = Kind::of(frame.code);
            used |= !matches!(kind, Kind::Local | Kind::Presence);
            self.start_sends(bytes, &sends, now);
            sends.clear();
            let ticket = Ticket::new(bytes, raw, &frame, now);
            if kind == Kind::Presence {
                self.had_heartbeat = true;
                self.note_presence(&ticket);
            }
            let is_slave_read = || kind == Kind::Pull && handlers::steering::is_slave_read(&self.context.node, &frame);
            if serves || kind == Kind::Local || is_slave_read() {
                self.start_request(ticket, frame)
            } else {
                self.hold(ticket)
            }
        };
        self.start_sends(bytes, &sends, now);
        if used {
            self.context.session.used(now);
        }
        result
    }

    /// Handles a request on this replica.
    pub(super) fn handle(&mut self, ticket: Ticket) {
        let bytes = ticket.frame.clone();
        match Frame::parse(&bytes) {
            Ok(frame) if send::is_send(frame.code) => self.start_sends(&bytes, &[(&bytes[..], frame)], ticket.arrived),
            Ok(frame) => self.start_request(ticket, frame),
            Err(error) => self.answer(ticket, Err(Refusal::invalid(error))),
        }
    }

    fn start_request(&mut self, ticket: Ticket, frame: Frame<'_>) {
        let body = ticket.frame.slice(ticket.frame.len() - frame.body.len()..);
        let request = Command::from(Frame { body: &[], ..frame }).with_body(body);
        self.start(ticket, handlers::handle(self.context.clone(), request));
    }

    /// Polls at once, so that requests take effect in the order in which they came.
    fn start(&mut self, ticket: Ticket, mut work: BoxFuture<'static, Answer>) {
        match work.as_mut().now_or_never() {
            Some(answer) => self.answer(ticket, answer),
            None if matches!(ticket.kind(), Kind::Pull | Kind::Pop) => match self.room_for_pull(&ticket) {
                Ok(share) => {
                    self.open_pulls += 1;
                    self.open.push(work.map(|answer| Finished::Pull(ticket, answer, share)).boxed());
                }
                Err(refusal) => self.answer(ticket, Err(refusal)),
            },
            None => {
                self.open_bytes += ticket.frame.len();
                self.open.push(work.map(|answer| Finished::Request(ticket, answer)).boxed());
            }
        }
    }

    fn start_sends(&mut self, bytes: &Bytes, sends: &[(&[u8], Frame<'_>)], arrived: Instant) {
        if sends.is_empty() {
            return;
        }
        let ticket = |index: usize| Ticket::new(bytes, sends[index].0, &sends[index].1, arrived);
        let Sent { stored, turned_away } = send::store(&self.context, sends.iter().map(|(_, frame)| frame));
        if let Some(receipts) = stored {
            if let Some(code) = receipts.code_now() {
                receipts.write(&self.context.node, code, &mut self.output.buffer);
            } else {
                let tickets: Vec<_> = receipts.requests().map(ticket).collect();
                self.open_bytes += tickets.iter().map(|ticket| ticket.frame.len()).sum::<usize>();
                let waiting = self.context.node.stats.sends.enter(tickets.len());
                self.open.push(Box::pin(async move {
                    let _waiting = waiting;
                    let result = receipts.code().await;
                    Finished::Sends(tickets, receipts, result)
                }));
            }
        }
        for (index, obstacle) in turned_away {
            self.start(ticket(index), obstacle.resolve(self.context.clone()).boxed());
        }
    }

    fn answer(&mut self, ticket: Ticket, answer: Answer) {
        let response = match answer {
            Ok(response) => response,
            Err(Refusal::Error(code, remark)) => Command::response(code).with_remark(remark),
            Err(Refusal::NotMaster) if !self.context.node.is_elected() => unavailable("this broker is not the master"),
            Err(Refusal::NotMaster) if Instant::now() < ticket.deadline() => return self.itinerary.wait(ticket),
            Err(Refusal::NotMaster) if ticket.mistakes_errors_for_success() => return,
            Err(Refusal::NotMaster) => unavailable("this replica set has no master at the moment; try again"),
            Err(Refusal::Again) => return self.handle(ticket),
            Err(Refusal::Silence) => return,
        };
        if !ticket.oneway {
            self.output.respond(ticket.opaque, response);
        }
    }
}

fn unavailable(remark: &str) -> Command {
    Command::response(response::SERVICE_NOT_AVAILABLE).with_remark(remark)
}
