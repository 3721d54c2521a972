//! `gantry bench`: a load generator for any RocketMQ server.
//!
//! It finds its `queues`, runs `sender`s and `reader`s on them, each with its `wire`, and keeps a `tally` of what they see.

mod pace;
mod queues;
mod reader;
mod sender;
mod tally;
mod wire;

use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::builder::RangedU64ValueParser;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use self::pace::Pace;
use self::queues::Topics;
use self::reader::{Reader, Stretch};
use self::sender::Sender;
use self::tally::Tally;
use crate::reach::{self, Reach};

/// How long consumers get for the last messages.
const LAST_DELIVERIES: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    work: Work,
    #[command(flatten)]
    reach: reach::Arguments,
    #[command(flatten)]
    topics: Topics,
    /// The consumer group to read as. Its offsets are left alone
    #[arg(long, default_value = "gantry-bench", global = true)]
    group: String,
    /// How to print the result
    #[arg(short, long, value_enum, default_value = "text", global = true)]
    output: Output,
    /// Print no progress
    #[arg(short, long, global = true)]
    quiet: bool,
}

#[derive(clap::Subcommand)]
enum Work {
    /// Send messages: as fast as they are acknowledged, or at a fixed rate
    Send(Load),
    /// Read every message that the topic holds, as fast as possible
    Drain,
}

#[derive(clap::Args)]
struct Load {
    /// Bytes in each body
    #[arg(long, default_value_t = 1024, value_parser = between(16, 8 << 20))]
    size: usize,
    /// Connections to each master
    #[arg(long, default_value_t = 1, value_parser = between(1, 10_000))]
    connections: usize,
    /// The most sends that one connection has unanswered
    #[arg(long, default_value_t = 1024, value_parser = between(1, 1 << 16))]
    window: usize,
    /// Messages a second in all. Latency then counts from when each should have been sent
    #[arg(long, value_parser = between(1, 100_000_000))]
    rate: Option<usize>,
    /// Stop after this long [default: 10, unless --messages is given]
    #[arg(long, value_parser = between(1, 1 << 24))]
    seconds: Option<usize>,
    /// Stop after this many
    #[arg(long, value_parser = between(1, 1 << 48))]
    messages: Option<usize>,
    /// Consume too, and measure from the send to the delivery
    #[arg(long)]
    consume: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Output {
    Text,
    Json,
}

fn between(least: u64, most: u64) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(least..=most)
}

pub async fn run(arguments: Arguments) -> Result<()> {
    let Arguments { work, reach, topics, group, output, quiet } = arguments;
    let (reach, stop) = (Reach::new(reach)?, gantry_daemon::stop_on_signal()?);
    let masters = topics.find(&reach, matches!(work, Work::Send(_))).await?;
    let stretch = match &work {
        Work::Send(load) => load.consume.then_some(Stretch::New),
        Work::Drain => Some(Stretch::Stored),
    };
    let mut readers = Vec::new();
    for (master, stretch) in masters.iter().filter_map(|master| Some((master, stretch?))) {
        readers.push(Reader::connect(&reach, master.clone(), group.clone(), stretch).await?);
    }
    let mut senders = Vec::new();
    if let Work::Send(load) = &work {
        for master in masters.iter().flat_map(|master| std::iter::repeat_n(master, load.connections)) {
            senders.push(Sender::connect(&reach, master.clone(), load.size, load.window).await?);
        }
    }

    let tally = Arc::new(Tally::begin());
    let _progress = (!quiet).then(|| AbortOnDropHandle::new(tokio::spawn(tally.clone().show_progress())));
    let mut reading = JoinSet::from_iter(readers.into_iter().map(|reader| reader.run(tally.clone())));
    match &work {
        Work::Send(load) => {
            tokio::select! {
                sent = send(load, senders, &tally, &stop) => sent?,
                Err(error) = finish(&mut reading) => return Err(error),
            }
        }
        Work::Drain => stop.run_until_cancelled(finish(&mut reading)).await.unwrap_or(Ok(()))?,
    }
    let took = tally.elapsed();
    if stretch == Some(Stretch::New) {
        stop.run_until_cancelled(tokio::time::timeout(LAST_DELIVERIES, tally.all_delivered())).await;
    }

    let report = tally.report(took);
    match output {
        Output::Text => write!(std::io::stdout(), "{report}")?,
        Output::Json => writeln!(std::io::stdout(), "{}", serde_json::to_string(&report)?)?,
    }
    let cause = report.first_failure.unwrap_or_default();
    ensure!(report.failed == 0, "{} sends failed; the first with {cause}", report.failed);
    let missing = report.sent.saturating_sub(report.received);
    ensure!(missing == 0 || stretch.is_none() || stop.is_cancelled(), "{missing} messages were not delivered");
    Ok(())
}

async fn send(load: &Load, senders: Vec<Sender>, tally: &Arc<Tally>, stop: &CancellationToken) -> Result<()> {
    let (pace, stop) = (Pace::start(tally.began, load.rate, load.messages), stop.child_token());
    let mut sending =
        JoinSet::from_iter(senders.into_iter().map(|it| it.run(pace.clone(), tally.clone(), stop.clone())));
    if let Some(seconds) = load.seconds.or(load.messages.is_none().then_some(10)) {
        let end = tally.began + Duration::from_secs(seconds as u64);
        if let Ok(outcome) = tokio::time::timeout_at(end.into(), finish(&mut sending)).await {
            return outcome;
        }
        stop.cancel();
    }
    finish(&mut sending).await
}

/// Waits for all, or for the first error.
async fn finish(tasks: &mut JoinSet<Result<()>>) -> Result<()> {
    while let Some(ended) = tasks.join_next().await {
        ended??;
    }
    Ok(())
}
