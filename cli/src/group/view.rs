//! Lists and shows groups.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use gantry_protocol::body::{MessageModel, MessageQueue};
use gantry_protocol::name::{RETRY_PREFIX, dead_letter_topic};
use gantry_protocol::scaling::belongs_to_a_group;
use serde::Serialize;

use super::progress::{Progress, date, members_on, progress_on, share_of};
use super::{all_on, is_built_in};
use crate::output::units::{self, count, maybe, now_ms, span};
use crate::output::{Output, Table};
use crate::reach::{AT_ONCE, Master};

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    name: String,
    is_broadcast: bool,
    pub lag: u64,
    waiting_since_ms: Option<i64>,
    dead_letters: u64,
    /// By id.
    pub clients: BTreeMap<String, Client>,
    queues: Vec<Progress>,
}

#[derive(Serialize)]
pub struct Client {
    address: String,
    language: String,
    /// `None` unless it has been asked, and has answered.
    queues: Option<usize>,
    lag: Option<u64>,
    /// It shares queues with the others, so they and their lag are not its own.
    pops: bool,
    /// A master that it is connected to.
    #[serde(skip)]
    via: Master,
}

impl Summary {
    pub async fn of(masters: &[Master], group: &str) -> Result<Self> {
        let mut summary = Self { name: group.to_owned(), ..Self::default() };
        for master in masters {
            let (mut queues, members) = (progress_on(master, group, None).await?, members_on(master, group).await?);
            date(master, group, &mut queues, now_ms()).await;
            summary.queues.extend(queues);
            summary.is_broadcast |= members.message_model == MessageModel::Broadcasting;
            for member in members.connection_set {
                let (address, language, via) = (member.client_addr, member.language, master.clone());
                let client = Client { address, language, queues: None, lag: None, pops: false, via };
                summary.clients.insert(member.client_id, client);
            }
            let dead = master.held(&dead_letter_topic(group), 0).await.unwrap_or_default();
            summary.dead_letters += dead.end.since(dead.start);
        }
        summary.queues.sort_by_key(|it| (belongs_to_a_group(&it.topic), it.topic.clone(), it.set.clone(), it.queue));
        summary.lag = summary.queues.iter().map(|queue| queue.lag).sum();
        summary.waiting_since_ms = summary.queues.iter().filter_map(|queue| queue.waiting_since_ms).min();
        Ok(summary)
    }

    async fn ask_clients(&mut self) {
        let group = &self.name;
        let asked = stream::iter(&self.clients).map(|(id, client)| share_of(&client.via, group, id));
        let answers: Vec<_> = asked.buffered(AT_ONCE).collect().await;
        for ((id, client), share) in self.clients.iter_mut().zip(answers) {
            client.pops = share.as_ref().is_some_and(|it| !it.mq_pop_table.is_empty());
            let Some(owned) = share.filter(|_| !client.pops).map(|it| it.mq_table) else { continue };
            let is_owned = |it: &&mut Progress| {
                owned.contains_key(&MessageQueue {
                    topic: it.topic.clone(),
                    broker_name: it.set.clone(),
                    queue_id: it.queue,
                })
            };
            let mut lag = 0;
            for queue in self.queues.iter_mut().filter(is_owned) {
                lag += queue.lag;
                queue.client = (!self.is_broadcast).then(|| id.clone());
            }
            (client.queues, client.lag) = (Some(owned.len()), Some(lag));
        }
    }
}

fn age(since_ms: Option<i64>) -> String {
    maybe(since_ms.map(|ms| span(now_ms().saturating_sub(ms))))
}

pub async fn list(masters: &[Master], output: Output) -> Result<()> {
    let mut names = BTreeSet::new();
    for master in masters {
        names.extend(all_on(master).await?.subscription_group_table.into_keys());
    }
    names.retain(|name| !is_built_in(name));
    let summaries = stream::iter(&names).map(|group| Summary::of(masters, group)).buffered(AT_ONCE);
    let mut groups: Vec<_> = summaries.try_collect().await?;
    groups.sort_by_key(|group| Reverse(group.lag));
    output.print(&groups, || {
        let mut table = Table::new("GROUP >CLIENTS >LAG >OLDEST >DEAD-LETTERS TOPICS");
        for Summary { name, lag, waiting_since_ms, dead_letters, clients, queues, .. } in &groups {
            let topics =
                BTreeSet::from_iter(queues.iter().map(|it| &it.topic).filter(|it| !it.starts_with(RETRY_PREFIX)));
            table.row(&[name, &clients.len(), lag, &age(*waiting_since_ms), dead_letters, &units::list(topics)]);
        }
        table
    })
}

pub async fn show(masters: &[Master], group: &str, output: Output) -> Result<()> {
    let mut summary = Summary::of(masters, group).await?;
    summary.ask_clients().await;
    output.print(&summary, || {
        let mut queues = Table::new("TOPIC SET >QUEUE >OFFSET >END >LAG >IN-FLIGHT >OLDEST CLIENT");
        for Progress { topic, set, queue, offset, end, lag, in_flight, waiting_since_ms, client } in &summary.queues {
            queues.row(&[
                topic,
                set,
                queue,
                offset,
                end,
                lag,
                in_flight,
                &age(*waiting_since_ms),
                &maybe(client.as_ref()),
            ]);
        }
        let mut clients = Table::new("CLIENT ADDRESS LANGUAGE >QUEUES >LAG");
        for (id, Client { address, language, queues, lag, pops, .. }) in &summary.clients {
            let queues = if *pops { "pops".to_owned() } else { maybe(*queues) };
            clients.row(&[id, address, language, &queues, &maybe(*lag)]);
        }
        let clients =
            if summary.clients.is_empty() { "No consumer is running.".to_owned() } else { clients.to_string() };
        let mode = if summary.is_broadcast { " (broadcast: its slowest member)" } else { "" };
        let (lag, dead) = (count(summary.lag, "message"), count(summary.dead_letters, "dead letter"));
        format!("{group}{mode} is {lag} behind, and has {dead}\n\n{queues}\n\n{clients}")
    })
}
