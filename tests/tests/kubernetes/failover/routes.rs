//! What clients with default settings see while masters and nameservers come and go.

use std::time::Duration;

use gantry_protocol::Command;
use gantry_protocol::code::request;
use gantry_tests::{Sdk, numbered, until};
use serde_json::json;
use tokio::time::sleep;

use super::load::{Load, assert_kept};
use super::stage::{SET, Stage, TOPIC, master_in_route, queue};
use crate::support::{condition, wait_for};

const OTHER_SET: &str = "demo-broker-1";

#[tokio::test]
#[ignore = "needs Kubernetes"]
async fn offset_queries_find_a_broker_while_the_master_is_dead() {
    let Some(stage) = Stage::new("offsets", 1, 2).await else { return };
    let [master, slave] = stage.replicas();
    let nameservers = stage.each_nameserver();
    // One has its route from before the crash, and the other gets its first one just after.
    let mut clients = [stage.client(Sdk::Java4).await, stage.client(Sdk::Java5).await];
    clients[0].send(TOPIC, numbered("m", 0..100)).await;
    master.crash();

    for client in clients.iter_mut().rev() {
        until("the offsets", async || {
            sleep(Duration::from_millis(200)).await;
            for nameserver in &nameservers {
                master_in_route(nameserver, SET).await;
            }
            let offsets = client.try_offsets(TOPIC, queue(), 0).await;
            match &offsets {
                Ok(offsets) => assert_eq!((offsets.min, offsets.at_time, offsets.max), (0, 0, 100)),
                Err(error) => assert!(!error.contains("not exist"), "{error}"),
            }
            offsets.is_ok()
        })
        .await;
    }
    stage.wait_master(&slave).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Kubernetes"]
async fn a_stopped_master_fails_no_send_and_a_silent_one_loses_no_acknowledged_message() {
    let Some(stage) = Stage::new("two-sets", 2, 2).await else { return };
    let [stopped, successor] = stage.replicas();
    let load = Load::through(stage.client(Sdk::Java4).await);
    load.wait_for_acks(SET).await;

    stage.namespace.kubectl(&format!("delete pod {}", stopped.name));
    stage.wait_master(&successor).await;
    load.wait_for_acks(SET).await;
    assert_eq!(load.outcomes().failures, [""; 0]);

    let silent = stage.master(OTHER_SET);
    silent.silence();
    let other = if silent.name.ends_with("-0") { 1 } else { 0 };
    stage.wait_master(&stage.pod(&format!("{OTHER_SET}-{other}"))).await;
    load.wait_for_acks(OTHER_SET).await;
    let outcomes = load.stop();
    println!("{} sends failed around the silent master", outcomes.failures.len());
    assert_kept(&stage, &outcomes.acks).await;
}

/// Waits for this many ready nameservers, and checks that each lists both replicas.
async fn assert_full_routes(stage: &Stage, count: usize) {
    wait_for("ready nameservers", || {
        let pods = stage.namespace.namesrv_pods();
        let ready = pods.iter().filter(|pod| condition(pod, "Ready")["status"] == "True").count();
        if (ready, pods.len()) == (count, count) { Ok(()) } else { Err(format!("{ready} of {} are ready", pods.len())) }
    });
    let expected = stage.replicas::<2>().map(|pod| stage.stable_address(&pod.name));
    for nameserver in stage.each_nameserver() {
        assert_eq!(master_in_route(&nameserver, SET).await, expected[0]);
        let listed = async || nameserver.route(TOPIC).await.unwrap().broker_datas.remove(0).broker_addrs;
        until("the slave to be listed", async || listed().await.values().eq(&expected)).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Kubernetes"]
async fn nameservers_are_added_and_replaced_without_dns_and_at_no_cost_to_brokers_or_clients() {
    let Some(stage) = Stage::new("new-namesrv", 1, 2).await else { return };
    let (replicas, record) = (stage.replicas::<2>(), stage.record(SET));
    // Worse than any cache: the brokers will never learn the new pods' addresses.
    replicas.iter().for_each(|pod| pod.cut_from_dns());
    let load = Load::through(stage.client(Sdk::Java5).await);
    load.wait_for_acks(SET).await;

    stage.namespace.patch("rmq/demo", json!({"spec": {"nameServers": {"replicas": 3}}}));
    assert_full_routes(&stage, 3).await;
    let kv = |code| Command::request(code).with_field("namespace", "app").with_field("key", "k");
    stage.each_nameserver()[0].call_ok(kv(request::PUT_KV_CONFIG).with_field("value", "v")).await;
    stage.namespace.kubectl("delete pods -l app.kubernetes.io/component=namesrv");
    assert_full_routes(&stage, 3).await;
    for nameserver in stage.each_nameserver() {
        assert_eq!(nameserver.call_ok(kv(request::GET_KV_CONFIG)).await.fields.get("value"), Some("v"));
    }

    load.wait_for_acks(SET).await;
    let outcomes = load.stop();
    assert_eq!(outcomes.failures, [""; 0]);
    assert_kept(&stage, &outcomes.acks).await;
    assert_eq!(stage.record(SET).runs, record.runs, "a broker restarted");

    // These nameservers know the brokers only through their own calls, and must follow a failover too.
    stage.wait_whole(SET).await;
    let [master, slave] = stage.replicas();
    master.crash();
    stage.wait_master(&slave).await;
}
