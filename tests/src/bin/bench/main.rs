//! Measures Apache's broker and Gantry's, back to back. `docs/performance.md` has the method.

mod crowd;
mod disturbance;
mod extras;
mod filtering;
mod footprint;
mod generator;
mod grpc;
mod java;
mod native;
mod pipeline;
mod plot;
mod servers;
mod size;
mod table;
mod timers;

use clap::{Parser, ValueEnum};
use gantry_tests::usage::{field, read_proc};
use gantry_tests::{Maker, repository};

use self::servers::cluster;
use self::table::{Figure, Table};

#[derive(Parser)]
struct Arguments {
    /// Without any, all are measured
    #[arg(value_enum)]
    parts: Vec<Part>,
    /// How long each measured run lasts
    #[arg(long, env = "BENCH_SECONDS", default_value_t = 6)]
    seconds: u64,
    /// Leave Apache out, to compare two builds of Gantry
    #[arg(long)]
    alone: bool,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Part {
    Footprint,
    Native,
    Java,
    Grpc,
    Size,
    Disturbance,
    Extras,
    Crowd,
    Filtering,
    Timers,
}

impl Part {
    async fn measure(self, maker: Maker, seconds: u64) -> Vec<Figure> {
        eprintln!("{self:?}: {maker:?}");
        match (self, maker) {
            (Self::Footprint, _) => footprint::measure(maker).await,
            (Self::Native, _) => native::measure(maker, seconds).await,
            (Self::Java, _) => java::measure(maker, seconds).await,
            (Self::Grpc, _) => grpc::measure(maker, seconds).await,
            (Self::Crowd, _) => crowd::measure(maker).await,
            (Self::Filtering, _) => filtering::measure(maker).await,
            (Self::Timers, _) => timers::measure(maker).await,
            // These compare Gantry with itself.
            (_, Maker::Apache) => Vec::new(),
            (Self::Size, _) => size::measure(seconds).await,
            (Self::Disturbance, _) => disturbance::measure(seconds).await,
            (Self::Extras, _) => extras::measure(seconds).await,
        }
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let Arguments { parts, seconds, alone } = Arguments::parse();
    let (load_before, mut tables) = (read_proc("loadavg"), Vec::new());
    for &part in if parts.is_empty() { Part::value_variants() } else { &parts } {
        let apache = if alone { Vec::new() } else { part.measure(Maker::Apache, seconds).await };
        let table = Table::new(format!("{part:?}"), &apache, part.measure(Maker::Gantry, seconds).await);
        println!("{table}");
        tables.push(table);
    }
    let (cores, cpu) = (std::thread::available_parallelism().map_or(0, usize::from), field("cpuinfo", "model name"));
    let (cpu, load) = (cpu.unwrap_or_default(), load_before.split(' ').next().unwrap_or_default());
    let machine = format!("{cores} cores ({cpu}), {seconds} s a run, load average {load} before the start.");
    println!("{machine}");

    let dir = repository("target/bench");
    let text = tables.iter().map(|table| format!("{table}\n")).collect::<String>() + &machine + "\n";
    let written = std::fs::create_dir_all(&dir)
        .and_then(|()| std::fs::write(dir.join("tables.md"), text))
        .and_then(|()| std::fs::write(dir.join("performance.svg"), plot::draw(&tables)));
    written.expect("target/ is writable");
    eprintln!("The tables and the plot are in {}", dir.display());
}
