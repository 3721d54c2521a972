use gantry_operator::names::ROLE_LABEL;
use gantry_operator::plan::{Action, Seed, Step};
use gantry_replication::{RECORD_ANNOTATION, Record, ReplicaId};
use serde_json::{Value, json};

use crate::world::{SET, World, summary};

const NOTHING: [&str; 0] = [];

fn yaml(steps: &[Step], kinds: impl Fn(&str) -> bool) -> String {
    let creations = steps.iter().filter(|step| matches!(step.action, Action::Create(_)) && kinds(step.manifest.kind()));
    creations.map(|step| serde_yaml::to_string(&step.manifest.body).unwrap()).collect::<Vec<_>>().join("---\n")
}

#[test]
fn an_empty_spec_makes_a_whole_cluster() {
    insta::assert_snapshot!(yaml(&World::new(json!({})).settle(), |_| true));
}

#[test]
fn every_pod_setting_reaches_the_pods() {
    let ssd = json!({"matchExpressions": [{"key": "disk", "operator": "In", "values": ["ssd"]}]});
    let mut world = World::new(json!({
        "image": "own:1", "imagePullPolicy": "Always", "imagePullSecrets": [{"name": "login"}], "logFormat": "json",
        "nameServers": {"replicas": 3, "config": {"orderMessageEnable": true}, "affinity": {"podAntiAffinity": {}}},
        "brokers": {
            "replicas": 1,
            "storage": {"size": "1Ti", "storageClassName": "fast"},
            "config": {"fileReservedTime": 48, "note": "订单 #1\nlistenPort=1\\"},
            "resources": {"limits": {"cpu": 0.5}},
            "env": [{"name": "GANTRY_LOG", "value": "debug"}],
            "podLabels": {"team": "orders"}, "podAnnotations": {"on-call": "orders"},
            "nodeSelector": {"pool": "queues"}, "tolerations": [{"key": "queues", "operator": "Exists"}],
            "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [ssd]}}},
            "topologySpreadConstraints": [{"topologyKey": "rack", "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}],
            "priorityClassName": "high", "securityContext": {"runAsUser": 1000},
        },
    }));
    insta::assert_snapshot!(yaml(&world.settle(), |kind| ["ConfigMap", "Deployment", "StatefulSet"].contains(&kind)));
}

#[test]
fn brokers_wait_for_their_addresses_and_their_secret() {
    let creates_brokers =
        |world: &World| summary(&world.plan().chains.concat()).contains(&format!("Create StatefulSet {SET}"));
    for (kind, name) in [("Service", "demo-broker-0-1"), ("Secret", "demo-replication")] {
        let mut world = World::running();
        world.remove("StatefulSet", SET);
        assert!(creates_brokers(&world));
        world.remove(kind, name);
        assert!(!creates_brokers(&world), "without the {kind}");
    }
}

#[test]
fn a_deleted_service_asks_for_the_ip_that_it_had_and_nothing_else_changes() {
    for name in ["demo-broker-0-1", "demo-namesrv"] {
        let mut world = World::running();
        let ip = world.object("Service", name)["spec"]["clusterIP"].as_str().unwrap().to_owned();
        world.remove("Service", name);
        world.cluster.status = world.status(0);
        let actions: Vec<_> = world.settle().into_iter().map(|step| step.action).collect();
        assert_eq!(actions, [Action::Create(Seed::ClusterIp(ip))]);
    }
}

#[test]
fn a_broker_whose_service_got_another_ip_is_restarted() {
    let mut world = World::running();
    world.object("Service", "demo-broker-0-0")["spec"]["clusterIP"] = json!("10.96.9.9");
    let steps = ["Update ConfigMap demo-namesrv", "Update ConfigMap demo-broker-0", "Delete Pod demo-broker-0-0"];
    assert_eq!(summary(&world.settle()), steps);
}

#[test]
fn another_set_restarts_no_nameserver_and_no_broker() {
    let mut world = World::running();
    world.edit(json!({"brokers": {"sets": 2}}));
    let mut steps = summary(&world.settle());
    steps.retain(|step| !step.contains("demo-broker-1"));
    steps.dedup();
    assert_eq!(steps, ["Update ConfigMap demo-namesrv"]);
    assert_eq!(world.plan().notes.outdated_pods, NOTHING);
}

#[test]
fn another_replica_is_swapped_into_the_record_and_restarts_nobody() {
    let mut world = World::running();
    let before = world.record();
    world.edit(json!({"brokers": {"replicas": 3}}));
    assert_eq!(summary(&world.settle())[0], "Swap Lease demo-broker-0");
    let after = world.record();
    assert_eq!((after.replicas, after.seq, after.master), (3, before.seq + 1, Some(ReplicaId(1))));
    assert_eq!(after.in_sync, before.in_sync);
    assert_eq!(world.plan().notes.outdated_pods, NOTHING);
}

#[test]
fn a_repair_of_the_lease_does_not_carry_the_record() {
    let mut world = World::running();
    world.object("Lease", SET)["metadata"]["managedFields"] = json!([]);
    let steps = world.settle();
    assert_eq!(summary(&steps), ["Repair Lease demo-broker-0"]);
    assert_eq!(steps[0].manifest.body["metadata"]["annotations"][RECORD_ANNOTATION], Value::Null);
    assert_eq!(steps[0].manifest.body["spec"], Value::Null);
}

#[test]
fn a_restored_lease_gets_a_blank_record() {
    let mut world = World::running();
    world.object("Lease", SET)["metadata"]["uid"] = json!("restored");
    world.settle();
    assert_eq!(world.record(), Record::blank("restored", 2));
}

#[test]
fn a_lease_with_a_damaged_record_is_replaced_so_that_its_uid_changes() {
    let mut world = World::running();
    let old_uid = world.record().lease_uid;
    world.set_record("{");
    world.settle();
    assert!(world.record().is_blank());
    assert_ne!(world.record().lease_uid, old_uid);
}

#[test]
fn a_record_of_a_later_release_is_left_alone() {
    let mut world = World::running();
    world.set_record(r#"{"version": 99}"#);
    assert!(world.settle().iter().all(|step| step.manifest.kind() != "Lease"));
}

#[test]
fn role_labels_follow_the_record() {
    let roles = |world: &mut World| {
        ["demo-broker-0-0", "demo-broker-0-1"]
            .map(|pod| world.object("Pod", pod)["metadata"]["labels"][ROLE_LABEL].clone())
    };
    let mut world = World::running();
    assert_eq!(roles(&mut world), ["slave", "master"]);
    world.elect(0, &[0]);
    world.settle();
    assert_eq!(roles(&mut world), ["master", "slave"]);
}

#[test]
fn an_edit_replaces_a_failing_broker_after_its_config_and_leaves_a_running_one() {
    let mut world = World::running();
    world.crash("demo-broker-0-0", json!({"exitCode": 1}));
    assert_eq!(summary(&world.settle()), NOTHING);
    world.edit(json!({"brokers": {"config": {"flushDiskType": "SYNC_FLUSH"}}}));
    let first_round = ["Update ConfigMap demo-broker-0", "Update StatefulSet demo-broker-0"];
    assert_eq!(summary(&world.plan().chains.concat()), first_round);
    assert_eq!(summary(&world.settle())[2..], ["Delete Pod demo-broker-0-0"]);
    assert_eq!(world.plan().notes.outdated_pods, ["demo-broker-0-1"]);
}

#[test]
fn a_deleted_secret_comes_back_with_a_new_key_and_restarts_nobody() {
    let mut world = World::running();
    world.remove("Secret", "demo-replication");
    let mut actions: Vec<_> = world.settle().into_iter().map(|step| step.action).collect();
    actions.dedup();
    assert_eq!(actions, [Action::Create(Seed::RandomKey), Action::Mark]);
}

#[test]
fn claims_go_with_the_cluster_only_while_the_spec_says_so_and_copies_never_do() {
    let mut world = World::running();
    for name in ["data-demo-broker-0-0", "data-demo-broker-0-0-backup"] {
        world.add(json!({"kind": "PersistentVolumeClaim", "metadata": {"name": name, "uid": name}}));
    }
    assert_eq!(summary(&world.settle()), NOTHING);

    world.edit(json!({"brokers": {"storage": {"whenDeleted": "Delete"}}}));
    let steps = world.settle();
    assert_eq!(summary(&steps), ["Mark PersistentVolumeClaim data-demo-broker-0-0"]);
    assert_eq!(steps[0].manifest.body["metadata"]["ownerReferences"][0]["uid"], "cluster-uid");

    world.edit(json!({}));
    let steps = world.plan().chains.concat();
    assert_eq!(summary(&steps), ["Mark PersistentVolumeClaim data-demo-broker-0-0"]);
    assert_eq!(steps[0].manifest.body["metadata"]["ownerReferences"], Value::Null);
}

#[test]
fn an_object_may_be_managed_if_it_is_owned_or_is_an_orphan_of_this_name() {
    let mut world = World::running();
    let ours = world.object("Secret", "demo-replication")["metadata"].clone();
    let may_manage = |change: fn(&mut Value)| {
        let mut metadata = ours.clone();
        change(&mut metadata);
        world.cluster.may_manage(&serde_json::from_value(metadata).unwrap())
    };
    assert!(may_manage(|metadata| metadata["labels"] = json!({})));
    assert!(may_manage(|metadata| metadata["ownerReferences"] = json!([])));
    assert!(!may_manage(|metadata| metadata["ownerReferences"][0]["uid"] = json!("another")));
    assert!(!may_manage(|metadata| *metadata = json!({"name": "demo-replication"})));
}
