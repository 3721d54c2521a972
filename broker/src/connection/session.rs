//! What the rest of the broker knows of one client connection.

use std::net::{IpAddr, Ipv4Addr, SocketAddr, SocketAddrV4};
use std::time::{Duration, Instant};

use gantry_protocol::Command;
use gantry_protocol::code::request;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, mpsc};
use tokio_util::sync::CancellationToken;

use crate::consumers::ConnectionId;

const MAX_NOTICES: usize = 64;
/// Each may hold a whole response that its client has not read.
const MAX_DISK_READS: usize = 4;

/// Who is at the far end of a connection.
#[derive(Clone, Copy)]
pub struct Origin {
    /// The client's own address, also if it is relayed.
    pub address: SocketAddr,
    pub connected_at: Instant,
    /// Another replica passes this client's frames on.
    pub relayed: bool,
    /// The client has proved the cluster's secret: it is the operator, a nameserver or a broker.
    pub is_member: bool,
}

pub struct Session {
    pub id: ConnectionId,
    pub origin: Origin,
    /// Cancelled once no more requests will be read. Held pulls are then answered.
    pub closing: CancellationToken,
    pub disk_reads: Semaphore,
    notices: mpsc::Sender<Command>,
    last_use: Mutex<Option<Instant>>,
}

impl Session {
    /// Also returns the requests to send to the client.
    pub fn new(id: ConnectionId, origin: Origin, closing: CancellationToken) -> (Self, mpsc::Receiver<Command>) {
        let (notices, to_send) = mpsc::channel(MAX_NOTICES);
        let disk_reads = Semaphore::new(MAX_DISK_READS);
        (Self { id, origin, closing, disk_reads, notices, last_use: Mutex::default() }, to_send)
    }

    /// The client's address as a message record can hold it.
    pub fn born_host(&self) -> SocketAddrV4 {
        let address = self.origin.address;
        match address.ip().to_canonical() {
            IpAddr::V4(ip) => SocketAddrV4::new(ip, address.port()),
            IpAddr::V6(_) => SocketAddrV4::new(Ipv4Addr::UNSPECIFIED, address.port()),
        }
    }

    pub fn ask_to_rebalance(&self, group: &str) {
        let notice = Command::request(request::NOTIFY_CONSUMER_IDS_CHANGED).with_field("consumerGroup", group);
        // A client that is this far behind has notices waiting, and rebalances on a timer besides.
        let _ = self.notices.try_send(notice.oneway());
    }

    /// Returns `false` if the client has gone, or has not read what came before in that time.
    pub async fn send(&self, request: Command, patience: Duration) -> bool {
        self.notices.send_timeout(request, patience).await.is_ok()
    }

    pub fn disk_reads_under_way(&self) -> usize {
        MAX_DISK_READS - self.disk_reads.available_permits()
    }

    /// When the client last asked for something that it asks only of a master.
    pub fn last_use(&self) -> Option<Instant> {
        *self.last_use.lock()
    }

    pub(super) fn used(&self, now: Instant) {
        *self.last_use.lock() = Some(now);
    }
}
