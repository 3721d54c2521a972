//! The API's messages, with the fields that this server reads or writes. Only their numbers and types are on the wire.

mod consuming;
mod message;
mod producing;
mod routing;
mod telemetry;

pub use consuming::*;
pub use message::*;
pub use producing::*;
pub use routing::*;
pub use telemetry::*;

use crate::Status;

pub const SERVICE_PATH: &str = "/apache.rocketmq.v2.MessagingService/";

/// A topic or a group. As in Apache's proxy, the namespace means nothing.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Resource {
    #[prost(string, tag = "1")]
    pub namespace: String,
    #[prost(string, tag = "2")]
    pub name: String,
}

impl Resource {
    pub fn named(name: &str) -> Option<Self> {
        Some(Self { namespace: String::new(), name: name.to_owned() })
    }
}

/// Protobuf's Timestamp and its Duration, which are encoded alike.
#[derive(Clone, Copy, PartialEq, prost::Message)]
pub struct Time {
    #[prost(int64, tag = "1")]
    pub seconds: i64,
    #[prost(int32, tag = "2")]
    pub nanos: i32,
}

impl Time {
    /// Java throws on a time before the year 1 or after 9999, and a remoting producer can store any.
    pub fn from_ms(ms: i64) -> Self {
        const END_OF_9999_MS: i64 = 253_402_300_799_999;
        let ms = ms.clamp(0, END_OF_9999_MS);
        Self { seconds: ms / 1000, nanos: (ms % 1000) as i32 * 1_000_000 }
    }

    pub fn ms(self) -> i64 {
        self.seconds.saturating_mul(1000).saturating_add((self.nanos / 1_000_000).into())
    }
}

/// The response of each call that has no other result.
#[derive(Clone, PartialEq, prost::Message)]
pub struct StatusResponse {
    #[prost(message, optional, tag = "1")]
    pub status: Option<Status>,
}

macro_rules! from_status {
    ($($response:ident),*) => {$(
        impl From<Status> for $response {
            fn from(status: Status) -> Self {
                let mut response = Self::default();
                response.status.replace(status);
                response
            }
        }
    )*};
}

from_status!(StatusResponse, QueryRouteResponse, QueryAssignmentResponse, SendMessageResponse, RecallMessageResponse);
from_status!(ReceiveMessageResponse, AckMessageResponse, ChangeInvisibleDurationResponse);
