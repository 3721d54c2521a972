//! This replica's disk, and what the set keeps on it.

use std::fmt;

use gantry_daemon::metrics::{Labels, Page};

use crate::node::{Node, now_ms};
use crate::term::Term;

/// Apache puts these on whatever its store reports.
pub const ON_DISK: Labels<'static, 2> = [("storage_type", "local"), ("storage_medium", "disk")];

pub fn write(page: &mut Page<'_>, node: &Node) -> fmt::Result {
    let (store, extent) = (node.store(), node.store().extent());
    let (unsynced, uncommitted) = (extent.end.since(extent.synced), extent.end.since(extent.committed));
    page.gauges("rocketmq_storage_flush_behind_bytes", "Log that is not synced yet", [(ON_DISK, unsynced)])?;
    page.gauges("rocketmq_storage_dispatch_behind_bytes", "Log that is not committed yet", [(ON_DISK, uncommitted)])?;
    page.gauge("gantry_log_size_bytes", "The log that retention has left", extent.end.since(extent.start))?;
    page.histogram("gantry_fsync_duration_seconds", "Syncs of the log", &node.journal.sync_seconds())?;
    if let Ok(stored_ms) = store.earliest_stored_ms() {
        let age = [(ON_DISK, stored_ms.map_or(0, |stored_ms| (now_ms() - stored_ms).max(0)))];
        page.gauges("rocketmq_storage_message_reserve_time_milliseconds", "The age of the oldest message", age)?;
    }
    if let Ok(space) = store.space() {
        let (used, headroom) = (space.total.saturating_sub(space.free), store.headroom(space));
        page.gauges("rocketmq_storage_size_bytes", "What is used of the store's volume", [(ON_DISK, used)])?;
        page.gauge("gantry_disk_capacity_bytes", "The size of the store's volume", space.total)?;
        page.gauge("gantry_disk_headroom_bytes", "What can be written before sends are refused", headroom)?;
    }
    Ok(())
}

pub fn write_contents(page: &mut Page<'_>, node: &Node, term: &Term) -> fmt::Result {
    let (live, catalog) = (node.live(), node.store().machine());
    let built_in = live.built_in_topics.keys().filter(|name| !catalog.topics.contains_key(*name)).count();
    let (topics, groups) = (catalog.topics.len() + built_in, catalog.groups.len());
    drop(catalog);
    page.gauge("rocketmq_topic_number", "Topics", topics)?;
    page.gauge("rocketmq_consumer_group_number", "Consumer groups", groups)?;
    page.gauge("rocketmq_broker_permission", "brokerPermission: 2 is write, 4 read, 6 both", live.config.permission)?;
    page.gauge("rocketmq_half_messages", "Open transactions", term.transactions.open_count())?;
    page.gauges("rocketmq_timing_messages", "Delayed messages that wait", [(ON_DISK, term.timers.pending())])?;
    let late = [(ON_DISK, term.timers.late_ms(now_ms()))];
    page.gauges("rocketmq_timer_dequeue_latency_milliseconds", "How overdue the next delayed message is", late)
}
