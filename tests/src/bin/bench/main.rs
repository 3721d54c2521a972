//! Measures Apache's broker and Gantry's, back to back. `docs/performance.md` has the method.

mod filtering;
mod pipeline;
mod sending;
mod timers;

use clap::{Parser, ValueEnum};
use gantry_tests::{Cluster, Maker, Server};

use gantry_tests::usage::{field, read_proc};

#[derive(Parser)]
struct Arguments {
    #[arg(value_enum, default_values = ["sending", "filtering", "timers"])]
    parts: Vec<Part>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Part {
    Sending,
    Filtering,
    Timers,
}

struct Figure {
    name: String,
    value: f64,
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let parts = Arguments::parse().parts;
    let seconds = std::env::var("BENCH_SECONDS").map_or(15, |text| text.parse().expect("BENCH_SECONDS is a number"));
    let load_before = read_proc("loadavg");
    println!("| | Apache 5.5.0 | Gantry | Gantry / Apache |\n|---|--:|--:|--:|");
    for part in parts {
        let measure = async |maker| match part {
            Part::Sending => sending::measure(maker, seconds).await,
            Part::Filtering => filtering::measure(maker).await,
            Part::Timers => timers::measure(maker).await,
        };
        let (apache, gantry) = (measure(Maker::Apache).await, measure(Maker::Gantry).await);
        for Figure { name, value } in gantry {
            let theirs = apache.iter().find(|figure| figure.name == name).map(|figure| figure.value);
            let ratio = theirs.filter(|&theirs| theirs > 0.0).map(|theirs| format!("{:.2}", value / theirs));
            println!(
                "| {name} | {} | {} | {} |",
                theirs.map(rounded).unwrap_or_default(),
                rounded(value),
                ratio.unwrap_or_default()
            );
        }
    }
    let (cores, cpu) = (std::thread::available_parallelism().map_or(0, usize::from), field("cpuinfo", "model name"));
    let load = load_before.split(' ').next().unwrap_or_default();
    println!("\n{cores} cores ({}), {seconds} s a run, load average {load} before the start.", cpu.unwrap_or_default());
}

fn rounded(value: f64) -> String {
    format!("{value:.0$}", usize::from(0.0 < value && value < 100.0))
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

/// One broker, with one topic of one queue.
async fn cluster(maker: Maker, settings: &str, topic: &str) -> Cluster {
    let nameserver = nameserver(maker).await;
    let cluster = Cluster { broker: broker(maker, &nameserver, settings).started().await, nameserver };
    cluster.create_topic(topic, 1).await;
    cluster
}
