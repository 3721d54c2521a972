//! The cluster of a test. It is called `demo`, as in the example.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Namespace, text, wait_for};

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

    pub fn edit_brokers(&self, brokers: Value) {
        self.patch("rmq/demo", json!({"spec": {"brokers": brokers}}));
    }

    /// Waits until the message of a condition has these words for the present spec.
    pub fn wait_words(&self, kind: &str, words: &str) -> Value {
        self.wait("rmq/demo", &format!("to say {words:?} in {kind}"), |cluster| {
            cluster["status"]["observedGeneration"] == cluster["metadata"]["generation"]
                && condition(cluster, kind)["message"].as_str().is_some_and(|message| message.contains(words))
        })
    }

    /// Waits until the sets are in these phases, and there are no others.
    pub fn wait_phases(&self, phases: &[&str]) {
        self.wait("rmq/demo", &format!("to have the phases {phases:?}"), |cluster| {
            cluster["status"]["sets"].as_array().is_some_and(|sets| sets.iter().map(|set| &set["phase"]).eq(phases))
        });
    }

    /// By name, the UID and the number of restarts of each broker pod.
    pub fn broker_runs(&self) -> BTreeMap<String, [Value; 2]> {
        let run = |pod: &Value| {
            [&pod["metadata"]["uid"], &pod["status"]["containerStatuses"][0]["restartCount"]].map(Value::clone)
        };
        let pods = self.list("pods -l app.kubernetes.io/component=broker");
        pods.iter().map(|pod| (text(&pod["metadata"]["name"]).to_owned(), run(pod))).collect()
    }

    /// Deletes the operator replica that leads, and waits until another does.
    pub fn restart_operator() {
        let operator = Self::of_operator();
        let holder = |lease: &Value| lease["spec"]["holderIdentity"].as_str().map(str::to_owned);
        let leader =
            holder(&operator.wait("lease/gantry-operator", "to be held", |lease| holder(lease).is_some())).unwrap();
        operator.kubectl(&format!("delete pod {leader} --ignore-not-found"));
        operator
            .wait("lease/gantry-operator", "to change hands", |lease| holder(lease).is_some_and(|new| new != leader));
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
