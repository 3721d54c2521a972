//! The master's work on timers: learning of new ones, delivering those that are due, and saving them from retention.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, Ordering};
use std::time::Duration;

use gantry_protocol::record::NewMessage;
use gantry_protocol::{LogOffset, QueueOffset, property};
use gantry_store::{Priority, Store, StoreError, Stored};
use parking_lot::Mutex;

use super::agenda::{Agenda, BLOCK, Seat};
use super::progress::{Advance, Sweep};
use super::{Lane, TimerProgress, Turn, identity, lanes};
use crate::catalog::{Catalog, Change};
use crate::held::{Detour, LEVEL_TOPIC};
use crate::node::{Node, blocking, now_ms};
use crate::refusal::Refusal;
use crate::term::Term;

/// One entry of the log holds at most this many timers, and ends with the one that reaches the bytes.
const BATCH_TIMERS: usize = 1024;
const BATCH_BYTES: usize = 4 << 20;
/// Timers that arrive or fall due within this time share a round.
const SHORTEST_SLEEP: Duration = Duration::from_millis(5);
/// The clock may be set meanwhile.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);
/// A master with a sound slave gives way in this time. After it, one damaged timer stops holding up all others.
const DAMAGE_PATIENCE_MS: i64 = 30_000;

pub struct Timers {
    /// Held across reads from the disk, so only threads that may wait take it.
    desk: Mutex<Desk>,
    pending: AtomicU64,
    /// The due time of the next timer, as of the last round.
    next_due_ms: AtomicI64,
    crowded: AtomicBool,
}

struct Desk {
    agenda: Agenda,
    /// What earlier masters did.
    inherited: TimerProgress,
    /// The agenda has heard of each lane's timers up to here, and of all that lie before `known_before` in the log.
    noted: BTreeMap<Lane, QueueOffset>,
    known_before: LogOffset,
    /// Nothing fires before this is known, because a recall may be on its way there.
    carried_to: LogOffset,
    damaged_since_ms: Option<i64>,
    /// Timers are on their way to an heir. A copy that retention made meanwhile would go there too.
    is_lending: bool,
}

/// Pending timers, with their records.
#[derive(Default)]
struct Bundle {
    timers: Vec<(Turn, Seat)>,
    records: Vec<Stored>,
    bytes: usize,
}

enum Round {
    Fired { end: LogOffset, delivered: usize },
    Idle { next_due_ms: Option<i64> },
}

impl Timers {
    pub fn new(inherited: TimerProgress) -> Self {
        let (agenda, noted, start) = (Agenda::default(), BTreeMap::new(), LogOffset(0));
        let desk = Desk {
            agenda,
            inherited,
            noted,
            known_before: start,
            carried_to: start,
            damaged_since_ms: None,
            is_lending: false,
        };
        Self { desk: Mutex::new(desk), pending: 0.into(), next_due_ms: i64::MAX.into(), crowded: false.into() }
    }

    pub fn pending(&self) -> u64 {
        self.pending.load(Ordering::Relaxed)
    }

    pub fn late_ms(&self, now_ms: i64) -> i64 {
        now_ms.saturating_sub(self.next_due_ms.load(Ordering::Relaxed)).max(0)
    }

    /// Whether the disk is filling with timers. New ones must then wait, because delivering takes room too.
    pub fn is_crowded(&self) -> bool {
        self.crowded.load(Ordering::Relaxed)
    }

    pub fn set_crowded(&self, crowded: bool) {
        self.crowded.store(crowded, Ordering::Relaxed);
    }

    /// Where the oldest pending timer lies. It waits for the disk.
    pub fn oldest(&self, store: &Store<Catalog>) -> Result<Option<LogOffset>, StoreError> {
        let mut desk = self.desk.lock();
        desk.catch_up(store)?;
        self.pending.store(desk.agenda.pending(), Ordering::Relaxed);
        let mut oldest = Vec::new();
        for (lane, at) in desk.noted.keys().filter_map(|&lane| Some((lane, desk.agenda.pending_in(lane).next()?))) {
            oldest.extend(turns(store, lane, at..at + 1)?.first().map(|turn| turn.offset));
        }
        Ok(oldest.into_iter().min())
    }

    /// Copies one batch of the pending timers that lie before `start` to the end of the log. Returns where the entry
    /// ends and how many bytes were copied, if any were. It waits for the disk.
    pub fn carry(&self, term: &Term, start: LogOffset) -> Result<Option<(LogOffset, usize)>, Refusal> {
        let (mut desk, store) = (self.desk.lock(), term.store());
        let Bundle { timers, records, bytes } =
            if desk.is_lending { Bundle::default() } else { desk.oldest_before(store, start)? };
        if timers.is_empty() {
            return Ok(None);
        }
        let messages: Vec<_> = records.iter().map(|stored| stored.record().as_new()).collect();
        desk.carried_to = desk.finish(term, &timers, None, &messages, Priority::Essential)?;
        Ok(Some((desk.carried_to, bytes)))
    }

    /// The next timers for an heir. They stay pending until it has them.
    fn lend(&self, store: &Store<Catalog>) -> Result<Bundle, StoreError> {
        let mut desk = self.desk.lock();
        desk.is_lending = true;
        self.next_due_ms.store(i64::MAX, Ordering::Relaxed);
        desk.catch_up(store)?;
        self.pending.store(desk.agenda.pending(), Ordering::Relaxed);
        desk.oldest_before(store, LogOffset(u64::MAX))
    }

    fn round(&self, term: &Term, now_ms: i64) -> Result<Round, Refusal> {
        let (mut desk, store) = (self.desk.lock(), term.store());
        desk.is_lending = false;
        desk.catch_up(store)?;
        self.pending.store(desk.agenda.pending(), Ordering::Relaxed);
        if desk.known_before < desk.carried_to {
            return Ok(Round::Idle { next_due_ms: Some(now_ms) });
        }
        if desk.agenda.needs_refill() {
            desk.agenda.refill(|lane, part| turns(store, lane, part))?;
        }
        self.next_due_ms
            .store(desk.agenda.upcoming().next().map_or(i64::MAX, |(turn, _)| turn.due_ms), Ordering::Relaxed);
        // Both times are rounded down, so an equal one could still be early.
        let due = desk.agenda.upcoming().take_while(|(turn, _)| turn.due_ms < now_ms).take(BATCH_TIMERS);
        let (mut timers, mut records, mut bytes) = (due.collect::<Vec<_>>(), Vec::new(), 0);
        let mut taken = 0;
        while let Some(&(turn, _)) = timers.get(taken).filter(|_| bytes < BATCH_BYTES) {
            let stored = desk.deliverable(store, turn, now_ms)?;
            bytes += stored.as_ref().map_or(0, Stored::size);
            records.extend(stored);
            taken += 1;
        }
        timers.truncate(taken);
        let Some(&(up_to, _)) = timers.last() else {
            return Ok(Round::Idle { next_due_ms: desk.agenda.upcoming().next().map(|(turn, _)| turn.due_ms) });
        };
        let deliveries: Vec<_> = {
            let catalog = store.machine();
            records.iter().filter_map(|stored| Some((delivery(&catalog, stored)?, stored.record().as_new()))).collect()
        };
        let messages: Vec<_> = deliveries.iter().map(|(detour, message)| detour.applied_to(message)).collect();
        let sweep = Sweep { before: desk.known_before, up_to };
        let end = desk.finish(term, &timers, Some(sweep), &messages, Priority::Message)?;
        desk.damaged_since_ms = None;
        Ok(Round::Fired { end, delivered: messages.len() })
    }
}

impl Desk {
    /// One batch from the front of the lanes, so that their floors can pass it. Only a lone timer may exceed its size.
    fn oldest_before(&self, store: &Store<Catalog>, end: LogOffset) -> Result<Bundle, StoreError> {
        let mut bundle = Bundle::default();
        for &lane in self.noted.keys() {
            for at in self.agenda.pending_in(lane) {
                let Some(turn) = turns(store, lane, at..at + 1)?.pop().filter(|turn| turn.offset < end) else { break };
                let stored = store.message(turn.offset)?;
                if bundle.timers.len() >= BATCH_TIMERS
                    || (bundle.bytes > 0 && bundle.bytes + stored.size() > BATCH_BYTES)
                {
                    return Ok(bundle);
                }
                bundle.bytes += stored.size();
                bundle.timers.push((turn, (lane, at)));
                bundle.records.push(stored);
            }
        }
        Ok(bundle)
    }

    fn catch_up(&mut self, store: &Store<Catalog>) -> Result<(), StoreError> {
        let committed = store.extent().committed;
        for (lane, range) in lanes(store) {
            let noted = self.noted.entry(lane).or_insert(self.inherited.floor(lane).max(range.start));
            while *noted < range.end {
                let mut turns = turns(store, lane, *noted..range.end.min(*noted + BLOCK))?;
                // A sweep speaks for a stretch of the log, so nothing beyond that stretch may fire.
                turns.retain(|turn| turn.offset < committed);
                if turns.is_empty() {
                    break;
                }
                for turn in turns {
                    if !self.inherited.has_swept(turn) {
                        self.agenda.add((lane, *noted), turn);
                    }
                    *noted = *noted + 1;
                }
            }
        }
        self.known_before = committed;
        Ok(())
    }

    /// `None` for a recall, and for a timer that was recalled or is given up for damaged.
    fn deliverable(&mut self, store: &Store<Catalog>, turn: Turn, now_ms: i64) -> Result<Option<Stored>, StoreError> {
        if turn.is_recall() {
            return Ok(None);
        }
        let read = || {
            let stored = store.message(turn.offset)?;
            for recall in self.agenda.recalls_of(turn) {
                if identity(store.message(recall.offset)?.record().properties) == identity(stored.record().properties) {
                    return Ok(None);
                }
            }
            Ok(Some(stored))
        };
        match read() {
            Err(damage @ StoreError::Damaged { .. })
                if now_ms - *self.damaged_since_ms.get_or_insert(now_ms) > DAMAGE_PATIENCE_MS =>
            {
                tracing::error!("a delayed message is lost: {damage}");
                Ok(None)
            }
            read => read,
        }
    }

    /// Appends the messages, in one entry with the news that these timers are done.
    fn finish(
        &mut self,
        term: &Term,
        timers: &[(Turn, Seat)],
        sweep: Option<Sweep>,
        messages: &[NewMessage<'_>],
        priority: Priority,
    ) -> Result<LogOffset, Refusal> {
        timers.iter().for_each(|&(turn, seat)| self.agenda.remove(seat, turn));
        let lanes: BTreeSet<_> = timers.iter().map(|&(_, (lane, _))| lane).collect();
        let floor = |lane| self.agenda.pending_in(lane).next().or(self.noted.get(&lane).copied());
        let floors = lanes.into_iter().filter_map(|lane| Some((lane, floor(lane)?))).collect();
        let appended = term.append_together(messages, Change::Timers(Advance { sweep, floors }), priority);
        appended.inspect_err(|_| timers.iter().for_each(|&(turn, seat)| self.agenda.add(seat, turn)))
    }
}

fn turns(store: &Store<Catalog>, lane: Lane, part: std::ops::Range<QueueOffset>) -> Result<Vec<Turn>, StoreError> {
    let (topic, queue_id) = lane.queue();
    Ok(store.pointers(topic, queue_id, part.start, part.end.since(part.start))?.1.iter().map(Turn::of).collect())
}

fn delivery(catalog: &Catalog, stored: &Stored) -> Option<Detour> {
    let record = stored.record();
    let mut detour = catalog.way_out(record.properties)?;
    if record.topic == LEVEL_TOPIC {
        detour.properties = property::edited(&detour.properties, &[(property::TIMER_DUE_MS, None)]);
    }
    Some(detour)
}

impl Node {
    /// A set with an heir fires nothing itself, because it may not know whether the heir has a timer too.
    async fn lend_timers(&self, term: &Arc<Term>, heir: &str) -> Result<Round, Refusal> {
        let worker = term.clone();
        let Bundle { timers, records, .. } = self.on_disk(move |store| worker.timers.lend(store)).await?;
        if timers.is_empty() {
            return Ok(Round::Idle { next_due_ms: None });
        }
        self.hand_over(term, heir, &records).await?;
        let worker = term.clone();
        let finish = move || worker.timers.desk.lock().finish(&worker, &timers, None, &[], Priority::Essential);
        Ok(Round::Fired { end: blocking(finish).await?, delivered: 0 })
    }

    pub async fn keep_time(&self, term: &Arc<Term>) -> Infallible {
        let mut last_refusal = None;
        loop {
            let (worker, heir) = (term.clone(), self.store().machine().phase.heir.clone());
            let round = match heir {
                Some(heir) => self.lend_timers(term, &heir).await,
                None => blocking(move || worker.timers.round(&worker, now_ms())).await,
            };
            let wait = match &round {
                Ok(Round::Fired { end, delivered }) => {
                    self.stats.meters.lock().counts.timers_delivered += *delivered as u64;
                    // Only to keep pace with the replicas. If the term has ended, so will this loop.
                    let _ = term.committed(*end).await;
                    None
                }
                Ok(Round::Idle { next_due_ms: None }) => Some(Duration::MAX),
                Ok(Round::Idle { next_due_ms: Some(due_ms) }) => {
                    Some(Duration::from_millis((due_ms + 1 - now_ms()).max(0) as u64).min(LONGEST_SLEEP))
                }
                Err(refusal) => {
                    if last_refusal.as_ref() != Some(refusal) && *refusal != Refusal::NotMaster {
                        tracing::warn!(?refusal, "delayed messages cannot be delivered yet");
                    }
                    tokio::time::sleep(LONGEST_SLEEP).await;
                    None
                }
            };
            last_refusal = round.err();
            if let Some(wait) = wait {
                tokio::time::sleep(SHORTEST_SLEEP).await;
                let _ = tokio::time::timeout(wait.saturating_sub(SHORTEST_SLEEP), self.journal.timer_arrival()).await;
            }
        }
    }
}
