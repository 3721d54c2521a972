//! In `World::running`, `MASTER` leads and `SLAVE` is in sync.

use gantry_operator::cluster::RequestKind::{ForcePromote, Switchover};
use gantry_operator::plan::Action;
use gantry_replication::{Order, ReplicaId};
use serde_json::json;

use crate::report::{condition, events};
use crate::world::{SET, World, summary};

const SLAVE: &str = "demo-broker-0-0";
const MASTER: &str = "demo-broker-0-1";

/// The pods behind the addresses of `SLAVE` and `MASTER`.
fn served_by(world: &mut World) -> Vec<String> {
    world.point_services();
    world.status(0).sets.remove(0).replicas.into_iter().map(|replica| replica.served_by.unwrap()).collect()
}

fn refusal(world: &mut World) -> String {
    let before = world.record();
    let steps = world.settle();
    assert_eq!(world.record(), before);
    match &steps[0].action {
        Action::Dismiss(Some(event)) => event.note.clone(),
        other => panic!("{other:?} is no refusal"),
    }
}

/// The master was alone when its node fell silent.
fn stranded() -> World {
    let mut world = World::running();
    world.elect(1, &[1]);
    world.settle();
    world.object("Pod", MASTER)["status"]["conditions"] =
        json!([{"type": "Ready", "status": "False"}, {"type": "ContainersReady", "status": "True"}]);
    world
}

#[test]
fn an_address_leads_to_its_own_pod_while_that_is_in_sync_and_otherwise_to_the_master() {
    let mut world = World::running();
    assert_eq!(served_by(&mut world), [SLAVE, MASTER]);
    world.elect(1, &[1]);
    assert_eq!(served_by(&mut world), [MASTER, MASTER]);
    world.elect(0, &[0]);
    assert_eq!(served_by(&mut world), [SLAVE, SLAVE]);
    world.elect(0, &[0, 1]);
    assert_eq!(served_by(&mut world), [SLAVE, MASTER]);
}

#[test]
fn the_address_of_a_restarted_master_leads_to_the_member_that_will_claim() {
    let mut world = World::running();
    world.change_record(|record| record["runs"][1]["run"] = json!("c"));
    assert_eq!(served_by(&mut world), [SLAVE, SLAVE]);
}

#[test]
fn neither_an_older_record_nor_a_missing_one_moves_an_address_back() {
    let mut world = World::running();
    let older = world.record().to_annotation();
    world.elect(0, &[0]);
    assert_eq!(served_by(&mut world), [SLAVE, SLAVE]);
    world.set_record(&older);
    assert_eq!(served_by(&mut world), [SLAVE, SLAVE]);
    world.remove("Lease", SET);
    assert_eq!(served_by(&mut world), [SLAVE, SLAVE]);
    // A new Lease counts from 0 again, and is newer all the same.
    world.settle();
    assert_eq!(served_by(&mut world), [SLAVE, MASTER]);
}

#[test]
fn an_edited_selector_is_put_right_but_someone_elses_service_is_not_touched() {
    let mut world = World::running();
    let right = world.object("Service", SLAVE)["spec"]["selector"].clone();
    for service in [SLAVE, MASTER] {
        world.object("Service", service)["spec"]["selector"] = json!({"app": "other"});
    }
    world.object("Service", MASTER)["metadata"]["ownerReferences"] = json!([]);
    world.point_services();
    assert_eq!(world.object("Service", SLAVE)["spec"]["selector"], right);
    assert_eq!(world.object("Service", MASTER)["spec"]["selector"], json!({"app": "other"}));
}

#[test]
fn a_switchover_is_ordered_and_only_then_is_the_request_removed() {
    let mut world = World::running();
    world.request(Switchover, SLAVE);
    assert_eq!(summary(&world.plan().chains[0]), ["Swap Lease demo-broker-0", "Dismiss RocketMQCluster demo"]);
    world.settle();
    assert_eq!(world.record().order, Some(Order::HandOver(ReplicaId(0))));
}

#[test]
fn a_switchover_to_the_master_is_done_already() {
    let mut world = World::running();
    world.request(Switchover, MASTER);
    assert_eq!(world.settle().into_iter().map(|step| step.action).collect::<Vec<_>>(), [Action::Dismiss(None)]);
}

#[test]
fn a_switchover_that_cannot_or_should_not_happen_is_refused_with_the_reason() {
    let mut world = World::running();
    world.request(Switchover, "demo-broker-0-2\n");
    let expected =
        r#"Refused rocketmq.gantry.dev/switchover="demo-broker-0-2\n": it names no broker pod of this cluster"#;
    assert_eq!(refusal(&mut world), expected);
    world.cordon(SLAVE);
    world.request(Switchover, SLAVE);
    assert!(refusal(&mut world).ends_with("its node is cordoned"));
    world.elect(1, &[1]);
    world.request(Switchover, SLAVE);
    assert!(refusal(&mut world).ends_with("it is not in sync"));
}

#[test]
fn a_master_leaves_a_cordoned_node_unless_its_heirs_are_on_cordoned_nodes_too() {
    for (nodes, order) in
        [(&[MASTER][..], Some(Order::HandOver(ReplicaId(0)))), (&[SLAVE], None), (&[MASTER, SLAVE], None)]
    {
        let mut world = World::running();
        nodes.iter().for_each(|node| world.cordon(node));
        world.settle();
        assert_eq!(world.record().order, order, "with {nodes:?} cordoned");
    }
}

#[test]
fn min_in_sync_reaches_the_record_without_a_restart_and_is_in_a_new_record_from_the_start() {
    let mut world = World::running();
    world.edit(json!({"brokers": {"minInSync": 2}}));
    assert_eq!(summary(&world.settle()), ["Swap Lease demo-broker-0"]);
    assert_eq!(world.record().min_in_sync, 2);
    world.elect(1, &[1]);
    assert!(condition(&world.status(1), "Degraded").starts_with("True BelowMinInSync: demo-broker-0 refuses sends"));

    world.remove("Lease", SET);
    assert_eq!(summary(&world.settle()).iter().filter(|step| step.starts_with("Swap")).count(), 1);
    assert_eq!(world.record().min_in_sync, 2);
}

#[test]
fn with_no_safe_candidate_the_status_says_whom_to_wait_for_and_what_force_would_cost() {
    let mut world = stranded();
    let status = world.status(1);
    assert_eq!(
        condition(&status, "Ready").split("; ").next().unwrap(),
        "False NoSafeCandidate: demo-broker-0 has no master: wait for demo-broker-0-1, which may have messages that no \
         other has. The annotation rocketmq.gantry.dev/force-promote=demo-broker-0-0 would force demo-broker-0-0, whose \
         log ends at offset 4096 in epoch 2: every message that was acknowledged after that would be lost"
    );
    assert_eq!((status.masters.as_str(), &status.sets[0].master), ("0/1", &None));
    world.settle();
    assert_eq!(world.record().order, None);
}

#[test]
fn a_first_master_that_the_kubelet_has_not_reported_yet_raises_no_alarm_but_its_replacement_does() {
    let mut world = World::running();
    world.elect(1, &[1]);
    world.object("Lease", "demo-broker-0")["metadata"]["creationTimestamp"] = json!("2026-01-01T00:00:00Z");
    for (created, reason) in
        [("2026-01-01T00:00:02Z", "False NoMaster"), ("2026-01-01T01:00:00Z", "False NoSafeCandidate")]
    {
        let pod = world.object("Pod", "demo-broker-0-1");
        (pod["metadata"]["creationTimestamp"], pod["status"]) = (json!(created), json!({"phase": "Pending"}));
        assert!(condition(&world.status(1), "Ready").starts_with(reason), "{created}");
    }
}

#[test]
fn force_is_refused_while_a_member_is_ready_and_ordered_once_none_is() {
    let mut world = World::running();
    world.elect(1, &[1]);
    world.request(ForcePromote, SLAVE);
    assert!(refusal(&mut world).ends_with("demo-broker-0-1 has every message, and is still ready"));

    let mut world = stranded();
    world.request(ForcePromote, SLAVE);
    world.settle();
    assert!(matches!(world.record().order, Some(Order::Force(run)) if run.replica == ReplicaId(0)));
}

#[test]
fn the_loss_of_a_forced_promotion_is_reported_once_and_outlives_the_lease() {
    let mut world = stranded();
    world.elect(0, &[0]);
    let forced = json!({"replica": 0, "epoch": 3, "kept": {"lastEpoch": 2, "end": 4096}, "passedOver": [1]});
    world.change_record(|record| record["forced"] = forced);
    let reports_loss = |world: &World| events(world).iter().any(|event| event.starts_with("Warning PromotionForced"));
    assert!(reports_loss(&world));
    world.settle();
    assert!(!reports_loss(&world));
    world.remove("Lease", SET);
    world.settle();
    let loss = world.cluster.status.sets.remove(0).forced_promotion.unwrap();
    assert_eq!((loss.kept_up_to, loss.passed_over), (4096, vec![MASTER.to_owned()]));
}

#[test]
fn a_lone_master_that_has_restarted_and_cannot_reach_its_lease_is_no_master() {
    let unready_since = |time: &str| {
        let mut world = stranded();
        let state = json!({"running": {"startedAt": time}});
        world.object("Pod", MASTER)["status"] = json!({"containerStatuses": [{"name": "broker", "state": state}]});
        condition(&world.status(100), "Ready")
    };
    assert!(unready_since("1970-01-01T00:00:00Z").starts_with("False BrokerNotReady"));
    assert!(unready_since("1970-01-01T00:01:00Z").starts_with("False NoSafeCandidate"));
}
