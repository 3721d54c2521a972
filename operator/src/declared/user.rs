//! What a declared user should be on every set.
//!
//! Unlike a topic, a user is changed on whichever sets answer, since a revocation must not wait for a set that is down.

use gantry_protocol::body::{self, PolicyEntry, User, UserType};
use gantry_protocol::scaling::Edit;

use super::credentials::Password;
use super::reach::Reach;
use super::resource::{self, Declared, Standing};
use super::task::Task;
use crate::crd::{Action, Right, RocketMqUser};
use crate::finding::Finding;

pub fn task<'a>(
    user: &'a RocketMqUser,
    owner: Option<&RocketMqUser>,
    reach: Option<&Reach>,
    password: &Password,
) -> Task<'a, RocketMqUser> {
    if resource::is_deleted(user) {
        return reach.filter(|_| resource::is_held(user)).map_or(Task::idle(user, false), |reach| revoke(user, reach));
    }
    if let Some(task) = Task::in_conflict(user, owner) {
        return task;
    }
    let Some(reach) = reach else { return Task::without_cluster(user) };
    let mut task = Task::idle(user, true);
    // The finalizer comes first, or a deletion in between would revoke nothing.
    if !resource::is_held(user) {
        return task;
    }
    for (position, holder) in reach.holders.iter().enumerate() {
        let own = holder.inventory.users.get(user.claimed());
        // Rights are taken away even while the password cannot be had.
        let password = password.text.as_deref().or(own.map(|own| own.password.reveal()));
        let edit = password.map(|password| wanted(user, password)).filter(|wanted| own != Some(wanted));
        task.edits.extend(edit.map(|wanted| (position, Edit::PutUser(wanted))));
    }
    let was_ready = user.status().and_then(|it| it.conditions.first()).is_some_and(|ready| ready.status == "True");
    match (&password.problem, &reach.silence) {
        (Some(problem), _) => task.saying(problem.clone()),
        (_, Some(_)) if was_ready && resource::is_observed(user) && task.edits.is_empty() => task,
        (_, Some(why)) => task.unreachable(why),
        (None, None) => {
            let sets = reach.holders.iter().map(|holder| holder.name.clone()).collect();
            Task { seen: Some(Ok(Standing { sets, ..Standing::default() })), ..task }
        }
    }
}

/// A set that is coming may have just copied the user, so the resource stays until that can be asked too.
fn revoke<'a>(user: &'a RocketMqUser, reach: &Reach) -> Task<'a, RocketMqUser> {
    let having = reach.holders.iter().enumerate().filter(|(_, it)| it.inventory.users.contains_key(user.claimed()));
    let edits = having.map(|(position, _)| (position, Edit::DeleteUser(user.claimed().to_owned()))).collect();
    let coming = reach.coming.as_ref().map(|set| format!("{set} is being added or removed"));
    match reach.silence.as_ref().or(coming.as_ref()) {
        None => Task { edits, ..Task::idle(user, false) },
        Some(why) => Task { edits, ..Task::idle(user, true) }
            .saying(Finding::new("Revoking", format!("it is revoked on the sets that serve and answer, but {why}"))),
    }
}

fn wanted(user: &RocketMqUser, password: &str) -> User {
    let spec = &user.spec;
    let topics = spec.topics.iter().map(|right| entry("Topic", right));
    let entries = topics.chain(spec.groups.iter().map(|right| entry("Group", right)));
    let user_type = if spec.admin { UserType::Super } else { UserType::Normal };
    User { user_type, ..User::new(user.claimed(), password).with_entries(entries) }
}

fn entry(kind: &str, right: &Right) -> PolicyEntry {
    let action = |action: &Action| match action {
        Action::Pub => body::Action::Pub,
        Action::Sub => body::Action::Sub,
        Action::Create => body::Action::Create,
        Action::Update => body::Action::Update,
        Action::Delete => body::Action::Delete,
        Action::Get => body::Action::Get,
        Action::List => body::Action::List,
        Action::All => body::Action::All,
    };
    let (resource, actions) = (format!("{kind}:{}", right.name), Vec::from_iter(right.actions.iter().map(action)));
    if right.deny { PolicyEntry::deny(resource, &actions) } else { PolicyEntry::allow(resource, &actions) }
}

#[cfg(test)]
mod tests {
    use gantry_protocol::scaling::Inventory;
    use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
    use k8s_openapi::jiff::Timestamp;
    use serde_json::json;

    use super::super::resource::FINALIZER;
    use super::super::resource::tests::{declared, holders, summaries};
    use super::*;

    fn shop() -> RocketMqUser {
        let topics =
            json!([{"name": "orders*", "actions": ["Pub"]}, {"name": "orders-eu", "actions": ["Pub"], "deny": true}]);
        let mut user: RocketMqUser =
            declared("shop", json!({"topics": topics, "groups": [{"name": "g", "actions": ["Sub"]}]}));
        user.metadata.finalizers = Some(vec![FINALIZER.into()]);
        user
    }

    fn reach(users: impl IntoIterator<Item = Option<User>>) -> Reach {
        let users = users.into_iter().map(|user| user.map(|user| (user.username.clone(), user)).into_iter().collect());
        Reach { holders: holders(users.map(|users| Inventory { users, ..Inventory::default() })), ..Reach::default() }
    }

    fn password() -> Password {
        Password { text: Some("secret".into()), problem: None }
    }

    #[test]
    fn a_user_is_put_where_it_differs_but_only_once_its_deletion_would_be_noticed() {
        let (pub_, sub) = ([body::Action::Pub], [body::Action::Sub]);
        let entries = [
            PolicyEntry::allow("Topic:orders*", &pub_),
            PolicyEntry::deny("Topic:orders-eu", &pub_),
            PolicyEntry::allow("Group:g", &sub),
        ];
        let reach =
            reach([Some(User::new("shop", "secret").with_entries(entries)), None, Some(User::new("shop", "old"))]);
        let mut user = shop();
        assert_eq!(summaries(&task(&user, None, Some(&reach), &password()).edits), ["1: user shop", "2: user shop"]);

        user.metadata.finalizers = None;
        let first = task(&user, None, Some(&reach), &password());
        assert!(first.is_held && first.edits.is_empty());
    }

    #[test]
    fn without_its_secret_a_user_keeps_its_password_and_still_loses_rights() {
        let reach = reach([Some(User { user_type: UserType::Super, ..User::new("shop", "old") }), None]);
        let (user, lost) = (shop(), Password { text: None, problem: Some(Finding::new("SecretUnusable", "gone")) });
        let task = task(&user, None, Some(&reach), &lost);
        assert_eq!(task.edits, [(0, Edit::PutUser(wanted(&user, "old")))]);
        assert_eq!(task.seen.unwrap().unwrap_err().reason, "SecretUnusable");
    }

    #[test]
    fn a_deleted_user_is_revoked_at_once_and_released_only_when_no_set_can_still_have_it() {
        let mut user = shop();
        user.metadata.deletion_timestamp = Some(Time(Timestamp::UNIX_EPOCH));
        let whole = || reach([None, Some(User::new("shop", "secret"))]);
        let (silent, growing) =
            (Reach { silence: Some("down".into()), ..whole() }, Reach { coming: Some("set-2".into()), ..whole() });
        for (reach, is_held) in [(whole(), false), (silent, true), (growing, true)] {
            let task = task(&user, None, Some(&reach), &Password::default());
            assert_eq!((summaries(&task.edits), task.is_held), (vec!["1: delete shop".to_owned()], is_held));
        }
    }
}
