//! One epoch of this replica as master: its way of writing to the log, and what it has decided ahead of it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use gantry_protocol::code::response;
use gantry_protocol::record::{NewMessage, Placement};
use gantry_protocol::{Epoch, LogOffset};
use parking_lot::Mutex;

use crate::catalog::Change;
use crate::consumers::{LockTable, OffsetBuffer};
use crate::journal::Journal;
use crate::refusal::Refusal;
use crate::replica::{Progress, Replica};

pub struct Term {
    pub epoch: Epoch,
    /// Each is held across the append that records its decision, so that the log has them in the same order.
    pub offsets: Mutex<OffsetBuffer>,
    pub locks: Mutex<LockTable>,
    journal: Arc<Journal>,
    replica: Replica,
    patience: Duration,
}

impl Term {
    /// The epoch's entry must be committed, so that the catalog shows all that earlier masters did.
    pub fn new(epoch: Epoch, journal: Arc<Journal>, replica: Replica, patience: Duration) -> Self {
        let locks = Mutex::new(LockTable::inherit(&journal.store().machine(), Instant::now()));
        Self { epoch, offsets: Mutex::default(), locks, journal, replica, patience }
    }

    pub fn progress(&self) -> Progress {
        self.replica.progress_now()
    }

    /// Returns where the entry ends.
    pub fn append(&self, change: Change) -> Result<LogOffset, Refusal> {
        let end = self.journal.store().append_change(self.epoch, change)?;
        self.replica.appended(end);
        Ok(end)
    }

    pub fn append_messages<'a>(
        &self,
        entries: impl IntoIterator<Item = &'a [NewMessage<'a>]>,
        now_ms: i64,
        placements: &mut Vec<Placement>,
    ) -> Result<LogOffset, Refusal> {
        let end = self.journal.store().append_messages(self.epoch, entries, now_ms, placements)?;
        self.replica.appended(end);
        Ok(end)
    }

    pub async fn commit(&self, change: Change) -> Result<(), Refusal> {
        self.committed(self.append(change)?).await
    }

    /// Waits until this term's entry that ends at `end` is committed.
    pub async fn committed(&self, end: LogOffset) -> Result<(), Refusal> {
        if self.wait_until(end, |progress| progress.committed >= end).await? { Ok(()) } else { Err(self.too_slow()) }
    }

    /// Waits until `reached` holds, or returns `false` when patience runs out.
    ///
    /// If the term ends first, the wait counts as met only if the entry that ends at `end` was committed.
    pub async fn wait_until(&self, end: LogOffset, reached: impl Fn(&Progress) -> bool) -> Result<bool, Refusal> {
        let mut progress = self.replica.progress();
        let wait = progress.wait_for(|progress| progress.epoch != Some(self.epoch) || reached(progress));
        match tokio::time::timeout(self.patience, wait).await.map(|found| found.map(|progress| progress.epoch)) {
            Ok(Ok(epoch)) if epoch == Some(self.epoch) || self.outlived_by(end) => Ok(true),
            Ok(_) => Err(Refusal::NotMaster),
            Err(_) => Ok(false),
        }
    }

    pub fn too_slow(&self) -> Refusal {
        let patience = self.patience;
        let remark =
            format_args!("the disk or a replica did not confirm the write in {patience:?}; it may yet take effect");
        Refusal::new(response::SERVICE_NOT_AVAILABLE, remark)
    }

    /// Whether an entry of this term is committed, as opposed to a successor's entry in its place.
    fn outlived_by(&self, end: LogOffset) -> bool {
        let store = self.journal.store();
        store.extent().committed >= end
            && store.epochs().iter().rfind(|start| start.offset < end).is_some_and(|start| start.epoch == self.epoch)
    }
}
