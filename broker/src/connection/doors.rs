//! Where connections come from, and which of them are let in.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::OptionFuture;
use gantry_daemon::Complaints;
use gantry_protocol::code::response;
use gantry_transport::{Accepted, Stream, turn_away};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::input::Input;
use super::session::Origin;
use crate::grpc;
use crate::limits::{Quota, Share};
use crate::node::Node;
use crate::replica::Relayed;

/// Over the limit, this many at a time are told why, or let in if they are the operator or a nameserver.
const MAX_SURPLUS: usize = 64;
const SURPLUS_PATIENCE: Duration = Duration::from_secs(2);

pub struct Doors {
    /// The main port and the VIP port.
    pub listeners: [TcpListener; 2],
    /// It is like the others: each serves both protocols.
    pub grpc: Option<TcpListener>,
    pub relayed: mpsc::Receiver<Relayed>,
}

pub enum Arrival {
    Direct(TcpStream),
    Relayed(Stream),
}

pub enum Guest {
    Remoting(Stream, Input),
    Grpc(Stream),
}

impl Doors {
    pub async fn next(&mut self) -> io::Result<(Arrival, Origin)> {
        let accepted = tokio::select! {
            accepted = self.listeners[0].accept() => accepted,
            accepted = self.listeners[1].accept() => accepted,
            Some(accepted) = OptionFuture::from(self.grpc.as_ref().map(TcpListener::accept)) => accepted,
            Some((stream, client)) = self.relayed.recv() => {
                let connected_at = Instant::now().checked_sub(client.age).unwrap_or_else(Instant::now);
                let origin = Origin { address: client.address, connected_at, relayed: true, is_member: client.is_member };
                return Ok((Arrival::Relayed(stream), origin));
            }
        };
        let (socket, address) = accepted?;
        Ok((
            Arrival::Direct(socket),
            Origin { address, connected_at: Instant::now(), relayed: false, is_member: false },
        ))
    }
}

/// Held for as long as the connection is open.
pub struct Seat {
    is_surplus: bool,
    _share: Share,
}

pub struct Doorman {
    pub node: Arc<Node>,
    surplus: Arc<Quota>,
    complaints: Complaints,
}

impl Doorman {
    pub fn new(node: Arc<Node>) -> Self {
        Self { node, surplus: Quota::new(MAX_SURPLUS), complaints: Complaints::default() }
    }

    /// `None` if there is not even room to say why not.
    pub fn seat(&self) -> Option<Seat> {
        let seat = self.node.limits.connections.take(1).map(|_share| Seat { is_surplus: false, _share });
        let seat = seat.or_else(|| self.surplus.take(1).map(|_share| Seat { is_surplus: true, _share }));
        if seat.is_none() {
            self.note_full();
        }
        seat
    }

    /// Sees to TLS, and finds out who has come. Returns `None` if that is no client to serve.
    pub async fn admit(&self, arrival: Arrival, origin: &mut Origin, seat: &Seat) -> io::Result<Option<Guest>> {
        let node = &self.node;
        let greet = async {
            let stream = match arrival {
                Arrival::Relayed(stream) => stream,
                Arrival::Direct(socket) => {
                    match node.transport.accept_any(socket, node.config.grpc_port().is_some()).await? {
                        Accepted::Remoting(stream) => stream,
                        Accepted::Http2(stream) if !seat.is_surplus => return Ok(Some(Guest::Grpc(stream))),
                        Accepted::Http2(stream) => {
                            Box::pin(grpc::turn_away(stream, &self.note_full())).await;
                            return Ok(None);
                        }
                        Accepted::RefusedHttp2(stream, reason) => {
                            let _ = timeout(SURPLUS_PATIENCE, Box::pin(grpc::turn_away(stream, reason))).await;
                            return Err(io::Error::new(io::ErrorKind::InvalidData, reason));
                        }
                    }
                }
            };
            // On a relay, the stream speaks only for the replica that relays.
            origin.is_member |= !origin.relayed && stream.is_member();
            if seat.is_surplus && !origin.is_member {
                turn_away(stream, response::SERVICE_NOT_AVAILABLE, &self.note_full()).await;
                return Ok(None);
            }
            if origin.relayed || node.access.is_on() && !origin.is_member {
                return Ok(Some(Guest::Remoting(stream, Input::default())));
            }
            let client = node.lister.invitations.divert(stream).await?;
            Ok(client.map(|(stream, first)| Guest::Remoting(stream, Input::starting_with(&first))))
        };
        timeout(if seat.is_surplus { SURPLUS_PATIENCE } else { node.config.idle_timeout }, greet).await?
    }

    pub fn note_failure(&self, origin: &Origin, error: &io::Error) {
        self.complaints.connection_failed(origin.address, error);
    }

    pub fn note_deafness(&self, error: &io::Error) {
        self.complaints.warn(format_args!("cannot accept a connection: {error}"));
    }

    fn note_full(&self) -> String {
        let connections = &self.node.limits.connections;
        connections.note_refusal();
        let reason = format!("this broker has {} connections and takes no more (maxConnections)", connections.limit());
        self.complaints.warn(&reason);
        reason
    }
}
