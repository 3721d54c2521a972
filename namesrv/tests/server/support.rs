#![allow(clippy::unwrap_used)]

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use gantry_namesrv::{NameServer, NamesrvConfig};
use gantry_protocol::body::{BrokerIdentity, Registration, Route, TopicConfig, TopicConfigTable};
use gantry_protocol::code::{request, response};
use gantry_protocol::{Client, Command, fastjson};
use serde::de::DeserializeOwned;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

pub const PATIENCE: Duration = Duration::from_secs(20);

/// Any free port, and no files.
pub fn config() -> NamesrvConfig {
    NamesrvConfig {
        listen_port: 0,
        bind_address: Ipv4Addr::LOCALHOST.into(),
        kv_config_path: None,
        ..Default::default()
    }
}

pub struct Server {
    pub address: SocketAddr,
    stop: CancellationToken,
    task: JoinHandle<()>,
}

impl Server {
    pub async fn start(config: NamesrvConfig) -> Self {
        Self::run(NameServer::start(config).await.unwrap())
    }

    pub fn run(server: NameServer) -> Self {
        let (address, stop) = (server.local_addr(), CancellationToken::new());
        let running = server.run(stop.clone());
        Self { address, stop, task: tokio::spawn(async { running.await.unwrap() }) }
    }

    pub async fn stop(self) {
        self.stop.cancel();
        self.task.await.unwrap();
    }

    pub async fn connect(&self) -> Client {
        Client::connect(self.address, PATIENCE).await.unwrap()
    }

    pub async fn call(&self, request: Command) -> Command {
        self.connect().await.call(request, PATIENCE).await.unwrap()
    }

    pub async fn call_ok(&self, request: Command) -> Command {
        self.connect().await.call_ok(request, PATIENCE).await.unwrap()
    }

    pub async fn body<T: DeserializeOwned>(&self, request: Command) -> T {
        fastjson::from_slice(&self.call_ok(request).await.body).unwrap()
    }

    /// The broker stays registered while the returned connection is kept.
    pub async fn register(&self, registration: &Registration) -> Client {
        let connection = self.connect().await;
        connection.call_ok(registration.to_request(), PATIENCE).await.unwrap();
        connection
    }

    pub async fn route(&self, topic: &str) -> Option<Route> {
        let answer = self.call(route_request(topic)).await;
        (answer.code != response::TOPIC_NOT_EXIST).then(|| fastjson::from_slice(&answer.body).unwrap())
    }
}

pub fn route_request(topic: &str) -> Command {
    Command::request(request::GET_ROUTEINFO_BY_TOPIC).with_field("topic", topic)
}

/// A master that registers as Apache's does, and so keeps no KV config. It needs at least two topics.
pub fn master(name: &str, topics: &[&str]) -> Registration {
    let topic_config_table = topics.iter().map(|&topic| (topic.to_owned(), TopicConfig::new(topic, 4))).collect();
    Registration {
        broker: BrokerIdentity {
            cluster: "c".into(),
            broker_name: name.into(),
            broker_id: 0,
            address: format!("{name}:1"),
        },
        replication_address: format!("{name}:2"),
        heartbeat_timeout_millis: None,
        term: None,
        complete: false,
        topics: TopicConfigTable { topic_config_table, ..TopicConfigTable::default() },
    }
}

pub async fn eventually(condition: impl AsyncFn() -> bool) {
    let polling = async {
        while !condition().await {
            sleep(Duration::from_millis(10)).await;
        }
    };
    timeout(PATIENCE, polling).await.unwrap();
}
