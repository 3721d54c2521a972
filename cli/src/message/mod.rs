//! `gantry message`: finds messages by key or id.

mod fate;
mod shown;

use std::io::IsTerminal;
use std::net::SocketAddrV4;

use anyhow::Result;
use gantry_broker::held::{HALF_TOPIC, LEVEL_TOPIC, TIMER_TOPIC};
use gantry_protocol::code::{request, response};
use gantry_protocol::{property, record};
use serde::Serialize;

use self::fate::Fate;
pub use self::shown::Message;
use crate::exit::Exit;
use crate::output::units::{count, time};
use crate::output::{self, Output, Table};
use crate::reach::{Master, Reach, Target, about};

/// What a broker gives at most.
const MOST: usize = 64;

#[derive(clap::Args)]
pub struct Arguments {
    topic: String,
    /// One of its keys, the id that its producer got, or its offset id
    #[arg(value_name = "KEY|ID")]
    key: String,
    /// Print only the body of the newest match, exactly as it is unless this is a terminal
    #[arg(long)]
    body: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    target: Target,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Found {
    #[serde(flatten)]
    message: Message,
    /// Why no consumer can have it yet.
    held_back: Option<String>,
    groups: Vec<Fate>,
}

pub async fn run(Arguments { topic, key, body, output, target }: Arguments) -> Result<()> {
    let masters = Reach::open(target).await?.masters_of(&topic).await?;
    let mut found = Vec::new();
    for master in &masters {
        let mut messages = by_key(master, &topic, &key).await?;
        if messages.len() >= MOST {
            output::note(format_args!("These are the newest {MOST} on {}, which may have more.", master.name()));
        }
        if messages.is_empty() {
            messages = by_offset_id(&masters, master, &topic, &key).await?;
        }
        for message in messages {
            let groups = if body { Vec::new() } else { fate::of(master, &message).await? };
            found.push(Found { message, held_back: None, groups });
        }
        found.extend(held_back(master, &topic, &key, &found).await);
    }
    found.sort_by_key(|found| found.message.stored_ms);
    let Some(newest) = found.last() else {
        return Err(
            Exit::NotFound.because(format_args!("no message in {topic} has this key or id; it may have expired"))
        );
    };
    match newest.message.body_bytes() {
        bytes if body && std::io::stdout().is_terminal() => {
            output::print_raw((output::safe_lines(&String::from_utf8_lossy(bytes)) + "\n").as_bytes())
        }
        bytes if body => output::print_raw(bytes),
        _ => output.print(&found, || Vec::from_iter(found.iter().map(text)).join("\n\n---\n\n")),
    }
}

/// A producer's id is indexed like a key.
async fn by_key(master: &Master, topic: &str, key: &str) -> Result<Vec<Message>> {
    let query = about(request::QUERY_MESSAGE, topic).with_field("key", key).with_field("maxNum", MOST);
    let query = query.with_field("beginTimestamp", 0).with_field("endTimestamp", i64::MAX);
    let answer = master.server.call_unless(response::QUERY_NOT_FOUND, query).await?;
    Message::all_in(master.name(), &answer.unwrap_or_default().body)
}

/// The id has an address in it. If that is no set's, as from behind a listener, each is asked.
async fn by_offset_id(all: &[Master], master: &Master, topic: &str, id: &str) -> Result<Vec<Message>> {
    let Some(offset) = record::offset_in_id(id).filter(|offset| i64::try_from(offset.0).is_ok()) else {
        return Ok(Vec::new());
    };
    let is_named = |master: &Master| {
        let addresses = master.set.broker_addrs.values().filter_map(|address| address.parse::<SocketAddrV4>().ok());
        addresses.into_iter().any(|address| record::offset_id(address, offset).eq_ignore_ascii_case(id))
    };
    if !is_named(master) && all.iter().any(is_named) {
        return Ok(Vec::new());
    }
    let view = about(request::VIEW_MESSAGE_BY_ID, topic).with_field("offset", offset);
    let answer = master.server.call_unless(response::SYSTEM_ERROR, view).await?;
    let mut messages = Message::all_in(master.name(), &answer.unwrap_or_default().body)?;
    messages.retain(|message| message.topic == topic);
    Ok(messages)
}

/// Timers and half messages that have not been `delivered`. Not every user may see those.
async fn held_back(master: &Master, topic: &str, key: &str, delivered: &[Found]) -> Vec<Found> {
    let mut found = Vec::new();
    for holder in [TIMER_TOPIC, LEVEL_TOPIC, HALF_TOPIC] {
        for message in by_key(master, holder, key).await.unwrap_or_default() {
            let is_bound_here = message.properties.get(property::REAL_TOPIC).is_some_and(|real| real == topic);
            if !is_bound_here || delivered.iter().any(|it| it.message.id == message.id) {
                continue;
            }
            let why = match message.properties.get(property::TIMER_DUE_MS).and_then(|ms| ms.parse().ok()) {
                _ if holder == HALF_TOPIC => "its transaction is open, or was rolled back".to_owned(),
                Some(due_ms) => format!("it is delayed until {}, unless it was recalled", time(due_ms)),
                None => "it is delayed".to_owned(),
            };
            found.push(Found { message, held_back: Some(why), groups: Vec::new() });
        }
    }
    found
}

fn text(Found { message, held_back, groups }: &Found) -> String {
    let mut table = Table::new("GROUP STATE >CLIENTS");
    for Fate { group, state, retries, clients } in groups {
        let retries = if *retries > 0 { format!(", sent back {}", count(retries, "time")) } else { String::new() };
        table.row(&[group, &format!("{}{retries}", state.in_words()), clients]);
    }
    let fate = match held_back {
        Some(why) => format!("No consumer has had it: {why}."),
        None if groups.is_empty() => "No group reads this topic.".to_owned(),
        None => table.to_string(),
    };
    format!("{}\n\n{fate}", message.details())
}
