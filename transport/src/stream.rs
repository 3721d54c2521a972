use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio_rustls::TlsStream;

/// A connection. What is written to one with TLS may stay in a buffer until it is flushed.
#[derive(Debug)]
pub struct Stream(Layer);

#[derive(Debug)]
enum Layer {
    Plain(TcpStream),
    Tls { stream: Box<TlsStream<TcpStream>>, is_member: bool },
}

impl Stream {
    pub(crate) fn tls(stream: impl Into<TlsStream<TcpStream>>, is_member: bool) -> Self {
        Self(Layer::Tls { stream: Box::new(stream.into()), is_member })
    }

    pub fn socket(&self) -> &TcpStream {
        match &self.0 {
            Layer::Plain(socket) => socket,
            Layer::Tls { stream, .. } => stream.get_ref().0,
        }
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

macro_rules! on_either_layer {
    ($this:ident.$method:ident($($argument:expr),*)) => {
        match &mut $this.get_mut().0 {
            Layer::Plain(socket) => Pin::new(socket).$method($($argument),*),
            Layer::Tls { stream, .. } => Pin::new(&mut **stream).$method($($argument),*),
        }
    };
}

impl AsyncRead for Stream {
    fn poll_read(self: Pin<&mut Self>, context: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        match on_either_layer!(self.poll_read(context, buffer)) {
            // Many clients close without TLS's farewell. Frames carry their length, so none is taken for whole.
            Poll::Ready(Err(error)) if error.kind() == io::ErrorKind::UnexpectedEof => Poll::Ready(Ok(())),
            other => other,
        }
    }
}

impl AsyncWrite for Stream {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        on_either_layer!(self.poll_write(context, bytes))
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        on_either_layer!(self.poll_write_vectored(context, parts))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        on_either_layer!(self.poll_flush(context))
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        on_either_layer!(self.poll_shutdown(context))
    }
}
