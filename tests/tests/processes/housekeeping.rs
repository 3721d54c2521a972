//! Slow consumers, reads from slaves, lag in the runtime info, and the address server.

use std::sync::{Arc, Mutex};

use gantry_protocol::Command;
use gantry_protocol::body::KvTable;
use gantry_protocol::code::{request, response};
use gantry_tests::{Admin, Cluster, Driver, Sdk, Server, Subscription, bodies, numbered, until};
use tokio::net::TcpListener;

use crate::replication_elected::Set;
use gantry_tests::fake_api::FakeApi;

async fn fact(broker: &Server, key: &str) -> u64 {
    let facts: KvTable = broker.admin().fetch(Command::request(request::GET_BROKER_RUNTIME_INFO)).await;
    facts.table[key].parse().unwrap()
}

#[tokio::test]
async fn a_group_that_falls_too_far_behind_is_disabled_and_the_others_go_on() {
    let cluster = Cluster::start("disableConsumeIfConsumerReadSlowly=true consumerFallbehindThreshold=100000").await;
    cluster.create_topic("orders", 1).await;
    let admin = cluster.broker.admin();
    for _ in 0..100 {
        admin.call_ok(Admin::send_request("orders", 0, vec![b'x'; 4000])).await;
    }
    let pull = async |group, offset| {
        admin.call(Admin::pull_request("orders", 0, offset).with_field("consumerGroup", group)).await.code
    };
    assert_eq!([pull("keen", 90).await, pull("slow", 0).await], [response::SUCCESS; 2]);
    until("the slow group to be disabled", async || pull("slow", 90).await == response::NO_PERMISSION).await;
    assert_eq!(pull("keen", 95).await, response::SUCCESS);
    assert!(!admin.groups().await.subscription_group_table["slow"].consume_enable);
}

with_every_client!(a_consumer_that_is_behind_reads_from_the_slave_if_that_is_allowed);

async fn a_consumer_that_is_behind_reads_from_the_slave_if_that_is_allowed(sdk: Sdk) {
    let set = Set::start_with(FakeApi::start(2).await, "slaveReadEnable=true accessMessageInMemoryMaxRatio=0").await;
    let slave = &set.replicas[1 - set.whole().await];
    until("a route to the slave", async || {
        set.nameserver.admin().route("orders").await.is_some_and(|route| route.broker_datas[0].broker_addrs.len() == 2)
    })
    .await;
    let mut client = Driver::start(sdk, &set.nameserver.address()).await;
    client.subscribe(&Subscription::new("billing", "orders")).await;
    assert_eq!(bodies(&client.receive(100).await), numbered("m", 0..100));
    let served = Command::request(request::VIEW_BROKER_STATS_DATA).with_field("statsName", "GROUP_GET_NUMS");
    let served: serde_json::Value = slave.admin().fetch(served.with_field("statsKey", "orders@billing")).await;
    assert_eq!(served["statsDay"]["sum"], 100 - 32, "all but the first pull");
    let master = set.replicas[set.whole().await].admin();
    until("its offset to reach the master", async || master.consumer_offset("billing", "orders", 0).await == Some(100))
        .await;
}

#[tokio::test]
async fn sends_that_wait_for_a_slave_show_as_backlog_and_as_its_lag() {
    let cluster = Cluster::start("brokerRole=SYNC_MASTER syncFlushTimeout=60000").await;
    let mut slave = Server::broker(&cluster.nameserver.address(), "brokerRole=SLAVE brokerId=1").await;
    cluster.create_topic("orders", 1).await;
    let master = &cluster.broker;
    until("the slave", async || master.admin().send("orders", 0, "probe").await.code == response::SUCCESS).await;
    assert_eq!(fact(master, "sendThreadPoolQueueSize").await, 0);
    slave.freeze();
    let watch = async {
        until("the backlog", async || fact(master, "sendThreadPoolQueueSize").await == 1).await;
        assert!(fact(master, "slaveLagBytes.1").await > 4000);
        slave.thaw();
    };
    let admin = master.admin();
    tokio::join!(admin.call_ok(Admin::send_request("orders", 0, vec![0; 4000])), watch);
    assert_eq!(fact(master, "sendThreadPoolQueueSize").await, 0);
}

#[tokio::test]
async fn a_broker_follows_its_address_server_and_outlasts_a_bad_answer() {
    let (first, second) = tokio::join!(Server::nameserver(""), Server::nameserver(""));
    let list = Arc::new(Mutex::new(format!("{}\r\n", first.address())));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (url, served) = (format!("http://{}/rocketmq/nsaddr", listener.local_addr().unwrap()), list.clone());
    let answer = axum::routing::get(async move || served.lock().unwrap().clone());
    tokio::spawn(axum::serve(listener, axum::Router::new().route("/rocketmq/nsaddr", answer)).into_future());

    let broker = Server::broker("", &format!("namesrvAddressServer={url} fetchNamesrvAddrInterval=100")).await;
    *list.lock().unwrap() = "<html>Service Unavailable</html>".to_owned();
    until("a complaint", async || broker.log().contains("cannot get the nameservers from the address server")).await;
    broker.admin().create_topic("orders", 1).await;
    until("the first to know", async || first.admin().route("orders").await.is_some()).await;
    *list.lock().unwrap() = format!("{};{}", first.address(), second.address());
    until("the second to know", async || second.admin().route("orders").await.is_some()).await;
}
