//! What a slave and a master say to each other, and its bytes.
//!
//! A frame is a 4-byte length, then that many bytes: a kind and its fields. Numbers are big-endian.

use bytes::{Buf, BufMut, Bytes, BytesMut, TryGetError};
use gantry_protocol::{Epoch, EpochStart, LogOffset, RunId, VolumeId};

use crate::LogState;

/// The longest frame from a master. It bounds one entry, and one seed.
pub const MAX_FRAME_BYTES: usize = 256 << 20;
/// The longest frame from a slave, so that whoever connects to the port cannot cost a master memory.
pub const MAX_SLAVE_FRAME_BYTES: usize = 256;

/// One message on a link. The slave dials and speaks first.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Message {
    /// Slave: lead me, unless your epoch is below this.
    Follow {
        highest_epoch: Epoch,
    },
    /// Master: this is my log, whose last epoch I lead. With `sync_acks`, only what you have synced counts.
    Offer {
        log: LogState,
        sync_acks: bool,
    },
    /// Slave: my log cannot be continued from yours.
    SeedRequest,
    /// Master: start again from this. It can be finished once your log reaches `complete_at`.
    Seed {
        complete_at: LogOffset,
        bytes: Bytes,
    },
    /// Slave: my log is a prefix of yours, and ends here.
    Resume {
        volume: VolumeId,
        from: LogOffset,
    },
    Entries {
        at: LogOffset,
        committed: LogOffset,
        bytes: Bytes,
    },
    Heartbeat {
        committed: LogOffset,
    },
    /// Slave: how far my log goes. While `seeding`, it is not a copy yet.
    Ack {
        end: LogOffset,
        synced: LogOffset,
        seeding: bool,
    },
    /// Slave: the answer to a heartbeat before `Resume`.
    Busy,
    /// Slave: I am about to stop, so do not wait for me.
    Leaving,
    /// Master: claim, and keep me as a member (rule 9).
    TakeOver,
}

/// Why bytes are not a message.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FrameError {
    #[error("a frame of {length} bytes is over the limit of {limit}")]
    TooLong { length: usize, limit: usize },
    #[error("a frame is of the unknown kind {0}")]
    UnknownKind(u8),
    #[error("a frame's length does not fit its kind")]
    WrongLength,
}

impl From<TryGetError> for FrameError {
    fn from(_: TryGetError) -> Self {
        Self::WrongLength
    }
}

mod kind {
    pub const FOLLOW: u8 = 1;
    pub const OFFER: u8 = 2;
    pub const SEED_REQUEST: u8 = 3;
    pub const SEED: u8 = 4;
    pub const RESUME: u8 = 5;
    pub const ENTRIES: u8 = 6;
    pub const HEARTBEAT: u8 = 7;
    pub const ACK: u8 = 8;
    pub const BUSY: u8 = 9;
    pub const LEAVING: u8 = 10;
    pub const TAKE_OVER: u8 = 11;
}

impl Message {
    /// Appends the start of the frame to `head` and returns the rest, so that entries need not be copied.
    pub fn encode(self, head: &mut Vec<u8>) -> Result<Bytes, FrameError> {
        let start = head.len();
        head.put_u32(0);
        let payload = self.put_fields(head);
        let length = head.len() - start - 4 + payload.len();
        if length > MAX_FRAME_BYTES {
            head.truncate(start);
            return Err(FrameError::TooLong { length, limit: MAX_FRAME_BYTES });
        }
        head[start..start + 4].copy_from_slice(&(length as u32).to_be_bytes());
        Ok(payload)
    }

    fn put_fields(self, head: &mut Vec<u8>) -> Bytes {
        let mut put = |kind: u8, numbers: &[u64]| {
            head.put_u8(kind);
            numbers.iter().for_each(|number| head.put_u64(*number));
        };
        match self {
            Self::Follow { highest_epoch } => put(kind::FOLLOW, &[highest_epoch.0]),
            Self::Offer { log, sync_acks } => {
                let mut numbers = vec![log.volume.0, log.start.0, log.synced.0, log.end.0, sync_acks.into()];
                numbers.extend(log.epochs.iter().flat_map(|at| [at.epoch.0, at.offset.0, at.run.0, at.volume.0]));
                put(kind::OFFER, &numbers);
            }
            Self::SeedRequest => put(kind::SEED_REQUEST, &[]),
            Self::Seed { complete_at, bytes } => {
                put(kind::SEED, &[complete_at.0]);
                return bytes;
            }
            Self::Resume { volume, from } => put(kind::RESUME, &[volume.0, from.0]),
            Self::Entries { at, committed, bytes } => {
                put(kind::ENTRIES, &[at.0, committed.0]);
                return bytes;
            }
            Self::Heartbeat { committed } => put(kind::HEARTBEAT, &[committed.0]),
            Self::Ack { end, synced, seeding } => put(kind::ACK, &[end.0, synced.0, seeding.into()]),
            Self::Busy => put(kind::BUSY, &[]),
            Self::Leaving => put(kind::LEAVING, &[]),
            Self::TakeOver => put(kind::TAKE_OVER, &[]),
        }
        Bytes::new()
    }

    /// Takes one message off the front of `buffer`, or returns `None` if it has not all arrived.
    pub fn decode(buffer: &mut BytesMut, limit: usize) -> Result<Option<Self>, FrameError> {
        let Some(length) = buffer.first_chunk().map(|bytes| u32::from_be_bytes(*bytes) as usize) else {
            return Ok(None);
        };
        if length > limit {
            return Err(FrameError::TooLong { length, limit });
        }
        if buffer.len() < 4 + length {
            return Ok(None);
        }
        buffer.advance(4);
        let mut frame = buffer.split_to(length).freeze();
        let message = Self::take_fields(&mut frame)?;
        if frame.is_empty() { Ok(Some(message)) } else { Err(FrameError::WrongLength) }
    }

    fn take_fields(frame: &mut Bytes) -> Result<Self, FrameError> {
        let offset = |frame: &mut Bytes| frame.try_get_u64().map(LogOffset);
        Ok(match frame.try_get_u8()? {
            kind::FOLLOW => Self::Follow { highest_epoch: Epoch(frame.try_get_u64()?) },
            kind::OFFER => {
                let volume = VolumeId(frame.try_get_u64()?);
                let (start, synced, end) = (offset(frame)?, offset(frame)?, offset(frame)?);
                let sync_acks = frame.try_get_u64()? != 0;
                let mut epochs = Vec::new();
                while !frame.is_empty() {
                    let (epoch, offset) = (Epoch(frame.try_get_u64()?), offset(frame)?);
                    let (run, volume) = (RunId(frame.try_get_u64()?), VolumeId(frame.try_get_u64()?));
                    epochs.push(EpochStart { epoch, offset, run, volume });
                }
                Self::Offer { log: LogState { volume, start, synced, end, epochs, seeding: false }, sync_acks }
            }
            kind::SEED_REQUEST => Self::SeedRequest,
            kind::SEED => Self::Seed { complete_at: offset(frame)?, bytes: std::mem::take(frame) },
            kind::RESUME => Self::Resume { volume: VolumeId(frame.try_get_u64()?), from: offset(frame)? },
            kind::ENTRIES => {
                Self::Entries { at: offset(frame)?, committed: offset(frame)?, bytes: std::mem::take(frame) }
            }
            kind::HEARTBEAT => Self::Heartbeat { committed: offset(frame)? },
            kind::ACK => Self::Ack { end: offset(frame)?, synced: offset(frame)?, seeding: frame.try_get_u64()? != 0 },
            kind::BUSY => Self::Busy,
            kind::LEAVING => Self::Leaving,
            kind::TAKE_OVER => Self::TakeOver,
            unknown => return Err(FrameError::UnknownKind(unknown)),
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn frame(message: Message) -> Vec<u8> {
        let mut head = Vec::new();
        let payload = message.encode(&mut head).unwrap();
        [&head[..], &payload[..]].concat()
    }

    fn one_of_each() -> Vec<Message> {
        let (low, high, volume) = (LogOffset(7), LogOffset(u64::MAX), VolumeId(3));
        let epochs = vec![EpochStart { epoch: Epoch(1), offset: low, run: RunId(2), volume }; 2];
        let log = LogState { volume, start: low, synced: low + 1, end: high, epochs, seeding: false };
        vec![
            Message::Follow { highest_epoch: Epoch(9) },
            Message::Offer { log, sync_acks: true },
            Message::SeedRequest,
            Message::Seed { complete_at: low, bytes: Bytes::from_static(b"seed") },
            Message::Resume { volume, from: low },
            Message::Entries { at: high, committed: low, bytes: Bytes::from_static(b"entries") },
            Message::Heartbeat { committed: low },
            Message::Ack { end: high, synced: low, seeding: true },
            Message::Busy,
            Message::Leaving,
            Message::TakeOver,
        ]
    }

    #[test]
    fn every_message_survives_arriving_byte_by_byte() {
        let (mut buffer, mut decoded) = (BytesMut::new(), Vec::new());
        for byte in one_of_each().into_iter().flat_map(frame) {
            buffer.put_u8(byte);
            decoded.extend(Message::decode(&mut buffer, MAX_FRAME_BYTES).unwrap());
        }
        assert_eq!(decoded, one_of_each());
    }

    #[test]
    fn the_bytes_of_a_heartbeat_are_as_documented() {
        assert_eq!(frame(Message::Heartbeat { committed: LogOffset(258) }), [0, 0, 0, 9, 7, 0, 0, 0, 0, 0, 0, 1, 2]);
    }

    #[test]
    fn a_frame_over_the_limit_is_refused_from_its_length_alone() {
        let mut buffer = BytesMut::from(&b"GET "[..]);
        assert_eq!(Message::decode(&mut buffer, 256), Err(FrameError::TooLong { length: 0x4745_5420, limit: 256 }));
    }

    proptest! {
        #[test]
        fn any_frame_is_refused_or_read_whole(kind in 0..13u8, fields in prop::collection::vec(any::<u8>(), 0..80)) {
            let mut buffer = BytesMut::new();
            buffer.put_u32(fields.len() as u32 + 1);
            buffer.put_u8(kind);
            buffer.put_slice(&fields);
            let length = buffer.len();
            if let Ok(message) = Message::decode(&mut buffer, MAX_FRAME_BYTES) {
                prop_assert_eq!(message.map(|message| frame(message).len()), Some(length));
            }
        }
    }
}
