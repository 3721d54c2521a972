//! The official gRPC SDKs, calls by hand, and Apache's proxy to compare with.

mod driver;
mod line;
mod proxy;

use gantry_protocol::body::SubscriptionGroupConfig;
use gantry_protocol::code::request;
use gantry_protocol::{Command, fastjson};

pub use self::driver::{Delivery, GrpcDriver, Letter, Posted};
pub use self::line::{Line, framed, route_endpoints};
pub use self::proxy::{LEASE_MS, Proxy};
use crate::{Admin, Subscription};

/// Creates a group. Without offsets, it might begin with what is sent after its first receive.
pub async fn from_the_start(broker: &Admin, group: SubscriptionGroupConfig, topic: &str, queues: u32) -> Subscription {
    let request = Command::request(request::UPDATE_AND_CREATE_SUBSCRIPTIONGROUP);
    broker.call_ok(request.with_body(fastjson::to_vec(&group))).await;
    for queue in 0..queues {
        broker.commit_offset(&group.group_name, topic, queue, 0).await;
    }
    Subscription::new(&group.group_name, topic)
}
