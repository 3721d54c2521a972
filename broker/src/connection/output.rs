//! What a connection has yet to send.

use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::{Buf, Bytes};
use gantry_protocol::{Command, FrameWriter};
use gantry_transport::Stream;
use tokio::io::AsyncWrite;

/// A body of this size is sent from where it lies instead of being copied.
const SHARED_BODY_BYTES: usize = 4096;
const MAX_SLICES: usize = 64;
const KEPT_BUFFER_BYTES: usize = 1 << 10;
/// The most that rustls keeps of what the socket has not taken.
const TLS_BUFFER_BYTES: usize = 64 << 10;

#[derive(Default)]
pub struct Output {
    /// These go first.
    chunks: VecDeque<Bytes>,
    chunk_bytes: usize,
    /// Frames are appended here.
    pub buffer: Vec<u8>,
    /// TLS has taken bytes that the socket has not.
    unflushed: bool,
}

impl Output {
    pub fn len(&self) -> usize {
        self.chunk_bytes + self.buffer.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0 && !self.unflushed
    }

    pub fn memory(&self) -> usize {
        self.len() + if self.unflushed { TLS_BUFFER_BYTES } else { 0 }
    }

    pub fn respond(&mut self, opaque: i32, response: Command) {
        let writer = FrameWriter::response(&mut self.buffer, response.code, opaque);
        let writer = response.fields.iter().fold(writer, |writer, (name, value)| writer.field(name, value));
        writer.remark(response.remark.as_deref().unwrap_or_default()).finish_head(response.body.len());
        self.push(response.body);
    }

    pub fn push(&mut self, bytes: Bytes) {
        if bytes.len() < SHARED_BODY_BYTES {
            self.buffer.extend_from_slice(&bytes);
        } else {
            self.seal_buffer();
            self.push_chunk(bytes);
        }
    }

    /// Writes as much as the stream takes without waiting, and returns whether it took anything.
    /// If something is left, `context` is woken when there is room.
    pub fn write_to(&mut self, stream: &mut Stream, context: &mut Context<'_>) -> io::Result<bool> {
        let (mut stream, mut progressed) = (Pin::new(stream), false);
        while !self.chunks.is_empty() || !self.buffer.is_empty() {
            let written = if self.chunks.is_empty() {
                stream.as_mut().poll_write(context, &self.buffer)
            } else {
                let parts = self.chunks.iter().map(|chunk| &chunk[..]).chain([&self.buffer[..]]);
                let parts: Vec<_> = parts.take(MAX_SLICES).map(IoSlice::new).collect();
                stream.as_mut().poll_write_vectored(context, &parts)
            };
            match written? {
                Poll::Ready(0) => return Err(io::ErrorKind::WriteZero.into()),
                Poll::Ready(written) => self.advance(written),
                Poll::Pending => return Ok(progressed),
            }
            (progressed, self.unflushed) = (true, stream.is_encrypted());
        }
        if self.unflushed && stream.poll_flush(context)?.is_ready() {
            (progressed, self.unflushed) = (true, false);
        }
        Ok(progressed)
    }

    fn advance(&mut self, mut written: usize) {
        if written == self.len() {
            self.chunks.clear();
            self.chunk_bytes = 0;
            self.buffer.clear();
            if self.buffer.capacity() > KEPT_BUFFER_BYTES {
                self.buffer = Vec::new();
            }
            return;
        }
        self.seal_buffer();
        self.chunk_bytes -= written;
        while let Some(sent) = self.chunks.pop_front_if(|chunk| chunk.len() <= written) {
            written -= sent.len();
        }
        if let Some(partly_sent) = self.chunks.front_mut() {
            partly_sent.advance(written);
        }
    }

    fn seal_buffer(&mut self) {
        if !self.buffer.is_empty() {
            let chunk = Bytes::copy_from_slice(&self.buffer);
            self.buffer.clear();
            self.push_chunk(chunk);
        }
    }

    fn push_chunk(&mut self, chunk: Bytes) {
        self.chunk_bytes += chunk.len();
        self.chunks.push_back(chunk);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_writes_of_any_size_leave_exactly_the_rest() {
        for step in [1, 100, 5000, 20_000] {
            let (mut output, mut expected) = (Output::default(), Vec::new());
            for (opaque, size) in (0..).zip([10, 5000, 0, 9000, 3]) {
                let response = Command::success().with_field("n", size).with_body(vec![opaque as u8; size]);
                response.clone().with_opaque(opaque).encode(&mut expected);
                output.respond(opaque, response);
            }
            while !expected.is_empty() {
                let queued = output.chunks.iter().map(|chunk| &chunk[..]).chain([&output.buffer[..]]);
                assert_eq!(queued.collect::<Vec<_>>().concat(), expected);
                output.advance(expected.drain(..step.min(expected.len())).len());
            }
            assert!(output.is_empty());
        }
    }
}
