//! Gathers records into writes to the new store, and keeps a tally of them.

use std::path::Path;

use gantry_broker::offline::{Import, NewStore, Offsets};
use gantry_protocol::QueueOffset;
use gantry_protocol::pop::ModeSetting;
use gantry_protocol::record::{NewMessage, Placement, Record};

use crate::error::{ImportError, Result};
use crate::tally::Tally;

const WRITE_BYTES: usize = 1 << 20;

pub struct Writer {
    store: NewStore,
    records: Vec<u8>,
    tally: Tally,
}

impl Writer {
    pub fn create(dir: &Path, import: Import) -> Result<Self> {
        Ok(Self { store: NewStore::create(dir, import)?, records: Vec::new(), tally: Tally::default() })
    }

    pub fn start_queue(&self, topic: &str, queue_id: u32, first: QueueOffset) -> Result<()> {
        Ok(self.store.start_queue(topic, queue_id, first)?)
    }

    /// One whole record, as it is.
    pub fn copy(&mut self, record: &[u8]) -> Result<()> {
        self.records.extend_from_slice(record);
        self.flush_from(WRITE_BYTES)
    }

    /// A message for a hidden queue, each of which starts anew at 0.
    pub fn hold(&mut self, message: NewMessage<'_>, stored_ms: i64) -> Result<()> {
        let placement = Placement { queue_offset: QueueOffset(0), log_offset: Default::default(), stored_ms };
        message.encode(placement, &mut self.records);
        self.flush_from(WRITE_BYTES)
    }

    pub fn finish(mut self, offsets: Offsets, modes: &[ModeSetting]) -> Result<Tally> {
        self.flush_from(1)?;
        self.store.finish(offsets, modes)?;
        Ok(self.tally)
    }

    fn flush_from(&mut self, bytes: usize) -> Result<()> {
        if self.records.len() >= bytes {
            let records = Record::read_all(&self.records).map_err(|error| ImportError::Check(error.to_string()))?;
            records.iter().for_each(|record| self.tally.add(record));
            self.store.append(&records)?;
            self.records.clear();
        }
        Ok(())
    }
}
