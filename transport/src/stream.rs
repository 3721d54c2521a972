use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, DuplexStream, ReadBuf};
use tokio::net::TcpStream;
use tokio_rustls::TlsStream;

/// A connection. What is written to one with TLS may stay in a buffer until it is flushed.
#[derive(Debug)]
pub struct Stream(Layer);

#[derive(Debug)]
enum Layer {
    Plain(TcpStream),
    Tls { stream: Box<TlsStream<TcpStream>>, is_member: bool },
    Pipe(DuplexStream),
}

impl Stream {
    pub(crate) fn tls(stream: impl Into<TlsStream<TcpStream>>, is_member: bool) -> Self {
        Self(Layer::Tls { stream: Box::new(stream.into()), is_member })
    }

    /// The two ends of a connection within this process.
    pub fn pipe(buffer_bytes: usize) -> (Self, Self) {
        let (one, other) = tokio::io::duplex(buffer_bytes);
        (Self(Layer::Pipe(one)), Self(Layer::Pipe(other)))
    }

    /// `None` for a pipe.
    pub fn socket(&self) -> Option<&TcpStream> {
        match &self.0 {
            Layer::Plain(socket) => Some(socket),
            Layer::Tls { stream, .. } => Some(stream.get_ref().0),
            Layer::Pipe(_) => None,
        }
    }

    /// `None` once it has gone.
    pub fn peer(&self) -> Option<SocketAddr> {
        self.socket()?.peer_addr().ok()
    }

    pub fn is_encrypted(&self) -> bool {
        matches!(self.0, Layer::Tls { .. })
    }

    /// Whether the peer has proved that it holds the cluster's secret.
    pub fn is_member(&self) -> bool {
        matches!(self.0, Layer::Tls { is_member: true, .. })
    }
}

impl From<TcpStream> for Stream {
    fn from(socket: TcpStream) -> Self {
        Self(Layer::Plain(socket))
    }
}

macro_rules! on_any_layer {
    ($this:ident.$method:ident($($argument:expr),*)) => {
        match &mut $this.get_mut().0 {
            Layer::Plain(socket) => Pin::new(socket).$method($($argument),*),
            Layer::Tls { stream, .. } => Pin::new(&mut **stream).$method($($argument),*),
            Layer::Pipe(pipe) => Pin::new(pipe).$method($($argument),*),
        }
    };
}

impl AsyncRead for Stream {
    fn poll_read(self: Pin<&mut Self>, context: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        match on_any_layer!(self.poll_read(context, buffer)) {
            // Many clients close without TLS's farewell. Frames carry their length, so none is taken for whole.
            Poll::Ready(Err(error)) if error.kind() == io::ErrorKind::UnexpectedEof => Poll::Ready(Ok(())),
            other => other,
        }
    }
}

impl AsyncWrite for Stream {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        on_any_layer!(self.poll_write(context, bytes))
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        on_any_layer!(self.poll_write_vectored(context, parts))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        on_any_layer!(self.poll_flush(context))
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        on_any_layer!(self.poll_shutdown(context))
    }
}
