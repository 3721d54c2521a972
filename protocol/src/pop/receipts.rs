//! Requests that quote receipt handles. One whose delivery is over is refused with NO_MESSAGE.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::handle::{ReceiptHandle, revive_queue};
use crate::code::request;
use crate::{Command, FieldError, Fields, QueueOffset, fastjson};

/// ACK_MESSAGE.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AckRequest<'a> {
    pub group: &'a str,
    pub topic: &'a str,
    pub handle: ReceiptHandle<'a>,
}

impl<'a> AckRequest<'a> {
    pub fn parse(fields: &'a Fields<'_>) -> Result<Self, FieldError> {
        let (queue_id, offset) = (fields.required("queueId")?, fields.required("offset")?);
        Ok(Self {
            group: fields.required("consumerGroup")?,
            topic: fields.required("topic")?,
            handle: ReceiptHandle { queue_id, offset, ..fields.required("extraInfo")? },
        })
    }

    pub fn to_command(&self) -> Command {
        Command::request(request::ACK_MESSAGE)
            .with_field("consumerGroup", self.group)
            .with_field("topic", self.topic)
            .with_field("queueId", self.handle.queue_id)
            .with_field("offset", self.handle.offset)
            .with_field("extraInfo", self.handle)
    }
}

/// CHANGE_MESSAGE_INVISIBLETIME.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ChangeInvisibleRequest<'a> {
    pub group: &'a str,
    pub topic: &'a str,
    pub handle: ReceiptHandle<'a>,
    /// Counted from now.
    pub invisible_ms: u64,
}

impl<'a> ChangeInvisibleRequest<'a> {
    pub fn parse(fields: &'a Fields<'_>) -> Result<Self, FieldError> {
        let AckRequest { group, topic, handle } = AckRequest::parse(fields)?;
        Ok(Self { group, topic, handle, invisible_ms: fields.required("invisibleTime")? })
    }

    pub fn to_command(&self) -> Command {
        let Self { group, topic, handle, invisible_ms } = *self;
        Command { code: request::CHANGE_MESSAGE_INVISIBLETIME, ..AckRequest { group, topic, handle }.to_command() }
            .with_field("invisibleTime", invisible_ms)
    }
}

/// The response to a change of invisible time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Renewed {
    pub pop_ms: i64,
    pub invisible_ms: u64,
}

impl Renewed {
    pub fn parse(fields: &Fields<'_>) -> Result<Self, FieldError> {
        Ok(Self { pop_ms: fields.required("popTime")?, invisible_ms: fields.required("invisibleTime")? })
    }

    pub fn to_command(&self, ordered: bool) -> Command {
        Command::success()
            .with_field("popTime", self.pop_ms)
            .with_field("invisibleTime", self.invisible_ms)
            .with_field("reviveQid", revive_queue(ordered))
    }

    /// The handle that follows `old`.
    pub fn handle<'a>(&self, old: ReceiptHandle<'a>) -> ReceiptHandle<'a> {
        ReceiptHandle { start_offset: old.offset, pop_ms: self.pop_ms, invisible_ms: self.invisible_ms, ..old }
    }
}

/// The body of BATCH_ACK_MESSAGE.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct BatchAckRequest {
    pub broker_name: String,
    pub acks: Vec<BatchAck>,
}

/// Messages that one pop took from one queue.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BatchAck {
    #[serde(rename = "c", alias = "consumerGroup")]
    pub group: String,
    #[serde(rename = "t", alias = "topic")]
    pub topic: String,
    #[serde(rename = "r", alias = "retry", default)]
    topic_kind: String,
    #[serde(rename = "so", alias = "startOffset")]
    start_offset: QueueOffset,
    #[serde(rename = "q", alias = "queueId")]
    pub queue_id: u32,
    #[serde(rename = "rq", alias = "reviveQueueId", default)]
    revive_queue: i32,
    #[serde(rename = "pt", alias = "popTime")]
    pub pop_ms: i64,
    #[serde(rename = "it", alias = "invisibleTime", default)]
    invisible_ms: u64,
    /// A bit for each offset from the start, lowest first.
    #[serde(rename = "b", alias = "bitSet", serialize_with = "write_bits", deserialize_with = "read_bits")]
    bits: Vec<u8>,
}

impl BatchAck {
    pub fn offsets(&self) -> impl Iterator<Item = QueueOffset> {
        (0u64..).step_by(8).zip(&self.bits).filter(|(_, byte)| **byte != 0).flat_map(move |(base, &byte)| {
            (0..8).filter(move |bit| byte >> bit & 1 == 1).map(move |bit| self.start_offset + (base + bit))
        })
    }
}

impl BatchAckRequest {
    /// The most messages that one request may name.
    pub const MAX_MESSAGES: usize = 4096;
    const STALE: &str = "stale";

    pub fn new<'a>(group: &str, topic: &str, handles: impl IntoIterator<Item = ReceiptHandle<'a>>) -> Self {
        let mut broker_name = "";
        let acks = handles.into_iter().inspect(|handle| broker_name = handle.broker_name).map(|handle| BatchAck {
            group: group.to_owned(),
            topic: topic.to_owned(),
            topic_kind: "0".to_owned(),
            start_offset: handle.offset,
            queue_id: handle.queue_id,
            revive_queue: revive_queue(handle.ordered),
            pop_ms: handle.pop_ms,
            invisible_ms: handle.invisible_ms,
            bits: vec![1],
        });
        Self { acks: acks.collect(), broker_name: broker_name.to_owned() }
    }

    pub fn to_command(&self) -> Command {
        Command::request(request::BATCH_ACK_MESSAGE).with_body(fastjson::to_vec(self))
    }

    /// A success. A field of Gantry's own lists the messages whose handles were refused, by their place in the request.
    pub fn response(stale: &[usize]) -> Command {
        Command::success().with_field(Self::STALE, stale.iter().map(usize::to_string).collect::<Vec<_>>().join(","))
    }

    /// Reads that list from the response.
    pub fn stale(fields: &Fields<'_>) -> Vec<usize> {
        fields.get(Self::STALE).unwrap_or_default().split(',').filter_map(|place| place.parse().ok()).collect()
    }
}

fn write_bits<S: Serializer>(bits: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&BASE64_STANDARD.encode(bits))
}

fn read_bits<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
    BASE64_STANDARD.decode(String::deserialize(deserializer)?).map_err(D::Error::custom)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batch_as_java_writes_it_names_offsets_by_bits() {
        let body =
            br#"{"acks":[{"b":"BYA=","c":"g","it":0,"pt":9,"q":1,"r":"0","rq":0,"so":100,"t":"t"}],"brokerName":"b"}"#;
        let batch: BatchAckRequest = fastjson::from_slice(body).unwrap();
        assert_eq!(batch.acks[0].offsets().collect::<Vec<_>>(), [100, 102, 115].map(QueueOffset));
        assert_eq!(fastjson::from_slice::<BatchAckRequest>(&batch.to_command().body).unwrap(), batch);
    }
}
