//! Users and their policies, as Apache's requests 3001 to 3010 carry them.

use std::fmt;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};

use crate::code::request;
use crate::{Command, fastjson};

/// What an ACL's subject starts with. The user's name follows.
pub const USER_SUBJECT: &str = "User:";

/// What clients call a secret key. Neither `Debug` nor an error in reading one shows it.
#[derive(Clone, Default, PartialEq, Eq, Serialize)]
pub struct Password(String);

impl Password {
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    pub fn reveal(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Password {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("******")
    }
}

impl<'de> Deserialize<'de> for Password {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer).map(Self).map_err(|_| D::Error::custom("a password must be a string"))
    }
}

/// An enum that is written as Apache's word for it, and read in any letter case.
macro_rules! words {
    ($(#[$attribute:meta])* $type:ident, $what:literal: $($(#[$mark:meta])* $variant:ident = $word:literal),+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
        $(#[$attribute])*
        pub enum $type {
            $($(#[$mark])* #[serde(rename = $word)] $variant),+
        }

        impl $type {
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $word),+
                }
            }

            pub fn from_name(name: &str) -> Result<Self, String> {
                let all = [$(Self::$variant),+];
                let found = all.into_iter().find(|known| known.name().eq_ignore_ascii_case(name.trim()));
                found.ok_or_else(|| format!("{} is one of {}, not {name:?}", $what, all.map(Self::name).join(", ")))
            }
        }

        impl<'de> Deserialize<'de> for $type {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let name = String::deserialize(deserializer)?;
                Self::from_name(&name.chars().take(64).collect::<String>()).map_err(D::Error::custom)
            }
        }
    };
}

words!(#[derive(Default)] UserType, "a user's type": #[default] Normal = "Normal", Super = "Super");
words!(#[derive(Default)] UserStatus, "a user's status": #[default] Enabled = "enable", Disabled = "disable");
words!(#[derive(Default)] PolicyType, "a policy's type": #[default] Custom = "Custom", Default = "Default");
words!(Decision, "a decision": Allow = "Allow", Deny = "Deny");
words!(Action, "an action":
    All = "All", Pub = "Pub", Sub = "Sub", Create = "Create", Update = "Update", Delete = "Delete", Get = "Get",
    List = "List"
);

/// All that a broker keeps about a user. Only the members of a cluster exchange this.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct User {
    pub username: String,
    pub password: Password,
    pub user_type: UserType,
    pub user_status: UserStatus,
    pub policies: Vec<Policy>,
}

impl User {
    /// A normal, enabled user without rights.
    pub fn new(username: impl Into<String>, password: impl Into<String>) -> Self {
        Self { username: username.into(), password: Password::new(password), ..Self::default() }
    }

    /// With these entries as its one custom policy.
    pub fn with_entries(self, entries: impl IntoIterator<Item = PolicyEntry>) -> Self {
        let policy = Policy { policy_type: PolicyType::Custom, entries: entries.into_iter().collect() };
        Self { policies: Vec::from_iter((!policy.entries.is_empty()).then_some(policy)), ..self }
    }

    /// Without the password.
    pub fn info(&self) -> UserInfo {
        let (user_type, user_status) = (Some(self.user_type), Some(self.user_status));
        UserInfo { username: self.username.clone(), password: None, user_type, user_status }
    }

    pub fn acl(&self) -> AclInfo {
        AclInfo { subject: format!("{USER_SUBJECT}{}", self.username), policies: self.policies.clone() }
    }
}

/// A user in requests and answers. An update leaves alone what is absent.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct UserInfo {
    pub username: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub password: Option<Password>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user_type: Option<UserType>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user_status: Option<UserStatus>,
}

impl UserInfo {
    /// Refused if the user exists with another password, type or status.
    pub fn create_request(&self) -> Command {
        about_user(request::AUTH_CREATE_USER, &self.username).with_body(fastjson::to_vec(self))
    }

    /// Refused unless the user exists.
    pub fn update_request(&self) -> Command {
        about_user(request::AUTH_UPDATE_USER, &self.username).with_body(fastjson::to_vec(self))
    }

    /// Deletes its policies too. It succeeds if there is no such user.
    pub fn delete_request(username: &str) -> Command {
        about_user(request::AUTH_DELETE_USER, username)
    }

    /// The answer has no body if there is no such user.
    pub fn get_request(username: &str) -> Command {
        about_user(request::AUTH_GET_USER, username)
    }

    /// For the users whose names contain `filter`. The answer is an array, or has no body if there are none.
    pub fn list_request(filter: &str) -> Command {
        Command::request(request::AUTH_LIST_USER).with_field("filter", filter)
    }
}

fn about_user(code: i32, username: &str) -> Command {
    Command::request(code).with_field("username", username)
}

/// A user's policies in requests and answers.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct AclInfo {
    pub subject: String,
    pub policies: Vec<Policy>,
}

impl AclInfo {
    /// Adds these entries, each in place of one for the same resource. Other entries stay.
    pub fn create_request(&self) -> Command {
        self.put_request(request::AUTH_CREATE_ACL)
    }

    /// Does the same as [`Self::create_request`].
    pub fn update_request(&self) -> Command {
        self.put_request(request::AUTH_UPDATE_ACL)
    }

    fn put_request(&self, code: i32) -> Command {
        Command::request(code).with_field("subject", &self.subject).with_body(fastjson::to_vec(self))
    }

    /// Deletes the custom entry for one resource, or every policy.
    pub fn delete_request(username: &str, resource: Option<&str>) -> Command {
        about_subject(request::AUTH_DELETE_ACL, username).with_field("resource", resource.unwrap_or_default())
    }

    /// The answer has no body if the user has no policy.
    pub fn get_request(username: &str) -> Command {
        about_subject(request::AUTH_GET_ACL, username)
    }

    /// For the entries whose subject and resource contain these. Answered like [`UserInfo::list_request`].
    pub fn list_request(subject_filter: &str, resource_filter: &str) -> Command {
        let request = Command::request(request::AUTH_LIST_ACL).with_field("subjectFilter", subject_filter);
        request.with_field("resourceFilter", resource_filter)
    }
}

fn about_subject(code: i32, username: &str) -> Command {
    Command::request(code).with_field("subject", format_args!("{USER_SUBJECT}{username}"))
}

/// The default policy counts only where no entry of the custom one applies.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Policy {
    pub policy_type: PolicyType,
    pub entries: Vec<PolicyEntry>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PolicyEntry {
    /// `Topic:NAME`, `Group:NAME` or `Cluster:NAME`, where a name may end in `*`; or `*` for everything.
    pub resource: String,
    pub actions: Vec<Action>,
    /// Addresses or CIDR blocks. Without any, the entry applies everywhere.
    #[serde(default)]
    pub source_ips: Vec<String>,
    pub decision: Decision,
}

impl PolicyEntry {
    pub fn allow(resource: impl Into<String>, actions: &[Action]) -> Self {
        Self { resource: resource.into(), actions: actions.to_vec(), source_ips: Vec::new(), decision: Decision::Allow }
    }

    pub fn deny(resource: impl Into<String>, actions: &[Action]) -> Self {
        Self { decision: Decision::Deny, ..Self::allow(resource, actions) }
    }
}
