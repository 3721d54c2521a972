//! A stored message, as people and scripts see it.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use gantry_protocol::record::{self, Record, sys_flag};
use gantry_protocol::{QueueOffset, compression, property};
use serde::Serialize;

use crate::output::units::{bytes, count, maybe, time};
use crate::output::{safe, safe_lines};

const MAX_EXPANDED_BYTES: usize = 64 << 20;
/// Of a body, in a list of messages.
const LINE_CHARACTERS: usize = 1000;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Message {
    pub topic: String,
    /// Empty unless it came from a broker.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub set: String,
    pub queue: u32,
    pub offset: QueueOffset,
    pub id: Option<String>,
    pub offset_id: String,
    pub tag: Option<String>,
    pub keys: Vec<String>,
    pub born_ms: i64,
    pub born_host: String,
    pub stored_ms: i64,
    pub retries: i32,
    /// All but the id, the tag and the keys.
    pub properties: BTreeMap<String, String>,
    #[serde(flatten)]
    pub body: Body,
}

/// Expanded, if its producer compressed it.
#[derive(Serialize)]
pub enum Body {
    #[serde(rename = "body")]
    Text(String),
    #[serde(rename = "bodyBase64", serialize_with = "as_base64")]
    Binary(Vec<u8>),
}

fn as_base64<S: serde::Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&STANDARD.encode(bytes))
}

impl Message {
    pub fn of(record: &Record<'_>) -> Self {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        let mut properties: BTreeMap<_, _> =
            property::properties(record.properties).map(|(name, value)| (text(name), text(value))).collect();
        let is_compressed = record.sys_flag & sys_flag::COMPRESSED != 0;
        let expanded = is_compressed.then(|| compression::expand(record.body, MAX_EXPANDED_BYTES)).flatten();
        let body = String::from_utf8(expanded.unwrap_or_else(|| record.body.to_vec()));
        let keys = properties.remove(property::KEYS).unwrap_or_default();
        Self {
            topic: record.topic.to_owned(),
            set: String::new(),
            queue: record.queue_id,
            offset: record.placement.queue_offset,
            id: properties.remove(property::UNIQUE_KEY),
            offset_id: record::offset_id(record.store_host, record.placement.log_offset),
            tag: properties.remove(property::TAGS),
            keys: keys.split(' ').filter(|key| !key.is_empty()).map(str::to_owned).collect(),
            born_ms: record.born_ms,
            born_host: record.born_host.to_string(),
            stored_ms: record.placement.stored_ms,
            retries: record.reconsume_times,
            properties,
            body: body.map_or_else(|error| Body::Binary(error.into_bytes()), Body::Text),
        }
    }

    /// Those in the body of a broker's answer.
    pub fn all_in(set: &str, records: &[u8]) -> anyhow::Result<Vec<Self>> {
        let records =
            Record::read_all(records).map_err(|why| anyhow::anyhow!("{set} sent a malformed message: {why}"))?;
        Ok(records.iter().map(|record| Self { set: set.to_owned(), ..Self::of(record) }).collect())
    }

    pub fn body_bytes(&self) -> &[u8] {
        match &self.body {
            Body::Text(text) => text.as_bytes(),
            Body::Binary(bytes) => bytes,
        }
    }

    pub fn line(&self) -> String {
        let body = match &self.body {
            Body::Text(text) => match text.char_indices().nth(LINE_CHARACTERS) {
                Some((cut, _)) => format!("{}… ({})", &text[..cut], bytes(text.len() as u64)),
                None => text.clone(),
            },
            Body::Binary(binary) => format!("({} that are not text)", count(binary.len(), "byte")),
        };
        let tag = maybe(self.tag.as_ref().map(|tag| format!(" tag={tag}")));
        let keys: String = self.keys.iter().map(|key| format!(" key={key}")).collect();
        let holder = if self.set.is_empty() { &self.topic } else { &self.set };
        safe(&format!("{} {holder}/{}@{}{tag}{keys}  {body}", time(self.stored_ms), self.queue, self.offset))
    }

    pub fn details(&self) -> String {
        let fields = [
            ("Id", maybe(self.id.as_ref())),
            ("Offset id", self.offset_id.clone()),
            ("Place", format!("{} on {}, queue {}, offset {}", self.topic, self.set, self.queue, self.offset)),
            ("Sent", format!("{} from {}", time(self.born_ms), self.born_host)),
            ("Stored", time(self.stored_ms)),
            ("Tag", maybe(self.tag.as_ref())),
            ("Keys", self.keys.join(" ")),
            ("Retries", maybe(Some(self.retries).filter(|retries| *retries > 0))),
        ];
        let properties = self.properties.iter().map(|(name, value)| ("Property", format!("{name}={value}")));
        let fields = fields.into_iter().chain(properties).filter(|(_, value)| !value.is_empty());
        let fields: String = fields.map(|(name, value)| format!("{name:<11}{}\n", safe(&value))).collect();
        let body = match &self.body {
            // Indented, so that no line of it can pass for one of ours.
            Body::Text(text) => safe_lines(text).replace('\n', "\n           "),
            Body::Binary(binary) => format!("({} that are not text; --body prints them)", count(binary.len(), "byte")),
        };
        format!("{fields}Body       {body}")
    }
}
