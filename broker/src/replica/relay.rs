//! Connections on which one replica passes a client's frames to another. They share the replication port.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use gantry_replication::Machine;
use gantry_transport::Stream;
use serde::{Deserialize, Serialize};

use super::Replica;
use super::link::connect;

/// The client whose connection is relayed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RelayedClient {
    pub address: SocketAddr,
    /// How long it has been connected.
    pub age: Duration,
    pub is_member: bool,
}

/// A connection that has shaken hands. From here on it carries the client's frames.
pub type Relayed = (Stream, RelayedClient);

impl Replica {
    /// Connects to the replication port at `address` on a client's behalf.
    pub async fn open_relay(&self, address: &str, client: RelayedClient) -> io::Result<Stream> {
        let (socket, me) = (connect(address).await?, self.driver.inspect(Machine::as_peer));
        Ok(self.credentials.open(socket, me, Some(client)).await.map_err(io::Error::other)?.0)
    }
}
