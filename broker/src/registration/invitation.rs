//! Connections that nameservers make to the client port, for this broker to register over.
//!
//! Cluster DNS may hide a new nameserver for 30 s, but the nameserver knows the brokers' stable addresses. Since the
//! answer goes back over its own connection, nobody can use this to make a broker dial anything.

use std::io;

use gantry_protocol::code::request;
use gantry_protocol::{Frame, next_frame};
use gantry_transport::Stream;
use tokio::io::AsyncReadExt;
use tokio::sync::{Mutex, mpsc};

/// A nameserver speaks in one small segment. If it is missed, DNS still finds it.
const MAX_INVITATION_LEN: usize = 128;
const MAX_QUEUED: usize = 16;

pub struct Invitations {
    sender: mpsc::Sender<Stream>,
    receiver: Mutex<mpsc::Receiver<Stream>>,
}

impl Default for Invitations {
    fn default() -> Self {
        let (sender, receiver) = mpsc::channel(MAX_QUEUED);
        Self { sender, receiver: receiver.into() }
    }
}

impl Invitations {
    /// Keeps a new connection if a nameserver is calling. A client's comes back, with the bytes that were read.
    pub async fn divert(&self, mut stream: Stream) -> io::Result<Option<(Stream, Vec<u8>)>> {
        let mut first = Vec::with_capacity(MAX_INVITATION_LEN);
        stream.read_buf(&mut first).await?;
        if !is_invitation(&first) {
            return Ok(Some((stream, first)));
        }
        // With too many waiting it is closed, and the nameserver calls again.
        let _ = self.sender.try_send(stream);
        Ok(None)
    }

    pub(super) async fn next(&self) -> Option<Stream> {
        self.receiver.lock().await.recv().await
    }
}

fn is_invitation(bytes: &[u8]) -> bool {
    next_frame(bytes) == Ok(Some(bytes)) && Frame::parse(bytes).is_ok_and(|it| it.code == request::INVITE_REGISTRATION)
}
