//! Heartbeat, NotifyClientTermination, and the Telemetry stream.

use super::{Filter, Message, Resource, Time};
use crate::Status;

#[derive(Clone, PartialEq, prost::Message)]
pub struct HeartbeatRequest {
    #[prost(message, optional, tag = "1")]
    pub group: Option<Resource>,
    #[prost(enumeration = "ClientType", tag = "2")]
    pub client_type: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, prost::Enumeration)]
pub enum ClientType {
    Unspecified = 0,
    Producer = 1,
    PushConsumer = 2,
    SimpleConsumer = 3,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct TerminationRequest {
    #[prost(message, optional, tag = "1")]
    pub group: Option<Resource>,
}

/// Beside the status, at most one field is set.
#[derive(Clone, PartialEq, prost::Message)]
pub struct TelemetryCommand {
    #[prost(message, optional, tag = "1")]
    pub status: Option<Status>,
    #[prost(message, optional, tag = "2")]
    pub settings: Option<Settings>,
    #[prost(message, optional, tag = "5")]
    pub check: Option<TransactionCheck>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct TransactionCheck {
    #[prost(message, optional, tag = "1")]
    pub message: Option<Message>,
    #[prost(string, tag = "2")]
    pub transaction_id: String,
}

/// It has either `publishing` or `subscription`.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Settings {
    #[prost(enumeration = "ClientType", optional, tag = "1")]
    pub client_type: Option<i32>,
    #[prost(message, optional, tag = "3")]
    pub retry_policy: Option<RetryPolicy>,
    #[prost(message, optional, tag = "5")]
    pub publishing: Option<Publishing>,
    #[prost(message, optional, tag = "6")]
    pub subscription: Option<Subscription>,
    #[prost(message, optional, tag = "8")]
    pub metric: Option<Metric>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Publishing {
    #[prost(message, repeated, tag = "1")]
    pub topics: Vec<Resource>,
    #[prost(int32, tag = "2")]
    pub max_body_size: i32,
    #[prost(bool, tag = "3")]
    pub validate_message_type: bool,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Subscription {
    #[prost(message, optional, tag = "1")]
    pub group: Option<Resource>,
    #[prost(message, repeated, tag = "2")]
    pub entries: Vec<SubscriptionEntry>,
    #[prost(bool, optional, tag = "3")]
    pub fifo: Option<bool>,
    #[prost(int32, optional, tag = "4")]
    pub receive_batch_size: Option<i32>,
    #[prost(message, optional, tag = "5")]
    pub wait_for: Option<Time>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct SubscriptionEntry {
    #[prost(message, optional, tag = "1")]
    pub topic: Option<Resource>,
    #[prost(message, optional, tag = "2")]
    pub filter: Option<Filter>,
}

/// It has either `exponential` or `listed`.
#[derive(Clone, PartialEq, prost::Message)]
pub struct RetryPolicy {
    #[prost(int32, tag = "1")]
    pub max_attempts: i32,
    #[prost(message, optional, tag = "2")]
    pub exponential: Option<ExponentialBackoff>,
    #[prost(message, optional, tag = "3")]
    pub listed: Option<ListedBackoff>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct ExponentialBackoff {
    #[prost(message, optional, tag = "1")]
    pub initial: Option<Time>,
    #[prost(message, optional, tag = "2")]
    pub max: Option<Time>,
    #[prost(float, tag = "3")]
    pub multiplier: f32,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct ListedBackoff {
    #[prost(message, repeated, tag = "1")]
    pub delays: Vec<Time>,
}

/// Whether the client should export its own metrics.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Metric {
    #[prost(bool, tag = "1")]
    pub on: bool,
}
