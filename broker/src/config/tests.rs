use std::collections::HashSet;

use gantry_daemon::config::Keys;

use super::*;

fn load_in(text: &str, flag: Option<&str>, variables: &[(&str, &str)]) -> Result<Loaded<BrokerConfig>, ConfigError> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    let environment = |name: &str| variables.iter().find(|(known, _)| *known == name).map(|&(_, value)| value.into());
    BrokerConfig::load_with(|source| source.add_file(file.path()), flag, environment)
}

fn load(text: &str) -> Result<Loaded<BrokerConfig>, ConfigError> {
    load_in(text, None, &[])
}

#[test]
fn a_typical_apache_slave_file_loads_with_a_warning_for_each_key_without_effect() {
    let text = "brokerName = broker-a\nbrokerId = 1\ndeleteWhen = 04\nfileReservedTime = 48\nbrokerRole = SLAVE\n\
                flushDiskType = SYNC_FLUSH\nnamesrvAddr=a:1;b:2\nsendMessageThreadPoolNums=128\ninSyncReplicas=2";
    let Loaded { config, warnings } = load(text).unwrap();
    assert_eq!((config.role, config.broker_id), (BrokerRole::Slave, 1));
    assert_eq!((config.flush_disk_type, config.retention), (FlushDiskType::Sync, Duration::from_hours(48)));
    assert_eq!(warnings.len(), 3, "{warnings:?}");
    assert!(warnings[1].contains(":8: sendMessageThreadPoolNums is ignored: it only tunes"), "{warnings:?}");
    assert!(warnings[2].contains("SYNC_MASTER"), "{warnings:?}");
}

#[test]
fn the_printed_config_reads_back_the_same_without_a_warning() {
    let elected = "electionLease=ns/set-0\nreplicaId=1\nbrokerIP1=mq.example\nbrokerIP2=::1\nnamesrvAddr=[::1]:1;a";
    for text in ["", elected] {
        let config = load(text).unwrap().config;
        let again = load(&config.to_properties()).unwrap();
        assert_eq!((again.config, again.warnings), (config, Vec::new()));
    }
}

#[test]
fn the_flag_beats_the_file_which_beats_the_environment() {
    let nameservers = |text, flag| load_in(text, flag, &[("NAMESRV_ADDR", "env:1")]).unwrap().config.nameservers;
    assert_eq!(nameservers("", None), ["env:1"]);
    assert_eq!(nameservers("namesrvAddr=file:1", None), ["file:1"]);
    assert_eq!(nameservers("namesrvAddr=file:1", Some("flag:1")), ["flag:1"]);
}

#[test]
fn the_pods_address_and_node_come_from_the_environment() {
    let pod = [("GANTRY_POD_IP", "10.1.2.3"), ("GANTRY_NODE_NAME", "node-2")];
    let config = load_in("brokerIP1=10.96.0.7\nbrokerIP2=10.0.0.1", None, &pod).unwrap().config;
    assert_eq!(config.client_address(), "10.96.0.7:10911");
    assert_eq!(config.replication_address(), "10.1.2.3:10912");
    assert_eq!(config.node_name.as_deref(), Some("node-2"));
    let error = load_in("", None, &[("GANTRY_POD_IP", "10.1")]).unwrap_err().to_string();
    assert!(error.starts_with("GANTRY_POD_IP: brokerIP2: bad value"), "{error}");
}

#[test]
fn a_broker_bound_to_one_address_advertises_it() {
    let config = load("bindAddress=127.0.0.2\nlistenPort=2000").unwrap().config;
    assert_eq!([config.client_address(), config.replication_address()], ["127.0.0.2:2000", "127.0.0.2:2001"]);
}

#[test]
fn nameserver_addresses_are_taken_in_every_form_that_a_client_takes() {
    let config = load("namesrvAddr=10.0.0.1:9876; http://ns.svc:9877,ns2;[::1]:1;::2:3;[::3];").unwrap().config;
    assert_eq!(config.nameservers, ["10.0.0.1:9876", "ns.svc:9877", "ns2:9876", "[::1]:1", "[::2]:3", "[::3]:9876"]);
}

#[test]
fn a_bad_or_unsafe_setting_is_refused_with_its_line_key_and_cure() {
    let cases = [
        ("brokerRole=SLAVE", "brokerId above 0"),
        ("brokerRole=SLAVE\nbrokerId=1", "namesrvAddr or haMasterAddress"),
        ("brokerRole=MASTER", "ASYNC_MASTER, SYNC_MASTER, SLAVE"),
        ("brokerId=1", "brokerRole=SLAVE"),
        ("brokerName=\"broker-a\"", "without quotes"),
        ("brokerName=broker a", "a-z"),
        ("brokerIP1=0.0.0.0", "bindAddress"),
        ("brokerIP1=10.0.0.256", "IP address or host name"),
        ("brokerIP1=10.0.0.1:10911", "without a port"),
        ("namesrvAddr=a:9876 b:9876", "with ; between"),
        ("haMasterAddress=10.0.0.1", "host:port"),
        ("haListenPort=10909", "VIP port"),
        ("httpPort=10912", "already haListenPort"),
        ("listenPort=2", "from 3 to 65535"),
        ("mappedFileSizeCommitLog=100", "4096"),
        ("maxLogSize=1MiB", "mappedFileSizeCommitLog"),
        ("storePathRootDir=C:\\rocketmq", "backslash"),
        ("electionLease=ns/set", "replicaId"),
        ("electionLease=ns/../secrets", "namespace/name"),
        ("tls.server.mode=enforcing", "tls.server.certPath"),
        ("tls.server.need.client.auth=require", "tls.server.mode"),
        ("enableDLegerCommitLog=true", "electionLease"),
        ("enableControllerMode=TRUE", "electionLease"),
    ];
    for (text, cure) in cases {
        let error = load(text).unwrap_err().to_string();
        let key = text.split('=').next().unwrap();
        assert!(error.contains(&format!(":1: {key}: ")) && error.contains(cure), "{text}: {error}");
    }
}

#[test]
fn no_key_is_listed_twice() {
    let mut seen = HashSet::new();
    for key in BrokerConfig::NAMES.iter().copied().chain(BrokerConfig::FOREIGN.iter().flat_map(Foreign::keys)) {
        assert!(seen.insert(key), "{key}");
    }
}

#[test]
fn acl_is_turned_on_by_either_generations_keys_and_never_by_halves() {
    let checks = |keys: &str| {
        let config = load(&format!("haSecretFile=/secret\n{keys}")).unwrap().config;
        (config.checks_signatures(), config.checks_only_signatures())
    };
    assert_eq!([checks(""), checks("authenticationEnabled=true")], [(false, false), (true, true)]);
    assert_eq!(
        [checks("aclEnable=true"), checks("authenticationEnabled=true\nauthorizationEnabled=true")],
        [(true, false); 2]
    );
    for (keys, cause) in [
        ("aclEnable=true", "haSecretFile"),
        ("authorizationEnabled=true", "claim to be any user"),
        ("aclFile=/plain_acl.yml", "without aclEnable"),
    ] {
        let error = load(keys).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn the_first_users_password_is_never_printed_or_quoted() {
    let with = |value: &str| load(&format!("initAuthenticationUser = {value}"));
    let config = with(r#"{"username":"root", "password":"hunter2"}"#).unwrap().config;
    assert_eq!(config.first_user.as_ref().unwrap().password.reveal(), "hunter2");
    let printed = config.to_properties();
    assert!(printed.contains(r#""username":"root""#) && !format!("{printed}{config:?}").contains("hunter2"));
    assert!(load(&printed).unwrap_err().to_string().contains("mask"));
    for value in [r#"{"username":"root","password":["hunter2"]}"#, r#"{"password":"hunter2"}"#, "'root:hunter2'"] {
        let error = with(value).unwrap_err().to_string();
        assert!(error.contains(":1: initAuthenticationUser: bad value: ") && !error.contains("hunter2"), "{error}");
    }
}
