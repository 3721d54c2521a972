use std::io::{BufRead, BufReader};
use std::process::Stdio;

use gantry_tests::{Gantry, Ports, Process, Server, until};
use serde_json::Value;

use super::{UNHEALTHY, UNREACHABLE, column, row, start};

#[tokio::test]
async fn status_shows_roles_and_lag_and_names_what_is_down_or_full() {
    let (cluster, gantry) = start("brokerRole=ASYNC_MASTER").await;
    let settings = format!("brokerId=1 brokerRole=SLAVE haMasterAddress={}", cluster.broker.replication_address());
    let mut slave = Server::broker(&cluster.nameserver.address(), &settings).await;
    until("a healthy cluster", async || gantry.run("status").await.code == 0).await;
    let replicas = gantry.json("status").await["sets"][0]["replicas"].take();
    assert_eq!(column(&replicas, "role"), ["master", "slave"]);
    assert_eq!(column(&replicas, "inSync"), [true, true]);
    assert!(replicas[1]["lagBytes"].is_u64() && replicas[0]["diskUsedPercent"].is_u64(), "{replicas}");
    assert_eq!(row(&gantry.ok("status").await, "broker-a")[1..4], [&cluster.broker.address(), "master", "yes"]);

    let log = tempfile::NamedTempFile::new().unwrap();
    let mut watch = gantry.command("status --watch -o json");
    let mut watch = Process::spawn_with_own_stdout(watch.stdin(Stdio::piped()).stdout(Stdio::piped()), log.path());
    let mut looks = BufReader::new(watch.take_pipes().1).lines();
    let mut next_problems =
        || serde_json::from_str::<Value>(&looks.next().unwrap().unwrap()).unwrap()["problems"].to_string();
    assert_eq!(next_problems(), "[]");
    let full = Server::broker(&cluster.nameserver.address(), "brokerName=full diskReservedBytes=1000TiB").await;
    until("the watch to show the disk", async || next_problems().contains("is full")).await;
    drop((watch, full));

    let ports = Ports::reserve();
    let nowhere = format!("127.0.0.1:{}", ports.main());
    Gantry::at(&nowhere).expect("status", UNREACHABLE, &format!("cannot connect to {nowhere}")).await;
    let both = Gantry::at(&format!("{nowhere};{}", cluster.nameserver.address()));
    both.ok("topic list").await;
    slave.freeze();
    let outcome = both.expect("status", UNHEALTHY, &format!("! {} does not answer", slave.address())).await;
    assert!(
        outcome.out.contains(&format!("! The nameserver {nowhere}")) && outcome.out.contains("DOWN"),
        "{outcome:?}"
    );
}
