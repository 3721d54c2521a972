//! Each round as it ends, on the terminal and on disk, and then the table.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::fs::{self, File};
use std::io::Write as _;
use std::path::{Path, PathBuf};

use gantry_tests::ledger::{Counts, Gap, Millis, Outage, now};
use serde::Serialize;

const SHOWN_VIOLATIONS: usize = 10;

#[derive(Serialize)]
pub struct Round {
    pub shape: String,
    pub fault: String,
    pub began_at: Millis,
    pub undone_at: Millis,
    pub ended_at: Millis,
    /// In seconds. Below 30, a client may still have been using the previous master's address.
    pub master_age: u64,
    pub failed_over: bool,
    pub clients: BTreeMap<String, Outage>,
    pub violations: Vec<String>,
    #[serde(skip)]
    pub logs: String,
}

/// The end of one cluster's rounds.
pub struct Closing {
    pub violations: Vec<String>,
    pub counts: Vec<Counts>,
    pub client_logs: Vec<(&'static str, String)>,
}

pub struct Report {
    dir: PathBuf,
    results: File,
    rounds: Vec<Round>,
    counts: Vec<Counts>,
    violations: usize,
}

fn seconds(millis: Millis) -> String {
    format!("{:.2}", millis as f64 / 1e3)
}

impl Report {
    pub fn new(out: &Path) -> Self {
        let dir = out.join((now() / 1000).to_string());
        let results = fs::create_dir_all(&dir).and_then(|()| File::create(dir.join("rounds.jsonl")));
        println!("Results and logs go to {}", dir.display());
        let results = results.unwrap_or_else(|error| panic!("{}: {error}", dir.display()));
        Self { dir, results, rounds: Vec::new(), counts: Vec::new(), violations: 0 }
    }

    pub fn add(&mut self, mut round: Round) {
        let (number, took) = (self.rounds.len() + 1, (round.ended_at - round.began_at) / 1000);
        let outcome = if round.failed_over { "a new master" } else { "the same master" };
        println!("{number}. {} ({}): {outcome}, whole again after {took} s", round.fault, round.shape);
        let gap = |gap: Gap| format!("{} s from {} s", seconds(gap.length()), seconds(gap.from - round.began_at));
        for (client, Outage { acks, delivery, failed, failed_outside, .. }) in &round.clients {
            let (acks, delivery) = (gap(*acks), gap(*delivery));
            println!(
                "   {client:5}  no ack for {acks}; no delivery for {delivery}; {failed} failed, {failed_outside} outside the gap"
            );
        }
        self.show(&round.violations);
        writeln!(self.results, "{}", serde_json::json!(round)).expect("the results are writable");
        self.save(&format!("{number}-{}", round.fault), &std::mem::take(&mut round.logs));
        self.rounds.push(round);
    }

    pub fn close(&mut self, closing: Closing) {
        self.show(&closing.violations);
        self.counts.extend(closing.counts);
        for (client, log) in closing.client_logs {
            self.save(&format!("{}-{client}", self.rounds.len()), &log);
        }
    }

    fn show(&mut self, violations: &[String]) {
        self.violations += violations.len();
        violations.iter().take(SHOWN_VIOLATIONS).for_each(|violation| println!("   BROKEN: {violation}"));
    }

    fn save(&self, name: &str, log: &str) {
        fs::write(self.dir.join(format!("{name}.log")), log).expect("the logs are writable");
    }

    pub fn is_sound(&self) -> bool {
        self.violations == 0
    }

    pub fn summary(&self) -> String {
        let mut text = String::from(
            "\n| Fault | Cluster | Rounds | Client | Gap between acks, s | Failed sends | Outside the gap | Gap in delivery, s |\n\
             |---|---|--:|---|--:|--:|--:|--:|\n",
        );
        let mut rows: Vec<Vec<&Round>> = Vec::new();
        for round in &self.rounds {
            match rows.iter_mut().find(|row| (&row[0].fault, &row[0].shape) == (&round.fault, &round.shape)) {
                Some(row) => row.push(round),
                None => rows.push(vec![round]),
            }
        }
        text.extend(
            rows.iter().flat_map(|rounds| ["Java", "Go", "gRPC"].map(|language| row(rounds, language))).flatten(),
        );
        let total = |count: fn(&Counts) -> usize| self.counts.iter().map(count).sum::<usize>();
        let _ = writeln!(
            text,
            "\nCells are median / worst; Java is the worse of its versions. A + marks a gap that outlasted the fault.\n\
             Faults: {}. Failovers: {}. Sends acknowledged: {}, failed: {}. Redeliveries: {}. Failed offset calls: {}. \
             Broken promises: {}.",
            self.rounds.len(),
            self.rounds.iter().filter(|round| round.failed_over).count(),
            total(|counts| counts.acked),
            total(|counts| counts.failed),
            total(|counts| counts.redelivered),
            total(|counts| counts.probes_failed),
            self.violations,
        );
        text
    }
}

/// `None` if no client of this language ran.
fn row(rounds: &[&Round], language: &str) -> Option<String> {
    /// Of an even number of rounds, the median is the worse of the middle two.
    fn cell<T: Ord>(
        rounds: &[&Round],
        of: &str,
        value: impl Fn(&Round, &Outage) -> T,
        show: impl Fn(&T) -> String,
    ) -> Option<String> {
        let worst = |round: &&Round| {
            round
                .clients
                .iter()
                .filter(|(client, _)| client.starts_with(of))
                .map(|(_, outage)| value(round, outage))
                .max()
        };
        let mut values: Vec<_> = rounds.iter().filter_map(worst).collect();
        values.sort();
        Some(format!("{} / {}", show(values.get(values.len() / 2)?), show(values.last()?)))
    }
    let of = language.to_lowercase();
    // Such a gap may have been ended by the undoing, and would otherwise have been longer.
    let measure =
        |round: &Round, gap: Gap| (gap.length(), gap.length() > 1000 && (gap.from..gap.to).contains(&round.undone_at));
    let show = |&(length, cut_short): &(Millis, bool)| seconds(length) + if cut_short { "+" } else { "" };
    let cells = [
        cell(rounds, &of, |round, outage| measure(round, outage.acks), show)?,
        cell(rounds, &of, |_, outage| outage.failed, usize::to_string)?,
        cell(rounds, &of, |_, outage| outage.failed_outside, usize::to_string)?,
        cell(rounds, &of, |round, outage| measure(round, outage.delivery), show)?,
    ];
    Some(format!(
        "| {} | {} | {} | {language} | {} |\n",
        rounds[0].fault,
        rounds[0].shape,
        rounds.len(),
        cells.join(" | ")
    ))
}
