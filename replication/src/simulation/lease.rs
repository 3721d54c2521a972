//! The Kubernetes API and the operator.

use std::collections::BTreeMap;
use std::time::Instant;

use gantry_protocol::{RunId, VolumeId};

use super::Sabotage;
use super::disk::Disk;
use super::host::Input;
use super::world::{Block, Event, MILLI, SECOND, World};
use crate::{Identity, Machine, OrderError, Record, ReplicaId};

pub struct Api {
    /// `None` while the Lease is deleted.
    pub record: Option<Record>,
    /// The number of replicas in the spec.
    pub wanted: usize,
    /// Of a hundred requests or answers, how many are lost, and how many more are very late.
    pub unreliability: u32,
    /// The members of the newest record that had any, then those of each swap that was asked for on top of it.
    pub member_sets: Vec<Vec<Identity>>,
    pub generation_of_run: BTreeMap<RunId, u32>,
    generation: u32,
    earlier: Vec<Record>,
}

impl Api {
    pub fn new(replicas: usize) -> Self {
        Self {
            record: Some(Record::blank("1", replicas as u32)),
            wanted: replicas,
            unreliability: 0,
            member_sets: Vec::new(),
            generation_of_run: BTreeMap::new(),
            generation: 1,
            earlier: Vec::new(),
        }
    }

    fn can_apply(&self, asked: &Record) -> bool {
        self.record.as_ref().is_some_and(|record| record.lease_uid == asked.lease_uid && record.seq + 1 == asked.seq)
    }
}

/// A Lease's UID is its number.
pub fn generation_of(lease_uid: &str) -> u32 {
    lease_uid.parse().unwrap()
}

impl World {
    /// The replicas that the record names as members.
    pub fn members(&self) -> Vec<usize> {
        self.api.record.iter().flat_map(|record| &record.in_sync).map(|member| member.replica.0 as usize).collect()
    }

    /// When something to or from the API arrives, if it does.
    fn api_arrival(&mut self) -> Option<Instant> {
        match self.random.u32(0..100) {
            roll if roll < self.api.unreliability => None,
            roll if roll < 2 * self.api.unreliability => Some(self.soon(4 * SECOND)),
            _ => Some(self.soon(10 * MILLI)),
        }
    }

    pub fn send_swap(&mut self, host: usize, asked: Record) {
        if self.api.can_apply(&asked) && !asked.is_blank() && !self.api.member_sets.contains(&asked.in_sync) {
            self.api.member_sets.push(asked.in_sync.clone());
            self.turning_points += 1;
        }
        if let Some(at) = self.api_arrival() {
            self.schedule(at, Event::Swap { host, asked });
        }
    }

    pub fn apply_swap(&mut self, host: usize, mut asked: Record) {
        let Some(current) = self.api.record.clone() else { return };
        if self.is_sabotaged(Sabotage::SwapsAreUnconditional) && asked.lease_uid == current.lease_uid {
            asked.seq = current.seq + 1;
        }
        if self.api.can_apply(&asked) {
            self.store_record(asked);
        } else {
            self.show_record(host, current);
        }
    }

    fn store_record(&mut self, record: Record) {
        if !record.is_blank() {
            self.api.member_sets = vec![record.in_sync.clone()];
        }
        if let Some(forced) = &record.forced {
            self.checker.forced = (generation_of(&record.lease_uid), forced.epoch);
        }
        self.api.earlier.extend(self.api.record.replace(record.clone()));
        self.turning_points += 1;
        (0..self.hosts.len()).for_each(|host| self.show_record(host, record.clone()));
    }

    fn show_record(&mut self, host: usize, record: Record) {
        if let Some(at) = self.api_arrival() {
            self.tell(host, at, Some(Block::Records(host)), Input::Watched(record));
        }
    }

    pub fn read_lease(&mut self, host: usize) {
        let (at, record) = self.api_arrival().map_or((self.now, None), |at| (at, self.api.record.clone()));
        self.tell(host, at, Some(Block::Records(host)), Input::LeaseRead(record));
    }

    pub fn take_lease_read(&mut self, host: usize, record: Option<Record>) {
        self.tell(host, self.now + SECOND, Some(Block::Records(host)), Input::ReadLease);
        let Some(record) = record else { return };
        if self.machine(host).and_then(Machine::lease_uid) == Some(&record.lease_uid) {
            return self.step(host, |machine, now| machine.handle_record(now, record));
        }
        let run = self.new_run(host);
        self.api.generation_of_run.insert(run, generation_of(&record.lease_uid));
        self.step(host, |machine, now| machine.handle_new_lease(now, run, record));
    }

    pub fn delete_lease(&mut self) {
        self.note(format_args!("delete the Lease"));
        let Some(deleted) = self.api.record.take() else { return };
        if self.is_sabotaged(Sabotage::LeasesAreRestored) {
            let backup = self.api.earlier.iter().rfind(|old| old.epoch < deleted.epoch && !old.is_blank());
            self.api.record =
                Some(backup.map_or(deleted.clone(), |old| Record { seq: deleted.seq + 1, ..old.clone() }));
        }
    }

    /// The operator swaps in what `change` makes of the record.
    fn order(&mut self, change: impl FnOnce(&Record) -> Result<Option<Record>, OrderError>) -> Result<(), OrderError> {
        if let Some(record) = self.api.record.as_ref().map_or(Ok(None), change)? {
            self.note(format_args!("order {:?} with minInSync {}", record.order, record.min_in_sync));
            self.store_record(record);
        }
        Ok(())
    }

    pub fn order_handover(&mut self, to: usize) -> Result<(), OrderError> {
        self.order(|record| record.with_handover(ReplicaId(to as u32)))
    }

    pub fn force(&mut self, host: usize) -> Result<(), OrderError> {
        self.order(|record| record.with_forced_promotion(ReplicaId(host as u32)))
    }

    pub fn set_min_in_sync(&mut self, count: usize) {
        self.order(|record| Ok(record.with_min_in_sync(count as u32))).unwrap();
    }

    /// One round of the operator: rules 10 and 11.
    pub fn operate(&mut self) {
        if !self.is_elected() {
            return;
        }
        let (existing, wanted) = (self.hosts.iter().filter(|host| host.exists).count(), self.api.wanted);
        let Some(record) = self.api.record.clone() else {
            self.api.generation += 1;
            return self.store_record(Record::blank(&self.api.generation.to_string(), existing.max(wanted) as u32));
        };
        let last = existing - 1;
        let is_released = record.has_released(ReplicaId(last as u32));
        if let Some(resized) = record.with_replicas(wanted as u32) {
            self.store_record(resized);
        } else if existing < record.replicas as usize {
            self.hosts[existing].exists = true;
            self.start(existing);
        } else if is_released || (existing > wanted && self.is_sabotaged(Sabotage::OperatorDeletesEarly)) {
            self.note(format_args!("delete replica {last}"));
            self.crash(last);
            self.hosts[last].disk = Disk::new(VolumeId(self.new_id()));
            self.hosts[last].exists = false;
        }
    }
}
