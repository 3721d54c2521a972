//! How the master ends a transaction: once, whoever asks and however often.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering};

use gantry_protocol::record::{NewMessage, Record, sys_flag};
use gantry_protocol::{LogOffset, QueueOffset, property};
use gantry_store::{Priority, Store, StoreError, Stored};
use parking_lot::Mutex;

use super::{ABANDONED_TOPIC, Book, Entry};
use crate::catalog::{Catalog, Change};
use crate::held::{Detour, HALF_TOPIC};
use crate::refusal::Refusal;
use crate::term::Term;

/// Bounds the catalog. It is compared with a count that is up to a second old.
const MAX_OPEN: u64 = 1 << 18;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Commit,
    Rollback,
    /// Its producer has never decided.
    Abandon,
    /// It goes on as a new half message at the end of the log, out of retention's way.
    Carry,
}

pub struct Transactions {
    /// Ahead of the catalog's, and held across each append, so that the log has the same order.
    book: Mutex<Book>,
    /// Commits that the log has refused. They are tried again, and never abandoned.
    owed: Mutex<BTreeSet<QueueOffset>>,
    open: AtomicU64,
}

impl Transactions {
    pub fn new(inherited: Book) -> Self {
        Self { book: Mutex::new(inherited), owed: Mutex::default(), open: 0.into() }
    }

    pub fn open_count(&self) -> u64 {
        self.open.load(Ordering::Relaxed)
    }

    pub fn has_room(&self) -> bool {
        self.open_count() < MAX_OPEN
    }

    /// Returns where the entry ends, or `None` if the transaction had ended before.
    pub fn end(&self, term: &Term, half: &Record<'_>, outcome: Outcome) -> Result<Option<LogOffset>, Refusal> {
        let (mut book, at) = (self.book.lock(), half.placement.queue_offset);
        let Some(checks) = book.checks(at) else { return Ok(None) };
        let outcome = if self.is_owed(at) { Outcome::Commit } else { outcome };
        let mut message = half.as_new();
        let with_checks = |topic: &str| Detour { topic: topic.into(), queue_id: 0, properties: counted(half, checks) };
        let detour = match outcome {
            Outcome::Commit => {
                message.sys_flag = message.sys_flag & !sys_flag::TRANSACTION_MASK | sys_flag::TRANSACTION_COMMIT;
                term.store().machine().way_out(&if checks > 0 {
                    counted(half, checks)
                } else {
                    half.properties.to_vec()
                })
            }
            Outcome::Rollback => None,
            Outcome::Abandon => Some(with_checks(ABANDONED_TOPIC)),
            Outcome::Carry => Some(with_checks(HALF_TOPIC)),
        };
        let released: Vec<NewMessage<'_>> = detour.iter().map(|detour| detour.applied_to(&message)).collect();
        let priority =
            if matches!(outcome, Outcome::Rollback | Outcome::Carry) { Priority::Essential } else { Priority::Message };
        let entry = Entry::Ended(vec![at]);
        let appended = term.append_together(&released, Change::Transactions(entry.clone()), priority);
        if appended.is_ok() {
            book.apply(&entry);
            self.owed.lock().remove(&at);
        } else if outcome == Outcome::Commit {
            self.owed.lock().insert(at);
        }
        appended.map(Some)
    }

    /// The oldest open half message. It waits for the disk.
    pub fn oldest(&self, store: &Store<Catalog>) -> Result<Option<Stored>, StoreError> {
        let end = store.queue_range(HALF_TOPIC, 0).end;
        let oldest = self.book.lock().all_open(end).next();
        oldest.map_or(Ok(None), |at| half_message(store, at))
    }

    pub(super) fn is_owed(&self, at: QueueOffset) -> bool {
        self.owed.lock().contains(&at)
    }

    /// Each open transaction, with how often this half message has been checked.
    pub(super) fn survey(&self, store: &Store<Catalog>) -> Vec<(QueueOffset, u32)> {
        let end = store.queue_range(HALF_TOPIC, 0).end;
        let book = self.book.lock();
        self.open.store(book.count(end), Ordering::Relaxed);
        book.all_open(end).filter_map(|at| Some((at, book.checks(at)?))).collect()
    }

    pub(super) fn note_checks(&self, term: &Term, checked: Vec<QueueOffset>) -> Result<(), Refusal> {
        let (mut book, entry) = (self.book.lock(), Entry::Checked(checked));
        term.append(Change::Transactions(entry.clone()))?;
        book.apply(&entry);
        Ok(())
    }
}

pub(super) fn half_message(store: &Store<Catalog>, at: QueueOffset) -> Result<Option<Stored>, StoreError> {
    store.pointer(HALF_TOPIC, 0, at)?.map(|pointer| store.message(pointer.offset)).transpose()
}

/// The checks that a transaction had before it was carried forward.
pub(super) fn earlier_checks(half: &Record<'_>) -> u32 {
    property::number(half.properties, property::TRANSACTION_CHECKS).unwrap_or(0)
}

/// A half message's properties after this many more checks.
pub(super) fn counted(half: &Record<'_>, checks: u32) -> Vec<u8> {
    let total = earlier_checks(half).saturating_add(checks).to_string();
    property::edited(half.properties, &[(property::TRANSACTION_CHECKS, Some(&total))])
}
