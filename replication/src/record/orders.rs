//! What the operator asks of a set through its record: a least number of copies, a handover, a forced promotion.
//!
//! An order changes no role by itself. A replica still has to claim, and any claim ends the order.

use gantry_protocol::Epoch;
use serde::{Deserialize, Serialize};

use super::{Identity, Leadership, LogRank, Record, ReplicaId};

/// A change of master that the operator has asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Order {
    /// The master is to hand over to this member (rule 9). The order lapses if the member leaves `inSync`.
    HandOver(ReplicaId),
    /// This run is to claim although it is no member (rule 12). The order lapses if a master turns out to be alive,
    /// or any replica restarts.
    Force(Identity),
}

/// A forced promotion that has taken place. Whatever was acknowledged beyond `kept` is lost.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ForcedPromotion {
    pub replica: ReplicaId,
    /// The epoch that it claimed.
    pub epoch: Epoch,
    /// Its log at that moment.
    pub kept: LogRank,
    /// The other replicas whose logs should have been waited for.
    pub passed_over: Vec<ReplicaId>,
}

/// What forcing one replica would put at stake: everything that was acknowledged beyond `keeps`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Risk {
    pub replica: ReplicaId,
    /// Its log, which it announces again a few seconds after it loses its master. The default is an empty log.
    pub keeps: LogRank,
    /// The other replicas that may hold more. When they return, they drop it.
    pub passes_over: Vec<ReplicaId>,
}

/// Why an order cannot be given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum OrderError {
    #[error("it is the master already")]
    AlreadyMaster,
    #[error("the set has no master to hand over")]
    NoMaster,
    #[error("it is not among the set's replicas")]
    NotWanted,
    #[error("it is not in sync")]
    NotInSync,
    #[error("it has not started")]
    NotStarted,
    #[error("it is being rebuilt, and has only part of a copy")]
    Seeding,
    #[error("it has everything that was acknowledged, and needs no force to become master")]
    NeedsNoForce,
}

impl Record {
    /// The record to swap in for another `minInSync`, or `None` if it has that already.
    pub fn with_min_in_sync(&self, min_in_sync: u32) -> Option<Self> {
        (min_in_sync != self.min_in_sync).then(|| Self { min_in_sync, ..self.successor() })
    }

    /// Whether `inSync` is as large as `minInSync` demands.
    pub fn has_enough_members(&self) -> bool {
        self.in_sync.len() >= self.min_in_sync as usize
    }

    /// The members that [`Self::with_handover`] accepts.
    pub fn heirs(&self) -> Vec<ReplicaId> {
        self.in_sync_replicas().into_iter().filter(|replica| self.check_heir(*replica).is_ok()).collect()
    }

    /// The record to swap in to order a handover, or `None` if that order stands already.
    pub fn with_handover(&self, to: ReplicaId) -> Result<Option<Self>, OrderError> {
        self.check_heir(to)?;
        Ok(self.with_order(Some(Order::HandOver(to))))
    }

    /// The record to swap in to force a promotion, or `None` if that order stands already.
    ///
    /// A record cannot tell whether its members are alive, so the caller checks that none is serving.
    pub fn with_forced_promotion(&self, replica: ReplicaId) -> Result<Option<Self>, OrderError> {
        self.risk_of_forcing(replica)?;
        Ok(self.with_order(self.announcement(replica).map(|run| Order::Force(run.identity))))
    }

    /// The replicas whose return would give the set a master with nothing lost. It is empty if no return would.
    ///
    /// One of them is enough if its process has only been out of reach. Otherwise all are needed (rule 8).
    pub fn awaited_replicas(&self) -> Vec<ReplicaId> {
        match self.leadership() {
            Leadership::Held(_) => self.in_sync_replicas(),
            Leadership::OpenToMembers(ids) | Leadership::OpenToBest(ids) | Leadership::AwaitingReplicas(ids) => ids,
            Leadership::VolumesLost(_) => Vec::new(),
        }
    }

    /// The replicas that can be forced, the one with the best log first.
    pub fn force_candidates(&self) -> Vec<Risk> {
        let mut risks: Vec<_> =
            self.runs.iter().filter_map(|run| self.risk_of_forcing(run.identity.replica).ok()).collect();
        risks.sort_by_key(|risk| std::cmp::Reverse(risk.keeps));
        risks
    }

    /// What forcing this replica would risk, or why it cannot be forced.
    pub fn risk_of_forcing(&self, replica: ReplicaId) -> Result<Risk, OrderError> {
        let run = self.announcement(replica).ok_or(OrderError::NotStarted)?;
        match self.leadership() {
            Leadership::Held(master) if master.replica == replica => Err(OrderError::AlreadyMaster),
            // The operator may be deleting it (rule 11).
            _ if !self.wants(replica) => Err(OrderError::NotWanted),
            _ if run.seeding => Err(OrderError::Seeding),
            _ if self.in_sync.contains(&run.identity) => Err(OrderError::NeedsNoForce),
            Leadership::OpenToBest(best) if best.contains(&replica) => Err(OrderError::NeedsNoForce),
            _ => Ok(Risk { replica, keeps: run.log, passes_over: self.passed_over_by(replica) }),
        }
    }

    pub(crate) fn passed_over_by(&self, forced: ReplicaId) -> Vec<ReplicaId> {
        self.recovery_candidates().into_iter().filter(|replica| *replica != forced).collect()
    }

    /// Follows a change of runs, members or count. An order must not strike in a situation that nobody has judged.
    pub(crate) fn drop_lapsed_order(&mut self) {
        self.order = self.order.filter(|order| matches!(*order, Order::HandOver(to) if self.check_heir(to).is_ok()));
    }

    fn with_order(&self, order: Option<Order>) -> Option<Self> {
        (order != self.order).then(|| Self { order, ..self.successor() })
    }

    fn check_heir(&self, heir: ReplicaId) -> Result<(), OrderError> {
        let Leadership::Held(master) = self.leadership() else { return Err(OrderError::NoMaster) };
        if master.replica == heir {
            Err(OrderError::AlreadyMaster)
        } else if !self.wants(heir) {
            Err(OrderError::NotWanted)
        } else if !self.in_sync_replicas().contains(&heir) {
            Err(OrderError::NotInSync)
        } else {
            Ok(())
        }
    }
}
