//! Messages that have become visible after their last delivery.

use gantry_protocol::name;
use gantry_protocol::record::{MAX_PROPERTIES_BYTES, NewMessage, Record};

use super::haul::{Haul, Snag, Source};
use super::round::{Outcome, Survey};
use crate::handlers::retry;
use crate::node::{Node, now_ms};
use crate::pop::{Offer, Step};
use crate::refusal::Refusal;
use crate::term::Term;

/// How long they stay invisible when they cannot be stored, such as on a full disk.
const PAUSE_MS: u64 = 30_000;

/// Moves some that have had their `retries` to the dead letters, in one entry with their end. `None` if there are none.
pub fn bury(
    node: &Node,
    term: &Term,
    survey: &Survey<'_>,
    retries: u32,
    source: Source,
) -> Result<Option<Outcome>, Refusal> {
    let (order, group) = (survey.order, &survey.order.group);
    let found = survey.prospects.iter().find_map(|prospect| {
        let Offer::Again(due) = &prospect.offer else { return None };
        let spent: Vec<_> = due.iter().filter(|(_, delivery)| delivery.count > retries).copied().collect();
        (!spent.is_empty()).then_some((prospect, spent))
    });
    let Some((prospect, spent)) = found else { return Ok(None) };
    let topic = name::dead_letter_topic(group);
    let queues = node.store().machine().topics.get(&topic).map(|topic| topic.config.write_queue_nums.max(1));
    if queues.is_none() && !order.has_asked_for_topic {
        return Ok(Some(Outcome::NeedsDeadLetterTopic));
    }
    let mut haul = Haul::new(term.store(), order, source);
    let read = match haul.add_known(prospect.queue_id, &spent, 0) {
        Ok(offsets) if offsets.is_empty() => return Ok(Some(Outcome::Moved)),
        Ok(offsets) => Ok(offsets),
        Err(Snag::NeedsDisk) => return Ok(Some(Outcome::NeedsDisk)),
        Err(Snag::Failed(error)) => Err(Refusal::from(error)),
    };
    let records = Record::read_all(&haul.records).map_err(Refusal::failed)?;
    let properties: Vec<_> = records.iter().map(retry::with_origin).collect();
    let queue_id = fastrand::u32(..queues.unwrap_or(1));
    let letters = records.iter().zip(&properties).map(|(record, properties)| NewMessage {
        topic: &topic,
        queue_id,
        store_host: node.store_host,
        properties: if properties.len() <= MAX_PROPERTIES_BYTES { properties } else { record.properties },
        ..record.as_new()
    });
    let letters: Vec<_> = letters.collect();

    let Some(mut view) = survey.confirm(term, [prospect]) else { return Ok(Some(Outcome::Moved)) };
    let stored = queues
        .ok_or_else(|| Refusal::no_topic(&topic))
        .and(read)
        .and_then(|offsets| view.record(order.entry(vec![(prospect.queue_id, Step::Settle(offsets))]), &letters));
    if let Err(refusal) = stored {
        let offsets = spent.iter().map(|&(offset, _)| offset).collect();
        let pause = Step::Hide { offsets, stamp_ms: survey.stamp_ms(), invisible_ms: PAUSE_MS };
        view.record(order.entry(vec![(prospect.queue_id, pause)]), &[])?;
        tracing::warn!(topic = order.topic, group, ?refusal, "cannot store dead letters yet");
    } else {
        drop(view);
        let mut meters = node.stats.meters.lock();
        letters.iter().for_each(|it| meters.note_send_back(&order.topic, group, true, it.encoded_len(), now_ms()));
    }
    Ok(Some(Outcome::Moved))
}
