//! The connection on which a replica that does not lead passes one client's frames to the master, and back.

use std::future::poll_fn;
use std::io;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use futures::FutureExt;
use futures::future::BoxFuture;
use gantry_protocol::next_frame;
use gantry_transport::Stream;
use tokio::io::AsyncWriteExt;
use tokio::task::coop::unconstrained;

use super::exchange::{Traffic, traffic};
use super::input::Input;
use super::output::Output;
use super::session::Origin;
use crate::replica::{RelayedClient, Replica};

pub struct Relay {
    /// The master's replication port.
    pub address: String,
    pub output: Output,
    pub input: Input,
    state: State,
}

enum State {
    Dialing(BoxFuture<'static, io::Result<Stream>>),
    Open { socket: Stream, sending: bool },
}

pub enum Event {
    Opened,
    Wrote,
    Frame(Bytes),
}

impl Relay {
    pub fn dial(replica: Replica, address: String, origin: Origin, pause: Duration) -> Self {
        let target = address.clone();
        let dialing = async move {
            if !pause.is_zero() {
                tokio::time::sleep(pause).await;
            }
            let Origin { address, connected_at, is_member, .. } = origin;
            replica.open_relay(&target, RelayedClient { address, age: connected_at.elapsed(), is_member }).await
        };
        Self { address, output: Output::default(), input: Input::default(), state: State::Dialing(dialing.boxed()) }
    }

    pub fn is_open(&self) -> bool {
        matches!(self.state, State::Open { sending: true, .. })
    }

    /// Drives the connection until something happens. It may be cancelled at any point.
    ///
    /// With `finished`, the master is told that nothing more will come, so that it answers all it holds and closes.
    pub async fn next(&mut self, finished: bool) -> io::Result<Event> {
        loop {
            let (socket, sending) = match &mut self.state {
                State::Open { socket, sending } => (socket, sending),
                State::Dialing(dialing) => {
                    self.state = State::Open { socket: dialing.await?, sending: true };
                    return Ok(Event::Opened);
                }
            };
            if let Some(frame) = take_frame(&mut self.input.bytes)? {
                return Ok(Event::Frame(frame));
            }
            if finished && self.output.is_empty() && *sending {
                socket.shutdown().await?;
                *sending = false;
            }
            match traffic(socket, &mut self.output, Some(&mut self.input)).await? {
                Traffic::Wrote => return Ok(Event::Wrote),
                Traffic::Read => {}
                Traffic::End => return Err(io::ErrorKind::UnexpectedEof.into()),
            }
        }
    }

    /// A frame that has already arrived. Before a relay is dropped, these spare requests from being repeated.
    pub fn arrived_frame(&mut self) -> Option<Bytes> {
        let State::Open { socket, .. } = &mut self.state else { return None };
        loop {
            if let Some(frame) = take_frame(&mut self.input.bytes).ok()? {
                return Some(frame);
            }
            let read = unconstrained(poll_fn(|context| self.input.poll_read(socket, context)));
            read.now_or_never()?.ok().filter(|&read| read > 0)?;
        }
    }
}

fn take_frame(input: &mut BytesMut) -> io::Result<Option<Bytes>> {
    let len = next_frame(input).map_err(io::Error::other)?.map(<[u8]>::len);
    Ok(len.map(|len| input.split_to(len).freeze()))
}
