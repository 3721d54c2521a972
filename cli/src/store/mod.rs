//! `gantry store`: a look into a broker's files, which it never changes.

mod dump;

use std::path::{Path, PathBuf};

use anyhow::Result;
use gantry_store::{StoreError, Verdict};
use serde_json::json;

use crate::exit::Exit;
use crate::output::units::{bytes, count};
use crate::output::{Output, safe};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    output: Output,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Read the whole log, the snapshot and the queues, and name what is damaged
    Verify {
        /// The broker's storePathRootDir. The broker may be running
        dir: PathBuf,
    },
    /// Print the log's entries, one on each line
    Dump(dump::Arguments),
}

pub fn run(Arguments { action, output }: Arguments) -> Result<()> {
    match action {
        Action::Verify { dir } => verify(&dir, output),
        Action::Dump(arguments) => dump::run(arguments, output),
    }
}

fn verify(dir: &Path, output: Output) -> Result<()> {
    let Verdict { log, messages, queues, damage, blemishes } =
        gantry_broker::offline::verify(dir, |_| ()).map_err(failure)?;
    let mut damage = Vec::from_iter(damage.iter().map(ToString::to_string));
    if dir.join(gantry_broker::offline::UNFINISHED).exists() {
        damage.push("an import into it has not finished".to_owned());
    }
    let outcome = json!({
        "start": log.start, "end": log.end, "messages": messages, "queues": queues,
        "damage": damage, "mendsItself": blemishes,
    });
    output.print(&outcome, || {
        let (size, messages, queues) =
            (bytes(log.end.since(log.start)), count(messages, "message"), count(queues, "queue"));
        let mut lines =
            vec![format!("Read {size}, from log offset {} to {}: {messages} in {queues}.", log.start, log.end)];
        lines.extend(damage.iter().map(|damage| format!("DAMAGE: {}", safe(damage))));
        lines.extend(blemishes.iter().map(|blemish| format!("Harmless: {}", safe(blemish))));
        lines.extend(damage.is_empty().then(|| "The store is sound.".to_owned()));
        lines.join("\n")
    })?;
    if damage.is_empty() { Ok(()) } else { Err(Exit::Unhealthy.because(format_args!("{dir:?} is damaged"))) }
}

fn failure(error: StoreError) -> anyhow::Error {
    match &error {
        StoreError::NoStore(_) => Exit::NotFound.because(error),
        StoreError::Io { cause, .. } if cause.kind() == std::io::ErrorKind::NotFound => Exit::NotFound.because(error),
        _ => error.into(),
    }
}
