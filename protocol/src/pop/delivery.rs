//! Requests for messages, and what they return.

use std::fmt::Write;

use super::handle::{ReceiptHandle, is_ordered, revive_queue};
use crate::body::SubscriptionData;
use crate::code::{request, response};
use crate::record::Record;
use crate::{Command, FieldError, Fields, QueueOffset};

/// The most that one pop or peek may ask for.
pub const MAX_MESSAGES: u32 = 32;

/// One queue of a topic, or with `None` all that the broker has.
pub type QueueChoice = Option<u32>;

fn queue_choice(fields: &Fields<'_>) -> Result<QueueChoice, FieldError> {
    Ok(u32::try_from(fields.required::<i32>("queueId")?).ok())
}

fn addressed(code: i32, group: &str, topic: &str, queue: QueueChoice) -> Command {
    Command::request(code)
        .with_field("consumerGroup", group)
        .with_field("topic", topic)
        .with_field("queueId", queue.map_or(-1, i64::from))
}

fn poll_ms(fields: &Fields<'_>) -> Result<u64, FieldError> {
    Ok(u64::try_from(fields.required::<i64>("pollTime")?).unwrap_or(0))
}

/// Where a group starts in a queue in which it has no offset.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum InitMode {
    First,
    #[default]
    Last,
}

/// POP_MESSAGE.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PopRequest<'a> {
    pub group: &'a str,
    pub topic: &'a str,
    pub queue: QueueChoice,
    pub max_messages: u32,
    pub invisible_ms: u64,
    /// How long it may be held if there is nothing.
    pub poll_ms: u64,
    pub init_mode: InitMode,
    /// `TAG` or `SQL92`.
    pub expression_type: &'a str,
    pub expression: &'a str,
    /// A queue gives out nothing while an earlier message of it is invisible.
    pub ordered: bool,
    /// An ordered pop that repeats this gets the same messages again, and need not wait for them.
    pub attempt_id: Option<&'a str>,
}

impl<'a> PopRequest<'a> {
    /// For whatever there is now, in any queue, to be invisible for a minute.
    pub fn new(group: &'a str, topic: &'a str) -> Self {
        Self {
            group,
            topic,
            queue: None,
            max_messages: MAX_MESSAGES,
            invisible_ms: 60_000,
            poll_ms: 0,
            init_mode: InitMode::Last,
            expression_type: SubscriptionData::TAG,
            expression: "*",
            ordered: false,
            attempt_id: None,
        }
    }

    pub fn parse(fields: &'a Fields<'_>) -> Result<Self, FieldError> {
        Ok(Self {
            group: fields.required("consumerGroup")?,
            topic: fields.required("topic")?,
            queue: queue_choice(fields)?,
            max_messages: fields.required("maxMsgNums")?,
            invisible_ms: fields.required("invisibleTime")?,
            poll_ms: poll_ms(fields)?,
            init_mode: if fields.required::<i32>("initMode")? == 0 { InitMode::First } else { InitMode::Last },
            expression_type: fields.optional("expType")?.unwrap_or(SubscriptionData::TAG),
            expression: fields.optional("exp")?.unwrap_or("*"),
            ordered: fields.optional("order")?.unwrap_or(false),
            attempt_id: fields.optional("attemptId")?,
        })
    }

    pub fn to_command(&self) -> Command {
        let command = addressed(request::POP_MESSAGE, self.group, self.topic, self.queue)
            .with_field("maxMsgNums", self.max_messages)
            .with_field("invisibleTime", self.invisible_ms)
            .with_field("pollTime", self.poll_ms)
            // For this, Apache takes the time of arrival.
            .with_field("bornTime", 0)
            .with_field("initMode", u8::from(self.init_mode == InitMode::Last))
            .with_field("expType", self.expression_type)
            .with_field("exp", self.expression)
            .with_field("order", self.ordered);
        self.attempt_id.into_iter().fold(command, |command, id| command.with_field("attemptId", id))
    }
}

/// The header of the response to a pop or a peek. The body holds records as that of a pull does.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Popped {
    pub pop_ms: i64,
    pub invisible_ms: u64,
    pub ordered: bool,
    /// How many messages are left to give out.
    pub rest: u64,
    /// The offsets that were taken from each queue, in the order of the body. A peek takes none.
    pub queues: Vec<(u32, Vec<QueueOffset>)>,
}

impl Popped {
    /// With no records the code is POLLING_TIMEOUT.
    pub fn to_command(&self, records: Vec<u8>) -> Command {
        let (mut starts, mut all) = (String::new(), String::new());
        for (queue_id, offsets) in &self.queues {
            let Some((first, others)) = offsets.split_first() else { continue };
            for text in [&mut starts, &mut all] {
                let separator = if text.is_empty() { "" } else { ";" };
                let _ = write!(text, "{separator}0 {queue_id} {first}");
            }
            others.iter().for_each(|offset| _ = write!(all, ",{offset}"));
        }
        Command::response(if records.is_empty() { response::POLLING_TIMEOUT } else { response::SUCCESS })
            .with_field("popTime", self.pop_ms)
            .with_field("invisibleTime", self.invisible_ms)
            .with_field("reviveQid", revive_queue(self.ordered))
            .with_field("restNum", self.rest)
            .with_field("startOffsetInfo", starts)
            .with_field("msgOffsetInfo", all)
            .with_body(records)
    }

    pub fn parse(fields: &Fields<'_>) -> Result<Self, FieldError> {
        let queue = |text: &str| {
            let (queue_id, offsets) = text.split_once(' ')?.1.split_once(' ')?;
            let offsets = offsets.split(',').map(|offset| offset.parse().ok().map(QueueOffset));
            Some((queue_id.parse().ok()?, offsets.collect::<Option<_>>()?))
        };
        let (name, expected) = ("msgOffsetInfo", "queues with their offsets");
        let info = fields.get(name).unwrap_or_default();
        let queues = info.split_terminator(';').map(queue).collect::<Option<_>>();
        Ok(Self {
            pop_ms: fields.required("popTime")?,
            invisible_ms: fields.required("invisibleTime")?,
            ordered: is_ordered(fields.required("reviveQid")?),
            rest: fields.required("restNum")?,
            queues: queues.ok_or_else(|| FieldError::Invalid { name, expected, value: info.to_owned() })?,
        })
    }

    /// The handle of one of the body's records.
    pub fn handle<'a>(&self, broker_name: &'a str, record: &Record<'_>) -> ReceiptHandle<'a> {
        let taken = self.queues.iter().find(|(queue_id, _)| *queue_id == record.queue_id);
        let offset = record.placement.queue_offset;
        ReceiptHandle {
            start_offset: taken.and_then(|(_, offsets)| offsets.first().copied()).unwrap_or(offset),
            pop_ms: self.pop_ms,
            invisible_ms: self.invisible_ms,
            ordered: self.ordered,
            broker_name,
            queue_id: record.queue_id,
            offset,
            log_offset: Some(record.placement.log_offset),
        }
    }
}

/// PEEK_MESSAGE: what a pop would get, without taking it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PeekRequest<'a> {
    pub group: &'a str,
    pub topic: &'a str,
    pub queue: QueueChoice,
    pub max_messages: u32,
}

impl<'a> PeekRequest<'a> {
    pub fn parse(fields: &'a Fields<'_>) -> Result<Self, FieldError> {
        Ok(Self {
            group: fields.required("consumerGroup")?,
            topic: fields.required("topic")?,
            queue: queue_choice(fields)?,
            max_messages: fields.required("maxMsgNums")?,
        })
    }

    pub fn to_command(&self) -> Command {
        addressed(request::PEEK_MESSAGE, self.group, self.topic, self.queue).with_field("maxMsgNums", self.max_messages)
    }
}

/// NOTIFICATION: waits until a pop may find something.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Notification<'a> {
    pub group: &'a str,
    pub topic: &'a str,
    pub queue: QueueChoice,
    pub poll_ms: u64,
    pub ordered: bool,
    pub attempt_id: Option<&'a str>,
}

impl<'a> Notification<'a> {
    /// The response's field, a `bool`.
    pub const HAS_MESSAGE: &'static str = "hasMsg";

    pub fn parse(fields: &'a Fields<'_>) -> Result<Self, FieldError> {
        Ok(Self {
            group: fields.required("consumerGroup")?,
            topic: fields.required("topic")?,
            queue: queue_choice(fields)?,
            poll_ms: poll_ms(fields)?,
            ordered: fields.optional("order")?.unwrap_or(false),
            attempt_id: fields.optional("attemptId")?,
        })
    }

    pub fn to_command(&self) -> Command {
        let command = addressed(request::NOTIFICATION, self.group, self.topic, self.queue)
            .with_field("pollTime", self.poll_ms)
            .with_field("bornTime", 0)
            .with_field("order", self.ordered);
        self.attempt_id.into_iter().fold(command, |command, id| command.with_field("attemptId", id))
    }

    pub fn response(has_message: bool) -> Command {
        Command::success().with_field(Self::HAS_MESSAGE, has_message)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pop_and_its_response_read_back() {
        let ordered = PopRequest { queue: Some(2), ordered: true, attempt_id: Some("a"), ..PopRequest::new("g", "t") };
        for pop in [PopRequest::new("g", "t"), PopRequest { init_mode: InitMode::First, ..ordered }] {
            assert_eq!(PopRequest::parse(&pop.to_command().fields), Ok(pop));
        }
        let queues = vec![(3, vec![QueueOffset(5), QueueOffset(9)]), (0, vec![QueueOffset(1)])];
        let popped = Popped { pop_ms: 7, invisible_ms: 8, ordered: true, rest: 2, queues };
        let fields = popped.to_command(vec![0]).fields;
        assert_eq!(fields.get("startOffsetInfo"), Some("0 3 5;0 0 1"));
        assert_eq!(fields.get("msgOffsetInfo"), Some("0 3 5,9;0 0 1"));
        assert_eq!(Popped::parse(&fields), Ok(popped));
    }
}
