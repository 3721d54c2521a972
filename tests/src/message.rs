//! What tests and client drivers say to each other.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

/// Bodies that sort in the order of their numbers: `prefix-0007`.
pub fn numbered(prefix: &str, numbers: Range<usize>) -> Vec<String> {
    numbers.map(|number| format!("{prefix}-{number:04}")).collect()
}

/// The bodies of these messages, sorted.
pub fn bodies(messages: &[Received]) -> Vec<String> {
    let mut bodies: Vec<_> = messages.iter().map(|message| message.body.clone()).collect();
    bodies.sort();
    bodies
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Message {
    pub body: String,
    /// Empty for none, like `keys`.
    pub tag: String,
    pub keys: String,
    pub flag: i32,
    pub properties: BTreeMap<String, String>,
}

impl Message {
    pub fn tagged(body: &str, tag: &str) -> Self {
        Self { tag: tag.to_owned(), ..body.into() }
    }

    pub fn keyed(body: &str, keys: &str) -> Self {
        Self { keys: keys.to_owned(), ..body.into() }
    }

    /// With one property.
    pub fn with(body: &str, name: &str, value: impl ToString) -> Self {
        Self::from(body).with_property(name, &value.to_string())
    }

    pub fn with_property(mut self, name: &str, value: &str) -> Self {
        self.properties.insert(name.to_owned(), value.to_owned());
        self
    }

    /// A driver's push consumer fails this message until it has been retried `times` times, and reports each attempt.
    pub fn failing(self, times: u32) -> Self {
        self.with_property("failures", &times.to_string())
    }

    /// The delay level that the consumer asks for when it fails; -1 is no retry.
    pub fn retried_at_level(self, level: i32) -> Self {
        self.with_property("retryLevel", &level.to_string())
    }
}

impl<T: AsRef<str>> From<T> for Message {
    fn from(body: T) -> Self {
        Self { body: body.as_ref().to_owned(), ..Self::default() }
    }
}

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    Sync,
    Async,
    /// Has an outcome only if it fails.
    OneWay,
    /// Has one outcome for all its messages.
    Batch,
    Transaction,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Queue {
    pub broker: String,
    pub id: u32,
}

impl Queue {
    /// A queue of the broker that has the default name.
    pub fn new(id: u32) -> Self {
        Self { broker: crate::BROKER.to_owned(), id }
    }
}

#[derive(Clone, Debug, Deserialize)]
pub struct Receipt {
    /// `SEND_OK`, `FLUSH_DISK_TIMEOUT`, `FLUSH_SLAVE_TIMEOUT` or `SLAVE_NOT_AVAILABLE`.
    pub status: String,
    pub queue: Queue,
    pub offset: u64,
    /// Made by the client.
    pub id: String,
    /// Made by the broker, from its address and the log offset. Java leaves it empty for a transaction.
    pub offset_id: String,
    /// Only Java 5 reads it.
    pub recall_handle: Option<String>,
}

impl Receipt {
    pub fn log_offset(&self) -> u64 {
        self.offset_id.get(16..).and_then(|hex| u64::from_str_radix(hex, 16).ok()).expect("one offset id")
    }
}

#[derive(Clone, Debug, Deserialize)]
pub struct Received {
    pub topic: String,
    pub queue: Queue,
    pub offset: u64,
    pub id: String,
    pub offset_id: String,
    pub body: String,
    pub flag: i32,
    /// The tag is under `TAGS`, the keys under `KEYS`.
    pub properties: BTreeMap<String, String>,
    pub stored_size: usize,
    pub store_time: i64,
    pub born_time: i64,
    /// When the client handed it to the application.
    pub arrival_time: i64,
    pub retries: i32,
}

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Style {
    Push,
    Orderly,
    Broadcast,
    /// A Java 5 push consumer that asks the broker for its queues, and whether to pull or pop them.
    Assigned,
    /// Java's lite pull consumer, or the `Poll` of Go's pull consumer.
    Lite,
    /// A push consumer that answers each request with `re: ` and its body. The property `replied` tells how that ended.
    Replying,
}

#[derive(Clone, Debug, Serialize)]
pub struct Subscription {
    pub group: String,
    pub topic: String,
    pub style: Style,
    pub filter: String,
    /// Whether `filter` is SQL rather than tags.
    pub sql: bool,
    /// Where a group without an offset starts.
    pub from_last: bool,
    pub max_retries: Option<u32>,
}

impl Subscription {
    /// A push consumer of every tag, from the first offset.
    pub fn new(group: &str, topic: &str) -> Self {
        let (group, topic, filter) = (group.to_owned(), topic.to_owned(), "*".to_owned());
        Self { group, topic, style: Style::Push, filter, sql: false, from_last: false, max_retries: None }
    }

    pub fn style(self, style: Style) -> Self {
        Self { style, ..self }
    }

    pub fn filter(self, filter: &str) -> Self {
        Self { filter: filter.to_owned(), ..self }
    }

    pub fn sql(self, expression: &str) -> Self {
        Self { sql: true, ..self.filter(expression) }
    }

    pub fn max_retries(self, times: u32) -> Self {
        Self { max_retries: Some(times), ..self }
    }
}

#[derive(Clone, Debug, Deserialize)]
pub struct Pulled {
    /// `FOUND`, `NO_NEW_MSG`, `NO_MATCHED_MSG` or `OFFSET_ILLEGAL`.
    pub status: String,
    pub next: u64,
    pub min: u64,
    pub max: u64,
    pub messages: Vec<Received>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Offsets {
    pub min: u64,
    pub max: u64,
    pub at_time: u64,
    pub earliest_time: i64,
}
