//! Injects faults into a cluster on kubelab while the official clients use it, and reports what they saw.
//!
//! It runs inside the lab; `scripts/drill` puts it there. `docs/testing.md` has the method.

mod fault;
mod lab;
mod replicas;
mod report;
mod session;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::{Parser, ValueEnum};
use gantry_tests::Sdk;

use crate::fault::Fault;
use crate::lab::{Lab, Shape};
use crate::report::Report;
use crate::session::Session;

/// Injects faults while the official clients send and consume. Exits with 1 if any promise is broken.
#[derive(Parser)]
struct Arguments {
    /// The faults, with commas between them [default: those of the failover figures]
    #[arg(long, value_delimiter = ',')]
    faults: Vec<Fault>,
    /// How often to inject each
    #[arg(long, default_value_t = 5)]
    rounds: usize,
    /// Instead, inject faults at random for this long
    #[arg(long, value_name = "MINUTES")]
    soak: Option<u64>,
    /// Repeats a soak's choice of faults
    #[arg(long, requires = "soak")]
    seed: Option<u64>,
    /// Instead, run once each what the figures leave out: the rarer faults, three replicas and SYNC_FLUSH
    #[arg(long, conflicts_with_all = ["faults", "rounds", "soak", "replicas", "sync_flush", "cluster"])]
    proof: bool,
    #[arg(long, default_value_t = 2, value_parser = clap::value_parser!(u32).range(2..=3))]
    replicas: u32,
    #[arg(long)]
    sync_flush: bool,
    /// Use this cluster of one replica set, instead of making one
    #[arg(long, value_name = "NAMESPACE/NAME", conflicts_with_all = ["replicas", "sync_flush"])]
    cluster: Option<String>,
    #[arg(long, value_delimiter = ',', default_value = "java4,java5,go", value_parser = sdk_named)]
    clients: Vec<Sdk>,
    /// Sends a second, shared among the clients
    #[arg(long, default_value_t = 200, value_parser = clap::value_parser!(u32).range(15..))]
    rate: u32,
    /// Undo a fault after this long, even if a client has not recovered
    #[arg(long, value_name = "SECONDS", default_value_t = 15)]
    hold: u64,
    /// Before each fault, wait until the master has led for this long; after 31 s every client has its address
    #[arg(long, value_name = "SECONDS", default_value_t = 0)]
    settle: u64,
    /// Where to write each round's result, and the logs
    #[arg(long, value_name = "DIR", default_value = "target/drill")]
    out: PathBuf,
}

fn sdk_named(name: &str) -> Result<Sdk, &'static str> {
    Sdk::ALL.into_iter().find(|sdk| sdk.name() == name).ok_or("expected java4, java5 or go")
}

type Faults = Box<dyn Iterator<Item = Fault>>;

impl Arguments {
    /// The clusters to make, one after another, and what to do to each.
    fn plan(&self) -> Vec<(Shape, Faults)> {
        let list = |faults: Vec<Fault>| Box::new(faults.into_iter()) as Faults;
        if self.proof {
            return vec![
                (Shape { replicas: 2, sync_flush: false }, list(Fault::RARE.into())),
                (Shape { replicas: 2, sync_flush: true }, list(vec![Fault::PowerAll])),
                (Shape { replicas: 3, sync_flush: false }, list([&Fault::FIGURES[..], &Fault::RARE].concat())),
            ];
        }
        let shape = Shape { replicas: self.replicas, sync_flush: self.sync_flush };
        let mut faults = self.faults.clone();
        let Some(minutes) = self.soak else {
            if faults.is_empty() {
                faults.extend(Fault::FIGURES);
            }
            return vec![(shape, list(faults.iter().flat_map(|&fault| vec![fault; self.rounds]).collect()))];
        };
        if faults.is_empty() {
            // Without SYNC_FLUSH, the power failing everywhere may cost the log's tail, as documented.
            faults
                .extend(Fault::value_variants().iter().filter(|&&fault| shape.sync_flush || fault != Fault::PowerAll));
        }
        let seed = self.seed.unwrap_or_else(|| fastrand::u64(..1_000_000));
        println!("Soaking for {minutes} minutes with --seed {seed}");
        let (mut random, mut began) = (fastrand::Rng::with_seed(seed), None);
        let next = move || {
            let going = began.get_or_insert_with(Instant::now).elapsed() < Duration::from_secs(60 * minutes);
            random.choice(faults.iter().copied()).filter(|_| going)
        };
        vec![(shape, Box::new(std::iter::from_fn(next)))]
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let mut report = Report::new(&arguments.out);
    for (shape, faults) in arguments.plan() {
        let lab = arguments.cluster.as_deref().map_or_else(|| Lab::create(shape), Lab::existing);
        let mut session = Session::start(lab, &arguments).await;
        for fault in faults {
            let round = session.round(fault).await;
            let sound = round.violations.is_empty();
            report.add(round);
            // What follows a broken promise proves nothing, and would bury the evidence.
            if !sound {
                break;
            }
        }
        report.close(session.finish().await);
    }
    print!("{}", report.summary());
    if report.is_sound() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
