//! Pulls, held until a message arrives if the client allows it.

use std::ops::Range;
use std::time::Duration;

use gantry_protocol::body::{MASTER_ID, MessageModel};
use gantry_protocol::code::response;
use gantry_protocol::{Command, Fields, Perm, PullHeader, QueueOffset};
use gantry_store::{Batch, ReadRequest, StoreError};
use tokio::sync::watch;
use tokio::time::Instant;

use super::{Context, groups, offsets};
use crate::consumers::filter::{self, Tags};
use crate::consumers::rewind::Place;
use crate::node::Node;
use crate::refusal::{Answer, Refusal};

/// Clients ask for 15 or 20 s.
const MAX_HOLD: Duration = Duration::from_secs(60);

/// A read that owns its parts, so that it can move to a thread that may wait for the disk.
#[derive(Clone)]
struct Read {
    topic: String,
    queue_id: u32,
    from: QueueOffset,
    max_count: usize,
    max_bytes: usize,
    tags: Tags,
}

impl Read {
    fn request(&self) -> ReadRequest<'_> {
        let Self { ref topic, queue_id, from, max_count, max_bytes, ref tags } = *self;
        ReadRequest { topic, queue_id, from, max_count, max_bytes, tags: tags.as_deref() }
    }
}

pub async fn pull(context: Context, request: Command) -> Answer {
    let (node, header) = (&*context.node, PullHeader::parse(&request.fields)?);
    let mut master_changes = node.master_changes.subscribe();
    let queue_id = readable_queue(node, &header)?;
    let group = groups::require(node, header.consumer_group).await?;
    if !group.consume_enable {
        return Err(Refusal::new(
            response::NO_PERMISSION,
            format_args!("group {} may not consume", header.consumer_group),
        ));
    }
    let mut read = Read {
        topic: header.topic.to_owned(),
        queue_id,
        from: QueueOffset(u64::try_from(header.queue_offset).unwrap_or(0)),
        max_count: limit(Some(header.max_msg_nums), node.config.max_pull_messages),
        max_bytes: limit(header.max_msg_bytes, node.config.max_pull_bytes),
        tags: tags(&context, &header, group.consume_broadcast_enable)?,
    };
    let place = Place { topic: header.topic, queue_id, group: header.consumer_group };
    if let Ok(term) = node.term() {
        if let Some(offset) = header.commit_offset {
            offsets::commit(node, &term, header.topic, header.consumer_group, queue_id, offset);
        }
        if let Some(back) = term.corrected(place, read.from) {
            return Ok(respond(response::PULL_OFFSET_MOVED, back, node.store().queue_range(header.topic, queue_id)));
        }
    }

    let mut batch = fetch(&context, &read).await?;
    let deadline = Instant::now() + hold_time(node, &header);
    let asked = read.from;
    let mut waited = false;
    // Nothing new, or while held only messages that the filter skipped.
    while batch.count == 0
        && batch.next == batch.range.end
        && (batch.next == asked || waited)
        && header.queue_offset >= 0
    {
        read.from = batch.next;
        if !wait_for_message(&context, &read, deadline, &mut master_changes).await {
            break;
        }
        readable_queue(node, &header)?;
        waited = true;
        batch = fetch(&context, &read).await?;
    }
    let is_master = read.from > batch.range.end && node.has_last_word().await;
    let (code, next) = verdict(&batch, read.from, header.queue_offset < 0, is_master);
    if let Some(rewind) = node.term.borrow().as_ref().and_then(|term| term.rewind.as_ref()) {
        rewind.lock().show(place, next, std::time::Instant::now());
    }
    if code == response::PULL_NOT_FOUND && !is_master && batch.next > batch.range.end {
        // The client asks again at once, so a replica that is behind it must not answer at once.
        wait_for_message(&context, &Read { from: batch.range.end, ..read }, deadline, &mut master_changes).await;
    }
    let records = if code == response::SUCCESS { batch.records } else { Vec::new() };
    Ok(respond(code, next, batch.range).with_body(records))
}

/// Tells a client to ask again, from where it is.
pub fn nothing_yet(node: &Node, fields: &Fields<'_>) -> Command {
    let Ok(header) = PullHeader::parse(fields) else { return Command::response(response::INVALID_PARAMETER) };
    let range = node.store().queue_range(header.topic, u32::try_from(header.queue_id).unwrap_or(0));
    respond(response::PULL_NOT_FOUND, header.queue_offset, range)
}

fn respond(code: i32, next: impl ToString, range: Range<QueueOffset>) -> Command {
    Command::response(code)
        .with_field("nextBeginOffset", next)
        .with_field("minOffset", range.start)
        .with_field("maxOffset", range.end)
        .with_field("suggestWhichBrokerId", MASTER_ID)
}

/// The response code, and where the client should go on.
fn verdict(batch: &Batch, from: QueueOffset, before_zero: bool, is_master: bool) -> (i32, QueueOffset) {
    let (min, max) = (batch.range.start, batch.range.end);
    if before_zero || from < min {
        // Expiry is in the log, so every replica may speak for the minimum.
        (response::PULL_OFFSET_MOVED, min)
    } else if from > max && is_master {
        (response::PULL_OFFSET_MOVED, max)
    } else if batch.count > 0 {
        (response::SUCCESS, batch.next)
    } else if batch.next > from {
        (response::PULL_RETRY_IMMEDIATELY, batch.next)
    } else {
        (response::PULL_NOT_FOUND, from)
    }
}

fn readable_queue(node: &Node, header: &PullHeader<'_>) -> Result<u32, Refusal> {
    let catalog = node.store().machine();
    let (name, wanted) = (header.topic, header.queue_id);
    let topic = node.topic(&catalog, name).ok_or_else(|| Refusal::no_topic(name))?;
    if !(topic.perm & node.permission()).contains(Perm::READ) {
        return Err(Refusal::new(response::NO_PERMISSION, format_args!("topic {name} is not readable on this broker")));
    }
    let queues = topic.read_queue_nums;
    let missing =
        || Refusal::invalid(format_args!("topic {name} has {queues} readable queues, so there is no queue {wanted}"));
    u32::try_from(wanted).ok().filter(|&queue_id| queue_id < queues).ok_or_else(missing)
}

/// Go's pull consumer asks for 0 messages, and means the default.
fn limit(asked: Option<i32>, most: usize) -> usize {
    asked.and_then(|asked| usize::try_from(asked).ok()).filter(|&asked| asked > 0).map_or(most, |asked| asked.min(most))
}

fn hold_time(node: &Node, header: &PullHeader<'_>) -> Duration {
    let limit = if node.config.long_polling { MAX_HOLD } else { node.config.short_polling_time };
    Duration::from_millis(header.suspend_timeout_millis.unwrap_or(0)).min(limit)
}

fn tags(context: &Context, header: &PullHeader<'_>, may_broadcast: bool) -> Result<Tags, Refusal> {
    let parse = |language, expression| {
        filter::parse(language, expression).map_err(|reason| Refusal::new(response::SUBSCRIPTION_PARSE_FAILED, reason))
    };
    if header.class_filter {
        return Err(Refusal::unsupported("filtering by Java class"));
    }
    if let Some(expression) = header.subscription {
        return parse(header.expression_type, expression);
    }
    let (group, topic) = (header.consumer_group, header.topic);
    let heard = context.node.roster.lock().subscription(group, topic, context.session.id);
    let known = heard.or_else(|| context.node.store().machine().subscription(group, topic));
    match known {
        Some((MessageModel::Broadcasting, _)) if !may_broadcast => {
            Err(Refusal::new(response::NO_PERMISSION, format_args!("group {group} may not consume by broadcast")))
        }
        Some((_, known)) if known.version >= header.sub_version => parse(&known.language, &known.expression),
        // An outdated filter would skip messages for good. Java checks tags again itself, so it can have them all.
        // Go always sends version 0, and calls even an SQL filter TAG.
        _ if header.sub_version > 0 => parse(header.expression_type, "*"),
        _ => {
            let remark = format_args!("no heartbeat of group {group} has named topic {topic} yet");
            Err(Refusal::new(response::SUBSCRIPTION_NOT_EXIST, remark))
        }
    }
}

async fn fetch(context: &Context, read: &Read) -> Result<Batch, Refusal> {
    let result = match context.node.store().read_if_hot(&read.request()) {
        Some(result) => result,
        None => {
            let _turn = context.session.disk_reads.acquire().await;
            let read = read.clone();
            context.node.on_disk(move |store| store.read(&read.request())).await
        }
    };
    match result {
        // It expired during the read, so the queue's minimum has moved past it.
        Err(StoreError::BeforeStart { .. }) => Err(Refusal::Again),
        result => Ok(result?),
    }
}

/// Returns `false` if the pull should be answered without one.
async fn wait_for_message(
    context: &Context,
    read: &Read,
    deadline: Instant,
    master_changes: &mut watch::Receiver<Option<std::time::Instant>>,
) -> bool {
    if Instant::now() >= deadline {
        return false;
    }
    let journal = &context.node.journal;
    let arrival = journal.arrival(&read.topic, read.queue_id);
    if journal.store().queue_range(&read.topic, read.queue_id).end != read.from {
        return true;
    }
    tokio::select! {
        () = arrival => true,
        () = tokio::time::sleep_until(deadline) => false,
        // The client's next pull goes to wherever the master now is.
        _ = master_changes.changed() => false,
        () = context.session.closing.cancelled() => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// For a queue that holds 10..20.
    fn judge(from: u64, count: usize, next: u64, is_master: bool) -> (i32, u64) {
        let batch =
            Batch { range: QueueOffset(10)..QueueOffset(20), next: QueueOffset(next), count, records: Vec::new() };
        let (code, next) = verdict(&batch, QueueOffset(from), false, is_master);
        (code, next.0)
    }

    #[test]
    fn a_pull_is_told_what_it_found_and_where_to_go_on() {
        assert_eq!(judge(12, 3, 15, true), (response::SUCCESS, 15));
        assert_eq!(judge(12, 0, 20, true), (response::PULL_RETRY_IMMEDIATELY, 20));
        assert_eq!(judge(20, 0, 20, true), (response::PULL_NOT_FOUND, 20));
        assert_eq!(judge(3, 0, 3, true), (response::PULL_OFFSET_MOVED, 10));
    }

    #[test]
    fn only_a_master_moves_a_client_back() {
        assert_eq!(judge(25, 0, 25, true), (response::PULL_OFFSET_MOVED, 20));
        assert_eq!(judge(25, 0, 25, false), (response::PULL_NOT_FOUND, 25));
    }
}
