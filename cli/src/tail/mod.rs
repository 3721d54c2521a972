//! `gantry tail`. It commits no offset, so no group notices it.

mod reader;

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use futures::stream::FuturesUnordered;
use futures::{StreamExt, TryStreamExt, stream};
use gantry_protocol::{Perm, QueueOffset};

use self::reader::{Reader, Selection};
use crate::exit::Exit;
use crate::message::Message;
use crate::moment::Moment;
use crate::output::{self, Output};
use crate::reach::{AT_ONCE, Reach, Target};

/// Then it looks for new sets and queues, as a client does.
const ROUTE_LIFE: Duration = Duration::from_secs(30);
const RETRY_PAUSE: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    selection: Selection,
    /// Go on printing messages as they arrive
    #[arg(short, long)]
    follow: bool,
    /// Begin with this many of the latest
    #[arg(short, long, value_name = "COUNT", default_value_t = 10, value_parser = clap::value_parser!(u16).range(..=10_000))]
    last: u16,
    /// Begin here instead: earliest, an age such as 90m, or a time such as 2026-03-01T14:00:00Z
    #[arg(long, value_name = "WHEN", value_parser = Moment::parse, conflicts_with = "last")]
    since: Option<Moment>,
    /// Stop after this many
    #[arg(long, value_parser = clap::value_parser!(u64).range(1..))]
    count: Option<u64>,
    /// Only on this replica set
    #[arg(long)]
    set: Option<String>,
    /// Only in this queue
    #[arg(long, value_name = "ID")]
    queue: Option<u32>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    target: Target,
}

/// The next offset in each queue, by set and id.
type Positions = BTreeMap<(String, u32), QueueOffset>;

struct Printer {
    output: Output,
    left: u64,
}

impl Printer {
    fn print(&mut self, message: &Message) -> Result<()> {
        let Some(left) = self.left.checked_sub(1) else { return Ok(()) };
        self.left = left;
        self.output.print(message, || message.line())
    }
}

pub async fn run(arguments: Arguments) -> Result<()> {
    let reach = Reach::open(arguments.target.clone()).await?;
    let mut printer = Printer { output: arguments.output, left: arguments.count.unwrap_or(u64::MAX) };
    let (readers, silent) = open(&reach, &arguments).await?;
    let mut readers = match silent {
        Some(error) if readers.is_empty() || !arguments.follow => return Err(error),
        _ => readers,
    };
    let mut positions: Positions = readers.iter().map(|reader| (reader.place(), reader.held.end)).collect();
    match arguments.since {
        Some(moment) => print_since(&mut readers, moment, &mut printer).await?,
        None => print_last(&readers, arguments.last.into(), &mut printer).await?,
    }
    if !arguments.follow && printer.left == arguments.count.unwrap_or(u64::MAX) {
        output::note("There is no such message; -f waits for one.");
    }
    let mut complaint = String::new();
    while arguments.follow && printer.left > 0 {
        let mut trouble = follow(readers, &mut positions, &mut printer).await?;
        if printer.left == 0 {
            break;
        }
        if trouble.is_some() {
            tokio::time::sleep(RETRY_PAUSE).await;
        }
        let (reopened, silent) = open(&reach, &arguments).await.unwrap_or_else(|error| (Vec::new(), Some(error)));
        (readers, trouble) = (reopened, trouble.or(silent));
        if let Some(error) = trouble.take_if(|error| ![Exit::Unreachable, Exit::Failed].contains(&Exit::of(error))) {
            return Err(error);
        }
        let now = trouble.map(|error| format!("{error:#}")).unwrap_or_default();
        if !now.is_empty() && now != complaint {
            output::note(format_args!("Trying again: {now}"));
        }
        complaint = now;
    }
    Ok(())
}

/// A reader for each queue, and why some set has none.
async fn open<'a>(reach: &Reach, arguments: &'a Arguments) -> Result<(Vec<Reader<'a>>, Option<anyhow::Error>)> {
    let Arguments { selection, set: only_set, queue: only_queue, .. } = arguments;
    let (mut readers, mut silent) = (Vec::new(), None);
    for (set, queues) in reach.route(&selection.topic).await? {
        if !queues.perm.contains(Perm::READ) || only_set.as_ref().is_some_and(|name| *name != set.broker_name) {
            continue;
        }
        let ids = (0..queues.read_queue_nums).filter(|id| only_queue.is_none_or(|only| only == *id));
        let of_set = async {
            let master = reach.master(set).await?;
            let opened = stream::iter(ids).map(|id| Reader::open(master.clone(), selection, id));
            opened.buffered(AT_ONCE).try_collect::<Vec<_>>().await
        };
        match of_set.await {
            Ok(more) => readers.extend(more),
            Err(error) => silent = Some(error),
        }
    }
    if readers.is_empty() && silent.is_none() {
        let why = format_args!("no such queue can be read; see `gantry topic show {}`", selection.topic);
        return Err(Exit::NotFound.because(why));
    }
    Ok((readers, silent))
}

async fn print_last(readers: &[Reader<'_>], count: usize, printer: &mut Printer) -> Result<()> {
    let mut of_queues = stream::iter(readers).map(|reader| reader.last(count)).buffered(4);
    let mut latest = Vec::new();
    while let Some(more) = of_queues.try_next().await? {
        latest.extend(more);
        latest.sort_by_key(|message: &Message| message.stored_ms);
        latest.drain(..latest.len().saturating_sub(count));
    }
    latest.iter().try_for_each(|message| printer.print(message))
}

/// Merges the queues by time, up to where they ended at the start.
async fn print_since(readers: &mut [Reader<'_>], moment: Moment, printer: &mut Printer) -> Result<()> {
    let mut heads = BTreeMap::new();
    for (index, reader) in readers.iter_mut().enumerate() {
        reader.seek(moment).await?;
        heads.extend(reader.next_stored().await?.map(|message| ((message.stored_ms, index), message)));
    }
    while let Some(((_, index), message)) = heads.pop_first().filter(|_| printer.left > 0) {
        printer.print(&message)?;
        heads.extend(readers[index].next_stored().await?.map(|message| ((message.stored_ms, index), message)));
    }
    Ok(())
}

/// Until the route is old, or a pull fails. Returns that failure.
async fn follow(
    readers: Vec<Reader<'_>>,
    positions: &mut Positions,
    printer: &mut Printer,
) -> Result<Option<anyhow::Error>> {
    let start = |reader: &Reader<'_>| positions.get(&reader.place()).copied().unwrap_or(reader.held.start);
    let mut pulls: FuturesUnordered<_> = readers.iter().map(|reader| reader.wait_at(start(reader))).collect();
    let deadline = tokio::time::Instant::now() + if readers.is_empty() { RETRY_PAUSE } else { ROUTE_LIFE };
    while printer.left > 0 {
        let (reader, messages, next) = match tokio::time::timeout_at(deadline, pulls.next()).await {
            Ok(Some(Ok(pulled))) => pulled,
            Ok(Some(Err(error))) => return Ok(Some(error)),
            Ok(None) => {
                tokio::time::sleep_until(deadline).await;
                break;
            }
            Err(_) => break,
        };
        messages.iter().try_for_each(|message| printer.print(message))?;
        positions.insert(reader.place(), next);
        pulls.push(reader.wait_at(next));
    }
    Ok(None)
}
