//! The drill's checker, fed by the real clients.

use gantry_tests::ledger::{Traffic, Violation, now};
use gantry_tests::{Cluster, Sdk, until};

with_every_client!(the_checker_passes_a_sound_broker_and_catches_one_that_lost_its_log);

async fn the_checker_passes_a_sound_broker_and_catches_one_that_lost_its_log(sdk: Sdk) {
    let mut cluster = Cluster::start("").await;
    let admin = cluster.broker.admin();
    let mut traffic = Traffic::start(sdk, &cluster.nameserver.address(), &admin, 100.0).await;
    let began = now();
    until("traffic", async || {
        traffic.collect().await;
        traffic.ledger.counts().acked > 200 && traffic.ledger.flows_since(began)
    })
    .await;
    traffic.audit(&admin).await;
    assert_eq!(traffic.ledger.violations().first(), None);

    // The JSON files bring the topics back, empty.
    cluster.broker.stop().await;
    let (old, new) = (cluster.broker.store_dir(), cluster.broker.store_dir().with_file_name("empty"));
    std::fs::create_dir(&new).unwrap();
    std::fs::rename(old.join("config"), new.join("config")).unwrap();
    cluster.broker.set("storePathRootDir", new.display());
    cluster.broker.start().await;
    traffic.audit_everything(&admin).await;
    let lost = traffic.ledger.violations().iter().filter(|broken| matches!(broken, Violation::Lost(..)));
    assert!(lost.count() > 200);
}
