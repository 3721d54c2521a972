//! What a send from the official Java client costs a broker.

use std::process::Stdio;

use gantry_tests::{Maker, Process, Sdk};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStdin, ChildStdout};

use crate::generator::{Report, Run, summary};
use crate::native::SIZES;
use crate::servers::cluster;
use crate::table::{Figure, figures};

const TOPIC: &str = "load";
const MODES: [(&str, &str); 3] = [("async 1", "async"), ("sync 16", "16 threads"), ("sync 1", "one thread")];

pub async fn measure(maker: Maker, seconds: u64) -> Vec<Figure> {
    let mut cluster = cluster(maker, "", TOPIC).await;
    cluster.create_topic(TOPIC, 8).await;
    let (broker, mut load) = (cluster.broker.process().id(), Load::start(&cluster.nameserver.address()));
    for (mode, _) in &MODES[..2] {
        load.run(mode, SIZES[0].0, 12).await;
    }
    let (mut all, mut runs) = (Vec::new(), Vec::new());
    for (mode, setup) in MODES {
        for (size, label) in SIZES {
            let (run, subject) =
                (Run::of(&[broker], load.run(mode, size, seconds)).await, format!("Java, {setup}, {label}"));
            all.extend(run.figures(&subject));
            if setup == "async" {
                all.extend(figures(&subject, [("p99 ms", run.report.send_latency_ms.expect("acknowledgements").p99)]));
            }
            runs.push(run);
        }
    }
    all.extend(summary("In all of these", &runs));
    all
}

/// `Load.java`.
struct Load {
    requests: ChildStdin,
    answers: BufReader<ChildStdout>,
    _process: Process,
    _home: tempfile::TempDir,
}

impl Load {
    fn start(nameserver: &str) -> Self {
        let home = tempfile::tempdir().expect("a temporary directory");
        let mut command = Sdk::Java5.java(home.path());
        command.args(["-Xms1g", "-Xmx1g", "-XX:+UseParallelGC", "Load", nameserver, TOPIC]);
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = Process::spawn_with_own_stdout(&mut command, &home.path().join("log"));
        let (requests, answers) = process.take_pipes();
        let (requests, answers) = (ChildStdin::from_std(requests), ChildStdout::from_std(answers).map(BufReader::new));
        Self { requests: requests.expect("a pipe"), answers: answers.expect("a pipe"), _process: process, _home: home }
    }

    async fn run(&mut self, mode: &str, size: usize, seconds: u64) -> Report {
        let mut line = String::new();
        self.requests.write_all(format!("{mode} {size} {seconds}\n").as_bytes()).await.expect("a pipe");
        self.answers.read_line(&mut line).await.expect("a pipe");
        serde_json::from_str(&line).unwrap_or_else(|_| panic!("the client printed {line:?}"))
    }
}
