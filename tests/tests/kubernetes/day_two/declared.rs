//! Topics and groups as resources.

use gantry_protocol::Perm;
use gantry_protocol::code::response;
use gantry_tests::{Admin, until};
use serde_json::{Value, json};

use crate::support::{Namespace, condition, is_in_lab, small, text, wait_for};

const TOPIC: &str = "Orders_EU";

pub fn resource(kind: &str, name: &str, mut spec: Value) -> Value {
    spec["cluster"] = json!("demo");
    json!({"apiVersion": "rocketmq.gantry.dev/v1alpha1", "kind": format!("RocketMQ{kind}"), "metadata": {"name": name},
        "spec": spec})
}

pub fn wait_reason(namespace: &Namespace, object: &str, reason: &str) -> Value {
    namespace.wait(object, &format!("to have the reason {reason}"), |it| {
        it["status"]["observedGeneration"] == it["metadata"]["generation"] && condition(it, "Ready")["reason"] == reason
    })
}

async fn has(set: &Admin, topic: &str) -> bool {
    set.topics().await.topic_config_table.contains_key(topic)
}

#[tokio::test]
#[ignore = "needs Kubernetes"]
async fn resources_adopt_repair_follow_new_sets_drain_queues_and_keep_data_unless_told_otherwise() {
    if !is_in_lab() {
        return;
    }
    let namespace = Namespace::new("declared");
    assert_bad_ones_are_refused(&namespace);
    let retry = json!({"maxTimes": 3, "delaySeconds": [5, 60]});
    namespace.apply(&resource("ConsumerGroup", "billing", json!({"retry": retry, "whenDeleted": "Delete"})));
    wait_reason(&namespace, "rmqgroup/billing", "ClusterNotFound");
    namespace.apply(&small(1, 1));
    namespace.ready();
    let first = namespace.set(0);
    first.create_topic(TOPIC, 4).await;
    for body in ["one", "two"] {
        first.call_ok(Admin::send_request(TOPIC, 3, body)).await;
    }
    first.commit_offset("billing", TOPIC, 3, 0).await;

    namespace.apply(&resource("Topic", "orders", json!({"name": TOPIC, "queues": 2})));
    wait_reason(&namespace, "rmqtopic/orders", "DrainingQueues");
    namespace.apply(&resource("Topic", "again", json!({"name": TOPIC, "queues": 16, "whenDeleted": "Delete"})));
    namespace.apply(&resource("Topic", "payments", json!({"type": "FIFO", "whenDeleted": "Delete"})));
    namespace.apply(&resource("Topic", "reserved", json!({"name": "TBW102"})));
    let conflict = wait_reason(&namespace, "rmqtopic/again", "NameConflict");
    assert!(text(&condition(&conflict, "Ready")["message"]).contains("RocketMQTopic orders is older"), "{conflict:#}");
    wait_reason(&namespace, "rmqtopic/reserved", "Refused");
    wait_reason(&namespace, "rmqtopic/payments", "Ready");
    namespace.kubectl("delete rmqtopic again reserved");
    for object in ["rmqtopic/orders", "rmqgroup/billing"] {
        namespace.wait(object, "to show its lag", |it| it["status"]["lag"] == 2);
    }

    namespace.kubectl("scale rmq/demo --replicas 2");
    namespace.wait_phases(&["Serving"; 2]);
    let second = namespace.set(1);
    assert!(has(&second, TOPIC).await && !has(&second, "payments").await);
    let group = second.groups().await.subscription_group_table["billing"].clone();
    assert_eq!((group.retry_max_times, group.retry_delays_ms()), (3, vec![5000, 60_000]));
    second.delete_topic(TOPIC).await;
    until("the drift to be repaired", async || has(&second, TOPIC).await).await;

    namespace.wait("rmqtopic/orders", "to name the backlog", |it| {
        text(&condition(it, "Ready")["message"]).contains("from 4 to 2 queues, and waits for 2 messages")
    });
    assert_eq!(first.send(TOPIC, 3, "late").await.code, response::NO_PERMISSION);
    assert_eq!(first.read_queue(TOPIC, 3).await, ["one", "two"]);
    first.commit_offset("billing", TOPIC, 3, 2).await;
    wait_reason(&namespace, "rmqtopic/orders", "Ready");
    let config = first.topics().await.topic_config_table[TOPIC].clone();
    assert_eq!((config.queues(), config.perm), (2, Perm::READ_WRITE));

    namespace.kubectl("delete rmqtopic orders payments");
    assert!(has(&first, TOPIC).await && !has(&first, "payments").await);
    assert!(namespace.get("rmqgroup/billing")["metadata"]["finalizers"].is_array());
    namespace.limit(json!({"pods": 0}));
    namespace.kubectl("delete pods --all --grace-period 1");
    namespace.kubectl(&format!("delete namespace {} --wait=false", namespace.name));
    wait_for("the namespace to go", || {
        match namespace.kubectl(&format!("get namespace {} --ignore-not-found", namespace.name)) {
            table if table.is_empty() => Ok(()),
            table => Err(table),
        }
    });
}

fn assert_bad_ones_are_refused(namespace: &Namespace) {
    namespace.apply(&resource("Topic", "fixed", json!({"name": "first"})));
    for (bad, sentence) in [
        (resource("Topic", "with.dots", json!({})), "give its name in spec.name"),
        (resource("Topic", "bad", json!({"name": "订单"})), "write name with ASCII letters"),
        (
            resource("Topic", "bad", json!({"placement": {"policy": "Spread", "sets": [0]}})),
            "remove either sets or policy",
        ),
        (resource("Topic", "fixed", json!({"name": "second"})), "RocketMQ cannot rename"),
        (resource("ConsumerGroup", "bad", json!({"retry": {"delaySeconds": [0]}})), "at least 1 second"),
        (
            resource("User", "bad", json!({"admin": true, "groups": [{"name": "g", "actions": ["Sub"]}]})),
            "either admin",
        ),
    ] {
        let errors = namespace.try_apply(&bad).expect_err(&format!("{bad} must be refused"));
        assert!(errors.contains(sentence), "{bad} was refused without {sentence:?}: {errors}");
    }
}
