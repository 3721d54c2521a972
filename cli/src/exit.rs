//! Exit codes, which tell a script why a command failed.

use std::fmt::{self, Display};

use gantry_protocol::ClientError;
use gantry_protocol::code::response;

/// 2 is also what the parser of arguments exits with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Failed = 1,
    Usage = 2,
    Unreachable = 3,
    NotFound = 4,
    Denied = 5,
    /// The command did its work, and what it looked at has a problem.
    Unhealthy = 6,
}

#[derive(Debug)]
struct Failure(Exit, String);

impl Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.1)
    }
}

impl std::error::Error for Failure {}

impl Exit {
    /// An error that ends the program with this code, whatever context is added to it.
    pub fn because(self, why: impl Display) -> anyhow::Error {
        Failure(self, why.to_string()).into()
    }

    pub fn of(error: &anyhow::Error) -> Self {
        error.chain().find_map(Self::of_cause).unwrap_or(Self::Failed)
    }

    fn of_cause(cause: &(dyn std::error::Error + 'static)) -> Option<Self> {
        if let Some(Failure(exit, _)) = cause.downcast_ref() {
            return Some(*exit);
        }
        Some(match cause.downcast_ref()? {
            ClientError::Refused { code, .. } => Self::of_refusal(*code),
            ClientError::Frame(_) => Self::Failed,
            _ => Self::Unreachable,
        })
    }

    pub fn of_refusal(code: i32) -> Self {
        match code {
            response::NO_PERMISSION => Self::Denied,
            response::TOPIC_NOT_EXIST | response::SUBSCRIPTION_GROUP_NOT_EXIST => Self::NotFound,
            _ => Self::Failed,
        }
    }
}
