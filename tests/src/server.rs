use std::path::PathBuf;
use std::process::{Command, ExitStatus};

use rustix::process::Signal;
use tempfile::TempDir;

use crate::process::{read_log, show_if_failing};
use crate::{Admin, Ports, Process, binary, drivers_dir, repository, until};

/// The names that a broker has unless its test sets others.
pub const BROKER: &str = "broker-a";
pub const CLUSTER: &str = "DefaultCluster";

/// Whose server to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Maker {
    Gantry,
    Apache,
}

impl Maker {
    /// Gantry, unless `TEST_SERVERS=apache` swaps in Apache, to check a test itself.
    pub fn under_test() -> Self {
        if std::env::var("TEST_SERVERS").as_deref() == Ok("apache") { Self::Apache } else { Self::Gantry }
    }
}

/// A nameserver or broker on 127.0.0.1, with ports and a directory that it keeps across restarts.
pub struct Server {
    process: Option<Process>,
    maker: Maker,
    kind: &'static str,

    settings: Vec<(String, String)>,
    variables: Vec<(String, String)>,
    niceness: i32,
    ports: Ports,
    dir: TempDir,
}

impl Server {
    /// A ready Gantry nameserver. `settings` are `key=value`, separated by white space.
    pub async fn nameserver(settings: &str) -> Self {
        Self::new_nameserver(Maker::Gantry, settings).started().await
    }

    /// A ready Gantry broker, registered with `nameservers`.
    pub async fn broker(nameservers: &str, settings: &str) -> Self {
        Self::new_broker(Maker::Gantry, nameservers, settings).started().await
    }

    /// A nameserver that is not running yet.
    pub fn new_nameserver(maker: Maker, settings: &str) -> Self {
        let mut server = Self::new(maker, "namesrv");
        server.set("kvConfigPath", server.dir.path().join("kvConfig.json").display());
        server.configure(settings);
        server
    }

    /// A broker that is not running yet.
    pub fn new_broker(maker: Maker, nameservers: &str, settings: &str) -> Self {
        assert!(maker == Maker::Gantry || !nameservers.is_empty(), "Apache would look for a nameserver outside");
        let mut server = Self::new(maker, "broker");
        server.configure(&format!("brokerClusterName={CLUSTER} brokerName={BROKER} namesrvAddr={nameservers}"));
        server.configure("brokerIP1=127.0.0.1 brokerIP2=127.0.0.1 mappedFileSizeCommitLog=16777216");
        // How full the machine's own disk is must not decide a test.
        server.set("diskMaxUsedSpaceRatio", 100);
        server.set("haListenPort", server.ports.replication());
        server.set("grpcServerPort", server.ports.grpc());
        server.set("storePathRootDir", server.dir.path().join("store").display());
        server.configure(settings);
        server
    }

    fn new(maker: Maker, kind: &'static str) -> Self {
        let dir = TempDir::with_prefix(format!("{maker:?}-{kind}-")).expect("a temporary directory");
        let ports = Ports::reserve();
        let mut server =
            Self { process: None, maker, kind, settings: Vec::new(), variables: Vec::new(), niceness: 0, ports, dir };
        server.set("bindAddress", "127.0.0.1");
        server.set("listenPort", server.ports.main());
        server.set("httpPort", server.ports.http());
        server
    }

    /// Sets one key for the next start.
    pub fn set(&mut self, key: &str, value: impl ToString) {
        self.unset(key);
        self.settings.push((key.to_owned(), value.to_string()));
    }

    pub fn unset(&mut self, key: &str) {
        self.settings.retain(|(known, _)| known != key);
    }

    /// Sets keys for the next start: `key=value`, separated by white space. A word without `=` continues a value.
    pub fn configure(&mut self, settings: &str) {
        let mut words = settings.split_whitespace().peekable();
        while let Some(setting) = words.next() {
            let (key, first) = setting.split_once('=').expect("a setting is key=value");
            let rest = std::iter::from_fn(|| words.next_if(|word| !word.contains('=')));
            let value = rest.fold(first.to_owned(), |value, word| format!("{value} {word}"));
            self.set(key, value);
        }
    }

    /// Sets an environment variable for the next start.
    pub fn set_variable(&mut self, name: &str, value: &str) {
        self.variables.push((name.to_owned(), value.to_owned()));
    }

    pub fn set_niceness(&mut self, niceness: i32) {
        self.niceness = niceness;
    }

    /// Writes the config file, as every start does, and returns its path.
    pub fn write_config(&self) -> PathBuf {
        let path = self.dir.path().join(format!("{}.conf", self.kind));
        let line = |(key, value): &(String, String)| format!("{key}={}\n", gantry_daemon::config::escape(value));
        std::fs::write(&path, self.settings.iter().map(line).collect::<String>()).expect("the config is writable");
        path
    }

    fn command(&self) -> Command {
        let (program, argument) = match self.maker {
            Maker::Gantry => (binary(&format!("gantry-{}", self.kind)), "-c"),
            Maker::Apache => {
                // Fetches Apache's jars, once.
                drivers_dir();
                (repository("tests/peer/apache-rocketmq"), self.kind)
            }
        };
        let mut command = Process::command("nice");
        command.args(["-n", &self.niceness.to_string()]).arg(program);
        command.arg(argument).arg(self.write_config()).envs(self.variables.iter().cloned());
        command
    }

    /// Starts the process and does not wait.
    pub fn spawn(&mut self) {
        assert!(self.process.is_none(), "the server is running");
        if self.maker == Maker::Apache {
            // Its only sign of readiness is a line in the log.
            std::fs::write(self.log_path(), "").expect("the log is writable");
        }
        self.process = Some(Process::spawn(&mut self.command(), &self.log_path()));
    }

    /// Starts the process and waits until it is ready.
    pub async fn start(&mut self) {
        self.spawn();
        self.wait_ready().await;
    }

    pub async fn started(mut self) -> Self {
        self.start().await;
        self
    }

    pub async fn wait_ready(&mut self) {
        until(&format!("the {} to be ready", self.kind), async || {
            assert_eq!(self.process().status(), None, "the {} exited before it was ready", self.kind);
            self.is_ready().await
        })
        .await;
    }

    pub async fn is_ready(&self) -> bool {
        match self.maker {
            Maker::Gantry => matches!(self.probe("/readyz").await, Some((200, _))),
            Maker::Apache => self.log().contains("boot success"),
        }
    }

    /// The status and body of a GET on the HTTP port, or `None` if nothing answers.
    pub async fn probe(&self, path: &str) -> Option<(u16, String)> {
        self.ports.get(path).await
    }

    /// SIGTERM. A Gantry server must then exit with status 0.
    pub async fn stop(&mut self) {
        self.process().signal(Signal::TERM);
        let status = self.exit().await;
        assert!(status.success() || self.maker == Maker::Apache, "after SIGTERM the {} ended with {status}", self.kind);
    }

    /// SIGKILL.
    pub async fn kill(&mut self) {
        self.process().signal(Signal::KILL);
        self.exit().await;
    }

    pub async fn restart(&mut self) {
        self.stop().await;
        self.start().await;
    }

    /// SIGSTOP: connections stay open and nothing answers.
    pub fn freeze(&mut self) {
        self.process().freeze();
    }

    pub fn thaw(&mut self) {
        self.process().signal(Signal::CONT);
    }

    /// Waits for the process to end by itself.
    pub async fn exit(&mut self) -> ExitStatus {
        let status = self.process().exit().await;
        self.process = None;
        status
    }

    pub fn process(&mut self) -> &mut Process {
        self.process.as_mut().expect("the server is running")
    }

    pub fn maker(&self) -> Maker {
        self.maker
    }

    pub fn ports(&self) -> &Ports {
        &self.ports
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.ports.main())
    }

    pub fn grpc_endpoint(&self) -> String {
        format!("127.0.0.1:{}", self.ports.grpc())
    }

    pub fn replication_address(&self) -> String {
        format!("127.0.0.1:{}", self.ports.replication())
    }

    /// Where TLS is enforced, it dials as a member. Otherwise it is a stranger.
    pub fn admin(&self) -> Admin {
        let admin = Admin::new(&self.address());
        match self.setting("haSecretFile").filter(|_| self.setting("tls.server.mode") == Some("enforcing")) {
            Some(file) => admin.as_member(&std::fs::read(file).expect("the secret is readable")),
            None => admin,
        }
    }

    pub fn store_dir(&self) -> PathBuf {
        self.setting("storePathRootDir").expect("only a broker has a store").into()
    }

    fn setting(&self, key: &str) -> Option<&str> {
        self.settings.iter().find(|(known, _)| known == key).map(|(_, value)| value.as_str())
    }

    /// What it has printed, over all its runs.
    pub fn log(&self) -> String {
        read_log(&self.log_path())
    }

    fn log_path(&self) -> PathBuf {
        self.dir.path().join("log")
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // A running process shows the log itself.
        if self.process.is_none() {
            show_if_failing(&self.log_path());
        }
    }
}
