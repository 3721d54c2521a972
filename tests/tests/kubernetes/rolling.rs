//! Edits that restart brokers or take them away.

use gantry_tests::numbered;
use serde_json::json;

use crate::support::{Namespace, condition, small, text};

const PODS: [&str; 2] = ["demo-broker-0-0", "demo-broker-0-1"];

async fn with_messages(purpose: &str, replicas: u32) -> (Namespace, Vec<String>) {
    let (namespace, sent) = (Namespace::new(purpose), numbered("order", 0..20));
    namespace.apply(&small(1, replicas));
    namespace.ready();
    let broker = namespace.broker(PODS[0]);
    broker.create_topic("orders", 1).await;
    for body in &sent {
        assert_eq!(broker.send("orders", 0, body.as_str()).await.code, 0);
    }
    (namespace, sent)
}

#[tokio::test]
#[ignore = "needs Kubernetes"]
async fn a_bad_image_stops_at_the_slave_and_a_lost_replica_is_replaced_under_a_new_secret() {
    let (namespace, sent) = with_messages("bad-image", 2).await;
    let master = text(&namespace.ready()["sets"][0]["master"]).to_owned();
    let (slave, before) = (PODS[usize::from(master == PODS[0])], namespace.broker_runs());
    namespace.patch("rmq/demo", json!({"spec": {"image": std::env::var("GANTRY_TEST_SHELL_IMAGE").unwrap()}}));
    let stopped = namespace.wait_reason("demo", "UpToDate", "RollStopped");
    assert!(text(&condition(&stopped, "UpToDate")["message"]).contains(slave), "{stopped:#}");

    // Any replica that is out of sync will do as one whose node is gone.
    let claim = namespace.get(&format!("pvc/data-{slave}"))["metadata"]["uid"].take();
    namespace.kubectl(&format!("annotate rmq/demo rocketmq.gantry.dev/replace={master}"));
    namespace.wait_event("it counts as in sync");
    namespace.replace("secret/demo-replication", |_| true);
    namespace.kubectl(&format!("annotate rmq/demo rocketmq.gantry.dev/replace={slave}"));
    namespace.wait(&format!("pvc/data-{slave}"), "to be a new one", |new| new["metadata"]["uid"] != claim);

    namespace.patch("rmq/demo", json!({"spec": {"image": null}}));
    namespace.wait_reason("demo", "UpToDate", "Current");
    assert_eq!(namespace.ready()["sets"][0]["master"], master);
    assert_eq!(namespace.broker_runs()[&master], before[&master]);
    namespace.switch_over(slave);
    assert_eq!(namespace.broker(slave).read_queue("orders", 0).await, sent);
}

#[tokio::test]
#[ignore = "needs Kubernetes"]
async fn a_lone_broker_restarts_behind_a_stand_in_once_it_is_no_longer_paused() {
    let (namespace, sent) = with_messages("restart", 1).await;
    let before = namespace.broker_runs();
    namespace.kubectl("annotate rmq/demo rocketmq.gantry.dev/paused=true rocketmq.gantry.dev/restart=once");
    namespace.wait_reason("demo", "Reconciled", "Paused");
    assert_eq!(namespace.get("statefulset/demo-broker-0")["metadata"]["generation"], 1);

    namespace.kubectl("annotate rmq/demo rocketmq.gantry.dev/paused- rocketmq.gantry.dev/restart-");
    namespace.wait_event(&format!("Ordered a handover to {}, so that the master can restart", PODS[1]));
    namespace.wait_event(&format!("Deleted PersistentVolumeClaim data-{}", PODS[1]));
    namespace.wait_reason("demo", "UpToDate", "Current");
    assert_eq!(namespace.ready()["inSync"], "1/1");
    assert_ne!(namespace.broker_runs()[PODS[0]][0], before[PODS[0]][0]);
    assert_eq!(namespace.broker(PODS[0]).read_queue("orders", 0).await, sent);
}
