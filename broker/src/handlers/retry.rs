//! Messages that a consumer has failed on: they go to its group's retry topic after a delay, or to its dead letters.

use gantry_protocol::body::{SubscriptionGroupConfig, TopicConfig};
use gantry_protocol::record::{self, NewMessage, Record};
use gantry_protocol::{Command, Language, name, property};

use super::{Context, groups, query, topics};
use crate::access::Permit;
use crate::held::{self, Detour};
use crate::node::{Node, now_ms};
use crate::refusal::{Answer, Refusal};

/// Without a level from the consumer, the first retry gets this one and each later retry the next.
const FIRST_LEVEL: i64 = 3;

pub async fn send_back(Context { node, .. }: Context, request: Command, permit: Permit) -> Answer {
    match retry(&node, &request, &permit).await {
        Ok(()) => Ok(Command::success()),
        // Go 2.1.2 takes any response for success and drops the message. After a timeout it retries by itself.
        Err(refusal) if request.language == Language::GO && !(refusal == Refusal::NotMaster && node.is_elected()) => {
            tracing::debug!(?refusal, "a Go consumer's send-back has failed");
            Err(Refusal::Silence)
        }
        Err(refusal) => Err(refusal),
    }
}

async fn retry(node: &Node, request: &Command, permit: &Permit) -> Result<(), Refusal> {
    let fields = &request.fields;
    let (group, level): (&str, i32) = (fields.required("group")?, fields.required("delayLevel")?);
    let (offset, asked_most) = (query::quoted_offset(request, "offset")?, fields.optional("maxReconsumeTimes")?);
    let term = node.term()?;
    let stored = query::delivered_message(node, offset, permit).await?;
    groups::require(node, group).await?;
    let config = node.store().machine().groups.get(group).map(|group| group.config.clone());
    let config = config.unwrap_or_default();
    let SubscriptionGroupConfig { retry_queue_nums, retry_max_times, .. } = config;
    if retry_queue_nums == 0 {
        return Ok(());
    }

    let failed = stored.record();
    let next_level = next_level(failed.reconsume_times, groups::most_retries(asked_most, retry_max_times), level);
    let (topic, queue_id) = match next_level {
        Some(_) => ensure_topic(node, TopicConfig::new(name::retry_topic(group), retry_queue_nums)).await?,
        None => ensure_topic(node, TopicConfig::new(name::dead_letter_topic(group), 1)).await?,
    };
    let again = NewMessage {
        topic: &topic,
        queue_id,
        store_host: node.store_host,
        reconsume_times: failed.reconsume_times.saturating_add(1),
        properties: &with_origin(&failed),
        ..failed.as_new()
    };
    let (live, now_ms, own_delays) = (node.live(), now_ms(), config.retry_delays_ms());
    let own_delay = own_delays.get(failed.reconsume_times.max(0) as usize).or(own_delays.last()).filter(|_| level == 0);
    let detour = next_level.map(|level| match own_delay {
        Some(&delay_ms) => {
            let delay_ms = delay_ms.min(live.config.timer_max_delay.as_millis() as u64);
            Detour::until(&again, now_ms + delay_ms as i64, now_ms)
        }
        None => Detour::by_level(&again, level, &live.config, now_ms),
    });
    let again = detour.as_ref().map_or(again, |detour| detour.applied_to(&again));
    held::check_size(again.properties_len())?;
    term.committed(term.append_message(again)?).await?;
    node.stats.meters.lock().note_send_back(first_topic(&failed), group, next_level.is_none(), stored.size(), now_ms);
    Ok(())
}

/// The properties of a failed message's copy, which tell where it first was.
pub fn with_origin(failed: &Record<'_>) -> Vec<u8> {
    let own_id = record::offset_id(failed.store_host, failed.placement.log_offset);
    let first_id = property::text(failed.properties, property::ORIGIN_MESSAGE_ID).unwrap_or(&own_id);
    let edits = [
        (property::RETRY_TOPIC, Some(first_topic(failed))),
        (property::ORIGIN_MESSAGE_ID, Some(first_id)),
        (property::DELAY_LEVEL, None),
    ];
    property::edited(failed.properties, &edits)
}

fn first_topic<'a>(failed: &Record<'a>) -> &'a str {
    property::text(failed.properties, property::RETRY_TOPIC).unwrap_or(failed.topic)
}

/// `None` makes the message a dead letter.
fn next_level(retries: i32, most: i32, asked: i32) -> Option<i64> {
    (retries < most && asked >= 0).then(|| if asked == 0 { FIRST_LEVEL + i64::from(retries) } else { asked.into() })
}

/// Returns the topic's name and one of its queues.
async fn ensure_topic(node: &Node, wanted: TopicConfig) -> Result<(String, u32), Refusal> {
    let name = wanted.topic_name.clone();
    let known = node.store().machine().topics.get(&name).map(|topic| topic.config.write_queue_nums);
    let queues = known.unwrap_or(wanted.write_queue_nums);
    if known.is_none() {
        topics::create(node, wanted).await?;
    }
    Ok((name, fastrand::u32(..queues.max(1))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retries_back_off_unless_the_consumer_says_how_and_end_at_the_limit() {
        assert_eq!([0, 1, 15, 16].map(|retries| next_level(retries, 16, 0)), [Some(3), Some(4), Some(18), None]);
        assert_eq!([1, -1].map(|asked| next_level(5, 16, asked)), [Some(1), None]);
    }
}
