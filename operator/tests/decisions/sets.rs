//! A second set on its way in and out.

use gantry_operator::cluster::RequestKind::AbandonBacklog;
use gantry_operator::crd::Phase;
use gantry_protocol::scaling::{Blocker, Stage, Survey};
use serde_json::json;

use crate::report::condition;
use crate::rolling::moves;
use crate::world::{SET, World};

const SECOND: &str = "demo-broker-1";
const PODS: [&str; 2] = ["demo-broker-1-0", "demo-broker-1-1"];

impl World {
    pub fn with_two_sets() -> Self {
        let mut world = Self::running();
        world.edit(json!({"brokers": {"sets": 2}}));
        world.settle();
        PODS.into_iter().for_each(|pod| world.start_broker(pod));
        world.elect_in(SECOND, 0, &[0, 1]);
        world.settle();
        world
    }
}

fn leaving() -> World {
    let mut world = World::with_two_sets();
    world.edit(json!({}));
    world
}

fn backlog() -> Blocker {
    Blocker::Backlog { topic: "orders".into(), group: Some("billing".into()), messages: 345 }
}

/// The stage that the second set is told to enter, after so many seconds in this one.
fn ordered(world: &mut World, stage: Stage, seconds: u64, blockers: &[Blocker]) -> Option<Stage> {
    let ip = world.object("Service", "demo-broker-0-0")["spec"]["clusterIP"].as_str().unwrap().to_owned();
    let heir = matches!(stage, Stage::Draining | Stage::Hidden).then(|| format!("{ip}:10911"));
    let survey = Survey { stage, stage_age_ms: seconds * 1000, heir, blockers: blockers.into(), ..Survey::default() };
    world.surveys.insert(SECOND.into(), survey);
    Some(world.plan().errands.pop()?.then?.stage)
}

fn phase(world: &World) -> Option<Phase> {
    Some(world.status(0).set(SECOND)?.phase)
}

#[test]
fn a_new_set_is_read_only_until_consumers_have_found_it_and_opens_at_once_if_there_are_none() {
    let mut world = World::with_two_sets();
    assert_eq!(ordered(&mut world, Stage::Hidden, 0, &[]), Some(Stage::Open));
    world.surveys.insert(SET.into(), Survey { members: 1, ..Survey::default() });
    assert_eq!(ordered(&mut world, Stage::Hidden, 0, &[]), Some(Stage::Joining));
    assert_eq!([54, 55].map(|age| ordered(&mut world, Stage::Joining, age, &[])), [None, Some(Stage::Open)]);
    assert!(condition(&world.status(0), "Ready").starts_with("False SetNotOpen"));
}

#[test]
fn the_grpc_endpoint_leads_to_no_hidden_set_or_lost_replica_and_to_a_new_pod_of_the_first_without_the_operator() {
    let is_behind = |world: &mut World, pod| {
        let selector = world.object("Service", "demo-grpc")["spec"]["selector"].clone();
        let labels = &world.object("Pod", pod)["metadata"]["labels"];
        selector.as_object().unwrap().iter().all(|(key, value)| labels[key] == *value)
    };
    let mut world = World::with_two_sets();
    for (stage, is_used) in [(Stage::Hidden, false), (Stage::Joining, true), (Stage::Open, true)] {
        ordered(&mut world, stage, 0, &[]);
        world.settle();
        assert_eq!(is_behind(&mut world, PODS[1]), is_used, "{stage:?}");
    }
    world.elect(1, &[1]);
    world.settle();
    assert_eq!(["demo-broker-0-0", "demo-broker-0-1"].map(|pod| is_behind(&mut world, pod)), [false, true]);
    ["demo-broker-0-0", PODS[1]].into_iter().for_each(|pod| world.start_broker(pod));
    assert_eq!(
        ["demo-broker-0-0", PODS[1], "demo-namesrv-a"].map(|pod| is_behind(&mut world, pod)),
        [true, false, false]
    );
}

#[test]
fn a_new_set_waits_for_every_set_that_it_copies_from() {
    let mut world = World::with_two_sets();
    world.remove("Pod", "demo-broker-0-1");
    assert_eq!(ordered(&mut world, Stage::Hidden, 0, &[]), None);
    assert!(condition(&world.status(0), "Scaled").contains("waits for demo-broker-0 to have a ready master"));
}

#[test]
fn a_drain_outlasts_producers_and_backlog_and_names_the_group_that_blocks_it() {
    let mut world = leaving();
    assert_eq!(ordered(&mut world, Stage::Open, 0, &[]), Some(Stage::Draining));
    assert_eq!([59, 60].map(|age| ordered(&mut world, Stage::Draining, age, &[])), [None, Some(Stage::Hidden)]);
    assert_eq!(ordered(&mut world, Stage::Draining, 9999, &[backlog()]), None);
    let expected = "False DrainBlocked: demo-broker-1 is Draining, and waits for group billing to consume 300 or more \
                    messages of topic orders";
    assert_eq!(condition(&world.status(0), "Scaled"), expected);
    assert_eq!(ordered(&mut world, Stage::Hidden, 9999, &[backlog()]), Some(Stage::Draining));
    assert!(moves(&mut world).is_empty());
}

#[test]
fn a_pinned_topic_keeps_its_set_in_full_service() {
    let mut world = leaving();
    world.surveys.insert(SECOND.into(), Survey { pinned: vec!["payments".into()], ..Survey::default() });
    assert!(world.plan().errands.is_empty() && phase(&world) == Some(Phase::Serving));
    assert!(condition(&world.status(0), "Scaled").contains("topic payments"));
}

#[test]
fn a_drain_is_cancelled_by_raising_the_count() {
    assert_eq!(ordered(&mut World::with_two_sets(), Stage::Draining, 5, &[backlog()]), Some(Stage::Open));
}

#[test]
fn only_a_request_abandons_a_backlog_and_it_lapses_when_the_set_is_wanted_again() {
    let mut world = leaving();
    world.request(AbandonBacklog, SECOND);
    world.settle();
    world.settle();
    assert!(world.cluster.request.is_none());
    assert_eq!(ordered(&mut world, Stage::Draining, 60, &[backlog(), Blocker::Timers(1)]), None);
    assert_eq!(ordered(&mut world, Stage::Draining, 60, &[backlog()]), Some(Stage::Hidden));
    for spec in [json!({"brokers": {"sets": 2}}), json!({})] {
        world.edit(spec);
        world.settle();
    }
    assert_eq!(ordered(&mut world, Stage::Draining, 60, &[backlog()]), None);
}

#[test]
fn a_set_that_is_down_is_kept_unless_it_has_never_had_a_master() {
    let mut world = leaving();
    PODS.into_iter().for_each(|pod| world.remove("Pod", pod));
    assert_eq!(phase(&world), Some(Phase::Serving));

    let mut world = World::running();
    world.edit(json!({"brokers": {"sets": 2}}));
    world.settle();
    world.edit(json!({}));
    assert_eq!(phase(&world), Some(Phase::Removing));

    world.bind_claim(PODS[0], "10Gi");
    for (kind, name, year) in [("PersistentVolumeClaim", "data-demo-broker-1-0", 2020), ("Lease", SECOND, 2021)] {
        world.object(kind, name)["metadata"]["creationTimestamp"] = json!(format!("{year}-01-01T00:00:00Z"));
    }
    assert_eq!(phase(&world), Some(Phase::Preparing));
}

#[test]
fn a_drained_set_loses_its_pods_first_and_its_addresses_last_and_keeps_its_volumes() {
    let mut world = leaving();
    world.bind_claim(PODS[0], "10Gi");
    ordered(&mut world, Stage::Hidden, 54, &[]);
    world.settle();
    assert_eq!(phase(&world), Some(Phase::Closing));
    ordered(&mut world, Stage::Hidden, 55, &[]);
    world.settle();
    assert_eq!(moves(&mut world), ["Delete StatefulSet demo-broker-1"]);

    PODS.into_iter().for_each(|pod| world.remove("Pod", pod));
    world.settle();
    assert!(!world.has("Lease", SECOND) && world.has("Service", PODS[0]));
    world.second = 35;
    world.settle();
    assert!(!world.has("Service", PODS[0]) && world.has("PersistentVolumeClaim", "data-demo-broker-1-0"));
    assert_eq!((phase(&world), world.status(0).current_sets), (None, 1));
}
