//! Every operation in turn, while the official clients send and consume.

use gantry_protocol::Command;
use gantry_protocol::code::request::GET_BROKER_CONFIG;
use gantry_tests::ledger::{Stream, Traffic, now};
use gantry_tests::{Sdk, until};
use serde_json::json;

use crate::support::{Namespace, Undo, is_in_lab, small, text};

const SENDS_PER_CLIENT: f64 = 15.0;

#[tokio::test]
#[ignore = "needs Kubernetes"]
async fn clients_notice_no_upgrade_config_change_node_drain_volume_growth_or_autoscaling() {
    if !is_in_lab() {
        return;
    }
    let namespace = Namespace::new("day-two");
    let mut cluster = small(1, 2);
    cluster["spec"]["brokers"]["podLabels"] = json!({"drain": namespace.name});
    namespace.apply(&cluster);
    namespace.ready();
    let (nameserver, mut clients) = (namespace.nameserver_address().await, Vec::new());
    for sdk in Sdk::ALL {
        clients.push(Traffic::start_with(sdk, &nameserver, &namespace.set(0), SENDS_PER_CLIENT, false).await);
    }
    wait_for_flow(&mut clients).await;
    let began = now();

    upgrade(&namespace);
    reconfigure_and_grow(&namespace).await;
    let autoscaling = json!({"maxSets": 3, "targetMessagesPerSecond": 10, "scaleOutWindowSeconds": 0,
        "scaleInWindowSeconds": 5});
    namespace.edit_brokers(json!({"autoscaling": autoscaling}));
    namespace.wait_event("Scaled from 1 to 3 sets: for 0 s producers have sent at least");
    namespace.wait_phases(&["Serving", "Joining", "Joining"]);
    drain_the_masters_node(&namespace);
    namespace.wait_phases(&["Serving"; 3]);
    until("every client to send to every set", async || {
        let mut lanes = 0;
        for client in &mut clients {
            client.collect().await;
            lanes += client.ledger.acked_ends().len();
        }
        // Four plain queues on each set, and the two ordered ones, which stay where they are.
        lanes == clients.len() * (3 * 4 + 2)
    })
    .await;

    namespace.edit_brokers(json!({"autoscaling": {"targetMessagesPerSecond": 1000}}));
    namespace.wait_phases(&["Serving", "Draining", "Draining"]);
    Namespace::restart_operator();
    namespace.wait_phases(&["Serving", "Closing", "Closing"]);
    for client in &mut clients {
        client.collect().await;
        for set in [1, 2] {
            client.audit_set(set, &namespace.set(set)).await;
        }
    }
    namespace.wait("pods -l app.kubernetes.io/component=broker", "to be two", |it| {
        it["items"].as_array().unwrap().len() == 2
    });

    let mut outages = Vec::new();
    for client in &mut clients {
        client.collect().await;
        let (ends, ended) = (client.ledger.acked_ends(), now());
        until("every delivery", async || {
            client.collect().await;
            client.ledger.undelivered(&ends).is_empty()
        })
        .await;
        client.audit_everything(&namespace.set(0)).await;
        outages.push((client.sdk, client.ledger.outage(&(began..ended), &[Stream::Sync])));
        assert!(client.ledger.violations().is_empty(), "{:?}: {:#?}", client.sdk, client.ledger.violations());
    }
    // Seen together, the gaps tell a stalled broker from a stalled client.
    assert!(outages.iter().all(|(_, outage)| outage.failed == 0), "{outages:#?}");
}

async fn wait_for_flow(clients: &mut [Traffic]) {
    let since = now();
    for client in clients {
        until("messages to flow", async || {
            client.collect().await;
            client.ledger.flows_since(since)
        })
        .await;
    }
}

/// It also turns TLS on, which these plain clients must not notice either.
fn upgrade(namespace: &Namespace) {
    namespace.patch("rmq/demo", json!({"spec": {"image": "gantry:next", "tls": {"mode": "permissive"}}}));
    namespace.wait_reason("demo", "UpToDate", "Current");
    namespace.ready();
    let pods = namespace.list("pods -l app.kubernetes.io/component=broker").into_iter().chain(namespace.namesrv_pods());
    assert_eq!(pods.map(|pod| pod["spec"]["containers"][0]["image"].clone()).collect::<Vec<_>>(), ["gantry:next"; 3]);
}

async fn reconfigure_and_grow(namespace: &Namespace) {
    let runs = namespace.broker_runs();
    namespace.edit_brokers(json!({"config": {"fileReservedTime": 11}, "storage": {"size": "2Gi"}}));
    namespace.wait_reason("demo", "UpToDate", "Current");
    let config = namespace.set(0);
    until("the config", async || {
        let answer = config.call_ok(Command::request(GET_BROKER_CONFIG)).await;
        String::from_utf8_lossy(&answer.body).contains("fileReservedTime=11\n")
    })
    .await;
    namespace.wait_reason("demo", "Scaled", "Settled");
    assert!(config.survey().await.disk_bytes > 3 << 29);
    assert_eq!(namespace.broker_runs(), runs);
}

fn drain_the_masters_node(namespace: &Namespace) {
    let master = namespace.get("rmq/demo")["status"]["sets"][0]["master"].take();
    let node = text(&namespace.get(&format!("pod/{}", text(&master)))["spec"]["nodeName"]).to_owned();
    let _uncordon = Undo(format!("uncordon {node}"));
    let selector = format!("drain={},rocketmq.gantry.dev/set=demo-broker-0", namespace.name);
    namespace.kubectl(&format!("drain {node} --pod-selector {selector} --timeout 2m"));
    assert_ne!(namespace.get("rmq/demo")["status"]["sets"][0]["master"], master);
}
