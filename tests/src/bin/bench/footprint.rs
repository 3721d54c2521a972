//! What servers cost at rest, and how soon a broker takes its first send.

use std::time::{Duration, Instant};

use gantry_protocol::name::DEFAULT_TOPIC;
use gantry_tests::usage::{cpu_seconds, resident_mib};
use gantry_tests::{BROKER, Driver, Maker, Mode, PATIENCE, Sdk, binary, until};

use crate::servers::{broker, nameserver};
use crate::table::{Figure, figures};

const SETTLING: Duration = Duration::from_secs(5);
const IDLING: Duration = Duration::from_secs(15);

pub async fn measure(maker: Maker) -> Vec<Figure> {
    let mut nameserver = nameserver(maker).await;
    let mut client = Driver::start(Sdk::Java5, &nameserver.address()).await;
    let (mut starts, mut running) = (Vec::new(), None);
    for round in 0..4 {
        drop(running.take());
        until("the last broker to be gone", async || nameserver.admin().route(DEFAULT_TOPIC).await.is_none()).await;
        let broker = running.insert(broker(maker, &nameserver, &format!("brokerName={BROKER}-{round}")));
        let began = Instant::now();
        broker.spawn();
        let acknowledged =
            |outcome: &Result<gantry_tests::Receipt, _>| outcome.as_ref().is_ok_and(|r| r.status == "SEND_OK");
        while !acknowledged(&client.try_send(Mode::Sync, &format!("first-{round}"), None, ["first"]).await[0]) {
            assert!(began.elapsed() < PATIENCE, "no send was acknowledged");
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        starts.push(began.elapsed());
    }
    // The first round also loaded the client's classes.
    starts.remove(0);
    starts.sort();
    let mut all = figures("Broker", [("start to first acknowledged send, ms", starts[1].as_secs_f64() * 1e3)]);

    let processes = [running.as_mut().expect("a round has run").process().id(), nameserver.process().id()];
    tokio::time::sleep(SETTLING).await;
    let before = processes.map(cpu_seconds);
    tokio::time::sleep(IDLING).await;
    for ((name, process), before) in ["Idle broker", "Idle nameserver"].into_iter().zip(processes).zip(before) {
        let share = (cpu_seconds(process) - before) / IDLING.as_secs_f64() * 100.0;
        all.extend(figures(name, [("resident MiB", resident_mib(process, "VmRSS")), ("% of a core", share)]));
    }
    if maker == Maker::Gantry {
        let size = |name| binary(name).symlink_metadata().expect("the program is there").len();
        let bytes: u64 = ["gantry", "gantry-broker", "gantry-namesrv", "gantry-operator"].map(size).iter().sum();
        all.extend(figures("The image's programs", [("MB", bytes as f64 / 1e6)]));
    }
    all
}
