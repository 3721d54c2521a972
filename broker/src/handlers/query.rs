//! Finding single messages: by key, by tag, by unique id, or by the log offset in an id.

use gantry_protocol::code::response;
use gantry_protocol::{Command, LogOffset, record};
use gantry_store::{KeyKind, KeyQuery, Stored};

use super::Context;
use crate::access::Permit;
use crate::held;
use crate::node::{Node, now_ms};
use crate::refusal::{Answer, Refusal};

const MAX_RESULTS: usize = 64;
/// With one more message of the largest size, this still fits in a frame.
const MAX_RESULT_BYTES: usize = 12 << 20;

pub async fn by_key(Context { node, .. }: Context, request: Command) -> Answer {
    let (fields, live) = (&request.fields, node.live());
    let (topic, key): (&str, &str) = (fields.required("topic")?, fields.required("key")?);
    let asked = match fields.optional("_UNIQUE_KEY_QUERY")? {
        Some(true) => live.config.unique_query_results,
        _ => fields.required("maxNum")?,
    };
    let query = KeyQuery {
        topic: topic.to_owned(),
        kind: if fields.get("indexType") == Some("T") { KeyKind::Tag } else { KeyKind::Key },
        key: key.to_owned(),
        stored_ms: fields.required("beginTimestamp")?..=fields.required("endTimestamp")?,
        max_count: asked.clamp(1, MAX_RESULTS),
        max_bytes: MAX_RESULT_BYTES,
    };
    if !live.config.index_keys {
        return Err(Refusal::new(response::QUERY_NOT_FOUND, "this broker keeps no key index (messageIndexEnable)"));
    }
    let _waiting = node.stats.queries.enter(1);
    let _turn = node.key_queries.acquire().await;
    let found = node.on_disk(move |store| store.find_by_key(&query)).await?;
    if found.is_empty() {
        return Err(Refusal::new(response::QUERY_NOT_FOUND, "no message has this key in this topic and time range"));
    }
    Ok(Command::success()
        .with_field("indexLastUpdateTimestamp", now_ms())
        .with_field("indexLastUpdatePhyoffset", node.store().extent().committed)
        .with_body(found.into_iter().flat_map(|stored| as_ours(&node, stored)).collect::<Vec<_>>()))
}

pub async fn by_offset(Context { node, session }: Context, request: Command, permit: Permit) -> Answer {
    let offset = quoted_offset(&request, "offset")?;
    let _turn = session.disk_reads.acquire().await;
    Ok(Command::success().with_body(as_ours(&node, quoted_message(&node, offset, &permit).await?)))
}

/// Tools take a message for consumed only if its store is the master of the moment.
pub fn as_ours(node: &Node, stored: Stored) -> Vec<u8> {
    let mut bytes = stored.into_bytes();
    record::set_store_host(&mut bytes, node.store_host);
    bytes
}

pub fn quoted_offset(request: &Command, field: &'static str) -> Result<LogOffset, Refusal> {
    let offset: i64 = request.fields.required(field)?;
    offset.try_into().map(LogOffset).map_err(|_| no_message(offset))
}

pub fn offset_in_id(request: &Command) -> Result<LogOffset, Refusal> {
    let id: &str = request.fields.required("msgId")?;
    record::offset_in_id(id).ok_or_else(|| Refusal::failed(format_args!("{id:.80?} is not an offset id")))
}

pub async fn quoted_message(node: &Node, offset: LogOffset, permit: &Permit) -> Result<Stored, Refusal> {
    let found = match node.store().quoted_message_if_hot(offset) {
        Some(stored) => Some(stored),
        None => node.on_disk(move |store| store.quoted_message(offset)).await?,
    };
    let stored = found.ok_or_else(|| no_message(offset))?;
    node.require_message(permit, &stored.record())?;
    Ok(stored)
}

/// A message that a consumer can have seen, as opposed to one that is still held back.
pub async fn delivered_message(node: &Node, offset: LogOffset, permit: &Permit) -> Result<Stored, Refusal> {
    let stored = quoted_message(node, offset, permit).await?;
    if held::is_held(stored.record().topic) {
        return Err(Refusal::failed(format_args!("the message at log offset {offset} is a timer or a half message")));
    }
    Ok(stored)
}

fn no_message(offset: impl std::fmt::Display) -> Refusal {
    Refusal::failed(format_args!("no message begins at log offset {offset}; it may have expired"))
}
