//! `gantry backup` and `gantry restore`: everything that a cluster knows but its messages.
//!
//! `take` reads the masters and `file` holds that. `restore` has `plan` compare it with a cluster, and `put` write.

mod file;
mod plan;
mod put;
mod restore;
mod take;

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;
use serde_json::json;

pub use self::file::Contents;
use self::file::Saved;
pub use self::plan::Item;
pub use self::put::put;
pub use self::restore::{Restore, restore};
pub use self::take::contents;
use crate::exit::Exit;
use crate::output::units::{count, list, now_ms};
use crate::output::{self, Output};
use crate::reach::{Reach, Target};

/// In the order in which they depend on each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Part {
    Topics,
    Groups,
    Offsets,
    Users,
}

#[derive(clap::Args)]
struct Scope {
    /// Leave these out, separated by commas
    #[arg(long, value_name = "PARTS", value_enum, value_delimiter = ',')]
    without: Vec<Part>,
    /// Only these replica sets of the cluster, separated by commas
    #[arg(long = "set", value_name = "NAMES", value_delimiter = ',')]
    sets: Vec<String>,
}

impl Scope {
    fn has(&self, part: Part) -> bool {
        !self.without.contains(&part)
    }
}

#[derive(clap::Args)]
pub struct Backup {
    /// The file to write, or - for standard output. It holds the users' passwords
    file: PathBuf,
    #[command(flatten)]
    scope: Scope,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    target: Target,
}

pub async fn back_up(Backup { file, scope, output, target }: Backup) -> Result<()> {
    let reach = Reach::open(target).await?;
    let masters = reach.masters_named(&scope.sets).await?;
    let mut sets = plan::Sets::new();
    for master in &masters {
        sets.insert(master.name().to_owned(), contents(&reach, master, &scope.without).await?);
    }
    if sets.values().flat_map(|set| set.users.values()).any(|user| user.password.reveal().is_empty()) {
        let why = "passwords are given only to a holder of the cluster's key; use --cluster-key, or --without users";
        return Err(Exit::Denied.because(why));
    }
    let cluster = masters.first().map(|master| master.set.cluster.clone()).unwrap_or_default();
    let saved = Saved { gantry_backup: file::VERSION, cluster, taken_ms: now_ms(), sets };
    saved.write(&file)?;

    let distinct =
        |names: fn(&Contents) -> Vec<&String>| BTreeSet::from_iter(saved.sets.values().flat_map(names)).len();
    let topics = distinct(|set| set.topics.keys().collect());
    let (groups, users) = (distinct(|set| set.groups.keys().collect()), distinct(|set| set.users.keys().collect()));
    let offsets = saved.sets.values().flat_map(|set| set.offsets.values()).flatten().map(|(_, it)| it.len()).sum();
    let amounts = [(topics, "topic"), (groups, "group"), (users, "user"), (offsets, "offset")];
    let text =
        format!("Saved {} from {}", list(amounts.map(|(number, noun)| count(number, noun))), list(saved.sets.keys()));
    if file::is_standard_stream(&file) {
        output::note(text);
        return Ok(());
    }
    let sets = Vec::from_iter(saved.sets.keys());
    output
        .print(&json!({"sets": sets, "topics": topics, "groups": groups, "users": users, "offsets": offsets}), || text)
}
