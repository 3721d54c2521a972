//! Writes one item of a backup to a master, by requests that Gantry and Apache both take.

use anyhow::Result;
use gantry_protocol::Command;
use gantry_protocol::body::{AclInfo, User, UserInfo};
use gantry_protocol::code::request;

use super::plan::Item;
use crate::reach::{Master, about};
use crate::{group, topic};

pub async fn put(master: &Master, item: &Item) -> Result<()> {
    for request in requests(item) {
        master.server.call_ok(request).await?;
    }
    Ok(())
}

fn requests(item: &Item) -> Vec<Command> {
    vec![match item {
        Item::Topic { saved, present } => topic::put_request(saved, present.as_ref()),
        Item::Group { saved } => group::put_request(saved),
        Item::Forbidden { group, topic } => about(request::UPDATE_AND_GET_GROUP_FORBIDDEN, topic)
            .with_field("group", group)
            .with_field("readable", false),
        Item::Mode(setting) => setting.to_command(),
        Item::User { saved, present } => return for_user(saved, present.as_ref()),
        // A running consumer would overwrite a plain commit.
        Item::Offset { group, topic, queue, saved, present: Some(_) } => {
            group::reset_request(topic, group, *queue, *saved)
        }
        Item::Offset { group, topic, queue, saved, present: None } => about(request::UPDATE_CONSUMER_OFFSET, topic)
            .with_field("consumerGroup", group)
            .with_field("queueId", queue)
            .with_field("commitOffset", saved),
    }]
}

/// Entries are added before any is taken away, so that a running client keeps the rights that it has in both.
fn for_user(saved: &User, present: Option<&User>) -> Vec<Command> {
    let info = UserInfo { password: Some(saved.password.clone()), ..saved.info() };
    let mut requests = vec![if present.is_some() { info.update_request() } else { info.create_request() }];
    requests.extend((!saved.policies.is_empty()).then(|| saved.acl().create_request()));
    for policy in present.iter().flat_map(|user| &user.policies) {
        let kept = saved.policies.iter().filter(|it| it.policy_type == policy.policy_type).flat_map(|it| &it.entries);
        for entry in policy.entries.iter().filter(|entry| kept.clone().all(|it| it.resource != entry.resource)) {
            let deletion = AclInfo::delete_request(&saved.username, Some(&entry.resource));
            requests.push(deletion.with_field("policyType", policy.policy_type.name()));
        }
    }
    requests
}
