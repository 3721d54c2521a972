//! A stand-in for the Kubernetes API that serves one Lease, so that elections can be tested without a cluster.
//!
//! It tests the brokers' logic. That they get along with the real API is for the Kubernetes tests to show.

#![allow(clippy::unwrap_used, reason = "it serves only tests and the benchmark")]

use std::convert::Infallible;
use std::path::PathBuf;

use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use gantry_replication::{RECORD_ANNOTATION, Record};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::watch;

use crate::Server;

pub const LEASE: &str = "demo/broker-a";
const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/demo/leases";

#[derive(Clone)]
pub struct Shared {
    lease: Value,
    /// Someone changes a label just before each of this many updates.
    pub edits_to_come: u32,
    pub is_down: bool,
}

pub struct FakeApi {
    pub shared: watch::Sender<Shared>,
    dir: tempfile::TempDir,
}

impl FakeApi {
    pub async fn start(replicas: u32) -> Self {
        let shared =
            watch::Sender::new(Shared { lease: new_lease("first", replicas), edits_to_come: 0, is_down: false });
        let routes =
            Router::new().route(LEASES, get(follow)).route(&format!("{LEASES}/broker-a"), get(read).put(update));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let api = Self { shared: shared.clone(), dir: tempfile::tempdir().unwrap() };
        let config = json!({
            "current-context": "fake",
            "contexts": [{"name": "fake", "context": {"cluster": "fake"}}],
            "clusters": [{"name": "fake", "cluster": {"server": format!("http://{}", listener.local_addr().unwrap())}}],
        });
        std::fs::write(api.kubeconfig(), config.to_string()).unwrap();
        tokio::spawn(axum::serve(listener, routes.with_state(shared)).into_future());
        api
    }

    /// Makes a broker that has not started one of the Lease's replicas.
    pub fn enlist(&self, broker: &mut Server, id: usize) {
        broker.configure(&format!("electionLease={LEASE} replicaId={id} nodeName=node-{id}"));
        broker.set_variable("KUBECONFIG", self.kubeconfig().to_str().unwrap());
        ["HTTPS_PROXY", "https_proxy"].into_iter().for_each(|name| broker.set_variable(name, ""));
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.dir.path().join("kubeconfig")
    }

    pub fn lease(&self) -> Value {
        self.shared.borrow().lease.clone()
    }

    pub fn record(&self) -> Record {
        record_in(&self.lease())
    }

    /// Swaps in what `change` makes of the record, as the operator does.
    pub fn swap(&self, change: impl FnOnce(&Record) -> Option<Record>) {
        self.shared.send_modify(|shared| {
            let record = change(&record_in(&shared.lease)).expect("a change");
            shared.lease["metadata"]["annotations"][RECORD_ANNOTATION] = record.to_annotation().into();
            shared.lease["metadata"]["resourceVersion"] = new_version();
        });
    }

    /// What the operator does when the Lease has been deleted.
    pub fn replace_lease(&self, uid: &str) {
        let replicas = self.record().replicas;
        self.shared.send_modify(|shared| shared.lease = new_lease(uid, replicas));
    }
}

fn record_in(lease: &Value) -> Record {
    let metadata = &lease["metadata"];
    Record::from_annotation(metadata["annotations"][RECORD_ANNOTATION].as_str(), metadata["uid"].as_str().unwrap())
        .unwrap()
}

fn new_lease(uid: &str, replicas: u32) -> Value {
    let annotations = json!({RECORD_ANNOTATION: Record::blank(uid, replicas).to_annotation()});
    let metadata =
        json!({"name": "broker-a", "uid": uid, "resourceVersion": new_version(), "annotations": annotations});
    json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata})
}

fn new_version() -> Value {
    fastrand::u64(..).to_string().into()
}

fn failure(code: StatusCode) -> (StatusCode, String) {
    (
        code,
        json!({"kind": "Status", "status": "Failure", "code": code.as_u16(), "message": code.to_string()}).to_string(),
    )
}

async fn read(State(shared): State<watch::Sender<Shared>>) -> (StatusCode, String) {
    let shared = shared.borrow();
    if shared.is_down { failure(StatusCode::SERVICE_UNAVAILABLE) } else { (StatusCode::OK, shared.lease.to_string()) }
}

async fn update(State(shared): State<watch::Sender<Shared>>, body: String) -> (StatusCode, String) {
    let mut lease: Value = serde_json::from_str(&body).unwrap();
    let mut answer = failure(StatusCode::CONFLICT);
    shared.send_if_modified(|shared| {
        let metadata = &mut shared.lease["metadata"];
        if shared.is_down {
            answer = failure(StatusCode::SERVICE_UNAVAILABLE);
        } else if shared.edits_to_come > 0 {
            shared.edits_to_come -= 1;
            (metadata["labels"], metadata["resourceVersion"]) = (json!({"edited": "yes"}), new_version());
        } else if ["uid", "resourceVersion"].iter().all(|key| metadata[key] == lease["metadata"][key]) {
            lease["metadata"]["resourceVersion"] = new_version();
            answer = (StatusCode::OK, lease.to_string());
            shared.lease = lease;
        }
        answer.0 == StatusCode::OK
    });
    answer
}

async fn follow(State(shared): State<watch::Sender<Shared>>) -> Body {
    let mut changes = shared.subscribe();
    changes.mark_changed();
    Body::from_stream(futures::stream::unfold(changes, async |mut changes| {
        changes.changed().await.ok()?;
        let shared = Some(changes.borrow_and_update().clone()).filter(|shared| !shared.is_down)?;
        Some((Ok::<_, Infallible>(format!("{}\n", json!({"type": "MODIFIED", "object": shared.lease}))), changes))
    }))
}
