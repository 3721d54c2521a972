//! Asking about what does not exist.

use gantry_protocol::Command;
use gantry_protocol::code::{request, response};
use gantry_tests::{Admin, Cluster};
use serde_json::{Value, json};

use super::console::Console;
use super::members::{leave_group_at, offset_table_with};

/// The broker's requests, by code, and how Apache answers each if neither its topic nor its group exists.
const READS: [(i32, i32); 19] = [
    (12, 22),
    (29, 0),
    (30, 0),
    (31, 0),
    (32, 0),
    (202, 17),
    (203, 206),
    (204, 1),
    (208, 0),
    (223, 1),
    (300, 0),
    (303, 17),
    (307, 1),
    (315, 1),
    (321, 0),
    (343, 0),
    (345, 0),
    (351, 17),
    (353, 0),
];

async fn tables(broker: &Admin) -> Value {
    let offsets = offset_table_with(broker, "orders@billing").await;
    let (topics, groups) = (broker.topics().await, broker.groups().await);
    json!([topics.topic_config_table, groups.subscription_group_table, groups.forbidden_table, offsets])
}

#[tokio::test]
async fn reading_about_unknown_topics_and_groups_creates_nothing() {
    let cluster = Cluster::start("").await;
    cluster.create_topic("orders", 1).await;
    let (admin, mut console) = (cluster.broker.admin(), Console::of(&cluster));
    admin.call_ok(Admin::send_request("orders", 0, "only")).await;
    leave_group_at(&cluster.nameserver, &cluster.broker, "billing", "orders", &[1]).await;
    let before = tables(&admin).await;

    let mut surprises = Vec::new();
    // A tool would stop at the nameserver, which has no route to an unknown topic.
    for (code, expected) in READS {
        let mut read = Command::request(code).with_field("topic", "typo").with_field("statsName", "TOPIC_PUT_NUMS");
        for name in ["group", "consumerGroup", "producerGroup", "clientId", "key", "statsKey"] {
            read = read.with_field(name, "nobody");
        }
        for name in ["queueId", "index", "timestamp", "beginTimestamp", "endTimestamp"] {
            read = read.with_field(name, 0);
        }
        let answer = admin.call(read.with_field("maxNum", 1).with_field("count", 1)).await;
        // Apache makes an empty queue in memory to answer 321, where Gantry may refuse.
        let is_refused = code == 321 && [response::SYSTEM_ERROR, response::TOPIC_NOT_EXIST].contains(&answer.code);
        if answer.code != expected && !is_refused {
            surprises.push(format!("request {code} got {}, not {expected}: {:?}", answer.code, answer.remark));
        }
    }
    console.check("consumerProgress -g nobody -t orders", &["orders broker-a 0 1 0 1 *"]).await;
    console.check("queryCq -t orders -q 0 -i 0 -g nobody", &["max: 1, min: 0"]).await;
    console.check_refused("consumerConnection -g nobody -b $broker", "*CODE: 206 *").await;
    console.check_refused("resetOffsetByTime -g nobody -t orders -s now", "*Exception*").await;
    for survey in ["statsAll", "consumerProgress", "brokerConsumeStats -b $broker", "topicList -c"] {
        console.check(survey, &["*billing*"]).await;
    }
    // Apache creates the group that these ask about.
    if !cluster.is_apache() {
        console.run("getConsumerConfig -g nobody").await;
        admin.call(Command::request(request::GET_SUBSCRIPTIONGROUP_CONFIG).with_field("group", "nobody")).await;
    }
    assert_eq!(tables(&admin).await, before);
    assert!(surprises.is_empty(), "{surprises:#?}");
}
