//! What every role works with: this replica's log, its disk's queue, the time and the list of actions.

use std::collections::VecDeque;
use std::time::Instant;

use gantry_protocol::{Epoch, LogOffset, RunId};

use crate::settings::DISK_RETRY_INTERVAL;
use crate::{Action, CloseReason, DiskOutcome, DiskTask, Identity, LinkId, LogState, Message, Mode, Settings};

pub(crate) struct Local {
    pub settings: Settings,
    pub run: RunId,
    pub log: LogState,
    pub committed: LogOffset,
    /// The process is about to stop.
    pub stopping: bool,
    pub now: Instant,
    pub next_deadline: Option<Instant>,
    pub actions: VecDeque<Action>,
    /// The highest epoch in a record or from a peer, during this run.
    pub epoch_seen: Epoch,
    disk_queue: VecDeque<DiskTask>,
    disk_rests_until: Option<Instant>,
    sync_wanted: LogOffset,
    unsynced_since: Option<Instant>,
    /// A sync also records the commit point, so that a restart shows what was shown before it.
    committed_at_last_sync: LogOffset,
    links_made: u64,
}

impl Local {
    pub fn new(now: Instant, settings: Settings, run: RunId, log: LogState, committed: LogOffset) -> Self {
        Self {
            settings,
            run,
            log,
            committed,
            stopping: false,
            now,
            next_deadline: None,
            actions: VecDeque::new(),
            epoch_seen: Epoch(0),
            disk_queue: VecDeque::new(),
            disk_rests_until: None,
            sync_wanted: LogOffset(0),
            unsynced_since: None,
            committed_at_last_sync: committed,
            links_made: 0,
        }
    }

    pub fn identity(&self) -> Identity {
        Identity { replica: self.settings.replica, volume: self.log.volume, run: self.run }
    }

    pub fn is_elected(&self) -> bool {
        self.settings.mode == Mode::Elected
    }

    /// No master below this is followed, and none below it leads (rule 7).
    pub fn highest_epoch(&self) -> Epoch {
        self.epoch_seen.max(self.log.last_epoch())
    }

    /// Only elected epochs are ordered across volumes, so only those are remembered.
    pub fn see_epoch(&mut self, epoch: Epoch) {
        if self.is_elected() {
            self.epoch_seen = self.epoch_seen.max(epoch);
        }
    }

    /// Whether `deadline` has come. If not, the core will ask to be woken for it.
    pub fn is_due(&mut self, deadline: Instant) -> bool {
        let due = self.now >= deadline;
        if !due && self.next_deadline.is_none_or(|next| deadline < next) {
            self.next_deadline = Some(deadline);
        }
        due
    }

    pub fn new_link(&mut self) -> LinkId {
        self.links_made += 1;
        LinkId(self.links_made)
    }

    pub fn act(&mut self, action: Action) {
        self.actions.push_back(action);
    }

    pub fn send(&mut self, link: LinkId, message: Message) {
        self.act(Action::Send { link, message });
    }

    pub fn close(&mut self, link: LinkId, reason: CloseReason) {
        self.act(Action::Close { link, reason });
    }

    pub fn commit(&mut self, to: LogOffset) {
        if to > self.committed {
            self.committed = to;
            self.act(Action::Commit(to));
        }
    }

    pub fn start_disk_task(&mut self, task: DiskTask) {
        self.disk_queue.push_back(task.clone());
        self.act(Action::Disk(task));
    }

    /// Whether `log` can be relied on: no queued task is about to change its shape.
    pub fn log_is_settled(&self) -> bool {
        self.disk_queue.iter().all(|task| *task == DiskTask::Sync)
    }

    /// Whether the disk has had its pause since it last refused something.
    pub fn disk_is_rested(&mut self) -> bool {
        self.disk_rests_until.is_none_or(|until| self.is_due(until))
    }

    pub fn rest_disk(&mut self) {
        self.disk_rests_until = Some(self.now + DISK_RETRY_INTERVAL);
    }

    /// Takes in the end of the oldest queued task, and returns that task.
    pub fn finish_disk_task(&mut self, outcome: DiskOutcome, log: LogState) -> Option<DiskTask> {
        let task = self.disk_queue.pop_front()?;
        self.committed = if log.volume == self.log.volume { self.committed.min(log.end) } else { log.start };
        self.log = log;
        if outcome == DiskOutcome::Failed {
            self.rest_disk();
        }
        Some(task)
    }

    /// Asks for the log to be synced up to `offset` as soon as possible. The wish lasts until [`Self::start_sync`].
    pub fn want_synced(&mut self, offset: LogOffset) {
        self.sync_wanted = self.sync_wanted.max(offset);
    }

    /// Group commit: one sync at a time, which covers whatever was appended while the last one ran.
    pub fn start_sync(&mut self) {
        let wanted = std::mem::take(&mut self.sync_wanted);
        let is_urgent =
            self.log.synced < if self.settings.sync_flush { self.log.end } else { wanted.min(self.log.end) };
        if self.log.synced >= self.log.end && self.committed_at_last_sync == self.committed {
            self.unsynced_since = None;
            return;
        }
        if !self.disk_queue.is_empty() || !self.disk_is_rested() {
            return;
        }
        let since = *self.unsynced_since.get_or_insert(self.now);
        if is_urgent || self.is_due(since + self.settings.flush_interval) {
            self.unsynced_since = None;
            self.committed_at_last_sync = self.committed;
            self.start_disk_task(DiskTask::Sync);
        }
    }
}
