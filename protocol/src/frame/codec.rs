//! Commands over `tokio_util::codec`.

use std::io;

use bytes::BytesMut;
use tokio_util::codec::{Decoder, Encoder};

use super::{Command, FrameError, frame_len, next_frame};

/// Reads and writes [`Command`]s. A [`FrameError`] comes as [`io::ErrorKind::InvalidData`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Codec;

impl From<FrameError> for io::Error {
    fn from(error: FrameError) -> Self {
        Self::new(io::ErrorKind::InvalidData, error)
    }
}

impl Decoder for Codec {
    type Item = Command;
    type Error = io::Error;

    fn decode(&mut self, buffer: &mut BytesMut) -> io::Result<Option<Command>> {
        // The buffer grows with what arrives, not with what a prefix promises.
        let Some(len) = next_frame(buffer)?.map(<[u8]>::len) else { return Ok(None) };
        Ok(Some(Command::parse(&buffer.split_to(len).freeze())?))
    }
}

impl Encoder<Command> for Codec {
    type Error = io::Error;

    fn encode(&mut self, command: Command, buffer: &mut BytesMut) -> io::Result<()> {
        let bytes = command.to_bytes();
        frame_len(&bytes)?;
        buffer.extend_from_slice(&bytes);
        Ok(())
    }
}
