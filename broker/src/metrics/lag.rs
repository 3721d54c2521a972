//! How far each group is behind in each topic.

use std::fmt;
use std::ops::Bound::{Excluded, Included, Unbounded};

use gantry_daemon::metrics::{Labels, OTHER, Page};
use gantry_protocol::QueueOffset;
use gantry_protocol::name::RETRY_PREFIX;

use super::worst::Worst;
use super::{flag, is_system};
use crate::catalog::Catalog;
use crate::consumers::broadcast::real_group;
use crate::consumers::rewind::Place;
use crate::node::{Node, now_ms};

/// A group's place in one queue. Each offset is at least the one before.
struct Position {
    queue_id: u32,
    committed: QueueOffset,
    pulled: QueueOffset,
    end: QueueOffset,
    in_flight: u64,
}

#[derive(Default)]
struct Row {
    topic: String,
    group: String,
    in_flight: u64,
    ready: u64,
}

impl Row {
    fn lag(&self) -> u64 {
        self.in_flight + self.ready
    }

    fn labels(&self) -> Labels<'_, 4> {
        let Self { topic, group, .. } = self;
        let is_retry = flag(topic.starts_with(RETRY_PREFIX));
        [("topic", topic), ("consumer_group", group), ("is_retry", is_retry), ("is_system", is_system(topic, group))]
    }
}

pub fn write(page: &mut Page<'_>, node: &Node) -> fmt::Result {
    let (named, other) = survey(node);
    let each = |pick: fn(&Row) -> u64| named.iter().chain(&other).map(move |row| (row.labels(), pick(row)));
    page.gauges("rocketmq_consumer_lag_messages", "Messages after the group's offsets", each(Row::lag))?;
    page.gauges("rocketmq_consumer_inflight_messages", "Those of them that it has pulled", each(|row| row.in_flight))?;
    page.gauges("rocketmq_consumer_ready_messages", "Those of them that it has not pulled", each(|row| row.ready))?;

    let ages: Vec<_> = named.iter().map(|row| ages_ms(node, row)).collect();
    let each = |which: usize| named.iter().zip(&ages).map(move |(row, ages)| (row.labels(), ages[which]));
    page.gauges("rocketmq_consumer_lag_latency_milliseconds", "The age of the oldest unconsumed message", each(0))?;
    page.gauges("rocketmq_consumer_queueing_latency_milliseconds", "The age of the oldest unpulled message", each(1))
}

/// The rows with the largest lag, and the sum of the rest if there are more. Each row takes its locks anew.
fn survey(node: &Node) -> (Vec<Row>, Option<Row>) {
    let (mut worst, mut other, mut last) = (Worst::new(node.config.max_series), None, Default::default());
    loop {
        let next = reader_after(&node.store().machine(), &last);
        let Some(next) = next else { return (worst.into_rows(), other) };
        last = next;
        if let Some(left_out) = row(node, &last.0, &last.1).and_then(|row| worst.offer(row.lag(), row)) {
            let sum = other.get_or_insert_with(|| Row { topic: OTHER.into(), group: OTHER.into(), ..Row::default() });
            sum.in_flight += left_out.in_flight;
            sum.ready += left_out.ready;
        }
    }
}

/// The next topic, and name under which it has offsets.
fn reader_after(catalog: &Catalog, (last_topic, last_name): &(String, String)) -> Option<(String, String)> {
    catalog.offsets.range::<String, _>((Included(last_topic), Unbounded)).find_map(|(topic, names)| {
        let from = if topic == last_topic { Excluded(last_name) } else { Unbounded };
        names.range::<String, _>((from, Unbounded)).next().map(|(name, _)| (topic.clone(), name.clone()))
    })
}

fn row(node: &Node, topic: &str, name: &str) -> Option<Row> {
    let group = real_group(name);
    {
        let catalog = node.store().machine();
        let has_row_already = group != name && catalog.offsets.get(topic)?.contains_key(group);
        if has_row_already || !catalog.groups.contains_key(group) {
            return None;
        }
    }
    let positions = positions(node, topic, group)?;
    // Every push consumer reads a retry topic, and most of those are never used.
    (!positions.is_empty() || !topic.starts_with(RETRY_PREFIX)).then(|| Row {
        topic: topic.to_owned(),
        group: group.to_owned(),
        in_flight: positions.iter().map(|at| at.in_flight).sum(),
        ready: positions.iter().map(|at| at.end.since(at.pulled)).sum(),
    })
}

/// In each readable queue that has had a message. A group without an offset has the whole queue before it.
fn positions(node: &Node, topic: &str, group: &str) -> Option<Vec<Position>> {
    let (term, names) = (node.term().ok()?, node.progress_names(group));
    let readable = node.live().topic(&node.store().machine(), topic)?.read_queue_nums;
    let queues = node.store().queue_ranges(topic).into_iter().filter(|&(queue_id, _)| queue_id < readable);
    let positions = queues.map(|(queue_id, range)| {
        let committed = names.iter().find_map(|name| node.offset(topic, name, queue_id));
        let committed = committed.unwrap_or_default().max(range.start).min(range.end);
        let popped =
            node.store().machine().flights.get(Place { topic, queue_id, group }).map(|it| (it.next(), it.len()));
        let pulled = popped.map(|(next, _)| next).or_else(|| term.offsets.lock().pulled(topic, group, queue_id));
        let pulled = pulled.unwrap_or_default().clamp(committed, range.end);
        let in_flight = pulled.since(committed).min(popped.map_or(u64::MAX, |(_, count)| count as u64));
        Position { queue_id, committed, pulled, end: range.end, in_flight }
    });
    Some(positions.collect())
}

/// Of the oldest message that is not consumed, and of the oldest that is not pulled. It may wait for the disk.
fn ages_ms(node: &Node, row: &Row) -> [i64; 2] {
    let (mut oldest, now_ms) = ([0, 0], now_ms());
    for at in (row.lag() > 0).then(|| positions(node, &row.topic, &row.group)).flatten().unwrap_or_default() {
        // A queue that cannot be read is reported by the pulls that fail on it.
        let stored_ms = |offset| node.store().stored_ms(&row.topic, at.queue_id, offset).ok().flatten();
        let age_ms = |offset| stored_ms(offset).map_or(0, |stored_ms| now_ms - stored_ms);
        let unconsumed = age_ms(at.committed);
        let unpulled = if at.pulled == at.committed { unconsumed } else { age_ms(at.pulled) };
        oldest = [oldest[0].max(unconsumed), oldest[1].max(unpulled)];
    }
    oldest
}
