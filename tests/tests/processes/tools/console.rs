//! Drives `tests/peer/Console.java`.

use std::collections::BTreeSet;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use gantry_tests::{CLUSTER, Cluster, PATIENCE, Process, Server, now_ms, repository};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStdin, ChildStdout};

/// As an argument of a call, the result of the call before.
pub const PREVIOUS: &str = "$previous";
/// Between attempts, each of which costs a client's start and stop.
const PAUSE: Duration = Duration::from_millis(400);

/// Apache's admin tools in one JVM.
///
/// In a command, `$cluster` and `$broker` stand for the cluster's name and the broker's address. They do in a pattern
/// too, which must match a whole line of the output: `*` is any text, and a space is any white space.
pub struct Console {
    requests: ChildStdin,
    answers: BufReader<ChildStdout>,
    broker: String,
    commands_run: BTreeSet<String>,
    _process: Process,
    home: TempDir,
}

impl Console {
    pub fn of(cluster: &Cluster) -> Self {
        Self::start(&cluster.nameserver, &cluster.broker)
    }

    /// Version 5.5.0.
    pub fn start(nameserver: &Server, broker: &Server) -> Self {
        static CLASSPATH: OnceLock<String> = OnceLock::new();
        Self::spawn(CLASSPATH.get_or_init(|| compile("5")), nameserver, broker)
    }

    /// Version 4.9, for calls only.
    pub fn of_the_exporter(cluster: &Cluster) -> Self {
        Self::spawn(&compile("4-tools"), &cluster.nameserver, &cluster.broker)
    }

    fn spawn(classpath: &str, nameserver: &Server, broker: &Server) -> Self {
        let home = TempDir::with_prefix("console-").unwrap();
        let mut command = Process::command("java");
        command.args(["-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"]);
        command.args(["-Drmq.logback.configurationFile=rmq.tools.logback.xml", "-Duser.language=en"]);
        command.args(["user.home", "java.io.tmpdir"].map(|name| format!("-D{name}={}", home.path().display())));
        command.args(["-cp", classpath, "Console", &nameserver.address()]).current_dir(&home);
        command.env("ROCKETMQ_HOME", home.path()).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = Process::spawn_with_own_stdout(&mut command, &home.path().join("log"));
        let (requests, answers) = process.take_pipes();
        Self {
            requests: ChildStdin::from_std(requests).unwrap(),
            answers: BufReader::new(ChildStdout::from_std(answers).unwrap()),
            broker: broker.address(),
            commands_run: BTreeSet::new(),
            _process: process,
            home,
        }
    }

    /// The directory that commands run in.
    pub fn home(&self) -> &Path {
        self.home.path()
    }

    pub fn read_json(&self, file: &str) -> Value {
        serde_json::from_slice(&fs::read(self.home().join(file)).unwrap()).unwrap()
    }

    /// What `mqadmin` printed. It reports a failure only by printing an exception.
    pub async fn run(&mut self, command: &str) -> String {
        self.run_for(command, None).await
    }

    async fn run_for(&mut self, command: &str, lines: Option<usize>) -> String {
        let command = self.expand(command);
        let words: Vec<_> = command.split_whitespace().collect();
        self.commands_run.extend(words.first().map(|name| name.to_string()));
        let printed = self.ask(json!({"command": words, "lines": lines})).await.unwrap();
        let lines = printed.as_str().unwrap().lines().filter(|line| !line.starts_with("\tat "));
        lines.map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ") + "\n").collect()
    }

    /// Runs a command once, and expects no exception and a line for each pattern.
    pub async fn check(&mut self, command: &str, patterns: &[&str]) -> String {
        let printed = self.run(command).await;
        assert!(self.shows(&printed, patterns), "{command} did not print {patterns:#?}, but:\n{printed}");
        printed
    }

    /// Like `check`, for a command that never ends.
    pub async fn check_first_lines(&mut self, command: &str, patterns: &[&str]) {
        let printed = self.run_for(command, Some(patterns.len())).await;
        assert!(self.shows(&printed, patterns), "{command} did not print {patterns:#?}, but:\n{printed}");
    }

    /// Repeats a command until it would pass `check`.
    pub async fn wait_for(&mut self, command: &str, patterns: &[&str]) -> String {
        let began = Instant::now();
        loop {
            let printed = self.run(command).await;
            if self.shows(&printed, patterns) {
                return printed;
            }
            assert!(began.elapsed() < PATIENCE, "{command} never printed {patterns:#?}, but:\n{printed}");
            tokio::time::sleep(PAUSE).await;
        }
    }

    /// Expects a command to fail, with a line that matches.
    pub async fn check_refused(&mut self, command: &str, pattern: &str) {
        let printed = self.run(command).await;
        let is_refused = has_exception(&printed) && self.has_line(&printed, pattern);
        assert!(is_refused, "{command} was not refused with {pattern:?}:\n{printed}");
    }

    /// Keeps a story's list in the catalogue true.
    pub fn assert_has_run(&self, commands: &str) {
        let missed: Vec<_> = commands.split_whitespace().filter(|name| !self.commands_run.contains(*name)).collect();
        assert!(missed.is_empty(), "listed, but never run: {missed:?}");
    }

    /// A method of `DefaultMQAdminExt`. Its result comes field by field, with a queue as `topic/id`.
    pub async fn try_call(&mut self, method: &str, arguments: Value) -> Result<Value, String> {
        self.ask(json!({"call": method, "arguments": arguments})).await
    }

    pub async fn call(&mut self, method: &str, arguments: Value) -> Value {
        self.try_call(method, arguments.clone()).await.unwrap_or_else(|error| panic!("{method}{arguments}: {error}"))
    }

    /// Repeats a call until its result is as wanted.
    pub async fn call_until(&mut self, method: &str, arguments: Value, wanted: impl Fn(&Value) -> bool) -> Value {
        let began = Instant::now();
        loop {
            match self.try_call(method, arguments.clone()).await {
                Ok(result) if wanted(&result) => return result,
                other => assert!(began.elapsed() < PATIENCE, "{method}{arguments} still gives {other:?}"),
            }
            tokio::time::sleep(PAUSE).await;
        }
    }

    fn shows(&self, printed: &str, patterns: &[&str]) -> bool {
        !has_exception(printed) && patterns.iter().all(|pattern| self.has_line(printed, pattern))
    }

    fn has_line(&self, printed: &str, pattern: &str) -> bool {
        let pattern = self.expand(pattern);
        printed.lines().any(|line| matches(&pattern, line))
    }

    fn expand(&self, text: &str) -> String {
        text.replace("$cluster", CLUSTER).replace("$broker", &self.broker)
    }

    async fn ask(&mut self, request: Value) -> Result<Value, String> {
        // Shown if the test fails.
        eprintln!("{} {request}", now_ms());
        let mut line = String::new();
        let exchange = async {
            self.requests.write_all(format!("{request}\n").as_bytes()).await?;
            self.answers.read_line(&mut line).await
        };
        match tokio::time::timeout(PATIENCE, exchange).await {
            Ok(Ok(1..)) => serde_json::from_str(&line).unwrap_or_else(|error| panic!("{error}: {line:.2000}")),
            Ok(_) => panic!("the console exited during {request}"),
            Err(_) => panic!("the console did not answer {request} within {PATIENCE:?}"),
        }
    }
}

fn has_exception(printed: &str) -> bool {
    printed.contains("Exception:") || printed.contains("Exception\n")
}

fn matches(pattern: &str, line: &str) -> bool {
    let Some((literal, pattern)) = pattern.split_once('*') else { return pattern == line };
    let Some(line) = line.strip_prefix(literal) else { return false };
    (0..=line.len()).filter_map(|start| line.get(start..)).any(|rest| matches(pattern, rest))
}

/// Compiles the console against these jars unless that is done, and returns the class path.
fn compile(jars: &str) -> String {
    let jars = output_of(Command::new(repository("tests/peer/apache-rocketmq")).args(["classpath", jars]));
    let (jars, source) = (jars.trim_end(), repository("tests/peer/Console.java"));
    let mut hasher = DefaultHasher::new();
    (jars, fs::read(&source).unwrap()).hash(&mut hasher);
    let builds = PathBuf::from(env!("CARGO_TARGET_TMPDIR"));
    let classes = builds.join(format!("console-{:x}", hasher.finish()));
    if !classes.exists() {
        fs::create_dir_all(&builds).unwrap();
        let new = TempDir::new_in(&builds).unwrap();
        let options = ["-J-XX:TieredStopAtLevel=1", "-proc:none", "-nowarn", "-cp", jars, "-d"];
        output_of(Command::new("javac").args(options).arg(new.path()).arg(source));
        // Another test process may have been quicker.
        assert!(fs::rename(&new, &classes).is_ok() || classes.exists());
    }
    format!("{}:{jars}", classes.display())
}

fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn a_pattern_matches_whole_lines_only() {
    assert!(matches("orders * 3 *", "orders broker-a 3 N/A") && matches("*", ""));
    assert!(!matches("orders * 3", "orders broker-a 13") && !matches("orders", "orders 1"));
}
