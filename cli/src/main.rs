//! The `gantry` command, also installed as `kubectl-gantry`.

mod bench;
mod dev;
mod reach;

use std::path::Path;
use std::process::ExitCode;

use clap::Parser;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// RocketMQ for Kubernetes.
#[derive(Parser)]
#[command(name = "gantry", version)]
enum Command {
    /// Run a nameserver and a broker on 127.0.0.1, with no Kubernetes and no config
    Dev(dev::Arguments),
    /// Put load on any RocketMQ cluster, and measure throughput and latency
    Bench(Box<bench::Arguments>),
}

/// In the image two servers are links to this program, since all three share most of their code.
fn main() -> ExitCode {
    let called = std::env::args_os().next().unwrap_or_default();
    match Path::new(&called).file_name().and_then(|name| name.to_str()) {
        Some("gantry-broker") => gantry_broker::program::main(),
        Some("gantry-operator") => gantry_operator::program::main(),
        _ => command(),
    }
}

#[tokio::main]
async fn command() -> ExitCode {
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
