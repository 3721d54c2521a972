//! Questions about a queue's offsets and times.

use std::ops::Range;

use gantry_protocol::body::{MessageQueue, TopicConfig, TopicOffset, TopicStats};
use gantry_protocol::{Command, QueueOffset};

use super::{Context, with_body};
use crate::node::{Node, now_ms};
use crate::refusal::{Answer, Refusal};
use crate::stats::meter::MINUTE_MS;

pub fn bound(node: &Node, request: &Command, pick: fn(Range<QueueOffset>) -> QueueOffset) -> Answer {
    let (topic, queue_id) = queue(request)?;
    Ok(Command::success().with_field("offset", pick(node.store().queue_range(&topic, queue_id))))
}

/// The first message stored at or after a time, or with `boundaryType` UPPER the last one at or before it.
pub async fn search(Context { node, .. }: Context, request: Command) -> Answer {
    let (topic, queue_id) = queue(&request)?;
    let time_ms: i64 = request.fields.required("timestamp")?;
    let upper = request.fields.get("boundaryType").is_some_and(|boundary| boundary.eq_ignore_ascii_case("upper"));
    let found = node.on_disk(move |store| {
        if !upper {
            return store.first_stored_from(&topic, queue_id, time_ms);
        }
        let after = store.first_stored_from(&topic, queue_id, time_ms.saturating_add(1))?;
        Ok(QueueOffset(after.0.saturating_sub(1)).max(store.queue_range(&topic, queue_id).start))
    });
    Ok(Command::success().with_field("offset", found.await?))
}

/// -1 for an empty queue.
pub async fn earliest_time(Context { node, .. }: Context, request: Command) -> Answer {
    let (topic, queue_id) = queue(&request)?;
    let time_ms =
        node.on_disk(move |store| store.stored_ms(&topic, queue_id, store.queue_range(&topic, queue_id).start));
    Ok(Command::success().with_field("timestamp", time_ms.await?.unwrap_or(-1)))
}

pub async fn topic_stats(Context { node, .. }: Context, request: Command) -> Answer {
    let topic = request.fields.required::<&str>("topic")?.to_owned();
    let queues = node.with_topic(&topic, TopicConfig::queues)?;
    let window = node.stats.meters.lock().topic_put.get(&topic).map(|meter| meter.window(MINUTE_MS, now_ms()));
    let broker_name = node.config.broker_name.clone();
    let stats = node.on_disk(move |store| {
        let mut stats =
            TopicStats { topic_put_tps: window.unwrap_or_default().rate(|it| it.messages), ..TopicStats::default() };
        for queue_id in 0..queues {
            let Range { start: min_offset, end: max_offset } = store.queue_range(&topic, queue_id);
            let last_ms = store.stored_ms(&topic, queue_id, QueueOffset(max_offset.0.saturating_sub(1)))?;
            let queue = MessageQueue { topic: topic.clone(), broker_name: broker_name.clone(), queue_id };
            stats
                .offset_table
                .insert(queue, TopicOffset { min_offset, max_offset, last_update_timestamp: last_ms.unwrap_or(0) });
        }
        Ok(stats)
    });
    with_body(stats.await?.encode())
}

fn queue(request: &Command) -> Result<(String, u32), Refusal> {
    Ok((request.fields.required::<&str>("topic")?.to_owned(), request.fields.required("queueId")?))
}
