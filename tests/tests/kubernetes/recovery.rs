//! What is deleted or edited comes back.

use gantry_tests::numbered;
use serde_json::{Value, json};

use crate::support::{Namespace, condition, small, text};

const PODS: [&str; 2] = ["demo-broker-0-0", "demo-broker-0-1"];

/// A master and a slave, and the messages that they have acknowledged.
struct Scene {
    namespace: Namespace,
    sent: Vec<String>,
}

impl Scene {
    async fn new(purpose: &str) -> Self {
        let namespace = Namespace::new(purpose);
        namespace.apply(&small(1, 2));
        namespace.create_topic("orders", &[text(&namespace.ready()["sets"][0]["master"])]).await;
        let mut scene = Self { namespace, sent: Vec::new() };
        scene.send_more().await;
        scene
    }

    async fn send_more(&mut self) {
        let more = numbered("order", self.sent.len()..self.sent.len() + 20);
        self.namespace.go_client().await.send("orders", &more).await;
        self.sent.extend(more);
    }

    async fn assert_nothing_is_lost(&self) {
        self.namespace.assert_delivers("orders", &self.sent).await;
    }
}

fn epoch(status: &Value) -> u64 {
    status["sets"][0]["epoch"].as_u64().unwrap()
}

#[tokio::test]
#[ignore = "needs Kubernetes"]
async fn a_deleted_slave_a_deleted_master_and_both_at_once_come_back_with_every_message() {
    let mut scene = Scene::new("pods").await;
    let first = scene.namespace.ready();
    let master = text(&first["sets"][0]["master"]);
    scene.namespace.restart(PODS[usize::from(master == PODS[0])]);
    scene.send_more().await;

    let second = scene.namespace.restart(master);
    assert!(epoch(&second) > epoch(&first));
    assert_eq!(scene.namespace.names("pods -l rocketmq.gantry.dev/role=master"), [text(&second["sets"][0]["master"])]);
    scene.send_more().await;

    scene.namespace.kubectl("delete pods --grace-period 1 -l app.kubernetes.io/component=broker");
    for pod in PODS {
        scene.namespace.wait(&format!("pod/{pod}"), "to be ready", |pod| condition(pod, "Ready")["status"] == "True");
    }
    assert!(epoch(&scene.namespace.ready()) > epoch(&second));
    scene.send_more().await;
    scene.assert_nothing_is_lost().await;
}

#[tokio::test]
#[ignore = "needs Kubernetes"]
async fn a_deleted_lease_deleted_services_and_a_new_replica_cost_no_message_and_no_restart() {
    let mut scene = Scene::new("objects").await;
    let first = scene.namespace.ready();
    scene.namespace.replace("lease/demo-broker-0", |lease| lease["spec"]["holderIdentity"].is_string());
    scene.namespace.wait("rmq/demo", "to show a later epoch", |cluster| epoch(&cluster["status"]) > epoch(&first));
    scene.send_more().await;

    for service in PODS.into_iter().chain(["demo-namesrv"]).map(|name| format!("service/{name}")) {
        let ip = scene.namespace.get(&service)["spec"]["clusterIP"].take();
        assert_eq!(scene.namespace.replace(&service, |_| true)["spec"]["clusterIP"], ip);
    }
    scene.send_more().await;

    scene.namespace.patch("rmq/demo", json!({"spec": {"brokers": {"replicas": 3}}}));
    assert_eq!(scene.namespace.ready()["inSync"], "3/3");
    scene.assert_nothing_is_lost().await;
    assert_eq!(condition(&scene.namespace.get("rmq/demo"), "UpToDate")["status"], "True");
    for pod in scene.namespace.list("pods -l app.kubernetes.io/component=broker") {
        assert_eq!(pod["status"]["containerStatuses"][0]["restartCount"], 0);
    }
}

#[test]
#[ignore = "needs Kubernetes"]
fn edits_to_owned_objects_are_undone_and_orphans_are_adopted_with_their_contents() {
    let namespace = Namespace::without_pods("edits");
    namespace.apply(&small(1, 2));
    namespace.wait("statefulset/demo-broker-0", "to exist", |_| true);
    let edits = [
        ("statefulset/demo-broker-0", "/spec/replicas", json!({"spec": {"replicas": 0}})),
        ("configmap/demo-broker-0", "/data", json!({"data": {"demo-broker-0-1.conf": null}})),
        ("service/demo-broker-0-0", "/spec/ports", json!({"spec": {"ports": [{"name": "broker", "port": 10911}]}})),
        ("service/demo-broker-0-1", "/spec/selector", json!({"spec": {"selector": {"app": "other"}}})),
        ("role/demo-broker-0", "/rules", json!({"rules": []})),
        ("lease/demo-broker-0", "/metadata/labels", json!({"metadata": {"labels": null}})),
    ];
    for (object, field, edit) in edits {
        let before = namespace.get(object);
        namespace.patch(object, edit);
        namespace.wait(object, "to be repaired", |now| now.pointer(field) == before.pointer(field));
    }

    let contents = || {
        let (secret, lease) = (namespace.get("secret/demo-replication"), namespace.get("lease/demo-broker-0"));
        [&secret["data"]["secret"], &lease["metadata"]["annotations"]["rocketmq.gantry.dev/record"]]
            .map(|it| text(it).to_owned())
    };
    let before = contents();
    namespace.kubectl("delete rmq demo --cascade=orphan");
    namespace.apply(&small(1, 2));
    let uid = namespace.get("rmq/demo")["metadata"]["uid"].take();
    for object in ["secret/demo-replication", "lease/demo-broker-0", "statefulset/demo-broker-0"] {
        namespace.wait(object, "to be adopted", |object| object["metadata"]["ownerReferences"][0]["uid"] == uid);
    }
    assert_eq!(contents(), before);
}
