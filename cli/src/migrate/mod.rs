//! `gantry migrate`: moves the traffic from some replica sets to others under the same nameservers.
//!
//! It keeps no state, and treats Apache's brokers and Gantry's alike. So a step can be repeated, and the way back is
//! the same steps with the sides swapped. `plan` decides what `steps` write, and `drain` finds what is left behind.

mod drain;
mod plan;
mod side;
mod steps;

use std::time::Duration;

use anyhow::Result;

use self::plan::Choice;
use self::side::Sides;
use crate::output::Output;
use crate::reach::{Reach, Target};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    step: Step,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Subcommand)]
enum Step {
    /// Copy the groups, users and read-only topics, and wait until consumers have found the new queues
    Prepare(Options),
    /// Make the topics writable on the new side and read-only on the old. To go back, swap --from and --to
    Switch(Options),
    /// Show where each topic is written, and what would be lost with the old side
    Status {
        #[command(flatten)]
        options: Options,
        /// Go on looking until nothing is left and nothing arrives
        #[arg(long)]
        wait: bool,
        /// Give up what these topics hold, and what these groups have not consumed
        #[arg(long, value_name = "NAMES", value_delimiter = ',')]
        abandon: Vec<String>,
    },
}

#[derive(clap::Args)]
struct Options {
    /// The old side: a cluster, or replica sets (broker names) separated by commas
    #[arg(long, value_name = "NAMES", value_delimiter = ',', required = true)]
    from: Vec<String>,
    /// The new side, named in the same way
    #[arg(long, value_name = "NAMES", value_delimiter = ',', required = true)]
    to: Vec<String>,
    #[command(flatten)]
    choice: Choice,
    /// How long clients take to notice a new route. The default fits theirs
    #[arg(long, value_name = "SECONDS", default_value_t = 55)]
    settle: u32,
}

impl Options {
    fn settle(&self) -> Duration {
        Duration::from_secs(self.settle.into())
    }
}

pub async fn run(Arguments { step, output, target }: Arguments) -> Result<()> {
    let (Step::Prepare(options) | Step::Switch(options) | Step::Status { options, .. }) = &step;
    let reach = Reach::open(target).await?;
    let sides = Sides::find(&reach, &options.from, &options.to).await?;
    match &step {
        Step::Prepare(_) => steps::prepare(&sides, options, output).await,
        Step::Switch(_) => steps::switch(&sides, options, output).await,
        Step::Status { wait, abandon, .. } => drain::status(&sides, options, *wait, abandon, output).await,
    }
}
