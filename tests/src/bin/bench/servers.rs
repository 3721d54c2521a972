//! Servers with their makers' defaults rather than those for tests, and what they use.

use std::time::Duration;

use gantry_protocol::code::response::SUCCESS;
use gantry_tests::usage::{cpu_seconds, resident_mib};
use gantry_tests::{Cluster, Maker, Server, until};

/// In 5.x a SYNC_MASTER waits for its slave only with inSyncReplicas=2.
pub const SYNC_MASTER: &str = "brokerRole=SYNC_MASTER totalReplicas=2 inSyncReplicas=2";

pub async fn nameserver(maker: Maker) -> Server {
    let mut server = Server::new_nameserver(maker, "");
    server.set_variable("RMQ_PRODUCTION", "1");
    server.started().await
}

/// It is not running yet.
pub fn broker(maker: Maker, nameserver: &Server, settings: &str) -> Server {
    let mut server = Server::new_broker(maker, &nameserver.address(), "");
    server.unset("mappedFileSizeCommitLog");
    server.unset("diskMaxUsedSpaceRatio");
    server.configure(settings);
    server.set_variable("RMQ_PRODUCTION", "1");
    server
}

/// One broker, with one topic of one queue.
pub async fn cluster(maker: Maker, settings: &str, topic: &str) -> Cluster {
    let nameserver = nameserver(maker).await;
    let cluster = Cluster { broker: broker(maker, &nameserver, settings).started().await, nameserver };
    cluster.create_topic(topic, 1).await;
    cluster
}

/// Returns once it lets the master acknowledge sends to `topic`.
pub async fn slave(cluster: &Cluster, topic: &str) -> Server {
    let slave = broker(cluster.broker.maker(), &cluster.nameserver, "brokerRole=SLAVE brokerId=1").started().await;
    until("a send to succeed", async || cluster.broker.admin().send(topic, 0, "probe").await.code == SUCCESS).await;
    slave
}

#[derive(Clone, Copy)]
pub struct Cost {
    /// Of all the processes together.
    pub cpu_seconds: f64,
    /// Of the largest.
    pub most_anonymous_mib: f64,
}

pub async fn cost_of<T>(processes: &[u32], work: impl Future<Output = T>) -> (T, Cost) {
    let cpu = || processes.iter().copied().map(cpu_seconds).sum::<f64>();
    let (before, mut most_anonymous_mib, mut work) = (cpu(), 0.0, std::pin::pin!(work));
    loop {
        let done = tokio::time::timeout(Duration::from_millis(100), &mut work).await;
        most_anonymous_mib = processes.iter().map(|&id| resident_mib(id, "RssAnon")).fold(most_anonymous_mib, f64::max);
        if let Ok(outcome) = done {
            return (outcome, Cost { cpu_seconds: cpu() - before, most_anonymous_mib });
        }
    }
}

/// So that no run pays for the writes of the one before.
pub fn settle() {
    rustix::fs::sync();
}
