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
    /// Everything that a broker can be told. `make docs` puts the keys' comments into the manual.
    pub struct BrokerConfig {
        ["Identity and addresses"]
        /// The cluster's name
        "brokerClusterName" => cluster_name: String = "DefaultCluster".to_owned(), Name;
        /// The replica set's name, shared by a master and its slaves
        /// Default: the host name
        "brokerName" => broker_name: String = machine::host_name(), Name;
        /// `host:port;host:port`. A host name stands for all of its addresses, and is looked up every second
        "namesrvAddr" => nameservers: Vec<String> = Vec::new(), NAMESERVERS;
        /// An `http://` URL that answers with more nameservers, in the same form. If it fails, its last list stays
        /// Not in Apache.
        "namesrvAddressServer" => address_server: Option<hyper::Uri> = None, Optional(HttpUrl);
        /// Milliseconds between requests to it
        "fetchNamesrvAddrInterval" => address_server_period: Duration = Duration::from_secs(10), millis(100..=DAY_MILLIS);
        /// Milliseconds between registrations when nothing changes
        "registerNameServerPeriod" => register_period: Duration = Duration::from_secs(30), millis(100..=60_000);
        /// Where every port listens
        "bindAddress" => bind_address: IpAddr = Ipv4Addr::UNSPECIFIED.into(), Ip;
        /// For clients. The VIP port, two below, serves the same
        "listenPort" => listen_port: u16 = 10911, Number(3..=65535);
        /// The [endpoint of gRPC clients](grpc.md#endpoints); 0 turns gRPC off
        /// Default: 8081
        // Read it through `grpc_port`.
        "grpcServerPort" => grpc_server_port: Option<u16> = None, Optional(Number(0..=65535));
        /// The IP address or host name that clients are given
        /// Default: `bindAddress`, or the machine's address
        // Read it through `client_host`.
        "brokerIP1" => broker_ip1: Option<Host> = None, Optional(HostOrIp);
        /// The one that other replicas are given
        /// Default: likewise
        // Read it through `replication_host`.
        "brokerIP2" => broker_ip2: Option<Host> = None, Optional(HostOrIp);
        /// Serves [`/healthz`, `/readyz` and `/metrics`](monitoring.md); 0 is off
        /// Not in Apache.
        "httpPort" => http_port: u16 = 0, Number(0..=65535);
        /// How many [series with a topic or group](monitoring.md#many-topics-and-groups) each metric has
        "metricsOtelCardinalityLimit" => max_series: usize = 1000, Number(1..=100_000);

        ["Roles"]
        /// Or `SLAVE`, or `SYNC_MASTER`, which waits for a slave as in Apache 4.9, whatever `inSyncReplicas` says
        "brokerRole" => role: BrokerRole = BrokerRole::AsyncMaster, ROLES;
        /// 0 for a master, above 0 for a slave
        "brokerId" => broker_id: u64 = 0, Number(0..=i32::MAX as u64);
        /// The replication port
        /// Default: `listenPort` + 1
        // Read it through `ha_port`.
        "haListenPort" => ha_listen_port: Option<u16> = None, Optional(Number(1..=65535));
        /// `host:port` of the master's replication port
        /// Default: from the nameserver
        "haMasterAddress" => ha_master_address: Option<String> = None, Optional(Endpoint { default_port: None });
        /// A file with [the cluster's secret](security.md#the-clusters-secret)
        /// Not in Apache.
        "haSecretFile" => ha_secret_file: Option<PathBuf> = None, Optional(Text);
        /// A new store stays out of routes until the operator [opens its set](operations.md#sets)
        /// Not in Apache.
        "startHidden" => start_hidden: bool = false, Flag;
        /// `namespace/name` of a Kubernetes Lease. Roles are then elected; `brokerRole` and `brokerId` are ignored
        /// Not in Apache.
        "electionLease" => election_lease: Option<LeaseName> = None, Optional(Lease);
        /// This replica's number in its set; needed with `electionLease`
        /// Not in Apache.
        "replicaId" => replica_id: Option<u32> = None, Optional(Number(0..=255));
        /// The Kubernetes node that this replica runs on
        /// Not in Apache.
        "nodeName" => node_name: Option<String> = None, Optional(Text);

        ["Store"]
        /// The whole store. Its format is not Apache's
        /// Default: `gantry/store` in the home directory
        "storePathRootDir" => store_dir: PathBuf = machine::default_store_dir(), Text;
        /// The size of a log file, which is the unit of deletion
        "mappedFileSizeCommitLog" => segment_size: u64 = 128 << 20, ByteCount(4 << 10..=2 << 30);
        /// With `SYNC_FLUSH`, a send is acknowledged only once it is on disk
        "flushDiskType" => flush_disk_type: FlushDiskType = FlushDiskType::Async, FLUSH_TYPES;
        /// Milliseconds between background syncs
        "flushIntervalCommitLog" => flush_interval: Duration = Duration::from_millis(100), millis(1..=DAY_MILLIS);
        /// Milliseconds that a send waits for the disk or a slave
        "syncFlushTimeout" => sync_flush_timeout: Duration = Duration::from_secs(5), millis(1..=DAY_MILLIS);
        /// Hours after its last write that a log file is deleted, consumed or not
        "fileReservedTime" => retention: Duration = Duration::from_hours(72), hours(0..=i32::MAX as u32);
        /// Above this size, consumed files go early; 0 is no limit
        /// Not in Apache.
        "maxLogSize" => max_log_size: u64 = 0, ByteCount(0..=i64::MAX as u64);
        /// Above this percentage of the volume, consumed files go early
        "diskMaxUsedSpaceRatio" => disk_max_used_percent: u8 = 75, Number(1..=100);
        /// Lets those two limits delete unconsumed files too. In Apache it is on by default
        "cleanFileForciblyEnable" => delete_unconsumed: bool = false, Flag;
        /// Sends are refused while less than this is free; 0 scales it to the volume
        /// Not in Apache.
        "diskReservedBytes" => disk_reserved_bytes: u64 = 0, ByteCount(0..=i64::MAX as u64);
        /// Milliseconds between looks for files to delete
        "cleanResourceInterval" => clean_interval: Duration = Duration::from_secs(10), millis(10..=DAY_MILLIS);

        ["Clients"]
        /// 4 allows reads, 2 writes, 6 both
        "brokerPermission" => permission: u8 = 6, Number(0..=15);
        /// The largest body or batch; at most 15 MiB
        "maxMessageSize" => max_message_size: usize = 4 * MIB, ByteCount(1..=MAX_PAYLOAD);
        /// A send creates its topic
        "autoCreateTopicEnable" => auto_create_topics: bool = true, Flag;
        /// The most queues that such a topic gets; clients ask for 4
        "defaultTopicQueueNums" => default_topic_queues: u32 = 8, Number(1..=1024);
        /// A consumer creates its group
        "autoCreateSubscriptionGroup" => auto_create_groups: bool = true, Flag;
        /// An empty pull is held for as long as the client asks
        "longPollingEnable" => long_polling: bool = true, Flag;
        /// Milliseconds that it is held otherwise
        "shortPollingTimeMills" => short_polling_time: Duration = Duration::from_secs(1), millis(0..=30_000);
        /// The most that a pull returns, unless one message is larger
        "maxTransferBytesOnMessageInMemory" => max_pull_bytes: usize = 256 * KIB, ByteCount(1..=MAX_PAYLOAD);
        /// The most messages that a pull returns
        "maxTransferCountOnMessageInMemory" => max_pull_messages: usize = 32, Number(1..=65536);
        /// `PULL` or [`POP`](pop.md), for consumers that ask the broker and whose group has no mode for the topic
        "defaultMessageRequestMode" => default_request_mode: RequestMode = RequestMode::Pull, REQUEST_MODES;
        /// How many other members' queues each of them also pops; with 0 or less, all
        "defaultPopShareQueueNum" => default_pop_share: i32 = -1, Number(-1..=i32::MAX);
        /// With this many popped messages of a group unacknowledged, a queue gives it no new ones
        "popInflightMessageThreshold" => max_in_flight: usize = 10_000, Number(1..=100_000);
        /// Milliseconds that each [renewal](grpc.md#push-consumers) keeps a gRPC push consumer's message invisible
        "defaultInvisibleTimeMills" => renewed_invisible_time: Duration = Duration::from_secs(60), millis(1000..=3_600_000);
        /// Milliseconds that a consumer stays in its group without a heartbeat
        "channelExpiredTimeout" => member_timeout: Duration = Duration::from_secs(120), millis(100..=DAY_MILLIS);
        /// Seconds before an idle connection is closed
        "serverChannelMaxIdleTimeSeconds" => idle_timeout: Duration = Duration::from_secs(120), seconds(1..=86_400);
        /// Pulls go to the group's `brokerId`, or to its `whichBrokerWhenConsumeSlowly` (1) while it is slow
        "slaveReadEnable" => slave_reads: bool = false, Flag;
        /// A consumer is slow when it is behind by this percentage of the memory, or of the container's limit
        "accessMessageInMemoryMaxRatio" => hot_memory_percent: u8 = 40, Number(0..=100);
        /// Sets `consumeEnable=false` on a group that is too far behind
        "disableConsumeIfConsumerReadSlowly" => disable_slow_consumers: bool = false, Flag;
        /// How far that is, in bytes of the log
        "consumerFallbehindThreshold" => fall_behind_limit: u64 = 16 << 30, ByteCount(1..=i64::MAX as u64);
        /// The most connections; 0 chooses [by the memory](limits.md#a-brokers-memory)
        /// Not in Apache.
        "maxConnections" => max_connections: usize = 0, Number(0..=1_000_000);
        /// The most pulls and pops that wait for messages; 0 likewise
        /// Not in Apache.
        "maxHeldPulls" => max_held_pulls: usize = 0, Number(0..=10_000_000);
        /// The most memory for requests and answers that wait; 0 likewise
        /// Not in Apache.
        "maxBufferedBytes" => max_buffered_bytes: usize = 0, ByteCount(0..=1 << 40);
        /// Threads that serve connections; 0 is automatic
        /// Not in Apache.
        "workerThreads" => worker_threads: usize = 0, Number(0..=1024);

        ["Messages"]
        /// The delay levels. A change leaves waiting messages as they are
        // Never empty.
        "messageDelayLevel" => delay_levels: Vec<Duration> = DelayLevels::apache(), DelayLevels;
        /// The longest timer
        "timerMaxDelaySec" => timer_max_delay: Duration = Duration::from_hours(72), seconds(1..=i32::MAX as u32);
        /// Timers can be recalled. In Apache it is off by default
        "recallMessageEnable" => allow_recall: bool = true, Flag;
        /// Refuses half messages
        "rejectTransactionMessage" => reject_transactions: bool = false, Flag;
        /// Milliseconds before an open transaction is first checked
        "transactionTimeOut" => transaction_timeout: Duration = Duration::from_secs(6), millis(0..=DAY_MILLIS);
        /// Milliseconds between its checks
        "transactionCheckInterval" => transaction_check_interval: Duration = Duration::from_secs(30), millis(20..=DAY_MILLIS);
        /// Checks before it is given up
        "transactionCheckMax" => transaction_check_max: u32 = 15, Number(1..=i32::MAX as u32);
        /// Allows SQL filters. In Apache it is off by default
        "enablePropertyFilter" => allow_sql: bool = true, Flag;
        /// Tries SQL filters as messages are stored
        "enableCalcFilterBitMap" => filter_bitmaps: bool = false, Flag;
        /// Keeps the key index
        "messageIndexEnable" => index_keys: bool = true, Flag;
        /// The most results for a unique id
        "defaultQueryMaxNum" => unique_query_results: usize = 32, Number(1..=64);
        /// Replies are also stored
        "storeReplyMessageEnable" => store_replies: bool = true, Flag;
        /// Clients that trace do so for this broker's messages
        "traceOn" => trace_on: bool = true, Flag;
        /// This broker has the trace topic
        "traceTopicEnable" => serve_trace_topic: bool = false, Flag;
        /// Its name
        "msgTraceTopicName" => trace_topic: String = "RMQ_SYS_TRACE_TOPIC".to_owned(), Name;
        /// The region in traces
        "regionId" => region: String = "DefaultRegion".to_owned(), Name;

        ["TLS"]
        /// `permissive` serves TLS and plain clients on one port. `enforcing` answers a plain client with code 16 and
        /// closes
        "tls.server.mode" => tls_mode: TlsMode = TlsMode::Disabled, TLS_MODES;
        /// The certificate and its chain, in PEM
        "tls.server.certPath" => tls_certificate_file: Option<PathBuf> = None, Optional(Text);
        /// Its key, in PEM and without a password
        "tls.server.keyPath" => tls_key_file: Option<PathBuf> = None, Optional(Text);
        /// `require` wants a client certificate. `optional` refuses only a bad one
        "tls.server.need.client.auth" => tls_client_auth: ClientAuth = ClientAuth::None, CLIENT_AUTHS;
        /// The authorities for client certificates
        "tls.server.trustCertPath" => tls_client_ca_file: Option<PathBuf> = None, Optional(Text);
        /// Milliseconds between looks at these files and at `haSecretFile`
        /// Not in Apache.
        "tlsReloadInterval" => tls_reload_period: Duration = Duration::from_secs(1), millis(1..=3_600_000);

        ["ACL"]
        /// Checks signatures and rights. It needs `haSecretFile`, since the replication port would otherwise hand out
        /// the whole log
        // Read these three through `checks_signatures` and `checks_only_signatures`.
        "aclEnable" => acl: bool = false, Flag;
        /// Alone it checks signatures, and lets every user do anything
        "authenticationEnabled" => authentication: bool = false, Flag;
        /// With `authenticationEnabled`, the same as `aclEnable`. Alone it is an error
        "authorizationEnabled" => authorization: bool = false, Flag;
        /// A super user, which a master creates if there is no user of that name. Change its password with
        /// `updateUser`. Config dumps mask it
        "initAuthenticationUser" => first_user: Option<User> = None, Optional(FirstUser);
        /// The path of a [`plain_acl.yml`](acl.md#plain_aclyml)
        /// Not in Apache.
        "aclFile" => acl_file: Option<PathBuf> = None, Optional(Text);
    }
}

impl BrokerConfig {
    /// Reads what a process is given: the file of `-c`, the address of `-n`, and its environment.
    pub fn load(file: Option<&Path>, nameservers: Option<&str>) -> Result<Loaded<Self>, ConfigError> {
        let add_file = |source: &mut Source| file.map_or(Ok(()), |file| source.add_file(file));
        Self::load_with(add_file, nameservers, |name| std::env::var(name).ok())
    }

    /// The same for a file that has been read.
    pub(crate) fn load_content(
        file: &Path,
        content: &[u8],
        nameservers: Option<&str>,
    ) -> Result<Loaded<Self>, ConfigError> {
        let add_file = |source: &mut Source| source.add_bytes(&file.to_string_lossy(), content);
        Self::load_with(add_file, nameservers, |name| std::env::var(name).ok())
    }

    fn load_with(
        add_file: impl FnOnce(&mut Source) -> Result<(), ConfigError>,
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
        add_file(&mut source)?;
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
