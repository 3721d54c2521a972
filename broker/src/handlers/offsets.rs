//! Consumer offsets.

use gantry_protocol::body::TopicConfig;
use gantry_protocol::code::response;
use gantry_protocol::{Command, LogOffset, QueueOffset};

use super::{Context, groups, json};
use crate::catalog::Change;
use crate::consumers::OffsetBuffer;
use crate::consumers::rewind::Place;
use crate::node::Node;
use crate::refusal::{Answer, Refusal};
use crate::term::Term;

/// A new group starts a queue at 0 if its first message is this near the end of the log. Apache's rule is "still
/// in memory"; users rely on it when they send first and start their consumer afterwards.
const YOUNG_QUEUE_BYTES: u64 = 2 << 30;

pub async fn query(context: Context, request: Command) -> Answer {
    let node = &*context.node;
    let fields = &request.fields;
    let (group, topic, queue_id) =
        (fields.required("consumerGroup")?, fields.required("topic")?, fields.required("queueId")?);
    let term = node.term().ok();
    term.iter().for_each(|term| term.offsets.lock().note_query(Place { topic, queue_id, group }));
    let stored = node.offset(topic, group, queue_id);
    let only_stored = fields.optional("setZeroIfNotFound")? == Some(false);
    // A replica that lags would send a group back to the start, when a master is only moments away.
    let may_guess = !only_stored && (term.is_some() || !node.is_elected());
    match stored.or_else(|| (may_guess && starts_at_zero(node, topic, group, queue_id)).then_some(QueueOffset(0))) {
        Some(offset) => Ok(Command::success().with_field("offset", offset)),
        // On any error code, Java 4 and C++ skip to the end of the queue. Only a master knows that there is no offset.
        None if !only_stored && !node.has_last_word().await => Err(Refusal::Silence),
        None => {
            Err(Refusal::new(response::QUERY_NOT_FOUND, format_args!("group {group:?} has no offset in this queue")))
        }
    }
}

pub async fn all(Context { node, .. }: Context) -> Answer {
    // So that the answer shows every commit that has been answered.
    if let Ok(term) = node.term() {
        node.write_unwritten(&term)?;
        term.committed(node.store().extent().end).await?;
    }
    json(&node.store().machine().offset_table())
}

pub async fn update(Context { node, .. }: Context, request: Command) -> Answer {
    let fields = &request.fields;
    let (group, topic) = (fields.required("consumerGroup")?, fields.required("topic")?);
    let (queue_id, offset): (u32, i64) = (fields.required("queueId")?, fields.required("commitOffset")?);
    let term = node.term()?;
    groups::rights(&node, group)?;
    if queue_id >= node.with_topic(topic, TopicConfig::queues)? {
        return Err(Refusal::invalid(format_args!("topic {topic} has no queue {queue_id}")));
    }
    let place = Place { topic, queue_id, group };
    check(&node, &term, place, offset)?;
    groups::require(&node, group).await?;
    // With nobody left to be moved by a reset, this comes from a tool.
    let is_resetting = term.offsets.lock().is_resetting(place);
    if is_resetting && node.roster.lock().client_ids(group).is_empty() {
        end_reset(&term, &mut term.offsets.lock(), place);
    }
    commit(&node, &term, place, offset).map(|()| Command::success())
}

pub fn commit(node: &Node, term: &Term, at: Place<'_>, offset: i64) -> Result<(), Refusal> {
    if let Some(offset) = check(node, term, at, offset)?
        && term.offsets.lock().set(at.topic, at.group, at.queue_id, offset)
    {
        node.unwritten.notify_one();
    }
    Ok(())
}

/// If the log refuses this, the reset stays, and the next pull tries again.
pub fn end_reset(term: &Term, buffer: &mut OffsetBuffer, at: Place<'_>) {
    if term
        .append(Change::ResetDone { topic: at.topic.to_owned(), group: at.group.to_owned(), queue_id: at.queue_id })
        .is_ok()
    {
        buffer.end_reset(at);
    }
}

/// The offset to store. Clients send -1 for a queue in which they have no position yet.
fn check(node: &Node, term: &Term, at: Place<'_>, offset: i64) -> Result<Option<QueueOffset>, Refusal> {
    let Ok(offset) = u64::try_from(offset).map(QueueOffset) else { return Ok(None) };
    let (offset, end) =
        (term.corrected(at, offset).unwrap_or(offset), node.store().queue_range(at.topic, at.queue_id).end);
    if offset > end {
        return Err(Refusal::invalid(format_args!(
            "offset {offset} is past the end of the queue, {end}, and would skip messages"
        )));
    }
    Ok(Some(offset))
}

pub fn starts_at_zero(node: &Node, topic: &str, group: &str, queue_id: u32) -> bool {
    let store = node.store();
    let group_created = store.machine().groups.get(group).map(|group| group.created_at);
    store.queue_range(topic, queue_id).start == QueueOffset(0)
        && is_young(store.queue_birth(topic, queue_id), group_created, store.extent().end)
}

/// Producers can reach a new queue well before consumers do, so a queue that is younger than the group counts too.
fn is_young(first_message: Option<LogOffset>, group_created: Option<LogOffset>, log_end: LogOffset) -> bool {
    first_message
        .is_none_or(|first| log_end.since(first) <= YOUNG_QUEUE_BYTES || group_created.is_some_and(|at| at <= first))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_group_skips_only_a_queue_that_is_both_long_and_older_than_itself() {
        let (first, far_end) = (Some(LogOffset(100)), LogOffset(101 + YOUNG_QUEUE_BYTES));
        assert!(!is_young(first, Some(LogOffset(200)), far_end));
        assert!(!is_young(first, None, far_end));
        assert!(is_young(first, Some(LogOffset(50)), far_end));
        assert!(is_young(first, Some(LogOffset(200)), LogOffset(300)));
        assert!(is_young(None, None, far_end));
    }
}
