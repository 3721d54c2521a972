//! Nameservers start empty, and must not show it.

use std::time::Duration;

use gantry_protocol::Command;
use gantry_protocol::code::request;
use serde_json::{Value, json};

use crate::support::{Namespace, condition, small, wait_for};

const MASTERS: [&str; 2] = ["demo-broker-0-0", "demo-broker-1-0"];

#[tokio::test]
#[ignore = "needs Kubernetes"]
async fn new_nameservers_are_ready_only_with_every_route_and_the_kv_config() {
    let namespace = Namespace::new("namesrv");
    let mut cluster = small(2, 1);
    cluster["spec"]["nameServers"] = json!({"replicas": 2, "config": {"warmUpTimeoutMillis": 3_600_000}});
    namespace.apply(&cluster);
    namespace.ready();
    let topics = gantry_tests::numbered("topic", 0..51);
    for master in MASTERS.map(|pod| namespace.broker(pod)) {
        for topic in &topics[..50] {
            master.create_topic(topic, 2).await;
        }
    }
    let kv = |code| Command::request(code).with_field("namespace", "ORDER_TOPIC_CONFIG").with_field("key", "orders");
    namespace.nameservers()[0].call_ok(kv(request::PUT_KV_CONFIG).with_field("value", "demo-broker-0:2")).await;

    // The quota keeps a third set from starting, so new nameservers wait for it for as long as the test likes.
    let first = uids(&namespace.namesrv_pods());
    namespace.limit(json!({"persistentvolumeclaims": 2}));
    namespace.patch("rmq/demo", json!({"spec": {"brokers": {"sets": 3}}}));
    namespace.wait("statefulset/demo-broker-2", "to exist", |_| true);
    assert_eq!(uids(&namespace.namesrv_pods()), first, "another set must not restart the nameservers");

    namespace.kubectl("delete pods -l app.kubernetes.io/component=namesrv");
    for master in MASTERS {
        namespace.broker(master).create_topic(&topics[50], 2).await;
    }
    wait_for("new nameservers to run", || {
        let pods = namespace.namesrv_pods();
        let started = pods.iter().filter(|pod| pod["status"]["containerStatuses"][0]["started"] == true).count();
        if started == 2 { Ok(()) } else { Err(format!("{started} run")) }
    });
    // Time for the two sets to register, and for several readiness probes.
    std::thread::sleep(Duration::from_secs(8));
    assert!(namespace.namesrv_pods().iter().all(|pod| condition(pod, "Ready")["status"] == "False"));

    namespace.kubectl("delete resourcequota limit");
    namespace.ready();
    let nameservers = namespace.nameservers();
    assert_eq!(nameservers.len(), 2);
    for nameserver in nameservers {
        for topic in &topics {
            assert_eq!(nameserver.route(topic).await.map(|route| route.queue_datas.len()), Some(3), "{topic}");
        }
        let answer = nameserver.call_ok(kv(request::GET_KV_CONFIG)).await;
        assert_eq!(answer.fields.get("value"), Some("demo-broker-0:2"));
    }
    for pod in namespace.list("pods -l app.kubernetes.io/component=broker") {
        assert_eq!(pod["status"]["containerStatuses"][0]["restartCount"], 0);
    }
}

fn uids(pods: &[Value]) -> Vec<Value> {
    pods.iter().map(|pod| pod["metadata"]["uid"].clone()).collect()
}
