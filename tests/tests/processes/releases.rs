//! The stores and backups in `tests/releases`, which every later version must open. See docs/releasing.md.

use std::path::{Path, PathBuf};
use std::process::Command;

use gantry_protocol::body::Action::Pub;
use gantry_protocol::body::{PolicyEntry, User};
use gantry_protocol::code::response;
use gantry_protocol::pop::{ConsumeMode, ModeSetting, PopRequest, RequestMode};
use gantry_tests::{Admin, Cluster, Credentials, Gantry, Keys, Message, Sdk, Server, Verdict, repository, until};
use serde_json::Value;

use crate::pop::{Got, at_once, pop, told};

const DECADES_MS: u64 = 60 * 365 * 86_400_000;
/// Long enough for the recording broker to stop first.
const SOON_MS: u64 = 10_000;
/// However old a store gets, nothing in it expires.
const TIMELESS: &str = "fileReservedTime=1000000 timerMaxDelaySec=2000000000";

async fn start(keys: &Keys, settings: &str, fill: impl FnOnce(&Path)) -> (Cluster, Admin, Gantry) {
    let secret = format!("haSecretFile={}", keys.path("secret").display());
    let nameserver = Server::nameserver(&secret).await;
    let settings = format!("{secret} {TIMELESS} {settings}");
    let broker = Server::new_broker(gantry_tests::Maker::Gantry, &nameserver.address(), &settings);
    fill(&broker.store_dir());
    let gantry = Gantry::at(&nameserver.address()).with("--cluster-key", keys.path("secret"));
    let admin = broker.admin().as_member(Keys::SECRET);
    (Cluster { broker: broker.started().await, nameserver }, admin, gantry)
}

fn tar(mode: &str, archive: &Path, store: &Path) {
    let mut tar = Command::new("tar");
    tar.args(["--owner=0", "--group=0", "--numeric-owner", mode]).arg(archive).arg("-C").arg(store).arg(".");
    assert!(tar.status().unwrap().success(), "{tar:?}");
}

#[tokio::test]
#[ignore = "it writes this version's fixtures; `make test-dist RECORD=1` runs it"]
async fn record() {
    let (keys, dir) = (Keys::generate(), repository("tests/releases").join(env!("CARGO_PKG_VERSION")));
    assert!(std::env::var_os("RECORD").is_some(), "set RECORD=1 to write {dir:?}");
    std::fs::create_dir_all(&dir).unwrap();
    let (mut cluster, admin, gantry) = start(&keys, "transactionTimeOut=600000", |_| ()).await;
    for topic in ["orders --queues 1", "plain --queues 2 --type fifo", "timed --queues 1", "settled --queues 1"] {
        gantry.ok(&format!("topic create {topic}")).await;
    }
    gantry.ok("send plain first --queue 1 --tag paid --key k1 --property region=eu").await;
    gantry.ok("send plain 第二 --queue 1").await;
    admin.commit_offset("audit", "plain", 1, 1).await;
    admin.put_users([User::new("shop", "pw").with_entries([PolicyEntry::allow("Topic:plain", &[Pub])])]).await;

    let mut client = cluster.driver(Sdk::Go).await;
    client.decide("committed", Verdict::Commit).await;
    client.decide("rolled back", Verdict::Rollback).await;
    client.transact("settled", ["rolled back", "committed", "open"]).await;
    admin.bodies_once_stored("settled", "committed").await;

    let mode = ConsumeMode { mode: RequestMode::Pop, pop_share_queue_num: 1 };
    admin.call_ok(ModeSetting { topic: "orders".into(), consumer_group: "billing".into(), mode }.to_command()).await;
    gantry.run_with_input("send orders --lines", "held\nacked\nagain\nnew").await;
    let got = pop(&admin, PopRequest { max_messages: 3, invisible_ms: DECADES_MS, ..at_once() }).await;
    admin.call_ok(got[1].ack()).await;
    std::fs::write(dir.join("pop-handle.txt"), format!("{}\n", got[0].handle)).unwrap();
    std::fs::write(dir.join("backup.json"), gantry.ok("backup -").await).unwrap();

    admin.call_ok(got[2].hide(SOON_MS)).await;
    for (body, delay_ms) in [("far", DECADES_MS), ("soon", SOON_MS)] {
        admin.call_ok(Admin::message_request("timed", &Message::with(body, "TIMER_DELAY_MS", delay_ms))).await;
    }
    assert_eq!(admin.max_offset("timed", 0).await, 0);
    drop(client);
    cluster.broker.stop().await;
    tar("-czf", &dir.join("store.tar.gz"), &cluster.broker.store_dir());
}

fn releases() -> Vec<PathBuf> {
    let entries = repository("tests/releases").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let all = Vec::from_iter(entries.filter(|path| path.is_dir()));
    assert!(!all.is_empty());
    all
}

#[tokio::test]
async fn the_store_of_every_release_opens_as_it_is() {
    for release in releases() {
        assert_opens(&release, &[]).await;
    }
}

/// As a new slave reads it.
#[tokio::test]
async fn the_log_of_every_release_is_enough_by_itself() {
    for release in releases() {
        assert_opens(&release, &["snapshot", "snapshot.copy", "consumequeue", "index", "config"]).await;
    }
}

async fn assert_opens(release: &Path, without: &[&str]) {
    let unpack = |store: &Path| {
        std::fs::create_dir_all(store).unwrap();
        tar("-xzf", &release.join("store.tar.gz"), store);
        assert!(
            without.is_empty()
                || Command::new("rm").arg("-rf").args(without).current_dir(store).status().unwrap().success()
        );
    };
    let keys = Keys::generate();
    let settings = "aclEnable=true transactionTimeOut=0 transactionCheckInterval=200 transactionCheckMax=10000";
    let (mut cluster, admin, gantry) = start(&keys, settings, unpack).await;

    let compared = gantry.json(&format!("restore {} --dry-run", release.join("backup.json").display())).await;
    for part in ["topics", "groups", "users", "offsets"] {
        let counts = &compared[part];
        assert!(counts["same"].as_u64() > Some(0) && counts["created"] == 0 && counts["kept"] == 0, "{compared}");
    }
    assert_eq!(admin.read_queue("plain", 1).await, ["first", "第二"]);
    let found: Value = gantry.json("message plain k1").await[0].take();
    assert_eq!(
        [&found["tag"], &found["properties"]["region"], &found["groups"][0]["state"]],
        ["paid", "eu", "consumed"]
    );
    let shop = admin.as_user(&Credentials::new("shop", "pw"));
    assert_eq!(shop.send("plain", 1, "third").await.fields.get("queueOffset"), Some("2"));
    assert_eq!(shop.send("orders", 0, "denied").await.code, response::NO_PERMISSION);

    assert_eq!(admin.bodies_once_stored("timed", "soon").await, ["soon"]);
    until("one timer to be left", async || admin.fact("timerCongestNum").await == "1").await;
    assert_pops_go_on(&admin, release).await;

    cluster.broker.set("aclEnable", false);
    cluster.broker.restart().await;
    let mut client = cluster.driver(Sdk::Go).await;
    for body in ["open", "rolled back", "committed"] {
        client.decide(body, Verdict::Commit).await;
    }
    // The broker learns of this producer from a transaction of its own.
    client.transact("settled", ["another"]).await;
    assert_eq!(admin.bodies_once_stored("settled", "open").await, ["committed", "open"]);
    let verify = format!("store verify {}", cluster.broker.store_dir().display());
    Gantry::default().expect(&verify, 0, "is sound").await;
}

async fn assert_pops_go_on(admin: &Admin, release: &Path) {
    let mut got = Vec::new();
    until("two messages", async || {
        got.extend(pop(admin, at_once()).await);
        got.len() >= 2
    })
    .await;
    got.sort_by_key(|it| it.body.clone());
    assert_eq!(told(&got), "again:1 new:0");
    let handle = std::fs::read_to_string(release.join("pop-handle.txt")).unwrap().trim_end().to_owned();
    assert_eq!(admin.consumer_offset("billing", "orders", 0).await, Some(0));
    admin.call_ok(Got { handle, ..got[0].clone() }.ack()).await;
    assert_eq!(admin.consumer_offset("billing", "orders", 0).await, Some(2));
}
