//! The commands that configure a running broker and tidy its store.

use std::fs::File;
use std::time::{Duration, SystemTime};

use gantry_protocol::Perm;
use gantry_protocol::code::response;
use gantry_tests::{Admin, Cluster, until};

use super::console::Console;
use crate::recovery::files_in;

pub const COMMANDS: &str =
    "getBrokerConfig updateBrokerConfig haStatus cleanExpiredCQ cleanUnusedTopic deleteExpiredCommitLog";

#[tokio::test]
async fn a_running_broker_is_reconfigured_and_tidied() {
    let mut cluster = Cluster::start("mappedFileSizeCommitLog=8192 fileReservedTime=72").await;
    cluster.create_topic("orders", 1).await;
    let mut console = Console::of(&cluster);
    console.check("getBrokerConfig -c $cluster", &["brokerName = broker-a", "fileReservedTime = 72"]).await;
    change_what_is_accepted(&mut console, &cluster).await;
    change_what_is_created(&mut console, &cluster).await;
    for (key, value) in [("slaveReadEnable", "true"), ("transactionCheckMax", "7"), ("transactionTimeOut", "9000")] {
        set(&mut console, key, value).await;
    }
    expire_messages(&mut console, &cluster).await;
    console.check("haStatus -b $broker", &["#MasterAddr $broker", "#SlaveNum 0"]).await;

    // Apache takes any key, and rewrites its config file.
    if !cluster.is_apache() {
        refuse_what_cannot_change(&mut console).await;
        cluster.broker.restart().await;
        console.check("getBrokerConfig -b $broker", &["fileReservedTime = 48", "transactionCheckMax = 7"]).await;
    }
    console.assert_has_run(COMMANDS);
}

async fn set(console: &mut Console, key: &str, value: &str) {
    let update = format!("updateBrokerConfig -b $broker -k {key} -v {value}");
    console.check(&update, &["update broker config success, $broker"]).await;
    console.check("getBrokerConfig -b $broker", &[&format!("{key} = {value}")]).await;
}

async fn change_what_is_accepted(console: &mut Console, cluster: &Cluster) {
    let admin = cluster.broker.admin();
    let sent = admin.call_ok(Admin::send_request("orders", 0, "x".repeat(3000))).await;
    assert_eq!(sent.fields.get("TRACE_ON"), Some("true"));
    set(console, "traceOn", "false").await;
    set(console, "maxMessageSize", "2048").await;
    assert_eq!(admin.send("orders", 0, "x".repeat(3000)).await.code, response::MESSAGE_ILLEGAL);
    assert_eq!(admin.call_ok(Admin::send_request("orders", 0, "small")).await.fields.get("TRACE_ON"), Some("false"));

    let sql_pull = || Admin::filtered_pull_request("orders", 0, 0, "a IS NULL").with_field("expressionType", "SQL92");
    set(console, "enablePropertyFilter", "false").await;
    assert_eq!(admin.call(sql_pull()).await.code, response::SYSTEM_ERROR);
    set(console, "enablePropertyFilter", "true").await;
    admin.call_ok(sql_pull()).await;

    let routed_as = async |perm: Perm| {
        let routed = async || cluster.nameserver.admin().route("orders").await.unwrap().queue_datas[0].perm;
        until(&format!("the route to say {perm:?}"), async || routed().await == perm).await;
    };
    set(console, "brokerPermission", "2").await;
    assert_eq!(admin.call(Admin::pull_request("orders", 0, 0)).await.code, response::NO_PERMISSION);
    routed_as(Perm::WRITE).await;
    set(console, "brokerPermission", "6").await;
    admin.call_ok(Admin::pull_request("orders", 0, 0)).await;
    routed_as(Perm::READ_WRITE).await;
}

async fn change_what_is_created(console: &mut Console, cluster: &Cluster) {
    let admin = cluster.broker.admin();
    let pull_as = |group| Admin::pull_request("orders", 0, 0).with_field("consumerGroup", group);
    set(console, "autoCreateTopicEnable", "false").await;
    set(console, "autoCreateSubscriptionGroup", "false").await;
    assert_eq!(admin.send("unplanned", 0, "first").await.code, response::TOPIC_NOT_EXIST);
    assert_eq!(admin.call(pull_as("strangers")).await.code, response::SUBSCRIPTION_GROUP_NOT_EXIST);

    set(console, "autoCreateSubscriptionGroup", "true").await;
    admin.call_ok(pull_as("strangers")).await;
    // Apache has taken the right to inherit from its default topic, until it restarts.
    if !cluster.is_apache() {
        set(console, "autoCreateTopicEnable", "true").await;
        admin.call_ok(Admin::send_request("unplanned", 0, "second")).await;
    }
}

async fn expire_messages(console: &mut Console, cluster: &Cluster) {
    let admin = cluster.broker.admin();
    for _ in 0..20 {
        admin.call_ok(Admin::send_request("orders", 0, "x".repeat(1000))).await;
    }
    until("the last message", async || admin.max_offset("orders", 0).await == 22).await;
    let oldest = files_in(&cluster.broker.store_dir().join("commitlog")).remove(0);
    File::open(&oldest).unwrap().set_modified(SystemTime::now() - Duration::from_hours(50)).unwrap();
    assert_eq!(admin.min_offset("orders", 0).await, 0);

    set(console, "fileReservedTime", "48").await;
    console.check("deleteExpiredCommitLog -b $broker", &["success"]).await;
    until("the oldest messages to go", async || admin.min_offset("orders", 0).await > 0).await;
    let kept = admin.read_queue("orders", 0).await;
    console.check("cleanExpiredCQ -b $broker", &["success"]).await;
    console.check("cleanUnusedTopic -c $cluster", &["success"]).await;
    assert!(kept.len() > 10 && admin.read_queue("orders", 0).await == kept, "{} messages were kept", kept.len());
}

async fn refuse_what_cannot_change(console: &mut Console) {
    let before = console.run("getBrokerConfig -b $broker").await;
    for (key, value) in [
        ("listenPort", "1"),
        ("storePathRootDir", "elsewhere"),
        ("brokerName", "broker-b"),
        ("noSuchKey", "1"),
        ("maxMessageSize", "large"),
    ] {
        let update = format!("updateBrokerConfig -b $broker -k {key} -v {value}");
        console.check_refused(&update, &format!("*DESC: *{key}*")).await;
    }
    assert_eq!(console.run("getBrokerConfig -b $broker").await, before);
}
