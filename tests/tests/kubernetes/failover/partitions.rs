//! Faults that tempt a set into two masters, or into the wrong one.

use gantry_protocol::body::{BrokerIdentity, Registration, Term, TopicConfigTable};
use gantry_tests::{Admin, Sdk, Subscription};

use super::load::{Ack, Load, assert_kept};
use super::stage::{SET, Stage, TOPIC, master_in_route};
use crate::support::{condition, wait_for};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Kubernetes"]
async fn a_partition_leaves_one_writer_and_loses_nothing_that_either_side_saw() {
    let Some(stage) = Stage::new("partition", 1, 3).await else { return };
    let [master, companion, outsider] = stage.replicas();
    let before = stage.record(SET);
    let mut consumer = stage.client(Sdk::Go).await;
    consumer.subscribe(&Subscription::new("billing", TOPIC)).await;
    let loads = [&master, &companion, &outsider].map(|pod| Load::pinned_to(pod.address()));
    for load in &loads {
        load.wait_for_acks(SET).await;
    }
    let mut delivered = consumer.receive(1).await;

    master.cut_from_api();
    companion.cut_from_api();
    outsider.cut_from(&master.ip);
    outsider.cut_from(&companion.ip);
    stage.wait_master(&outsider).await;
    let cut_off_acks = || loads[0].outcomes().acks.len() + loads[1].outcomes().acks.len();
    loads[2].wait_for_acks(SET).await;
    let frozen = cut_off_acks();
    loads[0].wait_for_a_failure().await;
    loads[2].wait_for_acks(SET).await;
    assert_eq!(cut_off_acks(), frozen, "the deposed side still acknowledges");

    let address = stage.stable_address(&master.name);
    let deposed = Registration {
        broker: BrokerIdentity { cluster: "demo".into(), broker_name: SET.into(), broker_id: 0, address },
        replication_address: String::new(),
        heartbeat_timeout_millis: None,
        term: Some(Term { lease_uid: before.lease_uid, epoch: before.epoch }),
        complete: true,
        topics: TopicConfigTable::default(),
    };
    for nameserver in stage.each_nameserver() {
        assert!(nameserver.call(deposed.to_request()).await.remark.unwrap().contains("has been replaced"));
        assert_eq!(master_in_route(&nameserver, SET).await, stage.stable_address(&outsider.name));
    }

    [&master, &companion, &outsider].iter().for_each(|pod| pod.heal());
    loads[0].wait_for_acks(SET).await;
    let mut seen: Vec<_> = loads.into_iter().flat_map(|load| load.stop().acks).collect();
    stage.wait_whole(SET).await;
    delivered.extend(consumer.received().await);
    seen.extend(delivered.into_iter().map(|message| Ack {
        set: SET.into(),
        offset: message.offset,
        body: message.body,
    }));
    assert_kept(&stage, &seen).await;
    stage.switch_over_to(&master).await;
    assert_kept(&stage, &seen).await;
}

/// Replaces both pods at one moment, as far as the record can tell. They come back with other addresses.
async fn replace_both(stage: &Stage, wipe_master: bool) {
    let pods = stage.replicas::<2>();
    let epoch = stage.record(SET).epoch;
    pods.iter().for_each(|pod| pod.cut_from_api());
    if wipe_master {
        let pod = stage.namespace.get(&format!("pod/{}", pods[0].name));
        let volumes = pod["spec"]["volumes"].as_array().unwrap();
        let claim = volumes.iter().find_map(|volume| volume["persistentVolumeClaim"]["claimName"].as_str()).unwrap();
        stage.namespace.kubectl(&format!("delete pvc {claim} --wait=false"));
    }
    stage.namespace.kubectl(&format!("delete pod {} {} --grace-period=1", pods[0].name, pods[1].name));
    for pod in &pods {
        stage.namespace.wait(&format!("pod/{}", pod.name), "to be ready", |new| {
            condition(new, "Ready")["status"] == "True" && new["status"]["podIP"] != pod.ip.as_str()
        });
    }
    let addresses = [0, 1].map(|replica| format!("{}:10912", stage.pod(&format!("{SET}-{replica}")).ip));
    wait_for("a record of the new runs alone", || match stage.record(SET) {
        record if record.epoch > epoch && record.runs.iter().map(|run| &run.address).eq(&addresses) => Ok(()),
        record => Err(format!("{record:?}")),
    });
    stage.wait_whole(SET).await;
    if wipe_master {
        assert_eq!(stage.master(SET).name, pods[1].name, "the empty replica won");
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Kubernetes"]
async fn queue_offsets_stay_whole_through_a_crash_in_an_api_outage_new_addresses_and_a_lost_volume() {
    let Some(stage) = Stage::new("crash", 1, 2).await else { return };
    let [master, slave] = stage.replicas();
    let loads = [&master, &slave].map(|pod| Load::pinned_to(pod.address()));
    loads[0].wait_for_acks(SET).await;

    // The master writes messages that it can neither copy nor commit alone.
    master.cut_from_api();
    slave.cut_from_api();
    slave.cut_from(&master.ip);
    let writes = (0..10).map(|number| {
        let address = master.address();
        async move { Admin::new(&address).send(TOPIC, 0, format!("unreplicated-{number}")).await.code }
    });
    assert!(!futures::future::join_all(writes).await.contains(&0), "a write was acknowledged by one replica of two");
    master.crash();
    master.heal();
    slave.heal();
    for load in &loads {
        load.wait_for_acks(SET).await;
    }
    let acks: Vec<_> = loads.into_iter().flat_map(|load| load.stop().acks).collect();
    stage.wait_whole(SET).await;
    assert_kept(&stage, &acks).await;

    for wipe_master in [false, true] {
        replace_both(&stage, wipe_master).await;
        assert_kept(&stage, &acks).await;
    }
}
