//! Steps that the tests of several features share.

use std::fs::File;
use std::time::{Duration, SystemTime};

use gantry_tests::{Admin, Cluster, Driver, Received, Sdk, Subscription, bodies, eventually, until};

use crate::recovery::files_in;

/// Apache notes the end of a transaction up to 3 s late, and a check in between would deliver it twice.
pub const PROMPT_ENDS: &str = "transactionOpBatchInterval=20";
pub const SHORT_RETENTION: &str = "mappedFileSizeCommitLog=8192 cleanResourceInterval=20 fileReservedTime=48";

pub fn with_body<'a>(messages: &'a [Received], body: &str) -> Vec<&'a Received> {
    messages.iter().filter(|message| message.body == body).collect()
}

/// Subscribes to a topic of one queue, and returns once deliveries flow. That leaves `ready` in the queue.
pub async fn listen(broker: &Admin, client: &mut Driver, subscription: &Subscription) {
    client.subscribe(subscription).await;
    broker.call_ok(Admin::send_request(&subscription.topic, 0, "ready")).await;
    assert_eq!(bodies(&client.receive(1).await), ["ready"]);
}

/// Apache knows a producer only by its heartbeats, which are 30 s apart. Gantry must manage without them.
pub async fn transactor(cluster: &Cluster, sdk: Sdk) -> Driver {
    let mut client = cluster.driver(sdk).await;
    if cluster.is_apache() {
        client.hurry().await;
    }
    client
}

/// Waits until the broker has asked about each of these bodies, and returns all its questions.
pub async fn checks_of(client: &mut Driver, awaited: &[&str]) -> Vec<Received> {
    let mut checks = Vec::new();
    until(&format!("checks of {awaited:?}"), async || {
        checks.extend(client.checks().await);
        awaited.iter().all(|body| !with_body(&checks, body).is_empty())
    })
    .await;
    checks
}

/// Under `SHORT_RETENTION`, runs `write` between other messages, and lets every file but the last expire.
pub async fn expire_around(cluster: &Cluster, write: impl Future) {
    let (admin, log) = (cluster.broker.admin(), cluster.broker.store_dir().join("commitlog"));
    cluster.create_topic("filler", 1).await;
    let fill = async || {
        for _ in 0..20 {
            admin.call_ok(Admin::send_request("filler", 0, "x".repeat(1000))).await;
        }
    };
    fill().await;
    write.await;
    fill().await;
    let files = files_in(&log);
    for file in files.iter().rev().skip(1) {
        File::open(file).unwrap().set_modified(SystemTime::now() - Duration::from_hours(50)).unwrap();
    }
    eventually("cleaning to settle", async || {
        let before = files_in(&log);
        tokio::time::sleep(Duration::from_millis(500)).await;
        (!files[0].exists() && files_in(&log).first() == before.first()).then_some(())
    })
    .await;
}
