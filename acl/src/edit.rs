//! What the user and ACL commands do to a user. Each has the same result if it is repeated, because `mqadmin` sends it
//! to every replica of a set.

use std::collections::BTreeSet;

use gantry_protocol::body::{Policy, PolicyEntry, PolicyType, User, UserInfo};

use crate::InvalidUser;
use crate::resource::Pattern;

/// What is absent or blank stays as it is.
pub fn update(user: User, info: &UserInfo) -> User {
    User {
        password: info
            .password
            .clone()
            .filter(|password| !password.reveal().trim().is_empty())
            .unwrap_or(user.password),
        user_type: info.user_type.unwrap_or(user.user_type),
        user_status: info.user_status.unwrap_or(user.user_status),
        ..user
    }
}

/// The new entries take the place of those for the same resources.
pub fn put_entries(mut user: User, policies: &[Policy]) -> Result<User, InvalidUser> {
    if policies.iter().all(|policy| policy.entries.is_empty()) {
        return Err(InvalidUser("the ACL has no entry".to_owned()));
    }
    for policy_type in [PolicyType::Custom, PolicyType::Default] {
        let mut newer = Vec::new();
        for entry in policies.iter().filter(|policy| policy.policy_type == policy_type).flat_map(|it| &it.entries) {
            newer.push(PolicyEntry { resource: canonical(&entry.resource)?, ..entry.clone() });
        }
        remove(&mut user, policy_type, &newer.iter().map(|entry| entry.resource.clone()).collect());
        match user.policies.iter_mut().find(|policy| policy.policy_type == policy_type) {
            Some(policy) => policy.entries.extend(newer),
            None if newer.is_empty() => {}
            None => user.policies.push(Policy { policy_type, entries: newer }),
        }
    }
    user.policies.sort_by_key(|policy| policy.policy_type);
    Ok(user)
}

/// Without a resource, every policy goes.
pub fn delete_entries(mut user: User, policy_type: PolicyType, resource: Option<&str>) -> Result<User, InvalidUser> {
    match resource {
        Some(resource) => remove(&mut user, policy_type, &[canonical(resource)?].into()),
        None => user.policies.clear(),
    }
    Ok(user)
}

fn remove(user: &mut User, policy_type: PolicyType, resources: &BTreeSet<String>) {
    for policy in user.policies.iter_mut().filter(|policy| policy.policy_type == policy_type) {
        policy.entries.retain(|entry| !canonical(&entry.resource).is_ok_and(|known| resources.contains(&known)));
    }
    user.policies.retain(|policy| !policy.entries.is_empty());
}

fn canonical(resource: &str) -> Result<String, InvalidUser> {
    Pattern::parse(resource.trim()).map(|pattern| pattern.to_string()).map_err(InvalidUser)
}

#[cfg(test)]
mod tests {
    use gantry_protocol::body::Action::{Pub, Sub};

    use super::*;

    #[test]
    fn an_entry_replaces_the_one_for_its_resource_however_that_is_spelt() {
        let (kept, newer) = (PolicyEntry::allow("Group:g", &[Sub]), PolicyEntry::deny("Topic:t", &[Sub]));
        let ann = User::new("ann", "p").with_entries([PolicyEntry::allow("topic:t", &[Pub]), kept.clone()]);
        let edit = ann.clone().with_entries([PolicyEntry { resource: "TOPIC:t".into(), ..newer.clone() }]).policies;
        let edited = put_entries(ann.clone(), &edit).unwrap();
        assert_eq!(edited, ann.clone().with_entries([kept.clone(), newer]));
        assert_eq!(put_entries(edited.clone(), &edit).unwrap(), edited);

        let without = |policy_type, resource| delete_entries(edited.clone(), policy_type, resource).unwrap();
        assert_eq!(without(PolicyType::Custom, Some("topic:t")), ann.with_entries([kept]));
        assert_eq!(without(PolicyType::Default, Some("topic:t")), edited);
        assert_eq!(without(PolicyType::Custom, None), User::new("ann", "p"));
    }
}
