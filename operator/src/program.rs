//! The program `gantry-operator`. It is in the library so that `gantry` can be it too.

use std::error::Error;
use std::io::Write;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use clap::{Args, Parser, Subcommand};
use futures::future::{join, join_all};
use gantry_daemon::Probes;
use kube::Client;

use crate::leader::Election;
use crate::metrics::Metrics;
use crate::scope::Scope;
use crate::{addresses, controller, crd, declared, names};

/// Runs every RocketMQCluster of a Kubernetes cluster.
#[derive(Parser)]
#[command(name = "gantry-operator", version, args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    options: Option<Options>,
}

#[derive(Subcommand)]
enum Command {
    /// Print the CustomResourceDefinitions
    Crds {
        /// Write them to this directory instead, one to a file
        #[arg(long, value_name = "DIR")]
        out: Option<PathBuf>,
    },
}

#[derive(Args)]
struct Options {
    /// The image of clusters that name none
    #[arg(long, env = "GANTRY_DEFAULT_IMAGE", value_name = "IMAGE")]
    default_image: String,
    /// This replica's name in the leader Lease and in Events [default: gantry-operator-PID]
    #[arg(long, env = "POD_NAME", value_name = "NAME")]
    identity: Option<String>,
    /// The namespaces to serve, separated by commas [default: all]
    #[arg(long, env = "GANTRY_WATCH_NAMESPACES", value_name = "NAMES", value_delimiter = ',')]
    watch_namespaces: Vec<String>,
    /// Where to answer /healthz, /readyz and /metrics [default: nowhere]
    #[arg(long, value_name = "IP:PORT")]
    http_address: Option<SocketAddr>,
}

pub fn main() -> ExitCode {
    let outcome = match Arguments::parse() {
        Arguments { command: None, options: Some(options) } => operate(options),
        Arguments { command: Some(Command::Crds { out: Some(dir) }), .. } => write_crds(&dir),
        Arguments { .. } => {
            let all = crd::crd_files().map(|(_, yaml)| yaml).join("---\n");
            std::io::stdout().write_all(all.as_bytes()).map_err(Into::into)
        }
    };
    outcome.map_or_else(|error| gantry_daemon::logging::fail("gantry-operator", error), |()| ExitCode::SUCCESS)
}

fn write_crds(dir: &Path) -> Result<(), Box<dyn Error>> {
    for (name, yaml) in crd::crd_files() {
        let path = dir.join(name);
        std::fs::write(&path, yaml).map_err(|cause| format!("cannot write {path:?}: {cause}"))?;
    }
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn operate(options: Options) -> Result<(), Box<dyn Error>> {
    let stop = gantry_daemon::stop_on_signal()?;
    gantry_daemon::logging::init();
    let client = Client::try_default().await.map_err(|error| format!("cannot find a Kubernetes cluster: {error}"))?;

    let (scopes, metrics) = (Scope::covering(&options.watch_namespaces), Arc::new(Metrics::default()));

    // A replica that stands by is ready too, or a rolling update of the operator would never finish.
    let reached_api = Arc::new(AtomicBool::new(false));
    if let Some(address) = options.http_address {
        let (reached_api, metrics) = (Arc::clone(&reached_api), Arc::clone(&metrics));
        let readiness = move || {
            if reached_api.load(Ordering::Relaxed) { Ok(()) } else { Err("cannot reach the leader Lease".into()) }
        };
        let probes = Probes::bind(address).await?.with_metrics(move || metrics.render());
        tokio::spawn(probes.serve(readiness, stop.clone()));
    }

    let identity = options.identity.unwrap_or_else(|| format!("{}-{}", names::OPERATOR, std::process::id()));
    let mut election = Election::new(client.clone(), names::OPERATOR, &identity);
    let lead_by_turns = async {
        loop {
            tracing::info!(identity, "standing by");
            election.win(|reached| reached_api.store(reached, Ordering::Relaxed)).await;
            tracing::info!(identity, "leading");
            metrics.set_leading(true);
            let clusters =
                |scope| controller::run(client.clone(), scope, options.default_image.clone(), &identity, &metrics);
            tokio::select! {
                () = election.hold() => tracing::warn!(identity, "lost the leader Lease"),
                _ = join_all(scopes.iter().map(clusters)) => {}
                _ = join_all(scopes.iter().map(|scope| declared::run(client.clone(), scope, &metrics))) => {}
            }
            metrics.set_leading(false);
        }
    };
    let point = join_all(scopes.iter().map(|scope| addresses::run(client.clone(), scope)));
    stop.run_until_cancelled(join(point, lead_by_turns)).await;
    election.resign().await;
    Ok(())
}
