//! What a message costs the servers when the Java gRPC SDK sends and receives it. Apache's are a proxy and a broker.

use std::time::{Duration, Instant};

use gantry_protocol::body::SubscriptionGroupConfig;
use gantry_tests::grpc::{GrpcDriver, Proxy, from_the_start};
use gantry_tests::{Cluster, Driver, Maker, Sdk, until};
use serde_json::json;

use crate::servers::{broker, cost_of, nameserver, settle};
use crate::table::{Figure, figures};

const TOPIC: &str = "load";
const QUEUES: u32 = 8;
const WARMING_RUNS: usize = 5;

pub async fn measure(maker: Maker, seconds: u64) -> Vec<Figure> {
    let nameserver = nameserver(maker).await;
    let mut cluster = Cluster { broker: broker(maker, &nameserver, "").started().await, nameserver };
    cluster.create_typed_topic(TOPIC, QUEUES, "NORMAL").await;
    from_the_start(&cluster.broker.admin(), SubscriptionGroupConfig::new(TOPIC), TOPIC, QUEUES).await;
    let proxy = if cluster.is_apache() { Some(Proxy::start(&cluster.nameserver.address(), true).await) } else { None };
    let servers = Vec::from_iter(proxy.iter().map(|it| it.process.id()).chain([cluster.broker.process().id()]));
    let endpoint = proxy.as_ref().map_or(cluster.broker.grpc_endpoint(), Proxy::endpoint);
    let home = tempfile::tempdir().expect("a temporary directory");
    let mut java = Sdk::GrpcJava.java(home.path());
    java.args(["-Xms1g", "-Xmx1g", "-XX:+UseParallelGC", "Driver", &endpoint]);
    let mut client = GrpcDriver(Driver::start_command(Sdk::GrpcJava, java).await);
    client.connect(&endpoint, None, None).await;

    let (mut all, mut sent, mut failures) = (Vec::new(), 0.0, 0.0);
    let mut flood = async |window: u32| {
        let request = json!({"topic": TOPIC, "window": window, "seconds": seconds});
        let (acknowledged, failed): (f64, f64) = client.load("flood", request).await;
        (sent, failures) = (sent + acknowledged, failures + failed);
        acknowledged
    };
    // Three JVMs need this long to compile what they run.
    for _ in 0..WARMING_RUNS {
        flood(256).await;
    }
    for window in [256, 16, 1] {
        all.extend(run(&format!("gRPC sends, {window} in flight"), &servers, flood(window)).await);
    }

    let backlog = json!({"topic": TOPIC, "group": TOPIC});
    until("the consumer to start", async || client.load::<f64>("drain", backlog.clone()).await > 0.0).await;
    // It stops early if the backlog runs low, because a consumer that waits is another case.
    let mut drain = async |most: f64| {
        let mut consumed = async || client.load::<f64>("drain", backlog.clone()).await;
        let (before, began) = (consumed().await, Instant::now());
        while consumed().await < most && began.elapsed().as_secs() < seconds {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        consumed().await - before
    };
    for _ in 0..WARMING_RUNS {
        drain(sent * 0.6).await;
    }
    all.extend(run("gRPC push consumer, with acks", &servers, drain(sent * 0.95)).await);
    all.extend(figures("gRPC", [("failed sends", failures)]));
    all
}

/// `work` returns how many messages it has moved.
async fn run(subject: &str, servers: &[u32], work: impl Future<Output = f64>) -> Vec<Figure> {
    settle();
    let began = Instant::now();
    let (messages, cost) = cost_of(servers, work).await;
    assert!(messages > 0.0, "{subject}: no message");
    let (micros, rate) = (cost.cpu_seconds * 1e6 / messages, messages / began.elapsed().as_secs_f64());
    figures(subject, [("messages a second", rate), ("CPU µs a message", micros)])
}
