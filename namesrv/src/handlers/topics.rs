//! Routes and lists of topics.

use gantry_protocol::body::{DIALLED, Route};
use gantry_protocol::{Command, Perm, fastjson};

use super::kv::{ORDERED_TOPICS, WRITES_OFF};
use super::{Answer, Failure, json};
use crate::listeners::View;
use crate::state::State;

/// Bits of a topic's `topicSysFlag`.
pub(super) const UNIT_FLAG: i32 = 1;
pub(super) const UNIT_SUB_FLAG: i32 = 2;

pub(super) fn route(state: &State, request: &Command, view: Option<&View>) -> Answer {
    let topic = request.fields.required("topic")?;
    let routes = state.routes.lock();
    let mut route = routes.route(topic).ok_or_else(|| Failure::NoTopic(topic.to_owned()))?;
    if request.fields.get(DIALLED).is_some() {
        route.epochs = routes.epochs(&route);
    }
    drop(routes);
    if let Some(view) = view {
        view.translate_route(&mut route);
    }
    if route.broker_datas.is_empty() {
        return Err(Failure::Unreachable(topic.to_owned()));
    }
    let kv = state.kv.table();
    for queues in route.queue_datas.iter_mut().filter(|queues| kv.get(WRITES_OFF, &queues.broker_name).is_some()) {
        queues.perm = queues.perm.without(Perm::WRITE);
    }
    if state.config.order_message_enable {
        route.order_topic_conf = kv.get(ORDERED_TOPICS, topic).map(str::to_owned);
    }
    Ok(Command::success().with_body(route.encode()))
}

/// Lists the topics that have all of the bits `set` and none of `clear`.
pub(super) fn with_flags(state: &State, set: i32, clear: i32) -> Answer {
    Ok(json(&state.routes.lock().topics(|_, flags| flags & (set | clear) == set)))
}

pub(super) fn of_the_system(state: &State, view: Option<&View>) -> Answer {
    let mut list = state.routes.lock().system_topics();
    if let Some(view) = view {
        list.broker_addr = list.broker_addr.and_then(|inside| view.address(&inside));
    }
    Ok(json(&list))
}

pub(super) fn of_cluster(state: &State, request: &Command) -> Answer {
    let wanted: &str = request.fields.required("cluster")?;
    Ok(json(&state.routes.lock().topics(|cluster, _| cluster == wanted)))
}

pub(super) fn add(state: &State, request: &Command) -> Answer {
    let route: Route = fastjson::from_slice(&request.body)?;
    state.routes.lock().add_topic(request.fields.required("topic")?, &route.queue_datas)?;
    Ok(Command::success())
}

pub(super) fn delete(state: &State, request: &Command) -> Answer {
    state.routes.lock().delete_topic(request.fields.required("topic")?, request.fields.optional("clusterName")?);
    Ok(Command::success())
}
