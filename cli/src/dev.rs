//! `gantry dev`: a nameserver and a broker in one process.

use std::io::Write;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use gantry_broker::{Broker, BrokerConfig};
use gantry_namesrv::{NameServer, NamesrvConfig};
use gantry_protocol::code::request::GET_ROUTEINFO_BY_TOPIC;
use gantry_protocol::name::DEFAULT_TOPIC;
use gantry_protocol::{Client, ClientError, Command};
use tempfile::TempDir;
use tokio_util::sync::CancellationToken;

const LOOPBACK: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);
const BROKER_NAME: &str = "broker-a";

#[derive(clap::Args)]
pub struct Arguments {
    /// The nameserver's port, which clients are given
    #[arg(long, default_value_t = 9876, value_parser = clap::value_parser!(u16).range(1..))]
    port: u16,
    /// The broker's port; it also takes the one above and the second below
    #[arg(long, value_name = "PORT", default_value_t = 10911, value_parser = clap::value_parser!(u16).range(3..65535))]
    broker_port: u16,
    /// The port that gRPC clients are given [default: 8081, or the broker's if that is taken]
    #[arg(long, value_name = "PORT", value_parser = clap::value_parser!(u16).range(1..))]
    grpc_port: Option<u16>,
    /// Keep messages, topics and offsets here [default: a temporary directory, deleted on exit]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
}

pub async fn run(arguments: Arguments) -> Result<()> {
    let stop = gantry_daemon::stop_on_signal()?;
    let temporary;
    let (data, fate) = match &arguments.data_dir {
        Some(dir) => (dir.as_path(), "kept"),
        None => {
            temporary = TempDir::with_prefix("gantry-dev-").context("cannot make a temporary directory")?;
            (temporary.path(), "deleted on exit; --data-dir keeps it")
        }
    };
    let address = SocketAddr::new(LOOPBACK, arguments.port);
    let broker_config =
        BrokerConfig { grpc_server_port: arguments.grpc_port, ..broker_config(address, arguments.broker_port, data) };
    check_ports(arguments.port, &broker_config)?;

    // The nameserver comes first and goes last, so that the broker can register and unregister.
    let nameserver = NameServer::start(nameserver_config(arguments.port)).await?;
    let stop_nameserver = CancellationToken::new();
    let nameserver = tokio::spawn(nameserver.run(stop_nameserver.clone()));
    let broker = Broker::start(broker_config).await?;
    let endpoint = SocketAddr::new(LOOPBACK, broker.grpc_port());
    let greeter = tokio::spawn(greet_once_routed(address, endpoint, format!("{data:?} ({fate})")));
    let outcome = broker.run(stop).await;
    greeter.abort();
    stop_nameserver.cancel();
    nameserver.await??;
    Ok(outcome?)
}

fn nameserver_config(port: u16) -> NamesrvConfig {
    NamesrvConfig {
        bind_address: LOOPBACK,
        listen_port: port,
        // The broker keeps a copy in its store, and gives it back.
        kv_config_path: None,
        expected_broker_names: vec![BROKER_NAME.to_owned()],
        ..NamesrvConfig::default()
    }
}

fn broker_config(nameserver: SocketAddr, port: u16, data: &Path) -> BrokerConfig {
    BrokerConfig {
        broker_name: BROKER_NAME.to_owned(),
        nameservers: vec![nameserver.to_string()],
        bind_address: LOOPBACK,
        listen_port: port,
        store_dir: data.to_owned(),
        ..BrokerConfig::default()
    }
}

/// The servers would report a taken port too, but in terms of config keys that this command does not have.
fn check_ports(nameserver: u16, broker: &BrokerConfig) -> Result<()> {
    let brokers = [broker.listen_port, broker.vip_port(), broker.ha_port()].map(|port| (port, "--broker-port"));
    let grpc = broker.grpc_server_port.map(|port| (port, "--grpc-port"));
    let mut held = Vec::new();
    for (port, flag) in [(nameserver, "--port")].into_iter().chain(brokers).chain(grpc) {
        let listener = TcpListener::bind((LOOPBACK, port));
        held.push(listener.with_context(|| format!("cannot listen on port {port} (choose another with {flag})"))?);
    }
    Ok(())
}

/// Scripts wait for this text, so it comes only when a first send would succeed.
async fn greet_once_routed(nameserver: SocketAddr, endpoint: SocketAddr, data: String) {
    while ask_for_route(nameserver).await.is_err() {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    let greeting = format!(
        "Gantry is ready. Topics and groups are created on first use.

  Shell  export NAMESRV_ADDR={nameserver}
  Java   producer.setNamesrvAddr(\"{nameserver}\");
  Go     producer.WithNameServer([]string{{\"{nameserver}\"}})
  gRPC   ClientConfiguration.newBuilder().setEndpoints(\"{endpoint}\")
  Data   {data}

Ctrl-C stops it.
"
    );
    // Nobody may be reading, which is no reason to stop serving.
    let _ = std::io::stdout().write_all(greeting.as_bytes());
}

async fn ask_for_route(nameserver: SocketAddr) -> Result<Command, ClientError> {
    const LIMIT: Duration = Duration::from_secs(3);
    let request = Command::request(GET_ROUTEINFO_BY_TOPIC).with_field("topic", DEFAULT_TOPIC);
    Client::connect(nameserver, LIMIT).await?.call_ok(request, LIMIT).await
}
