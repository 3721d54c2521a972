//! Moves a group's offsets. The plan is worked out first, and exactly that is then carried out.

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use gantry_protocol::QueueOffset;
use gantry_protocol::code::request;
use gantry_protocol::scaling::belongs_to_a_group;
use serde::Serialize;
use serde_json::json;

use super::holders;
use super::progress::{Progress, progress_on};
use crate::exit::Exit;
use crate::moment::Moment;
use crate::output::units::{count, list};
use crate::output::{Consent, Output, Table};
use crate::reach::{AT_ONCE, Master, about};

#[derive(clap::Args)]
pub struct Arguments {
    group: String,
    /// earliest, latest, an age such as 90m, or a time such as 2026-03-01T14:00:00Z
    #[arg(long, value_name = "WHEN", value_parser = Moment::parse, required_unless_present = "offset")]
    to: Option<Moment>,
    /// Move one queue to this offset instead, such as past a message that is stuck
    #[arg(long, conflicts_with = "to", requires_all = ["topic", "queue"])]
    offset: Option<u64>,
    /// Only in this topic [default: all that the group reads, but not its retries]
    #[arg(short, long)]
    topic: Option<String>,
    /// Only on this replica set
    #[arg(long)]
    set: Option<String>,
    /// Only in this queue
    #[arg(long, value_name = "ID")]
    queue: Option<u32>,
    /// Show what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    consent: Consent,
}

#[derive(Serialize)]
struct Move<'a> {
    #[serde(skip)]
    master: &'a Master,
    topic: String,
    set: String,
    queue: u32,
    from: QueueOffset,
    to: QueueOffset,
    repeats: u64,
    skips: u64,
}

pub async fn run(masters: Vec<Master>, arguments: Arguments, output: Output) -> Result<()> {
    let Arguments { group, dry_run, consent, .. } = &arguments;
    let masters = holders(masters, group).await?;
    let moves = plan(&masters, &arguments).await?;
    let repeats: u64 = moves.iter().map(|it| it.repeats).sum();
    let skips: u64 = moves.iter().map(|it| it.skips).sum();
    let mut table = Table::new("TOPIC SET >QUEUE >FROM >TO EFFECT");
    for Move { topic, set, queue, from, to, repeats, skips, .. } in &moves {
        let effects =
            [(*skips > 0).then(|| format!("SKIPS {skips}")), (*repeats > 0).then(|| format!("repeats {repeats}"))];
        let effect = list(effects.into_iter().flatten());
        table.row(&[topic, set, queue, from, to, &effect]);
    }
    let effect = format!("consume {} again and skip {skips}", count(repeats, "message"));
    if !dry_run {
        for master in &masters {
            require_exact_resets(master).await?;
        }
        consent.ask(format_args!("{table}\n\n{group} will {effect}."), "yes")?;
        for step in &moves {
            step.make(group)
                .await
                .with_context(|| format!("in queue {} of {} on {}", step.queue, step.topic, step.set))?;
        }
    }
    let outcome = json!({"group": group, "dryRun": dry_run, "repeats": repeats, "skips": skips, "queues": moves});
    output.print(&outcome, || match dry_run {
        true => format!("{table}\n\n{group} would {effect}. Nothing was changed."),
        false => format!("Reset {} of {group}, which will {effect}", count(moves.len(), "queue")),
    })
}

async fn plan<'a>(masters: &'a [Master], arguments: &Arguments) -> Result<Vec<Move<'a>>> {
    let Arguments { group, to, offset, topic, set, queue, .. } = arguments;
    let mut moves = Vec::new();
    for master in masters.iter().filter(|master| set.as_ref().is_none_or(|set| set == master.name())) {
        let mut queues = progress_on(master, group, topic.as_deref()).await?;
        queues
            .retain(|it| (topic.is_some() || !belongs_to_a_group(&it.topic)) && queue.is_none_or(|id| id == it.queue));
        let aim = async |progress: Progress| {
            let Progress { topic, set, queue, offset: from, .. } = progress.clone();
            let held = master.held(&topic, queue).await?;
            let to = match (to, offset.map(QueueOffset)) {
                (Some(moment), _) => moment.offset(&master.server, &topic, queue, held).await?,
                (_, Some(to)) if (held.start..=held.end).contains(&to) => to,
                _ => {
                    let why = format_args!("queue {queue} on {set} has the offsets {} to {}", held.start, held.end);
                    return Err(Exit::Usage.because(why));
                }
            };
            let skips = progress.unconsumed_before(to);
            let repeats = (progress.end.since(to) + skips).saturating_sub(progress.lag);
            Ok(Move { master, topic, set, queue, from, to, repeats, skips })
        };
        moves.extend(stream::iter(queues).map(aim).buffered(AT_ONCE).try_collect::<Vec<_>>().await?);
    }
    match moves.len() {
        0 if topic.is_none() && set.is_none() && queue.is_none() => {
            Err(Exit::NotFound.because(format_args!("{group} has read no topic yet; name one with --topic")))
        }
        0 => Err(Exit::NotFound.because(format_args!("{group} reads no such queue; see `gantry group show {group}`"))),
        2.. if offset.is_some() => Err(Exit::Usage.because("several sets have this queue; choose one with --set")),
        _ => Ok(moves),
    }
}

impl Move<'_> {
    async fn make(&self, group: &str) -> Result<()> {
        let reset = reset_request(&self.topic, group, self.queue, self.to);
        self.master.server.call_ok(reset).await.map(drop)
    }
}

pub fn reset_request(topic: &str, group: &str, queue: u32, to: QueueOffset) -> gantry_protocol::Command {
    about(request::INVOKE_BROKER_TO_RESET_OFFSET, topic)
        .with_field("group", group)
        .with_field("queueId", queue)
        .with_field("offset", to)
        .with_field("timestamp", 0)
        .with_field("isForce", true)
}

/// Some of Apache's brokers ignore the queue and the offset of a reset, and would rewind the whole topic.
pub async fn require_exact_resets(master: &Master) -> Result<()> {
    let is_exact = match master.server.facts().await {
        Ok(facts) if facts.contains_key("gantryVersion") => true,
        Ok(_) => master.server.setting("useServerSideResetOffset").await?.as_deref() == Some("true"),
        // Those brokers refuse the reset as well, then.
        Err(error) if Exit::of(&error) == Exit::Denied => true,
        Err(error) => return Err(error),
    };
    let why = "cannot reset a single queue (it needs useServerSideResetOffset); use mqadmin resetOffsetByTime";
    anyhow::ensure!(is_exact, "{} {why}", master.name());
    Ok(())
}
