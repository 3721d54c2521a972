//! The commands that create, show, export and delete topics and groups, and those for nameservers.

use std::fs;

use gantry_protocol::Command;
use gantry_protocol::code::request;
use gantry_tests::{BROKER, CLUSTER, Cluster};
use serde_json::{Value, json};

use super::console::Console;

pub const COMMANDS: &str = "updateTopic updateTopicList updateTopicPerm topicRoute topicClusterList topicList \
    allocateMQ deleteTopic updateSubGroup updateSubGroupList getConsumerConfig deleteSubGroup exportMetadata \
    exportConfigs updateKvConfig deleteKvConfig updateOrderConf wipeWritePerm addWritePerm getNamesrvConfig \
    updateNamesrvConfig";

#[tokio::test]
async fn topics_and_groups_are_created_shown_exported_and_deleted() {
    let cluster = Cluster::start("fileReservedTime=48 autoCreateSubscriptionGroup=false").await;
    let mut console = Console::of(&cluster);
    create_topics(&mut console).await;
    create_groups(&mut console, &cluster).await;
    export(&mut console).await;
    use_the_nameserver(&mut console, &cluster).await;
    delete(&mut console, &cluster).await;
    console.assert_has_run(COMMANDS);
}

async fn create_topics(console: &mut Console) {
    let update = "updateTopic -c $cluster -t orders -r 4 -w 2 -a +message.type=NORMAL";
    console.check(update, &["create topic to $broker success."]).await;
    console.wait_for("topicRoute -t orders -l", &["$cluster broker-a {0=$broker} 4 2 6"]).await;
    console.check("topicRoute -t orders", &["\"readQueueNums\":4,", "*\"$broker\"*"]).await;
    console.check("topicClusterList -t orders", &["$cluster"]).await;
    let shares = console.check("allocateMQ -t orders -i left,right", &["*\"left\":*", "*\"right\":*"]).await;
    assert_eq!(shares.matches("queueId").count(), 4, "{shares}");

    let topic = |name, queues| json!({"topicName": name, "readQueueNums": queues, "writeQueueNums": queues, "perm": 6});
    fs::write(console.home().join("topics"), json!([topic("returns", 3), topic("refunds", 1)]).to_string()).unwrap();
    console.check("updateTopicList -c $cluster -f topics", &["submit batch of topic config to $broker success*"]).await;
    console.wait_for("topicList", &["orders", "returns", "refunds"]).await;
    console.check("updateTopicPerm -c $cluster -t returns -p 4", &["* from 6 to 4 in $broker success."]).await;
    console.wait_for("topicRoute -t returns -l", &["$cluster broker-a * 3 3 4"]).await;
}

async fn create_groups(console: &mut Console, cluster: &Cluster) {
    let update = "updateSubGroup -c $cluster -g billing -r 5 -q 2 -d false";
    console.check(update, &["create subscription group to $broker success."]).await;
    let expected = ["retryMaxTimes = 5", "retryQueueNums = 2", "consumeBroadcastEnable = false"];
    console.check("getConsumerConfig -g billing", &expected).await;

    let groups = json!([{"groupName": "audit", "retryMaxTimes": 3}, {"groupName": "paused", "consumeEnable": false}]);
    fs::write(console.home().join("groups"), groups.to_string()).unwrap();
    console.check("updateSubGroupList -c $cluster -f groups", &["submit batch * to $broker success*"]).await;
    console.check("getConsumerConfig -g paused", &["groupName = paused", "consumeEnable = false"]).await;
    cluster.broker.admin().commit_offset("audit", "orders", 0, 0).await;
    console.check("topicList -c", &["$cluster orders audit", "$cluster returns"]).await;
}

async fn export(console: &mut Console) {
    console.check("exportMetadata -c $cluster -f out", &["export out/metadata.json success"]).await;
    let metadata = console.read_json("out/metadata.json");
    let names = |table: &Value| table.as_object().unwrap().keys().cloned().collect::<Vec<_>>();
    // The tool leaves out what the broker and the nameserver call system topics.
    assert_eq!(names(&metadata["topicConfigTable"]), ["orders", "refunds", "returns"]);
    assert_eq!(names(&metadata["subscriptionGroupTable"]), ["audit", "billing", "paused"]);
    assert_eq!(metadata["topicConfigTable"]["orders"]["readQueueNums"], 4);
    assert_eq!(metadata["topicConfigTable"]["orders"]["attributes"], json!({"message.type": "NORMAL"}));
    assert_eq!(metadata["subscriptionGroupTable"]["audit"]["retryMaxTimes"], 3);

    console.check("exportConfigs -c $cluster -f out", &["export out/configs.json success"]).await;
    let configs = console.read_json("out/configs.json");
    assert_eq!(configs["clusterScale"], json!({"namesrvSize": 1, "masterBrokerSize": 1, "slaveBrokerSize": 0}));
    for (key, value) in [
        ("brokerClusterName", CLUSTER),
        ("fileReservedTime", "48"),
        ("autoCreateSubscriptionGroup", "false"),
        ("maxMessageSize", "4194304"),
        ("messageDelayLevel", "1s 5s 10s 30s 1m 2m 3m 4m 5m 6m 7m 8m 9m 10m 20m 30m 1h 2h"),
        ("traceOn", "true"),
    ] {
        assert_eq!(configs["brokerConfigs"][BROKER][key], value, "{key}");
    }
}

async fn use_the_nameserver(console: &mut Console, cluster: &Cluster) {
    let owner = async || {
        let request = Command::request(request::GET_KV_CONFIG).with_field("namespace", "teams");
        let answer = cluster.nameserver.admin().call(request.with_field("key", "orders")).await;
        answer.fields.get("value").map(str::to_owned)
    };
    console.check("updateKvConfig -s teams -k orders -v shop", &["* success."]).await;
    assert_eq!(owner().await.as_deref(), Some("shop"));
    console.check("deleteKvConfig -s teams -k orders", &["* success."]).await;
    assert_eq!(owner().await, None);

    console.check("updateOrderConf -t orders -m put -v broker-a:2", &["update orderConf success*"]).await;
    console.check("updateOrderConf -t orders -m get", &["* orderConf=[broker-a:2]"]).await;
    console.check("updateOrderConf -t orders -m delete", &["delete orderConf success*"]).await;
    console.check_refused("updateOrderConf -t orders -m get", "*CODE: 22 *").await;

    console.check("wipeWritePerm -b broker-a", &["wipe write perm of broker[broker-a] * OK, *"]).await;
    console.wait_for("topicRoute -t orders -l", &["$cluster broker-a * 4 2 4"]).await;
    console.check("addWritePerm -b broker-a", &["add write perm of broker[broker-a] * OK, *"]).await;
    console.wait_for("topicRoute -t orders -l", &["$cluster broker-a * 4 2 6"]).await;

    let port = format!("listenPort = {}", cluster.nameserver.ports().main());
    console.check("getNamesrvConfig", &[&port, "orderMessageEnable = false"]).await;
    let update = "updateNamesrvConfig -k orderMessageEnable -v true";
    if cluster.is_apache() {
        console.check(update, &["update name server config success*"]).await;
    } else {
        console.check_refused(update, "*restart*").await;
    }
}

async fn delete(console: &mut Console, cluster: &Cluster) {
    let admin = cluster.broker.admin();
    let deleted = "delete subscription group [audit] from broker [$broker] * success.";
    console.check("deleteSubGroup -c $cluster -g audit -r true", &[deleted]).await;
    assert!(!admin.groups().await.subscription_group_table.contains_key("audit"));
    console.check("topicList -c", &["$cluster orders"]).await;

    console.check("deleteTopic -c $cluster -t returns", &["delete topic [returns] from NameServer success."]).await;
    assert!(!admin.topics().await.topic_config_table.contains_key("returns"));
    console.check_refused("topicRoute -t returns", "*CODE: 17 *").await;
}
