//! Turns one connection's frames into handler calls, and their results into responses.

use std::sync::Arc;

use bytes::{Bytes, BytesMut};
use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use gantry_protocol::code::{request, response};
use gantry_protocol::{Command, Frame, FrameError, next_frame};

use super::Session;
use super::output::Output;
use crate::handlers::send::{self, Receipts, Sent};
use crate::handlers::{self, Context};
use crate::node::Node;
use crate::refusal::{Answer, Refusal};

/// Beyond any of these, the connection reads no more until some of it is done.
const MAX_OUTPUT_BYTES: usize = 1 << 20;
const MAX_OPEN_REQUESTS: usize = 16_384;
const MAX_OPEN_BYTES: usize = 32 << 20;
/// Sends that came together are appended in one write, up to about this much.
const MAX_SENDS_BYTES: usize = 1 << 20;

/// A request's own bytes, kept while it is open so that it can be handled again.
#[derive(Clone)]
struct Ticket {
    frame: Bytes,
    opaque: i32,
    oneway: bool,
}

impl Ticket {
    fn new(bytes: Bytes, frame: &Frame<'_>) -> Self {
        Self { frame: bytes, opaque: frame.opaque, oneway: frame.is_oneway() }
    }
}

pub struct Finished(Outcome);

enum Outcome {
    Request(Ticket, Answer),
    Sends(Vec<Ticket>, Receipts, Result<i32, Refusal>),
}

pub struct Dispatcher {
    context: Context,
    pub output: Output,
    pub open: FuturesUnordered<BoxFuture<'static, Finished>>,
    open_bytes: usize,
    /// Whole frames that have not been started.
    backlog: Bytes,
    had_heartbeat: bool,
}

impl Dispatcher {
    pub fn new(node: Arc<Node>, session: Arc<Session>) -> Self {
        let context = Context { node, session };
        Self {
            context,
            output: Output::default(),
            open: FuturesUnordered::new(),
            open_bytes: 0,
            backlog: Bytes::new(),
            had_heartbeat: false,
        }
    }

    /// Open requests make progress only while their responses have somewhere to go.
    pub fn can_answer(&self) -> bool {
        self.output.len() < MAX_OUTPUT_BYTES
    }

    pub fn has_room(&self) -> bool {
        self.can_answer() && self.open.len() < MAX_OPEN_REQUESTS && self.open_bytes < MAX_OPEN_BYTES
    }

    pub fn is_idle(&self) -> bool {
        self.open.is_empty() && self.output.is_empty() && self.backlog.is_empty()
    }

    pub fn had_heartbeat(&self) -> bool {
        self.had_heartbeat
    }

    /// Whether frames that were taken from the input still wait for room.
    pub fn has_backlog(&self) -> bool {
        !self.backlog.is_empty()
    }

    /// Takes whole frames from the front of `input`, and starts as many as there is room for.
    pub fn dispatch(&mut self, input: &mut BytesMut) -> Result<(), FrameError> {
        if self.backlog.is_empty() {
            let mut len = next_frame(input)?.map_or(0, <[u8]>::len);
            // Garbage after a sound frame is reported once it is at the front.
            while (1..MAX_SENDS_BYTES).contains(&len)
                && let Ok(Some(frame)) = next_frame(&input[len..])
            {
                len += frame.len();
            }
            if len == 0 {
                return Ok(());
            }
            self.backlog = input.split_to(len).freeze();
        }
        let frames = std::mem::take(&mut self.backlog);
        self.backlog = self.dispatch_frames(frames)?;
        Ok(())
    }

    pub fn complete(&mut self, Finished(outcome): Finished) {
        match outcome {
            Outcome::Request(ticket, answer) => {
                self.open_bytes -= ticket.frame.len();
                self.answer(ticket, answer);
            }
            Outcome::Sends(tickets, receipts, result) => {
                self.open_bytes -= tickets.iter().map(|ticket| ticket.frame.len()).sum::<usize>();
                match result {
                    Ok(code) => receipts.write(code, &mut self.output.buffer),
                    Err(refusal) => tickets.into_iter().for_each(|ticket| self.answer(ticket, Err(refusal.clone()))),
                }
            }
        }
    }

    /// Lets the open requests run to their end, for a client that can no longer be answered.
    pub async fn finish_unheard(&mut self) {
        while let Some(finished) = self.open.next().await {
            self.complete(finished);
            self.output = Output::default();
        }
    }

    /// Returns the frames for which there was no room.
    fn dispatch_frames(&mut self, bytes: Bytes) -> Result<Bytes, FrameError> {
        let (mut rest, mut sends) = (&bytes[..], Vec::new());
        let result = loop {
            let Some(raw) = next_frame(rest)?.filter(|_| self.has_room()) else { break Ok(bytes.slice_ref(rest)) };
            rest = &rest[raw.len()..];
            match Frame::parse(raw) {
                Ok(frame) if frame.is_response() => {}
                Ok(frame) if send::is_send(frame.code) => sends.push((raw, frame)),
                Ok(frame) => {
                    self.start_sends(&bytes, &std::mem::take(&mut sends));
                    // A copy, or a held pull would keep a whole read buffer alive.
                    self.start_request(Ticket::new(Bytes::copy_from_slice(raw), &frame), frame);
                }
                Err(error) => break Err(error),
            }
        };
        self.start_sends(&bytes, &sends);
        result
    }

    fn start_request(&mut self, ticket: Ticket, frame: Frame<'_>) {
        self.had_heartbeat |= frame.code == request::HEART_BEAT;
        let body = ticket.frame.slice(ticket.frame.len() - frame.body.len()..);
        let request = Command::from(Frame { body: &[], ..frame }).with_body(body);
        self.start(ticket, handlers::handle(self.context.clone(), request));
    }

    fn start(&mut self, ticket: Ticket, work: impl Future<Output = Answer> + Send + 'static) {
        self.open_bytes += ticket.frame.len();
        self.run(work.map(|answer| Finished(Outcome::Request(ticket, answer))).boxed());
    }

    /// Polls at once, so that requests take effect in the order in which they came.
    fn run(&mut self, mut work: BoxFuture<'static, Finished>) {
        match work.as_mut().now_or_never() {
            Some(finished) => self.complete(finished),
            None => self.open.push(work),
        }
    }

    fn start_sends(&mut self, bytes: &Bytes, sends: &[(&[u8], Frame<'_>)]) {
        if sends.is_empty() {
            return;
        }
        let ticket = |index: usize| Ticket::new(bytes.slice_ref(sends[index].0), &sends[index].1);
        let Sent { stored, turned_away } = send::store(&self.context, sends.iter().map(|(_, frame)| frame));
        if let Some(receipts) = stored {
            if let Some(code) = receipts.code_now() {
                receipts.write(code, &mut self.output.buffer);
            } else {
                let tickets: Vec<_> = receipts.requests().map(ticket).collect();
                self.open_bytes += tickets.iter().map(|ticket| ticket.frame.len()).sum::<usize>();
                self.open.push(Box::pin(async move {
                    let result = receipts.code().await;
                    Finished(Outcome::Sends(tickets, receipts, result))
                }));
            }
        }
        for (index, obstacle) in turned_away {
            self.start(ticket(index), obstacle.resolve(self.context.clone()));
        }
    }

    fn answer(&mut self, ticket: Ticket, answer: Answer) {
        let response = match answer {
            Ok(response) => response,
            Err(Refusal::Error(code, remark)) => Command::response(code).with_remark(remark),
            Err(Refusal::NotMaster) => {
                Command::response(response::SERVICE_NOT_AVAILABLE).with_remark("this broker is not the master")
            }
            Err(Refusal::Again) => return self.handle_again(ticket),
            Err(Refusal::Silence) => return,
        };
        if !ticket.oneway {
            self.output.respond(ticket.opaque, response);
        }
    }

    fn handle_again(&mut self, ticket: Ticket) {
        let bytes = ticket.frame.clone();
        match Frame::parse(&bytes) {
            Ok(frame) if send::is_send(frame.code) => self.start_sends(&bytes, &[(&bytes[..], frame)]),
            Ok(frame) => self.start_request(ticket, frame),
            Err(error) => self.answer(ticket, Err(Refusal::invalid(error))),
        }
    }
}
