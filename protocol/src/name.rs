//! Names of topics and groups.

/// The topic that producers name as the model for one that does not exist yet.
pub const DEFAULT_TOPIC: &str = "TBW102";
pub const RETRY_PREFIX: &str = "%RETRY%";
pub const DLQ_PREFIX: &str = "%DLQ%";

/// A message record has one signed byte for its topic's length.
pub const MAX_TOPIC_LEN: usize = 127;
pub const MAX_GROUP_LEN: usize = 255;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NameError {
    #[error("the {kind} name is empty")]
    Empty { kind: &'static str },
    #[error("the {kind} name is {len} bytes long; the limit is {max}")]
    TooLong { kind: &'static str, len: usize, max: usize },
    #[error("the {kind} name {name:?} contains {character:?}; use only ASCII letters, digits and % | - _")]
    IllegalCharacter { kind: &'static str, name: String, character: char },
}

pub fn validate_topic(name: &str) -> Result<(), NameError> {
    validate("topic", name, MAX_TOPIC_LEN)
}

pub fn validate_group(name: &str) -> Result<(), NameError> {
    validate("group", name, MAX_GROUP_LEN)
}

/// The topic that holds a group's messages to be consumed again.
pub fn retry_topic(group: &str) -> String {
    format!("{RETRY_PREFIX}{group}")
}

/// The topic that holds the messages that a group has given up on.
pub fn dead_letter_topic(group: &str) -> String {
    format!("{DLQ_PREFIX}{group}")
}

fn validate(kind: &'static str, name: &str, max: usize) -> Result<(), NameError> {
    if name.is_empty() {
        return Err(NameError::Empty { kind });
    }
    if name.len() > max {
        return Err(NameError::TooLong { kind, len: name.len(), max });
    }
    match name.chars().find(|c| !c.is_ascii_alphanumeric() && !matches!(c, '%' | '|' | '-' | '_')) {
        Some(character) => Err(NameError::IllegalCharacter { kind, name: name.to_owned(), character }),
        None => Ok(()),
    }
}
