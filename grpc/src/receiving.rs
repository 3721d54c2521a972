//! A consumer's calls as pop requests.

use std::time::Duration;

use gantry_protocol::Command;
use gantry_protocol::body::SubscriptionData;
use gantry_protocol::code::request;
use gantry_protocol::pop::{MAX_MESSAGES, PopRequest, ReceiptHandle};

use crate::api::{Filter, FilterType, ReceiveMessageRequest, Time};
use crate::{Code, Status, group_name, topic_name};

// These three are those of Apache's proxy.
pub const LONGEST_WAIT: Duration = Duration::from_secs(20);
const SHORTEST_INVISIBLE_MS: i64 = 10_000;
pub(crate) const LONGEST_INVISIBLE_MS: i64 = 12 * 3_600_000;
/// For the response to arrive before the call's deadline.
const WAY_BACK: Duration = Duration::from_millis(500);

/// What the broker adds to a receive.
pub struct Terms<'a> {
    pub set: &'a str,
    /// Until the call's deadline.
    pub time_left: Option<Duration>,
    /// The invisible time of a message that is renewed automatically.
    pub lease: Duration,
    /// As the group's config says.
    pub is_ordered: bool,
}

pub fn pop<'a>(request: &'a ReceiveMessageRequest, terms: &Terms<'_>) -> Result<PopRequest<'a>, Status> {
    let queue = request.queue.as_ref().ok_or_else(|| Code::IllegalTopic.because("the receive names no queue"))?;
    let (topic, group) = (topic_name(&queue.topic)?, group_name(&request.group)?);
    if let Some(other) = queue.broker.as_ref().filter(|broker| !broker.name.is_empty() && broker.name != terms.set) {
        return Err(Code::BadRequest.because(format_args!("this is {}, not {:.200?}", terms.set, other.name)));
    }
    let invisible_ms = match request.auto_renew {
        true => terms.lease.as_millis() as u64,
        false => invisible_ms(request.invisible_for, SHORTEST_INVISIBLE_MS)?,
    };
    let asked = request.wait_for.map_or(LONGEST_WAIT, |wait| Duration::from_millis(wait.ms().max(0) as u64));
    let wait = asked.min(LONGEST_WAIT).min(terms.time_left.map_or(asked, |left| left.saturating_sub(WAY_BACK)));
    let (expression_type, expression) = filter(&request.filter);
    // A simple consumer names each queue in turn, and would wait on an empty one while the others have messages.
    let is_assigned = request.auto_renew && terms.is_ordered;
    Ok(PopRequest {
        queue: u32::try_from(queue.id).ok().filter(|_| is_assigned),
        ordered: terms.is_ordered,
        max_messages: request.batch_size.clamp(1, MAX_MESSAGES as i32) as u32,
        invisible_ms,
        poll_ms: wait.as_millis() as u64,
        expression_type,
        expression,
        attempt_id: request.attempt_id.as_deref().filter(|id| !id.is_empty()),
        ..PopRequest::new(group, topic)
    })
}

/// Its type and its text, as remoting has them.
pub fn filter(filter: &Option<Filter>) -> (&'static str, &str) {
    match filter {
        Some(filter) if filter.kind() == FilterType::Sql => (SubscriptionData::SQL, &filter.expression),
        Some(filter) if !filter.expression.is_empty() => (SubscriptionData::TAG, &filter.expression),
        _ => (SubscriptionData::TAG, "*"),
    }
}

pub fn invisible_ms(time: Option<Time>, shortest_ms: i64) -> Result<u64, Status> {
    match time.map_or(0, Time::ms) {
        ms if (shortest_ms..=LONGEST_INVISIBLE_MS).contains(&ms) => Ok(ms as u64),
        ms => Err(Code::IllegalInvisibleTime.because(format_args!(
            "the invisible time is {ms} ms, and must be {shortest_ms} to {LONGEST_INVISIBLE_MS}"
        ))),
    }
}

pub fn handle<'a>(text: &'a str, set: &str) -> Result<ReceiptHandle<'a>, Status> {
    let handle = ReceiptHandle::parse(text).filter(|handle| handle.broker_name == set && handle.log_offset.is_some());
    handle
        .ok_or_else(|| Code::InvalidReceiptHandle.because(format_args!("{set} has not given out this receipt handle")))
}

/// Copies a message to its group's dead letters. It is then still to be acknowledged.
pub fn dead_letter(group: &str, handle: &ReceiptHandle<'_>) -> Command {
    let command = Command::request(request::CONSUMER_SEND_MSG_BACK).with_field("group", group);
    handle.log_offset.into_iter().fold(command.with_field("delayLevel", -1), |it, at| it.with_field("offset", at))
}
