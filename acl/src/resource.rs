//! What a request is about, and the patterns by which policies name it.

use std::cmp::Reverse;
use std::fmt;

use gantry_protocol::name::{DLQ_PREFIX, MAX_GROUP_LEN, RETRY_PREFIX};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Cluster,
    Topic,
    Group,
}

impl Kind {
    pub fn named(self, name: &str) -> Resource<'_> {
        Resource { kind: self, name }
    }

    /// Only a pattern for every name matches this.
    pub fn all(self) -> Resource<'static> {
        self.named("*")
    }

    fn word(self) -> &'static str {
        match self {
            Self::Cluster => "Cluster",
            Self::Topic => "Topic",
            Self::Group => "Group",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Resource<'a> {
    pub kind: Kind,
    pub name: &'a str,
}

impl Resource<'_> {
    /// The group whose retry or dead-letter topic this is.
    pub fn owner(self) -> Option<Self> {
        group_of(self.name).filter(|_| self.kind == Kind::Topic).map(|group| Kind::Group.named(group))
    }
}

impl fmt::Display for Resource<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:", self.kind.word())?;
        self.name.chars().take(300).try_for_each(|character| write!(formatter, "{}", character.escape_debug()))
    }
}

fn group_of(topic: &str) -> Option<&str> {
    topic.strip_prefix(RETRY_PREFIX).or_else(|| topic.strip_prefix(DLQ_PREFIX))
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Pattern {
    Exact(Kind, String),
    /// An empty prefix stands for every name.
    Prefix(Kind, String),
    Everything,
}

impl Pattern {
    pub fn parse(text: &str) -> Result<Self, String> {
        if text == "*" {
            return Ok(Self::Everything);
        }
        let (word, name) = text.split_once(':').unwrap_or((text, ""));
        let kind =
            [Kind::Cluster, Kind::Topic, Kind::Group].into_iter().find(|it| it.word().eq_ignore_ascii_case(word));
        let stem = name.strip_suffix('*').unwrap_or(name);
        match kind {
            Some(kind) if stem != name && (stem.is_empty() || is_name(stem)) => Ok(Self::Prefix(kind, stem.to_owned())),
            Some(kind) if is_name(name) => Ok(Self::Exact(kind, name.to_owned())),
            _ => Err(format!(
                "the resource {:?} is not Topic:NAME, Group:NAME, Cluster:NAME or *; a name has letters, digits and \
                 % | - _, and may end in *",
                text.chars().take(80).collect::<String>()
            )),
        }
    }

    pub fn matches(&self, resource: Resource<'_>) -> bool {
        match self {
            Self::Exact(kind, name) => *kind == resource.kind && resource.name == name,
            Self::Prefix(kind, prefix) => *kind == resource.kind && resource.name.starts_with(prefix),
            Self::Everything => true,
        }
    }

    /// Whether it spells out the prefix of retry or dead-letter topics.
    pub fn is_for_a_groups_topic(&self) -> bool {
        matches!(self, Self::Exact(Kind::Topic, name) | Self::Prefix(Kind::Topic, name) if group_of(name).is_some())
    }

    /// Of two that match, the one with the lower rank decides.
    pub fn rank(&self) -> impl Ord + use<> {
        match self {
            Self::Exact(..) => (0, Reverse(0)),
            Self::Prefix(_, prefix) => (1, Reverse(prefix.len())),
            Self::Everything => (2, Reverse(0)),
        }
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exact(kind, name) => write!(formatter, "{}:{name}", kind.word()),
            Self::Prefix(kind, prefix) => write!(formatter, "{}:{prefix}*", kind.word()),
            Self::Everything => formatter.write_str("*"),
        }
    }
}

pub(crate) fn is_name(text: &str) -> bool {
    (1..=MAX_GROUP_LEN).contains(&text.len())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"%|-_.".contains(&byte))
}
