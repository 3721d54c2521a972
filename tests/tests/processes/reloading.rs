//! Edits that a running broker takes.

use gantry_protocol::body::SubscriptionGroupConfig;
use gantry_protocol::code::{request, response};
use gantry_protocol::{Command, fastjson};
use gantry_tests::{Cluster, Message, Sdk, Subscription, until};

use crate::replication::wait_for_log;

#[tokio::test]
async fn an_edit_of_a_live_key_takes_effect_a_bad_one_is_ignored_and_a_removed_key_returns_to_its_default() {
    let mut cluster = Cluster::start("").await;
    cluster.create_topic("orders", 1).await;
    let admin = cluster.broker.admin();
    let large_sends_get = async |code| {
        until("the limit", async || admin.send("orders", 0, "x".repeat(200)).await.code == code).await;
    };
    cluster.broker.configure("maxMessageSize=100 flushDiskType=SYNC_FLUSH");
    cluster.broker.write_config();
    large_sends_get(response::MESSAGE_ILLEGAL).await;
    wait_for_log(&cluster.broker, r#"wait for a restart keys=["flushDiskType"]"#).await;

    cluster.broker.set("maxMessageSize", "plenty");
    cluster.broker.write_config();
    wait_for_log(&cluster.broker, "the edited config is ignored").await;
    assert_eq!(admin.send("orders", 0, "x".repeat(200)).await.code, response::MESSAGE_ILLEGAL);

    cluster.broker.unset("maxMessageSize");
    cluster.broker.write_config();
    large_sends_get(response::SUCCESS).await;
}

#[tokio::test]
async fn a_groups_own_delays_and_limit_apply_to_a_consumer_that_has_set_none() {
    let cluster = Cluster::start("messageDelayLevel=1h").await;
    for topic in ["orders", "%RETRY%billing"] {
        cluster.create_topic(topic, 1).await;
    }
    let mut group = SubscriptionGroupConfig { retry_max_times: 2, ..SubscriptionGroupConfig::new("billing") };
    group.set_retry_delays_ms(&[200, 1500]);
    let (admin, mut client) = (cluster.broker.admin(), cluster.driver(Sdk::Java5).await);
    admin
        .call_ok(Command::request(request::UPDATE_AND_CREATE_SUBSCRIPTIONGROUP).with_body(fastjson::to_vec(&group)))
        .await;
    client.send("orders", [Message::from("hopeless").failing(99)]).await;
    client.subscribe(&Subscription::new("billing", "orders")).await;
    let attempts = client.receive(3).await;
    assert!(attempts[2].arrival_time - attempts[1].arrival_time >= 1500, "{attempts:?}");
    until("a dead letter", async || admin.max_offset("%DLQ%billing", 0).await == 1).await;
}
