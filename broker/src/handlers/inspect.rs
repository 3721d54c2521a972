//! A tool's look into a consume queue, and its requests to clean up now.

use gantry_protocol::code::request as code;
use gantry_protocol::{Command, QueueOffset, property};
use gantry_store::{Filter as _, StoreError};
use serde_json::json;

use super::{Context, json, subscriptions};
use crate::node::Node;
use crate::refusal::{Answer, Refusal};
use crate::topics;

const MAX_ENTRIES: u64 = 1024;

pub async fn consume_queue(Context { node, .. }: Context, request: Command) -> Answer {
    let fields = &request.fields;
    let (topic, queue_id) = (fields.required::<&str>("topic")?.to_owned(), fields.required("queueId")?);
    let (from, count): (QueueOffset, u64) = (fields.required("index")?, fields.required("count")?);
    if node.live().topic(&node.store().machine(), &topic).is_none_or(|config| queue_id >= config.queues()) {
        return Err(Refusal::failed(format_args!("topic {topic:.300?} has no queue {queue_id}")));
    }
    let group = fields.get("consumerGroup").unwrap_or_default();
    let subscription = node.roster.lock().newest_subscription(group, &topic);
    let filter = subscription
        .as_ref()
        .map(|it| subscriptions::compile(&node, &topic, group, &it.language, &it.expression))
        .transpose()?;
    let data = subscription.map(|subscription| subscription.data(&topic));
    let about_filter = match &data {
        Some(data) => Some(data.sub_string.clone()),
        None => (!group.is_empty()).then(|| format!("{group}@{topic} is not online")),
    };
    let read = node.on_disk(move |store| {
        let (range, pointers) = store.pointers(&topic, queue_id, from, count.min(MAX_ENTRIES))?;
        let entry = |pointer: &gantry_store::Pointer| {
            let stored = store.message(pointer.offset)?;
            let record = stored.record();
            Ok(json!({
                "physicOffset": pointer.offset,
                "physicSize": stored.size(),
                "tagsCode": property::text(record.properties, property::TAGS).map_or(0, gantry_protocol::body::java_hash),
                "bitMap": (pointer.mark.narrow > 0).then(|| format!("{:064b}", pointer.mark.wide)),
                "eval": filter.as_ref().is_some_and(|filter| filter.as_ref().is_none_or(|filter| filter.matches(&record))),
            }))
        };
        Ok((range, pointers.iter().map(entry).collect::<Result<Vec<_>, StoreError>>()?))
    });
    let (range, entries) = read.await?;
    json(&json!({
        "minQueueIndex": range.start,
        "maxQueueIndex": range.end,
        "queueData": entries,
        "subscriptionData": data,
        "filterData": about_filter,
    }))
}

/// Does now what the broker would do by itself within `cleanResourceInterval`.
pub async fn clean(Context { node, .. }: Context, request: Command) -> Answer {
    if request.code == code::DELETE_EXPIRED_COMMITLOG {
        node.expire().await?;
    }
    node.on_disk(|store| store.snapshot().and_then(|()| store.delete_expired_files())).await?;
    Ok(Command::success())
}

pub fn system_topics(node: &Node) -> Answer {
    let live = node.live();
    let names: std::collections::BTreeSet<_> =
        topics::RESERVED.into_iter().chain(live.built_in_topics.keys().map(String::as_str)).collect();
    json(&json!({"topicList": names}))
}
