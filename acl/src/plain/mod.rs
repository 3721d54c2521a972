//! Apache 4.x's `plain_acl.yml`.
//!
//! A slip in the indentation can put a secret anywhere, so errors give the line and quote nothing from the file.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use gantry_protocol::body::{Action, PolicyEntry, User, UserType};
use gantry_protocol::name::RETRY_PREFIX;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_saphyr::Spanned;

use crate::Account;
use crate::addresses::Addresses;
use crate::resource::is_name;

type Text = Spanned<String>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {problem}")]
pub struct PlainError {
    line: u64,
    problem: String,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct PlainAcl {
    trusted: Addresses,
    /// By access key, each with the addresses from which it needs no signature.
    accounts: BTreeMap<String, (Arc<Account>, Addresses)>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct File {
    global_white_remote_addresses: Option<Vec<Option<Text>>>,
    accounts: Option<Vec<Entry>>,
    /// Apache's broker writes this into the file.
    #[serde(rename = "dataVersion")]
    _data_version: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Entry {
    access_key: Text,
    secret_key: Text,
    white_remote_address: Option<Text>,
    admin: Option<bool>,
    default_topic_perm: Option<Text>,
    default_group_perm: Option<Text>,
    topic_perms: Option<Vec<Option<Text>>>,
    group_perms: Option<Vec<Option<Text>>>,
}

#[derive(Clone, Copy, Default)]
struct Perm {
    publish: bool,
    subscribe: bool,
}

impl PlainAcl {
    pub fn parse(bytes: &[u8]) -> Result<Self, PlainError> {
        let text = encoding_rs::UTF_8.decode(bytes).0;
        // An editor may have emptied the file in order to write it.
        let empty =
            || PlainError { line: 1, problem: "the file is empty; for no accounts, write `accounts: []`".into() };
        let file: File =
            serde_saphyr::from_str::<Option<_>>(&text).map_err(|it| unreadable(&it, &text))?.ok_or_else(empty)?;
        let mut acl = Self { trusted: addresses(items(&file.global_white_remote_addresses))?, ..Self::default() };
        for entry in file.accounts.iter().flatten() {
            let account = Account::new(entry.user()?).map_err(|error| at(&entry.access_key, &error.to_string()))?;
            let known = (Arc::new(account), addresses(&entry.white_remote_address)?);
            if acl.accounts.insert(entry.access_key.value.clone(), known).is_some() {
                return Err(at(&entry.access_key, "an earlier account has this accessKey too"));
            }
        }
        Ok(acl)
    }

    pub fn account(&self, access_key: &str) -> Option<&Arc<Account>> {
        self.accounts.get(access_key).map(|(account, _)| account)
    }

    pub fn accounts(&self) -> impl ExactSizeIterator<Item = &Account> {
        self.accounts.values().map(|(account, _)| &**account)
    }

    /// Whether a client there may do anything, without a name.
    pub fn trusts(&self, address: IpAddr) -> bool {
        self.trusted.contains(address)
    }

    /// Whether a client there is taken for this account without a signature.
    pub fn believes(&self, access_key: &str, address: IpAddr) -> bool {
        self.accounts.get(access_key).is_some_and(|(_, addresses)| addresses.contains(address))
    }

    pub fn has_white_addresses(&self) -> bool {
        !self.trusted.is_empty() || self.accounts.values().any(|(_, addresses)| !addresses.is_empty())
    }
}

impl Entry {
    fn user(&self) -> Result<User, PlainError> {
        let keys = [&self.access_key, &self.secret_key];
        if let Some(garbled) = keys.into_iter().find(|key| key.value.contains(char::REPLACEMENT_CHARACTER)) {
            return Err(at(garbled, "this is not valid UTF-8; save the file as UTF-8"));
        }
        let default = |text: &Option<Text>| text.as_ref().map_or(Ok(Perm::default()), |it| Perm::parse(&it.value, it));
        let (on_topics, on_groups) = (default(&self.default_topic_perm)?, default(&self.default_group_perm)?);
        let mut perms = BTreeMap::from([("Topic:*".to_owned(), on_topics), ("Group:*".to_owned(), on_groups)]);
        for (kind, list) in [("Group", &self.group_perms), ("Topic", &self.topic_perms)] {
            for item in items(list) {
                let pair = item.value.split_once('=').map(|(name, perm)| (name.trim(), perm));
                let (name, perm) = pair.filter(|(name, _)| is_name(name)).ok_or_else(|| {
                    at(item, "expected NAME=PERMISSION, where a name has only letters, digits and % | - _")
                })?;
                // Apache keeps a group's permission under the name of its retry topic.
                let group = name.strip_prefix(RETRY_PREFIX).filter(|group| kind == "Topic" && !group.is_empty());
                let resource = group.map_or_else(|| format!("{kind}:{name}"), |group| format!("Group:{group}"));
                perms.insert(resource, Perm::parse(perm, item)?);
            }
        }
        let mut entries = Vec::new();
        for (resource, perm) in perms {
            entries.push(PolicyEntry::allow(&resource, &perm.actions(true)));
            // What a default does not give is not denied, or nobody could send traces and replies.
            entries.extend((!resource.ends_with('*')).then(|| PolicyEntry::deny(resource, &perm.actions(false))));
        }
        entries.retain(|entry| !entry.actions.is_empty());
        let user_type = if self.admin == Some(true) { UserType::Super } else { UserType::Normal };
        Ok(User { user_type, ..User::new(&self.access_key.value, &self.secret_key.value).with_entries(entries) })
    }
}

impl Perm {
    fn parse(text: &str, place: &Text) -> Result<Self, PlainError> {
        let (publish, subscribe) = match text.replace(char::is_whitespace, "").to_ascii_uppercase().as_str() {
            "DENY" | "" => (false, false),
            "PUB" => (true, false),
            "SUB" => (false, true),
            "PUB|SUB" | "SUB|PUB" => (true, true),
            _ => return Err(at(place, "a permission is DENY, PUB, SUB or PUB|SUB")),
        };
        Ok(Self { publish, subscribe })
    }

    /// Those that it gives, or those that it withholds. Get comes with Sub, because it shows messages.
    fn actions(self, given: bool) -> Vec<Action> {
        let all = [(Action::Pub, self.publish), (Action::Sub, self.subscribe), (Action::Get, self.subscribe)];
        all.into_iter().filter(|(_, has)| *has == given).map(|(action, _)| action).collect()
    }
}

/// A list, or any of its items, may be left blank.
fn items(list: &Option<Vec<Option<Text>>>) -> impl Iterator<Item = &Text> {
    list.iter().flatten().flatten()
}

fn addresses<'a>(patterns: impl IntoIterator<Item = &'a Text>) -> Result<Addresses, PlainError> {
    let mut addresses = Addresses::default();
    for pattern in patterns {
        addresses.add_pattern(&pattern.value).ok_or_else(|| {
            at(pattern, "expected addresses such as 10.1.2.3, 10.1.0.0/16, 10.1.*.*, 10.1.2.1-20 or 10.1.2.{1,5}")
        })?;
    }
    Ok(addresses)
}

fn at(text: &Text, problem: &str) -> PlainError {
    PlainError { line: text.referenced.line(), problem: problem.to_owned() }
}

fn unreadable(error: &serde_saphyr::Error, text: &str) -> PlainError {
    use serde_saphyr::Error;
    let line = error.location().map_or(1, |location| location.line());
    // The parser may blame the value on the line before a tab.
    let mut near = (1..).zip(text.lines()).filter(|(number, _)| (line..=line + 1).contains(number));
    if let Some((line, _)) = near.clone().find(|(_, written)| written.trim_start_matches(' ').starts_with('\t')) {
        return PlainError { line, problem: "indent with spaces, not tabs".to_owned() };
    }
    let written = near.next().map_or("", |(_, written)| written);
    let problem = match error.without_snippet() {
        _ if written.starts_with("```") => "remove the Markdown fence".to_owned(),
        _ if written.contains(['\u{a0}', '\u{3000}', '：']) => {
            "this has a no-break or full-width space or colon; type a plain one".to_owned()
        }
        Error::SerdeUnknownField { expected, .. } => {
            format!("the keys that can stand here are {}", expected.join(", "))
        }
        Error::SerdeMissingField { field, .. } => format!("this account has no {field}"),
        Error::DuplicateMappingKey { .. } => "this key is given twice; each account begins with a dash".to_owned(),
        Error::MultipleDocuments { .. } => "the file holds more than one YAML document".to_owned(),
        Error::NullIntoString { .. } => "a value is missing; put it in quotes if it begins with #".to_owned(),
        Error::Budget { .. } => "the file holds too much".to_owned(),
        _ => "this is not what plain_acl.yml has here; check the indentation, the space after each colon, that admin \
              is true or false, and that a value which begins with a sign such as * or @ is in quotes"
            .to_owned(),
    };
    PlainError { line, problem }
}
