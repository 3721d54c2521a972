//! A new set, a topic that must not follow it, and a disk that fills.

use gantry_protocol::Perm;
use gantry_protocol::body::TopicConfig;
use gantry_tests::{Admin, numbered, until};
use serde_json::json;

use crate::support::{Namespace, is_in_lab, small};

#[tokio::test]
#[ignore = "needs Kubernetes"]
async fn a_new_set_has_every_topic_and_group_before_it_is_writable_and_ordered_topics_keep_their_queues() {
    if !is_in_lab() {
        return;
    }
    let namespace = Namespace::new("growing");
    let mut cluster = small(1, 1);
    cluster["spec"]["brokers"]["config"] =
        json!({"autoCreateTopicEnable": false, "autoCreateSubscriptionGroup": false});
    namespace.apply(&cluster);
    namespace.ready();
    let (first, nameserver) = (namespace.set(0), Admin::new(&namespace.nameserver_address().await));
    let (groups, mut topics) = (numbered("group", 0..50), numbered("topic", 0..4950));
    for group in &groups {
        first.create_group(group).await;
        topics.push(format!("%RETRY%{group}"));
    }
    first.create_topics(&topics).await;
    let ordered = |name| Admin::topic_request(&TopicConfig { order: true, ..TopicConfig::new(name, 2) });
    first.call_ok(ordered("narrow")).await;
    let queues = async |topic| -> Vec<_> {
        nameserver
            .route(topic)
            .await
            .unwrap()
            .queue_datas
            .iter()
            .map(|data| (data.write_queue_nums, data.perm))
            .collect()
    };

    namespace.kubectl("scale rmq/demo --replicas 2");
    namespace.wait("pod/demo-broker-1-0", "to have an address", |pod| pod["status"]["podIP"].is_string());
    until("the new set to be writable", async || queues("topic-0000").await == [(1, Perm::READ_WRITE); 2]).await;
    let assert_whole = async |topics: &[String]| {
        let (held, known) = (namespace.set(1).topics().await, namespace.set(1).groups().await);
        assert_eq!(topics.iter().find(|topic| !held.topic_config_table.contains_key(*topic)), None);
        assert_eq!(groups.iter().find(|group| !known.subscription_group_table.contains_key(*group)), None);
    };
    assert_whole(&topics).await;
    assert_eq!(queues("narrow").await.len(), 1);
    for set in [0, 1] {
        namespace.set(set).call_ok(ordered("wide")).await;
    }
    topics.push("wide".to_owned());

    let whole = [(2, Perm::READ_WRITE); 2];
    until("the route", async || queues("wide").await == whole).await;
    for _ in 0..2 {
        namespace.kubectl("delete pod demo-broker-1-0 --grace-period 1");
        assert_eq!(queues("wide").await, whole);
        namespace
            .wait("pod/demo-broker-1-0", "to be ready", |pod| pod["status"]["containerStatuses"][0]["ready"] == true);
    }
    assert_whole(&topics).await;

    namespace.kubectl("scale rmq/demo --replicas 1");
    namespace.wait_words("Scaled", "the owner of topic wide, which keeps its queues");
    assert_eq!(queues("wide").await, whole);
    assert_eq!(namespace.set(1).send("topic-0000", 0, "unread").await.code, 0);
    namespace.set(1).call_ok(ordered("wide").with_field("attributes", "+gantry.placement=Spread")).await;
    namespace.wait_words("Scaled", "a group to consume 1 messages of topic topic-0000");

    namespace.kubectl("scale rmq/demo --replicas 2");
    until("the drain to be cancelled", async || queues("wide").await == whole).await;
    namespace.kubectl("scale rmq/demo --replicas 1");
    namespace.edit_brokers(json!({"storage": {"whenScaled": "Delete"}}));
    namespace.wait_phases(&["Serving", "Draining"]);
    namespace.kubectl("annotate rmq/demo rocketmq.gantry.dev/abandon-backlog=demo-broker-1");
    namespace.wait("pvc", "to be one", |claims| claims["items"].as_array().unwrap().len() == 1);
}

#[tokio::test]
#[ignore = "needs Kubernetes"]
async fn a_volume_grows_by_itself_up_to_its_limit() {
    let namespace = Namespace::new("auto-grow");
    let mut cluster = small(1, 1);
    cluster["spec"]["brokers"]["storage"]["autoGrow"] = json!({"limit": "2Gi", "atPercent": 10});
    cluster["spec"]["brokers"]["config"] = json!({"mappedFileSizeCommitLog": 8 << 20});
    namespace.apply(&cluster);
    assert_eq!(namespace.ready()["sets"][0]["replicas"][0]["capacity"], "1Gi");
    let (runs, broker) = (namespace.broker_runs(), namespace.broker("demo-broker-0-0"));
    broker.create_topic("large", 1).await;
    for _ in 0..55 {
        broker.call_ok(Admin::send_request("large", 0, vec![b'x'; 4 << 20])).await;
    }
    namespace.wait_event("Raised data-demo-broker-0-0 to 1536Mi, because more than 10% of the master's is used");
    let full = namespace.wait_reason("demo", "Scaled", "VolumeLimitReached");
    assert_eq!(full["status"]["sets"][0]["replicas"][0]["capacity"], "2Gi");
    assert_eq!(namespace.broker_runs(), runs);
}
