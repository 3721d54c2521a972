//! Sends. All that came in one read go to the log in one write, and are acknowledged together.

use std::net::SocketAddrV4;
use std::ops::Range;
use std::sync::Arc;

use gantry_protocol::body::TopicConfig;
use gantry_protocol::code::{request, response};
use gantry_protocol::name::RETRY_PREFIX;
use gantry_protocol::record::{self, BatchItem, MAX_PROPERTIES_BYTES, NewMessage, Placement, sys_flag};
use gantry_protocol::{Frame, FrameWriter, LogOffset, Perm, SendHeader};

use super::Context;
use crate::catalog::Catalog;
use crate::node::{Node, now_ms};
use crate::refusal::{Answer, Refusal};
use crate::replica::Progress;
use crate::term::{Term, Waited};
use crate::topics;

/// Producers keep a route for 30 s, and fail only if they are still sending this long after it said read-only.
const READ_ONLY_GRACE_MS: i64 = 60_000;
/// The response lists an id for each, and must fit in a frame.
const MAX_BATCH_MESSAGES: usize = 65_536;

pub fn is_send(code: i32) -> bool {
    matches!(code, request::SEND_MESSAGE | request::SEND_MESSAGE_V2 | request::SEND_BATCH_MESSAGE)
}

pub struct Sent {
    pub stored: Option<Receipts>,
    /// By index among the requests.
    pub turned_away: Vec<(usize, Obstacle)>,
}

/// Why a send was not stored.
pub enum Obstacle {
    Refused(Refusal),
    NeedsTopic(Box<TopicConfig>),
}

impl<T: Into<Refusal>> From<T> for Obstacle {
    fn from(refusal: T) -> Self {
        Self::Refused(refusal.into())
    }
}

impl Obstacle {
    pub async fn resolve(self, context: Context) -> Answer {
        match self {
            Self::Refused(refusal) => Err(refusal),
            Self::NeedsTopic(topic) => {
                super::topics::create(&context.node, *topic).await?;
                Err(Refusal::Again)
            }
        }
    }
}

struct Receipt {
    index: usize,
    /// `None` for a one-way send.
    opaque: Option<i32>,
    queue_id: u32,
    messages: Range<usize>,
}

/// Sends that are in the log, and wait to be acknowledged.
pub struct Receipts {
    term: Arc<Term>,
    end: LogOffset,
    elected: bool,
    store_host: SocketAddrV4,
    receipts: Vec<Receipt>,
    placements: Vec<Placement>,
}

pub fn store<'a, 'b: 'a>(context: &Context, requests: impl ExactSizeIterator<Item = &'a Frame<'b>>) -> Sent {
    let node = &*context.node;
    let term = match node.term() {
        Ok(term) if term.progress().enough_replicas => term,
        Ok(_) => return refuse_all(0..requests.len(), &too_few_replicas("it was not stored"), Vec::new()),
        Err(refusal) => return refuse_all(0..requests.len(), &refusal, Vec::new()),
    };
    let now_ms = now_ms();
    let (mut messages, mut receipts) = (Vec::with_capacity(requests.len()), Vec::with_capacity(requests.len()));
    let mut turned_away = Vec::new();
    let catalog = node.store().machine();
    for (index, request) in requests.enumerate() {
        let first = messages.len();
        match admit(context, &catalog, request, now_ms, &mut messages) {
            Ok(queue_id) => {
                let opaque = (!request.is_oneway()).then_some(request.opaque);
                receipts.push(Receipt { index, opaque, queue_id, messages: first..messages.len() });
            }
            Err(obstacle) => {
                messages.truncate(first);
                turned_away.push((index, obstacle));
            }
        }
    }
    drop(catalog);
    if receipts.is_empty() {
        return Sent { stored: None, turned_away };
    }
    let mut placements = Vec::with_capacity(messages.len());
    let entries = receipts.iter().map(|receipt| &messages[receipt.messages.clone()]);
    match term.append_messages(entries, now_ms, &mut placements) {
        Ok(end) => {
            let elected = node.is_elected();
            Sent {
                stored: Some(Receipts { term, end, elected, store_host: node.store_host, receipts, placements }),
                turned_away,
            }
        }
        Err(refusal) => refuse_all(receipts.iter().map(|receipt| receipt.index), &refusal, turned_away),
    }
}

fn refuse_all(
    indexes: impl Iterator<Item = usize>,
    refusal: &Refusal,
    mut turned_away: Vec<(usize, Obstacle)>,
) -> Sent {
    turned_away.extend(indexes.map(|index| (index, refusal.clone().into())));
    Sent { stored: None, turned_away }
}

/// Checks one request, adds its messages, and returns their queue.
fn admit<'a>(
    context: &'a Context,
    catalog: &Catalog,
    request: &'a Frame<'_>,
    now_ms: i64,
    messages: &mut Vec<NewMessage<'a>>,
) -> Result<u32, Obstacle> {
    let node = &*context.node;
    let header = SendHeader::parse(request.code, &request.fields)?;
    let (size, limit) = (request.body.len(), node.config.max_message_size);
    if size > limit {
        return Err(illegal(format_args!("the body has {size} bytes; maxMessageSize is {limit}")).into());
    }
    let message = NewMessage {
        topic: header.topic,
        queue_id: choose_queue(writable_topic(node, catalog, &header, now_ms)?, header.queue_id)?,
        flag: header.flag,
        sys_flag: header.sys_flag,
        born_ms: header.born_timestamp,
        born_host: context.session.born_host(),
        store_host: node.store_host,
        reconsume_times: header.reconsume_times,
        body: request.body,
        properties: header.properties.as_bytes(),
        added_properties: &node.added_properties,
    };
    let first = messages.len();
    if header.batch {
        let items = BatchItem::read_all(request.body)
            .map_err(|error| illegal(format_args!("a batch's message is malformed: {error}")))?;
        if !(1..=MAX_BATCH_MESSAGES).contains(&items.len()) {
            return Err(illegal(format_args!("a batch must hold 1 to {MAX_BATCH_MESSAGES} messages")).into());
        }
        messages.extend(items.iter().map(|item| NewMessage {
            flag: item.flag,
            body: item.body,
            properties: item.properties,
            ..message
        }));
    } else {
        messages.push(message);
    }
    messages[first..].iter().try_for_each(check_message)?;
    Ok(message.queue_id)
}

fn writable_topic<'a>(
    node: &'a Node,
    catalog: &'a Catalog,
    header: &SendHeader<'_>,
    now_ms: i64,
) -> Result<&'a TopicConfig, Obstacle> {
    let name = header.topic;
    let read_only = |since_ms: Option<i64>| since_ms.is_some_and(|since_ms| now_ms - since_ms >= READ_ONLY_GRACE_MS);
    if read_only((!node.permission().contains(Perm::WRITE)).then_some(node.started_ms)) {
        return Err(Refusal::new(response::NO_PERMISSION, "this broker is read-only (brokerPermission)").into());
    }
    match catalog.topics.get(name) {
        Some(topic) if read_only(topic.read_only_since_ms) => {
            return Err(Refusal::new(response::NO_PERMISSION, format_args!("topic {name} is read-only")).into());
        }
        Some(topic) => return Ok(&topic.config),
        None => topics::validate_name(name).map_err(Refusal::invalid)?,
    }
    let new_topic = match node.built_in_topics.get(name) {
        // From its first message on, it is a topic like any other.
        Some(built_in) => Some(built_in.clone()),
        None if name.starts_with(RETRY_PREFIX) => Some(TopicConfig::new(name, 1)),
        None => node
            .topic(catalog, header.default_topic)
            .and_then(|model| topics::inherit(name, model, header.default_topic_queue_nums)),
    };
    Err(new_topic.map_or_else(|| Refusal::no_topic(name).into(), |topic| Obstacle::NeedsTopic(Box::new(topic))))
}

fn choose_queue(topic: &TopicConfig, wanted: i32) -> Result<u32, Refusal> {
    // A queue that is only readable still takes sends from a route that is not refreshed yet.
    let queues = topic.write_queue_nums.max(topic.read_queue_nums);
    let queue_id = u32::try_from(wanted).unwrap_or_else(|_| fastrand::u32(..topic.write_queue_nums.max(1)));
    if queue_id < queues {
        return Ok(queue_id);
    }
    Err(Refusal::invalid(format_args!(
        "topic {} has {queues} queues, so there is no queue {queue_id}",
        topic.topic_name
    )))
}

fn check_message(message: &NewMessage<'_>) -> Result<(), Refusal> {
    let size = message.properties_len();
    if size > MAX_PROPERTIES_BYTES {
        return Err(illegal(format_args!("the properties have {size} bytes; the limit is {MAX_PROPERTIES_BYTES}")));
    }
    // Delivering such a message at once would be worse than refusing it.
    let unsupported = |kind| Err(illegal(format_args!("{kind} messages are not supported by this broker")));
    if message.sys_flag & sys_flag::TRANSACTION_MASK != 0 {
        return unsupported("transactional");
    }
    for (name, value) in record::properties(message.properties) {
        match name {
            b"DELAY" if !matches!(value, b"" | b"0" | [b'-', ..]) => return unsupported("delayed"),
            b"TIMER_DELAY_SEC" | b"TIMER_DELAY_MS" | b"TIMER_DELIVER_MS" => return unsupported("delayed"),
            b"TRAN_MSG" if value == b"true" => return unsupported("transactional"),
            _ => {}
        }
    }
    Ok(())
}

fn too_few_replicas(fate: &str) -> Refusal {
    Refusal::new(
        response::SERVICE_NOT_AVAILABLE,
        format_args!("fewer replicas are in sync than minInSync demands; {fate}"),
    )
}

fn illegal(remark: impl ToString) -> Refusal {
    Refusal::new(response::MESSAGE_ILLEGAL, remark)
}

impl Receipts {
    /// The indexes of the requests that were stored.
    pub fn requests(&self) -> impl Iterator<Item = usize> {
        self.receipts.iter().map(|receipt| receipt.index)
    }

    /// The response code, if there is nothing to wait for.
    pub fn code_now(&self) -> Option<i32> {
        let progress = self.term.progress();
        (progress.epoch == Some(self.term.epoch)).then(|| self.verdict(&progress)?.ok()).flatten()
    }

    pub async fn code(&self) -> Result<i32, Refusal> {
        match self.term.wait_for(self.end, |progress| self.verdict(progress)).await? {
            Waited::Found(verdict) => verdict,
            Waited::CommittedInEndedTerm if self.term.progress().enough_replicas => Ok(response::SUCCESS),
            Waited::CommittedInEndedTerm => Err(too_few_replicas("it is stored, but on too few of them")),
            // Clients do not raise the codes below as errors, and this message may yet be lost.
            Waited::TooLong if self.elected => Err(self.term.too_slow()),
            Waited::TooLong if self.term.progress().committed < self.end => Ok(response::FLUSH_DISK_TIMEOUT),
            Waited::TooLong => Ok(response::FLUSH_SLAVE_TIMEOUT),
        }
    }

    pub fn write(&self, code: i32, out: &mut Vec<u8>) {
        let mut ids = String::with_capacity(32);
        for receipt in &self.receipts {
            let Some(opaque) = receipt.opaque else { continue };
            let placements = &self.placements[receipt.messages.clone()];
            ids.clear();
            for placement in placements {
                if !ids.is_empty() {
                    ids.push(',');
                }
                record::push_offset_id(&mut ids, self.store_host, placement.log_offset);
            }
            FrameWriter::response(out, code, opaque)
                .field("msgId", &ids)
                .field("queueId", receipt.queue_id)
                .field("queueOffset", placements[0].queue_offset)
                .finish(&[]);
        }
    }

    fn verdict(&self, progress: &Progress) -> Option<Result<i32, Refusal>> {
        if progress.replicated >= self.end {
            Some(Ok(response::SUCCESS))
        } else if progress.committed < self.end {
            None
        } else if self.elected {
            (!progress.enough_replicas).then(|| Err(too_few_replicas("it is stored, but on too few of them")))
        } else {
            (!progress.slave_available).then_some(Ok(response::SLAVE_NOT_AVAILABLE))
        }
    }
}
