//! `gantry status`: every server is asked at once, and one that is silent is a finding, not a failure.

mod survey;
mod view;

use std::io::IsTerminal;
use std::time::Duration;

use anyhow::Result;

use crate::exit::Exit;
use crate::output::units::{count, now_ms, time};
use crate::output::{self, Output};
use crate::reach::{Reach, Target};

const WATCH_PERIOD: Duration = Duration::from_secs(2);
const CLEAR_SCREEN: &[u8] = b"\x1b[H\x1b[J";

#[derive(clap::Args)]
pub struct Arguments {
    /// Look again every 2 s, until Ctrl-C
    #[arg(short, long)]
    watch: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    target: Target,
}

pub async fn run(Arguments { watch, output, target }: Arguments) -> Result<()> {
    let reach = Reach::open(target).await?;
    if !watch {
        let status = survey::take(&reach).await?;
        output.print(&status, || view::text(&status))?;
        return match status.problems.len() {
            0 => Ok(()),
            problems => Err(Exit::Unhealthy.because(count(problems, "problem"))),
        };
    }
    let redraws = std::io::stdout().is_terminal() && !output.is_json();
    loop {
        let status = survey::take(&reach).await;
        if redraws {
            output::print_raw(CLEAR_SCREEN)?;
        }
        let now = time(now_ms());
        match status {
            Ok(status) => output.print(&status, || format!("{now}\n{}", view::text(&status)))?,
            Err(error) => output::note(format_args!("{now} {error:#}")),
        }
        tokio::time::sleep(WATCH_PERIOD).await;
    }
}
