//! The `gantry` command, also installed as `kubectl-gantry`.

mod backup;
mod bench;
mod dev;
mod doctor;
mod exit;
mod group;
mod import;
mod masters;
mod message;
mod migrate;
mod moment;
mod output;
mod reach;
mod send;
mod status;
mod store;
mod tail;
mod topic;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser};

use crate::exit::Exit;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The name under which kubectl finds this program.
const PLUGIN: &str = "kubectl-gantry";
const EPILOGUE: &str = "\
The cluster is the one in your kube context's namespace, unless -n HOST:PORT or NAMESRV_ADDR names a nameserver.

Exit codes: 0 done, 1 failed, 2 bad usage, 3 unreachable, 4 not found, 5 not allowed, 6 found a problem";

/// RocketMQ for Kubernetes.
#[derive(Parser)]
#[command(name = "gantry", version, after_help = EPILOGUE)]
enum Command {
    /// Show the replica sets: roles, lag, disks, and what is wrong
    Status(status::Arguments),
    /// Walk a client's path to a topic, and say why it fails
    Doctor(doctor::Arguments),
    /// List, show, create, change and delete topics
    #[command(alias = "topics")]
    Topic(topic::Arguments),
    /// Show the lag of consumer groups, and reset their offsets
    #[command(alias = "groups")]
    Group(group::Arguments),
    /// Send a message
    Send(send::Arguments),
    /// Print a topic's latest messages, and with -f those that follow
    Tail(tail::Arguments),
    /// Find a message by key or id, and show who has consumed it
    Message(message::Arguments),
    /// Make another replica the master, with nothing lost
    Switchover(masters::Switchover),
    /// Force a replica to become master, although it may lack messages
    Promote(masters::Promote),
    /// Save topics, groups, users and offsets to a file
    Backup(backup::Backup),
    /// Put topics, groups, users and offsets back from a file
    Restore(backup::Restore),
    /// Move a running cluster's traffic to other replica sets, such as from Apache's brokers to Gantry's
    Migrate(migrate::Arguments),
    /// Read a stopped Apache RocketMQ store into a new one
    Import(import::Arguments),
    /// Verify or print a broker's files
    Store(store::Arguments),
    /// Run a nameserver and a broker on 127.0.0.1, with no Kubernetes and no config
    Dev(dev::Arguments),
    /// Put load on any RocketMQ cluster, and measure throughput and latency
    Bench(Box<bench::Arguments>),
    /// Print the script that completes this command in a shell
    Completion { shell: clap_complete::Shell },
}

/// In the image two servers are links to this program, since all three share most of their code.
fn main() -> ExitCode {
    match called_as().as_str() {
        "gantry-broker" => gantry_broker::program::main(),
        "gantry-operator" => gantry_operator::program::main(),
        _ => command(),
    }
}

fn called_as() -> String {
    let called = std::env::args_os().next().unwrap_or_default();
    Path::new(&called).file_name().unwrap_or_default().to_string_lossy().into_owned()
}

#[tokio::main]
async fn command() -> ExitCode {
    let command = Command::parse_from(with_command_first(std::env::args_os().collect()));
    // The others say all there is to say themselves.
    if matches!(command, Command::Dev(_) | Command::Bench(_)) || std::env::var_os("GANTRY_LOG").is_some() {
        gantry_daemon::logging::init();
    }
    let Err(error) = run(command).await else { return ExitCode::SUCCESS };
    gantry_daemon::logging::fail("gantry", output::safe_lines(&format!("{error:#}")));
    // Returning would wait for a lookup in DNS that has been given up.
    std::process::exit(Exit::of(&error) as i32)
}

async fn run(command: Command) -> Result<()> {
    match command {
        Command::Status(arguments) => status::run(arguments).await,
        Command::Doctor(arguments) => doctor::run(arguments).await,
        Command::Topic(arguments) => topic::run(arguments).await,
        Command::Group(arguments) => group::run(arguments).await,
        Command::Send(arguments) => send::run(arguments).await,
        Command::Tail(arguments) => tail::run(arguments).await,
        Command::Message(arguments) => message::run(arguments).await,
        Command::Switchover(arguments) => masters::switch_over(arguments).await,
        Command::Promote(arguments) => masters::promote(arguments).await,
        Command::Backup(arguments) => backup::back_up(arguments).await,
        Command::Restore(arguments) => backup::restore(arguments).await,
        Command::Migrate(arguments) => migrate::run(arguments).await,
        Command::Import(arguments) => import::run(arguments),
        Command::Store(arguments) => store::run(arguments),
        Command::Dev(arguments) => dev::run(arguments).await,
        Command::Bench(arguments) => bench::run(*arguments).await,
        Command::Completion { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "gantry", &mut script);
            output::print_raw(&script)
        }
    }
}

/// Lets options come before the command, as they do in `gantry -n HOST:PORT status` and in aliases.
fn with_command_first(mut arguments: Vec<OsString>) -> Vec<OsString> {
    let mut at = 1;
    while let Some(option) = arguments.get(at).and_then(|it| it.to_str()).filter(|it| it.starts_with('-')) {
        if ["-h", "--help", "-V", "--version"].contains(&option) {
            return arguments;
        }
        let has_value = if option.starts_with("--") { option.contains('=') } else { option.len() > 2 };
        at += if has_value { 1 } else { 2 };
    }
    if let Some(up_to_the_command) = arguments.get_mut(1..=at) {
        up_to_the_command.rotate_right(1);
    }
    arguments
}
