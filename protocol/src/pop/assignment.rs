//! Which queues a consumer should read, and whether by pull or by pop, as the broker decides it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::body::MessageModel;
use crate::code::request;
use crate::{Command, fastjson};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum RequestMode {
    #[default]
    Pull,
    Pop,
}

/// How one group reads one topic.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ConsumeMode {
    pub mode: RequestMode,
    /// A member also pops the queues of this many others. With 0 or less, every member pops every queue.
    pub pop_share_queue_num: i32,
}

/// The body of SET_MESSAGE_REQUEST_MODE.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ModeSetting {
    pub topic: String,
    pub consumer_group: String,
    #[serde(flatten)]
    pub mode: ConsumeMode,
}

impl ModeSetting {
    pub fn to_command(&self) -> Command {
        Command::request(request::SET_MESSAGE_REQUEST_MODE).with_body(fastjson::to_vec(self))
    }
}

/// The answer to GET_ALL_MESSAGE_REQUEST_MODE.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ModeTable {
    /// By topic and group.
    pub message_request_mode_map: BTreeMap<String, BTreeMap<String, ModeSetting>>,
}

/// The body of QUERY_ASSIGNMENT.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AssignmentQuery {
    pub topic: String,
    pub consumer_group: String,
    pub client_id: String,
    /// `AVG` or `AVG_BY_CIRCLE`.
    pub strategy_name: String,
    #[serde(default)]
    pub message_model: MessageModel,
}

impl AssignmentQuery {
    pub fn to_command(&self) -> Command {
        Command::request(request::QUERY_ASSIGNMENT).with_body(fastjson::to_vec(self))
    }
}

/// The answer to QUERY_ASSIGNMENT.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Assignments {
    /// With `None` the client keeps what it has.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message_queue_assignments: Option<Vec<Assignment>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Assignment {
    pub message_queue: AssignedQueue,
    pub mode: RequestMode,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AssignedQueue {
    pub topic: String,
    pub broker_name: String,
    /// -1 stands for all of that broker's queues.
    pub queue_id: i32,
}
