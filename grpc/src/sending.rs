//! SendMessage as a remoting send.

use std::time::Duration;

use bytes::{BufMut, Bytes};
use gantry_protocol::body::TopicConfig;
use gantry_protocol::code::request;
use gantry_protocol::record::{self, sys_flag};
use gantry_protocol::{Command, Language, compression, name, property};
use prost::Message as _;

use crate::api::{Encoding, Message, MessageType, SendMessageRequest, SendMessageResponse, SendResult, Time};
use crate::names::{BORN_HOST, MESSAGE_GROUP, TRACE_CONTEXT, is_system_property};
use crate::routes::{self, NEW_TOPIC_QUEUES};
use crate::transactions::TransactionId;
use crate::{Code, Status, topic_name};

const MAX_BATCH: usize = 4096;
// These three are those of Apache's proxy.
const MAX_USER_PROPERTIES: usize = 128;
const MAX_USER_BYTES: usize = 16 << 10;
const MAX_GROUP_BYTES: usize = 63;

#[derive(Clone, Copy)]
pub struct Limits {
    pub body_bytes: usize,
    pub delay: Duration,
}

/// One or more messages that are fit to store.
#[derive(Debug)]
pub struct Outgoing {
    pub topic: String,
    kind: MessageType,
    group: Option<String>,
    /// The queue that the SDK has chosen, if it is one that says so.
    named_queue: u32,
    born_ms: i64,
    ids: Vec<String>,
    /// Those of a batch are in its body.
    properties: String,
    body: Bytes,
}

/// What is needed to answer a send.
pub struct Pending {
    ids: Vec<String>,
    is_transaction: bool,
}

impl Outgoing {
    pub fn read(request: SendMessageRequest, limits: Limits, now_ms: i64) -> Result<Self, Status> {
        let count = request.messages.len();
        let mut each = request.messages.into_iter().map(|bytes| Self::one(Message::decode(bytes)?, limits, now_ms));
        let (Some(first), ..=MAX_BATCH) = (each.next().transpose()?, count) else {
            return Err(Code::MessageCorrupted.because(format_args!("a send must hold 1 to {MAX_BATCH} messages")));
        };
        if count == 1 {
            return Ok(first);
        }
        let (mut ids, mut body) = (first.ids.clone(), Vec::new());
        first.put_batch_item(&mut body);
        for next in each {
            let mut next = next?;
            if (&next.topic, next.kind, &next.group) != (&first.topic, first.kind, &first.group) {
                return Err(Code::MessageCorrupted.because("a batch's messages differ in topic, type or group"));
            }
            next.put_batch_item(&mut body);
            check_body_size(body.len(), limits)?;
            ids.append(&mut next.ids);
        }
        Ok(Self { ids, properties: String::new(), body: body.into(), ..first })
    }

    fn one(message: Message, limits: Limits, now_ms: i64) -> Result<Self, Status> {
        let topic = topic_name(&message.topic)?.to_owned();
        let mut properties = user_properties(&message)?;
        let system = message.system.unwrap_or_default();
        let mut body = message.body;
        if system.body_encoding() == Encoding::Gzip {
            let damaged = || Code::MessageCorrupted.because("the body is not gzip, or expands beyond maxMessageSize");
            // Zstandard would fill a window of the sender's choice before the limit is seen.
            let plain = compression::is_common(&body).then(|| compression::expand(&body, limits.body_bytes));
            body = plain.flatten().ok_or_else(damaged)?.into();
        }
        if body.is_empty() {
            return Err(Code::MessageBodyEmpty.because("a message needs a body"));
        }
        check_body_size(body.len(), limits)?;

        let mut add = |name: &str, value: &str| put_property(&mut properties, name, value);
        if system.message_id.is_empty() || system.message_id.contains(|c: char| c.is_whitespace() || c.is_control()) {
            return Err(Code::IllegalMessageId.because("a message needs an id, without blanks"));
        }
        add(property::UNIQUE_KEY, &system.message_id);
        add(BORN_HOST, check_text(&system.born_host, Code::BadRequest, "the born host")?);
        add(TRACE_CONTEXT, check_text(system.trace_context(), Code::BadRequest, "the trace context")?);
        let group = check_text(system.message_group(), Code::IllegalMessageGroup, "a message group")?;
        if group.len() > MAX_GROUP_BYTES {
            return Err(
                Code::IllegalMessageGroup.because(format_args!("a message group has {MAX_GROUP_BYTES} bytes at most"))
            );
        }
        add(MESSAGE_GROUP, group);
        if let Some(due_ms) = system.deliver_at.map(Time::ms) {
            if due_ms > now_ms + limits.delay.as_millis() as i64 {
                let most = limits.delay.as_secs();
                return Err(
                    Code::IllegalDeliveryTime.because(format_args!("the delay is over {most} s (timerMaxDelaySec)"))
                );
            }
            add(property::TIMER_DELIVER_MS, &due_ms.to_string());
        }
        let kind = match MessageType::try_from(system.message_type) {
            Err(_) => return Err(Code::Unsupported.because("lite and priority messages are not supported")),
            Ok(MessageType::Transaction) => {
                add(property::TRANSACTIONAL, "true");
                add(property::PRODUCER_GROUP, &topic);
                if let Some(wait) = system.check_after {
                    add(property::CHECK_IMMUNITY_SEC, &wait.seconds.to_string());
                }
                MessageType::Transaction
            }
            Ok(_) if system.deliver_at.is_some() => MessageType::Delay,
            Ok(_) if !group.is_empty() => MessageType::Fifo,
            Ok(_) => MessageType::Normal,
        };
        if properties.len() > record::MAX_PROPERTIES_BYTES {
            return Err(too_many_properties(format_args!("{} bytes", record::MAX_PROPERTIES_BYTES)));
        }
        let (group, born_ms) = ((!group.is_empty()).then(|| group.to_owned()), system.born_at.map_or(now_ms, Time::ms));
        let named_queue = system.queue_id.max(0) as u32;
        Ok(Self { topic, kind, group, named_queue, born_ms, ids: vec![system.message_id], properties, body })
    }

    /// How much memory it takes.
    pub fn bytes(&self) -> usize {
        self.body.len() + self.properties.len() + self.ids.iter().map(String::len).sum::<usize>()
    }

    pub fn is_transaction(&self) -> bool {
        self.kind == MessageType::Transaction
    }

    fn put_batch_item(&self, out: &mut Vec<u8>) {
        const FIXED_BYTES: usize = 22;
        out.put_u32((FIXED_BYTES + self.body.len() + self.properties.len()) as u32);
        // A magic number, a checksum and the flag.
        out.put_bytes(0, 12);
        out.put_u32(self.body.len() as u32);
        out.put_slice(&self.body);
        out.put_u16(self.properties.len() as u16);
        out.put_slice(self.properties.as_bytes());
    }

    /// The queue to store it in, or -1 for any. Java names one, and puts it in its receipt. The others leave a 0.
    /// SDKs hash a message group in different ways, so that is done here.
    ///
    /// `topic` is its own config, or `model` that of the topic that a new one is a copy of.
    pub fn queue(
        &self,
        topic: Option<&TopicConfig>,
        model: Option<&TopicConfig>,
        sdk: Language,
    ) -> Result<i32, Status> {
        if !routes::accepted_types(topic).contains(&self.kind) {
            let (topic, kind) = (&self.topic, self.kind);
            let reason = format_args!("the message.type of topic {topic} does not allow a message of type {kind:?}");
            return Err(Code::MessagePropertyConflictWithType.because(reason));
        }
        let queues = topic.map(|it| it.write_queue_nums).or(model.map(|it| it.write_queue_nums.min(NEW_TOPIC_QUEUES)));
        let named = (sdk == Language::JAVA).then_some(self.named_queue);
        let choice = self.group.as_ref().map(|group| crc32fast::hash(group.as_bytes())).or(named);
        Ok(choice.map_or(-1, |choice| (choice % queues.unwrap_or(1).max(1)) as i32))
    }

    pub fn into_command(self, queue_id: i32) -> (Command, Pending) {
        let is_transaction = self.is_transaction();
        let mut command = Command::request(match self.ids.len() {
            1 => request::SEND_MESSAGE_V2,
            _ => request::SEND_BATCH_MESSAGE,
        });
        command.fields.push("b", self.topic);
        command.fields.push("c", name::DEFAULT_TOPIC);
        command.fields.push("h", "0");
        command.fields.push("i", self.properties);
        let command = command
            .with_field("d", NEW_TOPIC_QUEUES)
            .with_field("e", queue_id)
            .with_field("f", if is_transaction { sys_flag::TRANSACTION_PREPARED } else { 0 })
            .with_field("g", self.born_ms)
            .with_body(self.body);
        (command, Pending { ids: self.ids, is_transaction })
    }
}

impl Pending {
    pub fn response(self, stored: &Command, set: &str) -> Result<SendMessageResponse, Status> {
        let first: i64 = stored.fields.required("queueOffset")?;
        let half = stored.fields.get("msgId").filter(|_| self.is_transaction).and_then(record::offset_in_id);
        let entries = (first..).zip(self.ids).map(|(offset, message_id)| SendResult {
            status: Some(Status::ok()),
            message_id,
            transaction_id: half
                .map(|log_offset| TransactionId { set, queue_offset: offset, log_offset }.to_string())
                .unwrap_or_default(),
            offset,
            recall_handle: stored.fields.get("recallHandle").unwrap_or_default().to_owned(),
        });
        Ok(SendMessageResponse { status: Some(Status::ok()), entries: entries.collect() })
    }
}

/// With the tag and the keys.
fn user_properties(message: &Message) -> Result<String, Status> {
    let (mut out, mut bytes) = (String::with_capacity(160), 0);
    if message.user_properties.len() > MAX_USER_PROPERTIES {
        return Err(too_many_properties(format_args!("{MAX_USER_PROPERTIES} entries")));
    }
    for (name, value) in &message.user_properties {
        let problem = match () {
            () if is_system_property(name) => "is reserved for RocketMQ's own use",
            () if name.is_empty() => "needs a name",
            () if name.contains(char::is_control) || value.contains(char::is_control) => "holds a control character",
            () => {
                put_property(&mut out, name, value);
                bytes += name.len() + value.len();
                continue;
            }
        };
        return Err(Code::IllegalMessagePropertyKey.because(format_args!("the property {name:.100?} {problem}")));
    }
    if let Some(system) = &message.system {
        let tag = check_text(system.tag(), Code::IllegalMessageTag, "a tag")?;
        if tag.contains('|') {
            return Err(Code::IllegalMessageTag.because("a tag may not hold a |"));
        }
        system.keys.iter().try_for_each(|key| check_text(key, Code::IllegalMessageKey, "a key").map(drop))?;
        put_property(&mut out, property::TAGS, tag);
        put_property(&mut out, property::KEYS, &system.keys.join(" "));
        bytes += tag.len() + system.keys.iter().map(String::len).sum::<usize>();
    }
    if bytes > MAX_USER_BYTES {
        return Err(too_many_properties(format_args!("{MAX_USER_BYTES} bytes, with its tag and keys")));
    }
    Ok(out)
}

/// As in remoting, a property with an empty value does not exist.
fn put_property(out: &mut String, name: &str, value: &str) {
    if !value.is_empty() {
        out.extend([name, "\u{1}", value, "\u{2}"]);
    }
}

/// Empty text stands for none.
fn check_text<'a>(text: &'a str, code: Code, what: &str) -> Result<&'a str, Status> {
    if text.contains(char::is_control) || !text.is_empty() && text.trim().is_empty() {
        return Err(code.because(format_args!("{what} may neither be blank nor hold a control character")));
    }
    Ok(text)
}

fn check_body_size(size: usize, Limits { body_bytes, .. }: Limits) -> Result<(), Status> {
    if size > body_bytes {
        return Err(Code::MessageBodyTooLarge
            .because(format_args!("the body has {size} bytes; maxMessageSize is {body_bytes}")));
    }
    Ok(())
}

fn too_many_properties(most: std::fmt::Arguments<'_>) -> Status {
    Code::MessagePropertiesTooLarge.because(format_args!("a message's properties may have at most {most}"))
}
