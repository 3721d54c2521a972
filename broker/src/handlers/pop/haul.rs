//! Reads what the queues offer to a pop. It changes nothing.

use gantry_protocol::record::{self, NewMessage, Record};
use gantry_protocol::{QueueOffset, property};
use gantry_store::{Batch, ReadRequest, Store, StoreError};

use super::round::{Order, Prospect};
use crate::catalog::Catalog;
use crate::consumers::filter::{self, Filter};
use crate::pop::{Delivery, Offer};

const HANDLE_PROPERTY: &str = "POP_CK";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    Memory,
    /// The thread may wait.
    Disk,
}

pub enum Snag {
    NeedsDisk,
    Failed(StoreError),
}

/// Messages, as a pull returns them.
pub struct Haul<'a> {
    store: &'a Store<Catalog>,
    order: &'a Order,
    source: Source,
    pub records: Vec<u8>,
    pub count: usize,
}

impl<'a> Haul<'a> {
    pub fn new(store: &'a Store<Catalog>, order: &'a Order, source: Source) -> Self {
        Self { store, order, source, records: Vec::new(), count: 0 }
    }

    pub fn is_full(&self) -> bool {
        self.count >= self.order.max_count || self.records.len() >= self.order.max_bytes
    }

    /// Adds what fits from one queue. Returns those offsets, and the first one that is still new.
    pub fn add(&mut self, prospect: &Prospect) -> Result<(Vec<QueueOffset>, QueueOffset), Snag> {
        let Prospect { queue_id, next, ref offer, .. } = *prospect;
        match offer {
            Offer::New => self.add_new(queue_id, next),
            Offer::Again(due) => Ok((self.add_known(queue_id, due, 0)?, next)),
            Offer::Repeat(given) => Ok((self.add_known(queue_id, given, 1)?, next)),
            Offer::Blocked => Ok((Vec::new(), next)),
        }
    }

    /// Each gets its deliveries so far, less the `uncounted`, as its number of retries.
    pub fn add_known(
        &mut self,
        queue_id: u32,
        known: &[(QueueOffset, Delivery)],
        uncounted: u32,
    ) -> Result<Vec<QueueOffset>, Snag> {
        let mut offsets = Vec::new();
        for &(offset, delivery) in known {
            if self.is_full() {
                break;
            }
            let mut batch = match self.read(queue_id, offset, 1, None) {
                Ok(batch) if batch.count == 1 && self.has_room_for(batch.records.len()) => batch,
                Err(snag) if offsets.is_empty() || matches!(snag, Snag::NeedsDisk) => return Err(snag),
                _ => break,
            };
            record::add_reconsume_times(&mut batch.records, delivery.count - uncounted);
            let Ok(record) = Record::read(&mut &batch.records[..]) else { break };
            self.push(&record, &batch.records);
            offsets.push(offset);
        }
        Ok(offsets)
    }

    fn add_new(&mut self, queue_id: u32, from: QueueOffset) -> Result<(Vec<QueueOffset>, QueueOffset), Snag> {
        let batch = self.read(queue_id, from, self.order.max_count - self.count, self.order.filter.as_ref())?;
        if !self.has_room_for(batch.records.len()) {
            return Ok((Vec::new(), from));
        }
        self.records.reserve(batch.records.len());
        let (mut offsets, mut rest) = (Vec::with_capacity(batch.count), &batch.records[..]);
        while let (bytes, Ok(record)) = (rest, Record::read(&mut rest)) {
            if self.has_wanted_tag(&record) {
                self.push(&record, &bytes[..bytes.len() - rest.len()]);
                offsets.push(record.placement.queue_offset);
            }
        }
        Ok((offsets, batch.next))
    }

    /// Queues know only hashes, and not every client that pops checks tags again.
    fn has_wanted_tag(&self, record: &Record<'_>) -> bool {
        !matches!(self.order.filter, Some(Filter::Tags(_))) || {
            let tag = property::text(record.properties, property::TAGS);
            filter::tags(&self.order.expression).any(|wanted| Some(wanted) == tag)
        }
    }

    fn has_room_for(&self, bytes: usize) -> bool {
        self.count == 0 || self.records.len() + bytes <= self.order.max_bytes
    }

    fn push(&mut self, record: &Record<'_>, bytes: &[u8]) {
        // A popped message that was sent on still has its old handle, which Java would take for the new one.
        if property::property(record.properties, HANDLE_PROPERTY).is_some() {
            let properties = &property::edited(record.properties, &[(HANDLE_PROPERTY, None)]);
            NewMessage { properties, ..record.as_new() }.encode(record.placement, &mut self.records);
        } else {
            self.records.extend_from_slice(bytes);
        }
        self.count += 1;
    }

    fn read(&self, queue_id: u32, from: QueueOffset, max_count: usize, filter: Option<&Filter>) -> Result<Batch, Snag> {
        let (topic, max_bytes) = (&self.order.topic, self.order.max_bytes.saturating_sub(self.records.len()));
        let request = ReadRequest { topic, queue_id, from, max_count, max_bytes, filter: filter.map(|it| it as _) };
        let read = match self.source {
            Source::Memory => self.store.read_if_hot(&request).ok_or(Snag::NeedsDisk)?,
            Source::Disk => self.store.read(&request),
        };
        match read {
            // It has just expired, which the next round will see.
            Err(StoreError::BeforeStart { .. }) => Ok(Batch { next: from, ..Batch::default() }),
            read => read.map_err(Snag::Failed),
        }
    }
}
