//! The `gantry-namesrv` binary.

use std::error::Error;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use gantry_daemon::config::Keys;
use gantry_namesrv::{NameServer, NamesrvConfig};

/// A RocketMQ nameserver.
#[derive(Parser)]
#[command(name = "gantry-namesrv", version)]
struct Arguments {
    /// A namesrv.conf in Apache's format
    #[arg(short, long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Print the settings in effect, and exit
    #[arg(short, long)]
    print_config: bool,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let arguments = Arguments::parse();
    gantry_daemon::logging::init();
    match run(arguments).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => gantry_daemon::logging::fail("gantry-namesrv", error),
    }
}

async fn run(arguments: Arguments) -> Result<(), Box<dyn Error>> {
    let stop = gantry_daemon::stop_on_signal()?;
    let config = match &arguments.config {
        Some(path) => NamesrvConfig::from_file(path)?.log_warnings(),
        None => NamesrvConfig::default(),
    };
    if arguments.print_config {
        return Ok(std::io::stdout().write_all(config.to_properties().as_bytes())?);
    }
    Ok(NameServer::start(config).await?.with_config_file(arguments.config).run(stop).await?)
}
