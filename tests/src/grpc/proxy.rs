use serde_json::json;
use tempfile::TempDir;

use crate::{CLUSTER, Ports, Process, repository, until};

/// For tests: how long a push consumer's message is invisible unless it is renewed.
pub const LEASE_MS: i64 = 6000;

/// Apache's proxy. It listens on every interface, so run it only in a network namespace.
pub struct Proxy {
    pub process: Process,
    ports: Ports,
    _home: TempDir,
}

impl Proxy {
    /// `is_measured` gives it the JVM flags of Apache's start script. Otherwise it has a short [`LEASE_MS`].
    pub async fn start(nameserver: &str, is_measured: bool) -> Self {
        let (ports, home) = (Ports::reserve(), TempDir::with_prefix("proxy-").expect("a temporary directory"));
        let mut config = json!({
            "proxyMode": "cluster", "rocketMQClusterName": CLUSTER, "namesrvAddr": nameserver,
            "localServeAddr": "127.0.0.1", "remotingAccessAddr": "127.0.0.1", "remotingListenPort": ports.main(),
            "grpcServerPort": ports.grpc(), "metricsExporterType": "DISABLE",
        });
        if !is_measured {
            config["defaultInvisibleTimeMills"] = LEASE_MS.into();
            config["renewSchedulePeriodMillis"] = (LEASE_MS / 6).into();
            config["transactionHeartbeatPeriodSecond"] = 1.into();
        }
        let path = home.path().join("proxy.json");
        std::fs::write(&path, config.to_string()).expect("the config is writable");
        let mut command = Process::command(repository("tests/peer/apache-rocketmq"));
        command
            .arg("proxy")
            .arg(path)
            .env("NAMESRV_ADDR", nameserver)
            .envs(is_measured.then_some(("RMQ_PRODUCTION", "1")));
        let process = Process::spawn(&mut command, &home.path().join("log"));
        until("the proxy to be ready", async || process.log().contains("startup successfully")).await;
        Self { process, ports, _home: home }
    }

    pub fn endpoint(&self) -> String {
        format!("127.0.0.1:{}", self.ports.grpc())
    }
}
