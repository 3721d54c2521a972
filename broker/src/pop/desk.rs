//! The master's side of pop: the flights as the end of the log will leave them, and the way into the log.
//!
//! No lock here is held across an `await`. A connection whose client does not read is not polled, and would stop the others.

use std::hash::{BuildHasher, RandomState};

use gantry_protocol::record::NewMessage;
use gantry_protocol::{LogOffset, QueueOffset};
use gantry_store::Priority;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::oneshot;

use super::{Entry, Flight, Flights, Step};
use crate::catalog::Change;
use crate::consumers::OffsetBuffer;
use crate::consumers::rewind::Place;
use crate::node::{Node, now_ms};
use crate::refusal::Refusal;
use crate::term::Term;

const DISK_TURNS: usize = 32;

/// A receipt handle, as far as it matters.
#[derive(Clone, Copy)]
pub struct Claim {
    pub queue_id: u32,
    pub offset: QueueOffset,
    pub stamp_ms: i64,
}

/// Acks, or with `invisible_ms` changes of that time.
pub struct Receipts {
    pub topic: String,
    pub group: String,
    pub claims: Vec<Claim>,
    pub invisible_ms: Option<u64>,
}

/// For each claim the stamp of its newest handle, or `None` if it is refused.
type Verdicts = Vec<Option<i64>>;
type Reply = oneshot::Sender<Result<(Verdicts, LogOffset), Refusal>>;

#[derive(Default)]
struct Ahead {
    flights: Flights,
    /// Where the last reset or deletion ends. What was read before that is committed may be void.
    upheaval: LogOffset,
    /// Where the last entry ends that has changed the flights.
    written: LogOffset,
}

#[derive(Default)]
pub struct Desk {
    /// Taken after the term's offsets.
    ahead: Mutex<Ahead>,
    /// Each belongs to an open request.
    receipts: Mutex<Vec<(Receipts, Reply)>>,
    disk_turns: [Mutex<()>; DISK_TURNS],
    hasher: RandomState,
}

impl Desk {
    pub fn new(flights: Flights) -> Self {
        Self { ahead: Mutex::new(Ahead { flights, ..Ahead::default() }), ..Self::default() }
    }

    /// Appends any change with `write`, and keeps the flights in step with it.
    pub fn follow(
        &self,
        change: Change,
        write: impl FnOnce(Change) -> Result<LogOffset, Refusal>,
    ) -> Result<LogOffset, Refusal> {
        let upheaves = matches!(change, Change::Reset { .. } | Change::DeleteTopic { .. } | Change::DeleteGroup { .. });
        if !upheaves && !matches!(change, Change::Offsets(_)) {
            return write(change);
        }
        let mut ahead = self.ahead.lock();
        if !upheaves && ahead.flights.is_empty() {
            return write(change);
        }
        let end = write(change.clone())?;
        ahead.flights.follow(&change);
        ahead.written = end;
        if upheaves {
            ahead.upheaval = end;
        }
        Ok(end)
    }

    pub fn upheaval(&self) -> LogOffset {
        self.ahead.lock().upheaval
    }

    /// Keeps a group's pops from reading the same messages off the disk, which only one of them could have.
    pub fn disk_turn(&self, topic: &str, group: &str) -> MutexGuard<'_, ()> {
        self.disk_turns[self.hasher.hash_one((topic, group)) as usize % DISK_TURNS].lock()
    }
}

/// While this lives, nothing else changes any flight or offset.
pub struct View<'a> {
    term: &'a Term,
    offsets: MutexGuard<'a, OffsetBuffer>,
    ahead: MutexGuard<'a, Ahead>,
}

impl<'a> View<'a> {
    pub fn of(term: &'a Term) -> Self {
        let offsets = term.offsets.lock();
        Self { term, offsets, ahead: term.pops.ahead.lock() }
    }

    pub fn flights(&self) -> &Flights {
        &self.ahead.flights
    }

    pub fn upheaval(&self) -> LogOffset {
        self.ahead.upheaval
    }

    /// The first message that the group has not been given, if it has begun this queue.
    pub fn next(&self, at: Place<'_>) -> Option<QueueOffset> {
        let Place { topic, queue_id, group } = at;
        let flying = self.flights().get(at).map(Flight::next);
        let buffered = flying.or_else(|| self.offsets.get(topic, group, queue_id));
        buffered.or_else(|| self.term.store().machine().offset(topic, group, queue_id))
    }

    /// Appends one entry, and returns where it ends.
    pub fn record(&mut self, entries: Vec<Entry>, dead_letters: &[NewMessage<'_>]) -> Result<LogOffset, Refusal> {
        let change = Change::Pop(entries.clone());
        self.ahead.written = match dead_letters {
            [] => self.term.append(change)?,
            _ => self.term.append_together(dead_letters, change, Priority::Message)?,
        };
        for entry in &entries {
            self.ahead.flights.apply(entry, |at, floor| self.offsets.note_pop(at, floor));
        }
        Ok(self.ahead.written)
    }
}

impl Node {
    /// Returns once the receipts are committed. All that arrive meanwhile share the next entry.
    pub async fn take_receipts(&self, receipts: Receipts) -> Result<Verdicts, Refusal> {
        let (term, (reply, mut replied)) = (self.term()?, oneshot::channel());
        term.pops.receipts.lock().push((receipts, reply));
        tokio::task::yield_now().await;
        let written = term.pops.ahead.lock().written;
        if replied.is_empty() && term.progress().committed < written {
            // If this fails, so does the wait below.
            let _ = term.committed(written).await;
        }
        let outcome = match replied.try_recv() {
            Ok(outcome) => outcome,
            Err(_) => {
                self.write_receipts(&term);
                replied.await.map_err(|_| Refusal::NotMaster)?
            }
        };
        let (verdicts, end) = outcome?;
        term.committed(end).await?;
        Ok(verdicts)
    }

    fn write_receipts(&self, term: &Term) {
        let mut view = View::of(term);
        let waiting = std::mem::take(&mut *term.pops.receipts.lock());
        let mut ruling = Ruling { limit: view.flights().limit(self.config.max_in_flight), ..Ruling::default() };
        let now_ms = now_ms();
        let verdicts: Vec<_> = waiting.iter().map(|(receipts, _)| ruling.judge(&view, receipts, now_ms)).collect();
        let Ruling { entries, mut unblocked, .. } = ruling;
        // An ack that is repeated is true only once the first is committed.
        let end = if entries.is_empty() { Ok(view.ahead.written) } else { view.record(entries, &[]) };
        drop(view);
        unblocked.dedup();
        unblocked.into_iter().for_each(|(topic, queue_id)| self.journal.wake_queue(topic, queue_id));
        for ((_, reply), verdicts) in waiting.into_iter().zip(verdicts) {
            let _ = reply.send(end.clone().map(|end| (verdicts, end)));
        }
    }
}

/// What a batch of receipts comes to.
#[derive(Default)]
struct Ruling<'a> {
    limit: usize,
    entries: Vec<Entry>,
    /// The topics and queues whose held pops may get something sooner than they think.
    unblocked: Vec<(&'a str, u32)>,
}

impl<'a> Ruling<'a> {
    fn judge(&mut self, view: &View<'_>, receipts: &'a Receipts, now_ms: i64) -> Verdicts {
        let Receipts { topic, group, claims, invisible_ms } = receipts;
        let judge = |&Claim { queue_id, offset, stamp_ms }: &Claim| {
            let at = Place { topic, queue_id, group };
            let Some(flight) = view.flights().get(at).filter(|flight| flight.holds(offset)) else {
                let is_done = invisible_ms.is_none() && view.next(at).is_some_and(|next| offset < next);
                return is_done.then_some(stamp_ms);
            };
            let delivery = flight.named(offset, stamp_ms)?;
            let stamp_ms = delivery.stamp_ms.max(now_ms);
            let (step, unblocks) = match *invisible_ms {
                None => (Step::Settle(vec![offset]), flight.is_ordered() || flight.len() >= self.limit),
                Some(invisible_ms) => (
                    Step::Hide { offsets: vec![offset], stamp_ms, invisible_ms },
                    stamp_ms.saturating_add_unsigned(invisible_ms) < delivery.visible_ms,
                ),
            };
            self.unblocked.extend(unblocks.then_some((topic.as_str(), queue_id)));
            self.add(at, step);
            Some(stamp_ms)
        };
        claims.iter().map(judge).collect()
    }

    fn add(&mut self, at: Place<'_>, step: Step) {
        let Some(entry) = self.entries.last_mut().filter(|last| last.topic == at.topic && last.group == at.group)
        else {
            let (topic, group) = (at.topic.to_owned(), at.group.to_owned());
            return self.entries.push(Entry { topic, group, steps: vec![(at.queue_id, step)] });
        };
        match (entry.steps.last_mut(), step) {
            (Some((queue_id, Step::Settle(all))), Step::Settle(more)) if *queue_id == at.queue_id => all.extend(more),
            (_, step) => entry.steps.push((at.queue_id, step)),
        }
    }
}
