//! Finds a cluster's replica sets, and connects to their masters.

use std::collections::BTreeSet;
use std::ops::Range;

use anyhow::{Context, Result};
use futures::future::try_join_all;
use gantry_protocol::body::{BrokerData, ClusterInfo, MASTER_ID, QueueData};
use gantry_protocol::code::request;
use gantry_protocol::name::DLQ_PREFIX;
use gantry_protocol::{Command, QueueOffset};

use super::{Reach, Server, about};
use crate::exit::Exit;
use crate::output::units::list;

#[derive(Clone)]
pub struct Master {
    pub set: BrokerData,
    pub server: Server,
}

impl Master {
    /// The set's.
    pub fn name(&self) -> &str {
        &self.set.broker_name
    }

    /// The offsets of the messages that a queue holds. Anyone who may send to it or read it may ask.
    pub async fn held(&self, topic: &str, queue: u32) -> Result<Range<QueueOffset>> {
        let bound = async |code| {
            let answer = self.server.call_ok(about(code, topic).with_field("queueId", queue)).await?;
            self.server.field(&answer, "offset").map(QueueOffset)
        };
        let (start, end) = tokio::try_join!(bound(request::GET_MIN_OFFSET), bound(request::GET_MAX_OFFSET))?;
        Ok(start..end)
    }
}

impl Reach {
    /// Those that this nameserver knows, of the chosen cluster if one is chosen.
    pub async fn sets(&self, nameserver: &Server) -> Result<Vec<BrokerData>> {
        let info: ClusterInfo = nameserver.fetch(Command::request(request::GET_BROKER_CLUSTER_INFO)).await?;
        let (known, chosen) = (&info.cluster_addr_table, self.cluster.as_ref());
        if let Some(name) = chosen.filter(|name| !known.is_empty() && !known.contains_key(*name)) {
            let why = format_args!("the nameserver knows no cluster {name}, only {}", list(known.keys()));
            return Err(Exit::NotFound.because(why));
        }
        Ok(info.broker_addr_table.into_values().filter(|set| self.includes(set)).collect())
    }

    /// Of every set of one cluster. It fails unless all answer, since a part must not pass for the whole.
    pub async fn masters(&self) -> Result<Vec<Master>> {
        self.masters_named(&[]).await
    }

    /// The same for these sets alone, unless none is named.
    pub async fn masters_named(&self, names: &[String]) -> Result<Vec<Master>> {
        let mut sets = self.sets(&self.nameserver().await?).await?;
        if let Some(unknown) = names.iter().find(|name| sets.iter().all(|set| set.broker_name != **name)) {
            let known = list(sets.iter().map(|set| &set.broker_name));
            return Err(Exit::NotFound.because(format_args!("the nameserver knows no set {unknown}, only: {known}")));
        }
        sets.retain(|set| names.is_empty() || names.contains(&set.broker_name));
        match BTreeSet::from_iter(sets.iter().map(|set| &set.cluster)) {
            none if none.is_empty() => Err(Exit::Unreachable.because("the nameserver knows no broker")),
            several if several.len() > 1 => {
                let why = format_args!("the nameserver knows {}; choose one with --cluster", list(several));
                Err(Exit::Usage.because(why))
            }
            _ => try_join_all(sets.into_iter().map(|set| self.master(set))).await,
        }
    }

    /// Each set that has the topic, by name, with its queues. There is at least one.
    pub async fn route(&self, topic: &str) -> Result<Vec<(BrokerData, QueueData)>> {
        let route = self.nameserver().await?.route(topic).await?.unwrap_or_default();
        let with_queues = |set: BrokerData| {
            let queues = route.queue_datas.iter().find(|queues| queues.broker_name == set.broker_name)?;
            Some((set, queues.clone()))
        };
        let sets = route.broker_datas.iter().filter(|set| self.includes(set)).cloned();
        let mut sets: Vec<_> = sets.filter_map(with_queues).collect();
        sets.sort_by(|(one, _), (other, _)| one.broker_name.cmp(&other.broker_name));
        let why = match topic.strip_prefix(DLQ_PREFIX) {
            Some(group) => format!("the nameserver has no route to {topic}, so {group} has had no dead letter"),
            None => format!("the nameserver has no route to {topic}; `gantry doctor {topic}` says why"),
        };
        if sets.is_empty() { Err(Exit::NotFound.because(why)) } else { Ok(sets) }
    }

    /// Of every set in a topic's route.
    pub async fn masters_of(&self, topic: &str) -> Result<Vec<Master>> {
        try_join_all(self.route(topic).await?.into_iter().map(|(set, _)| self.master(set))).await
    }

    pub async fn master(&self, set: BrokerData) -> Result<Master> {
        let name = &set.broker_name;
        let headless = || Exit::Unreachable.because(format_args!("{name} has no master; see `gantry status`"));
        let server = self.server(set.broker_addrs.get(&MASTER_ID).ok_or_else(headless)?).await;
        let server = server.with_context(|| format!("the master of {name}"))?;
        Ok(Master { set, server })
    }

    pub fn includes(&self, set: &BrokerData) -> bool {
        self.cluster.as_ref().is_none_or(|name| *name == set.cluster)
    }
}
