//! A master's own work: taking office, writing offsets and members to the log, and letting members and locks expire.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use gantry_protocol::Epoch;

use crate::catalog::{Change, Import};
use crate::node::Node;
use crate::refusal::Refusal;
use crate::term::Term;

/// With the time to commit, this keeps the log's consumer offsets within 200 ms of the clients'.
const WRITE_INTERVAL: Duration = Duration::from_millis(100);

impl Node {
    /// Opens a term for each epoch that this replica leads. `import` seeds a log that has no catalog yet.
    pub async fn hold_office(&self, import: Import) -> Infallible {
        let mut standing = self.replica.standing();
        loop {
            let epoch = standing.borrow_and_update().epoch_led();
            self.term.send_replace(None);
            let serve = async {
                match epoch {
                    Some(epoch) => self.serve_term(epoch, &import).await,
                    None => std::future::pending().await,
                }
            };
            tokio::select! {
                never = serve => match never {},
                _ = standing.wait_for(|standing| standing.epoch_led() != epoch) => {}
            }
        }
    }

    /// Removes members and locks that were not renewed.
    pub async fn expire_consumers(&self) -> Infallible {
        loop {
            tokio::time::sleep(Duration::from_secs(2).min(self.config.member_timeout / 2)).await;
            let rebalance = self.roster.lock().expire(Instant::now());
            if !rebalance.is_empty() {
                self.roster_changed(&rebalance);
            }
            let Ok(term) = self.term() else { continue };
            {
                let roster = self.roster.lock();
                term.broadcasts.lock().retain_groups(|group| roster.is_broadcast(group));
            }
            let mut locks = term.locks.lock();
            for (group, queues) in locks.expired(Instant::now()) {
                if term.append(Change::Locks { group: group.clone(), holder: None, queues: queues.clone() }).is_ok() {
                    locks.release(&group, &queues);
                }
            }
        }
    }

    /// Appends the offsets and members that the log does not have yet. What fails is kept for the next call.
    pub fn write_unwritten(&self, term: &Term) -> Result<(), Refusal> {
        let mut buffer = term.offsets.lock();
        let offsets = buffer.take_unwritten();
        if !offsets.is_empty() {
            term.append(Change::Offsets(offsets.clone())).inspect_err(|_| buffer.put_back(offsets))?;
        }
        drop(buffer);

        let mut roster = self.roster.lock();
        let members = roster.unwritten();
        if !members.is_empty() {
            term.append(Change::Members(members))?;
            roster.mark_written();
        }
        Ok(())
    }

    async fn serve_term(&self, epoch: Epoch, import: &Import) -> Infallible {
        let term =
            Arc::new(Term::new(epoch, self.journal.clone(), self.replica.clone(), self.config.sync_flush_timeout));
        while !self.store().machine().initialised {
            if let Err(refusal) = term.commit(Change::Initialise(import.clone())).await {
                tracing::warn!(?refusal, "cannot write the log's first entries yet");
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        }
        self.create_first_user(&term).await;
        let logged = self.store().machine().members.clone();
        {
            let mut roster = self.roster.lock();
            roster.inherit(&logged, Instant::now());
            self.term.send_replace(Some(term.clone()));
        }
        tokio::join!(
            self.keep_writing(&term),
            self.keep_time(&term),
            self.check_transactions(&term),
            self.see_to_leaving(&term),
            self.wake_consumers(logged.keys()),
            self.wake_stalled(&term)
        )
        .0
    }

    async fn keep_writing(&self, term: &Term) -> Infallible {
        loop {
            let written = self.write_unwritten(term);
            tokio::time::sleep(WRITE_INTERVAL).await;
            if written.is_ok() {
                self.unwritten.notified().await;
            }
        }
    }
}
