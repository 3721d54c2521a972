//! How far groups have got, as tools ask it.

use std::collections::{BTreeMap, BTreeSet};

use gantry_protocol::body::{ConsumeStats, MessageQueue, QueueProgress};
use gantry_protocol::{Command, QueueOffset, fastjson};
use gantry_store::{Store, StoreError};
use serde_json::json;

use super::{Context, json, with_body};
use crate::catalog::{ByName, Catalog, Offsets, merge_offsets, select_offsets};
use crate::consumers::broadcast::real_group;
use crate::consumers::rewind::Place;
use crate::node::{Node, now_ms};
use crate::refusal::{Answer, Refusal};

pub async fn consume_stats(Context { node, .. }: Context, request: Command) -> Answer {
    let group: &str = request.fields.required("consumerGroup")?;
    let named = ["topicList", "topic"]
        .into_iter()
        .find_map(|field| request.fields.get(field).filter(|names| !names.trim().is_empty()));
    let topics = named.map_or_else(|| topics_of(&node, group), |names| names.split(';').map(str::to_owned).collect());
    with_body(stats(&node, group, topics).await?.encode())
}

/// Every group's stats, a topic at a time.
pub async fn all_consume_stats(Context { node, .. }: Context, request: Command) -> Answer {
    let only_ordered = request.fields.optional("isOrder")? == Some(true);
    let mut groups = BTreeMap::<String, BTreeSet<String>>::new();
    for (topic, names) in known_offsets(&node, |_, _| true) {
        let catalog = node.store().machine();
        if catalog.topics.get(&topic).is_some_and(|topic| topic.config.order || !only_ordered) {
            for group in names.keys().map(|name| real_group(name)).filter(|group| catalog.groups.contains_key(*group)) {
                groups.entry(group.to_owned()).or_default().insert(topic.clone());
            }
        }
    }
    let (mut lists, mut lag, mut in_flight) = (Vec::new(), 0, 0);
    for (group, topics) in groups {
        let mut list = Vec::new();
        for topic in topics {
            let stats = stats(&node, &group, [topic].into()).await?;
            lag += stats.offset_table.values().map(|row| row.broker_offset.since(row.consumer_offset)).sum::<u64>();
            in_flight += stats.offset_table.values().map(|row| row.pull_offset.since(row.consumer_offset)).sum::<u64>();
            list.push(stats.encode());
        }
        lists.push(fastjson::object([(group.as_str(), fastjson::array(list))]));
    }
    with_body(fastjson::object([
        ("brokerAddr", fastjson::to_vec(&node.config.client_address())),
        ("consumeStatsList", fastjson::array(lists)),
        ("totalDiff", fastjson::to_vec(&lag)),
        ("totalInflightDiff", fastjson::to_vec(&in_flight)),
    ]))
}

pub async fn time_spans(Context { node, .. }: Context, request: Command) -> Answer {
    let (topic, group): (&str, &str) = (request.fields.required("topic")?, request.fields.required("group")?);
    node.with_topic(topic, |_| ())?;
    let rows = stats(&node, group, [topic.to_owned()].into()).await?.offset_table;
    let spans = node.on_disk(move |store| {
        let span = |(queue, row): (MessageQueue, QueueProgress)| {
            let range = store.queue_range(&queue.topic, queue.queue_id);
            let stored_ms = |at| store.stored_ms(&queue.topic, queue.queue_id, at);
            let first_ms = stored_ms(range.start)?.unwrap_or(-1);
            let oldest = row.pop_offset.unwrap_or(row.consumer_offset).max(range.start);
            Ok(json!({
                "minTimeStamp": first_ms,
                "maxTimeStamp": last_before(store, &queue, range.end)?.unwrap_or(-1),
                "consumeTimeStamp": last_before(store, &queue, row.consumer_offset)?.unwrap_or(first_ms),
                "delayTime": stored_ms(oldest)?.map_or(0, |next_ms| now_ms() - next_ms),
                "messageQueue": queue,
            }))
        };
        rows.into_iter().map(span).collect::<Result<Vec<_>, StoreError>>()
    });
    json(&json!({"consumeTimeSpanSet": spans.await?}))
}

pub fn groups_of_topic(node: &Node, request: &Command) -> Answer {
    let topic: &str = request.fields.required("topic")?;
    let mut groups = node.roster.lock().subscribers(topic);
    groups.extend(offsets_in_topic(node, topic).keys().map(|name| real_group(name).to_owned()));
    json(&json!({"groupList": groups}))
}

pub fn topics_of_group(node: &Node, request: &Command) -> Answer {
    let topics = topics_of(node, request.fields.required("group")?);
    json(&json!({"topicList": topics, "brokerAddr": node.config.client_address()}))
}

/// The lowest offset of any group in each queue, or the highest number where `compareGroup` is behind even that.
pub fn correction(node: &Node, request: &Command) -> Answer {
    let fields = &request.fields;
    let (topic, compared): (&str, &str) = (fields.required("topic")?, fields.required("compareGroup")?);
    let ignored: BTreeSet<_> = fields.get("filterGroups").unwrap_or_default().split(',').collect();
    let groups = offsets_in_topic(node, topic);
    let mut lowest = BTreeMap::new();
    for (&queue_id, &offset) in
        groups.iter().filter(|(group, _)| !ignored.contains(real_group(group))).flat_map(|(_, queues)| queues)
    {
        if offset >= node.store().queue_range(topic, queue_id).start {
            lowest.entry(queue_id).and_modify(|lowest| *lowest = offset.min(*lowest)).or_insert(offset);
        }
    }
    for (queue_id, offset) in groups.get(compared).into_iter().flatten() {
        if let Some(lowest) = lowest.get_mut(queue_id).filter(|lowest| **lowest > *offset) {
            *lowest = QueueOffset(i64::MAX as u64);
        }
    }
    with_body(fastjson::object([("correctionOffsets", fastjson::to_vec(&lowest))]))
}

pub fn topics_of(node: &Node, group: &str) -> BTreeSet<String> {
    known_offsets(node, |_, reader| reader == group).into_keys().collect()
}

fn offsets_in_topic(node: &Node, topic: &str) -> ByName<BTreeMap<u32, QueueOffset>> {
    known_offsets(node, |name, _| name == topic).remove(topic).unwrap_or_default()
}

/// Also those that the log does not have yet, because their commits have been answered.
fn known_offsets(node: &Node, is_wanted: impl Fn(&str, &str) -> bool) -> Offsets {
    let mut offsets = select_offsets(&node.store().machine().offsets, &is_wanted);
    if let Ok(term) = node.term() {
        merge_offsets(&mut offsets, select_offsets(term.offsets.lock().latest(), &is_wanted));
    }
    offsets
}

/// Topics that do not exist are left out.
async fn stats(node: &Node, group: &str, topics: BTreeSet<String>) -> Result<ConsumeStats, Refusal> {
    let (mut stats, term, names) = (ConsumeStats::default(), node.term().ok(), node.progress_names(group));
    for topic in topics {
        let queues = node.live().topic(&node.store().machine(), &topic).map_or(0, |config| config.read_queue_nums);
        for queue_id in 0..queues {
            let consumer_offset = names.iter().find_map(|name| node.offset(&topic, name, queue_id)).unwrap_or_default();
            let pulled = term.as_ref().and_then(|term| term.offsets.lock().pulled(&topic, group, queue_id));
            // Tools count by subtracting, so one old message in flight must not pass for all that came after it.
            let at = Place { topic: &topic, queue_id, group };
            let popped = node.store().machine().flights.get(at).map(|it| (it.reached(), it.next(), Some(it.floor())));
            let (consumer_offset, pulled, pop_offset) =
                popped.unwrap_or((consumer_offset, pulled.unwrap_or_default(), None));
            let row = QueueProgress {
                broker_offset: node.store().queue_range(&topic, queue_id).end,
                consumer_offset,
                pull_offset: consumer_offset.max(pulled),
                last_timestamp: 0,
                pop_offset,
            };
            stats.offset_table.insert(node.message_queue(&topic, queue_id), row);
        }
        stats.consume_tps += node.stats.meters.lock().consume_rate(&topic, group, now_ms());
    }
    let dated = node.on_disk(move |store| {
        for (queue, row) in &mut stats.offset_table {
            row.last_timestamp = last_before(store, queue, row.consumer_offset)?.unwrap_or(0);
        }
        Ok(stats)
    });
    Ok(dated.await?)
}

/// When the message before `at` was stored.
fn last_before(store: &Store<Catalog>, queue: &MessageQueue, at: QueueOffset) -> Result<Option<i64>, StoreError> {
    at.0.checked_sub(1).map_or(Ok(None), |last| store.stored_ms(&queue.topic, queue.queue_id, QueueOffset(last)))
}
