//! One connection's requests that wait for a master, or for the master's answer. It decides, and does no I/O.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::ticket::{Kind, Ticket};

/// After this long without a master, no election is about to end, and reads are not held for one.
const HOPELESS: Duration = Duration::from_secs(5);
const KEPT_SLOTS: usize = 16;

/// What can be reached at the moment.
#[derive(Clone, Copy, Debug)]
pub enum Reach {
    /// This replica is the master.
    Here,
    /// A relay to the master is open.
    Relay,
    /// There is a master, but no relay to it yet.
    Dialing,
    Nobody {
        since: Instant,
    },
}

/// What to do with requests that have left the waiting list.
#[derive(Debug, Default)]
pub struct Departures {
    pub to_master: Vec<Ticket>,
    /// To be handled by this replica, as well as it can.
    pub to_self: Vec<Ticket>,
}

#[derive(Default)]
pub struct Itinerary {
    waiting: Vec<Ticket>,
    /// By opaque, with a number that keeps their order.
    relayed: HashMap<i32, (u64, Ticket)>,
    relayed_so_far: u64,
    bytes: usize,
}

impl Itinerary {
    pub fn len(&self) -> usize {
        self.waiting.len() + self.relayed.len()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn has_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    pub fn wait(&mut self, ticket: Ticket) {
        self.bytes += ticket.frame.len();
        self.waiting.push(ticket);
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.waiting.iter().map(Ticket::deadline).min()
    }

    pub fn depart(&mut self, reach: Reach, now: Instant) -> Departures {
        let mut departures = Departures::default();
        for ticket in std::mem::take(&mut self.waiting) {
            self.bytes -= ticket.frame.len();
            match (reach, ticket.kind()) {
                (Reach::Here, _) | (Reach::Nobody { .. }, Kind::Pull | Kind::Presence) => {
                    departures.to_self.push(ticket)
                }
                (Reach::Nobody { since }, Kind::Read) if now >= since + HOPELESS => departures.to_self.push(ticket),
                _ if now >= ticket.deadline() => departures.to_self.push(ticket),
                (Reach::Relay, _) => {
                    self.track(ticket.clone());
                    departures.to_master.push(ticket);
                }
                _ => self.wait(ticket),
            }
        }
        departures
    }

    /// Returns whether the client is waiting for this response.
    pub fn answered(&mut self, opaque: i32) -> bool {
        let Some((_, ticket)) = self.relayed.remove(&opaque) else { return false };
        self.bytes -= ticket.frame.len();
        if self.relayed.is_empty() {
            self.relayed.shrink_to(KEPT_SLOTS);
        }
        true
    }

    /// Puts what the master did not answer back at the front, except the pulls and pops, which are returned.
    ///
    /// Held anew, a pull could outlast its client's patience. Answered as empty, it is simply asked again.
    pub fn relay_lost(&mut self) -> Vec<Ticket> {
        let mut unanswered: Vec<_> = self.relayed.drain().map(|(_, numbered)| numbered).collect();
        unanswered.sort_by_key(|(number, _)| *number);
        let (pulls, others): (Vec<_>, Vec<_>) = unanswered
            .into_iter()
            .map(|(_, ticket)| ticket)
            .partition(|ticket| matches!(ticket.kind(), Kind::Pull | Kind::Pop));
        self.bytes -= pulls.iter().map(|pull| pull.frame.len()).sum::<usize>();
        self.waiting.splice(..0, others);
        pulls
    }

    fn track(&mut self, ticket: Ticket) {
        if !ticket.oneway {
            self.answered(ticket.opaque);
            self.bytes += ticket.frame.len();
            self.relayed_so_far += 1;
            self.relayed.insert(ticket.opaque, (self.relayed_so_far, ticket));
        }
    }
}

#[cfg(test)]
mod tests {
    use gantry_protocol::code::request::{GET_MAX_OFFSET, LOCK_BATCH_MQ, PULL_MESSAGE, SEND_MESSAGE};

    use super::*;

    /// Opaques count from 0.
    fn waiting(codes: &[i32], arrived: Instant) -> Itinerary {
        let mut itinerary = Itinerary::default();
        for (opaque, &code) in (0..).zip(codes) {
            itinerary.wait(Ticket { frame: vec![0; 10].into(), code, opaque, oneway: false, arrived });
        }
        itinerary
    }

    fn opaques(tickets: &[Ticket]) -> Vec<i32> {
        tickets.iter().map(|ticket| ticket.opaque).collect()
    }

    #[test]
    fn during_an_election_each_request_is_held_as_long_as_its_client_can_bear() {
        let start = Instant::now();
        let mut itinerary = waiting(&[SEND_MESSAGE, LOCK_BATCH_MQ, PULL_MESSAGE, GET_MAX_OFFSET], start);
        let given_up = [0, 799, 800, 2499, 2500].map(|millis| {
            opaques(&itinerary.depart(Reach::Nobody { since: start }, start + Duration::from_millis(millis)).to_self)
        });
        assert_eq!(given_up, [vec![2], vec![], vec![1], vec![], vec![0, 3]]);
        assert_eq!((itinerary.len(), itinerary.bytes()), (0, 0));
    }

    #[test]
    fn with_no_master_in_sight_reads_are_served_at_once() {
        let since = Instant::now();
        let mut itinerary = waiting(&[SEND_MESSAGE, GET_MAX_OFFSET], since + HOPELESS);
        assert_eq!(opaques(&itinerary.depart(Reach::Nobody { since }, since + HOPELESS).to_self), [1]);
    }

    #[test]
    fn what_a_lost_master_did_not_answer_goes_to_the_next_in_order_and_once() {
        let now = Instant::now();
        let mut itinerary = waiting(&[SEND_MESSAGE, PULL_MESSAGE, SEND_MESSAGE, SEND_MESSAGE], now);
        assert!(itinerary.depart(Reach::Dialing, now).to_master.is_empty());
        assert_eq!(opaques(&itinerary.depart(Reach::Relay, now).to_master), [0, 1, 2, 3]);
        assert!(itinerary.answered(2) && !itinerary.answered(2));

        itinerary.wait(Ticket { frame: vec![0; 10].into(), code: SEND_MESSAGE, opaque: 4, oneway: true, arrived: now });
        assert_eq!(opaques(&itinerary.relay_lost()), [1]);
        assert_eq!(opaques(&itinerary.depart(Reach::Relay, now).to_master), [0, 3, 4]);
        assert_eq!((itinerary.len(), itinerary.bytes()), (2, 20));
    }
}
