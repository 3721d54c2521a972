//! Reads what one master has, be it Gantry's or Apache's.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use gantry_protocol::body::{AclInfo, ConsumerOffsetTable, SubscriptionGroupConfig, USER_SUBJECT, User, UserInfo};
use gantry_protocol::code::{request, response};
use gantry_protocol::pop::ModeTable;
use gantry_protocol::scaling::Inventory;
use gantry_protocol::{Command, QueueOffset};
use serde::de::DeserializeOwned;
use serde_json::json;

use super::Part;
use super::file::{Contents, Offsets};
use crate::output::note;
use crate::reach::{Master, Reach};
use crate::{group, topic};

/// Without what brokers make by themselves. A password that the broker does not tell is empty.
pub async fn contents(reach: &Reach, master: &Master, without: &[Part]) -> Result<Contents> {
    let has = |part| !without.contains(&part);
    let read = async {
        let mut contents = Contents::default();
        if has(Part::Topics) {
            contents.topics = topic::all_on(master).await?;
            contents.topics.retain(|name, _| !topic::is_built_in(master, name));
        }
        if has(Part::Groups) {
            let all = group::all_on(master).await?;
            let groups = all.subscription_group_table.into_iter().filter(|(name, _)| !group::is_built_in(name));
            contents.groups = groups.map(|(name, config)| (name, without_defaults(config))).collect();
            for (group, topics) in all.forbidden_table {
                for (topic, _) in topics.into_iter().filter(|(_, bits)| *bits != 0) {
                    contents.forbidden.entry(group.clone()).or_default().insert(topic);
                }
            }
            // Apache's brokers before 5.0 have no pop.
            let ask = Command::request(request::GET_ALL_MESSAGE_REQUEST_MODE);
            let modes = master.server.fetch_unless::<ModeTable>(response::REQUEST_CODE_NOT_SUPPORTED, ask).await?;
            for it in modes.unwrap_or_default().message_request_mode_map.into_values().flat_map(BTreeMap::into_values) {
                if contents.groups.contains_key(&it.consumer_group) {
                    contents.modes.entry(it.consumer_group).or_default().insert(it.topic, it.mode);
                }
            }
        }
        if has(Part::Users) {
            let users = if reach.is_member() { users_for_member(master).await } else { users(master).await };
            contents.users = users.context("cannot read the users, which --without users leaves out")?;
            contents.users.values_mut().for_each(sort_policies);
        }
        if has(Part::Offsets) {
            contents.offsets = offsets(master).await?;
        }
        anyhow::Ok(contents)
    };
    read.await.with_context(|| master.name().to_owned())
}

/// Apache spells these out and Gantry does not, which is no difference.
fn without_defaults(mut config: SubscriptionGroupConfig) -> SubscriptionGroupConfig {
    let defaults = json!({
        "attributes": {}, "consumeTimeoutMinute": 15, "groupRetryPolicy": {"type": "CUSTOMIZED"}, "groupSysFlag": 0,
    });
    config.other.retain(|key, value| defaults.get(key) != Some(value));
    config
}

/// The most specific entry decides, so their order means nothing.
pub fn sort_policies(user: &mut User) {
    user.policies.retain(|policy| !policy.entries.is_empty());
    user.policies.sort_by_key(|policy| policy.policy_type);
    for policy in &mut user.policies {
        policy.entries.sort_by(|one, other| one.resource.cmp(&other.resource));
        policy.entries.iter_mut().for_each(|entry| entry.actions.sort());
    }
}

async fn users_for_member(master: &Master) -> Result<BTreeMap<String, User>> {
    let (mut users, mut next) = (BTreeMap::new(), Some(Inventory::USER_MARK.to_string()));
    while let Some(after) = next {
        let page: Inventory =
            master.server.fetch(Command::request(request::GET_INVENTORY).with_field("after", after)).await?;
        users.extend(page.users);
        next = page.next;
    }
    Ok(users)
}

async fn users(master: &Master) -> Result<BTreeMap<String, User>> {
    let mut users = BTreeMap::new();
    for UserInfo { username, password, user_type, user_status } in listing(master, UserInfo::list_request("")).await? {
        let (user_type, user_status) = (user_type.unwrap_or_default(), user_status.unwrap_or_default());
        let password = password.unwrap_or_default();
        users.insert(username.clone(), User { username, password, user_type, user_status, policies: Vec::new() });
    }
    if users.is_empty() {
        return Ok(users);
    }
    for AclInfo { subject, policies } in listing(master, AclInfo::list_request("", "")).await? {
        if let Some(user) = subject.strip_prefix(USER_SUBJECT).and_then(|name| users.get_mut(name)) {
            user.policies = policies;
        }
    }
    Ok(users)
}

async fn listing<T: DeserializeOwned>(master: &Master, request: Command) -> Result<Vec<T>> {
    let server = &master.server;
    let answer = server.call(request).await?;
    // That is how Apache 5 fails when it is not set up to keep any.
    let keeps_none = answer.remark.as_ref().is_some_and(|remark| remark.contains("MetadataProvider is not configured"));
    match answer.code {
        response::SUCCESS if answer.body.is_empty() => Ok(Vec::new()),
        response::SUCCESS => server.body(&answer),
        response::REQUEST_CODE_NOT_SUPPORTED => {
            note(format_args!("{} keeps its users, if any, in plain_acl.yml; copy that file.", master.name()));
            Ok(Vec::new())
        }
        _ if keeps_none => Ok(Vec::new()),
        _ => Err(server.refusal(&answer)),
    }
}

async fn offsets(master: &Master) -> Result<Offsets> {
    let all: ConsumerOffsetTable = master.server.fetch(Command::request(request::GET_ALL_CONSUMER_OFFSET)).await?;
    let mut offsets = Offsets::new();
    for (key, queues) in all.offset_table {
        let Some((topic, group)) = ConsumerOffsetTable::split_key(&key) else { continue };
        // With a second `@` it is the progress of a broadcast group, whose members keep their own offsets.
        if group.contains('@') || group::is_built_in(group) || topic::is_built_in(master, topic) {
            continue;
        }
        for (queue, offset) in queues {
            let Ok(offset) = offset.try_into().map(QueueOffset) else { continue };
            offsets.entry(group.to_owned()).or_default().entry(topic.to_owned()).or_default().insert(queue, offset);
        }
    }
    Ok(offsets)
}
