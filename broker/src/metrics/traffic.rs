//! What this replica has served itself. What it relays is counted by the master.

use std::fmt;
use std::sync::atomic::Ordering;

use gantry_daemon::metrics::{Labels, Page};

use super::is_system;
use super::storage::ON_DISK;
use crate::node::Node;
use crate::stats::meter::Amount;
use crate::stats::{Counts, Series};

type Pick = fn(Amount) -> u64;

const MESSAGES: Pick = |amount| amount.messages;
const BYTES: Pick = |amount| amount.bytes;

pub fn write(page: &mut Page<'_>, node: &Node) -> fmt::Result {
    // Every send takes this lock, so the text is made from a copy.
    let meters = node.stats.meters.lock();
    let (counts, commit_seconds) = (meters.counts.clone(), meters.put_latencies.seconds.clone());
    let (refused, deleted) = (meters.refused_sends, meters.unconsumed_deleted);
    drop(meters);
    write_counts(page, &counts)?;
    page.histogram("gantry_commit_duration_seconds", "From reading a send to acknowledging it", &commit_seconds)?;
    page.counter("gantry_sends_refused", "Sends that were not stored", refused)?;
    page.counter("gantry_unconsumed_messages_deleted", "Messages that retention took from a group", deleted)?;
    let relayed = node.metrics.relayed_requests.load(Ordering::Relaxed);
    page.counter("gantry_relayed_requests", "Requests passed on to the master", relayed)?;

    let stats = &node.stats;
    let backlogs = [("send", &stats.sends), ("pull", &stats.pulls), ("query_message", &stats.queries)];
    let waiting = backlogs.map(|(name, backlog)| ([("processor", name)], backlog.requests()));
    page.gauges("rocketmq_processor_watermark", "Requests that wait for the disk or a slave", waiting)?;
    let waits = backlogs.map(|(name, backlog)| ([("processor", name)], backlog.longest_wait_ms() as f64 / 1000.0));
    page.gauges("gantry_processor_wait_seconds", "How long the oldest of them has waited", waits)
}

fn write_counts(page: &mut Page<'_>, counts: &Counts) -> fmt::Result {
    page.counters("rocketmq_messages_in", "Messages stored", by_type(&counts.sent, MESSAGES))?;
    page.counters("rocketmq_throughput_in", "Their bytes", by_type(&counts.sent, BYTES))?;
    page.histogram("rocketmq_message_size", "Their sizes in bytes", &counts.sizes)?;
    page.counters("rocketmq_messages_out", "Messages pulled", by_group(&counts.pulled, MESSAGES))?;
    page.counters("rocketmq_throughput_out", "Their bytes", by_group(&counts.pulled, BYTES))?;
    page.counters("gantry_retried_messages", "Messages sent back for a retry", by_group(&counts.retried, MESSAGES))?;
    page.counters("rocketmq_send_to_dlq_messages", "Dead letters", by_group(&counts.dead_letters, MESSAGES))?;
    page.counters("rocketmq_commit_messages", "Transactions committed", by_topic(&counts.commits))?;
    page.counters("rocketmq_rollback_messages", "Transactions rolled back", by_topic(&counts.rollbacks))?;
    page.counter("gantry_transactions_abandoned", "Transactions never decided", counts.abandoned_transactions)?;
    page.counters("rocketmq_timer_enqueue", "Messages delayed, with retries", [(ON_DISK, counts.timers_set)])?;
    page.counters("rocketmq_timer_dequeue", "Delayed messages delivered", [(ON_DISK, counts.timers_delivered)])
}

fn by_type(series: &Series, pick: Pick) -> impl Iterator<Item = (Labels<'_, 3>, u64)> {
    series.iter().map(move |(topic, kind, total)| {
        ([("topic", topic), ("message_type", kind), ("is_system", is_system(topic, ""))], pick(total))
    })
}

fn by_group(series: &Series, pick: Pick) -> impl Iterator<Item = (Labels<'_, 3>, u64)> {
    series.iter().map(move |(topic, group, total)| {
        ([("topic", topic), ("consumer_group", group), ("is_system", is_system(topic, group))], pick(total))
    })
}

fn by_topic(series: &Series) -> impl Iterator<Item = (Labels<'_, 1>, u64)> {
    series.iter().map(|(topic, _, total)| ([("topic", topic)], total.messages))
}
