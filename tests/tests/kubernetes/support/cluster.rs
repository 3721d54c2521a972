//! The cluster of a test. It is called `demo`, as in the example.

use serde_json::{Value, json};

use super::{Namespace, wait_for};

pub fn resource(name: &str, spec: Value) -> Value {
    json!({"apiVersion": "rocketmq.gantry.dev/v1alpha1", "kind": "RocketMQCluster", "metadata": {"name": name},
        "spec": spec})
}

/// One nameserver, and the smallest volumes that clouds sell.
pub fn small(sets: u32, replicas: u32) -> Value {
    let brokers = json!({"sets": sets, "replicas": replicas, "storage": {"size": "1Gi"}});
    resource("demo", json!({"nameServers": {"replicas": 1}, "brokers": brokers}))
}

/// A condition of a cluster or a pod, or null.
pub fn condition<'a>(object: &'a Value, kind: &str) -> &'a Value {
    let conditions = object["status"]["conditions"].as_array();
    conditions.and_then(|all| all.iter().find(|condition| condition["type"] == kind)).unwrap_or(&Value::Null)
}

impl Namespace {
    /// Waits until a condition has this reason for the present spec, and returns the cluster.
    pub fn wait_reason(&self, cluster: &str, kind: &str, reason: &str) -> Value {
        self.wait(&format!("rmq/{cluster}"), &format!("to give {kind} the reason {reason}"), |cluster| {
            cluster["status"]["observedGeneration"] == cluster["metadata"]["generation"]
                && condition(cluster, kind)["reason"] == reason
        })
    }

    /// Waits until `demo` is ready, and returns its status.
    pub fn ready(&self) -> Value {
        let mut cluster = self.wait_reason("demo", "Ready", "Ready");
        assert_eq!(condition(&cluster, "Ready")["status"], "True");
        cluster["status"].take()
    }

    /// Deletes a broker pod, and waits until it and the cluster are ready again.
    pub fn restart(&self, pod: &str) -> Value {
        self.replace(&format!("pod/{pod}"), |pod| condition(pod, "Ready")["status"] == "True");
        self.ready()
    }

    /// Asks for this pod to lead, and waits until it does.
    pub fn switch_over(&self, pod: &str) {
        self.kubectl(&format!("annotate rmq/demo rocketmq.gantry.dev/switchover={pod}"));
        self.wait("rmq/demo", &format!("to be led by {pod}"), |cluster| {
            cluster["metadata"]["annotations"]["rocketmq.gantry.dev/switchover"].is_null()
                && cluster["status"]["sets"][0]["master"] == pod
        });
    }

    /// Waits until the Service of one broker leads to the pod of another, or to its own.
    pub fn wait_served_by(&self, service: &str, pod: &str) {
        let slices = format!("endpointslices -l kubernetes.io/service-name={service}");
        self.wait(&slices, &format!("to lead to {pod}"), |slices| {
            let all = slices["items"].as_array().unwrap().iter().filter_map(|slice| slice["endpoints"].as_array());
            all.flatten().map(|endpoint| &endpoint["targetRef"]["name"]).eq([&json!(pod)])
        });
    }

    pub fn wait_event(&self, words: &str) {
        wait_for(&format!("an Event that says {words:?}"), || {
            let events = self.kubectl("events --for rmq/demo");
            if events.contains(words) { Ok(()) } else { Err(events) }
        });
    }

    pub fn namesrv_pods(&self) -> Vec<Value> {
        let mut pods = self.list("pods -l app.kubernetes.io/component=namesrv");
        pods.retain(|pod| pod["metadata"]["deletionTimestamp"].is_null());
        pods
    }
}
