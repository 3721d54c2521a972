//! A set that loses its slave, and then its master too.

use gantry_protocol::code::response;
use serde_json::json;

use crate::support::{Namespace, condition, small, text};

const SLAVE: &str = "demo-broker-0-0";
const MASTER: &str = "demo-broker-0-1";

#[tokio::test]
#[ignore = "needs Kubernetes"]
async fn a_lone_master_is_degraded_and_its_stale_slave_leads_only_by_force() {
    let namespace = Namespace::new("degraded");
    let request = |annotation: &str| namespace.kubectl(&format!("annotate rmq/demo rocketmq.gantry.dev/{annotation}"));
    let set_min_in_sync = |count: u32, reason| {
        namespace.patch("rmq/demo", json!({"spec": {"brokers": {"minInSync": count}}}));
        namespace.wait_reason("demo", "Degraded", reason);
    };
    namespace.apply(&small(1, 2));
    namespace.ready();
    namespace.switch_over(MASTER);
    let master = namespace.broker(MASTER);
    let send_until = async |body: &str, code| {
        gantry_tests::until("the answer to a send", async || master.send("orders", 1, body).await.code == code).await;
    };
    master.create_topic("orders", 2).await;
    assert_eq!(master.send("orders", 0, "kept").await.code, response::SUCCESS);

    // The quota keeps deleted pods from coming back.
    namespace.limit(json!({"pods": 0}));
    namespace.kubectl(&format!("delete pod {SLAVE} --grace-period 1"));
    namespace.wait_reason("demo", "Degraded", "MasterAlone");
    namespace.wait_served_by(SLAVE, MASTER);
    request(&format!("switchover={SLAVE}"));
    namespace.wait_event("it is not in sync");

    set_min_in_sync(2, "BelowMinInSync");
    send_until("refused", response::SERVICE_NOT_AVAILABLE).await;
    set_min_in_sync(1, "MasterAlone");
    send_until("accepted", response::SUCCESS).await;
    assert_eq!(master.send("orders", 0, "lost").await.code, response::SUCCESS);

    // A StatefulSet creates its first pod first, and there is room for one beside the nameserver.
    namespace.kubectl(&format!("delete pod {MASTER} --grace-period 1"));
    namespace.limit(json!({"pods": 2}));
    namespace.kubectl("annotate statefulset/demo-broker-0 retry=now");
    namespace.wait(&format!("pod/{SLAVE}"), "to run", |pod| pod["status"]["containerStatuses"][0]["started"] == true);
    let cluster = namespace.wait_reason("demo", "Ready", "NoSafeCandidate");
    let message = text(&condition(&cluster, "Ready")["message"]);
    assert!(
        message.contains(&format!("wait for {MASTER}")) && message.contains(&format!("force {SLAVE}")),
        "{message}"
    );

    request(&format!("force-promote={SLAVE}"));
    let cluster = namespace.wait("rmq/demo", "to report the loss", |it| it["status"]["sets"][0]["master"] == SLAVE);
    assert_eq!(cluster["status"]["sets"][0]["forcedPromotion"]["passedOver"], json!([MASTER]));
    namespace.wait_event("was made master by force");

    namespace.kubectl("delete resourcequota limit");
    namespace.kubectl("annotate statefulset/demo-broker-0 retry=again --overwrite");
    namespace.ready();
    namespace.wait_reason("demo", "Degraded", "Sound");
    namespace.wait_served_by(MASTER, MASTER);
    assert_eq!(namespace.broker(SLAVE).read_queue("orders", 0).await, ["kept"]);
}
