//! A set that leaves with things still in it, and returns.

use gantry_tests::{Driver, Message, Sdk, Subscription, Verdict, bodies, numbered, until};
use serde_json::json;

use crate::support::{Namespace, is_in_lab, small};

const TOPIC: &str = "orders";

#[tokio::test]
#[ignore = "needs Kubernetes"]
async fn a_set_goes_only_when_its_backlog_retry_timer_and_transaction_are_safe_and_returns_sound() {
    if !is_in_lab() {
        return;
    }
    let namespace = Namespace::new("draining");
    let mut cluster = small(2, 1);
    cluster["spec"]["brokers"]["config"] = json!({"transactionCheckInterval": 1000, "transactionCheckMax": 10_000});
    namespace.apply(&cluster);
    namespace.ready();
    let (heir, leaver) = (namespace.set(0), namespace.set(1));
    for topic in [TOPIC, "obsolete"] {
        leaver.create_topic(topic, 1).await;
    }
    leaver.commit_offset("billing", TOPIC, 0, 0).await;
    let mut client = Driver::start(Sdk::Java5, &namespace.nameserver_address().await).await;
    let mut expected = numbered("backlog", 0..5);
    client.send(TOPIC, &expected).await;
    let timers =
        [("timer", 45), ("long timer", 600)].map(|(body, seconds)| Message::with(body, "TIMER_DELAY_SEC", seconds));
    client.send(TOPIC, [Message::from("retried").failing(1)].into_iter().chain(timers)).await;
    client.transact(TOPIC, ["transaction"]).await;

    namespace.kubectl("scale rmq/demo --replicas 1");
    namespace.wait_words("Scaled", "group billing to consume 6 messages of topic orders");
    namespace.wait_words("Scaled", "producers to end 1 open transactions");
    Namespace::restart_operator();
    client.subscribe(&Subscription::new("billing", TOPIC)).await;
    expected.extend(["retried", "retried", "timer"].map(str::to_owned));
    let mut received = Vec::new();
    while received.len() < expected.len() {
        received.extend(client.receive(1).await);
    }
    assert_eq!(bodies(&received), expected);
    let timer = received.iter().find(|message| message.body == "timer").unwrap();
    assert!(timer.arrival_time >= timer.born_time + 45_000 && timer.queue.broker == "demo-broker-0", "{timer:?}");

    namespace.wait_reason("demo", "Scaled", "DrainBlocked");
    assert_eq!(namespace.broker_runs().len(), 2);
    client.decide("transaction", Verdict::Commit).await;
    assert_eq!(bodies(&client.receive(1).await), ["transaction"]);
    namespace.wait_phases(&["Serving"]);
    let left = namespace.names("pods,services,leases,statefulsets,roles -l rocketmq.gantry.dev/set=demo-broker-1");
    assert_eq!((left, namespace.names("pvc").len()), (Vec::new(), 2));
    assert_eq!(heir.fact("timerCongestNum").await, "1");

    client.unsubscribe().await;
    heir.delete_topic("obsolete").await;
    heir.commit_offset("latecomer", TOPIC, 0, 0).await;
    until("the consumer to go", async || heir.members("billing").await.is_empty()).await;
    namespace.kubectl("scale rmq/demo --replicas 2");
    namespace.wait_phases(&["Serving"; 2]);
    let returned = namespace.set(1);
    assert!(!returned.topics().await.topic_config_table.contains_key("obsolete"));
    let end = returned.max_offset(TOPIC, 0).await;
    for group in ["billing", "latecomer"] {
        assert_eq!(returned.consumer_offset(group, TOPIC, 0).await, Some(end), "{group}");
    }
    assert_eq!(returned.send(TOPIC, 0, "back").await.code, 0);
    assert_eq!(returned.fact("timerCongestNum").await, "0");
}
