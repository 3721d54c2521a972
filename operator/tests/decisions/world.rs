//! A cluster and its objects, as plain data to plan from.

use std::collections::{BTreeMap, BTreeSet};

use gantry_operator::cluster::{Cluster, Request, RequestKind};
use gantry_operator::crd::ClusterStatus;
use gantry_operator::layout::{known_sets, lay_out};
use gantry_operator::names::{OPERATOR, SET_LABEL};
use gantry_operator::observed::Observed;
use gantry_operator::plan::{Action, Plan, Seed, Step, plan, repoint};
use gantry_operator::report::{self, Outcome};
use gantry_operator::validate::{Installation, validate};
use gantry_protocol::scaling::Survey;
use gantry_replication::{RECORD_ANNOTATION, Record};
use k8s_openapi::api::core::v1::{NodeAddress, Pod, Secret};
use k8s_openapi::jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub const SET: &str = "demo-broker-0";
pub const NAMESERVERS: [&str; 2] = ["demo-namesrv-a", "demo-namesrv-b"];

pub struct World {
    pub cluster: Cluster,
    objects: Vec<Value>,
    created: u32,
    writes: u32,
    cordoned_nodes: Vec<String>,
    /// What each set's master says when it is ready. Without an entry, it says that all is well.
    pub surveys: BTreeMap<String, Survey>,
    /// By nameserver pod and listener.
    pub advertised: BTreeMap<(String, String), BTreeSet<String>>,
    pub second: i64,
}

impl World {
    pub fn new(spec: Value) -> Self {
        let metadata = json!({"name": "demo", "namespace": "shop", "uid": "cluster-uid", "generation": 1});
        let resource = json!({"apiVersion": "rocketmq.gantry.dev/v1alpha1", "kind": "RocketMQCluster",
            "metadata": metadata, "spec": spec});
        Self {
            cluster: Cluster::new(typed(&resource)).unwrap(),
            objects: Vec::new(),
            created: 0,
            writes: 0,
            cordoned_nodes: Vec::new(),
            surveys: BTreeMap::new(),
            advertised: BTreeMap::new(),
            second: 0,
        }
    }

    /// The default cluster with ready pods, where replica 1 leads epoch 3.
    pub fn running() -> Self {
        let mut world = Self::new(json!({}));
        world.settle();
        world.start_pod("StatefulSet", SET, "demo-broker-0-0");
        world.start_pod("StatefulSet", SET, "demo-broker-0-1");
        world.start_nameservers();
        world.elect(1, &[0, 1]);
        world.settle();
        world
    }

    pub fn edit(&mut self, spec: Value) {
        self.cluster.spec = typed(&spec);
        self.cluster.generation += 1;
    }

    pub fn plan(&self) -> Plan {
        self.decide(self.second).0
    }

    pub fn status(&self, second: i64) -> ClusterStatus {
        self.decide(second).1
    }

    fn decide(&self, second: i64) -> (Plan, ClusterStatus) {
        let installation = Installation { default_image: "gantry:test".into(), namespace: "gantry-system".into() };
        let settings = validate(&self.cluster.spec, &installation).unwrap();
        let (mut cluster, observed, now) =
            (self.cluster.clone(), self.observed(), Timestamp::from_second(second).unwrap());
        lay_out(&mut cluster, Some(&settings), &observed);
        let plan = plan(&cluster, &settings, &observed, now);
        let status = report::status(&cluster, &observed, &Outcome::applied(plan.notes.clone(), &[]), now);
        (plan, status)
    }

    /// Plans, stores and reports until nothing is left to do, and returns every step.
    pub fn settle(&mut self) -> Vec<Step> {
        let mut all = Vec::new();
        for _ in 0..8 {
            self.point_services();
            let (plan, status) = self.decide(self.second);
            let steps = plan.chains.concat();
            self.cluster.status = status;
            if steps.is_empty() {
                return all;
            }
            steps.iter().for_each(|step| self.store(step));
            all.extend(steps);
        }
        panic!("the plans never end: {:#?}", summary(&all));
    }

    pub fn request(&mut self, kind: RequestKind, pod: &str) {
        self.cluster.request = Some(Request { kind, target: pod.to_owned() });
    }

    /// Each pod's node is named like the pod.
    pub fn cordon(&mut self, node: &str) {
        self.cordoned_nodes.push(node.to_owned());
    }

    pub fn point_services(&mut self) {
        let observed = self.observed();
        for service in &observed.services {
            if let Some(patch) = repoint(
                service,
                observed.leases.iter().find(|lease| {
                    lease.metadata.name.as_ref() == service.metadata.labels.as_ref().unwrap().get(SET_LABEL)
                }),
            ) {
                merge(self.object("Service", service.metadata.name.as_ref().unwrap()), &patch);
            }
        }
    }

    pub fn change_record(&mut self, change: impl FnOnce(&mut Value)) {
        let mut record = json!(self.record());
        change(&mut record);
        self.set_record(&record.to_string());
    }

    pub fn object(&mut self, kind: &str, name: &str) -> &mut Value {
        let found = self.objects.iter_mut().find(|object| object["kind"] == kind && object["metadata"]["name"] == name);
        found.unwrap_or_else(|| panic!("there is no {kind} {name}"))
    }

    pub fn add(&mut self, object: Value) {
        self.objects.push(object);
    }

    pub fn remove(&mut self, kind: &str, name: &str) {
        self.objects.retain(|object| object["kind"] != kind || object["metadata"]["name"] != name);
    }

    pub fn record(&self) -> Record {
        self.observed().record(&self.cluster.sets().next().unwrap()).unwrap()
    }

    pub fn set_record(&mut self, annotation: &str) {
        self.object("Lease", SET)["metadata"]["annotations"][RECORD_ANNOTATION] = json!(annotation);
    }

    pub fn elect(&mut self, master: u32, in_sync: &[u32]) {
        self.elect_in(SET, master, in_sync);
    }

    pub fn elect_in(&mut self, set: &str, master: u32, in_sync: &[u32]) {
        let identity = |replica: u32| json!({"replica": replica, "volume": "a", "run": "b"});
        let run = |replica| {
            let mut run = identity(replica);
            merge(&mut run, &json!({"address": "", "node": "", "log": {"lastEpoch": 2, "end": 4096}}));
            run
        };
        let annotation = &mut self.object("Lease", set)["metadata"]["annotations"][RECORD_ANNOTATION];
        let mut record: Value = serde_json::from_str(annotation.as_str().unwrap()).unwrap();
        let seq = record["seq"].as_u64().unwrap() + 1;
        let runs: Vec<_> = (0..=in_sync.iter().copied().fold(1, u32::max)).map(run).collect();
        let in_sync: Vec<_> = in_sync.iter().copied().map(identity).collect();
        merge(
            &mut record,
            &json!({"seq": seq, "epoch": 3, "master": master, "inSync": in_sync, "runs": runs, "order": null}),
        );
        *annotation = json!(record.to_string());
    }

    pub fn crash(&mut self, pod: &str, exit: Value) {
        let state = json!({"waiting": {"reason": "CrashLoopBackOff"}});
        self.object("Pod", pod)["status"] =
            json!({"containerStatuses": [{"name": "broker", "state": state, "lastState": {"terminated": exit}}]});
    }

    /// As its StatefulSet now has it, and ready.
    pub fn start_broker(&mut self, name: &str) {
        self.remove("Pod", name);
        self.start_pod("StatefulSet", name.rsplit_once('-').unwrap().0, name);
    }

    /// As their Deployment now has them, and ready.
    pub fn start_nameservers(&mut self) {
        for name in NAMESERVERS {
            self.remove("Pod", name);
            self.start_pod("Deployment", "demo-namesrv", name);
        }
    }

    pub fn bind_claim(&mut self, pod: &str, size: &str) {
        let (name, size) = (format!("data-{pod}"), json!({"storage": size}));
        self.remove("PersistentVolumeClaim", &name);
        self.add(json!({"kind": "PersistentVolumeClaim", "metadata": {"name": name, "uid": name},
            "spec": {"resources": {"requests": size}}, "status": {"phase": "Bound", "capacity": size}}));
    }

    pub fn has(&self, kind: &str, name: &str) -> bool {
        self.observed().metadata(kind, name).is_some()
    }

    fn start_pod(&mut self, kind: &str, parent: &str, name: &str) {
        let parent = self.object(kind, parent);
        let owner = json!({"apiVersion": "apps/v1", "kind": kind, "name": "", "uid": parent["metadata"]["uid"],
            "controller": true});
        let mut pod = parent["spec"]["template"].clone();
        let metadata = json!({"name": name, "uid": name, "ownerReferences": [owner]});
        let status = json!({"conditions": [{"type": "Ready", "status": "True"}]});
        pod["spec"]["nodeName"] = json!(name);
        merge(&mut pod, &json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "status": status}));
        self.add(pod);
    }

    fn store(&mut self, Step { action, manifest }: &Step) {
        let mut body = manifest.body.clone();
        body["metadata"]["managedFields"] = json!([{"manager": OPERATOR, "operation": "Apply", "fieldsV1": {}}]);
        if manifest.kind() == "Secret" {
            self.writes += 1;
            body["metadata"]["resourceVersion"] = json!(self.writes.to_string());
        }
        match action {
            Action::Create(seed) => {
                self.created += 1;
                body["metadata"]["uid"] = json!(format!("uid-{}", self.created));
                match (manifest.kind(), seed) {
                    (_, Seed::ClusterIp(ip)) => body["spec"]["clusterIP"] = json!(ip),
                    ("Service", _) => body["spec"]["clusterIP"] = json!(format!("10.96.0.{}", self.created)),
                    ("Lease", _) => body["metadata"]["annotations"][RECORD_ANNOTATION] = json!(Record::placeholder()),
                    ("StatefulSet", _) => body["status"] = json!({"replicas": 0}),
                    _ => {}
                }
                if body["spec"]["type"].is_string() && body["spec"]["ports"][0]["nodePort"].is_null() {
                    let chosen = if let Seed::NodePort(port) = seed { *port as u32 } else { 30_000 + self.created };
                    body["spec"]["ports"][0]["nodePort"] = json!(chosen);
                }
                self.add(body);
            }
            Action::Dismiss(_) => self.cluster.request = None,
            Action::Delete(_) | Action::Kill(_) => self.remove(manifest.kind(), manifest.name()),
            _ => merge(self.object(manifest.kind(), manifest.name()), &body),
        }
    }

    fn observed(&self) -> Observed {
        let (secrets, given_secrets) =
            self.all::<Secret>("Secret").into_iter().partition(|secret| self.cluster.may_manage(&secret.metadata));
        let node = |pod: Pod| {
            let name = pod.spec?.node_name?;
            Some((name.clone(), vec![NodeAddress { type_: "InternalIP".into(), address: format!("{name}.nodes") }]))
        };
        let mut observed = Observed {
            secrets,
            given_secrets,
            node_addresses: self.all("Pod").into_iter().filter_map(node).collect(),
            advertised: self.advertised.clone(),
            objects: self.objects.iter().map(|object| (typed(&object["kind"]), typed(&object["metadata"]))).collect(),
            services: self.all("Service"),
            leases: self.all("Lease"),
            stateful_sets: self.all("StatefulSet"),
            pods: self.all("Pod"),
            claims: self.all("PersistentVolumeClaim"),
            cordoned_nodes: self.cordoned_nodes.clone(),
            surveys: BTreeMap::new(),
        };
        for set in known_sets(&self.cluster, &observed) {
            if observed.master_pod(&set).is_some() {
                observed.surveys.insert(set.name.clone(), Ok(self.surveys.get(&set.name).cloned().unwrap_or_default()));
            }
        }
        observed
    }

    fn all<K: DeserializeOwned>(&self, kind: &str) -> Vec<K> {
        self.objects.iter().filter(|object| object["kind"] == kind).map(typed).collect()
    }
}

/// Each step as in "Update ConfigMap demo-namesrv".
pub fn summary(steps: &[Step]) -> Vec<String> {
    let verb = |action: &Action| format!("{action:?}").split('(').next().unwrap().to_owned();
    steps.iter().map(|step| format!("{} {}", verb(&step.action), step.manifest)).collect()
}

fn typed<T: DeserializeOwned>(value: &Value) -> T {
    T::deserialize(value).unwrap()
}

fn merge(target: &mut Value, patch: &Value) {
    match patch {
        Value::Object(fields) => {
            fields.iter().for_each(|(key, value)| merge(&mut target[key], value));
            target.as_object_mut().into_iter().for_each(|object| object.retain(|_, value| !value.is_null()));
        }
        other => *target = other.clone(),
    }
}
