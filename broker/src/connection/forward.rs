//! The half of a connection's dispatcher that works while this replica is not the master: it holds and relays.

use std::io;
use std::time::{Duration, Instant};

use bytes::Bytes;
use gantry_protocol::Frame;
use gantry_protocol::code::request;

use super::dispatch::Dispatcher;
use super::itinerary::Reach;
use super::relay::{Event, Relay};
use super::ticket::{Kind, Ticket};
use crate::handlers;
use crate::node::Master;

const REDIAL_PAUSE: Duration = Duration::from_millis(50);

impl Dispatcher {
    /// Takes a request that this replica should not answer yet, or not at all.
    pub(super) fn hold(&mut self, ticket: Ticket) {
        if ticket.kind() == Kind::Presence {
            self.handle(Ticket { oneway: true, ..ticket.clone() });
        }
        self.itinerary.wait(ticket);
    }

    /// Remembers who the client is, for the next master that this connection is relayed to.
    pub(super) fn note_presence(&mut self, ticket: &Ticket) {
        self.last_heartbeat = (ticket.code == request::HEART_BEAT).then(|| ticket.frame.clone());
    }

    /// Sends every waiting request on its way that can go. To be called whenever the master may have changed.
    pub fn reroute(&mut self) {
        let (node, session) = (self.context.node.clone(), self.context.session.clone());
        let master = node.master();
        if self.relay.as_ref().is_some_and(|relay| !matches!(&master, Master::At(address) if *address == relay.address))
        {
            self.drop_relay();
            self.redial_pause = Duration::ZERO;
        }
        let now = Instant::now();
        let reach = match master {
            Master::Here => Reach::Here,
            Master::Unknown => Reach::Nobody { since: node.master_changes.borrow().unwrap_or(now) },
            // One hop only. The replica that relays to this one repeats what it gets no answer to.
            Master::At(_) if session.origin.relayed => {
                self.itinerary = Default::default();
                return session.closing.cancel();
            }
            Master::At(_) if self.relay.as_ref().is_some_and(Relay::is_open) => Reach::Relay,
            Master::At(address) => {
                if self.relay.is_none() && self.itinerary.has_waiting() {
                    self.relay = Some(Relay::dial(node.replica.clone(), address, session.origin, self.redial_pause));
                }
                Reach::Dialing
            }
        };
        let departures = self.itinerary.depart(reach, now);
        if let Some(relay) = &mut self.relay {
            node.metrics.relayed(departures.to_master.len());
            departures.to_master.into_iter().for_each(|ticket| relay.output.push(ticket.frame));
        }
        departures.to_self.into_iter().for_each(|ticket| self.handle(ticket));
    }

    pub fn relay_event(&mut self, event: io::Result<Event>) {
        match event {
            Ok(Event::Frame(frame)) => {
                self.pass_back(frame);
                while self.can_answer()
                    && let Some(frame) = self.relay.as_mut().and_then(Relay::arrived_frame)
                {
                    self.pass_back(frame);
                }
            }
            // Few clients send a heartbeat on a new connection. Its response is tracked by nobody, and so dropped.
            Ok(Event::Opened) => {
                if let (Some(relay), Some(heartbeat)) = (&mut self.relay, &self.last_heartbeat) {
                    relay.output.push(heartbeat.clone());
                }
            }
            Ok(Event::Wrote) => {}
            Err(error) => {
                tracing::debug!(client = %self.context.session.origin.address, %error, "a relay to the master ended");
                self.drop_relay();
                self.redial_pause = REDIAL_PAUSE;
            }
        }
    }

    fn drop_relay(&mut self) {
        let Some(mut relay) = self.relay.take() else { return };
        while self.can_answer()
            && let Some(frame) = relay.arrived_frame()
        {
            self.pass_back(frame);
        }
        for pull in self.itinerary.relay_lost() {
            if pull.kind() == Kind::Pop {
                self.output.respond(pull.opaque, handlers::pop::nothing_yet(pull.code));
            } else if let Ok(frame) = Frame::parse(&pull.frame) {
                self.output.respond(pull.opaque, handlers::pull::nothing_yet(&self.context.node, &frame.fields));
            }
        }
    }

    fn pass_back(&mut self, bytes: Bytes) {
        if Frame::parse(&bytes).is_ok_and(|frame| !frame.is_response() || self.itinerary.answered(frame.opaque)) {
            self.output.push(bytes);
        }
    }
}
