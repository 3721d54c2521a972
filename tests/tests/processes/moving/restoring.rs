//! The recipe in docs/migration.md for going back to a copy of a volume.

use gantry_tests::fake_api::FakeApi;
use gantry_tests::{Admin, Gantry, Message, Server, numbered, until};

use super::copy_dir;
use crate::replication::assert_holds;
use crate::replication_elected::Set;

/// As a snapshot of its volume would have it: all at one moment, and with no warning to the broker.
fn snapshot(broker: &mut Server) -> tempfile::TempDir {
    let dir = tempfile::tempdir().unwrap();
    broker.freeze();
    copy_dir(&broker.store_dir(), &dir.path().join("store"));
    broker.thaw();
    dir
}

async fn restore(copy: &tempfile::TempDir, onto: usize, replicas: &mut [Server; 2]) {
    Gantry::default().expect(&format!("store verify {}/store", copy.path().display()), 0, "is sound").await;
    for replica in replicas.iter_mut() {
        replica.kill().await;
        std::fs::remove_dir_all(replica.store_dir()).unwrap();
    }
    copy_dir(&copy.path().join("store"), &replicas[onto].store_dir());
}

#[tokio::test]
async fn an_elected_set_goes_back_to_a_copy_of_a_slaves_volume_under_a_new_lease() {
    let mut set = Set::start(FakeApi::start(2).await).await;
    let master = set.whole().await;
    let admin = set.replicas[master].admin();
    admin.commit_offset("billing", "orders", 0, 60).await;
    let timer = Message::with("much later", "TIMER_DELAY_SEC", 3600);
    admin.call_ok(Admin::message_request("orders", &timer)).await;
    let dump = format!("store dump {}", set.replicas[1 - master].store_dir().display());
    until("the offset to be in the log", async || Gantry::default().ok(&dump).await.contains(r#"{"0":60}"#)).await;
    let copy = snapshot(&mut set.replicas[1 - master]);
    // The set goes on, into an epoch that the copy has never heard of.
    set.whole().await;
    set.send(500..520).await;
    let master = set.whole().await;
    set.replicas[master].kill().await;
    set.wait_for_master(1 - master).await;
    set.replicas[master].start().await;

    restore(&copy, 0, &mut set.replicas).await;
    set.api.replace_lease("second");
    set.replicas.iter_mut().for_each(Server::spawn);
    assert_eq!(set.whole().await, 0);
    let admin = set.replicas[0].admin();
    assert_eq!(admin.consumer_offset("billing", "orders", 0).await, Some(60));
    until("the timer to be known", async || admin.fact("timerCongestNum").await == "1").await;
    set.send(100..110).await;
    set.assert_both_hold(110).await;
}

#[tokio::test]
async fn a_fixed_master_goes_back_to_a_copy_and_its_emptied_slave_follows() {
    let nameserver = Server::nameserver("").await;
    let master = Server::broker(&nameserver.address(), "").await;
    let mut pair = [master, Server::broker(&nameserver.address(), "brokerRole=SLAVE brokerId=1").await];
    let admin = pair[0].admin();
    let send = async |numbers| {
        for body in numbered("m", numbers) {
            admin.call_ok(Admin::send_request("orders", 0, body)).await;
        }
    };
    admin.create_topic("orders", 1).await;
    send(0..10).await;
    let copy = snapshot(&mut pair[0]);
    send(500..510).await;

    restore(&copy, 0, &mut pair).await;
    for broker in &mut pair {
        broker.start().await;
    }
    send(10..15).await;
    until("the slave to catch up", async || pair[1].admin().max_offset("orders", 0).await == 15).await;
    for broker in &pair {
        assert_holds(broker, &numbered("m", 0..15)).await;
    }
}
