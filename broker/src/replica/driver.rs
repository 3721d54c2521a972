//! Holds the machine, carries out its actions and publishes its state.
//!
//! The machine has no task of its own. Whoever has news locks it and does what follows, so a message costs no task
//! switch beyond its sockets. Nothing done under the lock waits for the network, an fsync or a cold read.

use std::collections::HashMap;
use std::convert::Infallible;
use std::fmt::Display;
use std::sync::Arc;
use std::time::Instant;

use gantry_daemon::Complaints;
use gantry_protocol::LogOffset;
use gantry_protocol::body::Term;
use gantry_replication::{Action, CloseReason, DiskTask, LinkId, Machine, Peer, Position, Record, ReplicaId, Wait};
use gantry_store::StoreError;
use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc, watch};

use super::link::{Dial, LinkHandle, Order, Orders};
use super::{Progress, ReplicaError, Standing};
use crate::journal::Journal;

pub(super) struct Driver {
    pub journal: Arc<Journal>,
    pub progress: watch::Sender<Progress>,
    pub standing: watch::Sender<Standing>,
    pub may_exit: watch::Sender<bool>,
    pub complaints: Complaints,
    state: Mutex<State>,
    /// Rung when the machine wants waking earlier than `State::alarm` said.
    alarm_moved: Notify,
    fixed_broker_id: u64,
    disk: std::sync::mpsc::Sender<DiskTask>,
    dials: mpsc::UnboundedSender<Dial>,
    swaps: watch::Sender<Option<Record>>,
    fatal: mpsc::Sender<ReplicaError>,
}

/// Work for others. The machine bounds it: it waits for one disk task or dial before it asks for the next.
pub(super) struct Queues {
    pub disk: std::sync::mpsc::Receiver<DiskTask>,
    pub dials: mpsc::UnboundedReceiver<Dial>,
    pub swaps: watch::Receiver<Option<Record>>,
    pub fatal: mpsc::Receiver<ReplicaError>,
}

struct State {
    machine: Machine,
    links: HashMap<LinkId, LinkHandle>,
    alarm: Option<Instant>,
    /// What was last published, kept here to compare without another lock.
    progress: Progress,
    position: Option<(Position, Option<String>)>,
    master_alive: bool,
    may_exit: bool,
}

impl Driver {
    pub fn new(machine: Machine, journal: Arc<Journal>, fixed_broker_id: u64) -> (Arc<Self>, Queues) {
        let (disk, disk_queue) = std::sync::mpsc::channel();
        let (dials, dial_queue) = mpsc::unbounded_channel();
        let (swaps, swap_queue) = watch::channel(None);
        let (fatal, fatal_queue) = mpsc::channel(1);
        let progress = machine.progress();
        let driver = Self {
            journal,
            progress: watch::Sender::new(progress),
            standing: watch::Sender::new(standing_of(&machine, fixed_broker_id)),
            may_exit: watch::Sender::new(false),
            complaints: Complaints::default(),
            state: Mutex::new(State {
                machine,
                links: HashMap::new(),
                alarm: None,
                progress,
                position: None,
                master_alive: false,
                may_exit: false,
            }),
            alarm_moved: Notify::new(),
            fixed_broker_id,
            disk,
            dials,
            swaps,
            fatal,
        };
        (Arc::new(driver), Queues { disk: disk_queue, dials: dial_queue, swaps: swap_queue, fatal: fatal_queue })
    }

    pub fn inspect<T>(&self, look: impl FnOnce(&Machine) -> T) -> T {
        look(&self.state.lock().machine)
    }

    /// Gives the machine one input, and does everything that follows from it.
    pub fn step(&self, input: impl FnOnce(&mut Machine, Instant)) {
        self.with_state(|state, now| input(&mut state.machine, now));
    }

    /// Tells the machine of a slave that has shaken hands.
    pub fn accept(&self, peer: Peer) -> Result<(LinkId, Orders), CloseReason> {
        self.with_state(|state, now| {
            let address = peer.address.clone();
            state.machine.handle_retention(self.journal.store().extent().start);
            let link = state.machine.handle_accepted(now, peer)?;
            let (handle, orders) = LinkHandle::new(address);
            state.links.insert(link, handle);
            Ok((link, orders))
        })
    }

    /// Ends a link that has failed, unless the machine has closed it already.
    pub fn drop_link(&self, link: LinkId, refused: bool, why: impl Display) {
        self.with_state(|state, now| self.fail_link(state, now, link, refused, why));
    }

    /// Ends the process's replication.
    pub fn fail(&self, error: ReplicaError) {
        // If the queue is full, an earlier error is already on its way.
        let _ = self.fatal.try_send(error);
    }

    /// Says why the Lease cannot be read, while that is what this replica waits for.
    pub fn explain_missing_record(&self, reason: String) {
        let state = self.state.lock();
        if state.machine.position() == Position::Waiting(Wait::Record) {
            let standing = Standing::Waiting { reason };
            self.standing.send_if_modified(|old| std::mem::replace(old, standing.clone()) != standing);
        }
    }

    /// Wakes the machine when it has asked to be.
    pub async fn keep_time(&self) -> Infallible {
        loop {
            self.with_state(|state, _| state.alarm = None);
            loop {
                let alarm = self.state.lock().alarm;
                let Some(alarm) = alarm else {
                    self.alarm_moved.notified().await;
                    continue;
                };
                if tokio::time::timeout_at(alarm.into(), self.alarm_moved.notified()).await.is_err() {
                    break;
                }
            }
        }
    }

    fn with_state<T>(&self, input: impl FnOnce(&mut State, Instant) -> T) -> T {
        let state = &mut *self.state.lock();
        let now = Instant::now();
        let output = input(state, now);
        while let Some(action) = state.machine.poll_action(now) {
            self.carry_out(state, now, action);
        }
        self.publish(state);
        // An alarm that is too early only costs a spare wake-up, which is cheaper than moving it for each message.
        if let Some(wanted) = state.machine.poll_timeout()
            && state.alarm.is_none_or(|alarm| wanted < alarm)
        {
            state.alarm = Some(wanted);
            self.alarm_moved.notify_one();
        }
        output
    }

    /// A queue that refuses work has lost its reader, which happens only when the broker is ending.
    fn carry_out(&self, state: &mut State, now: Instant, action: Action) {
        match action {
            Action::Commit(to) => self.journal.commit(to),
            Action::Send { link, message } => self.order(state, now, link, Order::Send(message)),
            Action::ReadEntries { link, from, max_bytes } => {
                self.order(state, now, link, Order::ReadEntries { from, max_bytes });
            }
            Action::ReadSeed { link } => self.order(state, now, link, Order::ReadSeed),
            Action::CopyIn { link, at, bytes } => self.copy_in(state, now, link, at, &bytes),
            Action::Disk(task) => drop(self.disk.send(task)),
            Action::Swap(record) => drop(self.swaps.send(Some(record))),
            Action::Dial { link, address } => {
                let (handle, orders) = LinkHandle::new(address.clone());
                state.links.insert(link, handle);
                drop(self.dials.send(Dial { link, address, orders }));
            }
            Action::Close { link, reason } => {
                if let Some(handle) = state.links.remove(&link).filter(|_| reason != CloseReason::Obsolete) {
                    self.complaints.warn(format_args!("closed the replication link with {}: {reason}", handle.address));
                }
            }
        }
    }

    fn order(&self, state: &mut State, now: Instant, link: LinkId, order: Order) {
        if state.links.get(&link).is_some_and(|handle| !handle.give(order)) {
            self.fail_link(state, now, link, false, "the peer does not read");
        }
    }

    fn copy_in(&self, state: &mut State, now: Instant, link: LinkId, at: LogOffset, bytes: &[u8]) {
        match self.journal.store().copy_in(at, bytes) {
            Ok(end) => state.machine.handle_copied_in(end),
            Err(error @ StoreError::DiskFull(_)) => {
                self.complaints.warn(format_args!("this slave has stopped copying: {error}"));
                state.machine.handle_copied_in(at);
            }
            Err(error) => {
                self.fail_link(state, now, link, false, &error);
                if error.is_fatal() {
                    self.fail(error.into());
                }
            }
        }
    }

    fn fail_link(&self, state: &mut State, now: Instant, link: LinkId, refused: bool, why: impl Display) {
        if let Some(handle) = state.links.remove(&link) {
            self.complaints.warn(format_args!("no replication link with {}: {why}", handle.address));
        }
        state.machine.handle_closed(now, link, refused);
    }

    fn publish(&self, state: &mut State) {
        let machine = &state.machine;
        let progress = machine.progress();
        let before = std::mem::replace(&mut state.progress, progress);
        if before != progress {
            self.progress.send_replace(progress);
        }
        let was_alive = std::mem::replace(&mut state.master_alive, machine.has_live_master());
        let (position, master) = (machine.position(), machine.master_address());
        if state.position.as_ref().is_none_or(|(old, old_master)| *old != position || old_master.as_deref() != master) {
            state.position = Some((position, master.map(str::to_owned)));
            let standing = standing_of(machine, self.fixed_broker_id);
            log_standing(&standing);
            self.standing.send_replace(standing);
        } else if (before.holding, was_alive) != (progress.holding, state.master_alive) {
            self.standing.send_replace(standing_of(machine, self.fixed_broker_id));
        }
        if std::mem::replace(&mut state.may_exit, machine.may_exit()) != state.may_exit {
            self.may_exit.send_replace(state.may_exit);
        }
        if machine.is_superseded() {
            self.fail(ReplicaError::Superseded(machine.as_peer().replica));
        }
    }
}

fn standing_of(machine: &Machine, fixed_broker_id: u64) -> Standing {
    match machine.position() {
        Position::Master(epoch) => Standing::Master {
            epoch,
            lease_uid: machine.lease_uid().map(str::to_owned),
            holding: machine.progress().holding,
        },
        Position::Slave { master, in_sync } => Standing::Slave {
            broker_id: master.map_or(fixed_broker_id, |(master, _)| slave_broker_id(machine.as_peer().replica, master)),
            in_sync,
            term: master.zip(machine.lease_uid()).map(|((_, epoch), uid)| Term { lease_uid: uid.to_owned(), epoch }),
            master_address: machine.master_address().map(str::to_owned),
            master_alive: machine.has_live_master(),
        },
        Position::Waiting(wait) => Standing::Waiting { reason: wait.to_string() },
    }
}

/// Numbers the slaves 1, 2, ... whoever is master, because clients look for a slave under id 1.
fn slave_broker_id(slave: ReplicaId, master: ReplicaId) -> u64 {
    u64::from(slave.0) + u64::from(slave < master)
}

fn log_standing(standing: &Standing) {
    match standing {
        Standing::Master { epoch, .. } => tracing::info!(%epoch, "this replica is the master"),
        Standing::Slave { in_sync, master_address: Some(master), .. } => {
            tracing::info!(?master, in_sync, "this replica is a slave");
        }
        Standing::Slave { .. } => tracing::info!("this replica is a slave, and waits to hear of a master"),
        Standing::Waiting { reason } => tracing::info!("this replica is waiting: {reason}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slaves_are_numbered_from_one_whoever_is_master() {
        for master in (0..3).map(ReplicaId) {
            let slaves = (0..3).map(ReplicaId).filter(|slave| *slave != master);
            assert_eq!(slaves.map(|slave| slave_broker_id(slave, master)).collect::<Vec<_>>(), [1, 2]);
        }
    }
}
