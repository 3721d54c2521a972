//! Apache copies a popped message that was not acknowledged into a retry topic, and Gantry delivers the message itself
//! again. So for each copy that is still to be consumed, its group goes back to the original.

use std::collections::HashMap;

use gantry_broker::offline::Offsets;
use gantry_protocol::name::RETRY_PREFIX;
use gantry_protocol::record::Record;
use gantry_protocol::{LogOffset, QueueOffset, property};

use crate::apache::Source;
use crate::apache::pops::Pops;
use crate::error::Result;
use crate::report::Report;

/// The topic, unique key and birth of a message.
type Original = (String, String, i64);

/// Moves what `offsets` and `pops` say of the retry topics into `pops` of the real ones. The log is sound up to `end`.
pub fn trace(
    source: &Source,
    end: LogOffset,
    offsets: &mut Offsets,
    pops: &mut Pops,
    report: &mut Report,
) -> Result<()> {
    let (mut wanted, mut buffer) = (HashMap::<Original, Vec<String>>::new(), Vec::new());
    for ((retry_topic, group, queue_id), first) in take_retries(offsets, pops).0 {
        let Some((topic, queue)) = real_topic(&retry_topic, &group).zip(source.queues.get(&retry_topic, queue_id))
        else {
            continue;
        };
        for at in first.max(queue.range.start).0..queue.range.end.0 {
            let pointer = queue.pointer(QueueOffset(at))?;
            if pointer.offset < end {
                let copy = source.log.entry_at(pointer.offset, pointer.size as usize, &mut buffer)?.record;
                wanted.entry(original(topic, &copy)).or_default().push(group.clone());
            }
        }
    }
    if wanted.is_empty() {
        return Ok(());
    }
    source.log.scan(|entry| {
        let record = &entry.record;
        for group in wanted.remove(&original(record.topic, record)).into_iter().flatten() {
            pops.hold((record.topic.to_owned(), group, record.queue_id), record.placement.queue_offset);
        }
        Ok(())
    })?;
    let mut lost =
        Vec::from_iter(wanted.iter().flat_map(|((topic, key, _), groups)| {
            groups.iter().map(move |group| format!("{key} of {topic} for {group}"))
        }));
    lost.sort();
    report.leave_named("retries of popped messages that have left the log", lost);
    Ok(())
}

/// An offset that stayed in a retry topic would be a lag for ever, and hold up retention.
fn take_retries(offsets: &mut Offsets, pops: &mut Pops) -> Pops {
    let is_retry = |topic: &str, group: &str| real_topic(topic, group).is_some();
    let mut retries = Pops(pops.0.extract_if(.., |(topic, group, _), _| is_retry(topic, group)).collect());
    for (topic, groups) in offsets {
        for (group, queues) in groups.extract_if(.., |group, _| is_retry(topic, group)) {
            queues.into_iter().for_each(|(id, offset)| retries.hold((topic.clone(), group.clone(), id), offset));
        }
    }
    retries
}

/// The separator depends on Apache's `enableRetryTopicV2`.
fn real_topic<'a>(retry_topic: &'a str, group: &str) -> Option<&'a str> {
    retry_topic.strip_prefix(RETRY_PREFIX)?.strip_prefix(group)?.strip_prefix(['_', '+'])
}

fn original(topic: &str, record: &Record<'_>) -> Original {
    let key = property::text(record.properties, property::UNIQUE_KEY).unwrap_or_default();
    (topic.to_owned(), key.to_owned(), record.born_ms)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_groups_own_pop_retries_are_taken_from_their_earliest_place() {
        let at = |topic: &str, group: &str| (topic.into(), [(group.into(), [(0, QueueOffset(7))].into())].into());
        let mut offsets = [at("%RETRY%a_t", "a"), at("%RETRY%a+u", "a"), at("%RETRY%a_b", "a_b"), at("t", "a")].into();
        let place = |topic: &str, first| ((topic.to_owned(), "a".to_owned(), 0), QueueOffset(first));
        let mut pops = Pops([place("%RETRY%a_t", 4), place("t", 1)].into());
        assert_eq!(take_retries(&mut offsets, &mut pops).0, [place("%RETRY%a_t", 4), place("%RETRY%a+u", 7)].into());
        assert_eq!(pops.0, [place("t", 1)].into());
        offsets.retain(|_, groups| !groups.is_empty());
        assert_eq!(offsets, [at("%RETRY%a_b", "a_b"), at("t", "a")].into());
    }
}
