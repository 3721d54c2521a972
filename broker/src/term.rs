//! One epoch of this replica as master: its way of writing to the log, and what it has decided ahead of it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use gantry_protocol::record::{NewMessage, Placement};
use gantry_protocol::{Epoch, LogOffset, QueueOffset};
use gantry_store::{Priority, Stamp, Store};
use parking_lot::Mutex;

use crate::catalog::{Catalog, Change, Offsets};
use crate::consumers::broadcast::Broadcasts;
use crate::consumers::rewind::{Place, Rewind};
use crate::consumers::stranded::Stranded;
use crate::consumers::{LockTable, OffsetBuffer};
use crate::journal::Journal;
use crate::node::now_ms;
use crate::pop::Desk;
use crate::refusal::Refusal;
use crate::replica::{Progress, Replica};
use crate::timers::Timers;
use crate::transactions::Transactions;

pub enum Waited<T> {
    Found(T),
    CommittedInEndedTerm,
    TooLong,
}

pub struct Term {
    pub epoch: Epoch,
    /// Each is held across the append that records its decision, so that the log has them in the same order.
    pub offsets: Mutex<OffsetBuffer>,
    pub locks: Mutex<LockTable>,
    pub stranded: Mutex<Stranded>,
    pub broadcasts: Mutex<Broadcasts>,
    pub pops: Desk,
    pub timers: Timers,
    pub transactions: Transactions,
    /// Why the heir has not taken the last batch.
    pub handover_problem: Mutex<Option<String>>,
    /// Batches from draining sets are taken one at a time, so that one that is repeated finds the first in the log.
    pub adoptions: tokio::sync::Mutex<()>,
    /// Users are edited one at a time, since each edit writes a whole user.
    pub user_edits: tokio::sync::Mutex<()>,
    /// Only in a term that began with a forced promotion.
    pub rewind: Option<Mutex<Rewind>>,
    journal: Arc<Journal>,
    replica: Replica,
    patience: Duration,
}

impl Term {
    /// The epoch's entry must be committed, so that the catalog shows all that earlier masters did.
    pub fn new(epoch: Epoch, journal: Arc<Journal>, replica: Replica, patience: Duration) -> Self {
        // A master that has handed over is still there, and has answered every pull.
        let predecessor = journal.store().epochs().into_iter().rfind(|start| start.epoch != epoch);
        let was_handed_over = predecessor.is_some_and(|start| replica.is_member(start.run));
        let (catalog, now) = (journal.store().machine(), Instant::now());
        let locks = Mutex::new(LockTable::inherit(&catalog, now));
        let stranded =
            Mutex::new(Stranded::new(catalog.members.keys().filter(|_| !was_handed_over).cloned().collect(), now));
        let offsets = Mutex::new(OffsetBuffer::inherit(&catalog.resets));
        let (timers, transactions) =
            (Timers::new(catalog.timers.clone()), Transactions::new(catalog.transactions.clone()));
        let pops = Desk::new(catalog.flights.clone());
        drop(catalog);
        let rewind = replica.was_forced(epoch).then(|| Mutex::new(Rewind::new(journal.store().queue_ends(), now)));
        Self {
            epoch,
            offsets,
            locks,
            stranded,
            broadcasts: Mutex::default(),
            pops,
            timers,
            transactions,
            handover_problem: Mutex::default(),
            adoptions: Default::default(),
            user_edits: Default::default(),
            rewind,
            journal,
            replica,
            patience,
        }
    }

    pub fn store(&self) -> &Store<Catalog> {
        self.journal.store()
    }

    pub fn progress(&self) -> Progress {
        self.replica.progress_now()
    }

    /// Where to send a group back to, if its `position` stems from a log that a forced promotion has lost.
    pub fn corrected(&self, at: Place<'_>, position: QueueOffset) -> Option<QueueOffset> {
        let rewind = self.rewind.as_ref()?;
        let min = self.journal.store().queue_range(at.topic, at.queue_id).start;
        rewind.lock().correction(at, position, min, Instant::now())
    }

    /// Returns where the entry ends.
    pub fn append(&self, change: Change) -> Result<LogOffset, Refusal> {
        let end = self.pops.follow(change, |change| Ok(self.store().append_change(self.epoch, change)?))?;
        self.replica.appended(end);
        Ok(end)
    }

    /// Under one lock, or a pop or a commit in between would leave the group an offset that the log has dropped.
    pub fn append_group_deletion(&self, name: &str, with_offsets: bool) -> Result<LogOffset, Refusal> {
        let mut offsets = self.offsets.lock();
        let end = self.append(Change::DeleteGroup { name: name.to_owned(), with_offsets })?;
        offsets.forget_group(name, with_offsets);
        Ok(end)
    }

    /// Waits for the entry that ends at `end`, and then forgets the offsets of the topics that were `deleted` up to there.
    ///
    /// A deletion that times out still takes effect, and old offsets would make a new topic of that name skip messages.
    pub async fn deletions_committed(&self, end: LogOffset, deleted: &[impl AsRef<str>]) -> Result<(), Refusal> {
        let outcome = self.committed(end).await;
        deleted.iter().for_each(|topic| self.offsets.lock().forget_topic(topic.as_ref()));
        outcome
    }

    pub fn append_messages<'a>(
        &self,
        entries: impl IntoIterator<Item = &'a [NewMessage<'a>]>,
        now_ms: i64,
        placements: &mut Vec<Placement>,
    ) -> Result<LogOffset, Refusal> {
        let live = self.journal.live();
        let stamp = Stamp { now_ms, mark: &|message| live.mark(message), placements };
        Ok(self.store().append_messages(self.epoch, entries, stamp).inspect(|&end| self.replica.appended(end))?)
    }

    pub fn append_message(&self, message: NewMessage<'_>) -> Result<LogOffset, Refusal> {
        self.append_messages([&[message][..]], now_ms(), &mut Vec::new())
    }

    /// The messages and the change are one entry: after any crash or failover, both have happened or neither.
    pub fn append_together(
        &self,
        messages: &[NewMessage<'_>],
        change: Change,
        priority: Priority,
    ) -> Result<LogOffset, Refusal> {
        let live = self.journal.live();
        let stamp = Stamp { now_ms: now_ms(), mark: &|message| live.mark(message), placements: &mut Vec::new() };
        Ok(self
            .store()
            .append_together(self.epoch, messages, change, priority, stamp)
            .inspect(|&end| self.replica.appended(end))?)
    }

    pub async fn commit(&self, change: Change) -> Result<(), Refusal> {
        self.committed(self.append(change)?).await
    }

    /// Makes sure that no successor has committed anything yet. A deposed master may not know that it is one.
    pub async fn confirm(&self) -> Result<(), Refusal> {
        self.commit(Change::Offsets(Offsets::new())).await
    }

    /// Waits until this term's entry that ends at `end` is committed.
    pub async fn committed(&self, end: LogOffset) -> Result<(), Refusal> {
        match self.wait_for(end, |progress| (progress.committed >= end).then_some(())).await? {
            Waited::Found(()) | Waited::CommittedInEndedTerm => Ok(()),
            Waited::TooLong => Err(self.too_slow()),
        }
    }

    /// Waits until `look` finds something in this term's progress with the entry that ends at `end`.
    pub async fn wait_for<T>(
        &self,
        end: LogOffset,
        look: impl Fn(&Progress) -> Option<T>,
    ) -> Result<Waited<T>, Refusal> {
        let (mut progress, mut found) = (self.replica.progress(), None);
        let wait = progress.wait_for(|progress| {
            progress.epoch != Some(self.epoch) || {
                found = look(progress);
                found.is_some()
            }
        });
        let timed_out = tokio::time::timeout(self.patience, wait).await.is_err();
        match found {
            Some(found) => Ok(Waited::Found(found)),
            None if timed_out => Ok(Waited::TooLong),
            None if self.outlived_by(end) => Ok(Waited::CommittedInEndedTerm),
            None => Err(Refusal::NotMaster),
        }
    }

    pub fn too_slow(&self) -> Refusal {
        let patience = self.patience;
        let remark =
            format_args!("the disk or a replica did not confirm the write in {patience:?}; it may yet take effect");
        Refusal::unavailable(remark)
    }

    /// Whether an entry of this term is committed, as opposed to a successor's entry in its place.
    fn outlived_by(&self, end: LogOffset) -> bool {
        let store = self.journal.store();
        store.extent().committed >= end
            && store.epochs().iter().rfind(|start| start.offset < end).is_some_and(|start| start.epoch == self.epoch)
    }
}
