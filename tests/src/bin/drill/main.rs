//! Injects faults into a cluster on kubelab while the official clients use it, and reports what they saw.
//!
//! It runs inside the lab; `scripts/drill` puts it there. `docs/testing.md` has the method.

mod fault;
mod lab;
mod operations;
mod plan;
mod replicas;
mod report;
mod session;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use gantry_tests::Sdk;

use crate::fault::Fault;
use crate::lab::Lab;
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
    /// Instead, measure an upgrade, a new set with many topics, and the operator's memory
    #[arg(long, exclusive = true)]
    operations: bool,
    #[arg(long, default_value_t = 2, value_parser = clap::value_parser!(u32).range(2..=3))]
    replicas: u32,
    #[arg(long)]
    sync_flush: bool,
    /// Use this cluster of one replica set, instead of making one
    #[arg(long, value_name = "NAMESPACE/NAME", conflicts_with_all = ["replicas", "sync_flush"])]
    cluster: Option<String>,
    /// Any of java4, java5, go and grpc-java [default: the first three, but Go only once where the master goes silent]
    #[arg(long, value_delimiter = ',', value_parser = sdk_named)]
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
    /// Keep the same clients from one crash of a master to the next, whether or not they have met the slaves
    #[arg(long)]
    at_once: bool,
    /// Where to write each round's result, and the logs
    #[arg(long, value_name = "DIR", default_value = "target/drill")]
    out: PathBuf,
}

fn sdk_named(name: &str) -> Result<Sdk, &'static str> {
    Sdk::ALL
        .into_iter()
        .chain([Sdk::GrpcJava])
        .find(|sdk| sdk.name() == name)
        .ok_or("expected java4, java5, go or grpc-java")
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let arguments = Arguments::parse();
    if arguments.operations {
        operations::measure().await;
        return ExitCode::SUCCESS;
    }
    let mut report = Report::new(&arguments.out);
    for legs in plan::plan(&arguments).chunk_by(|one, next| one.shape == next.shape) {
        let lab = arguments.cluster.as_deref().map_or_else(|| Lab::create(legs[0].shape), Lab::existing);
        for leg in legs {
            let mut session = Session::start(&lab, leg, &arguments).await;
            for fault in leg.faults() {
                report.add(session.round(fault).await);
                if !report.is_sound() {
                    break;
                }
            }
            report.close(session.finish().await);
            // What follows a broken promise proves nothing, and would bury the evidence.
            if !report.is_sound() {
                print!("{}", report.summary());
                return ExitCode::FAILURE;
            }
        }
        lab.delete();
    }
    print!("{}", report.summary());
    ExitCode::SUCCESS
}
