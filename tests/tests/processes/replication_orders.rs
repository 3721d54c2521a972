//! What the operator asks of an elected set through its record.

use gantry_protocol::code::response;
use gantry_replication::ReplicaId;
use gantry_tests::{Admin, Driver, Sdk, Subscription, bodies, numbered, until};

use crate::replication_elected::Set;
use gantry_tests::fake_api::FakeApi;

#[tokio::test]
async fn an_ordered_handover_moves_the_master_and_keeps_both_in_sync() {
    let set = Set::start(FakeApi::start(2).await).await;
    for count in [200, 300] {
        let heir = 1 - set.whole().await;
        set.api.swap(|record| record.with_handover(ReplicaId(heir as u32)).unwrap());
        set.wait_for_master(heir).await;
        assert_eq!(set.api.record().order, None);
        set.send(count - 100..count).await;
    }
    set.assert_both_hold(300).await;
}

#[tokio::test]
async fn sends_are_refused_below_min_in_sync_and_reads_go_on() {
    let mut set = Set::start(FakeApi::start(2).await).await;
    let master = set.whole().await;
    let admin = set.replicas[master].admin();
    set.api.swap(|record| record.with_min_in_sync(2));
    admin.call_ok(Admin::send_request("orders", 0, "with both")).await;

    set.replicas[1 - master].kill().await;
    for fate in ["minInSync", "it was not stored"] {
        let refusal = admin.send("orders", 0, "alone").await;
        assert_eq!(refusal.code, response::SERVICE_NOT_AVAILABLE);
        assert!(format!("{refusal:?}").contains(fate), "{refusal:?}");
    }
    assert_eq!(admin.read_queue("orders", 0).await[100], "with both");

    set.api.swap(|record| record.with_min_in_sync(1));
    until("sends to go on", async || admin.send("orders", 0, "allowed").await.code == response::SUCCESS).await;
}

#[tokio::test]
async fn after_a_forced_promotion_running_consumers_skip_none_of_the_new_messages() {
    let mut set = Set::start(FakeApi::start(2).await).await;
    let old = set.whole().await;
    let behind = 1 - old;
    set.replicas[behind].kill().await;
    set.send(100..120).await;
    let mut consumers = Vec::new();
    for sdk in Sdk::ALL {
        let mut consumer = Driver::start(sdk, &set.nameserver.address()).await;
        consumer.subscribe(&Subscription::new(sdk.name(), "orders")).await;
        consumer.receive(120).await;
        consumers.push(consumer);
    }

    set.replicas[old].kill().await;
    set.start_new_run(behind).await;
    set.force(behind).await;

    // The queue grows past the consumers' position, 120, so that nothing looks wrong with that.
    let (master, new) = (set.replicas[behind].admin(), numbered("new", 0..30));
    for body in &new {
        master.call_ok(Admin::send_request("orders", 0, body.as_str())).await;
    }
    master.commit_offset("stopped", "orders", 0, 120).await;
    assert_eq!(master.consumer_offset("stopped", "orders", 0).await, Some(100));

    set.replicas[old].start().await;
    for consumer in &mut consumers {
        assert_eq!(bodies(&consumer.receive(30).await), new);
    }
    set.assert_logs_equal().await;
    assert_eq!(master.read_queue("orders", 0).await, [numbered("m", 0..100), new].concat());
}
