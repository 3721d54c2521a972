//! What tools ask about connected clients, and the questions that the broker passes on to them.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::join_all;
use gantry_acl::Kind;
use gantry_protocol::body::{Action, ConsumerStatus};
use gantry_protocol::code::{request as code, response};
use gantry_protocol::{Command, fastjson};
use serde_json::{Value, json};

use super::{Context, json, query, with_body};
use crate::access::Permit;
use crate::clients::Client;
use crate::connection::Session;
use crate::consumers::ConnectionId;
use crate::node::Node;
use crate::refusal::{Answer, Refusal};

pub fn consumers(node: &Node, request: &Command) -> Answer {
    let group: &str = request.fields.required("consumerGroup")?;
    let members = node.roster.lock().members(group);
    let Some(first) = members.values().next() else {
        return Err(Refusal::new(response::CONSUMER_NOT_ONLINE, not_online(group)));
    };
    let mut subscriptions: Vec<_> = members.values().flat_map(|member| &member.subscriptions).collect();
    subscriptions.sort_by_key(|(_, subscription)| subscription.version);
    let newest: BTreeMap<_, _> =
        subscriptions.into_iter().map(|(topic, subscription)| (topic, subscription.data(topic))).collect();
    // A member that this master has inherited may not have introduced itself yet.
    let describe = |id: &String| {
        let connection = node.clients.lock().connection_of(id);
        let known = connection.and_then(|on| Some((on, node.clients.lock().get(on)?.clone())));
        known.map_or_else(
            || json!({"clientId": id, "clientAddr": "", "language": "OTHER", "version": 0}),
            |(on, client)| connection_of(node, on, &client),
        )
    };
    json(&json!({
        "connectionSet": members.keys().map(describe).collect::<Vec<_>>(),
        "subscriptionTable": newest,
        "consumeType": first.consume_type,
        "messageModel": first.message_model,
        "consumeFromWhere": first.consume_from,
    }))
}

pub fn subscription(node: &Node, request: &Command) -> Answer {
    let (group, topic): (&str, &str) = (request.fields.required("group")?, request.fields.required("topic")?);
    let known = node.roster.lock().newest_subscription(group, topic);
    json(
        &json!({"group": group, "topic": topic, "subscriptionData": known.map(|subscription| subscription.data(topic))}),
    )
}

pub fn producers(node: &Node, request: &Command) -> Answer {
    let group: &str = request.fields.required("producerGroup")?;
    let in_group = introduced(node).into_iter().filter(|(_, client)| client.producer_groups.contains(group));
    let connections: Vec<_> = in_group.map(|(on, client)| connection_of(node, on, &client)).collect();
    if connections.is_empty() {
        return Err(Refusal::failed(format_args!("producer group {group:.300?} has no client on this broker")));
    }
    json(&json!({"connectionSet": connections}))
}

pub fn all_producers(node: &Node) -> Answer {
    let mut groups = BTreeMap::<String, Vec<Value>>::new();
    for (on, client) in introduced(node) {
        let mut producer = connection_of(node, on, &client);
        (producer["remoteIP"], producer["lastUpdateTimestamp"]) =
            (producer["clientAddr"].clone(), client.heard_ms.into());
        client.producer_groups.into_iter().for_each(|group| groups.entry(group).or_default().push(producer.clone()));
    }
    json(&json!({"data": groups}))
}

pub async fn running_info(Context { node, .. }: Context, request: Command) -> Answer {
    let consumer = named_consumer(&node, &request)?;
    let mut question = Command::request(request.code);
    for (name, value) in request.fields.iter().filter(|(name, _)| !gantry_acl::is_credential(name)) {
        question.fields.push(name.to_owned(), value.to_owned());
    }
    node.call(&consumer, question).await
}

pub async fn consume_directly(Context { node, .. }: Context, request: Command, permit: Permit) -> Answer {
    let consumer = named_consumer(&node, &request)?;
    let stored = query::delivered_message(&node, query::offset_in_id(&request)?, &permit).await?;
    let topic = Kind::Topic.named(stored.record().topic);
    if !node.client_may(&consumer, topic, Action::Sub) {
        return Err(Refusal::denied(format_args!("the consumer's user lacks Sub on {topic}")));
    }
    let mut order = Command::request(request.code).with_field("brokerName", &node.config.broker_name);
    for field in ["consumerGroup", "clientId", "msgId"] {
        order = order.with_field(field, request.fields.required::<&str>(field)?);
    }
    node.call(&consumer, order.with_field("topic", stored.record().topic).with_body(stored.into_bytes())).await
}

/// The offsets that the members hold themselves. One that does not answer is left out.
pub async fn member_offsets(Context { node, .. }: Context, request: Command) -> Answer {
    let (topic, group): (&str, &str) = (request.fields.required("topic")?, request.fields.required("group")?);
    let only = request.fields.get("clientAddr").filter(|client| !client.trim().is_empty());
    let members = node.roster.lock().client_ids(group);
    if members.is_empty() {
        return Err(Refusal::failed(not_online(group)));
    }
    let question =
        Command::request(code::GET_CONSUMER_STATUS_FROM_CLIENT).with_field("topic", topic).with_field("group", group);
    let ask = async |client: &String| {
        let answer = node.call(&*node.session_of(client)?, question.clone()).await.ok()?;
        let status: ConsumerStatus = fastjson::from_slice(&answer.body).ok()?;
        Some((client.clone(), fastjson::object_keyed_map(&status.message_queue_table)))
    };
    let mut asked = Vec::new();
    for client in members.iter().filter(|client| only.is_none_or(|only| only == *client)) {
        asked.push(ask(client));
    }
    let answers: Vec<_> = join_all(asked).await.into_iter().flatten().collect();
    let table = fastjson::object(answers.iter().map(|(client, offsets)| (client.as_str(), offsets.clone())));
    with_body(fastjson::object([("consumerTable", table)]))
}

fn named_consumer(node: &Node, request: &Command) -> Result<Arc<Session>, Refusal> {
    let (group, client): (&str, &str) =
        (request.fields.required("consumerGroup")?, request.fields.required("clientId")?);
    let is_member = node.roster.lock().contains(group, client);
    let session = node.session_of(client).filter(|_| is_member);
    session.ok_or_else(|| Refusal::failed(format_args!("consumer {client:.300?} of group {group:.300?} is not online")))
}

/// Each client that has sent a heartbeat, on its newest connection.
fn introduced(node: &Node) -> Vec<(ConnectionId, Client)> {
    let clients = node.clients.lock();
    let heard = clients.all().filter(|(_, client)| client.heard_ms > 0);
    let mut heard: Vec<_> = heard.map(|(on, client)| (on, client.clone())).collect();
    heard.sort_by(|(on, client), (other_on, other)| (&client.id, other_on).cmp(&(&other.id, on)));
    heard.dedup_by(|(_, later), (_, first)| later.id == first.id);
    heard
}

fn connection_of(node: &Node, on: ConnectionId, client: &Client) -> Value {
    let address = node.session(on).map(|session| session.origin.address.to_string()).unwrap_or_default();
    json!({"clientId": client.id, "clientAddr": address, "language": client.language.name(), "version": client.version})
}

fn not_online(group: &str) -> String {
    format!("the consumer group {group:.300?} is not online")
}
