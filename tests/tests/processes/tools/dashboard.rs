//! The admin library's calls that no `mqadmin` command makes, most of which the dashboard does.

use gantry_protocol::Command;
use gantry_protocol::code::{request, response};
use gantry_tests::{
    Admin, BROKER, Cluster, Driver, Message, Received, Sdk, Subscription, Verdict, bodies, now_ms, numbered,
};
use serde_json::{Value, json};

use super::console::{Console, PREVIOUS};
use super::members::{leave_group_at, moment, wait_for_offsets};
use crate::scenes::{PROMPT_ENDS, transactor};
use crate::transactions::GIVEN_UP;

#[tokio::test]
async fn the_dashboard_edits_inspects_tracks_forbids_and_resumes() {
    let few_checks = "transactionTimeOut=500 transactionCheckInterval=500 transactionCheckMax=2";
    let cluster = Cluster::start(&format!("{PROMPT_ENDS} {few_checks}")).await;
    let (mut console, mut client) = (Console::of(&cluster), transactor(&cluster, Sdk::Java5).await);
    edit(&mut console, &cluster).await;
    for body in ["first", "second", "third"] {
        client.send("orders", [Message { keys: "shop".into(), ..Message::tagged(body, "paid") }]).await;
        moment().await;
    }
    client.subscribe(&Subscription::new("billing", "orders").filter("paid")).await;
    let mut messages = client.receive(3).await;
    messages.sort_by_key(|message| message.offset);
    leave_group_at(&cluster.nameserver, &cluster.broker, "gone", "orders", &[1]).await;
    wait_for_offsets(&cluster.broker.admin(), "billing", "orders", &[3]).await;

    inspect(&mut console, &cluster, &messages).await;
    move_offsets(&mut console, &cluster.broker.admin(), &messages).await;
    forbid(&mut console, &cluster).await;
    resume(&mut console, &cluster, &mut client).await;
}

#[tokio::test]
async fn a_group_is_listed_as_soon_as_its_first_offset_is_answered() {
    let cluster = Cluster::start("").await;
    cluster.create_topic("orders", 1).await;
    let admin = cluster.broker.admin();
    // Offsets are written in batches, so most of these are asked for before the log has them.
    for group in numbered("group", 0..10) {
        admin.commit_offset(&group, "orders", 0, 0).await;
        let by_topic = Command::request(request::QUERY_TOPIC_CONSUME_BY_WHO).with_field("topic", "orders");
        assert_eq!(sorted(&admin.fetch::<Value>(by_topic).await["groupList"]).last(), Some(&group.as_str()));
        let by_group = Command::request(request::QUERY_TOPICS_BY_CONSUMER).with_field("group", &group);
        assert_eq!(admin.fetch::<Value>(by_group).await["topicList"], json!(["orders"]));
    }
}

fn sorted(list: &Value) -> Vec<&str> {
    let mut names: Vec<_> = list.as_array().unwrap().iter().map(|name| name.as_str().unwrap()).collect();
    names.sort();
    names
}

async fn edit(console: &mut Console, cluster: &Cluster) {
    let address = cluster.broker.address();
    let attributes = json!({"+message.type": "NORMAL"});
    let topic =
        json!({"topicName": "orders", "readQueueNums": 1, "writeQueueNums": 1, "perm": 6, "attributes": attributes});
    console.call("createAndUpdateTopicConfig", json!([address, topic])).await;
    console.call_until("examineTopicRouteInfo", json!(["orders"]), |route| route["queueDatas"][0]["perm"] == 6).await;
    let topic = console.call("examineTopicConfig", json!([address, "orders"])).await;
    assert_eq!((&topic["readQueueNums"], &topic["attributes"]), (&json!(1), &json!({"message.type": "NORMAL"})));
    let topics = console.call("getAllTopicConfig", json!([address, 10_000])).await;
    assert_eq!(topics["topicConfigTable"]["orders"]["attributes"], topic["attributes"]);

    let group = json!({"groupName": "billing", "retryMaxTimes": 5});
    console.call("createAndUpdateSubscriptionGroupConfig", json!([address, group])).await;
    let group = console.call("examineSubscriptionGroupConfig", json!([address, "billing"])).await;
    assert_eq!(group["retryMaxTimes"], 5);
    let groups = console.call("getAllSubscriptionGroup", json!([address, 10_000])).await;
    assert_eq!(groups["subscriptionGroupTable"]["billing"], group);
}

async fn inspect(console: &mut Console, cluster: &Cluster, messages: &[Received]) {
    let groups = console.call("queryTopicConsumeByWho", json!(["orders"])).await;
    assert_eq!(sorted(&groups["groupList"]), ["billing", "gone"]);
    assert_eq!(console.call("queryTopicsByConsumer", json!(["gone"])).await["topicList"], json!(["orders"]));
    let subscription = console.call("querySubscription", json!(["billing", "orders"])).await;
    assert_eq!((&subscription["subString"], &subscription["tagsSet"]), (&json!("paid"), &json!(["paid"])));
    let member = cluster.broker.admin().members("billing").await.remove(0);
    let positions = console.call("getConsumeStatus", json!(["orders", "billing", ""])).await;
    assert_eq!(positions, json!({member: {"orders/0": 3}}));

    let time = |offset: usize| messages[offset].store_time;
    let asked = now_ms();
    let span = &console.call("queryConsumeTimeSpan", json!(["orders", "gone"])).await[0];
    assert_eq!([&span["minTimeStamp"], &span["consumeTimeStamp"], &span["maxTimeStamp"]], [time(0), time(0), time(2)]);
    assert!((asked..=now_ms()).contains(&(time(1) + span["delayTime"].as_i64().unwrap())), "{span}");
    assert_eq!(console.call("queryConsumeTimeSpan", json!(["orders", "billing"])).await[0]["delayTime"], 0);

    let found = console.call("queryMessage", json!(["orders", "shop", 64, 0, now_ms()])).await;
    assert_eq!(found["messageList"].as_array().unwrap().len(), 3, "{found}");
    let queue = json!({"topic": "orders", "brokerName": BROKER, "queueId": 0});
    assert_eq!(console.call("searchOffset", json!([queue, time(1)])).await, 1);
    assert_eq!(console.call("searchUpperBoundaryOffset", json!([queue, time(2) - 1])).await, 1);
    assert_eq!(console.call("pull", json!([queue, "*", 1, 32])).await["msgFoundList"][1]["body"], "third");
    for id in [&messages[1].id, &messages[1].offset_id] {
        assert_eq!(console.call("viewMessage", json!(["orders", id])).await["body"], "second");
        let tracks = console.call("messageTrackDetail", json!([PREVIOUS])).await;
        let kind = |group| tracks.as_array().unwrap().iter().find(|track| track["consumerGroup"] == group).unwrap();
        assert_eq!([&kind("billing")["trackType"], &kind("gone")["trackType"]], ["CONSUMED", "NOT_ONLINE"]);
    }
}

async fn move_offsets(console: &mut Console, broker: &Admin, messages: &[Received]) {
    let reset = json!(["gone", "orders", messages[2].store_time, true]);
    let moved = &console.call("resetOffsetByTimestampOld", reset).await[0];
    assert_eq!([&moved["brokerOffset"], &moved["consumerOffset"], &moved["rollbackOffset"]], [3, 1, 2]);
    assert_eq!(broker.consumer_offset("gone", "orders", 0).await, Some(2));

    broker.create_group("heirs").await;
    console.call("cloneGroupOffset", json!(["gone", "heirs", "orders", true])).await;
    assert_eq!(broker.consumer_offset("heirs", "orders", 0).await, Some(2));
}

async fn forbid(console: &mut Console, cluster: &Cluster) {
    let (admin, address) = (cluster.broker.admin(), cluster.broker.address());
    let pull = async |group| admin.call(Admin::pull_request("orders", 0, 2).with_field("consumerGroup", group)).await;
    for (change, readable) in [(None, true), (Some(false), false), (None, false), (Some(true), true)] {
        let state = console.call("updateAndGetGroupReadForbidden", json!([address, "gone", "orders", change])).await;
        assert_eq!(state, json!({"group": "gone", "topic": "orders", "readable": readable}));
        // Apache lets a pull through if it carries its own subscription, as this one does.
        let is_refused = !readable && !cluster.is_apache();
        assert_eq!(pull("gone").await.code, if is_refused { response::NO_PERMISSION } else { response::SUCCESS });
        assert_eq!(pull("heirs").await.code, response::SUCCESS);
        let table = admin.groups().await.forbidden_table;
        assert_eq!(table.get("gone").and_then(|topics| topics.get("orders")), (!readable).then_some(&4));
    }
}

async fn resume(console: &mut Console, cluster: &Cluster, client: &mut Driver) {
    let half = client.transact("orders", [Message::tagged("undecided", "paid")]).await.remove(0);
    cluster.broker.admin().wait_for_stored(GIVEN_UP, 1).await;
    console.call_until("viewMessage", json!([GIVEN_UP, half.id]), |message| message["body"] == "undecided").await;

    client.decide("undecided", Verdict::Commit).await;
    assert_eq!(console.call("resumeCheckHalfMessage", json!([GIVEN_UP, half.id])).await, true);
    let delivered = client.receive(1).await;
    assert_eq!((bodies(&delivered), &delivered[0].id), (vec!["undecided".to_owned()], &half.id));
}
