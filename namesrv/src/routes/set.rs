//! What is known of one replica set: who has which broker id, and which queues it holds.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use gantry_protocol::body::{BrokerData, DataVersion, MASTER_ID, QueueData, Registration, Term, TopicConfig};
use gantry_protocol::{Epoch, Perm};

use super::{ConnectionId, Refusal};

const DEFAULT_HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_MEMBERS: usize = 64;
/// How long a slave may be alone before its master is taken to be down, not just late.
const MASTER_GRACE: Duration = Duration::from_secs(5);
/// A new set can serve before the kubelet has renewed the file that lists it.
pub(super) const LIST_LAG: Duration = Duration::from_secs(300);

#[derive(Debug)]
pub(super) struct ReplicaSet {
    pub(super) cluster: String,
    pub(super) topics: BTreeMap<String, Queues>,
    /// Whether `topics` came from a master. Until one registers, a slave's will do.
    topics_from_master: bool,
    /// The brokers that are alive, by client address. So an address cannot be listed twice.
    members: BTreeMap<String, Member>,
    /// The address with id 0. In an elected set it outlives its member, because clients cannot do without it.
    master: Option<String>,
    /// The latest election heard of. `None` with fixed roles.
    term: Option<Term>,
    /// The master is Gantry's, and so keeps the KV config.
    master_keeps_kv: bool,
    first_heard: Instant,
    was_wanted: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Queues {
    read: u32,
    write: u32,
    perm: Perm,
    pub(super) sys_flag: i32,
}

#[derive(Debug)]
pub(super) struct Member {
    id: u64,
    replication_address: String,
    pub(super) data_version: DataVersion,
    /// Every open connection it registered on. It is alive until the last one closes.
    connections: BTreeSet<ConnectionId>,
    pub(super) heard_at: Instant,
    timeout: Duration,
}

impl ReplicaSet {
    pub(super) fn new(now: Instant) -> Self {
        Self {
            cluster: String::new(),
            topics: BTreeMap::new(),
            topics_from_master: false,
            members: BTreeMap::new(),
            master: None,
            term: None,
            master_keeps_kv: false,
            first_heard: now,
            was_wanted: false,
        }
    }

    pub(super) fn admit(&self, registration: &Registration) -> Result<(), Refusal> {
        let Registration { broker, topics, .. } = registration;
        if let (MASTER_ID, Some(theirs), Some(ours)) = (broker.broker_id, &registration.term, &self.term)
            && theirs.lease_uid == ours.lease_uid
            && theirs.epoch < ours.epoch
        {
            return Err(Refusal::Deposed { epoch: theirs.epoch, current: ours.epoch });
        }
        // Apache's brokers under a controller say the same with their state version.
        if let (None, Some((address, rival))) = (&registration.term, self.member_with_id(broker.broker_id))
            && *address != broker.address
            && self.term.is_none()
            && rival.data_version.state_version > topics.data_version.state_version
        {
            return Err(Refusal::IdTaken { id: broker.broker_id, address: address.clone() });
        }
        if self.members.contains_key(&broker.address) {
            Ok(())
        } else if !registration.complete && topics.topic_config_table.len() == 1 {
            Err(Refusal::UpdateFromStranger)
        } else if self.members.len() >= MAX_MEMBERS {
            Err(Refusal::TooMany { what: "brokers in one set", limit: MAX_MEMBERS })
        } else {
            Ok(())
        }
    }

    pub(super) fn register(&mut self, registration: Registration, connection: ConnectionId, now: Instant) {
        let Registration { broker, replication_address, heartbeat_timeout_millis, term, complete, topics } =
            registration;
        let data_version = topics.data_version;
        if let Some(member) = self.members.get_mut(&broker.address)
            && complete
            && member.data_version.timestamp == data_version.timestamp
            && member.data_version.counter > data_version.counter
        {
            // Overtaken by a later registration of the same run, on another connection.
            member.connections.insert(connection);
            return;
        }
        let is_master = broker.broker_id == MASTER_ID;
        self.cluster = broker.cluster;
        self.note_term(term, is_master);
        if is_master || !self.topics_from_master {
            if complete || is_master != self.topics_from_master {
                self.topics.clear();
            }
            self.topics_from_master = is_master;
            self.topics.extend(topics.topic_config_table.into_iter().map(|(name, topic)| (name, Queues::from(&topic))));
        }
        if is_master {
            (self.master, self.master_keeps_kv) = (Some(broker.address.clone()), complete);
        }

        let mut connections = self.members.remove(&broker.address).map(|old| old.connections).unwrap_or_default();
        connections.insert(connection);
        let timeout = heartbeat_timeout_millis.map_or(DEFAULT_HEARTBEAT_TIMEOUT, Duration::from_millis);
        let id = broker.broker_id;
        self.members.retain(|_, member| member.id != id);
        let member = Member { id, replication_address, data_version, connections, heard_at: now, timeout };
        self.members.insert(broker.address, member);
        self.forget_absent_master();
    }

    /// Lease UIDs have no order, so the latest master's counts. One whose Lease is gone soon stops registering.
    fn note_term(&mut self, term: Option<Term>, from_master: bool) {
        let is_news = match (&self.term, &term) {
            (Some(ours), Some(theirs)) => ours.lease_uid == theirs.lease_uid && ours.epoch < theirs.epoch,
            (None, _) => self.master.is_none(),
            (Some(_), None) => false,
        };
        if from_master || is_news {
            self.term = term;
        }
    }

    /// Unregistering is deliberate, so it takes even an elected master's address out of the routes.
    pub(super) fn unregister(&mut self, address: &str) {
        self.members.remove(address);
        self.master.take_if(|master| master == address);
    }

    pub(super) fn disconnect(&mut self, connection: ConnectionId) {
        self.members.retain(|_, member| {
            member.connections.remove(&connection);
            !member.connections.is_empty()
        });
        self.forget_absent_master();
    }

    pub(super) fn expire(&mut self, now: Instant) {
        self.members.retain(|_, member| now.duration_since(member.heard_at) <= member.timeout);
        self.forget_absent_master();
    }

    fn forget_absent_master(&mut self) {
        if self.term.is_none() {
            self.master = self.member_with_id(MASTER_ID).map(|(address, _)| address.clone());
        } else if self.master.is_none() {
            // This nameserver started during an election. Any replica is a better id 0 than none.
            self.master = self.members.keys().next().cloned();
        }
    }

    fn member_with_id(&self, id: u64) -> Option<(&String, &Member)> {
        self.members.iter().find(|(_, member)| member.id == id)
    }

    pub(super) fn member_mut(&mut self, address: &str) -> Option<&mut Member> {
        self.members.get_mut(address)
    }

    /// The live master's addresses for clients and for slaves.
    pub(super) fn master_addresses(&self) -> Option<(&str, &str)> {
        self.member_with_id(MASTER_ID).map(|(address, member)| (address.as_str(), member.replication_address.as_str()))
    }

    pub(super) fn epoch(&self) -> Option<Epoch> {
        self.term.as_ref().map(|term| term.epoch)
    }

    pub(super) fn has_members(&self) -> bool {
        !self.members.is_empty()
    }

    /// A set that has withdrawn all its topics is not kept beyond its brokers: it has left the cluster.
    pub(super) fn has_address(&self) -> bool {
        self.has_members() || (self.master.is_some() && !self.topics.is_empty())
    }

    pub(super) fn is_kept(&mut self, is_wanted: bool, now: Instant) -> bool {
        self.was_wanted |= is_wanted;
        is_wanted || self.has_members() || (!self.was_wanted && now.duration_since(self.first_heard) < LIST_LAG)
    }

    pub(super) fn uses(&self, connection: ConnectionId) -> bool {
        self.members.values().any(|member| member.connections.contains(&connection))
    }

    pub(super) fn keeps_kv(&self) -> bool {
        self.term.is_some() || (self.master.is_some() && self.master_keeps_kv)
    }

    /// Whether there is nothing more to wait for before serving this set's routes.
    pub(super) fn is_heard(&self, now: Instant) -> bool {
        self.topics_from_master || now.duration_since(self.first_heard) >= MASTER_GRACE
    }

    pub(super) fn broker_data(&self, name: &str) -> BrokerData {
        let slaves = self.members.iter().filter(|(address, _)| Some(*address) != self.master.as_ref());
        let slaves = slaves.map(|(address, member)| (member.id, address.clone()));
        let broker_addrs = slaves.chain(self.master.clone().map(|address| (MASTER_ID, address))).collect();
        BrokerData { cluster: self.cluster.clone(), broker_name: name.to_owned(), broker_addrs }
    }
}

impl Queues {
    pub(super) fn queue_data(self, broker_name: &str) -> QueueData {
        QueueData {
            broker_name: broker_name.to_owned(),
            read_queue_nums: self.read,
            write_queue_nums: self.write,
            perm: self.perm,
            topic_sys_flag: self.sys_flag,
        }
    }
}

impl From<&TopicConfig> for Queues {
    fn from(topic: &TopicConfig) -> Self {
        Self {
            read: topic.read_queue_nums,
            write: topic.write_queue_nums,
            perm: topic.perm,
            sys_flag: topic.topic_sys_flag,
        }
    }
}

impl From<&QueueData> for Queues {
    fn from(data: &QueueData) -> Self {
        Self {
            read: data.read_queue_nums,
            write: data.write_queue_nums,
            perm: data.perm,
            sys_flag: data.topic_sys_flag,
        }
    }
}
