//! Whole messages, written and read without an official client.

use std::collections::BTreeMap;

use gantry_protocol::Command;
use gantry_protocol::code::{request, response};
use gantry_protocol::record::Record;

use crate::{Admin, Message, Receipt, TRANSACTORS, Verdict, eventually, now_ms};

/// A message as a pull returns it, before a client has changed anything.
#[derive(Clone, Debug)]
pub struct Stored {
    pub body: String,
    pub properties: BTreeMap<String, String>,
    pub retries: i32,
    pub store_time: i64,
}

impl Stored {
    /// The messages in the body of a response.
    pub fn all_in(answer: &Command) -> Vec<Self> {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let describe = |record: Record<'_>| Self {
            body: text(record.body),
            properties: gantry_protocol::property::properties(record.properties)
                .map(|(name, value)| (text(name), text(value)))
                .collect(),
            retries: record.reconsume_times,
            store_time: record.placement.stored_ms,
        };
        Record::read_all(&answer.body).expect("well-formed records").into_iter().map(describe).collect()
    }
}

impl Admin {
    /// A send of a body and its `properties` to queue 0.
    pub fn message_request(topic: &str, message: &Message) -> Command {
        let properties: String =
            message.properties.iter().map(|(name, value)| format!("{name}\x01{value}\x02")).collect();
        Self::send_request(topic, 0, message.body.as_str())
            .with_field("properties", properties)
            .with_field("bornTimestamp", now_ms())
    }

    /// What a producer sends to end a transaction. The receipt must be Go's: Java's has no log offset.
    pub fn end_request(half: &Receipt, verdict: Verdict) -> Command {
        Command::request(request::END_TRANSACTION)
            .with_field("producerGroup", TRANSACTORS)
            .with_field("tranStateTableOffset", half.offset)
            .with_field("commitLogOffset", half.log_offset())
            .with_field("commitOrRollback", if verdict == Verdict::Commit { 8 } else { 12 })
            .with_field("fromTransactionCheck", false)
            .with_field("msgId", &half.id)
    }

    /// All that queue 0 of a topic holds, in order; nothing if there is no such topic.
    pub async fn stored(&self, topic: &str) -> Vec<Stored> {
        let (mut offset, mut messages) = (0, Vec::new());
        loop {
            let answer = self.call(Self::pull_request(topic, 0, offset)).await;
            match answer.code {
                response::SUCCESS => messages.extend(Stored::all_in(&answer)),
                response::TOPIC_NOT_EXIST | response::PULL_NOT_FOUND => return messages,
                response::PULL_OFFSET_MOVED | response::PULL_RETRY_IMMEDIATELY => {}
                _ => panic!("a pull from {topic} was refused: {answer:?}"),
            }
            let next = answer.fields.required("nextBeginOffset").expect("a pull says where to go on");
            if next <= std::mem::replace(&mut offset, next) {
                return messages;
            }
        }
    }

    /// Waits until queue 0 of a topic holds at least `count` messages.
    pub async fn wait_for_stored(&self, topic: &str, count: usize) -> Vec<Stored> {
        let enough = async || Some(self.stored(topic).await).filter(|messages| messages.len() >= count);
        eventually(&format!("{count} messages in {topic}"), enough).await
    }

    /// Waits until queue 0 of a topic holds a message with this body, and returns the bodies of all, sorted.
    pub async fn bodies_once_stored(&self, topic: &str, body: &str) -> Vec<String> {
        eventually(&format!("{body:?} in {topic}"), async || {
            let mut bodies: Vec<_> = self.stored(topic).await.into_iter().map(|message| message.body).collect();
            bodies.sort();
            bodies.iter().any(|found| found == body).then_some(bodies)
        })
        .await
    }
}
