//! How long the operator's work takes, and how much memory it needs. `docs/performance.md` has the method.

use std::time::{Duration, Instant};

use gantry_tests::ledger::{Stream, Traffic, now};
use gantry_tests::{Admin, Sdk, numbered};
use serde_json::{Value, json};

use crate::lab::{apply, get, kubectl, list, text};

const PATIENCE: Duration = Duration::from_secs(600);
const TOPICS: usize = 5000;
const CLUSTERS: usize = 100;
const RESOURCES: usize = 2000;

pub async fn measure() {
    println!("| | Measured |\n|---|--:|");
    kubectl("create namespace operations");
    apply(&resource("Cluster", "demo", json!({"brokers": {"sets": 2, "storage": {"size": "1Gi"}}})));
    wait("the cluster", async || is(&cluster(), "Ready")).await;
    edit_under_load().await;
    scale_out().await;
    kubectl("--namespace operations delete rmq demo");
    crowd().await;
    kubectl("delete namespace operations --wait=false");
}

async fn edit_under_load() {
    let (nameserver, mut clients) = (nameserver(), Vec::new());
    for sdk in Sdk::ALL {
        let mut client = Traffic::start_with(sdk, &nameserver, &set(0), 200.0 / 3.0, false).await;
        client.spread_to(&set(1)).await;
        clients.push(client);
    }
    // A set without clients would not wait for them when it stops.
    wait("every client to use both sets", async || {
        let mut all = true;
        for client in &mut clients {
            client.collect().await;
            all &= client.ledger.acked_ends().iter().any(|end| end.lane.set == 1);
        }
        all
    })
    .await;
    for (what, spec) in [
        ("An upgrade of 2 sets of 2", json!({"image": "gantry:next"})),
        ("From 2 replicas to 1", json!({"brokers": {"replicas": 1}})),
        ("An upgrade of 2 sets of 1", json!({"image": "gantry:dev"})),
        ("From 1 replica to 2", json!({"brokers": {"replicas": 2}})),
    ] {
        let (began, from) = (Instant::now(), now());
        kubectl(&format!("--namespace operations patch rmq demo --type merge --patch {}", json!({"spec": spec})));
        wait(what, async || is_settled(&cluster())).await;
        let (seconds, window, mut failed, mut longest_ms) = (began.elapsed().as_secs_f64(), from..now(), 0, 0);
        for client in &mut clients {
            client.collect().await;
            let outage = client.ledger.outage(&window, &[Stream::Sync, Stream::Async, Stream::Ordered]);
            (failed, longest_ms) = (failed + outage.failed, outage.acks.length().max(longest_ms));
        }
        println!("| {what} | {seconds:.0} s, {failed} failed sends, longest gap between acks {longest_ms} ms |");
    }
}

/// The last surplus pod is gone too.
fn is_settled(cluster: &Value) -> bool {
    let wanted = 2 * cluster["spec"]["brokers"]["replicas"].as_u64().unwrap_or_default();
    ["UpToDate", "Ready", "Scaled"].iter().all(|kind| is(cluster, kind))
        && list("--namespace operations pods -l app.kubernetes.io/component=broker").len() as u64 == wanted
}

async fn scale_out() {
    let (topics, nameserver) = (numbered("topic", 0..TOPICS), Admin::new(&nameserver()));
    set(0).create_topics(&topics).await;
    let asked = Instant::now();
    kubectl("--namespace operations scale rmq/demo --replicas 3");
    wait("the new master", async || nameserver.cluster_info().await.broker_addr_table.len() == 3).await;
    let registered = Instant::now();
    let is_routed = async |topic| nameserver.route(topic).await.is_some_and(|route| route.queue_datas.len() == 2);
    wait("the routes", async || is_routed(&topics[0]).await && is_routed(&topics[TOPICS - 1]).await).await;
    for (from, since) in [("its first registration", registered), ("`kubectl scale`", asked)] {
        println!("| {TOPICS} topics are routed to a new set, from {from} | {:.1} s |", since.elapsed().as_secs_f64());
    }
    let held = set(2).topics().await.topic_config_table;
    assert!(topics.iter().all(|topic| held.contains_key(topic)), "the new set lacks a topic");
}

/// No node takes these pods.
async fn crowd() {
    let (nowhere, names) = (json!({"nodeSelector": {"none": "none"}}), numbered("crowd", 0..CLUSTERS));
    let clusters =
        names.iter().map(|name| resource("Cluster", name, json!({"brokers": nowhere, "nameServers": nowhere})));
    let topics =
        (0..RESOURCES).map(|at| resource("Topic", &format!("topic-{at}"), json!({"cluster": names[at % CLUSTERS]})));
    apply(&json!({"apiVersion": "v1", "kind": "List", "items": clusters.chain(topics).collect::<Vec<_>>()}));
    wait("every cluster and topic to be seen to", async || {
        tokio::time::sleep(Duration::from_secs(10)).await;
        let pods = list("--namespace operations pods -l rocketmq.gantry.dev/role");
        pods.len() == 2 * CLUSTERS && list("--namespace operations rmqtopic").iter().all(|it| it["status"].is_object())
    })
    .await;
    tokio::time::sleep(Duration::from_secs(30)).await;
    let statuses = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    let statuses = statuses.filter_map(|process| std::fs::read_to_string(process.path().join("status")).ok());
    let peak_kib = |status: String| {
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
        line.trim().trim_end_matches(" kB").parse::<u32>().ok().filter(|_| status.starts_with("Name:\tgantry-operator"))
    };
    let peak = f64::from(statuses.filter_map(peak_kib).max().expect("the operator runs")) / 1024.0;
    println!(
        "| The operator's peak resident memory, with {CLUSTERS} clusters and {RESOURCES} topic resources | {peak:.1} MiB |"
    );
}

fn resource(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "rocketmq.gantry.dev/v1alpha1", "kind": format!("RocketMQ{kind}"),
        "metadata": {"name": name, "namespace": "operations"}, "spec": spec})
}

fn cluster() -> Value {
    // Each look is a process, which must not take the machine from what is measured.
    std::thread::sleep(Duration::from_millis(400));
    get("--namespace operations rmq/demo")
}

fn is(cluster: &Value, kind: &str) -> bool {
    let mut conditions = cluster["status"]["conditions"].as_array().into_iter().flatten();
    conditions.any(|it| {
        it["type"] == kind && it["status"] == "True" && it["observedGeneration"] == cluster["metadata"]["generation"]
    })
}

fn nameserver() -> String {
    format!("{}:9876", text(&cluster()["status"]["nameServers"]["clusterIP"]))
}

fn set(index: usize) -> Admin {
    let pod = get(&format!("--namespace operations pod/demo-broker-{index}-0"));
    Admin::new(&format!("{}:10911", text(&pod["status"]["podIP"])))
}

async fn wait(what: &str, mut is_done: impl AsyncFnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !is_done().await {
        assert!(Instant::now() < deadline, "waited {PATIENCE:?} in vain for {what}");
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}
