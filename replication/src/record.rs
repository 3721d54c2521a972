//! The election record of one replica set, and how it sits in a Kubernetes Lease.
//!
//! The record is JSON in the annotation [`RECORD_ANNOTATION`]. `spec.holderIdentity` repeats the master's name for
//! people and is never read. Every write is a PUT that carries the Lease's UID and resourceVersion.
//!
//! Only the operator makes a record (rule 10), and it takes two writes, because the API server chooses the UID:
//! create the Lease with [`Record::placeholder`], then answer [`RecordError::Foreign`] with [`Record::blank`].

mod orders;
#[cfg(test)]
mod tests;

use std::fmt;

use gantry_protocol::{Epoch, LogOffset, RunId, VolumeId};
use serde::{Deserialize, Serialize};

pub use self::orders::{ForcedPromotion, Order, OrderError, Risk};
use crate::safeguard::Safeguard;

/// The Lease annotation that holds the record.
pub const RECORD_ANNOTATION: &str = "rocketmq.gantry.dev/record";

const VERSION: u32 = 1;

/// A replica's ordinal in its set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ReplicaId(pub u32);

impl fmt::Display for ReplicaId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// One run of one replica on one volume. If any of the three differs, it is someone else (rule 1).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Identity {
    pub replica: ReplicaId,
    #[serde(with = "hex_id")]
    pub volume: VolumeId,
    #[serde(with = "hex_id")]
    pub run: RunId,
}

/// How good a log is, ordered as rule 8 compares them: last epoch first, then length.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LogRank {
    pub last_epoch: Epoch,
    pub end: LogOffset,
}

/// What a run says of itself when it starts. This is how replicas find each other and compare logs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Announcement {
    #[serde(flatten)]
    pub identity: Identity,
    /// The replication port, as `ip:port`.
    pub address: String,
    pub node: String,
    /// The log as it was when this was written. It is not kept current while there is a master.
    pub log: LogRank,
    /// It is being rebuilt from a seed. Until that is finished it has no copy, and cannot be master.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub seeding: bool,
}

/// Who leads a replica set and who holds everything that is committed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    pub(crate) version: u32,
    /// The UID of the Lease that the record was made for. A restored copy has another one.
    pub lease_uid: String,
    /// Raised by every swap.
    pub seq: u64,
    /// 0 in a blank record.
    pub epoch: Epoch,
    /// Who claimed `epoch`, alive or not; see [`Record::leadership`]. `None` in a blank record.
    pub master: Option<ReplicaId>,
    /// The members, master included, ordered by replica. Empty in a blank record.
    pub in_sync: Vec<Identity>,
    /// Replicas from this ordinal up are leaving (rule 11).
    pub replicas: u32,
    /// The latest run of each replica, ordered by replica.
    pub runs: Vec<Announcement>,
    /// With fewer members than this, the master acknowledges no send. 0 and 1 demand nothing.
    #[serde(default)]
    pub min_in_sync: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub order: Option<Order>,
    /// The latest forced promotion under this Lease.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub forced: Option<ForcedPromotion>,
}

/// Why a Lease holds no record that can be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RecordError {
    /// A placeholder or a restored copy. Nobody has acted on it, so the operator swaps in [`Record::blank`].
    #[error("the Lease's record was not made for this Lease; the operator will replace it")]
    Foreign,
    /// Replicas may have acted on an earlier record under this UID, so the operator must delete the Lease and
    /// create another. A blank record under the same UID would not make them start new runs.
    #[error("the Lease's annotation {RECORD_ANNOTATION} is damaged: {0}")]
    Damaged(String),
    /// Written by a later release. Leave it alone.
    #[error("the Lease's record has version {0}, and this release reads version {VERSION}")]
    Version(u32),
}

/// What a record says about the set's master.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Leadership {
    /// The run that claimed the epoch is still its replica's latest.
    Held(Identity),
    /// The master has restarted, and one of these members may claim (rule 5).
    OpenToMembers(Vec<ReplicaId>),
    /// Every member has restarted, and one of these, which have the best log, may claim (rule 8).
    OpenToBest(Vec<ReplicaId>),
    /// The record is blank, and these replicas have not started yet (rule 10).
    AwaitingReplicas(Vec<ReplicaId>),
    /// These were the members, and none has a whole copy any more. Only a person can choose a master (rule 8).
    VolumesLost(Vec<ReplicaId>),
}

impl Record {
    /// The record that the operator puts in a Lease of this UID. After the loss of a Lease, `replicas` must count
    /// every replica that may hold data, also those that are about to leave.
    pub fn blank(lease_uid: &str, replicas: u32) -> Self {
        Self {
            version: VERSION,
            lease_uid: lease_uid.to_owned(),
            seq: 0,
            epoch: Epoch(0),
            master: None,
            in_sync: Vec::new(),
            replicas,
            runs: Vec::new(),
            min_in_sync: 1,
            order: None,
            forced: None,
        }
    }

    /// The annotation to create a Lease with. It reads as [`RecordError::Foreign`].
    pub fn placeholder() -> String {
        Self::blank("", 0).to_annotation()
    }

    /// Reads the value of [`RECORD_ANNOTATION`] from the Lease whose `metadata.uid` is `lease_uid`.
    pub fn from_annotation(annotation: Option<&str>, lease_uid: &str) -> Result<Self, RecordError> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let damaged = |error: serde_json::Error| RecordError::Damaged(error.to_string());

        let text = annotation.ok_or_else(|| RecordError::Damaged("it is missing".to_owned()))?;
        let Versioned { version } = serde_json::from_str(text).map_err(damaged)?;
        if version != VERSION {
            return Err(RecordError::Version(version));
        }
        let record: Self = serde_json::from_str(text).map_err(damaged)?;
        if record.lease_uid != lease_uid {
            return Err(RecordError::Foreign);
        }
        if !record.is_blank() && record.master_identity().is_none() {
            return Err(RecordError::Damaged("its master is not in inSync".to_owned()));
        }
        Ok(record)
    }

    /// The value of [`RECORD_ANNOTATION`].
    pub fn to_annotation(&self) -> String {
        serde_json::to_string(self).expect("a record holds only strings, numbers and lists")
    }

    /// The value of `spec.holderIdentity`: the master's pod, given the name of its StatefulSet.
    pub fn holder_identity(&self, set_name: &str) -> Option<String> {
        self.master.map(|master| format!("{set_name}-{master}"))
    }

    /// The record to swap in for another number of replicas (rule 11), or `None` if there is nothing to swap now.
    ///
    /// A blank record cannot shrink, since any replica may hold the only good log. If the leaving ones are known to
    /// hold nothing, replace the Lease.
    pub fn with_replicas(&self, replicas: u32) -> Option<Self> {
        let allowed = replicas > self.replicas || (replicas < self.replicas && !self.is_blank());
        let mut resized = Self { replicas, ..self.successor() };
        resized.drop_lapsed_order();
        allowed.then_some(resized)
    }

    /// Whether the operator may delete this replica's pod and volume (rule 11).
    pub fn has_released(&self, replica: ReplicaId) -> bool {
        !self.wants(replica) && self.member(replica).is_none()
    }

    /// Whether a replica other than this one is named as holding everything that is committed.
    pub fn has_member_besides(&self, replica: ReplicaId) -> bool {
        self.in_sync.iter().any(|member| member.replica != replica)
    }

    /// Whether nobody has claimed under this UID yet.
    pub fn is_blank(&self) -> bool {
        self.master.is_none()
    }

    /// Whether this replica is within the wanted count.
    pub fn wants(&self, replica: ReplicaId) -> bool {
        replica.0 < self.replicas
    }

    /// The run that `inSync` names for this replica.
    pub fn member(&self, replica: ReplicaId) -> Option<Identity> {
        self.in_sync.iter().copied().find(|member| member.replica == replica)
    }

    /// The run that claimed the epoch.
    pub fn master_identity(&self) -> Option<Identity> {
        self.member(self.master?)
    }

    /// The latest run of this replica.
    pub fn announcement(&self, replica: ReplicaId) -> Option<&Announcement> {
        self.runs.iter().find(|run| run.identity.replica == replica)
    }

    /// Whether this is the latest run of its replica. A run is announced before it becomes a member, so a member
    /// that is not the latest has restarted.
    pub fn is_latest(&self, identity: Identity) -> bool {
        self.announcement(identity.replica).is_some_and(|run| run.identity == identity)
    }

    /// The members that have not restarted, master included.
    pub fn in_sync_replicas(&self) -> Vec<ReplicaId> {
        self.in_sync.iter().filter(|member| self.is_latest(**member)).map(|member| member.replica).collect()
    }

    /// Who leads, or why nobody does.
    pub fn leadership(&self) -> Leadership {
        if let Some(master) = self.master_identity().filter(|master| self.is_latest(*master)) {
            return Leadership::Held(master);
        }
        let survivors = self.in_sync_replicas();
        if !survivors.is_empty() {
            return Leadership::OpenToMembers(survivors);
        }
        let candidates = self.recovery_candidates();
        let absent: Vec<_> = candidates.iter().copied().filter(|id| self.announcement(*id).is_none()).collect();
        if !absent.is_empty() {
            return Leadership::AwaitingReplicas(absent);
        }
        let kept_volume = |member: &Identity| {
            self.announcement(member.replica).is_some_and(|run| run.identity.volume == member.volume)
        };
        if !self.is_blank() && !self.in_sync.iter().any(kept_volume) && Safeguard::RecoveryNeedsNamedVolume.is_on() {
            return Leadership::VolumesLost(candidates);
        }
        // An unfinished seed is no copy, but it proves that the set had data, so an empty log must not win either.
        let runs = || candidates.iter().filter_map(|replica| self.announcement(*replica));
        if runs().any(|run| run.seeding) && runs().all(|run| run.log == LogRank::default()) {
            return Leadership::VolumesLost(candidates);
        }
        let rank =
            |replica| self.announcement(replica).filter(|_| Safeguard::RecoveryComparesLogs.is_on()).map(|run| run.log);
        let best = candidates.iter().filter_map(|replica| rank(*replica)).max();
        Leadership::OpenToBest(candidates.into_iter().filter(|replica| rank(*replica) == best).collect())
    }

    pub(crate) fn has_surviving_member(&self) -> bool {
        self.in_sync.iter().any(|member| self.is_latest(*member))
    }

    /// The replicas whose logs rule 8 compares.
    fn recovery_candidates(&self) -> Vec<ReplicaId> {
        if self.is_blank() {
            (0..self.replicas).map(ReplicaId).collect()
        } else {
            self.in_sync.iter().map(|member| member.replica).collect()
        }
    }

    /// The same record with the next `seq`: what every swap starts from.
    pub(crate) fn successor(&self) -> Self {
        Self { seq: self.seq.saturating_add(1), ..self.clone() }
    }
}

/// Ids are written as hexadecimal strings, because many JSON tools round numbers above 2^53.
mod hex_id {
    use gantry_protocol::{RunId, VolumeId};
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    pub trait Id: Copy {
        fn from_bits(bits: u64) -> Self;
        fn bits(self) -> u64;
    }

    impl Id for RunId {
        fn from_bits(bits: u64) -> Self {
            Self(bits)
        }

        fn bits(self) -> u64 {
            self.0
        }
    }

    impl Id for VolumeId {
        fn from_bits(bits: u64) -> Self {
            Self(bits)
        }

        fn bits(self) -> u64 {
            self.0
        }
    }

    pub fn serialize<T: Id, S: Serializer>(id: &T, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{:016x}", id.bits()))
    }

    pub fn deserialize<'de, T: Id, D: Deserializer<'de>>(deserializer: D) -> Result<T, D::Error> {
        let text = String::deserialize(deserializer)?;
        u64::from_str_radix(&text, 16).map(T::from_bits).map_err(D::Error::custom)
    }
}
