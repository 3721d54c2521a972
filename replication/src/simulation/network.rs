//! Connections as TCP gives them: in order, late at times, and ended by a reset or by silence.

use std::time::Instant;

use super::disk::offset_of;
use super::host::Input;
use super::world::{Block, Event, MILLI, SECOND, World};
use crate::{LinkId, Message, Peer};

#[derive(Debug)]
pub enum Packet {
    Greeting(Peer),
    Welcome(Peer),
    Message(Message),
    Closed,
}

/// The dialler's end is the first.
pub struct Connection {
    ends: [End; 2],
}

struct End {
    host: usize,
    process: u64,
    /// `None` before the handshake, and once this end is closed.
    link: Option<LinkId>,
    last_arrival: Instant,
}

impl World {
    pub fn dial(&mut self, host: usize, link: LinkId, target: usize) {
        let is_cut = [Block::Route(host, target), Block::Route(target, host)].iter().any(|it| self.blocks.contains(it));
        if is_cut || !self.hosts[target].has_power {
            return self.tell(host, self.now + SECOND, None, Input::DialFailed { link, refused: false });
        }
        let (Some(dialler), Some(listener)) = (&self.hosts[host].process, &self.hosts[target].process) else {
            return self.tell(host, self.now + MILLI, None, Input::DialFailed { link, refused: true });
        };
        let end = |host, process, link| End { host, process, link, last_arrival: self.now };
        let greeting = Packet::Greeting(dialler.machine.as_peer());
        self.connections.push(Connection { ends: [end(host, dialler.id, Some(link)), end(target, listener.id, None)] });
        self.send_from(self.connections.len() - 1, 0, greeting);
    }

    pub fn transmit(&mut self, host: usize, link: LinkId, packet: Packet) {
        if let Some((connection, side)) =
            self.open_ends(host).into_iter().find(|&(at, side)| self.connections[at].ends[side].link == Some(link))
        {
            self.send_from(connection, side, packet);
        }
    }

    fn open_ends(&self, host: usize) -> Vec<(usize, usize)> {
        let process = self.hosts[host].process.as_ref().map(|process| process.id);
        let mut found = Vec::new();
        for (at, connection) in self.connections.iter().enumerate() {
            let side = usize::from(connection.ends[1].host == host);
            if connection.ends[side].link.is_some() && Some(connection.ends[side].process) == process {
                found.push((at, side));
            }
        }
        found
    }

    /// What the kernel does for a process that has ended.
    pub fn close_sockets(&mut self, host: usize) {
        for (connection, side) in self.open_ends(host) {
            self.send_from(connection, side, Packet::Closed);
        }
    }

    /// Tells both ends of each of a host's connections that it has broken.
    pub fn reset_connections(&mut self, host: usize) {
        for (connection, side) in self.open_ends(host) {
            let closed = Input::Packet { connection, packet: Packet::Closed };
            self.tell(host, self.now, None, closed);
            self.queue_for(connection, 1 - side, Packet::Closed);
        }
    }

    fn send_from(&mut self, connection: usize, side: usize, packet: Packet) {
        if matches!(packet, Packet::Closed) {
            self.connections[connection].ends[side].link = None;
        }
        self.queue_for(connection, 1 - side, packet);
    }

    fn queue_for(&mut self, connection: usize, side: usize, packet: Packet) {
        let arrival = self.soon(2 * MILLI);
        let from = self.connections[connection].ends[1 - side].host;
        let end = &mut self.connections[connection].ends[side];
        end.last_arrival = end.last_arrival.max(arrival);
        let (at, host, process) = (end.last_arrival, end.host, end.process);
        let input = Input::Packet { connection, packet };
        self.schedule(at, Event::Input { host, process, via: Some(Block::Route(from, host)), input });
    }

    pub fn receive(&mut self, host: usize, connection: usize, packet: Packet) {
        let side = usize::from(self.connections[connection].ends[1].host == host);
        match (packet, self.connections[connection].ends[side].link) {
            (Packet::Greeting(peer), _) => self.accept(host, connection, peer),
            (_, None) => {}
            (Packet::Welcome(peer), Some(link)) => {
                self.step(host, |machine, now| machine.handle_connected(now, link, &peer))
            }
            (Packet::Message(message), Some(link)) => {
                self.step(host, |machine, now| machine.handle_message(now, link, message))
            }
            (Packet::Closed, Some(link)) => {
                self.connections[connection].ends[side].link = None;
                self.step(host, |machine, now| machine.handle_closed(now, link, false));
            }
        }
    }

    fn accept(&mut self, host: usize, connection: usize, peer: Peer) {
        let start = offset_of(self.hosts[host].disk.start);
        let Some(process) = &mut self.hosts[host].process else { return };
        process.machine.handle_retention(start);
        let (accepted, me) = (process.machine.handle_accepted(self.now, peer), process.machine.as_peer());
        self.connections[connection].ends[1].link = accepted.clone().ok();
        self.send_from(connection, 1, Packet::Welcome(me));
        if accepted.is_err() {
            self.send_from(connection, 1, Packet::Closed);
        }
        self.drive(host);
    }
}
