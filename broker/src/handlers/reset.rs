//! An operator's changes to a group's offsets.

use std::collections::BTreeMap;

use gantry_protocol::body::{MessageQueue, TopicConfig};
use gantry_protocol::code::{request as code, response};
use gantry_protocol::{Command, Language, QueueOffset, fastjson};
use serde_json::json;

use super::{Context, groups, offsets, progress, with_body};
use crate::catalog::Change;
use crate::consumers::broadcast::progress_name;
use crate::consumers::rewind::Place;
use crate::node::Node;
use crate::refusal::{Answer, Refusal};
use crate::term::Term;

type Targets = BTreeMap<u32, QueueOffset>;

pub async fn reset(Context { node, .. }: Context, request: Command) -> Answer {
    let fields = &request.fields;
    let (topic, group): (&str, &str) = (fields.required("topic")?, fields.required("group")?);
    let term = node.term()?;
    let mut targets = targets(&node, &request, topic).await?;
    if !node.store().machine().groups.contains_key(group) {
        return Err(groups::no_group(group));
    }
    let is_broadcast = node.roster.lock().is_broadcast(group);
    let kept_as = if is_broadcast { progress_name(group) } else { group.to_owned() };
    if fields.optional("isForce")? == Some(false) {
        for (&queue_id, target) in &mut targets {
            *target = node.offset(topic, &kept_as, queue_id).map_or(*target, |now| now.min(*target));
        }
    }
    let table: Vec<_> =
        targets.iter().map(|(&queue_id, &target)| (node.message_queue(topic, queue_id), target)).collect();
    if is_broadcast {
        tell_members(&node, (topic, group), fields.required("timestamp")?, &table).await?;
    } else {
        move_group(&node, &term, topic, group, targets).await?;
    }
    tracing::info!(topic, group, "offsets reset");
    with_body(offset_table(&table))
}

pub async fn clone(Context { node, .. }: Context, request: Command) -> Answer {
    let fields = &request.fields;
    let (source, group): (&str, &str) = (fields.required("srcGroup")?, fields.required("destGroup")?);
    let term = node.term()?;
    let named = fields.get("topic").filter(|topic| !topic.trim().is_empty());
    for topic in named.map_or_else(|| progress::topics_of(&node, source), |topic| [topic.to_owned()].into()) {
        let queues = node.with_topic(&topic, TopicConfig::queues)?;
        let targets: Targets =
            (0..queues).filter_map(|queue_id| Some((queue_id, node.offset(&topic, source, queue_id)?))).collect();
        if !targets.is_empty() {
            groups::require(&node, group).await?;
            move_group(&node, &term, &topic, group, targets.clone()).await?;
            let is_absent = node.roster.lock().client_ids(group).is_empty();
            if is_absent {
                // Usually the group is new, and there is no consumer to be moved.
                targets.into_keys().for_each(|queue_id| {
                    offsets::end_reset(&term, &mut term.offsets.lock(), Place { topic: &topic, queue_id, group })
                });
            }
        }
    }
    Ok(Command::success())
}

async fn targets(node: &Node, request: &Command, topic: &str) -> Result<Targets, Refusal> {
    let fields = &request.fields;
    let time_ms: i64 = fields.required("timestamp")?;
    let count = node.with_topic(topic, |topic| topic.read_queue_nums)?;
    let queues = match fields.optional::<i32>("queueId")?.and_then(|queue_id| u32::try_from(queue_id).ok()) {
        None => 0..count,
        Some(queue_id) if queue_id >= count => {
            return Err(Refusal::failed(format_args!("topic {topic} has no queue {queue_id}")));
        }
        Some(queue_id) => match fields.optional::<i64>("offset")?.filter(|&offset| offset != -1) {
            None => queue_id..queue_id + 1,
            Some(offset) => {
                let range = node.store().queue_range(topic, queue_id);
                let target =
                    u64::try_from(offset).map(QueueOffset).ok().filter(|at| (range.start..=range.end).contains(at));
                let outside = || {
                    Refusal::failed(format_args!(
                        "offset {offset} is outside the queue's {} to {}",
                        range.start, range.end
                    ))
                };
                return Ok([(queue_id, target.ok_or_else(outside)?)].into());
            }
        },
    };
    // A negative time means the end.
    let (topic, time_ms) = (topic.to_owned(), if time_ms < 0 { i64::MAX } else { time_ms });
    let found = node.on_disk(move |store| {
        queues.map(|queue_id| Ok((queue_id, store.first_stored_from(&topic, queue_id, time_ms)?))).collect()
    });
    Ok(found.await?)
}

/// A running consumer is moved by the answer to its next pull. Until it has arrived, its commits do not count.
async fn move_group(node: &Node, term: &Term, topic: &str, group: &str, targets: Targets) -> Result<(), Refusal> {
    let end = {
        let mut buffer = term.offsets.lock();
        let end =
            term.append(Change::Reset { topic: topic.to_owned(), group: group.to_owned(), targets: targets.clone() })?;
        targets.iter().for_each(|(&queue_id, &target)| buffer.reset(topic, group, queue_id, target));
        end
    };
    node.journal.wake_pulls(topic);
    term.committed(end).await
}

/// Broadcast consumers keep their own offsets, so each has to be told.
async fn tell_members(
    node: &Node,
    (topic, group): (&str, &str),
    time_ms: i64,
    table: &[(MessageQueue, QueueOffset)],
) -> Result<(), Refusal> {
    let (members, mut told) = (node.roster.lock().client_ids(group), 0);
    for session in members.iter().filter_map(|client| node.session_of(client)) {
        let is_cpp = node.clients.lock().get(session.id).is_some_and(|client| client.language == Language::CPP);
        let flat = |(queue, offset): &(MessageQueue, QueueOffset)| json!({"topic": topic, "brokerName": queue.broker_name, "queueId": queue.queue_id, "offset": offset});
        let body = if is_cpp {
            fastjson::to_vec(&json!({"offsetTable": table.iter().map(flat).collect::<Vec<_>>()}))
        } else {
            offset_table(table)
        };
        let order = Command::request(code::RESET_CONSUMER_CLIENT_OFFSET)
            .with_field("topic", topic)
            .with_field("group", group)
            .with_field("timestamp", time_ms)
            .with_field("isForce", true);
        told += usize::from(session.send(order.with_body(body).oneway(), std::time::Duration::from_secs(1)).await);
    }
    if told < members.len() {
        let remark =
            format_args!("only {told} of the {} members of broadcast group {group} could be told", members.len());
        return Err(Refusal::new(response::CONSUMER_NOT_ONLINE, remark));
    }
    Ok(())
}

fn offset_table(table: &[(MessageQueue, QueueOffset)]) -> Vec<u8> {
    fastjson::object([("offsetTable", fastjson::object_keyed_map(table.iter().map(|(queue, offset)| (queue, offset))))])
}
