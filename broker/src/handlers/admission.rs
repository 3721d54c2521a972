//! Whether a send may be stored, and in which queue.

use gantry_acl::Kind;
use gantry_protocol::body::{Action, SubscriptionGroupConfig, TopicConfig};
use gantry_protocol::name::{self, RETRY_PREFIX};
use gantry_protocol::record::{BatchItem, NewMessage};
use gantry_protocol::{Frame, Perm, SendHeader, property};

use super::{Context, groups, recall};
use crate::access::Caller;
use crate::catalog::Catalog;
use crate::held::{self, Detour, HALF_TOPIC, TIMER_TOPIC, Wishes};
use crate::live::Live;
use crate::refusal::{Answer, Refusal};
use crate::scaling::is_past_grace;
use crate::term::Term;
use crate::topics;

/// The response lists an id for each, and must fit in a frame.
const MAX_BATCH_MESSAGES: usize = 65_536;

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

pub struct Admitted {
    pub queue_id: u32,
    /// Where its one message goes instead.
    pub detour: Option<Detour>,
    /// One more field for the response.
    pub extra: Option<(&'static str, String)>,
}

/// What all the sends of one read are judged by.
pub struct Gate<'a, 'c> {
    pub context: &'a Context,
    pub live: &'a Live,
    pub term: &'a Term,
    pub catalog: &'c Catalog,
    pub now_ms: i64,
}

impl<'a> Gate<'a, '_> {
    /// Checks one request, and adds its messages.
    pub fn admit(
        &self,
        request: &'a Frame<'_>,
        caller: &Caller,
        messages: &mut Vec<NewMessage<'a>>,
    ) -> Result<Admitted, Obstacle> {
        let header = SendHeader::parse(request.code, &request.fields)?;
        self.context.node.require(caller, Kind::Topic.named(header.topic), &[Action::Pub])?;
        check_body(self.live, request.body)?;
        let queue_id = choose_queue(self.writable_topic(&header)?, header.queue_id)?;
        let message = new_message(self.context, self.live, &header, queue_id, request.body);
        if header.batch {
            self.unpack(message, messages)?;
            return Ok(Admitted { queue_id, detour: None, extra: None });
        }
        let wishes = Wishes::of(message.properties);
        let detour = match self.dead_letter(&header)? {
            Some(detour) => Some(detour),
            None => wishes.detour(&message, &self.live.config, self.now_ms)?,
        };
        held::check_size(detour.as_ref().map_or(message, |detour| detour.applied_to(&message)).properties_len())?;
        if let Some(requester) = wishes.reply_to.filter(|_| header.reconsume_times == 0) {
            self.context.node.clients.lock().claims_to_be(self.context.session.id, requester);
        }
        let extra = detour.as_ref().map_or(Ok(None), |detour| self.accept_held(detour, caller))?;
        messages.push(message);
        Ok(Admitted { queue_id, detour, extra })
    }

    fn unpack(&self, batch: NewMessage<'a>, messages: &mut Vec<NewMessage<'a>>) -> Result<(), Refusal> {
        let items = BatchItem::read_all(batch.body)
            .map_err(|error| Refusal::illegal(format_args!("a batch's message is malformed: {error}")))?;
        if !(1..=MAX_BATCH_MESSAGES).contains(&items.len()) {
            return Err(Refusal::illegal(format_args!("a batch must hold 1 to {MAX_BATCH_MESSAGES} messages")));
        }
        if batch.topic.starts_with(RETRY_PREFIX) {
            return Err(Refusal::illegal("a batch cannot go to a retry topic"));
        }
        let require_plain = |message: &NewMessage<'_>| match Wishes::of(message.properties).detour(
            message,
            &self.live.config,
            self.now_ms,
        )? {
            Some(_) => Err(Refusal::illegal("a batch cannot be delayed or transactional")),
            None => held::check_size(message.properties_len()),
        };
        require_plain(&batch)?;
        for item in items {
            let message = NewMessage { flag: item.flag, body: item.body, properties: item.properties, ..batch };
            require_plain(&message)?;
            messages.push(message);
        }
        Ok(())
    }

    /// Returns what the producer needs in order to end or recall it.
    fn accept_held(&self, detour: &Detour, caller: &Caller) -> Result<Option<(&'static str, String)>, Refusal> {
        let busy = |remark| Err(Refusal::unavailable(remark));
        let text = |name| property::text(&detour.properties, name);
        match detour.topic.as_str() {
            HALF_TOPIC if !self.term.transactions.has_room() => busy("too many transactions are open"),
            HALF_TOPIC => {
                let group = text(property::PRODUCER_GROUP).unwrap_or_default();
                let mut clients = self.context.node.clients.lock();
                clients.produces(self.context.session.id, group);
                clients.signs_as(self.context.session.id, caller);
                Ok(text(property::UNIQUE_KEY).map(|id| ("transactionId", id.to_owned())))
            }
            topic if held::is_held(topic) && self.term.timers.is_crowded() => {
                busy("delayed messages fill the disk to diskMaxUsedSpaceRatio, and the rest is needed to deliver them")
            }
            TIMER_TOPIC => Ok(recall::handle_for(&detour.properties, &self.live.config).map(|it| ("recallHandle", it))),
            _ => Ok(None),
        }
    }

    /// Orderly consumers, and those whose send-back has failed, send to their retry topic themselves.
    fn dead_letter(&self, header: &SendHeader<'_>) -> Result<Option<Detour>, Obstacle> {
        let Some(group) = header.topic.strip_prefix(RETRY_PREFIX) else { return Ok(None) };
        let known = self.catalog.groups.get(group).map(|group| group.config.retry_max_times);
        let most =
            groups::most_retries(header.max_reconsume_times, known.unwrap_or(SubscriptionGroupConfig::RETRY_MAX_TIMES));
        // An orderly consumer does this only once it has given up.
        if header.reconsume_times <= most && !self.catalog.locks.contains_key(group) {
            return Ok(None);
        }
        let topic = name::dead_letter_topic(group);
        if !self.catalog.topics.contains_key(&topic) {
            return Err(Obstacle::NeedsTopic(Box::new(TopicConfig::new(topic, 1))));
        }
        let properties = property::edited(header.properties.as_bytes(), &[(property::DELAY_LEVEL, None)]);
        Ok(Some(Detour { topic, queue_id: 0, properties }))
    }

    fn writable_topic(&self, header: &SendHeader<'_>) -> Result<&TopicConfig, Obstacle> {
        let (name, live) = (header.topic, self.live);
        let read_only = |since_ms: Option<i64>| since_ms.is_some_and(|since_ms| is_past_grace(since_ms, self.now_ms));
        if let Some(state) = self.catalog.phase.refuses_sends(self.now_ms) {
            let remark = format_args!("this replica set {state}; send to another");
            return Err(Refusal::denied(remark).into());
        }
        if read_only(
            (!live.permission().contains(Perm::WRITE))
                .then(|| live.permission_set_ms.unwrap_or(self.context.node.started_ms)),
        ) {
            return Err(Refusal::denied("this broker is read-only (brokerPermission)").into());
        }
        match self.catalog.topics.get(name).filter(|_| name != crate::transactions::ABANDONED_TOPIC) {
            Some(topic) if read_only(topic.read_only_since_ms) => {
                return Err(Refusal::denied(format_args!("topic {name} is read-only")).into());
            }
            Some(topic) if is_retiring(&topic.config, header.queue_id) && read_only(topic.narrowed_ms) => {
                let remark = format_args!("queue {} of topic {name} is read-only", header.queue_id);
                return Err(Refusal::denied(remark).into());
            }
            Some(topic) => return Ok(&topic.config),
            None => topics::validate_name(name).map_err(Refusal::invalid)?,
        }
        let new_topic = match (live.built_in_topics.get(name), name.strip_prefix(RETRY_PREFIX)) {
            // From its first message on, it is a topic like any other.
            (Some(built_in), _) => Some(built_in.clone()),
            (_, Some(group)) if !live.config.auto_create_groups && !self.catalog.groups.contains_key(group) => {
                return Err(groups::no_group(group).into());
            }
            (_, Some(_)) => Some(TopicConfig::new(name, 1)),
            _ => live
                .topic(self.catalog, header.default_topic)
                .and_then(|model| topics::inherit(name, model, header.default_topic_queue_nums)),
        };
        Err(new_topic.map_or_else(|| Refusal::no_topic(name).into(), |topic| Obstacle::NeedsTopic(Box::new(topic))))
    }
}

fn is_retiring(topic: &TopicConfig, queue_id: i32) -> bool {
    u32::try_from(queue_id).is_ok_and(|queue_id| (topic.write_queue_nums..topic.queues()).contains(&queue_id))
}

pub fn check_body(live: &Live, body: &[u8]) -> Result<(), Refusal> {
    let (size, limit) = (body.len(), live.config.max_message_size);
    if size > limit {
        return Err(Refusal::illegal(format_args!("the body has {size} bytes; maxMessageSize is {limit}")));
    }
    Ok(())
}

pub fn new_message<'a>(
    context: &Context,
    live: &'a Live,
    header: &SendHeader<'a>,
    queue_id: u32,
    body: &'a [u8],
) -> NewMessage<'a> {
    NewMessage {
        topic: header.topic,
        queue_id,
        flag: header.flag,
        sys_flag: header.sys_flag,
        born_ms: header.born_timestamp,
        born_host: context.session.born_host(),
        store_host: context.node.store_host,
        reconsume_times: header.reconsume_times,
        body,
        properties: header.properties.as_bytes(),
        added_properties: &live.added_properties,
    }
}

pub fn choose_queue(topic: &TopicConfig, wanted: i32) -> Result<u32, Refusal> {
    // A queue that is only readable still takes sends from a route that is not refreshed yet.
    let queues = topic.queues();
    let queue_id = u32::try_from(wanted).unwrap_or_else(|_| fastrand::u32(..topic.write_queue_nums.max(1)));
    if queue_id < queues {
        return Ok(queue_id);
    }
    Err(Refusal::invalid(format_args!(
        "topic {} has {queues} queues, so there is no queue {queue_id}",
        topic.topic_name
    )))
}
