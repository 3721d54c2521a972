//! The connection on which a replica that does not lead passes one client's frames to the master, and back.

use std::io;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use futures::FutureExt;
use futures::future::BoxFuture;
use gantry_protocol::next_frame;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::output::Output;
use super::session::Origin;
use crate::replica::{RelayedClient, Replica};

const READ_BYTES: usize = 16 << 10;

pub struct Relay {
    /// The master's replication port.
    pub address: String,
    pub output: Output,
    input: BytesMut,
    state: State,
}

enum State {
    Dialing(BoxFuture<'static, io::Result<TcpStream>>),
    Open { socket: TcpStream, sending: bool },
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
            replica
                .open_relay(&target, RelayedClient { address: origin.address, age: origin.connected_at.elapsed() })
                .await
        };
        Self { address, output: Output::default(), input: BytesMut::new(), state: State::Dialing(dialing.boxed()) }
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
            if let Some(frame) = take_frame(&mut self.input)? {
                return Ok(Event::Frame(frame));
            }
            if self.output.write_to(socket)? {
                return Ok(Event::Wrote);
            }
            if finished && self.output.is_empty() && std::mem::take(sending) {
                socket.shutdown().await?;
            }
            self.input.reserve(READ_BYTES);
            let (mut reader, writer) = socket.split();
            tokio::select! {
                read = reader.read_buf(&mut self.input) => if read? == 0 {
                    return Err(io::ErrorKind::UnexpectedEof.into());
                },
                writable = writer.writable(), if !self.output.is_empty() => writable?,
            }
        }
    }

    /// A frame that has already arrived. Before a relay is dropped, these spare requests from being repeated.
    pub fn arrived_frame(&mut self) -> Option<Bytes> {
        let State::Open { socket, .. } = &self.state else { return None };
        loop {
            if let Some(frame) = take_frame(&mut self.input).ok()? {
                return Some(frame);
            }
            self.input.reserve(READ_BYTES);
            socket.try_read_buf(&mut self.input).ok().filter(|&read| read > 0)?;
        }
    }
}

fn take_frame(input: &mut BytesMut) -> io::Result<Option<Bytes>> {
    let len = next_frame(input).map_err(io::Error::other)?.map(<[u8]>::len);
    Ok(len.map(|len| input.split_to(len).freeze()))
}
