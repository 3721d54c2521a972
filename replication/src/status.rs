//! What a replica tells the rest of the broker about itself.

use std::fmt;

use gantry_protocol::{Epoch, LogOffset};

use crate::feed::{Feed, Stream};
use crate::machine::Role;
use crate::{Leadership, Machine, Peer, Record, ReplicaId};

/// A slave further behind than this is not worth waiting for. It is Apache's default `haSlaveFallbehindMax`.
const MAX_USEFUL_LAG_BYTES: u64 = 256 << 20;

/// How far writes have come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    /// `Some` only while this run leads and its epoch entry is committed.
    pub epoch: Option<Epoch>,
    pub committed: LogOffset,
    /// Sends up to here may be answered with `SEND_OK`, if they were appended in `epoch`.
    pub replicated: LogOffset,
    /// Whether a slave is connected and near enough to be waited for.
    pub slave_available: bool,
    /// A handover is under way: new writes should wait. Earlier ones are still committed.
    pub holding: bool,
    /// Whether as many replicas are in sync as the user demands. While not, `replicated` stands still.
    pub enough_replicas: bool,
}

/// A replica's place in its set.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Position {
    Master(Epoch),
    /// `master` is `None` with fixed roles.
    Slave {
        master: Option<(ReplicaId, Epoch)>,
        in_sync: bool,
    },
    Waiting(Wait),
}

/// Why a replica is neither master nor slave.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Wait {
    Record,
    Claim,
    EpochEntry(Epoch),
    CutOff,
    NoMaster(Leadership),
}

impl fmt::Display for Wait {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list = |ids: &[ReplicaId]| ids.iter().map(ReplicaId::to_string).collect::<Vec<_>>().join(", ");
        match self {
            Self::Record => write!(formatter, "the Lease has not been read yet"),
            Self::Claim => write!(formatter, "this replica has asked to be master"),
            Self::EpochEntry(epoch) => write!(formatter, "the first entry of epoch {epoch} is not committed yet"),
            Self::CutOff => write!(formatter, "this master can reach neither a member nor the Kubernetes API"),
            Self::NoMaster(Leadership::AwaitingReplicas(ids)) => {
                write!(formatter, "an election needs every replica, and these have not started: {}", list(ids))
            }
            Self::NoMaster(Leadership::VolumesLost(ids)) => {
                write!(formatter, "every replica that was in sync has lost its copy: {}", list(ids))
            }
            Self::NoMaster(Leadership::OpenToMembers(ids) | Leadership::OpenToBest(ids)) => {
                write!(formatter, "there is no master; these replicas may become it: {}", list(ids))
            }
            Self::NoMaster(Leadership::Held(_)) => write!(formatter, "the master has stopped leading"),
        }
    }
}

/// A master's view of one connected slave.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SlaveReport {
    /// Its replication port.
    pub address: String,
    pub replica: ReplicaId,
    /// The end of its log.
    pub acknowledged: LogOffset,
    pub lag_bytes: u64,
    /// Elected: it is a member. Fixed roles: it has this epoch's entry and is near enough to be waited for.
    pub in_sync: bool,
}

impl Machine {
    pub fn progress(&self) -> Progress {
        let committed = self.local.committed;
        let enough_replicas = self.record().is_none_or(Record::has_enough_members);
        let Role::Master(master) = &self.role else {
            return Progress { committed, enough_replicas, ..Progress::default() };
        };
        Progress {
            epoch: master.is_established(&self.local).then_some(master.epoch),
            committed,
            replicated: master.replicated(&self.local),
            slave_available: self.feeds.iter().filter_map(Feed::stream).any(|stream| self.is_near(stream)),
            holding: master.is_handing_over(),
            enough_replicas,
        }
    }

    fn is_near(&self, stream: &Stream) -> bool {
        stream.held > LogOffset(0) && self.local.log.end.since(stream.held) < MAX_USEFUL_LAG_BYTES
    }

    pub fn position(&self) -> Position {
        let local = &self.local;
        match (&self.role, &self.election) {
            (Role::Master(master), _) if !master.is_established(local) => {
                Position::Waiting(Wait::EpochEntry(master.epoch))
            }
            (Role::Master(master), Some(election)) if master.is_cut_off(local, election) => {
                Position::Waiting(Wait::CutOff)
            }
            (Role::Master(master), _) => Position::Master(master.epoch),
            (Role::Slave(_), None) if local.is_elected() => Position::Waiting(Wait::Record),
            (Role::Slave(slave), None) => Position::Slave { master: None, in_sync: slave.is_caught_up() },
            (Role::Slave(_), Some(election)) if election.is_claiming() => Position::Waiting(Wait::Claim),
            (Role::Slave(slave), Some(election)) if slave.master_address().is_some() => {
                let master = election.record.master.map(|master| (master, election.record.epoch));
                Position::Slave { master, in_sync: election.is_member(local.identity()) }
            }
            (Role::Slave(_), Some(election)) => Position::Waiting(Wait::NoMaster(election.record.leadership())),
        }
    }

    pub fn slaves(&self) -> Vec<SlaveReport> {
        let report = |feed: &Feed| {
            let stream = feed.stream()?;
            let has_epoch_entry = self.local.log.epochs.last().is_some_and(|last| stream.held > last.offset);
            Some(SlaveReport {
                address: feed.peer.address.clone(),
                replica: feed.peer.replica,
                acknowledged: stream.received,
                lag_bytes: self.local.log.end.since(stream.received),
                in_sync: match &self.election {
                    Some(election) => election.is_member(stream.slave),
                    None => has_epoch_entry && self.is_near(stream),
                },
            })
        };
        self.feeds.iter().filter_map(report).collect()
    }

    /// The replication port of the master that this replica follows or tries to.
    pub fn master_address(&self) -> Option<&str> {
        match &self.role {
            Role::Slave(slave) => slave.master_address(),
            Role::Master(_) => None,
        }
    }

    /// Whether this replica follows a master that has neither fallen silent nor refused a connection.
    pub fn has_live_master(&self) -> bool {
        matches!(&self.role, Role::Slave(slave) if slave.has_live_master(self.local.now))
    }

    /// The newest record seen.
    pub fn record(&self) -> Option<&Record> {
        self.election.as_ref().map(|election| &election.record)
    }

    pub fn lease_uid(&self) -> Option<&str> {
        self.record().map(|record| record.lease_uid.as_str())
    }

    /// What to say of this replica in a handshake.
    pub fn as_peer(&self) -> Peer {
        let settings = &self.local.settings;
        let lease_uid = self.lease_uid().map(str::to_owned);
        Peer { lease_uid, replica: settings.replica, run: self.local.run, address: settings.address.clone() }
    }

    /// Whether another process has since started as this replica. This one should end.
    pub fn is_superseded(&self) -> bool {
        self.election.as_ref().is_some_and(|election| election.is_superseded(&self.local))
    }

    /// After [`Self::handle_stop`]: whether waiting any longer would help nobody.
    pub fn may_exit(&self) -> bool {
        let local = &self.local;
        let has_all = |stream: &Stream| stream.received >= local.log.end && stream.told_committed >= local.committed;
        local.stopping
            && match (&self.role, &self.election) {
                (Role::Master(master), election) => {
                    let is_busy =
                        election.as_ref().is_some_and(|it| it.is_swapping() || master.may_find_heir(it, &self.feeds));
                    !is_busy
                        && local.committed >= local.log.end
                        && self.feeds.iter().filter_map(Feed::stream).all(has_all)
                }
                (Role::Slave(slave), Some(election)) => {
                    !election.is_member(local.identity()) || !slave.has_live_master(local.now)
                }
                (Role::Slave(_), None) => true,
            }
    }
}
