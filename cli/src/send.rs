//! `gantry send`.

use std::io::{BufRead, BufReader, IsTerminal, Read};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use gantry_protocol::body::{BrokerData, QueueData};
use gantry_protocol::code::request;
use gantry_protocol::{Command, MAX_FRAME_LEN, Perm, property};
use k8s_openapi::jiff::{Span, SpanRelativeTo};
use serde_json::json;

use crate::exit::Exit;
use crate::output::units::{now_ms, span};
use crate::output::{self, Output};
use crate::reach::{Master, Reach, Target, about};

#[derive(clap::Args)]
pub struct Arguments {
    topic: String,
    /// The message's body [default: standard input]
    body: Option<String>,
    /// Take the body from this file
    #[arg(short, long, conflicts_with = "body")]
    file: Option<PathBuf>,
    /// Send each line that is not empty as a message, in order, to one queue
    #[arg(long, conflicts_with = "body")]
    lines: bool,
    /// The tag, by which consumers filter
    #[arg(short, long, value_parser = text)]
    tag: Option<String>,
    /// A key, by which `gantry message` finds it. There may be several
    #[arg(short, long, value_parser = key)]
    key: Vec<String>,
    /// A property. There may be several
    #[arg(short, long, value_name = "NAME=VALUE", value_parser = pair)]
    property: Vec<(String, String)>,
    /// Deliver it after this long, such as 30s or 2h
    #[arg(long, value_name = "TIME", value_parser = milliseconds)]
    delay: Option<i64>,
    /// The replica set [default: any]
    #[arg(long)]
    set: Option<String>,
    /// The queue [default: any]
    #[arg(long, value_name = "ID")]
    queue: Option<u32>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    target: Target,
}

fn text(text: &str) -> Result<String, &'static str> {
    if text.contains(['\u{1}', '\u{2}']) { Err("the bytes 1 and 2 separate properties") } else { Ok(text.to_owned()) }
}

fn key(key: &str) -> Result<String, &'static str> {
    if key.contains(' ') { Err("a space separates keys; give --key for each") } else { text(key) }
}

fn pair(pair: &str) -> Result<(String, String), &'static str> {
    let (name, value) = pair.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or("use NAME=VALUE")?;
    Ok((text(name)?, text(value)?))
}

fn milliseconds(text: &str) -> Result<i64, &'static str> {
    let time = text.parse::<Span>().and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours())).ok();
    time.and_then(|time| time.as_millis().try_into().ok()).filter(|ms| *ms > 0).ok_or("use a time such as 30s or 2h")
}

pub async fn run(arguments: Arguments) -> Result<()> {
    let mut input: Box<dyn BufRead> = match (&arguments.body, &arguments.file) {
        (Some(body), _) => Box::new(body.as_bytes()),
        (_, Some(path)) => {
            Box::new(BufReader::new(std::fs::File::open(path).with_context(|| format!("cannot read {path:?}"))?))
        }
        _ => Box::new(std::io::stdin().lock()),
    };
    let reach = Reach::open(arguments.target.clone()).await?;
    let (master, queue) = choose_queue(&reach, &arguments).await?;
    if arguments.body.is_none() && arguments.file.is_none() && std::io::stdin().is_terminal() {
        output::note("Reading from the terminal; Ctrl-D ends it.");
    }
    for number in 1.. {
        let (mut body, mut bounded) = (Vec::new(), input.by_ref().take(MAX_FRAME_LEN as u64));
        let read = if arguments.lines { bounded.read_until(b'\n', &mut body) } else { bounded.read_to_end(&mut body) };
        ensure!(read.context("cannot read the body")? < MAX_FRAME_LEN, "a message cannot have {MAX_FRAME_LEN} bytes");
        if !arguments.lines {
            ensure!(!body.is_empty(), Exit::Usage.because("the body is empty"));
            return send(&master, queue, &arguments, body).await;
        }
        if body.is_empty() {
            break;
        }
        let line = body.strip_prefix("\u{feff}".as_bytes()).filter(|_| number == 1).unwrap_or(&body);
        let line = line.strip_suffix(b"\n").unwrap_or(line);
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        if !line.is_empty() {
            send(&master, queue, &arguments, line.to_vec()).await.with_context(|| format!("at line {number}"))?;
        }
    }
    Ok(())
}

/// A topic is never created here, since that would turn a slip of the finger into one.
async fn choose_queue(reach: &Reach, Arguments { topic, set, queue, .. }: &Arguments) -> Result<(Master, u32)> {
    let mut sets = reach.route(topic).await?;
    let fits = |(_, it): &(BrokerData, QueueData)| {
        it.perm.contains(Perm::WRITE)
            && queue.unwrap_or(0) < it.write_queue_nums
            && set.as_ref().is_none_or(|set| *set == it.broker_name)
    };
    sets.retain(fits);
    fastrand::shuffle(&mut sets);
    let mut failure = match (set, queue) {
        (None, None) => Exit::Denied.because(format_args!("{topic} takes no sends; see `gantry doctor {topic}`")),
        _ => Exit::NotFound.because(format_args!("no such queue takes sends; see `gantry topic show {topic}`")),
    };
    for (set, queues) in sets {
        match reach.master(set).await {
            Ok(master) => return Ok((master, queue.unwrap_or_else(|| fastrand::u32(..queues.write_queue_nums)))),
            Err(error) => failure = error,
        }
    }
    Err(failure)
}

async fn send(master: &Master, queue: u32, arguments: &Arguments, body: Vec<u8>) -> Result<()> {
    let Arguments { topic, tag, key, property: own, delay, output, .. } = arguments;
    let (id, keys, delay_ms) = (format!("{:032X}", fastrand::u128(..)), key.join(" "), delay.map(|ms| ms.to_string()));
    let known = [
        (property::UNIQUE_KEY, Some(id.as_str())),
        (property::TAGS, tag.as_deref()),
        (property::KEYS, Some(keys.as_str()).filter(|keys| !keys.is_empty())),
        (property::TIMER_DELAY_MS, delay_ms.as_deref()),
    ];
    let own: Vec<_> = own.iter().map(|(name, value)| (name.as_str(), Some(value.as_str()))).collect();
    let known: Vec<_> = known.into_iter().filter(|(_, value)| value.is_some()).collect();
    let properties = property::edited(&property::edited(&[], &own), &known);
    let answer = master.server.call_ok(request(topic, queue, &properties, body)).await?;
    // A message that waits has no place in its queue yet.
    let offset = Some(master.server.field::<u64>(&answer, "queueOffset")?).filter(|_| delay.is_none());
    let (set, offset_id) = (master.name(), answer.fields.get("msgId"));
    let receipt =
        json!({"id": id, "offsetId": offset_id, "topic": topic, "set": set, "queue": queue, "offset": offset});
    output.print(&receipt, || match offset {
        Some(offset) => format!("Sent {id} to {set}, queue {queue}, offset {offset}"),
        None => format!("Sent {id} to {set}, queue {queue}, due in {}", span(delay.unwrap_or(0))),
    })
}

/// The topic is its own model, so that none is created.
pub fn request(topic: &str, queue: u32, properties: &[u8], body: Vec<u8>) -> Command {
    about(request::SEND_MESSAGE, topic)
        .with_field("producerGroup", "gantry")
        .with_field("defaultTopic", topic)
        .with_field("defaultTopicQueueNums", 1)
        .with_field("queueId", queue)
        .with_field("sysFlag", 0)
        .with_field("bornTimestamp", now_ms())
        .with_field("flag", 0)
        .with_field("properties", String::from_utf8_lossy(properties))
        .with_body(body)
}
