//! The official gRPC SDKs. `make test-proxy` runs `features`, `crossing` and `statuses` against Apache's proxy.

/// Makes one test for each gRPC SDK from an `async fn(Sdk)`.
macro_rules! with_both_sdks {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[tokio::test]
            async fn java() {
                super::$test(gantry_tests::Sdk::GrpcJava).await;
            }

            #[tokio::test]
            async fn python() {
                super::$test(gantry_tests::Sdk::GrpcPython).await;
            }
        }
    )*};
}

mod by_hand;
mod calls;
mod crossing;
mod features;
mod guarded;
mod handover;
mod routes;
mod statuses;

use gantry_protocol::body::SubscriptionGroupConfig;
use gantry_tests::grpc::{Delivery, GrpcDriver, Proxy, from_the_start};
use gantry_tests::{Cluster, Sdk, Style, Subscription};

const QUEUES: u32 = 2;

/// A cluster, with a proxy if it is Apache's.
struct Stage {
    cluster: Cluster,
    proxy: Option<Proxy>,
}

impl Stage {
    /// Each topic has a name, and a `message.type`.
    async fn start(settings: &str, topics: &[(&str, &str)]) -> Self {
        let cluster = Cluster::start(&format!("recallMessageEnable=true enablePropertyFilter=true {settings}")).await;
        for (topic, kind) in topics {
            cluster.create_typed_topic(topic, QUEUES, kind).await;
        }
        let proxy =
            if cluster.is_apache() { Some(Proxy::start(&cluster.nameserver.address(), false).await) } else { None };
        Self { cluster, proxy }
    }

    fn endpoint(&self) -> String {
        self.proxy.as_ref().map_or(self.cluster.broker.grpc_endpoint(), Proxy::endpoint)
    }

    async fn driver(&self, sdk: Sdk) -> GrpcDriver {
        GrpcDriver::start(sdk, &self.endpoint()).await
    }

    async fn group(&self, group: SubscriptionGroupConfig, topic: &str) -> Subscription {
        from_the_start(&self.cluster.broker.admin(), group, topic, QUEUES).await
    }

    async fn simple_group(&self, group: &str, topic: &str) -> Subscription {
        self.group(SubscriptionGroupConfig::new(group), topic).await.style(Style::Lite)
    }
}

fn bodies(deliveries: &[Delivery]) -> Vec<&str> {
    let mut bodies = Vec::from_iter(deliveries.iter().map(|delivery| delivery.letter.body.as_str()));
    bodies.sort_unstable();
    bodies
}

#[track_caller]
fn assert_mentions(error: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| error.contains(part)), "not all of {parts:?} are in: {error}");
}
