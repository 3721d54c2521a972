//! Request modes, and the queues of consumers that leave their choice to the broker.

use gantry_protocol::body::{MessageModel, Route};
use gantry_protocol::code::response;
use gantry_protocol::name::RETRY_PREFIX;
use gantry_protocol::pop::{
    AssignedQueue, Assignment, AssignmentQuery, Assignments, ConsumeMode, ModeSetting, ModeTable, RequestMode,
};
use gantry_protocol::{Command, Perm, fastjson};

use crate::catalog::Change;
use crate::handlers::{Context, groups, json};
use crate::node::Node;
use crate::pop::allocation::{self, Queue, Strategy};
use crate::refusal::{Answer, Refusal};

pub async fn set_mode(Context { node, .. }: Context, request: Command) -> Answer {
    let ModeSetting { topic, consumer_group: group, mode } = fastjson::from_slice(&request.body)?;
    let term = node.term()?;
    if topic.starts_with(RETRY_PREFIX) {
        return Err(Refusal::new(response::NO_PERMISSION, "a retry topic is always pulled"));
    }
    // mqadmin goes to every set and stops at the first refusal, so a topic that only other sets have will do.
    let is_here = node.store().machine().topics.contains_key(&topic);
    if !is_here && node.directory.route(&topic).await.is_err() {
        return Err(Refusal::no_topic(&topic));
    }
    groups::require(&node, &group).await?;
    term.commit(Change::Mode { group: group.clone(), topic: topic.clone(), mode: Some(mode) }).await?;
    tracing::info!(topic, group, ?mode, "request mode set");
    node.notify_members(&group);
    Ok(Command::success())
}

pub fn all_modes(node: &Node) -> Answer {
    let mut table = ModeTable::default();
    for (group, topics) in &node.store().machine().modes {
        for (topic, &mode) in topics {
            let setting = ModeSetting { topic: topic.clone(), consumer_group: group.clone(), mode };
            table.message_request_mode_map.entry(topic.clone()).or_default().insert(group.clone(), setting);
        }
    }
    json(&table)
}

pub async fn assign(Context { node, .. }: Context, request: Command) -> Answer {
    let AssignmentQuery { topic, consumer_group: group, client_id, strategy_name, message_model } =
        fastjson::from_slice(&request.body)?;
    node.term()?;
    let strategy = Strategy::named(&strategy_name).ok_or_else(|| {
        Refusal::invalid(format_args!("the broker assigns queues by AVG or AVG_BY_CIRCLE, not {strategy_name:.100?}"))
    })?;
    // Without a route or a heartbeat, the client keeps what it has, and soon asks again.
    let route = match node.directory.route(&topic).await {
        Err(Refusal::Error(response::TOPIC_NOT_EXIST, _)) => return json(&Assignments::default()),
        route => route?,
    };
    let mut members = node.roster.lock().client_ids(&group);
    members.sort_unstable();
    let (mode, place) = match (message_model, members.binary_search(&client_id)) {
        (MessageModel::Broadcasting, _) => (ConsumeMode::default(), (0, 1)),
        (MessageModel::Clustering, Ok(place)) => (mode_of(&node, &group, &topic), (place, members.len())),
        (MessageModel::Clustering, Err(_)) => return json(&Assignments::default()),
    };
    let assigned = |(broker, queue_id): Queue<'_>| Assignment {
        message_queue: AssignedQueue { topic: topic.clone(), broker_name: broker.to_owned(), queue_id },
        mode: mode.mode,
    };
    let share = allocation::share(&readable(&route), place, strategy, mode);
    json(&Assignments { message_queue_assignments: Some(share.into_iter().map(assigned).collect()) })
}

fn mode_of(node: &Node, group: &str, topic: &str) -> ConsumeMode {
    let set = node.store().machine().modes.get(group).and_then(|topics| topics.get(topic)).copied();
    set.unwrap_or(ConsumeMode {
        mode: if topic.starts_with(RETRY_PREFIX) { RequestMode::Pull } else { node.config.default_request_mode },
        pop_share_queue_num: node.config.default_pop_share,
    })
}

/// In the order in which clients sort them.
fn readable(route: &Route) -> Vec<Queue<'_>> {
    let sets = route.queue_datas.iter().filter(|set| set.perm.contains(Perm::READ));
    let mut queues: Vec<_> =
        sets.flat_map(|set| (0..set.read_queue_nums as i32).map(|id| (set.broker_name.as_str(), id))).collect();
    queues.sort_unstable();
    queues
}
