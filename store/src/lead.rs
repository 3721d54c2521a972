//! The master's appends.

use std::collections::VecDeque;

use gantry_protocol::record::{NewMessage, Placement, Record};
use gantry_protocol::{Epoch, EpochStart, LogOffset, RunId};

use crate::entry::{Item, Pending};
use crate::log::Priority;
use crate::log::frame::{self, kind};
use crate::next_offsets::NextOffsets;
use crate::queue::{Mark, Pointer, TagHash};
use crate::retention::SpaceGuard;
use crate::state::{Machine, State};
use crate::{Result, Store, StoreError, Tail};

/// These bound the memory that a stalled replica or a stalled disk can cost.
const MAX_PENDING_ITEMS: usize = 1 << 18;
const MAX_RECENT_POINTERS: usize = 1 << 22;
/// A write buffer that one large batch blew up is not kept.
const KEPT_BUFFER_BYTES: usize = 1 << 20;

/// What a master has decided ahead of the commit point. It is dropped when the epoch ends.
pub(crate) struct Office {
    epoch: Epoch,
    next_offsets: NextOffsets,
    space: SpaceGuard,
    buffer: Vec<u8>,
}

impl Office {
    /// Encodes messages into the buffer, which will be written at `base`. `open` leaves their entry unfinished.
    fn stage<C>(
        &mut self,
        base: LogOffset,
        messages: &[NewMessage<'_>],
        open: bool,
        stamp: &mut Stamp<'_>,
        pending: &mut VecDeque<Pending<C>>,
    ) {
        let first = pending.len();
        for (index, message) in messages.iter().enumerate() {
            let (topic, at) = self.next_offsets.take(message.topic, message.queue_id);
            let (offset, mark) = (base + self.buffer.len() as u64, (stamp.mark)(message));
            let placement = Placement { queue_offset: at, log_offset: offset, stored_ms: stamp.now_ms };
            frame::push(&mut self.buffer, offset, kind::MESSAGE, open || index + 1 < messages.len(), |out| {
                message.encode(placement, out);
                if mark != Mark::default() {
                    mark.encode(out);
                }
            });
            let pointer =
                Pointer { offset, stored_ms: stamp.now_ms, tag: TagHash::in_properties(message.properties), mark };
            pending.push_back(Pending {
                entry_end: offset,
                item: Item::Message { topic, queue_id: message.queue_id, at, pointer },
            });
            stamp.placements.push(placement);
        }
        self.end_entry(base, first, pending);
    }

    /// Makes the items from `first` on one entry, which ends where the buffer does.
    fn end_entry<C>(&self, base: LogOffset, first: usize, pending: &mut VecDeque<Pending<C>>) {
        pending.range_mut(first..).for_each(|staged| staged.entry_end = base + self.buffer.len() as u64);
    }
}

/// What an append gives to each of its messages.
pub struct Stamp<'a> {
    pub now_ms: i64,
    /// It must make no call to the store.
    pub mark: &'a dyn Fn(&NewMessage<'_>) -> Mark,
    /// Gets each message's place.
    pub placements: &'a mut Vec<Placement>,
}

impl<M: Machine> Store<M> {
    /// Appends an epoch entry, and lets this replica append in that epoch. Returns the new end of the log.
    pub fn begin_epoch(&self, epoch: Epoch, run: RunId) -> Result<LogOffset> {
        let mut tail = self.tail.lock();
        if tail.seed.is_some() {
            return Err(StoreError::NotLeading);
        }
        let start = EpochStart { epoch, offset: self.log.end(), run, volume: tail.volume };
        let end = self.append_item(&mut tail, kind::EPOCH, &serde_json::to_vec(&start)?, Item::Epoch(start))?;
        let office = self.open_office(epoch, &self.state.read(), &tail.pending);
        tail.office = Some(office);
        Ok(end)
    }

    /// Once this returns, no append of the master succeeds.
    pub fn end_epoch(&self) {
        self.tail.lock().office = None;
    }

    /// Appends all the entries in one write, or none. Each is a batch that is kept or lost as a whole.
    ///
    /// Returns the new end of the log.
    pub fn append_messages<'a>(
        &self,
        epoch: Epoch,
        entries: impl IntoIterator<Item = &'a [NewMessage<'a>]>,
        stamp: Stamp<'_>,
    ) -> Result<LogOffset> {
        self.append_staged(epoch, Priority::Message, stamp, |office, base, stamp, pending| {
            entries.into_iter().for_each(|messages| office.stage(base, messages, false, stamp, pending));
        })
    }

    /// Appends messages from another log, each with the store time that it has there.
    pub fn append_copies(&self, epoch: Epoch, records: &[Record<'_>], stamp: Stamp<'_>) -> Result<LogOffset> {
        self.append_staged(epoch, Priority::Message, stamp, |office, base, stamp, pending| {
            for record in records {
                stamp.now_ms = record.placement.stored_ms;
                office.stage(base, &[record.as_new()], false, stamp, pending);
            }
        })
    }

    /// Appends messages and a change as one entry. The change must edit no queue.
    pub fn append_together(
        &self,
        epoch: Epoch,
        messages: &[NewMessage<'_>],
        change: M::Change,
        priority: Priority,
        stamp: Stamp<'_>,
    ) -> Result<LogOffset> {
        let payload = serde_json::to_vec(&change)?;
        self.append_staged(epoch, priority, stamp, |office, base, stamp, pending| {
            let first = pending.len();
            office.stage(base, messages, true, stamp, pending);
            let offset = base + office.buffer.len() as u64;
            frame::push(&mut office.buffer, offset, kind::CHANGE, false, |out| out.extend_from_slice(&payload));
            pending.push_back(Pending { entry_end: offset, item: Item::Change(Box::new(change)) });
            office.end_entry(base, first, pending);
        })
    }

    fn append_staged(
        &self,
        epoch: Epoch,
        priority: Priority,
        mut stamp: Stamp<'_>,
        stage: impl FnOnce(&mut Office, LogOffset, &mut Stamp<'_>, &mut VecDeque<Pending<M::Change>>),
    ) -> Result<LogOffset> {
        let Tail { pending, office, .. } = &mut *self.tail.lock();
        let office = office.as_mut().filter(|office| office.epoch == epoch).ok_or(StoreError::NotLeading)?;
        if pending.len() > MAX_PENDING_ITEMS || self.state.read().recent_pointers > MAX_RECENT_POINTERS {
            return Err(StoreError::Busy);
        }
        if priority == Priority::Message {
            self.require_space(&mut office.space, stamp.now_ms)?;
        }

        let pending_before = pending.len();
        stage(office, self.log.end(), &mut stamp, pending);
        let written = self.log.append(&office.buffer, priority);
        office.space.wrote(office.buffer.len() as u64);
        office.buffer.clear();
        office.buffer.shrink_to(KEPT_BUFFER_BYTES);
        if written.is_err() {
            for refused in pending.drain(pending_before..).rev() {
                if let Item::Message { topic, queue_id, at, .. } = refused.item {
                    office.next_offsets.set(&topic, queue_id, at);
                    stamp.placements.pop();
                }
            }
        }
        written
    }

    /// Appends a change to the [`Machine`], even on a disk that is too full for messages.
    pub fn append_change(&self, epoch: Epoch, change: M::Change) -> Result<LogOffset> {
        let payload = serde_json::to_vec(&change)?;
        self.append_as_master(epoch, kind::CHANGE, &payload, Item::Change(Box::new(change)))
    }

    pub(crate) fn append_as_master(
        &self,
        epoch: Epoch,
        kind: u8,
        payload: &[u8],
        item: Item<M::Change>,
    ) -> Result<LogOffset> {
        let mut tail = self.tail.lock();
        if tail.office.as_ref().is_none_or(|office| office.epoch != epoch) {
            return Err(StoreError::NotLeading);
        }
        if tail.pending.len() > 2 * MAX_PENDING_ITEMS {
            return Err(StoreError::Busy);
        }
        self.append_item(&mut tail, kind, payload, item)
    }

    fn append_item(&self, tail: &mut Tail<M>, kind: u8, payload: &[u8], item: Item<M::Change>) -> Result<LogOffset> {
        let mut bytes = Vec::with_capacity(frame::HEADER_BYTES + payload.len());
        frame::push(&mut bytes, self.log.end(), kind, false, |out| out.extend_from_slice(payload));
        let entry_end = self.log.append(&bytes, Priority::Essential)?;
        if let Some(office) = &mut tail.office {
            office.next_offsets.note::<M>(&item);
        }
        tail.pending.push_back(Pending { entry_end, item });
        Ok(entry_end)
    }

    fn open_office(&self, epoch: Epoch, state: &State<M>, pending: &VecDeque<Pending<M::Change>>) -> Office {
        let space = SpaceGuard::new(self.options.reserved_bytes);
        let mut office = Office { epoch, next_offsets: NextOffsets::after(state), space, buffer: Vec::new() };
        for inherited in pending {
            office.next_offsets.note::<M>(&inherited.item);
        }
        office
    }

    fn require_space(&self, guard: &mut SpaceGuard, now_ms: i64) -> Result<()> {
        if guard.is_stale(now_ms) {
            let (was_full, space) = (guard.is_full(), self.root.space()?);
            guard.measured(space, now_ms);
            match (was_full, guard.is_full()) {
                (false, true) => tracing::warn!(free_bytes = space.free, "the disk is full: refusing sends"),
                (true, false) => tracing::info!(free_bytes = space.free, "the disk has room again: accepting sends"),
                _ => {}
            }
        }
        if guard.is_full() { Err(StoreError::DiskFull(self.root.path().to_owned())) } else { Ok(()) }
    }
}
