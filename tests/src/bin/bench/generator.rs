//! Runs `gantry bench`.

use gantry_tests::{Process, Server, binary};
use serde::Deserialize;

use crate::servers::{Cost, cost_of, settle};
use crate::table::{Figure, figures};

pub const PASSWORD: &str = "the benchmark's password";

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Report {
    pub sent: f64,
    pub received: f64,
    pub failed: f64,
    pub sent_per_second: f64,
    pub received_per_second: f64,
    pub send_latency_ms: Option<Latency>,
    pub end_to_end_latency_ms: Option<Latency>,
}

#[derive(Clone, Copy, Deserialize)]
pub struct Latency {
    pub p99: f64,
    pub p999: f64,
}

/// `arguments` are separated by white space.
pub async fn generate(arguments: &str) -> Report {
    generate_niced(0, arguments).await
}

pub async fn generate_niced(niceness: i32, arguments: &str) -> Report {
    let mut command = Process::command("nice");
    command.args(["-n", &niceness.to_string()]).arg(binary("gantry"));
    command
        .arg("bench")
        .args(arguments.split_whitespace())
        .args(["-q", "-o", "json"])
        .env("GANTRY_SECRET_KEY", PASSWORD);
    let output = tokio::process::Command::from(command).kill_on_drop(true).output().await.expect("gantry runs");
    let errors = String::from_utf8_lossy(&output.stderr);
    eprint!("{errors}");
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("gantry bench {arguments}: {errors}"))
}

pub async fn generate_on(nameserver: &Server, arguments: &str) -> Report {
    generate(&format!("{arguments} -n {}", nameserver.address())).await
}

/// One measured run.
pub struct Run {
    pub report: Report,
    pub cost: Cost,
}

impl Run {
    pub async fn of(processes: &[u32], work: impl Future<Output = Report>) -> Self {
        settle();
        let (report, cost) = cost_of(processes, work).await;
        Self { report, cost }
    }

    pub fn rate(&self) -> f64 {
        self.report.sent_per_second.max(self.report.received_per_second)
    }

    pub fn figures(&self, subject: impl std::fmt::Display) -> Vec<Figure> {
        let micros = self.cost.cpu_seconds * 1e6 / self.report.sent.max(self.report.received);
        figures(subject, [("messages a second", self.rate()), ("CPU µs a message", micros)])
    }
}

/// The worst of some runs.
pub fn summary(subject: &str, runs: &[Run]) -> Vec<Figure> {
    let most_mib = runs.iter().map(|run| run.cost.most_anonymous_mib).fold(0.0, f64::max);
    figures(
        subject,
        [("most anonymous MiB", most_mib), ("failed sends", runs.iter().map(|run| run.report.failed).sum())],
    )
}
