use gantry_operator::crd::ClusterStatus;
use gantry_operator::report::news;
use serde_json::json;

use crate::world::{SET, World};

pub fn condition(status: &ClusterStatus, kind: &str) -> String {
    let condition = status.condition(kind).unwrap();
    format!("{} {}: {}", condition.status, condition.reason, condition.message)
}

pub fn events(world: &World) -> Vec<String> {
    let events = news(&world.cluster.status, &world.status(1));
    events.iter().map(|event| format!("{:?} {}: {}", event.kind, event.reason, event.note)).collect()
}

#[test]
fn a_running_cluster_is_ready_and_says_who_leads_and_where_to_connect() {
    insta::assert_snapshot!(serde_yaml::to_string(&World::running().status(0)).unwrap());
}

#[test]
fn time_alone_changes_no_status() {
    let world = World::running();
    assert_eq!(world.status(1000), world.cluster.status);
    assert!(events(&world).is_empty());
}

#[test]
fn a_new_cluster_says_whom_it_waits_for_and_raises_no_alarm() {
    let mut world = World::new(json!({}));
    assert!(events(&world).is_empty());
    world.settle();
    let expected = "False NoMaster: demo-broker-0 has no master: \
                    the election waits for demo-broker-0-0, demo-broker-0-1 to start;";
    assert!(condition(&world.cluster.status, "Ready").starts_with(expected));
}

#[test]
fn a_failover_is_an_event_and_leaves_the_cluster_degraded_while_the_master_is_alone() {
    let mut world = World::running();
    world.elect(0, &[0]);
    assert_eq!(world.status(1).in_sync, "1/2");
    let expected = [
        "Normal Failover: demo-broker-0-0 is master of demo-broker-0 in epoch 3, in place of demo-broker-0-1",
        "Warning BrokerNotReady: demo-broker-0-1 is not in sync",
        "Warning MasterAlone: demo-broker-0-0 is alone: no slave has its latest messages or can take over",
    ];
    assert_eq!(events(&world), expected);
}

#[test]
fn a_crash_is_explained_by_the_last_line_of_output_with_control_characters_escaped() {
    let mut world = World::running();
    world.crash("demo-broker-0-0", json!({"exitCode": 1, "message": "starting\nbad value \u{1b}[2J\n\n"}));
    let expected = "False PodFailing: demo-broker-0-0 exited with code 1: bad value \\u{1b}[2J";
    assert_eq!(condition(&world.status(1), "Ready"), expected);
}

#[test]
fn of_a_json_log_line_only_the_message_is_quoted() {
    let mut world = World::running();
    let line =
        json!({"timestamp": "2026-01-01T00:00:00Z", "level": "ERROR", "message": "bad \"value\"", "target": "fatal"});
    world.crash("demo-broker-0-0", json!({"exitCode": 1, "message": format!("{line}\n")}));
    let expected = "False PodFailing: demo-broker-0-0 exited with code 1: bad \"value\"";
    assert_eq!(condition(&world.status(1), "Ready"), expected);
}

#[test]
fn a_killed_broker_is_not_blamed_on_its_last_line_of_output() {
    let mut world = World::running();
    world.crash("demo-broker-0-0", json!({"exitCode": 137, "reason": "OOMKilled", "message": "all is well\n"}));
    assert_eq!(
        condition(&world.status(1), "Ready"),
        "False PodFailing: demo-broker-0-0 exited with code 137: OOMKilled"
    );
}

#[test]
fn a_new_image_names_the_pods_that_run_the_old_one_and_the_cluster_stays_ready() {
    let mut world = World::running();
    world.edit(json!({"image": "gantry:next"}));
    let status = world.status(1);
    let pods = "demo-namesrv-a, demo-namesrv-b, demo-broker-0-0, demo-broker-0-1";
    assert!(condition(&status, "UpToDate").starts_with("False") && condition(&status, "UpToDate").contains(pods));
    assert!(condition(&status, "Ready").starts_with("True"));
    assert_eq!(status.observed_generation, 2);
}

#[test]
fn a_pod_of_someone_elses_stateful_set_does_not_count() {
    let mut world = World::running();
    world.object("StatefulSet", SET)["metadata"]["uid"] = json!("another");
    assert_eq!(world.status(1).in_sync, "0/2");
}
