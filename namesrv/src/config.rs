//! `namesrv.conf`.

use std::net::{IpAddr, Ipv4Addr};
use std::path::{Path, PathBuf};
use std::time::Duration;

use gantry_daemon::config::syntax::{ByteCount, Flag, Ip, List, Number, Optional, Text, millis, seconds};
use gantry_daemon::config::{Config, ConfigError, Conflict, Foreign, Loaded, Source};
use gantry_transport::{CLIENT_AUTHS, ClientAuth, TLS_MODES, TlsMode};

use crate::listeners::{self, Advertised, Listener, Mapping, NamedPort};

gantry_daemon::config_keys! {
    pub struct NamesrvConfig {
        ["Settings"]
        /// For clients and brokers; 0 takes any free port
        "listenPort" => listen_port: u16 = 9876, Number(0..=u16::MAX);
        /// Where every port listens
        "bindAddress" => bind_address: IpAddr = Ipv4Addr::UNSPECIFIED.into(), Ip;
        /// The KV config. The names of known brokers are kept beside it. Empty: no file is read or written
        /// Default: `namesrv/kvConfig.json` in the home directory
        "kvConfigPath" => kv_config_path: Option<PathBuf> = default_kv_config_path(), Optional(Text);
        /// Routes carry their topic's value from the KV namespace `ORDER_TOPIC_CONFIG`
        "orderMessageEnable" => order_message_enable: bool = false, Flag;
        /// Seconds before an idle connection is closed
        "serverChannelMaxIdleTimeSeconds" => max_idle_time: Duration = Duration::from_secs(120), seconds(1..=86_400);
        /// Serves `/healthz`, `/readyz` and `/metrics`; 0 is off
        /// Not in Apache.
        "httpPort" => http_port: u16 = 0, Number(0..=u16::MAX);
        /// The sets to wait for [after a start](nameserver.md#after-a-start), separated by commas
        /// Not in Apache.
        "expectedBrokerNames" => expected_broker_names: Vec<String> = Vec::new(), List(',', Text);
        /// The longest wait for them. The default outlasts the 30 s between an Apache broker's registrations
        /// Not in Apache.
        "warmUpTimeoutMillis" => warm_up_timeout: Duration = Duration::from_secs(45), millis(0..=3_600_000);
        /// Elected brokers to call after a start, as `host:port`, separated by commas
        /// Not in Apache.
        "brokerAddresses" => broker_addresses: Vec<String> = Vec::new(), List(',', Text);
        /// [More ports](nameserver.md#listeners), for clients in other networks
        /// Not in Apache.
        "listeners" => listeners: Vec<Listener> = Vec::new(), List(',', NamedPort);
        /// The brokers' addresses that those clients get
        /// Not in Apache.
        "advertisedAddresses" => advertised: Vec<Advertised> = Vec::new(), List(',', Mapping);
        /// The most connections; 0 chooses [by the memory](limits.md#a-nameserver)
        /// Not in Apache.
        "maxConnections" => max_connections: usize = 0, Number(0..=1_000_000);
        /// The most memory for half frames and unread answers; 0 likewise
        /// Not in Apache.
        "maxBufferedBytes" => max_buffered_bytes: usize = 0, ByteCount(0..=1 << 40);
        /// [Guards changes](security.md#the-nameserver-with-acl). It needs `haSecretFile`
        /// Not in Apache.
        "aclEnable" => acl: bool = false, Flag;
        /// A file with [the cluster's secret](security.md#the-clusters-secret)
        /// Not in Apache.
        "haSecretFile" => ha_secret_file: Option<PathBuf> = None, Optional(Text);
        /// [As a broker's](security.md#tls)
        "tls.server.mode" => tls_mode: TlsMode = TlsMode::Disabled, TLS_MODES;
        /// Likewise
        "tls.server.certPath" => tls_certificate_file: Option<PathBuf> = None, Optional(Text);
        /// Likewise
        "tls.server.keyPath" => tls_key_file: Option<PathBuf> = None, Optional(Text);
        /// Likewise
        "tls.server.need.client.auth" => tls_client_auth: ClientAuth = ClientAuth::None, CLIENT_AUTHS;
        /// Likewise
        "tls.server.trustCertPath" => tls_client_ca_file: Option<PathBuf> = None, Optional(Text);
        /// Likewise
        /// Not in Apache.
        "tlsReloadInterval" => tls_reload_period: Duration = Duration::from_secs(1), millis(1..=3_600_000);
    }
}

impl NamesrvConfig {
    pub fn transport(&self) -> gantry_transport::Settings {
        gantry_transport::Settings {
            mode: self.tls_mode,
            certificate_file: self.tls_certificate_file.clone(),
            key_file: self.tls_key_file.clone(),
            client_auth: self.tls_client_auth,
            client_ca_file: self.tls_client_ca_file.clone(),
            secret_file: self.ha_secret_file.clone(),
            reload_period: self.tls_reload_period,
        }
    }

    pub fn from_file(path: &Path) -> Result<Loaded<Self>, ConfigError> {
        let mut source = Source::default();
        source.add_file(path)?;
        source.load()
    }
}

impl Config for NamesrvConfig {
    const FOREIGN: &'static [Foreign] = &[
        Foreign::jvm_only(
            "rocketmqHome clientRequestThreadPoolNums defaultThreadPoolNums clientRequestThreadPoolQueueCapacity
             defaultThreadPoolQueueCapacity unRegisterBrokerQueueCapacity scanNotActiveBrokerInterval
             serverWorkerThreads serverCallbackExecutorThreads serverSelectorThreads serverOnewaySemaphoreValue
             serverAsyncSemaphoreValue serverSocketSndBufSize serverSocketRcvBufSize serverSocketBacklog
             writeBufferHighWaterMark writeBufferLowWaterMark serverNettyWorkerGroupEnable
             serverPooledByteBufAllocatorEnable useEpollNativeSelector clientWorkerThreads
             clientCallbackExecutorThreads clientOnewaySemaphoreValue clientAsyncSemaphoreValue connectTimeoutMillis
             channelNotActiveInterval clientChannelMaxIdleTimeSeconds clientSocketSndBufSize clientSocketRcvBufSize
             clientPooledByteBufAllocatorEnable clientCloseSocketIfTimeout",
        ),
        Foreign::ignored(
            "the nameserver waits for its brokers by itself; see warmUpTimeoutMillis",
            "needWaitForService waitSecondsForService",
        ),
        Foreign::refused_when_on("Gantry's nameserver has no controller", "enableControllerInNamesrv"),
        Foreign::unsupported(
            "configStorePath configBlackList productEnvName clusterTest returnOrderTopicConfigToBroker
             supportActingMaster enableAllTopicList enableTopicList notifyMinBrokerIdChanged
             deleteTopicWithBrokerRegistration enableShutdownGracefully shutdownWaitTimeSeconds",
        ),
        Foreign::refused_when_on("tls.server.mode turns TLS on, for connections in both directions", "useTLS"),
    ];

    fn finish(&mut self) -> Result<(), Conflict> {
        if self.http_port != 0 && self.http_port == self.listen_port {
            return Err(Conflict::new("httpPort", "it is the same as listenPort; choose another port"));
        }
        if self.acl && self.ha_secret_file.is_none() {
            return Err(Conflict::new("aclEnable", "brokers are then known only by a secret; set haSecretFile"));
        }
        self.transport().check()?;
        listeners::check(&self.listeners, [self.listen_port, self.http_port], &self.advertised)?;
        let has_port = |address: &str| address.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
        match self.broker_addresses.iter().find(|address| !has_port(address)) {
            Some(address) => Err(Conflict::new("brokerAddresses", format!("{address:?} is not host:port"))),
            None => Ok(()),
        }
    }
}

/// Where Apache's nameserver keeps it.
fn default_kv_config_path() -> Option<PathBuf> {
    std::env::home_dir().map(|home| home.join("namesrv/kvConfig.json"))
}
