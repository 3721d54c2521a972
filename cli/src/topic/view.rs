//! Lists and shows topics.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use gantry_protocol::QueueOffset;
use gantry_protocol::body::{TopicConfig, TopicStats};
use gantry_protocol::code::{request, response};
use gantry_protocol::name::RETRY_PREFIX;
use serde::Serialize;
use serde_json::json;

use super::{access, all_on, config_on, is_built_in};
use crate::group::{progress_on, readers_on};
use crate::output::units::{self, ago, count};
use crate::output::{Output, Table, safe};
use crate::reach::{AT_ONCE, Master, Reach, about};

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    name: String,
    sets: Vec<String>,
    /// More than one, if the sets differ.
    access: BTreeSet<&'static str>,
    attributes: BTreeMap<String, String>,
    pub messages: u64,
    last_stored_ms: Option<i64>,
    queues: Vec<Queue>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Queue {
    set: String,
    queue: u32,
    first_offset: QueueOffset,
    next_offset: QueueOffset,
    last_stored_ms: Option<i64>,
}

impl Summary {
    pub async fn of(masters: &[Master], topic: &str) -> Result<Self> {
        let mut summary = Self { name: topic.to_owned(), ..Self::default() };
        for master in masters {
            if let Some(config) = config_on(master, topic).await? {
                summary.add(master, config, stats(master, topic).await?);
            }
        }
        Ok(summary)
    }

    fn add(&mut self, master: &Master, config: TopicConfig, stats: TopicStats) {
        self.name = config.topic_name;
        self.sets.push(master.name().to_owned());
        self.access.insert(access(config.perm));
        self.attributes.extend(config.attributes);
        for (queue, held) in stats.offset_table {
            let last_stored_ms = Some(held.last_update_timestamp).filter(|ms| *ms > 0);
            self.messages += held.max_offset.since(held.min_offset);
            self.last_stored_ms = self.last_stored_ms.max(last_stored_ms);
            let (set, queue, first_offset) = (queue.broker_name, queue.queue_id, held.min_offset);
            self.queues.push(Queue { set, queue, first_offset, next_offset: held.max_offset, last_stored_ms });
        }
    }
}

/// A topic may be deleted at any moment.
async fn stats(master: &Master, topic: &str) -> Result<TopicStats> {
    let request = about(request::GET_TOPIC_STATS_INFO, topic);
    Ok(master.server.fetch_unless(response::TOPIC_NOT_EXIST, request).await?.unwrap_or_default())
}

pub async fn list(reach: &Reach, all: bool, output: Output) -> Result<()> {
    let mut topics = BTreeMap::<String, Summary>::new();
    for master in &reach.masters().await? {
        let mut configs = all_on(master).await?;
        configs.retain(|name, _| all || !(is_built_in(master, name) || name.starts_with(RETRY_PREFIX)));
        let ask = async |(name, config): (String, _)| anyhow::Ok((stats(master, &name).await?, name, config));
        let mut answers = stream::iter(configs).map(ask).buffered(AT_ONCE);
        while let Some((stats, name, config)) = answers.try_next().await? {
            topics.entry(name).or_default().add(master, config, stats);
        }
    }
    output.print(&Vec::from_iter(topics.values()), || {
        let mut table = Table::new("TOPIC >SETS >QUEUES ACCESS >MESSAGES LAST-MESSAGE");
        for Summary { name, sets, access, messages, last_stored_ms, queues, .. } in topics.values() {
            table.row(&[name, &sets.len(), &queues.len(), &units::list(access), messages, &ago(*last_stored_ms)]);
        }
        table
    })
}

pub async fn show(reach: &Reach, topic: &str, output: Output) -> Result<()> {
    let masters = reach.masters_of(topic).await?;
    let (summary, mut lags) = (Summary::of(&masters, topic).await?, BTreeMap::<String, u64>::new());
    for master in &masters {
        for group in readers_on(master, topic).await? {
            let lag: u64 = progress_on(master, &group, Some(topic)).await?.iter().map(|queue| queue.lag).sum();
            *lags.entry(group).or_default() += lag;
        }
    }
    let mut shown = json!(summary);
    shown["lagByGroup"] = json!(lags);
    output.print(&shown, || {
        let mut queues = Table::new("SET >QUEUE >FIRST >NEXT >MESSAGES LAST-MESSAGE");
        for Queue { set, queue, first_offset: first, next_offset: next, last_stored_ms } in &summary.queues {
            queues.row(&[set, queue, first, next, &next.since(*first), &ago(*last_stored_ms)]);
        }
        let mut groups = Table::new("GROUP >LAG");
        lags.iter().for_each(|(group, lag)| groups.row(&[group, lag]));
        let groups = if lags.is_empty() { "No group reads it.".to_owned() } else { groups.to_string() };
        let traits = summary.access.iter().map(|it| it.to_string());
        let traits =
            units::list(traits.chain(summary.attributes.iter().map(|(name, value)| format!("{name}={value}"))));
        format!("{topic}: {}, {}\n\n{queues}\n\n{groups}", count(summary.messages, "message"), safe(&traits))
    })
}
