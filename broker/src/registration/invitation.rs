//! Connections that nameservers make to the client port, for this broker to register over.
//!
//! Cluster DNS may hide a new nameserver for 30 s, but the nameserver knows the brokers' stable addresses. Since the
//! answer goes back over its own connection, nobody can use this to make a broker dial anything.

use std::time::Duration;

use gantry_protocol::code::request;
use gantry_protocol::{Frame, next_frame};
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;
use tokio::sync::{Mutex, mpsc};
use tokio::time::timeout;

/// A nameserver speaks at once, in one small segment. If it is missed, DNS still finds it.
const PATIENCE: Duration = Duration::from_secs(1);
const MAX_INVITATION_LEN: usize = 128;
const MAX_QUEUED: usize = 16;

pub struct Invitations {
    sender: mpsc::Sender<TcpStream>,
    receiver: Mutex<mpsc::Receiver<TcpStream>>,
}

impl Default for Invitations {
    fn default() -> Self {
        let (sender, receiver) = mpsc::channel(MAX_QUEUED);
        Self { sender, receiver: receiver.into() }
    }
}

impl Invitations {
    /// Keeps a newly accepted socket if a nameserver is calling. A client's comes back unread.
    pub async fn divert(&self, mut socket: TcpStream) -> Option<TcpStream> {
        let mut first = [0; MAX_INVITATION_LEN];
        let Ok(Ok(peeked)) = timeout(PATIENCE, socket.peek(&mut first)).await else { return Some(socket) };
        let Some(len) = invitation_len(&first[..peeked]) else { return Some(socket) };
        socket.read_exact(&mut first[..len]).await.ok()?;
        // With too many waiting it is closed, and the nameserver calls again.
        let _ = self.sender.try_send(socket);
        None
    }

    pub(super) async fn next(&self) -> Option<TcpStream> {
        self.receiver.lock().await.recv().await
    }
}

fn invitation_len(bytes: &[u8]) -> Option<usize> {
    let frame = next_frame(bytes).ok()??;
    (Frame::parse(frame).ok()?.code == request::INVITE_REGISTRATION).then_some(frame.len())
}
