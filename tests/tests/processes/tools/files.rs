//! `config/*.json`, carried from one maker's broker to an empty store of the other's.

use std::fs;
use std::path::Path;

use gantry_protocol::body::{SubscriptionGroupConfig, TopicConfig};
use gantry_protocol::code::request;
use gantry_protocol::{Command, Perm, fastjson};
use gantry_tests::{Admin, Cluster, Maker, Message, Sdk, Server, Subscription, bodies, until};
use serde_json::{Value, json};

use super::members::{offset_table_with, wait_for_offsets};

const FILES: [&str; 5] = ["topics", "subscriptionGroup", "consumerOffset", "consumerFilter", "delayOffset"];
const SETTINGS: &str = "enablePropertyFilter=true enableCalcFilterBitMap=true";
const LARGE: &str = "amount > 100";
const UPDATE_AND_GET_GROUP_FORBIDDEN: i32 = 353;

async fn start(maker: Maker, config: Option<&Path>) -> Cluster {
    let nameserver = Server::nameserver("").await;
    let broker = Server::new_broker(maker, &nameserver.address(), SETTINGS);
    if let Some(from) = config {
        let to = broker.store_dir().join("config");
        fs::create_dir_all(&to).unwrap();
        for file in FILES.map(|name| format!("{name}.json")) {
            fs::copy(from.join(&file), to.join(&file)).unwrap_or_else(|error| panic!("{file}: {error}"));
        }
    }
    Cluster { broker: broker.started().await, nameserver }
}

fn read(broker: &Server, name: &str) -> Option<Value> {
    let bytes = fs::read(broker.store_dir().join(format!("config/{name}.json"))).ok()?;
    fastjson::from_slice(&bytes).ok()
}

/// What the tests have made, as the broker serves it.
async fn served(broker: &Admin) -> Value {
    let offsets = offset_table_with(broker, "orders@audit").await;
    let (topics, groups) = (broker.topics().await.topic_config_table, broker.groups().await);
    // Each maker fills in its own defaults for the settings that only Apache has.
    let group = |name| SubscriptionGroupConfig { other: [].into(), ..groups.subscription_group_table[name].clone() };
    json!({
        "topics": (["orders", "archive", "%RETRY%billing"].map(|name| &topics[name])),
        "groups": (["billing", "audit"].map(group)),
        "forbidden": groups.forbidden_table,
        "offsets": (["orders@billing", "orders@audit"].map(|key| &offsets[key])),
    })
}

fn holds_the_filter(broker: &Server) -> bool {
    read(broker, "consumerFilter").is_some_and(|file| {
        let filter = &file["filterDataByTopic"]["orders"]["groupFilterData"]["billing"];
        filter["expression"] == LARGE && filter["expressionType"] == "SQL92"
    })
}

/// Uses a broker and stops it. Returns what it served last.
async fn use_and_stop(cluster: &mut Cluster) -> Value {
    let admin = cluster.broker.admin();
    cluster.create_topic("orders", 1).await;
    let archive = TopicConfig { perm: Perm::READ, order: true, read_queue_nums: 5, ..TopicConfig::new("archive", 3) };
    admin.call_ok(Admin::topic_request(&archive).with_field("attributes", "+message.type=FIFO")).await;
    let audit = SubscriptionGroupConfig { retry_max_times: 3, ..SubscriptionGroupConfig::new("audit") };
    let create = Command::request(request::UPDATE_AND_CREATE_SUBSCRIPTIONGROUP);
    admin.call_ok(create.with_body(fastjson::to_vec(&audit))).await;
    let forbid = Command::request(UPDATE_AND_GET_GROUP_FORBIDDEN).with_field("group", "audit");
    admin.call_ok(forbid.with_field("topic", "archive").with_field("readable", false)).await;

    let mut client = cluster.driver(Sdk::Go).await;
    client.subscribe(&Subscription::new("billing", "orders").sql(LARGE)).await;
    let delayed = Message::with("large", "amount", 500).with_property("DELAY", "1");
    client.send("orders", [Message::with("small", "amount", 5), delayed]).await;
    assert_eq!(bodies(&client.receive(1).await), ["large"]);
    wait_for_offsets(&admin, "billing", "orders", &[2]).await;
    until("the files of a running broker", async || {
        let has =
            |name, path, value| read(&cluster.broker, name).is_some_and(|file| file.pointer(path) == Some(&value));
        has("topics", "/topicConfigTable/archive/readQueueNums", json!(5))
            && has("subscriptionGroup", "/forbiddenTable/audit/archive", json!(4))
            && has("consumerOffset", "/offsetTable/orders@billing/0", json!(2))
            && has("delayOffset", "/offsetTable/1", json!(1))
            && holds_the_filter(&cluster.broker)
    })
    .await;
    drop(client);

    // The stop comes before the next round of writing would.
    admin.commit_offset("audit", "orders", 0, 1).await;
    let last = served(&admin).await;
    cluster.broker.stop().await;
    last
}

async fn carry_over(from: Maker, to: Maker) -> Cluster {
    let mut old = start(from, None).await;
    let expected = use_and_stop(&mut old).await;
    let new = start(to, Some(&old.broker.store_dir().join("config"))).await;
    assert_eq!(served(&new.broker.admin()).await, expected);
    until("a route", async || new.nameserver.admin().route("archive").await.is_some()).await;
    new
}

#[tokio::test]
async fn our_files_load_in_apaches_broker() {
    let mut apache = carry_over(Maker::under_test(), Maker::Apache).await;
    apache.broker.stop().await;
    // Apache starts without a file that it cannot read, and only its log tells.
    let logs = apache.broker.store_dir().with_file_name("logs").join("rocketmqlogs");
    let log = fs::read_to_string(logs.join("broker.log")).unwrap();
    for name in FILES {
        assert!(log.contains(&format!("/{name}.json OK")), "Apache did not load {name}.json");
    }
    // It has written the file anew, without any filter whose bloom data it did not accept.
    assert!(holds_the_filter(&apache.broker), "{:?}", read(&apache.broker, "consumerFilter"));
}

#[tokio::test]
async fn apaches_files_load_in_an_empty_store_of_ours() {
    let cluster = carry_over(Maker::Apache, Maker::under_test()).await;
    // Apache would number new messages from 0, below the offset that the group has brought along.
    if !cluster.is_apache() {
        let mut client = cluster.driver(Sdk::Go).await;
        client.send("orders", [Message::with("small", "amount", 5), Message::with("new", "amount", 500)]).await;
        client.subscribe(&Subscription::new("billing", "orders").sql(LARGE)).await;
        assert_eq!(bodies(&client.receive(1).await), ["new"]);
    }
}
