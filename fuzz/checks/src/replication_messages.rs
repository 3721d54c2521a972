//! The bytes of a replication link.

use bytes::BytesMut;
use gantry_protocol::{Epoch, EpochStart, LogOffset, RunId, VolumeId};
use gantry_replication::{FrameError, LogState, MAX_FRAME_BYTES, Message};

use crate::{assert_printable, within_memory};

pub fn seeds() -> Vec<Vec<u8>> {
    let (at, volume) = (LogOffset(7), VolumeId(3));
    let epochs = vec![EpochStart { epoch: Epoch(1), offset: at, run: RunId(2), volume }; 2];
    let log = LogState { volume, start: at, synced: at, end: at, epochs, seeding: false };
    let from_master = [
        Message::Offer { log, sync_acks: true },
        Message::Seed { complete_at: at, bytes: "seed".into() },
        Message::Entries { at, committed: at, bytes: "entries".into() },
        Message::Heartbeat { committed: at },
        Message::TakeOver,
    ];
    let from_slave = [
        Message::Follow { highest_epoch: Epoch(9) },
        Message::SeedRequest,
        Message::Busy,
        Message::Resume { volume, from: at },
        Message::Ack { end: at, synced: at, seeding: true },
        Message::Leaving,
    ];
    vec![encode(&from_master), encode(&from_slave)]
}

pub fn check(stream: &[u8]) -> bool {
    let (messages, end) = decode(stream, stream.len().max(1));
    let (in_pieces, end_in_pieces) = decode(stream, 5);
    assert_eq!((&messages, &end), (&in_pieces, &end_in_pieces));

    let written = encode(&messages);
    assert_eq!(decode(&written, written.len().max(1)), (messages, Ok(0)));
    end.map_err(assert_printable).inspect(|left| assert_eq!(written.len() + left, stream.len())) == Ok(0)
}

/// The messages, and how many bytes are left or what was wrong with them.
fn decode(stream: &[u8], piece_len: usize) -> (Vec<Message>, Result<usize, FrameError>) {
    let (mut buffer, mut messages) = (BytesMut::new(), Vec::new());
    for piece in stream.chunks(piece_len) {
        buffer.extend_from_slice(piece);
        loop {
            match within_memory(4 * buffer.len(), || Message::decode(&mut buffer, MAX_FRAME_BYTES)) {
                Ok(Some(message)) => messages.push(message),
                Ok(None) => break,
                Err(error) => return (messages, Err(error)),
            }
        }
    }
    (messages, Ok(buffer.len()))
}

fn encode(messages: &[Message]) -> Vec<u8> {
    let mut stream = Vec::new();
    for message in messages {
        let rest = message.clone().encode(&mut stream).unwrap();
        stream.extend(rest);
    }
    stream
}
