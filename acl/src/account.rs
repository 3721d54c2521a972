//! A user, checked and made ready to judge requests by.

use std::fmt;
use std::net::IpAddr;

use gantry_protocol::Command;
use gantry_protocol::body::{Action, Decision, PolicyEntry, User, UserStatus, UserType};
use serde::{Deserialize, Serialize, Serializer};

use crate::addresses::Addresses;
use crate::resource::{Pattern, Resource};
use crate::signature::SigningKey;

const MAX_NAME_BYTES: usize = 512;
const MAX_PASSWORD_BYTES: usize = 1024;
/// Every request of a user may look at all of these.
const MAX_ENTRIES: usize = 2000;
const MAX_USER_BYTES: usize = 256 << 10;

/// Its text never holds a password.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct InvalidUser(pub(crate) String);

/// It is stored as its [`User`].
#[derive(Clone, Deserialize)]
#[serde(from = "User")]
pub struct Account {
    user: User,
    key: SigningKey,
    /// The first that applies decides.
    rules: Vec<Rule>,
    stored_bytes: usize,
}

#[derive(Clone)]
struct Rule {
    pattern: Pattern,
    actions: Vec<Action>,
    /// Empty for anywhere.
    sources: Addresses,
    decision: Decision,
}

impl Account {
    pub fn new(user: User) -> Result<Self, InvalidUser> {
        let (name, password) = (&user.username, user.password.reveal());
        let problem = if !(1..=MAX_NAME_BYTES).contains(&name.len()) {
            format!("a user's name must have 1 to {MAX_NAME_BYTES} bytes")
        } else if name.contains(char::is_control) || name.trim() != name {
            "a user's name may hold no control character, and no blank at either end".to_owned()
        } else if password.trim().is_empty() || password.len() > MAX_PASSWORD_BYTES {
            format!("a user needs a password of 1 to {MAX_PASSWORD_BYTES} bytes")
        } else if user.policies.iter().map(|policy| policy.entries.len()).sum::<usize>() > MAX_ENTRIES {
            format!("a user's policies may have at most {MAX_ENTRIES} entries")
        } else if stored_bytes(&user) > MAX_USER_BYTES {
            format!("a user may take at most {MAX_USER_BYTES} bytes with its policies")
        } else {
            let rules = rules(&user).map_err(InvalidUser)?;
            return Ok(Self::with_rules(user, rules));
        };
        Err(InvalidUser(problem))
    }

    fn with_rules(user: User, rules: Vec<Rule>) -> Self {
        Self { key: SigningKey::new(&user.password), rules, stored_bytes: stored_bytes(&user), user }
    }

    pub fn user(&self) -> &User {
        &self.user
    }

    pub fn name(&self) -> &str {
        &self.user.username
    }

    pub fn is_super(&self) -> bool {
        self.user.user_type == UserType::Super
    }

    pub fn is_enabled(&self) -> bool {
        self.user.user_status == UserStatus::Enabled
    }

    pub fn stored_bytes(&self) -> usize {
        self.stored_bytes
    }

    pub fn key(&self) -> &SigningKey {
        &self.key
    }

    /// Signs a request that is made for this user.
    pub fn sign(&self, request: Command) -> Command {
        self.key.sign_as(self.name(), request)
    }

    /// `None` if no entry applies.
    ///
    /// A retry or dead-letter topic goes by its group, unless an entry names it with its prefix. Sending to one is
    /// part of consuming.
    pub fn decide(&self, resource: Resource<'_>, action: Action, from: IpAddr) -> Option<Decision> {
        if self.is_super() {
            return Some(Decision::Allow);
        }
        let mut rules = self.rules.iter();
        let deciding = match resource.owner() {
            None => rules.find(|rule| rule.applies(resource, action, from)),
            Some(group) => {
                let as_consumer = if action == Action::Pub { Action::Sub } else { action };
                let mut own = rules.clone().filter(|rule| rule.pattern.is_for_a_groups_topic());
                own.find(|rule| rule.applies(resource, action, from))
                    .or_else(|| rules.find(|rule| rule.applies(group, as_consumer, from)))
            }
        };
        deciding.map(|rule| rule.decision)
    }
}

/// For a user that has been stored. One whose policies this release cannot read has no rights by them.
impl From<User> for Account {
    fn from(user: User) -> Self {
        let rules = rules(&user).unwrap_or_default();
        Self::with_rules(user, rules)
    }
}

impl Serialize for Account {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.user.serialize(serializer)
    }
}

impl PartialEq for Account {
    fn eq(&self, other: &Self) -> bool {
        self.user == other.user
    }
}

impl Eq for Account {}

impl fmt::Debug for Account {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.user.fmt(formatter)
    }
}

impl Rule {
    fn new(entry: &PolicyEntry) -> Result<Self, String> {
        let (pattern, mut sources) = (Pattern::parse(&entry.resource)?, Addresses::default());
        if entry.actions.is_empty() {
            return Err(format!("the entry for {pattern} has no action"));
        }
        for source in &entry.source_ips {
            sources.add_block(source.trim()).ok_or_else(|| {
                let source: String = source.chars().take(80).collect();
                format!("the source {source:?} is neither an IP address nor a CIDR block")
            })?;
        }
        Ok(Self { pattern, actions: entry.actions.clone(), sources, decision: entry.decision })
    }

    fn applies(&self, resource: Resource<'_>, action: Action, from: IpAddr) -> bool {
        self.pattern.matches(resource)
            && self.actions.iter().any(|&listed| listed == action || listed == Action::All)
            && (self.sources.is_empty() || self.sources.contains(from))
    }
}

fn rules(user: &User) -> Result<Vec<Rule>, String> {
    let mut rules = Vec::new();
    for policy in &user.policies {
        for entry in &policy.entries {
            rules.push((policy.policy_type, Rule::new(entry)?));
        }
    }
    rules.sort_by_key(|(policy, rule)| (*policy, rule.pattern.rank(), rule.decision != Decision::Deny));
    Ok(rules.into_iter().map(|(_, rule)| rule).collect())
}

fn stored_bytes(user: &User) -> usize {
    gantry_protocol::scaling::to_json(user).len()
}

#[cfg(test)]
mod tests {
    use gantry_protocol::body::Action::{All, Get, Pub, Sub};
    use gantry_protocol::body::Decision::{Allow, Deny};
    use gantry_protocol::body::{Policy, PolicyType};

    use super::*;
    use crate::Kind;

    fn user(entries: impl IntoIterator<Item = PolicyEntry>) -> User {
        User::new("ann", "hunter2").with_entries(entries)
    }

    fn on_topic(user: &User, topic: &str, action: Action) -> Option<Decision> {
        Account::new(user.clone()).unwrap().decide(Kind::Topic.named(topic), action, [10, 0, 0, 1].into())
    }

    #[test]
    fn the_most_specific_entry_for_the_action_decides_whatever_their_order() {
        let mut ann = user([
            PolicyEntry::allow("*", &[All]),
            PolicyEntry::deny("topic:*", &[Pub, Sub]),
            PolicyEntry::allow("Topic:or*", &[Pub, Sub]),
            PolicyEntry::deny("Topic:orders*", &[Pub]),
            PolicyEntry::allow("Topic:orders", &[Pub]),
            PolicyEntry::allow("Topic:tie", &[Pub]),
            PolicyEntry::deny("Topic:tie", &[Pub]),
        ]);
        for _ in 0..2 {
            let published = ["x", "order", "orders2", "orders", "tie"].map(|topic| on_topic(&ann, topic, Pub).unwrap());
            assert_eq!(published, [Deny, Allow, Deny, Allow, Deny]);
            assert_eq!([on_topic(&ann, "orders2", Sub), on_topic(&ann, "x", Get)], [Some(Allow); 2]);
            ann.policies[0].entries.reverse();
        }
    }

    #[test]
    fn the_default_policy_counts_only_where_the_custom_one_is_silent() {
        let mut ann = user([PolicyEntry::deny("*", &[Pub])]);
        let entries = vec![PolicyEntry::allow("Topic:t", &[Pub, Sub])];
        ann.policies.insert(0, Policy { policy_type: PolicyType::Default, entries });
        assert_eq!([Pub, Sub, Get].map(|action| on_topic(&ann, "t", action)), [Some(Deny), Some(Allow), None]);
    }

    #[test]
    fn an_entry_for_other_addresses_does_not_apply() {
        let from = |block: &str| PolicyEntry { source_ips: vec![block.into()], ..PolicyEntry::allow("*", &[Pub]) };
        let decisions = ["10.0.0.0/8", "10.0.0.2"].map(|block| on_topic(&user([from(block)]), "t", Pub));
        assert_eq!(decisions, [Some(Allow), None]);
    }

    #[test]
    fn a_groups_topics_go_by_the_group_unless_they_are_named() {
        let ann = user([
            PolicyEntry::allow("Topic:*", &[All]),
            PolicyEntry::allow("Group:own", &[Sub]),
            PolicyEntry::allow("Topic:%DLQ%other", &[Sub]),
        ]);
        let topics = ["%RETRY%own", "%DLQ%own", "%RETRY%other", "%DLQ%other"];
        assert_eq!(topics.map(|topic| on_topic(&ann, topic, Sub)), [Some(Allow), Some(Allow), None, Some(Allow)]);
        assert_eq!(topics.map(|topic| on_topic(&ann, topic, Pub)), [Some(Allow), Some(Allow), None, None]);
    }

    #[test]
    fn a_bad_user_is_refused_with_the_cause_and_if_stored_has_no_rights() {
        let allowing = |resource: &str| PolicyEntry::allow(resource, &[Pub]);
        for (user, cause) in [
            (User::new("", "hunter2"), "name"),
            (User::new("a\nb", "hunter2"), "control"),
            (User::new("ann", " "), "password"),
            (user([allowing("orders")]), "\"orders\" is not"),
            (user([allowing("Topic:a*b")]), "may end in *"),
            (user([allowing("Topic:")]), "is not"),
            (user([PolicyEntry::allow("*", &[])]), "no action"),
            (user([PolicyEntry { source_ips: vec!["10.*".into()], ..allowing("*") }]), "CIDR"),
            (user([PolicyEntry { source_ips: vec!["10.0.0.1".into(); 30_000], ..allowing("*") }]), "bytes"),
            (user(vec![allowing("*"); 2001]), "2000 entries"),
        ] {
            let error = Account::new(user).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
        let stored = Account::from(user([allowing("*"), PolicyEntry::deny("Queue:q", &[Pub])]));
        assert_eq!(stored.decide(Kind::Topic.named("t"), Pub, [10, 0, 0, 1].into()), None);
        assert!(!format!("{stored:?}").contains("hunter2"));
    }
}
