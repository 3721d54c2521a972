use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;
use std::time::Instant;

use gantry_acl::Credentials;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStdin, ChildStdout};

use crate::process::{read_log, show_if_failing};
use crate::{
    Message, Mode, Offsets, PATIENCE, Process, Pulled, Queue, Receipt, Received, Subscription, bodies, repository,
    until,
};

/// An official client library.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sdk {
    Java4,
    Java5,
    Go,
    /// Where the others are given a nameserver, these two are given a gRPC endpoint.
    GrpcJava,
    GrpcPython,
}

impl Sdk {
    /// Those that speak remoting.
    pub const ALL: [Self; 3] = [Self::Java4, Self::Java5, Self::Go];

    /// Also fit for a topic's or group's name.
    pub fn name(self) -> &'static str {
        match self {
            Self::Java4 => "java4",
            Self::Java5 => "java5",
            Self::Go => "go",
            Self::GrpcJava => "grpc-java",
            Self::GrpcPython => "grpc-python",
        }
    }

    /// As the library itself reports it.
    fn version(self) -> &'static str {
        match self {
            Self::Java4 => "V4_9_8",
            Self::Java5 => "V5_5_0",
            Self::Go => "v2.1.2",
            Self::GrpcJava => "5.2.0",
            Self::GrpcPython => "5.1.2",
        }
    }

    /// Within its home.
    fn log_file(self) -> &'static str {
        match self {
            Self::Java4 | Self::Java5 => "logs/rocketmqlogs/rocketmq_client.log",
            Self::Go => "log",
            Self::GrpcJava => "logs/rocketmq/rocketmq-client.log",
            Self::GrpcPython => "logs/rocketmq_python/rocketmq_client.log",
        }
    }

    /// A JVM with this client and the driver's classes, which keeps its logs and local offsets in `home`.
    pub fn java(self, home: &Path) -> Command {
        let classpath = std::fs::read_to_string(drivers_dir().join(format!("{}.classpath", self.name())));
        let mut command = Process::command("java");
        command.args(["-cp", classpath.expect("this is a Java client").trim_end()]);
        // With the servers' jars on the class path, 5.x would otherwise log as one of them.
        command.args((self != Self::GrpcJava).then_some("-Drmq.logback.configurationFile=rmq.client.logback.xml"));
        command.args(["user.home", "java.io.tmpdir"].map(|name| format!("-D{name}={}", home.display())));
        command
    }
}

/// Where the drivers are. The first call builds those that are out of date.
pub fn drivers_dir() -> &'static Path {
    static DIR: OnceLock<PathBuf> = OnceLock::new();
    DIR.get_or_init(|| build_drivers("all"))
}

fn build_drivers(which: &str) -> PathBuf {
    let dir = repository("target/clients");
    std::fs::create_dir_all(&dir).expect("target/ is writable");
    let lock = File::create(dir.join("lock")).expect("target/ is writable");
    lock.lock().expect("a lock against other test processes");
    let build = Command::new(repository("tests/clients/build")).arg(which).output().expect("tests/clients/build runs");
    let errors = String::from_utf8_lossy(&build.stderr);
    assert!(build.status.success(), "cannot build the client drivers; `make tools` installs what they need:\n{errors}");
    dir
}

/// How a Java client speaks TLS. It checks the server's chain, but never its name. Go v2.1.2 has no TLS.
#[derive(Clone, Debug)]
pub struct ClientTls {
    /// The authorities that it trusts, in PEM.
    pub trusted: PathBuf,
    /// Its own certificate, and the key in PKCS #8.
    pub identity: Option<(PathBuf, PathBuf)>,
}

impl ClientTls {
    pub fn trusting(authorities: impl Into<PathBuf>) -> Self {
        Self { trusted: authorities.into(), identity: None }
    }

    pub fn with_identity(self, certificate: impl Into<PathBuf>, key: impl Into<PathBuf>) -> Self {
        Self { identity: Some((certificate.into(), key.into())), ..self }
    }

    /// Java system properties, each `name=value`.
    pub fn properties(&self) -> Vec<String> {
        // In test mode, which is the default, the client trusts anyone and shows no certificate.
        let switches = ["tls.enable=true", "tls.test.mode.enable=false", "tls.client.authServer=true"];
        let mut files = vec![("trustCertPath", &self.trusted)];
        files.extend(self.identity.iter().flat_map(|(certificate, key)| [("certPath", certificate), ("keyPath", key)]));
        let files = files.into_iter().map(|(name, path)| format!("tls.client.{name}={}", path.display()));
        switches.map(String::from).into_iter().chain(files).collect()
    }
}

/// An unmodified official client in a process of its own: a producer, and at most one subscription.
///
/// Dropping it kills the process, which is how a client crashes.
pub struct Driver {
    sdk: Sdk,
    requests: ChildStdin,
    answers: BufReader<ChildStdout>,
    _process: Process,
    home: TempDir,
}

impl Driver {
    /// `nameservers` is passed to the client as it is.
    pub async fn start(sdk: Sdk, nameservers: &str) -> Self {
        Self::start_with(sdk, nameservers, &[]).await
    }

    /// Java only.
    pub async fn start_with_tls(sdk: Sdk, nameservers: &str, tls: &ClientTls) -> Self {
        Self::start_with(sdk, nameservers, &Vec::from_iter(tls.properties().iter().map(String::as_str))).await
    }

    /// With Java system properties, or variables for Python, each `name=value`.
    pub async fn start_with(sdk: Sdk, nameservers: &str, properties: &[&str]) -> Self {
        let home = TempDir::with_prefix(format!("{}-", sdk.name())).expect("a temporary directory");
        let mut command;
        if sdk == Sdk::Go {
            assert!(properties.is_empty(), "only Java has system properties");
            command = Process::command(build_drivers("go").join("go-driver"));
            command.env("HOME", home.path()).env("ROCKETMQ_GO_LOG_LEVEL", "warn");
        } else if sdk == Sdk::GrpcPython {
            command = Process::command(drivers_dir().join("python/bin/python"));
            command.arg(repository("tests/clients/grpc-python/driver.py")).env("HOME", home.path());
            command.env("no_grpc_proxy", "127.0.0.1").envs(properties.iter().filter_map(|it| it.split_once('=')));
        } else {
            command = sdk.java(home.path());
            command.args(["-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"]);
            command.arg(format!("-XX:SharedArchiveFile={}/{}.jsa", drivers_dir().display(), sdk.name()));
            // Another JDK ignores the archive, and must not say so among the answers.
            command.args(["-Xlog:disable", "-Xlog:all=warning:stderr"]);
            command.args(properties.iter().map(|property| format!("-D{property}"))).arg("Driver");
        }
        command.arg(nameservers);
        Self::spawn(sdk, command, home).await
    }

    /// A driver that `command` runs somewhere else, such as in a pod.
    pub async fn start_command(sdk: Sdk, command: Command) -> Self {
        Self::spawn(sdk, command, tempfile::tempdir().expect("a temporary directory")).await
    }

    async fn spawn(sdk: Sdk, mut command: Command, home: TempDir) -> Self {
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = Process::spawn_with_own_stdout(&mut command, &home.path().join("log"));
        let (requests, answers) = process.take_pipes();
        let requests = ChildStdin::from_std(requests).expect("a pipe");
        let answers = ChildStdout::from_std(answers).expect("a pipe");
        let mut driver = Self { sdk, requests, answers: BufReader::new(answers), _process: process, home };
        assert_eq!(driver.ask_ok::<String>("version", json!({})).await, sdk.version());
        driver
    }

    /// Has every producer and consumer sign its requests. Call it before any has started.
    pub async fn signing(mut self, credentials: &Credentials) -> Self {
        let keys = json!({"access_key": credentials.access_key, "secret_key": credentials.secret_key});
        self.ask_ok::<bool>("settings", keys).await;
        self
    }

    /// Sends one by one, to queues that the client picks, and expects SEND_OK.
    pub async fn send(&mut self, topic: &str, messages: impl IntoIterator<Item: Into<Message>>) -> Vec<Receipt> {
        self.send_as(Mode::Sync, topic, None, messages).await
    }

    /// Expects SEND_OK.
    pub async fn send_as(
        &mut self,
        mode: Mode,
        topic: &str,
        queue: Option<Queue>,
        messages: impl IntoIterator<Item: Into<Message>>,
    ) -> Vec<Receipt> {
        let outcomes = self.try_send(mode, topic, queue, messages).await;
        let acknowledged = |outcome: Result<Receipt, String>| match outcome {
            Ok(receipt) if receipt.status == "SEND_OK" => receipt,
            other => panic!("a {mode:?} send by {:?} to {topic} ended as {other:?}", self.sdk),
        };
        outcomes.into_iter().map(acknowledged).collect()
    }

    /// An error is the text of the client's own.
    pub async fn try_send(
        &mut self,
        mode: Mode,
        topic: &str,
        queue: Option<Queue>,
        messages: impl IntoIterator<Item: Into<Message>>,
    ) -> Vec<Result<Receipt, String>> {
        let messages: Vec<Message> = messages.into_iter().map(Into::into).collect();
        self.ask_ok("send", json!({"mode": mode, "topic": topic, "queue": queue, "messages": messages})).await
    }

    pub async fn subscribe(&mut self, subscription: &Subscription) {
        self.ask_ok::<bool>("subscribe", json!(subscription)).await;
    }

    pub async fn try_subscribe(&mut self, subscription: &Subscription) -> Result<(), String> {
        self.ask::<bool>("subscribe", json!(subscription)).await.map(drop)
    }

    /// Shuts the consumer down cleanly. It commits its offsets, but may miss a message delivered a moment ago.
    pub async fn unsubscribe(&mut self) {
        self.ask_ok::<bool>("unsubscribe", json!({})).await;
    }

    /// What has been delivered since the last call, in order of delivery.
    pub async fn received(&mut self) -> Vec<Received> {
        self.ask_ok("received", json!({})).await
    }

    /// Waits for at least `count` deliveries.
    pub async fn receive(&mut self, count: usize) -> Vec<Received> {
        let (began, mut messages) = (Instant::now(), Vec::new());
        until("deliveries", async || {
            let sdk = self.sdk;
            assert!(began.elapsed() < PATIENCE / 10 * 9, "{sdk:?} got {:.50?}, not {count}", bodies(&messages));
            messages.extend(self.received().await);
            messages.len() >= count
        })
        .await;
        messages
    }

    /// One pull of up to 32 messages, which the broker may hold. Go keeps the topic and filter of its first pull.
    pub async fn pull(&mut self, topic: &str, queue: Queue, offset: u64, filter: &str) -> Result<Pulled, String> {
        self.ask("pull", json!({"topic": topic, "queue": queue, "offset": offset, "filter": filter})).await
    }

    /// Java only: Go has no public call for these. `time` is in milliseconds since 1970.
    pub async fn offsets(&mut self, topic: &str, queue: Queue, time: i64) -> Offsets {
        self.ask_ok("offsets", json!({"topic": topic, "queue": queue, "time": time})).await
    }

    pub async fn try_offsets(&mut self, topic: &str, queue: Queue, time: i64) -> Result<Offsets, String> {
        self.ask("offsets", json!({"topic": topic, "queue": queue, "time": time})).await
    }

    pub fn sdk(&self) -> Sdk {
        self.sdk
    }

    /// The client library's own log.
    pub fn log(&self) -> String {
        read_log(&self.home.path().join(self.sdk.log_file()))
    }

    pub(crate) async fn ask_ok<T: DeserializeOwned>(&mut self, verb: &str, request: Value) -> T {
        self.ask(verb, request).await.unwrap_or_else(|error| panic!("{verb} failed in {:?}: {error}", self.sdk))
    }

    pub(crate) async fn ask<T: DeserializeOwned>(&mut self, verb: &str, mut request: Value) -> Result<T, String> {
        request["verb"] = verb.into();
        let mut line = String::new();
        let exchange = async {
            self.requests.write_all(format!("{request}\n").as_bytes()).await?;
            self.answers.read_line(&mut line).await
        };
        match tokio::time::timeout(PATIENCE, exchange).await {
            Ok(Ok(1..)) => serde_json::from_str(&line).unwrap_or_else(|error| panic!("{error}: {line:.2000}")),
            Ok(_) => panic!("the {:?} driver exited during {verb}", self.sdk),
            Err(_) => panic!("the {:?} driver did not answer {verb} within {PATIENCE:?}", self.sdk),
        }
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        if self.sdk != Sdk::Go {
            show_if_failing(&self.home.path().join(self.sdk.log_file()));
        }
    }
}
