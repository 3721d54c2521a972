//! Pulls, held until a message arrives if the client allows it.

use std::ops::Range;
use std::time::Duration;

use gantry_protocol::body::MASTER_ID;
use gantry_protocol::code::response;
use gantry_protocol::{Command, Fields, Perm, PullHeader, QueueOffset};
use gantry_store::{Batch, ReadRequest, StoreError};
use tokio::sync::watch;
use tokio::time::Instant;

use super::{Context, groups, steering, subscriptions};
use crate::config::BrokerConfig;
use crate::consumers::filter::Filter;
use crate::consumers::rewind::Place;
use crate::node::{Node, now_ms};
use crate::refusal::{Answer, Refusal};
use crate::stats::meter::Amount;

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
    filter: Option<Filter>,
}

impl Read {
    fn request(&self) -> ReadRequest<'_> {
        let Self { ref topic, queue_id, from, max_count, max_bytes, ref filter } = *self;
        ReadRequest { topic, queue_id, from, max_count, max_bytes, filter: filter.as_ref().map(|filter| filter as _) }
    }
}

pub async fn pull(context: Context, request: Command) -> Answer {
    let (node, header) = (&*context.node, PullHeader::parse(&request.fields)?);
    let (live, mut master_changes) = (node.live(), node.master_changes.subscribe());
    let queue_id = readable_queue(node, &header)?;
    let group = groups::rights(node, header.consumer_group)?;
    if !group.consume_enable {
        return Err(Refusal::new(
            response::NO_PERMISSION,
            format_args!("group {} may not consume", header.consumer_group),
        ));
    }
    let filter = subscriptions::filter_for(&context, &header, group.consume_broadcast_enable).await?;
    groups::require(node, header.consumer_group).await?;
    let mut read = Read {
        topic: header.topic.to_owned(),
        queue_id,
        from: QueueOffset(u64::try_from(header.queue_offset).unwrap_or(0)),
        max_count: limit(Some(header.max_msg_nums), live.config.max_pull_messages),
        max_bytes: limit(header.max_msg_bytes, live.config.max_pull_bytes),
        filter,
    };
    let (asked, place) = (read.from, Place { topic: header.topic, queue_id, group: header.consumer_group });
    let redirect = || {
        let target = steering::moved_to(&context, &*node.term().ok()?, place, asked)?;
        Some(respond(response::PULL_OFFSET_MOVED, target, node.store().queue_range(header.topic, queue_id), MASTER_ID))
    };
    if let Some(response) = redirect() {
        return Ok(response);
    }
    if let Ok(term) = node.term() {
        steering::note_position(&context, &term, place, &header);
    }

    let mut batch = fetch(&context, &read).await?;
    let deadline = Instant::now() + hold_time(&live.config, &header);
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
        if let Some(response) = redirect() {
            return Ok(response);
        }
        waited = true;
        batch = fetch(&context, &read).await?;
    }
    let is_master = read.from > batch.range.end && node.has_last_word().await;
    let committed = || node.offset(header.topic, header.consumer_group, queue_id);
    let (code, next) = verdict(&batch, (header.queue_offset >= 0).then_some(read.from), is_master, committed);
    if code == response::PULL_NOT_FOUND && !is_master && batch.next > batch.range.end {
        // The client asks again at once, so a replica that is behind it must not answer at once.
        wait_for_message(&context, &Read { from: batch.range.end, ..read }, deadline, &mut master_changes).await;
    }
    if code != response::SUCCESS {
        batch = Batch { range: batch.range, next, ..Batch::default() };
    }
    let replica = steering::after_read(node, place, &group, &batch);
    let amount = Amount::of_request(batch.count, batch.records.len());
    node.stats.meters.lock().note_pull(header.topic, header.consumer_group, amount, now_ms());
    Ok(respond(code, next, batch.range, replica).with_body(batch.records))
}

/// Tells a client to ask again, from where it is.
pub fn nothing_yet(node: &Node, fields: &Fields<'_>) -> Command {
    let Ok(header) = PullHeader::parse(fields) else { return Command::response(response::INVALID_PARAMETER) };
    let range = node.store().queue_range(header.topic, u32::try_from(header.queue_id).unwrap_or(0));
    respond(response::PULL_NOT_FOUND, header.queue_offset, range, MASTER_ID)
}

fn respond(code: i32, next: impl ToString, range: Range<QueueOffset>, next_replica: u64) -> Command {
    Command::response(code)
        .with_field("nextBeginOffset", next)
        .with_field("minOffset", range.start)
        .with_field("maxOffset", range.end)
        .with_field("suggestWhichBrokerId", next_replica)
}

/// The response code, and where the client should go on. `from` is `None` for a negative offset.
fn verdict(
    batch: &Batch,
    from: Option<QueueOffset>,
    is_master: bool,
    committed: impl FnOnce() -> Option<QueueOffset>,
) -> (i32, QueueOffset) {
    let (min, max) = (batch.range.start, batch.range.end);
    // After an impossible offset, a group goes on from its own. An end of the queue would skip or repeat messages.
    let back_on_track =
        |otherwise| (response::PULL_OFFSET_MOVED, committed().map_or(otherwise, |at| at.clamp(min, max)));
    let Some(from) = from else { return back_on_track(min) };
    if from < min {
        // Expiry is in the log, so every replica may speak for the minimum.
        back_on_track(min)
    } else if from > max && is_master {
        back_on_track(max)
    } else if batch.count > 0 {
        (response::SUCCESS, batch.next)
    } else if batch.next > from {
        (response::PULL_RETRY_IMMEDIATELY, batch.next)
    } else {
        (response::PULL_NOT_FOUND, from)
    }
}

fn readable_queue(node: &Node, header: &PullHeader<'_>) -> Result<u32, Refusal> {
    let (live, catalog) = (node.live(), node.store().machine());
    let (name, wanted) = (header.topic, header.queue_id);
    let topic = live.topic(&catalog, name).ok_or_else(|| Refusal::no_topic(name))?;
    if !(topic.perm & live.permission()).contains(Perm::READ) {
        return Err(Refusal::new(response::NO_PERMISSION, format_args!("topic {name} is not readable on this broker")));
    }
    if catalog.forbidden.get(header.consumer_group).is_some_and(|topics| topics.contains(name)) {
        return Err(Refusal::new(
            response::NO_PERMISSION,
            format_args!("group {} is forbidden to read topic {name}", header.consumer_group),
        ));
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

fn hold_time(config: &BrokerConfig, header: &PullHeader<'_>) -> Duration {
    let limit = if config.long_polling { MAX_HOLD } else { config.short_polling_time };
    Duration::from_millis(header.suspend_timeout_millis.unwrap_or(0)).min(limit)
}

async fn fetch(context: &Context, read: &Read) -> Result<Batch, Refusal> {
    let hot = context.node.store().read_if_hot(&read.request());
    let result = match hot {
        Some(result) => result,
        None => {
            let (stats, began, read) = (&context.node.stats, Instant::now(), read.clone());
            let _waiting = stats.pulls.enter(1);
            let _turn = context.session.disk_reads.acquire().await;
            let result = context.node.on_disk(move |store| store.read(&read.request())).await;
            let longest_ms = &mut stats.meters.lock().longest_read_ms;
            *longest_ms = (began.elapsed().as_millis() as u64).max(*longest_ms);
            result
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
            Batch { range: QueueOffset(10)..QueueOffset(20), next: QueueOffset(next), count, ..Batch::default() };
        let (code, next) = verdict(&batch, Some(QueueOffset(from)), is_master, || None);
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
    fn an_impossible_offset_sends_a_group_back_to_its_own() {
        let batch = Batch { range: QueueOffset(10)..QueueOffset(20), ..Batch::default() };
        for from in [None, Some(QueueOffset(3)), Some(QueueOffset(u64::MAX))] {
            assert_eq!(
                verdict(&batch, from, true, || Some(QueueOffset(15))),
                (response::PULL_OFFSET_MOVED, QueueOffset(15))
            );
        }
    }

    #[test]
    fn only_a_master_moves_a_client_back() {
        assert_eq!(judge(25, 0, 25, true), (response::PULL_OFFSET_MOVED, 20));
        assert_eq!(judge(25, 0, 25, false), (response::PULL_NOT_FOUND, 25));
    }
}
