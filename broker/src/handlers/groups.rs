//! Creating, changing and deleting consumer groups.

use gantry_protocol::body::SubscriptionGroupConfig;
use gantry_protocol::code::response;
use gantry_protocol::name::validate_group;
use gantry_protocol::{Command, LogOffset, fastjson};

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
}

impl From<&SubscriptionGroupConfig> for Rights {
    fn from(config: &SubscriptionGroupConfig) -> Self {
        Self { consume_enable: config.consume_enable, consume_broadcast_enable: config.consume_broadcast_enable }
    }
}

/// Finds a group, or creates it if that is allowed.
pub async fn require(node: &Node, name: &str) -> Result<Rights, Refusal> {
    if let Some(group) = node.store().machine().groups.get(name) {
        return Ok((&group.config).into());
    }
    check_creatable(node, name)?;
    let group = with_defaults(name, node.store().extent().end);
    let rights = (&group.config).into();
    // A slave serves reads to a group that the master would create.
    if let Ok(term) = node.term() {
        term.commit(Change::Create { topics: Vec::new(), groups: vec![group] }).await?;
    }
    Ok(rights)
}

/// Whether a group exists or would be created.
pub fn is_allowed(node: &Node, name: &str) -> bool {
    let exists = node.store().machine().groups.contains_key(name);
    exists || check_creatable(node, name).is_ok()
}

pub fn with_defaults(name: &str, log_end: LogOffset) -> Group {
    Group { config: SubscriptionGroupConfig::new(name), created_at: log_end }
}

pub async fn put(Context { node, .. }: Context, request: Command) -> Answer {
    if request.body.len() > MAX_CONFIG_BYTES {
        return Err(Refusal::invalid(format_args!("a group's config may have at most {MAX_CONFIG_BYTES} bytes")));
    }
    let config: SubscriptionGroupConfig = fastjson::from_slice(&request.body)?;
    let name = config.group_name.clone();
    check_new(&node, &name)?;
    node.term()?.commit(Change::PutGroup(Group { config, created_at: node.store().extent().end })).await?;
    tracing::info!(group = name, "group created or updated");
    Ok(Command::success())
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
    if with_offsets {
        term.offsets.lock().forget_group(name);
    }
    term.commit(Change::DeleteGroup { name: name.to_owned(), with_offsets }).await?;
    tracing::info!(group = name, with_offsets, "group deleted");
    Ok(Command::success())
}

pub fn get(node: &Node, request: &Command) -> Answer {
    let name = request.fields.required("group")?;
    json(&node.store().machine().groups.get::<str>(name).ok_or_else(|| no_group(name))?.config)
}

fn check_creatable(node: &Node, name: &str) -> Result<(), Refusal> {
    check_new(node, name)?;
    if node.config.auto_create_groups || TOOL_GROUPS.contains(&name) { Ok(()) } else { Err(no_group(name)) }
}

fn check_new(node: &Node, name: &str) -> Result<(), Refusal> {
    validate_group(name)?;
    let catalog = node.store().machine();
    if catalog.groups.len() >= MAX_GROUPS && !catalog.groups.contains_key(name) {
        return Err(Refusal::invalid(format_args!("this broker has {MAX_GROUPS} groups already")));
    }
    Ok(())
}

fn no_group(name: &str) -> Refusal {
    Refusal::new(response::SUBSCRIPTION_GROUP_NOT_EXIST, format_args!("group {name:?} does not exist; create it first"))
}
