//! A stored record as an SDK wants it, whichever protocol it was sent by.

use bytes::Bytes;
use gantry_protocol::record::{self, Record, sys_flag};
use gantry_protocol::{Language, compression, property};
use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};

use crate::Status;
use crate::api::{
    Digest, DigestType, Encoding, Message, MessageType, ReceiveMessageResponse, Resource, SystemProperties, Time,
};
use crate::names::{BORN_HOST, MESSAGE_GROUP, TRACE_CONTEXT, is_system_property};

/// What the bodies of one response may expand to. Beyond it they go as they are stored.
const EXPANDED_BYTES: usize = 32 << 20;

/// The responses to a receive that has found these `records`, which lie in `buffer`.
pub fn responses(
    mut courier: Courier,
    buffer: &Bytes,
    records: &[Record<'_>],
    handles: Vec<String>,
    now_ms: i64,
) -> Vec<ReceiveMessageResponse> {
    let empty = ReceiveMessageResponse::default;
    let messages = records.iter().zip(handles).map(|(record, handle)| ReceiveMessageResponse {
        message: Some(courier.message(buffer, record, Some(handle))),
        ..empty()
    });
    let time = ReceiveMessageResponse { delivered_at: Some(Time::from_ms(now_ms)), ..empty() };
    [Status::ok().into()].into_iter().chain(messages).chain([time]).collect()
}

/// Makes the messages of one response.
pub struct Courier {
    language: Language,
    room: usize,
}

impl Courier {
    pub fn new(language: Language) -> Self {
        Self { language, room: EXPANDED_BYTES }
    }

    /// Whether its body has to be expanded, which takes time.
    pub fn is_laborious(record: &Record<'_>) -> bool {
        record.sys_flag & sys_flag::COMPRESSED != 0 && !compression::is_common(record.body)
    }

    /// `record` lies in `buffer`.
    pub fn message(&mut self, buffer: &Bytes, record: &Record<'_>, receipt_handle: Option<String>) -> Message {
        let (body, encoding) = self.body(buffer, record);
        let mut system = SystemProperties {
            body_digest: Some(self.digest(&body)),
            body_encoding: encoding.into(),
            born_at: Some(Time::from_ms(record.born_ms)),
            stored_at: Some(Time::from_ms(record.placement.stored_ms)),
            store_host: record.store_host.to_string(),
            receipt_handle,
            queue_id: record.queue_id as i32,
            queue_offset: Some(record.placement.queue_offset.0 as i64),
            delivery_attempt: Some(record.reconsume_times.max(0).saturating_add(1)),
            ..SystemProperties::default()
        };
        let mut message = Message { topic: Resource::named(record.topic), body, ..Message::default() };
        let (mut is_transaction, mut is_delayed) = (false, false);
        for (name, value) in property::properties(record.properties).filter(|(_, value)| !value.is_empty()) {
            let (name, value) = (String::from_utf8_lossy(name), String::from_utf8_lossy(value));
            match &*name {
                property::TAGS => system.tag = Some(value.into()),
                property::KEYS => {
                    system.keys = value.split(' ').filter(|it| !it.is_empty()).map(String::from).collect()
                }
                property::UNIQUE_KEY => system.message_id = value.into(),
                BORN_HOST => system.born_host = value.into(),
                MESSAGE_GROUP => system.message_group = Some(value.into()),
                TRACE_CONTEXT => system.trace_context = Some(value.into()),
                property::TRANSACTIONAL => is_transaction = value == "true",
                property::TIMER_DELIVER_MS | property::TIMER_DUE_MS => {
                    system.deliver_at = system.deliver_at.or(value.parse().ok().map(Time::from_ms));
                }
                property::DELAY_LEVEL => is_delayed = value != "0",
                other if is_system_property(other) => {}
                _ => _ = message.user_properties.insert(name.into(), value.into()),
            }
        }
        system.set_message_type(match () {
            () if is_transaction => MessageType::Transaction,
            () if is_delayed || system.deliver_at.is_some() => MessageType::Delay,
            () if system.message_group.is_some() => MessageType::Fifo,
            () => MessageType::Normal,
        });
        if system.message_id.is_empty() {
            system.message_id = record::offset_id(record.store_host, record.placement.log_offset);
        }
        if system.born_host.is_empty() {
            system.born_host = record.born_host.ip().to_string();
        }
        Message { system: Some(system), ..message }
    }

    fn body(&mut self, buffer: &Bytes, record: &Record<'_>) -> (Bytes, Encoding) {
        if Self::is_laborious(record) {
            let expanded = compression::expand(record.body, self.room);
            // A failure may have cost all the room, and the next must not cost it again.
            self.room = expanded.as_ref().map_or(self.room / 2, |plain| self.room - plain.len());
            if let Some(plain) = expanded {
                return (plain.into(), Encoding::Identity);
            }
        }
        let is_compressed = record.sys_flag & sys_flag::COMPRESSED != 0 && !record.body.is_empty();
        // To the SDKs, GZIP means any format that they know by its first bytes.
        (buffer.slice_ref(record.body), if is_compressed { Encoding::Gzip } else { Encoding::Identity })
    }

    /// CRC-32 is far cheaper, but each SDK spells it in its own way.
    fn digest(&self, body: &[u8]) -> Digest {
        if matches!(self.language, Language::JAVA | Language::GO) {
            return Digest { kind: DigestType::Crc32.into(), checksum: format!("{:X}", crc32fast::hash(body)) };
        }
        let sha1 = digest(&SHA1_FOR_LEGACY_USE_ONLY, body);
        let digits = sha1.as_ref().iter().flat_map(|byte| [byte >> 4, byte & 0xf]);
        let checksum = digits.map(|digit| char::from(b"0123456789ABCDEF"[usize::from(digit)])).collect();
        Digest { kind: DigestType::Sha1.into(), checksum }
    }
}
