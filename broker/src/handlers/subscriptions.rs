//! Which filter a pull gets.

use std::time::Duration;

use gantry_protocol::body::{CheckClientRequest, MessageModel, SubscriptionData};
use gantry_protocol::code::response;
use gantry_protocol::{Command, PullHeader, fastjson};

use super::Context;
use crate::consumers::filter::{self, Filter};
use crate::node::Node;
use crate::refusal::{Answer, Refusal};

/// Java's pulls overtake the heartbeat that follows a rebalance. An error would pause the queue for 3 s.
const HEARTBEAT_LOOKS: u32 = 20;
const HEARTBEAT_LOOK_INTERVAL: Duration = Duration::from_millis(50);

/// Java asks this when a consumer with a filter other than tags starts.
pub fn check(node: &Node, request: &Command) -> Answer {
    let CheckClientRequest { group, subscription_data: data, .. } = fastjson::from_slice(&request.body)?;
    compile(node, &data.topic, &group, &data.expression_type, &data.sub_string).map(|_| Command::success())
}

pub fn compile(
    node: &Node,
    topic: &str,
    group: &str,
    language: &str,
    expression: &str,
) -> Result<Option<Filter>, Refusal> {
    if language == SubscriptionData::SQL && !node.live().config.allow_sql {
        return Err(Refusal::failed("this broker does not filter by SQL92 (enablePropertyFilter)"));
    }
    let mut parsed = filter::parse(language, expression)
        .map_err(|cause| Refusal::new(response::SUBSCRIPTION_PARSE_FAILED, cause))?;
    if let Some(Filter::Sql(_, probe)) = &mut parsed {
        *probe = node.store().machine().probe(topic, group, expression);
    }
    Ok(parsed)
}

pub async fn filter_for(
    Context { node, session }: &Context,
    header: &PullHeader<'_>,
    may_broadcast: bool,
) -> Result<Option<Filter>, Refusal> {
    let (group, topic) = (header.consumer_group, header.topic);
    if header.class_filter {
        return Err(Refusal::unsupported("filtering by Java class"));
    }
    if let Some(expression) = header.subscription {
        return compile(node, topic, group, header.expression_type, expression);
    }
    for _ in 0..HEARTBEAT_LOOKS {
        let heard = node.roster.lock().subscription(group, topic, session.id);
        match heard.or_else(|| node.store().machine().subscription(group, topic)) {
            Some((MessageModel::Broadcasting, _)) if !may_broadcast => {
                return Err(Refusal::denied(format_args!("group {group} may not consume by broadcast")));
            }
            Some((_, known)) if known.version >= header.sub_version => {
                return compile(node, topic, group, &known.language, &known.expression);
            }
            // Go always sends version 0, and calls even an SQL filter TAG.
            _ if header.sub_version <= 0 => {
                let remark = format_args!("no heartbeat of group {group} has named topic {topic} yet");
                return Err(Refusal::new(response::SUBSCRIPTION_NOT_EXIST, remark));
            }
            // An outdated filter would skip messages for good. Java checks tags again itself, so it can have them all.
            _ if header.expression_type == SubscriptionData::TAG => return Ok(None),
            _ => tokio::time::sleep(HEARTBEAT_LOOK_INTERVAL).await,
        }
    }
    let remark = format_args!("no heartbeat of group {group} has brought this version of its filter on {topic} yet");
    Err(Refusal::new(response::SUBSCRIPTION_NOT_LATEST, remark))
}
