//! The `gantry` command against real servers. `switchover` and `promote` are in the Kubernetes tests.

mod backup;
mod doctor;
mod groups;
mod messages;
mod reach;
mod status;
mod topics;

use gantry_tests::{Cluster, Gantry, Server};
use serde_json::Value;

// Exit codes.
const FAILED: i32 = 1;
const USAGE: i32 = 2;
const UNREACHABLE: i32 = 3;
const NOT_FOUND: i32 = 4;
const DENIED: i32 = 5;
const UNHEALTHY: i32 = 6;

async fn start(settings: &str) -> (Cluster, Gantry) {
    let cluster = Cluster::start(settings).await;
    let gantry = Gantry::at(&cluster.nameserver.address());
    (cluster, gantry)
}

async fn second_set(cluster: &Cluster) -> Server {
    Server::broker(&cluster.nameserver.address(), "brokerName=broker-b").await
}

/// One field of each item.
fn column<'a>(items: &'a Value, field: &str) -> Vec<&'a Value> {
    items.as_array().unwrap().iter().map(|item| &item[field]).collect()
}

/// The cells of the first line that starts with `first`.
fn row<'a>(table: &'a str, first: &str) -> Vec<&'a str> {
    let line = table.lines().find(|line| line.starts_with(first));
    line.unwrap_or_else(|| panic!("no row {first} in:\n{table}")).split_whitespace().collect()
}
