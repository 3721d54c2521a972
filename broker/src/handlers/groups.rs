//! Creating, changing and deleting consumer groups.

use gantry_protocol::body::{MASTER_ID, SubscriptionGroupConfig};
use gantry_protocol::code::{request, response};
use gantry_protocol::name::validate_group;
use gantry_protocol::{Command, LogOffset, fastjson};
use serde::Deserialize;

use super::{Context, json};
use crate::catalog::{Change, Group};
use crate::node::Node;
use crate::refusal::{Answer, Refusal};

const MAX_GROUPS: usize = 100_000;
const MAX_CONFIG_BYTES: usize = 16 << 10;
/// Apache's tools count on these, whatever `autoCreateSubscriptionGroup` says.
const TOOL_GROUPS: [&str; 2] = ["TOOLS_CONSUMER", "SELF_TEST_C_GROUP"];

/// What a group's config says about its pulls.
pub struct Rights {
    pub consume_enable: bool,
    pub consume_broadcast_enable: bool,
    /// The ids of the replicas that it reads from, if slaves may be read.
    pub usual_replica: u64,
    pub replica_when_slow: u64,
}

impl From<&SubscriptionGroupConfig> for Rights {
    fn from(config: &SubscriptionGroupConfig) -> Self {
        Self {
            consume_enable: config.consume_enable,
            consume_broadcast_enable: config.consume_broadcast_enable,
            usual_replica: config.broker_id.try_into().unwrap_or(MASTER_ID),
            replica_when_slow: config.which_broker_when_consume_slowly.try_into().unwrap_or(MASTER_ID),
        }
    }
}

/// Those of a group that exists, or that would be created.
pub fn rights(node: &Node, name: &str) -> Result<Rights, Refusal> {
    let known = node.store().machine().groups.get(name).map(|group| Rights::from(&group.config));
    known.map_or_else(|| check_creatable(node, name).map(|()| (&SubscriptionGroupConfig::default()).into()), Ok)
}

/// Creates a group if it does not exist and that is allowed.
pub async fn require(node: &Node, name: &str) -> Result<(), Refusal> {
    if node.store().machine().groups.contains_key(name) {
        return Ok(());
    }
    check_creatable(node, name)?;
    // A slave serves reads to a group that the master would create. And what a tool reads leaves no trace.
    if let Ok(term) = node.term()
        && !TOOL_GROUPS.contains(&name)
    {
        let groups = vec![with_defaults(name, node.store().extent().end)];
        term.commit(Change::Create { topics: Vec::new(), groups }).await?;
    }
    Ok(())
}

/// Clients send the default limit when their user has set none, and that must not overrule the group's own.
pub fn most_retries(asked: Option<i32>, groups: i32) -> i32 {
    asked.filter(|&asked| asked != SubscriptionGroupConfig::RETRY_MAX_TIMES).unwrap_or(groups)
}

pub fn with_defaults(name: &str, log_end: LogOffset) -> Group {
    Group { config: SubscriptionGroupConfig::new(name), created_at: log_end }
}

/// The configs in a request for one group, or for a list of them.
pub fn listed(request: &Command) -> Result<Vec<SubscriptionGroupConfig>, Refusal> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct List {
        group_config_list: Vec<SubscriptionGroupConfig>,
    }
    // Settings that we do not know are kept as a tree, which takes many times the size of its text.
    const MAX_BODY_BYTES: usize = 4 << 20;
    if request.body.len() > MAX_BODY_BYTES {
        return Err(Refusal::invalid("one request may hold 4 MiB of group settings; send fewer at a time"));
    }
    Ok(match request.code {
        request::UPDATE_AND_CREATE_SUBSCRIPTIONGROUP => vec![fastjson::from_slice(&request.body)?],
        _ => fastjson::from_slice::<List>(&request.body)?.group_config_list,
    })
}

/// Changes nothing unless every config is sound.
pub async fn put(Context { node, .. }: Context, request: Command) -> Answer {
    let configs = listed(&request)?;
    for (earlier, config) in configs.iter().enumerate() {
        check_config(&node, config, earlier)?;
    }
    let (term, mut end) = (node.term()?, LogOffset(0));
    for config in configs {
        tracing::info!(group = config.group_name, "group created or updated");
        end = term.append(Change::PutGroup(Group { config, created_at: node.store().extent().end }))?;
    }
    term.committed(end).await?;
    Ok(Command::success())
}

/// Says whether a group may read a topic, after changing that if `readable` is given.
pub async fn forbid(Context { node, .. }: Context, request: Command) -> Answer {
    let (group, topic): (&str, &str) = (request.fields.required("group")?, request.fields.required("topic")?);
    if let Some(readable) = request.fields.optional::<bool>("readable")? {
        let term = node.term()?;
        if !readable {
            node.with_topic(topic, |_| ())?;
        }
        rights(&node, group)?;
        term.commit(Change::Forbid { group: group.to_owned(), topic: topic.to_owned(), forbidden: !readable }).await?;
        node.journal.wake_pulls(topic);
    }
    let readable = node.store().machine().forbidden.get(group).is_none_or(|topics| !topics.contains(topic));
    json(&serde_json::json!({"group": group, "topic": topic, "readable": readable}))
}

pub async fn delete(Context { node, .. }: Context, request: Command) -> Answer {
    let name: &str = request.fields.required("groupName")?;
    validate_group(name)?;
    // Java 4 and Java 5 name the field differently.
    let mut with_offsets = false;
    for field in ["removeOffset", "cleanOffset"] {
        with_offsets |= request.fields.optional(field)? == Some(true);
    }
    let term = node.term()?;
    term.committed(term.append_group_deletion(name, with_offsets)?).await?;
    tracing::info!(group = name, with_offsets, "group deleted");
    Ok(Command::success())
}

pub fn get(node: &Node, request: &Command) -> Answer {
    let name = request.fields.required("group")?;
    json(&node.store().machine().groups.get::<str>(name).ok_or_else(|| no_group(name))?.config)
}

pub fn check_config(node: &Node, config: &SubscriptionGroupConfig, earlier: usize) -> Result<(), Refusal> {
    if fastjson::to_vec(config).len() > MAX_CONFIG_BYTES {
        return Err(Refusal::invalid(format_args!("a group's config may have at most {MAX_CONFIG_BYTES} bytes")));
    }
    check_new(node, &config.group_name, earlier)
}

fn check_creatable(node: &Node, name: &str) -> Result<(), Refusal> {
    check_new(node, name, 0)?;
    if node.live().config.auto_create_groups || TOOL_GROUPS.contains(&name) { Ok(()) } else { Err(no_group(name)) }
}

/// `earlier` more groups are created by the same request.
fn check_new(node: &Node, name: &str, earlier: usize) -> Result<(), Refusal> {
    validate_group(name)?;
    let catalog = node.store().machine();
    if catalog.groups.len() + earlier >= MAX_GROUPS && !catalog.groups.contains_key(name) {
        return Err(Refusal::invalid(format_args!("this broker has {MAX_GROUPS} groups already")));
    }
    Ok(())
}

pub fn no_group(name: &str) -> Refusal {
    Refusal::new(response::SUBSCRIPTION_GROUP_NOT_EXIST, format_args!("group {name:?} does not exist; create it first"))
}
