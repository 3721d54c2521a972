//! Reads any bytes as numbers and messages. A message takes a few bytes, so that mutations reach deep into a dialogue.

use gantry_protocol::{Epoch, EpochStart, LogOffset, RunId, VolumeId};
use gantry_replication::{LogState, Message};

pub struct Script<'a>(pub &'a [u8]);

impl Script<'_> {
    pub fn byte(&mut self) -> u8 {
        self.0.split_off_first().copied().unwrap_or(0)
    }

    fn number(&mut self) -> u64 {
        match self.byte() {
            small @ ..250 => small.into(),
            250 => 1 << 22,
            251 => 1 << 63,
            large => u64::MAX - u64::from(u8::MAX - large),
        }
    }

    fn offset(&mut self) -> LogOffset {
        LogOffset(self.number())
    }

    fn flag(&mut self) -> bool {
        self.byte() % 2 == 1
    }

    /// The kinds are numbered as on the wire.
    pub fn message(&mut self) -> Message {
        match self.byte() % 12 {
            1 => Message::Follow { highest_epoch: Epoch(self.number()) },
            2 => Message::Offer { sync_acks: self.flag(), log: self.log() },
            3 => Message::SeedRequest,
            4 => Message::Seed { complete_at: self.offset(), bytes: vec![self.byte()].into() },
            5 => Message::Resume { volume: VolumeId(self.number()), from: self.offset() },
            6 => Message::Entries {
                at: self.offset(),
                committed: self.offset(),
                bytes: vec![0; self.byte().into()].into(),
            },
            7 => Message::Heartbeat { committed: self.offset() },
            8 => Message::Ack { end: self.offset(), synced: self.offset(), seeding: self.flag() },
            9 => Message::Busy,
            10 => Message::Leaving,
            _ => Message::TakeOver,
        }
    }

    fn log(&mut self) -> LogState {
        let (volume, start, end) = (VolumeId(self.number()), self.offset(), self.offset());
        let epochs = (0..self.byte() % 4).map(|_| self.epoch(volume)).collect();
        LogState { volume, start, synced: end, end, epochs, seeding: false }
    }

    fn epoch(&mut self, volume: VolumeId) -> EpochStart {
        let epoch = self.number();
        EpochStart { epoch: Epoch(epoch), offset: self.offset(), run: RunId(epoch), volume }
    }
}
