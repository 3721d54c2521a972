//! A node that is drained, and masters that die while the operator has no leader or is gone.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use gantry_tests::numbered;
use serde_json::{Value, json};

use crate::failover::faults::Pod;
use crate::support::{Namespace, Undo, condition, is_in_lab, small, text};

#[tokio::test]
#[ignore = "needs Kubernetes"]
async fn masters_move_for_a_drain_and_fail_over_whatever_has_become_of_the_operator() {
    if !is_in_lab() {
        return;
    }
    let namespace = Namespace::new("outages");
    namespace.apply(&small(1, 2));
    let first = text(&namespace.ready()["sets"][0]["master"]).to_owned();
    let second = if first == "demo-broker-0-0" { "demo-broker-0-1" } else { "demo-broker-0-0" };
    namespace.create_topic("orders", &[&first]).await;
    let sent = numbered("order", 0..20);
    let master = namespace.broker(&first);
    for body in &sent {
        assert_eq!(master.send("orders", 0, body.as_str()).await.code, 0);
    }

    drain_the_masters_node(&namespace, &first, second);
    crash_while_no_operator_leads(&namespace, second, &first);
    crash_while_the_operator_is_gone(&namespace, &first, second);
    namespace.assert_delivers("orders", &sent).await;
}

fn drain_the_masters_node(namespace: &Namespace, master: &str, slave: &str) {
    let node = text(&namespace.get(&format!("pod/{master}"))["spec"]["nodeName"]).to_owned();
    let uncordon = Undo(format!("uncordon {node}"));
    namespace.kubectl(&format!("cordon {node}"));
    namespace.wait_event(&format!("Ordered a handover to {slave}, because the master's node {node} is cordoned"));
    namespace.wait_event(&format!("in place of {master}"));
    assert_eq!(namespace.ready()["sets"][0]["master"], slave);

    // Other tests' pods may still be leaving the node.
    namespace.kubectl(&format!("label pod {master} drain={}", namespace.name));
    namespace.kubectl(&format!("drain {node} --pod-selector drain={} --grace-period 1 --timeout 2m", namespace.name));
    namespace.wait("pdb/demo-broker-0", "to protect the last replica", |it| it["status"]["disruptionsAllowed"] == 0);
    drop(uncordon);
    namespace.wait(&format!("pod/{master}"), "to be ready", |pod| condition(pod, "Ready")["status"] == "True");
    namespace.ready();
}

/// As after the loss of the leader's node: the Lease is held, and not by any replica that runs.
fn crash_while_no_operator_leads(namespace: &Namespace, master: &str, slave: &str) {
    let operator = Namespace::of_operator();
    let nodes: Vec<_> = operator.list("pods").iter().map(|pod| pod["spec"]["nodeName"].clone()).collect();
    assert!(nodes.iter().any(|node| *node != nodes[0]), "the operator's replicas share a node");
    let hold = |holder: Value| operator.patch("lease/gantry-operator", json!({"spec": {"holderIdentity": holder}}));
    let master_pod = Pod::find(namespace, master);
    std::thread::scope(|scope| {
        let (_holding, released) = mpsc::channel::<()>();
        hold(json!("absent"));
        scope.spawn(move || {
            while released.recv_timeout(Duration::from_secs(3)) == Err(RecvTimeoutError::Timeout) {
                hold(json!(format!("absent-{}", fastrand::u32(..))));
            }
            hold(Value::Null);
        });
        // The leader notices at its next renewal.
        std::thread::sleep(Duration::from_secs(6));
        master_pod.crash();
        namespace.wait_served_by(master, slave);
        assert_eq!(namespace.get("rmq/demo")["status"]["sets"][0]["master"], master, "a leader was at work");
    });
    namespace.wait_reason("demo", "Degraded", "MasterAlone");
    master_pod.heal();
    namespace.ready();
    namespace.wait_served_by(master, master);
}

fn crash_while_the_operator_is_gone(namespace: &Namespace, master: &str, slave: &str) {
    let operator = Namespace::of_operator();
    let bring_back = Undo("scale deployment/gantry-operator --replicas 2".to_owned());
    operator.kubectl("scale deployment/gantry-operator --replicas 0");
    operator.wait("pods", "to go", |pods| pods["items"] == json!([]));
    let master_pod = Pod::find(namespace, master);
    master_pod.crash();
    namespace.wait("lease/demo-broker-0", "to name the slave", |lease| lease["spec"]["holderIdentity"] == slave);
    master_pod.heal();
    drop(bring_back);
    namespace.wait("rmq/demo", "to catch up", |cluster| cluster["status"]["sets"][0]["master"] == slave);
    operator.wait("deployment/gantry-operator", "to be whole", |it| it["status"]["readyReplicas"] == 2);
}
