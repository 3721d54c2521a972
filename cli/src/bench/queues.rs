//! Finds the queues of a run, and creates its topics if they are missing.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use gantry_protocol::body::{ClusterInfo, MASTER_ID, Route};
use gantry_protocol::code::{request, response};
use gantry_protocol::name::DEFAULT_TOPIC;
use gantry_protocol::{Command, Perm, fastjson};

use super::between;
use crate::reach::{Reach, Server};

const ROUTE_LOOKS: usize = 100;
const ROUTE_LOOK_PAUSE: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct Topics {
    /// The topic. Sending creates it on every master if it is missing
    #[arg(long, default_value = "gantry-bench", global = true)]
    topic: String,
    /// Use this many topics instead, named TOPIC-0, TOPIC-1 and so on
    #[arg(long, value_name = "COUNT", value_parser = between(1, 100_000), global = true)]
    topics: Option<usize>,
    /// The queues of a topic that is created, or that is on --broker
    #[arg(long, default_value_t = 8, value_parser = between(1, 1024), global = true)]
    queues: usize,
    /// Talk to this address alone, without asking a nameserver or creating topics
    #[arg(long, value_name = "HOST:PORT", global = true)]
    broker: Option<String>,
}

#[derive(Clone)]
pub struct Master {
    pub address: String,
    /// Topics and queue ids. Never empty.
    pub queues: Arc<[(Arc<str>, u32)]>,
}

impl Topics {
    pub async fn find(&self, reach: &Reach, to_send: bool) -> Result<Vec<Master>> {
        let names: Vec<Arc<str>> = match self.topics {
            Some(count) => (0..count).map(|number| format!("{}-{number}", self.topic).into()).collect(),
            None => vec![self.topic.as_str().into()],
        };
        if let Some(address) = self.broker.clone() {
            let queues = names.iter().flat_map(|name| (0..self.queues as u32).map(|id| (name.clone(), id)));
            return Ok(vec![Master { address, queues: queues.collect() }]);
        }
        let (nameserver, mut by_master) = (reach.nameserver().await?, BTreeMap::<_, Vec<_>>::new());
        for name in names {
            let route = match route(&nameserver, &name).await? {
                Some(route) => route,
                None if to_send => self.create(reach, &nameserver, &name).await?,
                None => bail!("there is no topic {name:?}; `gantry bench send` creates and fills it"),
            };
            for (address, count) in usable(&route, to_send) {
                by_master.entry(address.clone()).or_default().extend((0..count).map(|id| (name.clone(), id)));
            }
        }
        ensure!(!by_master.is_empty(), "no master has a queue of {:?} that is open for this", self.topic);
        Ok(by_master.into_iter().map(|(address, queues)| Master { address, queues: queues.into() }).collect())
    }

    async fn create(&self, reach: &Reach, nameserver: &Server, name: &str) -> Result<Route> {
        let info = nameserver.call_ok(Command::request(request::GET_BROKER_CLUSTER_INFO)).await?;
        let sets = fastjson::from_slice::<ClusterInfo>(&info.body)?.broker_addr_table;
        let masters: Vec<_> = sets.values().filter_map(|set| set.broker_addrs.get(&MASTER_ID)).collect();
        ensure!(!masters.is_empty(), "the nameserver knows no master");
        let creation = Command::request(request::UPDATE_AND_CREATE_TOPIC)
            .with_field("topic", name)
            .with_field("defaultTopic", DEFAULT_TOPIC)
            .with_field("readQueueNums", self.queues)
            .with_field("writeQueueNums", self.queues)
            .with_field("perm", (Perm::READ | Perm::WRITE).0)
            .with_field("topicFilterType", "SINGLE_TAG")
            .with_field("order", false);
        for address in &masters {
            reach.server(address).await?.call_ok(creation.clone()).await?;
        }
        for _ in 0..ROUTE_LOOKS {
            match route(nameserver, name).await? {
                Some(route) if route.broker_datas.len() >= masters.len() => return Ok(route),
                _ => tokio::time::sleep(ROUTE_LOOK_PAUSE).await,
            }
        }
        bail!("the topic {name:?} was created, but the nameserver does not list it on every master")
    }
}

async fn route(nameserver: &Server, topic: &str) -> Result<Option<Route>> {
    let answer = nameserver.call(Command::request(request::GET_ROUTEINFO_BY_TOPIC).with_field("topic", topic)).await?;
    match answer.code {
        response::SUCCESS => Ok(Some(fastjson::from_slice(&answer.body)?)),
        response::TOPIC_NOT_EXIST => Ok(None),
        code => bail!("the nameserver refused with code {code}: {:?}", answer.remark.unwrap_or_default()),
    }
}

/// Each master's address, with its number of queues.
fn usable(route: &Route, to_send: bool) -> impl Iterator<Item = (&String, u32)> {
    route.queue_datas.iter().filter_map(move |data| {
        let (right, count) =
            if to_send { (Perm::WRITE, data.write_queue_nums) } else { (Perm::READ, data.read_queue_nums) };
        let set = route.broker_datas.iter().find(|set| set.broker_name == data.broker_name)?;
        (data.perm.contains(right) && count > 0).then_some((set.broker_addrs.get(&MASTER_ID)?, count))
    })
}
