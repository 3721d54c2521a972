//! The `gantry` command, also installed as `kubectl-gantry`.

mod bench;
mod dev;
mod reach;

use std::process::ExitCode;

use clap::Parser;

/// RocketMQ for Kubernetes.
#[derive(Parser)]
#[command(name = "gantry", version)]
enum Command {
    /// Run a nameserver and a broker on 127.0.0.1, with no Kubernetes and no config
    Dev(dev::Arguments),
    /// Put load on any RocketMQ cluster, and measure throughput and latency
    Bench(Box<bench::Arguments>),
}

#[tokio::main]
async fn main() -> ExitCode {
    let command = Command::parse();
    gantry_daemon::logging::init();
    let outcome = match command {
        Command::Dev(arguments) => dev::run(arguments).await,
        Command::Bench(arguments) => bench::run(*arguments).await,
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => gantry_daemon::logging::fail("gantry", format_args!("{error:#}")),
    }
}
