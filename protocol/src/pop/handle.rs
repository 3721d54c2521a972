//! What a consumer quotes to name one delivery of a message. Java keeps it in the property `POP_CK`.

use std::fmt;

use crate::{FromField, LogOffset, QueueOffset};

/// Apache's "revive queue" of ordered pops. That of any other pop means nothing here.
const ORDERED: i32 = 999;

pub(super) fn revive_queue(ordered: bool) -> i32 {
    if ordered { ORDERED } else { 0 }
}

pub(super) fn is_ordered(revive_queue: i32) -> bool {
    revive_queue == ORDERED
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ReceiptHandle<'a> {
    /// The first offset that the same pop took from this queue.
    pub start_offset: QueueOffset,
    /// When the message was popped, or its invisible time changed. It tells one delivery from the next.
    pub pop_ms: i64,
    pub invisible_ms: u64,
    pub ordered: bool,
    pub broker_name: &'a str,
    pub queue_id: u32,
    pub offset: QueueOffset,
    /// Where the message is stored. Only the handles of gRPC clients have it, to forward dead letters.
    pub log_offset: Option<LogOffset>,
}

impl<'a> ReceiptHandle<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let mut parts = text.split(' ');
        let mut next = || parts.next();
        let handle = Self {
            start_offset: QueueOffset::from_field(next()?)?,
            pop_ms: next()?.parse().ok()?,
            invisible_ms: next()?.parse().ok()?,
            ordered: is_ordered(next()?.parse().ok()?),
            // Before it stands the kind of topic. Retries come from the topic itself, so that is always 0.
            broker_name: next().filter(|&kind| kind == "0").and_then(|_| next())?,
            queue_id: next()?.parse().ok()?,
            offset: QueueOffset::from_field(next()?)?,
            log_offset: LogOffset::optional("", next()).ok()?,
        };
        next().is_none().then_some(handle)
    }
}

impl<'a> FromField<'a> for ReceiptHandle<'a> {
    const EXPECTED: &'static str = "a receipt handle that this broker gave out";

    fn from_field(text: &'a str) -> Option<Self> {
        Self::parse(text)
    }
}

impl fmt::Display for ReceiptHandle<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { start_offset, pop_ms, invisible_ms, ordered, broker_name, queue_id, offset, log_offset } = self;
        let revive_queue = revive_queue(*ordered);
        write!(out, "{start_offset} {pop_ms} {invisible_ms} {revive_queue} 0 {broker_name} {queue_id} {offset}")?;
        log_offset.map_or(Ok(()), |log_offset| write!(out, " {log_offset}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_handle_reads_back_and_a_damaged_one_is_refused() {
        for text in ["5 1700000000000 60000 0 0 broker-a 3 7", "5 1 2 999 0 b 3 7 4096"] {
            assert_eq!(ReceiptHandle::parse(text).unwrap().to_string(), text);
        }
        for text in ["", "5 1 2 0 0 b 3", "5 1 2 0 1 b 3 7", "5 1 2 0 0 b -1 7", "5 1 2 0 0 b 3 7 8 9"] {
            assert_eq!(ReceiptHandle::parse(text), None, "{text}");
        }
    }
}
