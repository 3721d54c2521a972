//! A broker's footprint, and what a send from the Java client costs it.

use std::io::{BufRead, BufReader, Write};
use std::process::{ChildStdin, ChildStdout, Stdio};
use std::time::{Duration, Instant};

use gantry_protocol::code::response::SUCCESS;
use gantry_protocol::name::DEFAULT_TOPIC;
use gantry_tests::{BROKER, Cluster, Driver, Maker, Mode, PATIENCE, Process, Sdk, until};

use crate::{Figure, broker, nameserver};
use gantry_tests::usage::{cpu_seconds, resident_mib};

const TOPIC: &str = "load";
const MODES: [(&str, &str); 2] = [("async", "async, 256 in flight"), ("sync", "sync, 16 threads")];

pub async fn measure(maker: Maker, seconds: u64) -> Vec<Figure> {
    eprintln!("{maker:?}: start and idle");
    let mut figures = footprint(maker, seconds).await;
    for with_slave in [false, true] {
        figures.extend(cost_of_sending(maker, with_slave, seconds).await);
    }
    figures
}

async fn footprint(maker: Maker, seconds: u64) -> Vec<Figure> {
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
    tokio::time::sleep(Duration::from_secs(seconds)).await;
    [
        ("Idle broker, resident MiB", resident_mib(running.as_mut().expect("a round has run").process().id(), "VmRSS")),
        ("Idle nameserver, resident MiB", resident_mib(nameserver.process().id(), "VmRSS")),
        ("Broker start to first acknowledged send, ms", starts[1].as_secs_f64() * 1e3),
    ]
    .map(|(name, value)| Figure { name: name.to_owned(), value })
    .into()
}

async fn cost_of_sending(maker: Maker, with_slave: bool, seconds: u64) -> Vec<Figure> {
    // In 5.x a SYNC_MASTER waits for its slave only with inSyncReplicas=2.
    let (setup, master_settings) = match with_slave {
        false => ("One broker", ""),
        true => ("Master and synchronous slave", "brokerRole=SYNC_MASTER totalReplicas=2 inSyncReplicas=2"),
    };
    eprintln!("{maker:?}: {setup}");
    let nameserver = nameserver(maker).await;
    let mut cluster = Cluster { broker: broker(maker, &nameserver, master_settings).started().await, nameserver };
    cluster.create_topic(TOPIC, 8).await;
    let mut brokers = vec![cluster.broker.process().id()];
    let mut slave = with_slave.then(|| broker(maker, &cluster.nameserver, "brokerRole=SLAVE brokerId=1"));
    if let Some(slave) = &mut slave {
        slave.start().await;
        brokers.push(slave.process().id());
    }
    until("a send to succeed", async || cluster.broker.admin().send(TOPIC, 0, "probe").await.code == SUCCESS).await;

    let mut load = Load::start(&cluster.nameserver.address());
    for (mode, _) in MODES {
        load.run(mode, seconds);
    }
    let (mut figures, mut failures) = (Vec::new(), 0.0);
    for (mode, label) in MODES {
        let cpu = || brokers.iter().copied().map(cpu_seconds).sum::<f64>();
        let (began, cpu_before) = (Instant::now(), cpu());
        let (acknowledged, failed) = load.run(mode, seconds);
        assert!(acknowledged > 0.0, "all {failed} sends failed");
        let (micros, rate) = ((cpu() - cpu_before) * 1e6 / acknowledged, acknowledged / began.elapsed().as_secs_f64());
        figures.push(Figure { name: format!("{setup}, {label}: broker CPU µs a message"), value: micros });
        figures.push(Figure { name: format!("{setup}, {label}: messages a second"), value: rate });
        failures += failed;
    }
    figures.push(Figure { name: format!("{setup}: failed sends"), value: failures });
    figures
}

/// `Load.java`.
struct Load {
    requests: ChildStdin,
    answers: BufReader<ChildStdout>,
    _process: Process,
    _home: tempfile::TempDir,
}

impl Load {
    fn start(nameserver: &str) -> Self {
        let home = tempfile::tempdir().expect("a temporary directory");
        let mut command = Sdk::Java5.java(home.path());
        command.args(["-Xms1g", "-Xmx1g", "-XX:+UseParallelGC", "Load", nameserver, TOPIC]);
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = Process::spawn_with_own_stdout(&mut command, &home.path().join("log"));
        let (requests, answers) = process.take_pipes();
        Self { requests, answers: BufReader::new(answers), _process: process, _home: home }
    }

    /// How many sends were acknowledged, and how many were not.
    fn run(&mut self, mode: &str, seconds: u64) -> (f64, f64) {
        let mut line = String::new();
        writeln!(self.requests, "{mode} {seconds}").and_then(|()| self.answers.read_line(&mut line)).expect("a pipe");
        match line.split_whitespace().filter_map(|word| word.parse().ok()).collect::<Vec<f64>>()[..] {
            [acknowledged, failed] => (acknowledged, failed),
            _ => panic!("the client printed {line:?}"),
        }
    }
}
