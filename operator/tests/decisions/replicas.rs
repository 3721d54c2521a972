//! Fewer replicas, and the replacement of one.

use gantry_operator::cluster::RequestKind::Replace;
use gantry_replication::{Order, ReplicaId};
use serde_json::json;

use crate::rolling::moves;
use crate::world::{SET, World};

const STAYER: &str = "demo-broker-0-0";
const LEAVER: &str = "demo-broker-0-1";

fn with_volumes() -> World {
    let mut world = World::running();
    [STAYER, LEAVER].into_iter().for_each(|pod| world.bind_claim(pod, "10Gi"));
    world
}

#[test]
fn a_replica_leaves_the_record_before_its_pod_and_its_pod_before_its_volume_and_its_address() {
    let mut world = with_volumes();
    world.edit(json!({"brokers": {"replicas": 1}}));
    world.settle();
    assert_eq!((world.record().order, world.record().replicas), (Some(Order::HandOver(ReplicaId(0))), 2));
    world.elect(0, &[0, 1]);
    world.settle();
    assert_eq!((world.record().replicas, &world.object("StatefulSet", SET)["spec"]["replicas"]), (1, &json!(2)));

    world.elect(0, &[0]);
    assert!(moves(&mut world).is_empty());
    assert_eq!(world.object("StatefulSet", SET)["spec"]["replicas"], 1);
    world.remove("Pod", LEAVER);
    assert_eq!(moves(&mut world), [format!("Delete PersistentVolumeClaim data-{LEAVER}")]);
    world.second = 35;
    assert_eq!(moves(&mut world), [format!("Delete Service {LEAVER}")]);
}

#[test]
fn no_replica_leaves_while_one_that_stays_is_not_in_sync() {
    let mut world = with_volumes();
    world.elect(1, &[1]);
    world.edit(json!({"brokers": {"replicas": 1}}));
    assert!(moves(&mut world).is_empty());
}

#[test]
fn a_blank_record_counts_every_replica_that_has_a_volume_and_no_other() {
    let count_after = |mut world: World| {
        world.remove("Lease", SET);
        world.settle();
        world.edit(json!({"brokers": {"replicas": 1}}));
        world.settle();
        world.record().replicas
    };
    assert_eq!([count_after(with_volumes()), count_after(World::running())], [2, 1]);
}

#[test]
fn only_a_replica_that_is_out_of_sync_is_replaced() {
    let mut world = with_volumes();
    world.request(Replace, STAYER);
    assert!(moves(&mut world).is_empty() && world.cluster.request.is_none());
    world.elect(1, &[1]);
    world.settle();
    world.request(Replace, STAYER);
    assert_eq!(
        moves(&mut world),
        [format!("Delete PersistentVolumeClaim data-{STAYER}"), format!("Kill Pod {STAYER}")]
    );
}
