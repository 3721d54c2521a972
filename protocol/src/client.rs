//! One connection to a broker or nameserver, shared by any number of concurrent calls.

use std::collections::HashMap;
use std::io;
use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use futures::StreamExt;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, BufWriter};
use tokio::net::{TcpStream, ToSocketAddrs};
use tokio::sync::{Semaphore, mpsc, oneshot};
use tokio::time::timeout;
use tokio_util::codec::FramedRead;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::code::response;
use crate::{Codec, Command, FrameError, frame_len};

const MAX_OPEN_CALLS: usize = 4096;
const MAX_QUEUED_FRAMES: usize = 64;
/// The buffer that a larger body was read into goes with that body, instead of staying for the connection's life.
const KEPT_BUFFER_BYTES: usize = 256 << 10;

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error("cannot connect: {0}")]
    Connect(io::Error),
    #[error("no answer within {0:?}")]
    Timeout(Duration),
    #[error("the connection ended: {0}")]
    Closed(String),
    #[error(transparent)]
    Frame(#[from] FrameError),
    #[error("refused with code {code}: {remark:?}")]
    Refused { code: i32, remark: String },
}

/// Clones share the connection, which closes when the last is dropped. It never reconnects.
#[derive(Clone)]
pub struct Client {
    shared: Arc<Shared>,
    outgoing: mpsc::Sender<Vec<u8>>,
    _close_on_drop: Arc<DropGuard>,
}

struct Shared {
    next_opaque: AtomicI32,
    call_slots: Semaphore,
    open_calls: Mutex<HashMap<i32, oneshot::Sender<Command>>>,
    server_requests: tokio::sync::Mutex<mpsc::Receiver<Command>>,
    closed: CancellationToken,
    close_reason: OnceLock<String>,
}

impl Client {
    pub async fn connect(address: impl ToSocketAddrs, limit: Duration) -> Result<Self, ClientError> {
        let connecting = timeout(limit, TcpStream::connect(address));
        let stream = connecting.await.map_err(|_| ClientError::Timeout(limit))?.map_err(ClientError::Connect)?;
        stream.set_nodelay(true).map_err(ClientError::Connect)?;
        Ok(Self::over(stream))
    }

    /// Takes over a connection, whichever side made it.
    pub fn over(stream: impl AsyncRead + AsyncWrite + Send + 'static) -> Self {
        let (client, exchange) = Self::undriven(stream, MAX_QUEUED_FRAMES);
        tokio::spawn(exchange);
        client
    }

    /// It works while the future is polled, and keeps so many of the server's requests for [`Self::next_request`].
    pub fn undriven(stream: impl AsyncRead + AsyncWrite, kept_requests: usize) -> (Self, impl Future<Output = ()>) {
        let (outgoing, frames) = mpsc::channel(MAX_QUEUED_FRAMES);
        let (requests, server_requests) = mpsc::channel(kept_requests);
        let shared = Arc::new(Shared {
            next_opaque: AtomicI32::new(1),
            call_slots: Semaphore::new(MAX_OPEN_CALLS),
            open_calls: Mutex::default(),
            server_requests: server_requests.into(),
            closed: CancellationToken::new(),
            close_reason: OnceLock::new(),
        });
        let exchange = Arc::clone(&shared).drive(stream, frames, requests);
        let _close_on_drop = Arc::new(shared.closed.clone().drop_guard());
        (Self { shared, outgoing, _close_on_drop }, exchange)
    }

    /// Sends a request and returns its response, whatever the code. Dropping the future abandons the call.
    pub async fn call(&self, request: Command, limit: Duration) -> Result<Command, ClientError> {
        let exchange = async {
            let _slot = self.shared.call_slots.acquire().await;
            let (sender, answer) = oneshot::channel();
            let call = OpenCall { shared: &self.shared, opaque: self.shared.next_opaque() };
            self.shared.open_calls().insert(call.opaque, sender);
            self.send(request.with_opaque(call.opaque)).await?;
            tokio::select! {
                // An answer that came just before the close still counts.
                biased;
                Ok(response) = answer => Ok(response),
                error = self.closed() => Err(error),
            }
        };
        timeout(limit, exchange).await.map_err(|_| ClientError::Timeout(limit))?
    }

    /// Like [`Self::call`], but any code other than SUCCESS is [`ClientError::Refused`].
    pub async fn call_ok(&self, request: Command, limit: Duration) -> Result<Command, ClientError> {
        match self.call(request, limit).await? {
            answer if answer.code == response::SUCCESS => Ok(answer),
            Command { code, remark, .. } => Err(ClientError::Refused { code, remark: remark.unwrap_or_default() }),
        }
    }

    /// Queues a request that gets no response. It is lost if the connection closes first.
    pub async fn send_oneway(&self, request: Command) -> Result<(), ClientError> {
        self.send(request.oneway().with_opaque(self.shared.next_opaque())).await
    }

    /// Queues a command as it is, such as the response to a request from the server.
    pub async fn send(&self, command: Command) -> Result<(), ClientError> {
        let bytes = command.to_bytes();
        frame_len(&bytes)?;
        match self.outgoing.send(bytes).await {
            Ok(()) => Ok(()),
            Err(_) => Err(self.closed().await),
        }
    }

    /// The next request from the server, or `None` after the close. Those that nobody takes are dropped once a
    /// few are waiting.
    pub async fn next_request(&self) -> Option<Command> {
        self.shared.server_requests.lock().await.recv().await
    }

    /// Resolves, with the reason, as soon as the connection ends.
    pub async fn closed(&self) -> ClientError {
        self.shared.closed.cancelled().await;
        ClientError::Closed(self.shared.close_reason.get().cloned().unwrap_or_default())
    }
}

impl Shared {
    fn next_opaque(&self) -> i32 {
        self.next_opaque.fetch_add(1, Ordering::Relaxed)
    }

    fn open_calls(&self) -> MutexGuard<'_, HashMap<i32, oneshot::Sender<Command>>> {
        self.open_calls.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn drive(
        self: Arc<Self>,
        stream: impl AsyncRead + AsyncWrite,
        frames: mpsc::Receiver<Vec<u8>>,
        requests: mpsc::Sender<Command>,
    ) {
        let (reader, writer) = tokio::io::split(stream);
        let outcome = tokio::select! {
            outcome = self.read(reader, requests) => outcome,
            outcome = write(writer, frames) => outcome,
            () = self.closed.cancelled() => Ok(()),
        };
        self.close_reason
            .get_or_init(|| outcome.map_or_else(|error| error.to_string(), |()| "closed by the peer".into()));
        self.closed.cancel();
    }

    async fn read(&self, reader: impl AsyncRead + Unpin, requests: mpsc::Sender<Command>) -> io::Result<()> {
        let mut commands = FramedRead::new(reader, Codec);
        while let Some(command) = commands.next().await.transpose()? {
            if command.body.len() > KEPT_BUFFER_BYTES {
                let rest = commands.read_buffer()[..].into();
                *commands.read_buffer_mut() = rest;
            }
            // Neither a caller that gave up nor an unread request may hold up the other calls.
            if !command.is_response() {
                let _ = requests.try_send(command);
            } else if let Some(caller) = self.open_calls().remove(&command.opaque) {
                let _ = caller.send(command);
            }
        }
        Ok(())
    }
}

async fn write(writer: impl AsyncWrite + Unpin, mut frames: mpsc::Receiver<Vec<u8>>) -> io::Result<()> {
    let mut writer = BufWriter::new(writer);
    while let Some(frame) = frames.recv().await {
        writer.write_all(&frame).await?;
        if frames.is_empty() {
            writer.flush().await?;
        }
    }
    Ok(())
}

/// Forgets a call however it ends.
struct OpenCall<'a> {
    shared: &'a Shared,
    opaque: i32,
}

impl Drop for OpenCall<'_> {
    fn drop(&mut self) {
        self.shared.open_calls().remove(&self.opaque);
    }
}
