//! Elected replicas whose stores are damaged.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use gantry_protocol::code::response;
use gantry_tests::{Admin, Server, until};

use crate::recovery::files_in;
use crate::replication_elected::Set;
use gantry_tests::fake_api::FakeApi;

/// Changes one byte of a message, in place.
fn spoil(replica: &Server, body: &str) {
    let segment = files_in(&replica.store_dir().join("commitlog")).remove(0);
    let at = fs::read(&segment).unwrap().windows(body.len()).position(|found| found == body.as_bytes()).unwrap();
    File::options().write(true).open(segment).unwrap().write_all_at(b"?", at as u64).unwrap();
}

fn cut_short(replica: &Server) {
    let segment = files_in(&replica.store_dir().join("commitlog")).remove(0);
    File::options().write(true).open(segment).unwrap().set_len(500).unwrap();
}

#[tokio::test]
async fn a_replica_that_cannot_open_its_store_keeps_it_until_it_has_copied_the_masters() {
    let mut set = Set::start(FakeApi::start(2).await).await;
    let master = set.whole().await;
    let (slave, volume) = (1 - master, set.api.record().in_sync[1 - master].volume);
    set.replicas[slave].stop().await;
    cut_short(&set.replicas[slave]);

    set.replicas[master].freeze();
    set.replicas[slave].spawn();
    until("a new volume", async || set.api.record().runs[slave].identity.volume != volume).await;
    let aside = set.replicas[slave].store_dir().join("damaged-1");
    assert_eq!(files_in(&aside.join("commitlog"))[0].metadata().unwrap().len(), 500);

    set.replicas[master].thaw();
    set.assert_both_hold(100).await;
    until("the damaged store to go", async || !aside.exists()).await;
}

#[tokio::test]
async fn a_master_that_meets_damage_hands_over_and_rebuilds() {
    let mut set = Set::start(FakeApi::start(2).await).await;
    let old = set.whole().await;
    spoil(&set.replicas[old], "m-0007");
    let pulled = set.replicas[old].admin().call(Admin::pull_request("orders", 0, 7)).await;
    assert_eq!(pulled.code, response::SYSTEM_ERROR);

    assert!(!set.replicas[old].exit().await.success());
    assert!(set.replicas[old].log().lines().last().unwrap().contains("rebuilds from its master"));
    set.replicas[old].start().await;
    assert_eq!(set.whole().await, 1 - old);
    set.assert_both_hold(100).await;
}

#[tokio::test]
async fn the_only_member_leaves_its_damaged_store_alone_until_another_replica_is_forced() {
    let mut set = Set::start(FakeApi::start(2).await).await;
    let only = set.whole().await;
    set.replicas[1 - only].stop().await;
    set.replicas[only].stop().await;
    cut_short(&set.replicas[only]);

    set.replicas[only].spawn();
    assert!(!set.replicas[only].exit().await.success());
    assert!(set.replicas[only].log().lines().last().unwrap().contains("the store stays as it is"));
    assert!(!set.replicas[only].store_dir().join("damaged-1").exists());

    set.start_new_run(1 - only).await;
    set.force(1 - only).await;
    set.replicas[only].start().await;
    set.assert_both_hold(100).await;
}
