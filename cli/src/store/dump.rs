//! Prints the entries of a log.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use gantry_protocol::LogOffset;
use gantry_protocol::record::Record;
use gantry_store::{Content, Inspection};
use serde_json::{Value, json};

use crate::exit::Exit;
use crate::output::units::time;
use crate::output::{Output, note, safe};

const SHOWN_BODY_CHARACTERS: usize = 80;

#[derive(clap::Args)]
pub struct Arguments {
    /// The broker's storePathRootDir. The broker may be running
    dir: PathBuf,
    /// Begin at this log offset
    #[arg(long, value_name = "OFFSET", default_value_t = 0)]
    from: u64,
    /// Only the messages of this topic
    #[arg(long)]
    topic: Option<String>,
    /// Stop after this many lines
    #[arg(long, value_name = "LINES", value_parser = clap::value_parser!(u64).range(1..))]
    limit: Option<u64>,
}

pub fn run(Arguments { dir, from, topic, limit }: Arguments, output: Output) -> Result<()> {
    let (mut lines, mut printed) = (0, Ok(()));
    let read = Inspection::of(&dir).and_then(|store| {
        store.read(LogOffset(from), |offset, content| {
            printed = match content {
                Content::Message(record) if topic.as_ref().is_none_or(|topic| topic == record.topic) => {
                    print_message(&record, output)
                }
                Content::Epoch(json) if topic.is_none() => print_other(offset, "epoch", json, output),
                Content::Expiry(json) if topic.is_none() => print_other(offset, "expiry", json, output),
                Content::Change(json) if topic.is_none() => print_other(offset, "change", json, output),
                _ => return true,
            };
            lines += 1;
            printed.is_ok() && limit != Some(lines)
        })
    });
    let damage = read.map_err(super::failure)?;
    printed?;
    damage.iter().for_each(|damage| note(format_args!("The rest of a file is skipped: {damage}")));
    if damage.is_empty() { Ok(()) } else { Err(Exit::Unhealthy.because("not all of the log can be read")) }
}

/// The body is as it is stored, so a compressed one is not text.
fn print_message(record: &Record<'_>, output: Output) -> Result<()> {
    let Record { topic, queue_id, placement, .. } = *record;
    let text = String::from_utf8_lossy;
    let properties = BTreeMap::from_iter(
        gantry_protocol::property::properties(record.properties).map(|it| (text(it.0), text(it.1))),
    );
    let mut line = json!({
        "offset": placement.log_offset, "kind": "message", "topic": topic, "queue": queue_id,
        "queueOffset": placement.queue_offset, "storedMs": placement.stored_ms, "bornMs": record.born_ms,
        "bornHost": record.born_host, "flag": record.flag, "sysFlag": record.sys_flag,
        "retries": record.reconsume_times, "properties": properties,
    });
    let body = str::from_utf8(record.body);
    match body {
        Ok(body) => line["body"] = body.into(),
        Err(_) => line["bodyBase64"] = BASE64_STANDARD.encode(record.body).into(),
    }
    output.print(&line, || {
        let (offset, at, stored) = (placement.log_offset, placement.queue_offset, time(placement.stored_ms));
        let (size, body) = (record.body.len(), body.unwrap_or("(not text)"));
        let place = format!("{offset} message {topic}/{queue_id}@{at} {stored}");
        safe(&format!("{place} {} {size}B {body:.SHOWN_BODY_CHARACTERS$}", line["properties"]))
    })
}

fn print_other(offset: LogOffset, kind: &str, json: &[u8], output: Output) -> Result<()> {
    let mut content = serde_json::from_slice(json).unwrap_or_else(|error| Value::from(format!("not JSON: {error}")));
    if let Some(password) = content.pointer_mut("/PutUser/password") {
        *password = "******".into();
    }
    output.print(&json!({"offset": offset, "kind": kind, "content": content}), || format!("{offset} {kind} {content}"))
}
