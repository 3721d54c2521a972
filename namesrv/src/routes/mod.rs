//! The route table: which brokers are alive and which queues they hold. It reads no clock and does no I/O.

mod set;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use gantry_protocol::Epoch;
use gantry_protocol::body::{
    BrokerData, BrokerIdentity, ClusterInfo, DataVersion, QueueData, Registration, Route, TopicList,
};

use self::set::ReplicaSet;

const MAX_SETS: usize = 4096;
/// Counted once for each set that holds the topic.
const MAX_TOPICS: usize = 2_000_000;
/// Room for the retry topic of the longest group name.
const MAX_NAME_LEN: usize = 300;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ConnectionId(pub u64);

/// Why a registration changed nothing.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("a master of epoch {epoch} has been replaced: this set is in epoch {current}")]
    Deposed { epoch: Epoch, current: Epoch },
    #[error("broker id {id} belongs to {address}, which has a later state version")]
    IdTaken { id: u64, address: String },
    #[error("a broker must register all of its topics before it updates one")]
    UpdateFromStranger,
    #[error("the broker address {0:?} is not host:port")]
    BadAddress(String),
    #[error("a {0} must have 1 to {MAX_NAME_LEN} bytes")]
    BadName(&'static str),
    #[error("this nameserver holds at most {limit} {what}")]
    TooMany { what: &'static str, limit: usize },
}

/// Sets by broker name, so that every nameserver lists them in the same order.
#[derive(Debug, Default)]
pub struct RouteTable {
    sets: BTreeMap<String, ReplicaSet>,
}

impl RouteTable {
    pub fn register(&mut self, registration: Registration, via: ConnectionId, now: Instant) -> Result<(), Refusal> {
        check_text(&registration)?;
        let name = &registration.broker.broker_name;
        let topics = &registration.topics.topic_config_table;
        match self.sets.get(name) {
            Some(set) => set.admit(&registration)?,
            None if self.sets.len() == MAX_SETS => return Err(Refusal::TooMany { what: "sets", limit: MAX_SETS }),
            None => ReplicaSet::new(now).admit(&registration)?,
        }
        self.check_room(topics.keys().filter(|topic| !self.holds(name, topic)).count())?;
        self.sets.entry(name.clone()).or_insert_with(|| ReplicaSet::new(now)).register(registration, via, now);
        Ok(())
    }

    pub fn unregister(&mut self, broker: &BrokerIdentity) {
        if let Some(set) = self.sets.get_mut(&broker.broker_name) {
            set.unregister(&broker.address);
        }
        self.sets.retain(|_, set| set.has_address());
    }

    pub fn disconnect(&mut self, connection: ConnectionId) {
        self.sets.values_mut().for_each(|set| set.disconnect(connection));
        self.sets.retain(|_, set| set.has_address());
    }

    /// Drops the brokers that have been silent for too long.
    pub fn expire(&mut self, now: Instant) {
        self.sets.values_mut().for_each(|set| set.expire(now));
        self.sets.retain(|_, set| set.has_address());
    }

    /// Drops the elected sets that have no live broker and are no longer wanted. No fault alone does that.
    pub fn retire_all_but(&mut self, wanted: &[String], now: Instant) {
        self.sets.retain(|name, set| set.is_kept(wanted.contains(name), now));
    }

    /// Notes a sign of life, and returns the version of that broker's last registration.
    pub fn touch(&mut self, broker_name: &str, address: &str, now: Instant) -> Option<DataVersion> {
        let member = self.sets.get_mut(broker_name)?.member_mut(address)?;
        member.heard_at = now;
        Some(member.data_version)
    }

    /// Adds a topic to those of the named sets that are registered.
    pub fn add_topic(&mut self, topic: &str, queues: &[QueueData]) -> Result<(), Refusal> {
        check_name("topic name", topic)?;
        self.check_room(queues.len())?;
        for data in queues {
            if let Some(set) = self.sets.get_mut(&data.broker_name) {
                set.topics.insert(topic.to_owned(), data.into());
            }
        }
        Ok(())
    }

    pub fn delete_topic(&mut self, topic: &str, cluster: Option<&str>) {
        for set in self.sets.values_mut().filter(|set| cluster.is_none_or(|cluster| cluster == set.cluster)) {
            set.topics.remove(topic);
        }
    }

    pub fn route(&self, topic: &str) -> Option<Route> {
        let holders = self.sets.iter().filter_map(|(name, set)| Some((name, set, set.topics.get(topic)?)));
        let (broker_datas, queue_datas): (Vec<_>, _) =
            holders.map(|(name, set, queues)| (set.broker_data(name), queues.queue_data(name))).unzip();
        (!broker_datas.is_empty()).then(|| Route { broker_datas, queue_datas, ..Route::default() })
    }

    /// Of those sets of `route` that have elected roles.
    pub fn epochs(&self, route: &Route) -> BTreeMap<String, Epoch> {
        let names = route.broker_datas.iter().map(|set| &set.broker_name);
        names.filter_map(|name| Some((name.clone(), self.sets.get(name)?.epoch()?))).collect()
    }

    pub fn broker_data(&self, broker_name: &str) -> Option<BrokerData> {
        Some(self.sets.get(broker_name)?.broker_data(broker_name))
    }

    /// A set's live master: its addresses for clients and for slaves.
    pub fn master_addresses(&self, broker_name: &str) -> Option<(&str, &str)> {
        self.sets.get(broker_name)?.master_addresses()
    }

    /// The addresses of the live masters.
    pub fn masters(&self) -> impl Iterator<Item = &str> {
        self.sets.values().filter_map(|set| Some(set.master_addresses()?.0))
    }

    pub fn cluster_info(&self) -> ClusterInfo {
        let mut info = ClusterInfo::default();
        for (name, set) in &self.sets {
            info.broker_addr_table.insert(name.clone(), set.broker_data(name));
            info.cluster_addr_table.entry(set.cluster.clone()).or_default().insert(name.clone());
        }
        info
    }

    /// The topics for which `wanted(cluster, topic_sys_flag)` holds on some set.
    pub fn topics(&self, wanted: impl Fn(&str, i32) -> bool) -> TopicList {
        let all = self.sets.values().flat_map(|set| set.topics.iter().map(move |topic| (set, topic)));
        let chosen = all.filter(|(set, (_, queues))| wanted(&set.cluster, queues.sys_flag));
        TopicList { topic_list: chosen.map(|(_, (topic, _))| topic.clone()).collect(), broker_addr: None }
    }

    /// The names of clusters and sets, which Apache's brokers use as topics, and one broker to ask for the rest.
    pub fn system_topics(&self) -> TopicList {
        TopicList {
            topic_list: self.sets.iter().flat_map(|(name, set)| [name.clone(), set.cluster.clone()]).collect(),
            broker_addr: self
                .sets
                .iter()
                .find_map(|(name, set)| set.broker_data(name).broker_addrs.into_values().next()),
        }
    }

    pub fn topic_count(&self, broker_name: &str) -> Option<usize> {
        Some(self.sets.get(broker_name)?.topics.len())
    }

    pub fn broker_names(&self) -> BTreeSet<String> {
        self.sets.keys().cloned().collect()
    }

    pub fn has_heard(&self, broker_name: &str, now: Instant) -> bool {
        self.sets.get(broker_name).is_some_and(|set| set.is_heard(now))
    }

    /// Whether a KV write can expect a master to keep it.
    pub fn has_kv_keeper(&self) -> bool {
        self.sets.values().any(ReplicaSet::keeps_kv)
    }

    /// Whether a broker's registration depends on this connection.
    pub fn uses(&self, connection: ConnectionId) -> bool {
        self.sets.values().any(|set| set.uses(connection))
    }

    fn holds(&self, broker_name: &str, topic: &str) -> bool {
        self.sets.get(broker_name).is_some_and(|set| set.topics.contains_key(topic))
    }

    fn check_room(&self, new_topics: usize) -> Result<(), Refusal> {
        let held: usize = self.sets.values().map(|set| set.topics.len()).sum();
        if held + new_topics > MAX_TOPICS {
            Err(Refusal::TooMany { what: "topics", limit: MAX_TOPICS })
        } else {
            Ok(())
        }
    }
}

fn check_text(Registration { broker, replication_address, topics, term, .. }: &Registration) -> Result<(), Refusal> {
    check_name("cluster name", &broker.cluster)?;
    check_name("broker name", &broker.broker_name)?;
    check_name("broker address", &broker.address)?;
    if !replication_address.is_empty() {
        check_name("replication address", replication_address)?;
    }
    term.iter().try_for_each(|term| check_name("Lease UID", &term.lease_uid))?;
    topics.topic_config_table.keys().try_for_each(|topic| check_name("topic name", topic))?;
    if is_address(&broker.address) { Ok(()) } else { Err(Refusal::BadAddress(broker.address.clone())) }
}

/// The Go client cuts addresses out of a route by hand: one odd character would spoil the whole route.
pub fn is_address(text: &str) -> bool {
    let is_host =
        |host: &str| !host.is_empty() && host.chars().all(|c| c.is_ascii_alphanumeric() || ".-_:[]%".contains(c));
    text.rsplit_once(':').is_some_and(|(host, port)| is_host(host) && port.parse::<u16>().is_ok())
}

fn check_name(what: &'static str, name: &str) -> Result<(), Refusal> {
    if (1..=MAX_NAME_LEN).contains(&name.len()) { Ok(()) } else { Err(Refusal::BadName(what)) }
}
