//! Measures Apache's broker and Gantry's, back to back under one Java client. `docs/performance.md` has the method.

use std::io::{BufRead, BufReader, Write};
use std::process::{ChildStdin, ChildStdout, Stdio};
use std::time::{Duration, Instant};

use gantry_protocol::code::response::SUCCESS;
use gantry_protocol::name::DEFAULT_TOPIC;
use gantry_tests::{BROKER, Cluster, Driver, Maker, Mode, PATIENCE, Process, Sdk, Server, until};

const TOPIC: &str = "load";
const MODES: [(&str, &str); 2] = [("async", "async, 256 in flight"), ("sync", "sync, 16 threads")];

struct Figure {
    name: String,
    value: f64,
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let seconds = std::env::var("BENCH_SECONDS").map_or(15, |text| text.parse().expect("BENCH_SECONDS is a number"));
    let load_before = read_proc("loadavg");
    let (apache, gantry) = (measure(Maker::Apache, seconds).await, measure(Maker::Gantry, seconds).await);

    println!("| | Apache 5.5.0 | Gantry | Gantry / Apache |\n|---|--:|--:|--:|");
    for (apache, gantry) in apache.iter().zip(&gantry) {
        let ratio = if apache.value > 0.0 { format!("{:.2}", gantry.value / apache.value) } else { String::new() };
        println!("| {} | {} | {} | {ratio} |", apache.name, rounded(apache.value), rounded(gantry.value));
    }
    let (cores, cpu) = (std::thread::available_parallelism().map_or(0, usize::from), field("cpuinfo", "model name"));
    let load = load_before.split(' ').next().unwrap_or_default();
    println!("\n{cores} cores ({}), {seconds} s a run, load average {load} before the start.", cpu.unwrap_or_default());
}

fn rounded(value: f64) -> String {
    format!("{value:.0$}", usize::from(0.0 < value && value < 100.0))
}

async fn measure(maker: Maker, seconds: u64) -> Vec<Figure> {
    eprintln!("{maker:?}: start and idle");
    let mut figures = footprint(maker, seconds).await;
    for with_slave in [false, true] {
        figures.extend(cost_of_sending(maker, with_slave, seconds).await);
    }
    figures
}

async fn nameserver(maker: Maker) -> Server {
    let mut server = Server::new_nameserver(maker, "");
    server.set_variable("RMQ_PRODUCTION", "1");
    server.started().await
}

/// With its maker's defaults rather than those for tests.
fn broker(maker: Maker, nameserver: &Server, settings: &str) -> Server {
    let mut server = Server::new_broker(maker, &nameserver.address(), settings);
    server.unset("mappedFileSizeCommitLog");
    server.unset("diskMaxUsedSpaceRatio");
    server.set_variable("RMQ_PRODUCTION", "1");
    server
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
        ("Idle broker, resident MiB", resident_mib(running.as_mut().expect("a round has run"))),
        ("Idle nameserver, resident MiB", resident_mib(&mut nameserver)),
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

fn read_proc(file: &str) -> String {
    std::fs::read_to_string(format!("/proc/{file}")).unwrap_or_else(|error| panic!("/proc/{file}: {error}"))
}

fn field(file: &str, name: &str) -> Option<String> {
    read_proc(file).lines().find_map(|line| Some(line.strip_prefix(name)?.split_once(':')?.1.trim().to_owned()))
}

fn resident_mib(server: &mut Server) -> f64 {
    let text = field(&format!("{}/status", server.process().id()), "VmRSS").expect("the server is running");
    text.trim_end_matches(" kB").parse::<f64>().expect("a size") / 1024.0
}

/// User and system time of all the process's threads.
fn cpu_seconds(process: u32) -> f64 {
    const TICKS_PER_SECOND: f64 = 100.0;
    let stat = read_proc(&format!("{process}/stat"));
    let after_name = stat.rsplit_once(") ").expect("a stat line").1;
    after_name.split(' ').skip(11).take(2).map(|ticks| ticks.parse::<f64>().expect("ticks")).sum::<f64>()
        / TICKS_PER_SECOND
}
