//! Consumer offsets.

use gantry_protocol::code::response;
use gantry_protocol::{Command, LogOffset, QueueOffset};

use super::{Context, groups};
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
    let buffered = term.as_ref().and_then(|term| term.offsets.lock().get(topic, group, queue_id));
    let stored = buffered.or_else(|| node.store().machine().offset(topic, group, queue_id));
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

pub async fn update(Context { node, .. }: Context, request: Command) -> Answer {
    let fields = &request.fields;
    let (group, topic) = (fields.required("consumerGroup")?, fields.required("topic")?);
    let (queue_id, offset): (u32, i64) = (fields.required("queueId")?, fields.required("commitOffset")?);
    let term = node.term()?;
    groups::require(&node, group).await?;
    let queues =
        node.topic(&node.store().machine(), topic).map(|topic| topic.read_queue_nums.max(topic.write_queue_nums));
    if queue_id >= queues.ok_or_else(|| Refusal::no_topic(topic))? {
        return Err(Refusal::invalid(format_args!("topic {topic} has no queue {queue_id}")));
    }
    commit(&node, &term, topic, group, queue_id, offset);
    Ok(Command::success())
}

/// Clients send -1 for a queue in which they have no position yet.
pub fn commit(node: &Node, term: &Term, topic: &str, group: &str, queue_id: u32, offset: i64) {
    let Ok(offset) = u64::try_from(offset).map(QueueOffset) else { return };
    let offset = term.corrected(Place { topic, queue_id, group }, offset).unwrap_or(offset);
    if term.offsets.lock().set(topic, group, queue_id, offset) {
        node.unwritten.notify_one();
    }
}

fn starts_at_zero(node: &Node, topic: &str, group: &str, queue_id: u32) -> bool {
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
