//! In `World::running`, `MASTER` leads and `SLAVE` is in sync.

use gantry_protocol::scaling::Survey;
use gantry_replication::{Order, ReplicaId};
use serde_json::{Value, json};

use crate::report::condition;
use crate::world::{SET, World, summary};

const SLAVE: &str = "demo-broker-0-0";
const MASTER: &str = "demo-broker-0-1";

/// What the operator does until it has to wait, apart from keeping objects current.
pub fn moves(world: &mut World) -> Vec<String> {
    let mut steps = summary(&world.settle());
    steps.retain(|step| ["Delete", "Swap", "Kill", "Patch"].iter().any(|verb| step.starts_with(verb)));
    steps
}

fn edited(spec: Value) -> World {
    let mut world = World::running();
    world.edit(spec);
    world
}

fn up_to_date(world: &World) -> String {
    condition(&world.status(0), "UpToDate")
}

#[test]
fn the_slave_restarts_and_is_back_in_sync_before_the_handover_and_the_old_master_restarts_last() {
    let mut world = edited(json!({"image": "gantry:next"}));
    assert_eq!(moves(&mut world), [format!("Delete Pod {SLAVE}")]);
    world.elect(1, &[1]);
    world.start_broker(SLAVE);
    assert!(moves(&mut world).is_empty());
    assert!(up_to_date(&world).contains(&format!("waits for {SLAVE} to be ready and in sync")));

    world.elect(1, &[0, 1]);
    assert_eq!(moves(&mut world), ["Swap Lease demo-broker-0"]);
    assert_eq!(world.record().order, Some(Order::HandOver(ReplicaId(0))));
    world.elect(0, &[0, 1]);
    assert_eq!(moves(&mut world), [format!("Delete Pod {MASTER}")]);
}

#[test]
fn a_degraded_set_does_not_roll() {
    let mut world = edited(json!({"image": "gantry:next"}));
    world.elect(1, &[1]);
    assert!(moves(&mut world).is_empty());
}

#[test]
fn an_image_that_does_not_start_stops_the_roll_even_if_the_master_crashes_and_a_revert_recovers() {
    let mut world = edited(json!({"image": "gantry:broken"}));
    world.settle();
    world.elect(1, &[1]);
    world.start_broker(SLAVE);
    world.crash(SLAVE, json!({"exitCode": 1, "message": "no such program"}));
    assert!(moves(&mut world).is_empty());
    assert!(up_to_date(&world).starts_with("False RollStopped") && up_to_date(&world).contains("no such program"));
    world.crash(MASTER, json!({"exitCode": 137}));
    assert!(moves(&mut world).is_empty());

    world.edit(json!({}));
    assert_eq!(moves(&mut world), [format!("Delete Pod {SLAVE}")]);
}

#[test]
fn one_set_tries_a_new_spec_before_the_others_roll() {
    let mut world = World::with_two_sets();
    world.edit(json!({"image": "gantry:next", "brokers": {"sets": 2}}));
    assert_eq!(moves(&mut world), [format!("Delete Pod {SLAVE}")]);
    world.start_broker(SLAVE);
    assert_eq!(moves(&mut world), ["Swap Lease demo-broker-0", "Delete Pod demo-broker-1-1"]);
}

#[test]
fn a_live_key_restarts_nobody_and_is_pending_until_the_master_has_read_it() {
    let mut world = edited(json!({"brokers": {"config": {"fileReservedTime": 1}}}));
    world.surveys.insert(SET.into(), Survey { config_pending: true, ..Survey::default() });
    let steps =
        ["Update ConfigMap demo-broker-0".to_owned(), format!("Mark Pod {SLAVE}"), format!("Mark Pod {MASTER}")];
    assert_eq!(summary(&world.settle()), steps);
    assert!(up_to_date(&world).starts_with("False ConfigPending"));
}

#[test]
fn a_config_that_the_master_refuses_is_not_written() {
    let mut world = edited(json!({"brokers": {"config": {"flushDiskType": "SOON"}}}));
    world.surveys.insert(SET.into(), Survey { config_problem: Some("bad value".into()), ..Survey::default() });
    assert!(world.settle().is_empty());
    assert!(up_to_date(&world).starts_with("False InvalidConfig") && up_to_date(&world).contains("bad value"));
}

#[test]
fn a_paused_cluster_is_left_alone_and_each_new_restart_value_rolls_it() {
    let mut world = World::running();
    (world.cluster.paused, world.cluster.restart) = (true, Some("1".into()));
    assert!(world.settle().is_empty());
    assert!(condition(&world.status(0), "Reconciled").starts_with("False Paused"));
    world.cluster.paused = false;
    assert_eq!(moves(&mut world), [format!("Delete Pod {SLAVE}")]);
}

#[test]
fn a_set_that_cannot_spare_a_replica_gets_a_stand_in_first() {
    let mut world = edited(json!({"brokers": {"minInSync": 2}}));
    world.settle();
    world.edit(json!({"image": "gantry:next", "brokers": {"minInSync": 2}}));
    assert_eq!(moves(&mut world), ["Swap Lease demo-broker-0"]);
    assert_eq!(world.record().replicas, 3);
    world.start_broker("demo-broker-0-2");
    world.elect(1, &[0, 1, 2]);
    assert_eq!(moves(&mut world), [format!("Delete Pod {SLAVE}")]);
}

#[test]
fn external_nameservers_join_the_clusters_own_and_roll_the_brokers() {
    let mut world = edited(json!({"brokers": {"externalNameServers": ["old-0:9876", "old-1:9876"]}}));
    assert_eq!(moves(&mut world), [format!("Delete Pod {SLAVE}")]);
    let file = world.object("ConfigMap", SET)["data"][format!("{SLAVE}.conf")].as_str().unwrap();
    assert!(file.contains("namesrvAddr=demo-namesrv-headless.shop.svc:9876;old-0:9876;old-1:9876\n"), "{file}");
}
