//! `gantry import`: a stopped Apache store into a new one.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;
use gantry_import::{Job, Report, Step};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::output::units::{bytes, count, list, now_ms};
use crate::output::{Output, note, safe};

/// Records are small, and drawing is not.
const SHOWN_EVERY_BYTES: u64 = 1 << 20;
/// Where there is no terminal, as in a pod's log.
const LINE_PAUSE: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Arguments {
    /// The Apache broker's storePathRootDir. It is only read
    dir: PathBuf,
    /// Where the new store goes: an empty directory, and then a Gantry broker's storePathRootDir
    #[arg(long, value_name = "DIR")]
    to: PathBuf,
    /// The Apache broker's storePathCommitLog, if it has one
    #[arg(long, value_name = "DIRS", value_delimiter = ',')]
    commit_log: Vec<PathBuf>,
    /// If the log is damaged, import what lies before that place and give up the rest
    #[arg(long)]
    stop_at_damage: bool,
    #[command(flatten)]
    output: Output,
}

pub fn run(Arguments { dir, to, commit_log, stop_at_damage, output }: Arguments) -> Result<()> {
    let job = Job { source: dir, log_dirs: commit_log, target: to, stop_at_damage, now_ms: now_ms() };
    let report = job.run(progress()?)?;
    output.print(&report, || text(&job, &report))
}

/// The bar goes when this is dropped.
fn progress() -> Result<impl FnMut(Step, u64, u64)> {
    let style = ProgressStyle::with_template("{msg:9} {wide_bar} {bytes}/{total_bytes}, {eta} left")?;
    let bar = ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
    let (mut shown, mut last_line) = (None, Instant::now());
    Ok(move |step, done: u64, total: u64| {
        let before = shown.replace((step, done / SHOWN_EVERY_BYTES));
        if before == shown {
            return;
        }
        if before.is_none_or(|(earlier, _)| earlier != step) {
            bar.reset();
            bar.set_length(total);
            bar.set_message(format!("{step:?}"));
        }
        bar.set_position(done.min(total));
        if bar.is_hidden() && last_line.elapsed() >= LINE_PAUSE {
            last_line = Instant::now();
            note(format_args!("{step:?}: {} of {}", bytes(done.min(total)), bytes(total)));
        }
    })
}

fn text(job: &Job, report: &Report) -> String {
    let amounts = list([
        count(report.messages, "message"),
        count(report.topics, "topic"),
        count(report.groups, "group"),
        count(report.offsets, "offset"),
    ]);
    let waiting = list([
        count(report.delays, "delayed message"),
        count(report.timers, "timer"),
        count(report.open_transactions, "open transaction"),
    ]);
    let (target, size) = (&job.target, bytes(report.log_bytes));
    let mut text =
        format!("Imported {amounts}.\nStill waiting: {waiting}.\n{target:?} has {size}, and passed its check.");
    for (heading, lines) in [("NOT CARRIED", &report.not_carried), ("Warnings", &report.warnings)] {
        text.extend((!lines.is_empty()).then(|| format!("\n\n{heading}:")));
        text.extend(lines.iter().map(|line| format!("\n  {}", safe(line))));
    }
    text
}
