use gantry_protocol::scaling::Survey;
use serde_json::{Value, json};

use crate::report::condition;
use crate::world::{SET, World};

const PODS: [&str; 2] = ["demo-broker-0-0", "demo-broker-0-1"];

fn requests(world: &mut World) -> [Value; 2] {
    world.settle();
    PODS.map(|pod| {
        world.object("PersistentVolumeClaim", &format!("data-{pod}"))["spec"]["resources"]["requests"]["storage"]
            .clone()
    })
}

#[test]
fn a_larger_size_grows_the_claims_and_touches_neither_the_stateful_set_nor_a_pod() {
    let mut world = World::running();
    PODS.into_iter().for_each(|pod| world.bind_claim(pod, "10Gi"));
    world.edit(json!({"brokers": {"storage": {"size": "20Gi"}}}));
    assert!(world.plan().chains.concat().iter().all(|step| step.manifest.kind() == "PersistentVolumeClaim"));
    assert_eq!(requests(&mut world), ["20Gi", "20Gi"]);
    assert!(condition(&world.status(0), "Scaled").starts_with("False GrowingVolumes"));
}

#[test]
fn a_filling_disk_grows_by_half_one_step_at_a_time_up_to_the_limit() {
    let mut world = World::running();
    world.edit(json!({"brokers": {"storage": {"autoGrow": {"limit": "20Gi"}}}}));
    let mut after = |size, free_bytes| {
        PODS.into_iter().for_each(|pod| world.bind_claim(pod, size));
        world.surveys.insert(SET.into(), Survey { disk_bytes: 1000, free_bytes, ..Survey::default() });
        requests(&mut world)
    };
    assert_eq!(after("10Gi", 400), ["10Gi", "10Gi"]);
    assert_eq!(after("10Gi", 399), ["15Gi", "15Gi"]);
    assert_eq!(after("15Gi", 0), ["20Gi", "20Gi"]);
    assert_eq!(after("20Gi", 0), ["20Gi", "20Gi"]);
    assert!(condition(&world.status(0), "Scaled").starts_with("False VolumeLimitReached"));
}
