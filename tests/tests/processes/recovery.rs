//! What a broker makes of its store after a crash, and after harm to its files.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use gantry_protocol::code::response;
use gantry_protocol::record::Record;
use gantry_tests::{Admin, Cluster, Maker, Mode, Sdk, Server, Subscription, bodies, numbered, until};

/// The files below a directory, sorted.
pub fn files_in(dir: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> = paths.flat_map(|path| if path.is_dir() { files_in(&path) } else { vec![path] }).collect();
    files.sort();
    files
}

#[tokio::test]
async fn kill_9_under_load_loses_nothing_that_was_acknowledged() {
    for (flush, sdk) in [("ASYNC_FLUSH", Sdk::Java5), ("SYNC_FLUSH", Sdk::Java4)] {
        let mut cluster = Cluster::start(&format!("flushDiskType={flush} mappedFileSizeCommitLog=65536")).await;
        cluster.create_topic("orders", 1).await;
        let (admin, mut client) = (cluster.broker.admin(), cluster.driver(sdk).await);
        let mut acknowledged = Vec::new();
        for round in 0..3 {
            let send_until_refused = async {
                for chunk in 0.. {
                    let sent = numbered(&format!("{round}-{chunk}"), 0..50);
                    let outcomes = client.try_send(Mode::Async, "orders", None, &sent).await;
                    let ok = |(body, outcome): (_, Result<gantry_tests::Receipt, _>)| {
                        outcome.ok().filter(|receipt| receipt.status == "SEND_OK").map(|receipt| (receipt.offset, body))
                    };
                    let before = acknowledged.len();
                    acknowledged.extend(sent.into_iter().zip(outcomes).filter_map(ok));
                    if acknowledged.len() - before < 50
                        && admin.try_call(Admin::pull_request("orders", 0, 0)).await.is_err()
                    {
                        break;
                    }
                }
            };
            let kill_midway = async {
                let goal = admin.max_offset("orders", 0).await + 500;
                until("the load", async || admin.max_offset("orders", 0).await > goal).await;
                tokio::time::sleep(Duration::from_millis(fastrand::u64(..50))).await;
                cluster.broker.kill().await;
            };
            tokio::join!(send_until_refused, kill_midway);
            cluster.broker.start().await;
        }

        let stored = admin.read_queue("orders", 0).await;
        assert!(acknowledged.len() > 1000, "only {} sends were acknowledged", acknowledged.len());
        for (offset, body) in &acknowledged {
            assert_eq!(stored.get(*offset as usize), Some(body), "{flush}, at offset {offset}");
        }
        client.subscribe(&Subscription::new("billing", "orders")).await;
        let delivered = bodies(&client.receive(stored.len()).await);
        assert_eq!(BTreeSet::from_iter(delivered), BTreeSet::from_iter(stored));
    }
}

#[tokio::test]
async fn a_second_broker_cannot_open_a_store_that_is_in_use() {
    let mut cluster = Cluster::start("").await;
    cluster.create_topic("orders", 1).await;
    let mut second = Server::new_broker(Maker::Gantry, &cluster.nameserver.address(), "");
    second.set("storePathRootDir", cluster.broker.store_dir().display());

    second.spawn();
    assert_eq!(second.exit().await.code(), Some(1));
    let (log, store) = (second.log(), cluster.broker.store_dir());
    assert!(log.contains("in use by another broker") && log.contains(store.to_str().unwrap()), "{log}");
    cluster.broker.admin().call_ok(Admin::send_request("orders", 0, "unharmed")).await;

    cluster.broker.kill().await;
    second.start().await;
    assert_eq!(second.admin().read_queue("orders", 0).await, ["unharmed"]);
}

/// A stopped broker whose queue 0 of `orders` holds 100 messages in several files, 60 of them consumed by `billing`.
async fn used_and_stopped() -> Cluster {
    let mut cluster = Cluster::start("mappedFileSizeCommitLog=8192 autoCreateTopicEnable=false").await;
    cluster.create_topic("orders", 1).await;
    cluster.driver(Sdk::Go).await.send("orders", numbered("m", 0..100)).await;
    cluster.broker.admin().create_group("billing").await;
    cluster.broker.admin().commit_offset("billing", "orders", 0, 60).await;
    cluster.broker.stop().await;
    cluster
}

async fn assert_nothing_is_lost(admin: &Admin, harm: &str) {
    assert!(admin.topics().await.topic_config_table.contains_key("orders"), "{harm}");
    assert!(admin.groups().await.subscription_group_table.contains_key("billing"), "{harm}");
    assert_eq!(admin.consumer_offset("billing", "orders", 0).await, Some(60), "{harm}");
    assert_eq!(admin.read_queue("orders", 0).await, numbered("m", 0..100), "{harm}");
}

#[tokio::test]
async fn lost_queue_files_are_rebuilt() {
    let mut cluster = used_and_stopped().await;
    let queues = cluster.broker.store_dir().join("consumequeue");
    assert!(!files_in(&queues).is_empty());
    fs::remove_dir_all(&queues).unwrap();

    cluster.broker.start().await;
    assert_nothing_is_lost(&cluster.broker.admin(), "no queue files").await;
    let mut client = cluster.driver(Sdk::Java5).await;
    assert_eq!(client.send("orders", ["m-0100"]).await[0].offset, 100);
    client.subscribe(&Subscription::new("billing", "orders")).await;
    assert_eq!(bodies(&client.receive(41).await), numbered("m", 60..101));
}

type Harm = fn(&mut Vec<u8>);

/// What a power loss leaves of a file that was being rewritten.
const HARMS: [(&str, Harm); 4] = [
    ("emptied", |bytes| bytes.clear()),
    ("cut in half", |bytes| bytes.truncate(bytes.len() / 2)),
    ("zero-filled", |bytes| bytes.fill(0)),
    ("with junk appended", |bytes| bytes.extend(b"<nil>\0\xff junk")),
];

fn inflict(harm: Harm, file: &Path) {
    let mut bytes = fs::read(file).unwrap();
    harm(&mut bytes);
    fs::write(file, bytes).unwrap();
}

#[tokio::test]
async fn any_one_garbled_metadata_file_is_rebuilt() {
    let mut cluster = used_and_stopped().await;
    let store = cluster.broker.store_dir();
    let mut files = files_in(&store);
    files.retain(|file| !file.starts_with(store.join("commitlog")));
    for expected in ["checkpoint", "snapshot", "config/topics.json", "config/consumerOffset.json"] {
        assert!(files.contains(&store.join(expected)), "no {expected} in {files:?}");
    }
    for file in &files {
        for (name, harm) in HARMS {
            inflict(harm, file);
            cluster.broker.start().await;
            assert_nothing_is_lost(&cluster.broker.admin(), &format!("{file:?} {name}")).await;
            cluster.broker.stop().await;
        }
    }
    let offsets = fs::read(store.join("config/consumerOffset.json")).unwrap();
    let offsets: gantry_protocol::body::ConsumerOffsetTable = gantry_protocol::fastjson::from_slice(&offsets).unwrap();
    assert_eq!(offsets.offset_table["orders@billing"][&0], 60);
}

#[tokio::test]
async fn with_both_snapshots_garbled_the_log_gives_everything_back_unless_it_has_expired() {
    let mut cluster = used_and_stopped().await;
    let store = cluster.broker.store_dir();
    let garble = || ["snapshot", "snapshot.copy"].map(|name| inflict(|bytes| bytes.fill(0), &store.join(name)));
    garble();
    cluster.broker.start().await;
    assert_nothing_is_lost(&cluster.broker.admin(), "no snapshot").await;

    cluster.broker.configure("fileReservedTime=0 cleanResourceInterval=50");
    cluster.broker.restart().await;
    until("the first file to expire", async || !store.join("commitlog/00000000000000000000").exists()).await;
    cluster.broker.stop().await;
    garble();
    cluster.broker.spawn();
    assert_eq!(cluster.broker.exit().await.code(), Some(1));
    assert!(cluster.broker.log().lines().last().unwrap().contains(store.join("snapshot").to_str().unwrap()));
}

#[tokio::test]
async fn an_empty_store_is_seeded_from_the_json_files_unless_one_is_garbled() {
    let cluster = used_and_stopped().await;
    let seeded = || {
        let broker = Server::new_broker(Maker::Gantry, &cluster.nameserver.address(), "");
        fs::create_dir_all(broker.store_dir().join("config")).unwrap();
        for file in files_in(&cluster.broker.store_dir().join("config")) {
            fs::copy(&file, broker.store_dir().join("config").join(file.file_name().unwrap())).unwrap();
        }
        broker
    };
    let sound = seeded().started().await;
    assert!(sound.admin().topics().await.topic_config_table.contains_key("orders"));
    assert!(sound.admin().groups().await.subscription_group_table.contains_key("billing"));

    for file in ["topics.json", "subscriptionGroup.json", "consumerOffset.json"] {
        for (name, harm) in HARMS {
            let mut broker = seeded();
            inflict(harm, &broker.store_dir().join("config").join(file));
            // Twice: a refusal must not leave behind a store that then passes for seeded.
            for _ in 0..2 {
                broker.spawn();
                assert_eq!(broker.exit().await.code(), Some(1), "{file} {name}");
                assert!(broker.log().lines().last().unwrap().contains(file), "{file} {name}");
            }
        }
    }
}

#[tokio::test]
async fn a_damaged_message_is_reported_by_file_and_offset_and_never_served() {
    let mut cluster = used_and_stopped().await;
    let mut client = cluster.driver(Sdk::Java5).await;
    let position_in = |file: &PathBuf| fs::read(file).unwrap().windows(6).position(|bytes| bytes == b"m-0050");
    let files = files_in(&cluster.broker.store_dir().join("commitlog"));
    let (file, position) = files.iter().find_map(|file| Some((file, position_in(file)?))).unwrap();
    cluster.broker.start().await;
    let admin = cluster.broker.admin();
    let sound = admin.call_ok(Admin::pull_request("orders", 0, 50)).await;
    let log_offset = Record::read_all(&sound.body).unwrap()[0].placement.log_offset;
    cluster.broker.stop().await;
    let mut bytes = fs::read(file).unwrap();
    bytes[position] = b'X';
    fs::write(file, bytes).unwrap();

    cluster.broker.start().await;
    let mut pull = async |offset| client.pull("orders", gantry_tests::Queue::new(0), offset, "*").await;
    assert_eq!(bodies(&pull(40).await.unwrap().messages), numbered("m", 40..50));
    let error = pull(50).await.unwrap_err();
    for report in [error, cluster.broker.log()] {
        let name = file.file_name().unwrap().to_str().unwrap();
        assert!(report.contains(name) && report.contains(&format!("offset {log_offset}")), "{report}");
    }
    assert_eq!(bodies(&pull(51).await.unwrap().messages), numbered("m", 51..83));
    assert_eq!(admin.send("orders", 0, "more").await.code, response::SUCCESS);
}
