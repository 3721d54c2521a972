//! The program `gantry-broker`. It is in the library so that `gantry` can be it too.

use std::error::Error;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use gantry_daemon::config::Keys;

use crate::{Broker, BrokerConfig, ConfigFile};

/// Reads that wait for the disk run on these threads.
const MAX_DISK_THREADS: usize = 32;

/// A RocketMQ broker.
#[derive(Parser)]
#[command(name = "gantry-broker", version)]
struct Arguments {
    /// The broker.conf to read
    #[arg(short, long, value_name = "FILE", alias = "configFile")]
    config: Option<PathBuf>,
    /// Nameservers, as host:port separated by semicolons; overrides namesrvAddr
    #[arg(short, long, value_name = "ADDRESSES", alias = "namesrvAddr")]
    namesrv: Option<String>,
    /// Print the configuration in effect, and exit
    #[arg(short, long)]
    print_config: bool,
}

pub fn main() -> ExitCode {
    let arguments = Arguments::parse();
    gantry_daemon::logging::init();
    match run(&arguments) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => gantry_daemon::logging::fail("gantry-broker", error),
    }
}

fn run(arguments: &Arguments) -> Result<(), Box<dyn Error>> {
    let config = BrokerConfig::load(arguments.config.as_deref(), arguments.namesrv.as_deref())?.log_warnings();
    if arguments.print_config {
        return Ok(std::io::stdout().write_all(config.to_properties().as_bytes())?);
    }
    let file = arguments.config.clone().map(|path| ConfigFile { path, nameservers: arguments.namesrv.clone() });
    let workers = match config.worker_threads {
        0 => std::thread::available_parallelism().map_or(1, |cores| cores.get().min(8)),
        configured => configured,
    };
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(workers)
        .max_blocking_threads(MAX_DISK_THREADS)
        .enable_all()
        .build()?;
    let result = runtime.block_on(async {
        let stop = gantry_daemon::stop_on_signal()?;
        // Recovery is safe to interrupt.
        match stop.run_until_cancelled(Broker::start(config)).await {
            Some(broker) => Ok(broker?.following(file).run(stop).await?),
            None => Ok(()),
        }
    });
    // A thread that waits for a dead disk or a name server must not keep the process alive.
    runtime.shutdown_background();
    result
}
