//! What the old side still holds, and whether it may be stopped.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use gantry_broker::offline::{ABANDONED_TOPIC, HALF_TOPIC, LEVEL_TOPIC};
use gantry_import::CHECKER_GROUP;
use gantry_protocol::body::{ConsumerOffsetTable, DelayOffsetTable, KvTable, TopicOffset, TopicStats};
use gantry_protocol::code::{request, response};
use gantry_protocol::scaling::belongs_to_a_group;
use gantry_protocol::{Command, QueueOffset};
use serde::Serialize;
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::side::{Side, Sides};
use super::{Options, plan};
use crate::backup::{Contents, Part};
use crate::exit::Exit;
use crate::output::units::{count, list};
use crate::output::{Output, Table, note, safe};
use crate::reach::{AT_ONCE, Master, about};

const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// With these settings, Apache keeps its open transactions or its pops in flight where no request counts them.
const UNCOUNTED: [&str; 2] = ["transRocksDBEnable", "popConsumerKVServiceEnable"];

/// By queue id.
type Queues = BTreeMap<u32, TopicOffset>;

/// One look at the old side.
#[derive(Default, Serialize)]
struct Look {
    topics: BTreeMap<String, Topic>,
    /// By what they wait for.
    waiting: BTreeMap<&'static str, u64>,
    /// Those of [`UNCOUNTED`] that a broker has switched on.
    uncounted: BTreeSet<&'static str>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Topic {
    writable_on_old: bool,
    writable_on_new: bool,
    /// By group.
    unconsumed: BTreeMap<String, u64>,
    /// Messages on sets where no group has an offset in it.
    unread: u64,
    /// It rises while anything arrives.
    #[serde(skip)]
    ends: u64,
}

pub async fn status(
    sides: &Sides<'_>,
    options: &Options,
    wait: bool,
    abandon: &[String],
    output: Output,
) -> Result<()> {
    let (mut quiet_since, mut said) = (None, Vec::new());
    loop {
        let look = Look::at(sides, options).await?;
        let (obstacles, ends) = (look.obstacles(abandon), look.topics.values().map(|topic| topic.ends).sum::<u64>());
        // A producer with an old route may still be sending, although every message is consumed at once.
        quiet_since = quiet_since
            .filter(|&(_, was)| was == ends)
            .or(Some((Instant::now(), ends)))
            .filter(|_| obstacles.is_empty());
        let is_drained = wait && quiet_since.is_some_and(|(since, _)| since.elapsed() >= options.settle());
        if is_drained || !wait {
            let outcome =
                json!({"drained": is_drained, "obstacles": obstacles, "topics": look.topics, "waiting": look.waiting});
            output.print(&outcome, || look.text(sides, options, &obstacles, is_drained))?;
            let failure = || Err(Exit::Unhealthy.because(format_args!("{} is not drained", sides.old.name)));
            return if obstacles.is_empty() { Ok(()) } else { failure() };
        }
        let news = if obstacles.is_empty() {
            vec![format!("{} s in which nothing arrives", options.settle)]
        } else {
            obstacles
        };
        if news != said {
            note(format_args!("Waiting for: {}", safe(&list(news.iter().take(3)))));
            said = news;
        }
        sleep(LONGEST_PAUSE.min(options.settle() / 4).max(Duration::from_millis(100))).await;
    }
}

/// By the slowest group.
pub async fn unconsumed(side: &Side<'_>, name: &str) -> Result<u64> {
    let mut topic = Topic::default();
    for (master, set) in side.masters.iter().zip(side.read(&[Part::Users]).await?) {
        if set.topics.contains_key(name) {
            topic.add(&set, name, &queues(master, &set, name).await?);
        }
    }
    Ok(topic.backlog())
}

impl Look {
    /// It looks at what holds messages back before it looks where they go, so that one on its way is never missed.
    async fn at(sides: &Sides<'_>, options: &Options) -> Result<Self> {
        let mut look = Self::default();
        for master in &sides.old.masters {
            for (what, amount) in waiting(master, &mut look.uncounted).await? {
                *look.waiting.entry(what).or_default() += amount;
            }
        }
        let (old, new) = tokio::try_join!(sides.old.read(&[Part::Users]), sides.new.read(&[Part::Users]))?;
        for (master, set) in sides.old.masters.iter().zip(&old) {
            let names =
                set.topics.keys().map(String::as_str).chain([ABANDONED_TOPIC]).filter(|it| options.choice.has(it));
            let asked =
                stream::iter(names).map(|name| async move { anyhow::Ok((name, queues(master, set, name).await?)) });
            for (name, queues) in asked.buffered(AT_ONCE).try_collect::<Vec<_>>().await? {
                let topic = look.topics.entry(name.to_owned()).or_default();
                (topic.writable_on_old, topic.writable_on_new) =
                    (plan::is_writable(&old, name), plan::is_writable(&new, name));
                topic.add(set, name, &queues);
            }
        }
        look.topics.retain(|name, topic| topic.ends > 0 || !(belongs_to_a_group(name) || name == ABANDONED_TOPIC));
        Ok(look)
    }

    fn obstacles(&self, abandon: &[String]) -> Vec<String> {
        let is_kept = |name: &String| !abandon.contains(name);
        let mut obstacles = Vec::new();
        for (name, topic) in &self.topics {
            let is_open = topic.writable_on_old && !belongs_to_a_group(name);
            obstacles.extend(is_open.then(|| format!("topic {name} to be switched")));
            let groups = topic.unconsumed.iter().filter(|&(group, &left)| left > 0 && is_kept(group) && is_kept(name));
            obstacles.extend(
                groups.map(|(group, left)| format!("group {group} to consume {} of {name}", count(left, "message"))),
            );
            if topic.unread > 0 && is_kept(name) {
                obstacles
                    .push(format!("a group to consume {} of {name}, which has none", count(topic.unread, "message")));
            }
        }
        obstacles.extend(
            self.waiting.iter().filter(|(_, left)| **left > 0).map(|(what, left)| format!("{left} {what} to end")),
        );
        let uncounted = self.uncounted.iter().filter(|key| abandon.iter().all(|name| name != **key));
        obstacles.extend(uncounted.map(|key| format!("you to judge what {key} hides, and then give --abandon {key}")));
        obstacles
    }

    fn text(
        &self,
        Sides { old, new, .. }: &Sides<'_>,
        options: &Options,
        obstacles: &[String],
        is_drained: bool,
    ) -> String {
        let mut table = Table::new("TOPIC WRITTEN-ON >LEFT");
        for (name, topic) in &self.topics {
            let sides = [(topic.writable_on_old, &old.name), (topic.writable_on_new, &new.name)];
            table.row(&[name, &list(sides.iter().filter(|it| it.0).map(|it| it.1)), &topic.backlog()]);
        }
        let (old, is_whole) = (&old.name, options.choice.topics.is_empty() && options.choice.except.is_empty());
        let verdict = match obstacles {
            [] if !is_whole => format!("Nothing is left of these topics on {old}."),
            [] if is_drained => format!("{old} is drained, and may be stopped."),
            [] => {
                format!("Nothing is left on {old} now. Before you stop it, let --wait make sure that nothing arrives.")
            }
            _ => {
                format!("{old} waits for:{}", String::from_iter(obstacles.iter().map(|it| format!("\n  {}", safe(it)))))
            }
        };
        format!("{table}\n\n{verdict}")
    }
}

impl Topic {
    fn add(&mut self, set: &Contents, name: &str, queues: &Queues) {
        let left = |reached: &dyn Fn(u32) -> Option<QueueOffset>| -> u64 {
            queues.iter().map(|(&id, it)| it.max_offset.since(reached(id).unwrap_or_default().max(it.min_offset))).sum()
        };
        let readers = BTreeSet::from_iter(plan::readers(set, name));
        for &group in &readers {
            *self.unconsumed.entry(group.clone()).or_default() += left(&|id| set.offset(group, name, id));
        }
        self.unread += if readers.is_empty() { left(&|_| None) } else { 0 };
        self.ends += queues.values().map(|queue| queue.max_offset.0).sum::<u64>();
    }

    fn backlog(&self) -> u64 {
        self.unread + self.unconsumed.values().max().unwrap_or(&0)
    }
}

async fn queues(master: &Master, set: &Contents, topic: &str) -> Result<Queues> {
    let request = about(request::GET_TOPIC_STATS_INFO, topic);
    let stats: TopicStats = master.server.fetch_unless(response::TOPIC_NOT_EXIST, request).await?.unwrap_or_default();
    let mut queues: Queues = stats.offset_table.into_iter().map(|(queue, held)| (queue.queue_id, held)).collect();
    // Apache lists only the writable ones.
    let readable = set.topics.get(topic).map_or(0, |config| config.read_queue_nums);
    for id in queues.len() as u32..readable {
        let held = master.held(topic, id).await?;
        queues.insert(id, TopicOffset { min_offset: held.start, max_offset: held.end, ..TopicOffset::default() });
    }
    Ok(queues)
}

/// The messages that a broker holds back.
async fn waiting(master: &Master, uncounted: &mut BTreeSet<&'static str>) -> Result<[(&'static str, u64); 2]> {
    let (server, ask) = (&master.server, Command::request);
    let facts = server.fetch::<KvTable>(ask(request::GET_BROKER_RUNTIME_INFO)).await?.table;
    let fact = |key: &str| facts.get(key).and_then(|value| value.parse::<u64>().ok()).unwrap_or(0);
    let (mut delays, mut transactions) =
        (fact("timerCongestNum") + fact("timerOffsetBehind"), fact("openTransactions"));
    if !facts.contains_key("gantryVersion") {
        let beyond = async |topic, id, done: u64| {
            master.held(topic, id).await.map(|it| it.end.since(it.start.max(QueueOffset(done))))
        };
        let config = server.call_ok(ask(request::GET_BROKER_CONFIG)).await?.body;
        let config = String::from_utf8_lossy(&config);
        let setting = |key: &str| config.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix('='));
        uncounted.extend(UNCOUNTED.into_iter().filter(|key| setting(key) == Some("true")));
        let levels = setting("messageDelayLevel").unwrap_or_default();
        let delivered = server.fetch::<DelayOffsetTable>(ask(request::GET_ALL_DELAY_OFFSET)).await?.offset_table;
        for level in 1..=levels.split_whitespace().count() as u32 {
            delays += beyond(LEVEL_TOPIC, level - 1, delivered.get(&level).copied().unwrap_or(0)).await?;
        }
        let offsets = server.fetch::<ConsumerOffsetTable>(ask(request::GET_ALL_CONSUMER_OFFSET)).await?.offset_table;
        let checked =
            offsets.get(&ConsumerOffsetTable::key(HALF_TOPIC, CHECKER_GROUP)).and_then(|queues| queues.get(&0));
        transactions += beyond(HALF_TOPIC, 0, checked.map_or(0, |&offset| offset.max(0) as u64)).await?;
    }
    Ok([("delays, timers and retries", delays), ("transactions", transactions)])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::migrate::plan::tests::old_set;

    #[test]
    fn expired_messages_are_no_backlog_and_only_what_is_named_is_abandoned() {
        let held =
            |min, max| TopicOffset { min_offset: QueueOffset(min), max_offset: QueueOffset(max), ..Default::default() };
        let mut look = Look::default();
        for name in ["orders", "fifo"] {
            look.topics.entry(name.into()).or_default().add(
                &old_set(),
                name,
                &[(0, held(0, 7)), (1, held(9, 10))].into(),
            );
        }
        let (backlog, unread) =
            ("group g to consume 3 messages of orders", "a group to consume 8 messages of fifo, which has none");
        assert_eq!(look.obstacles(&[]), [unread, backlog]);
        assert_eq!(look.obstacles(&["g".into()]), [unread]);
        assert_eq!(look.obstacles(&["fifo".into()]), [backlog]);
        look.uncounted.insert(UNCOUNTED[0]);
        assert!(look.obstacles(&[])[2].ends_with("--abandon transRocksDBEnable"));
        assert_eq!(look.obstacles(&[UNCOUNTED[0].into()]), [unread, backlog]);
    }
}
