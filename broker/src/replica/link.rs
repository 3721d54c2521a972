//! The replication port, and the connections between replicas. Master and slave run the same code here.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, BytesMut};
use gantry_daemon::Complaints;
use gantry_protocol::LogOffset;
use gantry_replication::{CloseReason, FrameError, LinkId, MAX_FRAME_BYTES, MAX_SLAVE_FRAME_BYTES, Machine, Message};
use gantry_transport::Stream;
use tokio::io::{AsyncReadExt, AsyncWriteExt, ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, mpsc, oneshot};
use tokio::task::JoinSet;

use super::driver::Driver;
use super::handshake::{Credentials, HandshakeError, Visitor};
use super::{Relayed, RelayedClient};

const MAX_CONNECTIONS: usize = 256;
const MAX_QUEUED_ORDERS: usize = 1024;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
const ACCEPT_RETRY_PAUSE: Duration = Duration::from_millis(100);
const READ_BYTES: usize = 64 << 10;
/// A read buffer that a seed or a huge entry blew up is not kept.
const KEPT_BUFFER_BYTES: usize = 1 << 20;

/// What the machine wants of one link.
pub(super) enum Order {
    Send(Message),
    ReadEntries { from: LogOffset, max_bytes: usize },
    ReadSeed,
}

/// The driver's end of a link. Dropping it closes the connection, even in the middle of a write.
pub(super) struct LinkHandle {
    pub address: String,
    orders: mpsc::Sender<Order>,
    _open: oneshot::Sender<Infallible>,
}

/// The connection's end of a [`LinkHandle`].
pub(super) struct Orders {
    queue: mpsc::Receiver<Order>,
    closed: oneshot::Receiver<Infallible>,
}

pub(super) struct Dial {
    pub link: LinkId,
    pub address: String,
    pub orders: Orders,
}

#[derive(Debug, thiserror::Error)]
enum LinkError {
    #[error("cannot connect: {0}")]
    Connect(io::Error),
    #[error(transparent)]
    Handshake(#[from] HandshakeError),
    #[error("the peer closed the connection")]
    Closed,
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Frame(#[from] FrameError),
}

impl LinkHandle {
    pub fn new(address: String) -> (Self, Orders) {
        let (orders, queue) = mpsc::channel(MAX_QUEUED_ORDERS);
        let (_open, closed) = oneshot::channel();
        (Self { address, orders, _open }, Orders { queue, closed })
    }

    /// Returns whether there was room for the order.
    pub fn give(&self, order: Order) -> bool {
        self.orders.try_send(order).is_ok()
    }
}

/// Accepts slaves and dials masters. Dropping the future closes every connection.
pub(super) async fn serve(
    driver: &Arc<Driver>,
    listener: TcpListener,
    credentials: Arc<Credentials>,
    relayed: mpsc::Sender<Relayed>,
    mut dials: mpsc::UnboundedReceiver<Dial>,
) -> Infallible {
    let port = Arc::new(Port { driver: driver.clone(), credentials, relayed, strangers: Complaints::default() });
    let room = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            Some(dial) = dials.recv() => drop(connections.spawn(port.clone().dial(dial))),
            Some(_) = connections.join_next() => {}
            accepted = listener.accept() => match (accepted, room.clone().try_acquire_owned()) {
                (Ok((socket, from)), Ok(permit)) => {
                    let port = port.clone();
                    connections.spawn(async move {
                        port.answer(socket, from).await;
                        drop(permit);
                    });
                }
                (Ok(_), Err(_)) => port.strangers.warn("the replication port has too many connections"),
                (Err(error), _) => {
                    port.strangers.warn(format_args!("the replication port cannot accept: {error}"));
                    tokio::time::sleep(ACCEPT_RETRY_PAUSE).await;
                }
            },
        }
    }
}

pub(super) async fn connect(address: &str) -> io::Result<TcpStream> {
    let socket = tokio::time::timeout(CONNECT_TIMEOUT, TcpStream::connect(address)).await??;
    socket.set_nodelay(true)?;
    Ok(socket)
}

struct Port {
    driver: Arc<Driver>,
    credentials: Arc<Credentials>,
    relayed: mpsc::Sender<Relayed>,
    /// Apart from the driver's complaints, so that strangers cannot crowd those out.
    strangers: Complaints,
}

impl Port {
    async fn answer(&self, socket: TcpStream, from: SocketAddr) {
        let refuse = |why: &dyn std::fmt::Display| {
            self.strangers.warn(format_args!("refused {} on the replication port: {why}", from.ip()));
        };
        let (stream, peer) = match self.credentials.receive(socket, self.driver.inspect(Machine::as_peer)).await {
            Ok((stream, Visitor { peer, relay_for: None, .. })) => (stream, peer),
            Ok((_, Visitor { peer, .. })) if peer.lease_uid != self.driver.inspect(Machine::as_peer).lease_uid => {
                return refuse(&CloseReason::OtherLease);
            }
            Ok((stream, Visitor { relay_for: Some(client), .. })) => {
                // Without a secret, anyone can pose as a replica.
                let client = RelayedClient { is_member: client.is_member && self.credentials.has_secret(), ..client };
                // If the broker has stopped taking connections, this one closes.
                return drop(self.relayed.send((stream, client)).await);
            }
            // A probe that only opens the port is not worth a line.
            Err(HandshakeError::NoGreeting) => return,
            Err(error) => return refuse(&error),
        };
        match self.driver.accept(peer) {
            Ok((link, Orders { queue, closed })) => {
                self.until_closed(link, closed, self.exchange(link, stream, queue, MAX_SLAVE_FRAME_BYTES)).await
            }
            Err(reason) => refuse(&reason),
        }
    }

    async fn dial(self: Arc<Self>, Dial { link, address, orders }: Dial) {
        let work = async {
            let socket = connect(&address).await.map_err(LinkError::Connect)?;
            let (stream, peer) = self.credentials.open(socket, self.driver.inspect(Machine::as_peer), None).await?;
            self.driver.step(|machine, now| machine.handle_connected(now, link, &peer));
            self.exchange(link, stream, orders.queue, MAX_FRAME_BYTES).await
        };
        self.until_closed(link, orders.closed, work).await;
    }

    async fn until_closed(
        &self,
        link: LinkId,
        closed: oneshot::Receiver<Infallible>,
        work: impl Future<Output = Result<(), LinkError>>,
    ) {
        tokio::select! {
            _ = closed => {}
            Err(error) = work => {
                let refused = matches!(&error, LinkError::Connect(cause) if cause.kind() == io::ErrorKind::ConnectionRefused);
                self.driver.drop_link(link, refused, error);
            }
        }
    }

    async fn exchange(
        &self,
        link: LinkId,
        stream: Stream,
        orders: mpsc::Receiver<Order>,
        frame_limit: usize,
    ) -> Result<(), LinkError> {
        let (reader, writer) = tokio::io::split(stream);
        tokio::select! {
            // Reading first lets the answer to what was read leave in the same poll.
            biased;
            result = self.read(link, reader, frame_limit) => result,
            result = self.write(link, writer, orders) => result,
        }
    }

    async fn read(&self, link: LinkId, mut socket: ReadHalf<Stream>, frame_limit: usize) -> Result<(), LinkError> {
        let mut buffer = BytesMut::new();
        loop {
            // Memory follows the bytes that arrive, not the length that a frame claims.
            buffer.reserve(READ_BYTES);
            if socket.read_buf(&mut buffer).await? == 0 {
                return Err(LinkError::Closed);
            }
            let filled = buffer.len();
            while let Some(message) = Message::decode(&mut buffer, frame_limit)? {
                self.driver.step(|machine, now| machine.handle_message(now, link, message));
            }
            if filled > KEPT_BUFFER_BYTES && buffer.len() < READ_BYTES {
                buffer = BytesMut::from(&buffer[..]);
            }
            // A slave that is catching up always has more to read, and must still get its acknowledgements out.
            if filled >= READ_BYTES {
                tokio::task::yield_now().await;
            }
        }
    }

    async fn write(
        &self,
        link: LinkId,
        mut socket: WriteHalf<Stream>,
        mut orders: mpsc::Receiver<Order>,
    ) -> Result<(), LinkError> {
        let mut head = Vec::new();
        while let Some(order) = orders.recv().await {
            let mut payload = bytes::Bytes::new();
            match order {
                Order::Send(message) => payload = message.encode(&mut head)?,
                // Reading only now, and not when it was ordered, gathers all that was appended in between.
                Order::ReadEntries { from, max_bytes } if !self.driver.journal.store().is_cold(from) => {
                    read_entries(&self.driver, link, from, max_bytes);
                }
                Order::ReadEntries { from, max_bytes } => {
                    self.off_thread(move |driver| read_entries(driver, link, from, max_bytes));
                }
                Order::ReadSeed => self.off_thread(move |driver| read_seed(driver, link)),
            }
            if !payload.is_empty() || orders.is_empty() {
                socket.write_all_buf(&mut Buf::chain(&head[..], payload)).await?;
                socket.flush().await?;
                head.clear();
            }
        }
        Ok(())
    }

    /// Heartbeats go on while this waits for the disk.
    fn off_thread(&self, work: impl FnOnce(&Driver) + Send + 'static) {
        let driver = self.driver.clone();
        tokio::task::spawn_blocking(move || work(&driver));
    }
}

fn read_entries(driver: &Driver, link: LinkId, from: LogOffset, max_bytes: usize) {
    let mut bytes = Vec::new();
    match driver.journal.store().copy_out(from, max_bytes, &mut bytes) {
        Ok(end) if end > from => driver.step(|machine, now| machine.handle_entries_read(now, link, bytes.into())),
        Ok(_) => driver.drop_link(link, false, format_args!("the log has no entry at offset {from}")),
        // If retention has overtaken the slave, it learns so from the next offer, and asks for a seed.
        Err(error) => driver.drop_link(link, false, error),
    }
}

fn read_seed(driver: &Driver, link: LinkId) {
    let store = driver.journal.store();
    match store.seed() {
        Ok(seed) => {
            let complete_at = store.extent().committed;
            driver.step(|machine, now| machine.handle_seed_read(now, link, complete_at, seed.into()));
        }
        Err(error) => driver.drop_link(link, false, error),
    }
}
