//! The backup's file: JSON that a person can read and trim.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{Read, Write};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use gantry_protocol::QueueOffset;
use gantry_protocol::body::{SubscriptionGroupConfig, TopicConfig, User};
use gantry_protocol::pop::ConsumeMode;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The version of the format.
pub const VERSION: u32 = 1;
const MAX_BYTES: u64 = 1 << 30;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Saved {
    pub gantry_backup: u32,
    pub cluster: String,
    /// Just after the last offset was read, in milliseconds since 1970.
    pub taken_ms: i64,
    pub sets: BTreeMap<String, Contents>,
}

/// By group, topic and queue id.
pub type Offsets = BTreeMap<String, BTreeMap<String, BTreeMap<u32, QueueOffset>>>;

/// Of one replica set.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Contents {
    pub topics: BTreeMap<String, TopicConfig>,
    pub groups: BTreeMap<String, SubscriptionGroupConfig>,
    /// By group, the topics that it may not read.
    pub forbidden: BTreeMap<String, BTreeSet<String>>,
    /// By group and topic, whether it pulls or pops, where that has been set.
    pub modes: BTreeMap<String, BTreeMap<String, ConsumeMode>>,
    pub users: BTreeMap<String, User>,
    pub offsets: Offsets,
}

pub fn is_standard_stream(path: &Path) -> bool {
    path == Path::new("-")
}

impl Saved {
    pub fn read(path: &Path) -> Result<Self> {
        let (mut bytes, context) = (Vec::new(), || format!("cannot read {path:?}"));
        let source: Box<dyn Read> = match is_standard_stream(path) {
            true => Box::new(std::io::stdin()),
            false => Box::new(std::fs::File::open(path).with_context(context)?),
        };
        source.take(MAX_BYTES).read_to_end(&mut bytes).with_context(context)?;
        Self::parse(&bytes).with_context(|| format!("cannot use {path:?}"))
    }

    fn parse(bytes: &[u8]) -> Result<Self> {
        let text = gantry_daemon::config::decode(bytes);
        ensure!(!text.trim().is_empty(), "it is empty");
        if let Some(line) = text.lines().position(|line| line.contains(char::REPLACEMENT_CHARACTER)) {
            bail!("line {} is not UTF-8; save the file as that", line + 1);
        }
        let file: Value = serde_json::from_str(&text).context("it is not a whole JSON object")?;
        match file.get("gantryBackup") {
            None => bail!("it is not a file of `gantry backup`"),
            Some(version) if version == VERSION => {}
            Some(other) => bail!("it has the format {other}, and this gantry knows only {VERSION}"),
        }
        let saved: Self = serde_json::from_str(&text)?;
        if let Some(path) = unread(&file, &serde_json::to_value(&saved)?) {
            bail!("there is no such field as {path}");
        }
        saved.sets.iter().try_for_each(|(name, set)| set.check().with_context(|| format!("in the set {name}")))?;
        Ok(saved)
    }

    /// Only its owner can read it, since it holds passwords. A failure leaves an earlier file as it was.
    pub fn write(&self, path: &Path) -> Result<()> {
        let text = crate::output::safe_json(&serde_json::to_string_pretty(self)?) + "\n";
        if is_standard_stream(path) {
            return crate::output::print_raw(text.as_bytes());
        }
        let write = || {
            // A device or a pipe is written to, and a link is followed, not replaced.
            if path.metadata().is_ok_and(|it| !it.is_file()) {
                return std::fs::write(path, &text);
            }
            let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
            let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
            file.write_all(text.as_bytes())?;
            file.as_file().sync_all()?;
            file.persist(path).map(drop).map_err(|failure| failure.error)
        };
        write().with_context(|| format!("cannot write {path:?}"))
    }
}

/// The first field of a file that has left no trace in what was read. The protocol's types pass over a misspelt one,
/// and would put a default in its place.
fn unread(file: &Value, read: &Value) -> Option<String> {
    let within = |name: String, field, read: Option<&Value>| match read {
        Some(read) => unread(field, read).map(|path| format!("{name}.{path}")),
        None => (!field.is_null() && field.as_array().is_none_or(|items| !items.is_empty())).then_some(name),
    };
    match file {
        Value::Object(fields) => fields.iter().find_map(|(name, field)| within(name.clone(), field, read.get(name))),
        Value::Array(items) => {
            items.iter().enumerate().find_map(|(at, item)| within(at.to_string(), item, read.get(at)))
        }
        _ => None,
    }
}

impl Contents {
    pub fn offset(&self, group: &str, topic: &str, queue: u32) -> Option<QueueOffset> {
        self.offsets.get(group)?.get(topic)?.get(&queue).copied()
    }

    /// A name stands twice, and whoever renames something may miss one.
    fn check(&self) -> Result<()> {
        let topics = self.topics.iter().map(|(key, it)| (key, "topicName", &it.topic_name));
        let groups = self.groups.iter().map(|(key, it)| (key, "groupName", &it.group_name));
        let users = self.users.iter().map(|(key, it)| (key, "username", &it.username));
        for (key, field, name) in topics.chain(groups).chain(users) {
            ensure!(key == name, "{key:?} has the {field} {name:?}; make the two the same");
        }
        match self.users.values().find(|user| user.password.reveal().is_empty()) {
            Some(user) => bail!("the user {:?} has no password", user.username),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FILE: &str = r#"{"gantryBackup": 1, "cluster": "订单", "takenMs": 5,
        "sets": {"a": {"topics": {"t": {"topicName": "t"}}, "offsets": {"g": {"t": {"0": 7}}}}}}"#;

    #[test]
    fn a_file_that_went_through_windows_reads_the_same() {
        let marked = format!("\u{feff}{}", FILE.replace('\n', "\r\n"));
        let utf16: Vec<_> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let plain = Saved::parse(FILE.as_bytes()).unwrap();
        assert_eq!(plain.sets["a"].offsets["g"]["t"][&0], QueueOffset(7));
        assert_eq!(Saved::parse(marked.as_bytes()).unwrap(), plain);
        assert_eq!(Saved::parse(&utf16).unwrap(), plain);
    }

    #[test]
    fn a_bad_file_is_refused_with_its_cause() {
        for (text, cause) in [
            (FILE[..60].to_owned(), "not a whole JSON object"),
            (r#"{"topicConfigTable": {}}"#.to_owned(), "not a file of `gantry backup`"),
            (FILE.replace(": 1,", ": 2,"), "has the format 2"),
            (FILE.replace("offsets", "ofsets"), "unknown field `ofsets`"),
            (FILE.replace(r#""t"}"#, r#""t", "prem": 4}"#), "no such field as sets.a.topics.t.prem"),
            (FILE.replace(": 7", ": -7"), "line 2"),
            (FILE.replace(r#"Name": "t""#, r#"Name": "u""#), r#""t" has the topicName "u""#),
        ] {
            let error = format!("{:#}", Saved::parse(text.as_bytes()).unwrap_err());
            assert!(error.contains(cause), "{error}");
        }
    }
}
