//! The ways in which a request can end without its result, and the one place where errors become response codes.

use gantry_protocol::code::response;
use gantry_protocol::fastjson::JsonError;
use gantry_protocol::name::NameError;
use gantry_protocol::{Command, FieldError};
use gantry_store::StoreError;

pub type Answer = Result<Command, Refusal>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// The client gets this response code and remark.
    Error(i32, String),
    /// Only the master can serve the request, and this replica is not, or no longer, the master.
    NotMaster,
    /// What the request needed has been created: handle it again.
    Again,
    /// The client would take any response for something that loses messages, but survives a timeout.
    Silence,
}

impl Refusal {
    pub fn new(code: i32, remark: impl ToString) -> Self {
        Self::Error(code, remark.to_string())
    }

    pub fn invalid(remark: impl ToString) -> Self {
        Self::new(response::INVALID_PARAMETER, remark)
    }

    /// The message breaks a rule.
    pub fn illegal(remark: impl ToString) -> Self {
        Self::new(response::MESSAGE_ILLEGAL, remark)
    }

    /// Apache's code for whatever has no code of its own.
    pub fn failed(remark: impl ToString) -> Self {
        Self::new(response::SYSTEM_ERROR, remark)
    }

    pub fn denied(remark: impl ToString) -> Self {
        Self::new(response::NO_PERMISSION, remark)
    }

    /// Every client retries a send on this code.
    pub fn unavailable(remark: impl ToString) -> Self {
        Self::new(response::SERVICE_NOT_AVAILABLE, remark)
    }

    pub fn no_topic(topic: &str) -> Self {
        Self::new(response::TOPIC_NOT_EXIST, format_args!("topic {topic:?} does not exist; create it first"))
    }

    pub fn unsupported(what: impl std::fmt::Display) -> Self {
        Self::new(response::REQUEST_CODE_NOT_SUPPORTED, format_args!("{what} is not supported by this broker"))
    }
}

impl From<FieldError> for Refusal {
    fn from(error: FieldError) -> Self {
        Self::invalid(error)
    }
}

impl From<NameError> for Refusal {
    fn from(error: NameError) -> Self {
        Self::invalid(error)
    }
}

impl From<JsonError> for Refusal {
    fn from(error: JsonError) -> Self {
        Self::invalid(format_args!("the request's body cannot be read: {error}"))
    }
}

impl From<StoreError> for Refusal {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::NotLeading => Self::NotMaster,
            StoreError::DiskFull(_) | StoreError::Busy | StoreError::IndexBehind { .. } => Self::unavailable(error),
            StoreError::TooLarge { .. } => Self::illegal(error),
            _ => {
                tracing::error!("{error}");
                Self::failed(error)
            }
        }
    }
}
