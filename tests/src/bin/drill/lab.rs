//! The cluster under drill, seen through kubectl.

use std::io::Write;
use std::process::{Command, Stdio};

use gantry_protocol::Epoch;
use gantry_replication::{RECORD_ANNOTATION, Record, ReplicaId};
use gantry_tests::{Admin, repository};
use serde_json::{Value, json};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    pub replicas: u32,
    pub sync_flush: bool,
}

fn try_run(command: &mut Command, input: &str) -> Result<String, String> {
    // Outside the lab, kubectl may well be aimed at a cluster that matters.
    let host = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
    assert!(host.trim() == "hub" && std::env::var_os("KUBELAB_DIR").is_some(), "run this through scripts/drill");
    let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let mut child = child.unwrap_or_else(|error| panic!("{command:?}: {error}"));
    child.stdin.take().expect("piped").write_all(input.as_bytes()).expect("the command reads its input");
    let output = child.wait_with_output().expect("the command ends");
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    if output.status.success() {
        Ok(text(&output.stdout))
    } else {
        Err(format!("{command:?}: {}", text(&output.stderr)))
    }
}

fn try_kubectl(arguments: &str, input: &str) -> Result<String, String> {
    try_run(Command::new("kubectl").args(arguments.split_whitespace()), input)
}

fn succeed(outcome: Result<String, String>) -> String {
    outcome.unwrap_or_else(|errors| panic!("{errors}"))
}

pub fn get(arguments: &str) -> Value {
    serde_json::from_str(&succeed(try_kubectl(&format!("get -o json {arguments}"), ""))).expect("kubectl prints JSON")
}

pub fn list(arguments: &str) -> Vec<Value> {
    get(arguments)["items"].as_array().cloned().unwrap_or_default()
}

pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

pub fn kubectl(arguments: &str) {
    succeed(try_kubectl(arguments, ""));
}

pub fn apply(object: &Value) {
    succeed(try_kubectl("apply -f -", &object.to_string()));
}

pub fn kubelab(arguments: &str) {
    succeed(try_run(Command::new(repository("tests/kubelab/kubelab")).args(arguments.split_whitespace()), ""));
}

pub fn nodes() -> Vec<String> {
    list("nodes").iter().map(|node| text(&node["metadata"]["name"])).collect()
}

#[derive(Clone, Debug)]
pub struct Pod {
    pub name: String,
    pub node: String,
    pub ip: String,
}

impl Pod {
    pub fn admin(&self) -> Admin {
        Admin::new(&format!("{}:10911", self.ip))
    }
}

/// A replica set in which everyone is in sync.
#[derive(Clone, Debug)]
pub struct Roles {
    pub epoch: Epoch,
    pub master: Pod,
    pub slaves: Vec<Pod>,
}

impl Roles {
    pub fn all(&self) -> impl Iterator<Item = &Pod> {
        std::iter::once(&self.master).chain(&self.slaves)
    }
}

pub struct Lab {
    namespace: String,
    pub name: String,
    /// Whether the drill made the cluster, and so deletes it.
    own: bool,
}

impl Lab {
    pub fn existing(path: &str) -> Self {
        let (namespace, name) = path.split_once('/').expect("--cluster takes NAMESPACE/NAME");
        Self { namespace: namespace.to_owned(), name: name.to_owned(), own: false }
    }

    pub fn create(shape: Shape) -> Self {
        let lab = Self { namespace: "drill".to_owned(), name: "drill".to_owned(), own: true };
        lab.delete();
        kubectl("create namespace drill");
        let config = if shape.sync_flush { json!({"flushDiskType": "SYNC_FLUSH"}) } else { json!({}) };
        let apart =
            json!([{"topologyKey": "kubernetes.io/hostname", "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}]);
        let cluster = json!({"apiVersion": "rocketmq.gantry.dev/v1alpha1", "kind": "RocketMQCluster",
            "metadata": {"name": lab.name, "namespace": lab.namespace},
            "spec": {"brokers": {"replicas": shape.replicas, "config": config, "topologySpreadConstraints": apart}}});
        apply(&cluster);
        lab.kubectl("wait --for condition=Ready rmq/drill --timeout 5m");
        lab
    }

    /// Without the grace period, in which the brokers would wait for clients that are gone.
    pub fn delete(&self) {
        if self.own && try_kubectl("get namespace drill", "").is_ok() {
            self.kubectl("delete rmq,statefulsets --all");
            self.kubectl("delete pods --all --grace-period 1 --wait=false");
            kubectl("delete namespace drill");
        }
    }

    pub fn kubectl(&self, arguments: &str) {
        kubectl(&format!("--namespace {} {arguments}", self.namespace));
    }

    pub fn set(&self) -> String {
        format!("{}-broker-0", self.name)
    }

    /// The cluster's replicas and flush mode in words, the nameserver addresses for Java and for Go, and the gRPC endpoint.
    pub fn describe(&self) -> [String; 4] {
        let cluster = get(&format!("--namespace {} rmq/{}", self.namespace, self.name));
        let (brokers, nameservers) = (&cluster["spec"]["brokers"], &cluster["status"]["nameServers"]);
        assert_eq!(brokers["sets"], 1, "the drill needs a cluster of one replica set");
        let flush = brokers["config"]["flushDiskType"].as_str().unwrap_or("ASYNC_FLUSH");
        [
            format!("{} replicas, {flush}", brokers["replicas"]),
            text(&nameservers["address"]),
            text(&nameservers["goAddress"]),
            text(&cluster["status"]["grpcAddress"]),
        ]
    }

    pub fn record(&self) -> Result<Record, String> {
        let lease = try_kubectl(&format!("get -o json --namespace {} lease/{}", self.namespace, self.set()), "")?;
        let metadata = &serde_json::from_str::<Value>(&lease).expect("kubectl prints JSON")["metadata"];
        Record::from_annotation(metadata["annotations"][RECORD_ANNOTATION].as_str(), &text(&metadata["uid"]))
            .map_err(|error| error.to_string())
    }

    /// The roles, if every replica is in sync and every pod is ready; otherwise what is missing.
    pub fn whole(&self) -> Result<Roles, String> {
        let pods = list(&format!("--namespace {} pods -l rocketmq.gantry.dev/cluster={}", self.namespace, self.name));
        pods.iter().for_each(|pod| self.skip_back_off(pod));
        pods.iter().try_for_each(check_ready)?;
        let record = self.record()?;
        let pod = |replica: ReplicaId| {
            let name = format!("{}-{replica}", self.set());
            let pod = pods.iter().find(|pod| pod["metadata"]["name"] == name).ok_or(format!("{name} is missing"))?;
            let (node, ip) = (text(&pod["spec"]["nodeName"]), text(&pod["status"]["podIP"]));
            let in_sync = record.member(replica).is_some_and(|member| record.is_latest(member));
            let announced = record.announcement(replica).is_some_and(|run| run.address.starts_with(&format!("{ip}:")));
            if in_sync && announced { Ok(Pod { name, node, ip }) } else { Err(format!("{name} is not in sync")) }
        };
        let master = record.master.ok_or("there is no master")?;
        let slaves = (0..record.replicas).map(ReplicaId).filter(|&replica| replica != master).map(pod);
        let roles = Roles { epoch: record.epoch, master: pod(master)?, slaves: slaves.collect::<Result<_, _>>()? };

        let operators = list("--namespace gantry-system pods");
        operators.iter().for_each(|pod| self.skip_back_off(pod));
        operators.iter().try_for_each(check_ready)?;
        if operators.len() < 2 { Err("an operator is missing".to_owned()) } else { Ok(roles) }
    }

    /// The kubelet waits longer after each crash, up to five minutes. A new pod starts at once.
    fn skip_back_off(&self, pod: &Value) {
        let (metadata, state) = (&pod["metadata"], &pod["status"]["containerStatuses"][0]["state"]);
        if state["waiting"]["reason"] == "CrashLoopBackOff" && metadata["deletionTimestamp"].is_null() {
            let (namespace, name) = (text(&metadata["namespace"]), text(&metadata["name"]));
            kubectl(&format!("--namespace {namespace} delete pod {name} --wait=false"));
        }
    }

    /// The recent log of every pod of the cluster and the operator, with times.
    pub fn logs(&self, seconds: u64) -> String {
        let options = format!("--prefix --ignore-errors --tail 500 --since {seconds}s");
        let selections = [
            format!("--namespace {} -l rocketmq.gantry.dev/cluster={}", self.namespace, self.name),
            "--namespace gantry-system -l app.kubernetes.io/name".to_owned(),
        ];
        selections
            .map(|pods| try_kubectl(&format!("logs {pods} {options}"), "").unwrap_or_else(|errors| errors))
            .concat()
    }
}

fn check_ready(pod: &Value) -> Result<(), String> {
    let is_ready = |condition: &Value| condition["type"] == "Ready" && condition["status"] == "True";
    let ready = pod["status"]["conditions"].as_array().is_some_and(|conditions| conditions.iter().any(is_ready));
    let staying = pod["metadata"]["deletionTimestamp"].is_null();
    if ready && staying { Ok(()) } else { Err(format!("{} is not ready", text(&pod["metadata"]["name"]))) }
}
