//! `broker.conf`: Apache's key names wherever the meaning is the same, and a few of Gantry's own.

mod acl;
mod apache_keys;
mod machine;
#[cfg(test)]
mod tests;
mod values;

use std::net::{IpAddr, Ipv4Addr};
use std::path::{Path, PathBuf};
use std::time::Duration;

use gantry_daemon::config::syntax::{
    ByteCount, Flag, Ip, List, Number, Optional, Syntax, Text, hours, millis, seconds,
};
use gantry_daemon::config::{Config, ConfigError, Conflict, Foreign, Loaded, Source};
use gantry_protocol::body::User;
use gantry_protocol::pop::RequestMode;
use gantry_transport::{CLIENT_AUTHS, ClientAuth, TLS_MODES, TlsMode};

use self::acl::FirstUser;
pub use self::values::{BrokerRole, FlushDiskType, Host, LeaseName};
use self::values::{DelayLevels, Endpoint, FLUSH_TYPES, HostOrIp, HttpUrl, Lease, Name, REQUEST_MODES, ROLES};

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;
/// Java clients refuse a frame over 16 MiB, and a pull's answer also holds properties and headers.
const MAX_PAYLOAD: usize = 15 * MIB;
const USUAL_GRPC_PORT: u16 = 8081;
const DAY_MILLIS: u32 = 86_400_000;
const NAMESERVERS: List<Endpoint> = List(';', Endpoint { default_port: Some(9876) });

/// Reads a list like the value of `namesrvAddr`.
pub(crate) fn parse_nameservers(text: &str) -> Result<Vec<String>, String> {
    NAMESERVERS.parse(text.trim_start_matches('\u{feff}').trim())
}

gantry_daemon::config_keys! {
    /// Everything that a broker can be told. `docs/configuration.md` describes each key.
    pub struct BrokerConfig {
        "brokerClusterName" => cluster_name: String = "DefaultCluster".to_owned(), Name;
        "brokerName" => broker_name: String = machine::host_name(), Name;
        "brokerId" => broker_id: u64 = 0, Number(0..=i32::MAX as u64);
        "brokerRole" => role: BrokerRole = BrokerRole::AsyncMaster, ROLES;
        /// Bit 4 allows reads, bit 2 writes.
        "brokerPermission" => permission: u8 = 6, Number(0..=15);
        /// Whether a new store stays out of routes until the operator has given it the cluster's topics.
        "startHidden" => start_hidden: bool = false, Flag;

        /// Each is `host:port`; a name stands for all of its addresses.
        "namesrvAddr" => nameservers: Vec<String> = Vec::new(), NAMESERVERS;
        /// Answers a GET with more nameservers, in the form of `namesrvAddr`.
        "namesrvAddressServer" => address_server: Option<hyper::Uri> = None, Optional(HttpUrl);
        "fetchNamesrvAddrInterval" => address_server_period: Duration = Duration::from_secs(10), millis(100..=DAY_MILLIS);
        "registerNameServerPeriod" => register_period: Duration = Duration::from_secs(30), millis(100..=60_000);
        /// Read it through [`Self::client_host`].
        "brokerIP1" => broker_ip1: Option<Host> = None, Optional(HostOrIp);
        /// Read it through [`Self::replication_host`].
        "brokerIP2" => broker_ip2: Option<Host> = None, Optional(HostOrIp);
        "bindAddress" => bind_address: IpAddr = Ipv4Addr::UNSPECIFIED.into(), Ip;
        /// The VIP port is two below it.
        "listenPort" => listen_port: u16 = 10911, Number(3..=65535);
        /// Read it through [`Self::ha_port`].
        "haListenPort" => ha_listen_port: Option<u16> = None, Optional(Number(1..=65535));
        /// `host:port` of the master's replication port.
        "haMasterAddress" => ha_master_address: Option<String> = None, Optional(Endpoint { default_port: None });
        "haSecretFile" => ha_secret_file: Option<PathBuf> = None, Optional(Text);
        /// Read it through [`Self::grpc_port`].
        "grpcServerPort" => grpc_server_port: Option<u16> = None, Optional(Number(0..=65535));
        /// 0 turns the probes off.
        "httpPort" => http_port: u16 = 0, Number(0..=65535);
        "metricsOtelCardinalityLimit" => max_series: usize = 1000, Number(1..=100_000);

        "tls.server.mode" => tls_mode: TlsMode = TlsMode::Disabled, TLS_MODES;
        "tls.server.certPath" => tls_certificate_file: Option<PathBuf> = None, Optional(Text);
        "tls.server.keyPath" => tls_key_file: Option<PathBuf> = None, Optional(Text);
        "tls.server.need.client.auth" => tls_client_auth: ClientAuth = ClientAuth::None, CLIENT_AUTHS;
        "tls.server.trustCertPath" => tls_client_ca_file: Option<PathBuf> = None, Optional(Text);
        /// How often the TLS files and the secret are read again.
        "tlsReloadInterval" => tls_reload_period: Duration = Duration::from_secs(1), millis(1..=3_600_000);

        "aclEnable" => acl: bool = false, Flag;
        /// Read these three through [`Self::checks_signatures`] and [`Self::checks_only_signatures`].
        "authenticationEnabled" => authentication: bool = false, Flag;
        "authorizationEnabled" => authorization: bool = false, Flag;
        "aclFile" => acl_file: Option<PathBuf> = None, Optional(Text);
        /// A super user, created if there is no user of its name.
        "initAuthenticationUser" => first_user: Option<User> = None, Optional(FirstUser);

        /// When set, roles are elected, and `role` and `broker_id` mean nothing.
        "electionLease" => election_lease: Option<LeaseName> = None, Optional(Lease);
        /// Always set together with `election_lease`.
        "replicaId" => replica_id: Option<u32> = None, Optional(Number(0..=255));
        "nodeName" => node_name: Option<String> = None, Optional(Text);

        "storePathRootDir" => store_dir: PathBuf = machine::default_store_dir(), Text;
        "mappedFileSizeCommitLog" => segment_size: u64 = 128 << 20, ByteCount(4 << 10..=2 << 30);
        "flushDiskType" => flush_disk_type: FlushDiskType = FlushDiskType::Async, FLUSH_TYPES;
        "flushIntervalCommitLog" => flush_interval: Duration = Duration::from_millis(100), millis(1..=DAY_MILLIS);
        "syncFlushTimeout" => sync_flush_timeout: Duration = Duration::from_secs(5), millis(1..=DAY_MILLIS);
        "fileReservedTime" => retention: Duration = Duration::from_hours(72), hours(0..=i32::MAX as u32);
        /// 0 is no limit.
        "maxLogSize" => max_log_size: u64 = 0, ByteCount(0..=i64::MAX as u64);
        "diskMaxUsedSpaceRatio" => disk_max_used_percent: u8 = 75, Number(1..=100);
        /// 0 lets the store choose.
        "diskReservedBytes" => disk_reserved_bytes: u64 = 0, ByteCount(0..=i64::MAX as u64);
        /// Whether a size limit may delete what a group has not consumed.
        "cleanFileForciblyEnable" => delete_unconsumed: bool = false, Flag;
        "cleanResourceInterval" => clean_interval: Duration = Duration::from_secs(10), millis(10..=DAY_MILLIS);

        "maxMessageSize" => max_message_size: usize = 4 * MIB, ByteCount(1..=MAX_PAYLOAD);
        "autoCreateTopicEnable" => auto_create_topics: bool = true, Flag;
        "autoCreateSubscriptionGroup" => auto_create_groups: bool = true, Flag;
        "defaultTopicQueueNums" => default_topic_queues: u32 = 8, Number(1..=1024);
        "longPollingEnable" => long_polling: bool = true, Flag;
        "shortPollingTimeMills" => short_polling_time: Duration = Duration::from_secs(1), millis(0..=30_000);
        "maxTransferBytesOnMessageInMemory" => max_pull_bytes: usize = 256 * KIB, ByteCount(1..=MAX_PAYLOAD);
        "maxTransferCountOnMessageInMemory" => max_pull_messages: usize = 32, Number(1..=65536);
        "defaultMessageRequestMode" => default_request_mode: RequestMode = RequestMode::Pull, REQUEST_MODES;
        "defaultPopShareQueueNum" => default_pop_share: i32 = -1, Number(-1..=i32::MAX);
        /// For each group and queue.
        "popInflightMessageThreshold" => max_in_flight: usize = 10_000, Number(1..=100_000);
        "slaveReadEnable" => slave_reads: bool = false, Flag;
        /// A consumer is slow once it is behind by this share of the memory.
        "accessMessageInMemoryMaxRatio" => hot_memory_percent: u8 = 40, Number(0..=100);
        "disableConsumeIfConsumerReadSlowly" => disable_slow_consumers: bool = false, Flag;
        "consumerFallbehindThreshold" => fall_behind_limit: u64 = 16 << 30, ByteCount(1..=i64::MAX as u64);

        /// Never empty.
        "messageDelayLevel" => delay_levels: Vec<Duration> = DelayLevels::apache(), DelayLevels;
        "timerMaxDelaySec" => timer_max_delay: Duration = Duration::from_hours(72), seconds(1..=i32::MAX as u32);
        "recallMessageEnable" => allow_recall: bool = true, Flag;
        "rejectTransactionMessage" => reject_transactions: bool = false, Flag;
        "transactionTimeOut" => transaction_timeout: Duration = Duration::from_secs(6), millis(0..=DAY_MILLIS);
        "transactionCheckInterval" => transaction_check_interval: Duration = Duration::from_secs(30), millis(20..=DAY_MILLIS);
        "transactionCheckMax" => transaction_check_max: u32 = 15, Number(1..=i32::MAX as u32);
        "enablePropertyFilter" => allow_sql: bool = true, Flag;
        "enableCalcFilterBitMap" => filter_bitmaps: bool = false, Flag;
        "messageIndexEnable" => index_keys: bool = true, Flag;
        "defaultQueryMaxNum" => unique_query_results: usize = 32, Number(1..=64);
        "storeReplyMessageEnable" => store_replies: bool = true, Flag;
        /// Whether clients that trace may do so for this broker's messages.
        "traceOn" => trace_on: bool = true, Flag;
        "traceTopicEnable" => serve_trace_topic: bool = false, Flag;
        "msgTraceTopicName" => trace_topic: String = "RMQ_SYS_TRACE_TOPIC".to_owned(), Name;
        "regionId" => region: String = "DefaultRegion".to_owned(), Name;

        /// How long a gRPC push consumer's message is invisible from one renewal on.
        "defaultInvisibleTimeMills" => renewed_invisible_time: Duration = Duration::from_secs(60), millis(1000..=3_600_000);
        /// How long a member stays in its group without a heartbeat.
        "channelExpiredTimeout" => member_timeout: Duration = Duration::from_secs(120), millis(100..=DAY_MILLIS);
        "serverChannelMaxIdleTimeSeconds" => idle_timeout: Duration = Duration::from_secs(120), seconds(1..=86_400);
        /// For these three, 0 lets the broker choose by its memory.
        "maxConnections" => max_connections: usize = 0, Number(0..=1_000_000);
        "maxHeldPulls" => max_held_pulls: usize = 0, Number(0..=10_000_000);
        "maxBufferedBytes" => max_buffered_bytes: usize = 0, ByteCount(0..=1 << 40);
        /// 0 lets the broker choose.
        "workerThreads" => worker_threads: usize = 0, Number(0..=1024);
    }
}

impl BrokerConfig {
    /// Reads what a process is given: the file of `-c`, the address of `-n`, and its environment.
    pub fn load(file: Option<&Path>, nameservers: Option<&str>) -> Result<Loaded<Self>, ConfigError> {
        Self::load_with(file, nameservers, |name| std::env::var(name).ok())
    }

    fn load_with(
        file: Option<&Path>,
        nameservers: Option<&str>,
        environment: impl Fn(&str) -> Option<String>,
    ) -> Result<Loaded<Self>, ConfigError> {
        let add_variable = |source: &mut Source, name, key| {
            if let Some(value) = environment(name).filter(|value| !value.is_empty()) {
                source.add_value(name, key, &value);
            }
        };
        // Weakest first. As in Apache, the file beats NAMESRV_ADDR and -n beats the file.
        let mut source = Source::default();
        add_variable(&mut source, "NAMESRV_ADDR", "namesrvAddr");
        if let Some(file) = file {
            source.add_file(file)?;
        }
        add_variable(&mut source, "GANTRY_POD_IP", "brokerIP2");
        add_variable(&mut source, "GANTRY_NODE_NAME", "nodeName");
        if let Some(nameservers) = nameservers {
            source.add_value("-n", "namesrvAddr", nameservers);
        }
        source.load()
    }

    pub fn has_nameservers(&self) -> bool {
        !self.nameservers.is_empty() || self.address_server.is_some()
    }

    /// Where clients reach this broker: brokerIP1, else the address it is bound to, else the machine's.
    pub fn client_host(&self) -> Host {
        self.broker_ip1.clone().unwrap_or_else(|| self.own_host())
    }

    /// Where other replicas reach this broker. As in Apache, it does not follow brokerIP1, which may be a NAT's.
    pub fn replication_host(&self) -> Host {
        self.broker_ip2.clone().unwrap_or_else(|| self.own_host())
    }

    fn own_host(&self) -> Host {
        Host::Ip(if self.bind_address.is_unspecified() { machine::address() } else { self.bind_address })
    }

    /// The `host:port` that routes list.
    pub fn client_address(&self) -> String {
        self.client_host().with_port(self.listen_port)
    }

    /// The `host:port` that slaves connect to.
    pub fn replication_address(&self) -> String {
        self.replication_host().with_port(self.ha_port())
    }

    pub fn ha_port(&self) -> u16 {
        self.ha_listen_port.unwrap_or(self.listen_port.saturating_add(1))
    }

    /// `None` if gRPC is turned off, on every port.
    pub fn grpc_port(&self) -> Option<u16> {
        Some(self.grpc_server_port.unwrap_or(USUAL_GRPC_PORT)).filter(|&port| port != 0)
    }

    pub fn vip_port(&self) -> u16 {
        self.listen_port.saturating_sub(2)
    }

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

    fn check_ports(&self) -> Result<(), Conflict> {
        let ports = [
            ("listenPort", self.listen_port),
            ("the VIP port, listenPort - 2", self.vip_port()),
            ("haListenPort", self.ha_port()),
            ("httpPort", self.http_port),
            ("grpcServerPort", self.grpc_server_port.unwrap_or(0)),
        ];
        for (index, &(key, port)) in ports.iter().enumerate().filter(|(_, (_, port))| *port != 0) {
            if let Some((owner, _)) = ports[..index].iter().find(|&&(_, taken)| taken == port) {
                return Err(Conflict::new(key, format!("port {port} is already {owner}; choose another")));
            }
        }
        Ok(())
    }

    fn check_role(&self) -> Result<(), Conflict> {
        let slave = self.role == BrokerRole::Slave;
        let (key, problem) = match self.election_lease {
            Some(_) if self.replica_id.is_none() => ("electionLease", "an elected replica also needs a replicaId"),
            Some(_) if self.ha_master_address.is_some() => {
                ("haMasterAddress", "with electionLease the master is elected; remove one of the two keys")
            }
            None if slave && self.broker_id == 0 => ("brokerRole", "a SLAVE needs a brokerId above 0"),
            None if !slave && self.broker_id != 0 => ("brokerId", "a master's is 0; for a slave, set brokerRole=SLAVE"),
            None if slave && self.ha_master_address.is_none() && !self.has_nameservers() => {
                ("brokerRole", "a SLAVE needs namesrvAddr or haMasterAddress to find its master")
            }
            _ => return Ok(()),
        };
        Err(Conflict::new(key, problem))
    }
}

impl Config for BrokerConfig {
    const FOREIGN: &'static [Foreign] = apache_keys::FOREIGN;
    const SECRET: &'static [&'static str] = &["initAuthenticationUser"];

    fn finish(&mut self) -> Result<(), Conflict> {
        self.check_ports()?;
        self.check_role()?;
        self.check_acl()?;
        self.transport().check()?;
        if (1..self.segment_size).contains(&self.max_log_size) {
            let problem = format!("it is less than one file of {} bytes (mappedFileSizeCommitLog)", self.segment_size);
            return Err(Conflict::new("maxLogSize", problem));
        }
        // Fixed now, so that what is printed is what is in effect.
        self.broker_ip1 = Some(self.client_host());
        self.broker_ip2 = Some(self.replication_host());
        self.ha_listen_port = Some(self.ha_port());
        Ok(())
    }
}
