//! Heartbeats and group membership.

use std::sync::Arc;
use std::time::{Duration, Instant};

use gantry_acl::Kind;
use gantry_protocol::body::{Action, ConsumerData, ConsumerIdList, Heartbeat, TopicConfig};
use gantry_protocol::{Command, Language, fastjson, name};

use super::{Context, groups, json};
use crate::access::Caller;
use crate::catalog::{Change, Member, Subscription};
use crate::clients::Client;
use crate::connection::Session;
use crate::consumers::stranded::{BLANK_FOR, Listing};
use crate::node::{Node, now_ms};
use crate::refusal::{Answer, Refusal};
use crate::topics;

const MAX_HEARTBEAT_BYTES: usize = 2 << 20;
const MAX_CLIENT_ID_BYTES: usize = 512;
const MAX_MEMBERS: usize = 200_000;
const JAVA_5_1_3: i32 = 439;

pub async fn heartbeat(Context { node, session }: Context, request: Command, caller: Caller) -> Answer {
    if request.body.len() > MAX_HEARTBEAT_BYTES {
        return Err(Refusal::invalid(format_args!("a heartbeat may have at most {MAX_HEARTBEAT_BYTES} bytes")));
    }
    let Heartbeat { client_id, consumer_data_set: mut consumers, producer_data_set } =
        fastjson::from_slice(&request.body)?;
    check_client_id(&client_id)?;
    let producer_groups = producer_data_set.into_iter().map(|producer| producer.group_name).collect();
    let (language, version) = (request.language, request.version);
    let (id, signer) = (client_id.clone(), Some(caller.clone()));
    let client = Client { id, language, version, producer_groups, heard_ms: now_ms(), caller: signer };
    node.clients.lock().heard(session.id, client);
    // One client can serve many groups, and a group that is not allowed must not keep the others out.
    let mut denial = None;
    consumers.retain(|consumer| may_join(&node, &caller, consumer).map_err(|it| denial.get_or_insert(it)).is_ok());
    consumers.retain(|consumer| groups::rights(&node, &consumer.group_name).is_ok());
    let missing = missing_for(&node, &consumers);

    let expires = Instant::now() + node.config.member_timeout;
    let mut rebalance = Vec::new();
    {
        let mut roster = node.roster.lock();
        let joining = consumers.iter().filter(|consumer| !roster.contains(&consumer.group_name, &client_id)).count();
        if joining > 0 && roster.len() + joining > MAX_MEMBERS {
            return Err(Refusal::failed(format_args!("this broker has {MAX_MEMBERS} consumers already")));
        }
        for consumer in consumers {
            let group = consumer.group_name.clone();
            if roster.heard(&group, &client_id, member(consumer), session.id, expires) {
                rebalance.push(group);
            }
        }
    }
    node.roster_changed(&rebalance);

    if let (Some(change), Ok(term)) = (missing, node.term()) {
        // The member is noted whatever becomes of this, and its next heartbeat tries again.
        if term.commit(change).await.is_ok() {
            node.routes_published().await;
        }
    }
    denial.map_or(Ok(Command::success()), Err)
}

/// A member that could not read one of its topics would still be given queues of it.
fn may_join(node: &Node, caller: &Caller, consumer: &ConsumerData) -> Result<(), Refusal> {
    // Java adds Apache's topic of pop retries by itself, when the broker assigns it queues to pull.
    let pop_retries = format!("{}{}_", name::RETRY_PREFIX, consumer.group_name);
    let chosen = consumer.subscription_data_set.iter().filter(|data| !data.topic.starts_with(&pop_retries));
    let topics = chosen.map(|data| Kind::Topic.named(&data.topic));
    let mut named = [Kind::Group.named(&consumer.group_name)].into_iter().chain(topics);
    named.try_for_each(|resource| node.require(caller, resource, &[Action::Sub]))
}

pub fn unregister(Context { node, session }: &Context, request: &Command) -> Answer {
    let client = request.fields.required("clientID")?;
    if let Some(group) = request.fields.optional("producerGroup")? {
        node.clients.lock().stops_producing(session.id, group);
    }
    if let Some(group) = request.fields.optional("consumerGroup")? {
        let rebalance = node.roster.lock().left(group, client);
        node.roster_changed(&rebalance);
    }
    Ok(Command::success())
}

pub fn list(Context { node, session }: &Context, request: &Command) -> Answer {
    let group: &str = request.fields.required("consumerGroup")?;
    let mut consumer_id_list = node.roster.lock().client_ids(group);
    let is_old_java = request.language == Language::JAVA && request.version < JAVA_5_1_3;
    match node.term() {
        Ok(term) if request.language == Language::GO || is_old_java && term.stranded.lock().is_stalled(group) => {
            let listing = term.stranded.lock().listing(group, session.id, session.origin.connected_at, Instant::now());
            if let Listing::Blank { first } = listing {
                if first {
                    ask_to_rebalance_after(BLANK_FOR, session, group);
                }
                // Java ignores a list that is empty, but not one that lacks itself.
                return json(&ConsumerIdList {
                    consumer_id_list: is_old_java.then(|| "-".to_owned()).into_iter().collect(),
                });
            }
        }
        // This replica may not have heard from every member yet, and one that is left out drops its queues.
        Err(_) if node.is_elected() => {
            consumer_id_list
                .extend(node.store().machine().members.get(group).into_iter().flat_map(|it| it.keys().cloned()));
            consumer_id_list.sort();
            consumer_id_list.dedup();
        }
        _ => {}
    }
    if consumer_id_list.is_empty() {
        return Err(Refusal::failed(format_args!("group {group:?} has no consumer on this broker")));
    }
    json(&ConsumerIdList { consumer_id_list })
}

/// A replica that has only just started has no other connection on which to reach a Go client.
pub fn wake_if_stranded(Context { node, session }: &Context) {
    if let Ok(term) = node.term()
        && let Some(group) = term.stranded.lock().group_to_wake(session.origin.connected_at, Instant::now())
    {
        session.ask_to_rebalance(group);
    }
}

pub fn ask_to_rebalance_after(delay: Duration, session: &Arc<Session>, group: &str) {
    let (session, group) = (session.clone(), group.to_owned());
    tokio::spawn(async move {
        tokio::time::sleep(delay).await;
        session.ask_to_rebalance(&group);
    });
}

pub fn check_client_id(id: &str) -> Result<(), Refusal> {
    if (1..=MAX_CLIENT_ID_BYTES).contains(&id.len()) {
        return Ok(());
    }
    Err(Refusal::invalid(format_args!("a client id must have 1 to {MAX_CLIENT_ID_BYTES} bytes")))
}

fn member(consumer: ConsumerData) -> Member {
    let subscriptions = consumer.subscription_data_set.into_iter().map(|data| {
        (
            data.topic,
            Subscription { language: data.expression_type, expression: data.sub_string, version: data.sub_version },
        )
    });
    Member {
        consume_type: consumer.consume_type,
        message_model: consumer.message_model,
        consume_from: consumer.consume_from_where,
        subscriptions: subscriptions.collect(),
    }
}

/// The groups and retry topics that these consumers need and the catalog lacks.
fn missing_for(node: &Node, consumers: &[ConsumerData]) -> Option<Change> {
    let log_end = node.store().extent().end;
    let catalog = node.store().machine();
    let (mut topics, mut groups) = (Vec::new(), Vec::new());
    for name in consumers.iter().map(|consumer| &consumer.group_name) {
        let known = catalog.groups.get(name);
        groups.extend(known.is_none().then(|| groups::with_defaults(name, log_end)));
        let retry = TopicConfig::new(name::retry_topic(name), known.map_or(1, |group| group.config.retry_queue_nums));
        let fits = catalog.topics.len() + topics.len() < topics::MAX_TOPICS && topics::validate(&retry).is_ok();
        if fits && retry.write_queue_nums > 0 && !catalog.topics.contains_key(&retry.topic_name) {
            topics.push(retry);
        }
    }
    (!topics.is_empty() || !groups.is_empty()).then_some(Change::Create { topics, groups })
}
