use std::os::unix::fs::PermissionsExt;

use gantry_protocol::Command;
use gantry_protocol::body::Action::{Pub, Sub};
use gantry_protocol::body::{PolicyEntry, SubscriptionGroupConfig, User, UserInfo};
use gantry_protocol::code::{request, response};
use gantry_protocol::fastjson;
use gantry_protocol::pop::{ConsumeMode, ModeSetting, RequestMode};
use gantry_tests::{Admin, Credentials, Gantry, Keys, Maker, Server, until};
use serde_json::{Value, json};

use super::{DENIED, FAILED, NOT_FOUND, column, start};

fn shop(topic: &str) -> User {
    let entries = [PolicyEntry::allow(format!("Topic:{topic}"), &[Pub]), PolicyEntry::allow("Group:billing", &[Sub])];
    User::new("shop", "pw").with_entries(entries)
}

async fn fill(gantry: &Gantry, broker: &Admin) {
    gantry.ok("topic create orders --queues 2 --type fifo").await;
    gantry.ok("topic create payroll --queues 1").await;
    let group = SubscriptionGroupConfig { retry_max_times: 3, ..SubscriptionGroupConfig::new("billing") };
    broker
        .call_ok(Command::request(request::UPDATE_AND_CREATE_SUBSCRIPTIONGROUP).with_body(fastjson::to_vec(&group)))
        .await;
    let ban = Command::request(request::UPDATE_AND_GET_GROUP_FORBIDDEN).with_field("group", "billing");
    broker.call_ok(ban.with_field("topic", "payroll").with_field("readable", false)).await;
    let mode = ConsumeMode { mode: RequestMode::Pop, pop_share_queue_num: 2 };
    broker.call_ok(ModeSetting { topic: "payroll".into(), consumer_group: "billing".into(), mode }.to_command()).await;
    let user = shop("orders");
    broker.call_ok(UserInfo { password: Some(user.password.clone()), ..user.info() }.create_request()).await;
    broker.call_ok(user.acl().create_request()).await;
    until("the route", async || gantry.run("doctor orders").await.code == 0).await;
    assert_eq!(gantry.run_with_input("send orders --lines --queue 1 --key k", "a\nb\nc").await.code, 0);
    until("the messages", async || broker.max_offset("orders", 1).await == 3).await;
    broker.commit_offset("billing", "orders", 1, 2).await;
}

async fn contents(gantry: &Gantry) -> Value {
    let mut saved: Value = serde_json::from_str(&gantry.ok("backup -").await).unwrap();
    saved["sets"].as_object_mut().unwrap().values_mut().next().unwrap().take()
}

fn secret(keys: &Keys) -> String {
    format!("haSecretFile={}", keys.path("secret").display())
}

async fn start_with_key(keys: &Keys, settings: &str) -> (Server, Server, Gantry) {
    let nameserver = Server::nameserver(&secret(keys)).await;
    let broker = Server::broker(&nameserver.address(), &format!("{} {settings}", secret(keys))).await;
    let gantry = Gantry::at(&nameserver.address()).with("--cluster-key", keys.path("secret"));
    (nameserver, broker, gantry)
}

#[tokio::test]
async fn a_restore_brings_all_back_overwrites_only_when_told_and_makes_no_group_skip_a_message() {
    let (keys, dir) = (Keys::generate(), tempfile::tempdir().unwrap());
    let (nameserver, broker, gantry) = start_with_key(&keys, "").await;
    let (admin, path) = (broker.admin().as_member(Keys::SECRET), dir.path().join("saved.json"));
    let (backup, restore) = (format!("backup {}", path.display()), format!("restore {}", path.display()));
    fill(&gantry, &admin).await;
    Gantry::at(&nameserver.address()).expect(&backup, DENIED, "--without users").await;
    assert!(!path.exists());
    gantry.expect(&backup, 0, "Saved 2 topics, 1 group, 1 user, 1 offset from broker-a").await;
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0);
    let original = contents(&gantry).await;

    gantry.ok("topic delete payroll --yes").await;
    gantry.ok("topic update orders --access read-only").await;
    admin.put_users([shop("other")]).await;
    admin.commit_offset("billing", "orders", 1, 3).await;
    let changed = contents(&gantry).await;
    gantry.expect(&format!("{restore} --overwrite --dry-run"), 0, "user shop on broker-a").await;
    gantry.expect(&format!("{restore} --overwrite"), FAILED, "nothing was changed").await;
    assert_eq!(contents(&gantry).await, changed);
    let report = gantry.json(&restore).await;
    assert_eq!([&report["topics"]["created"], &report["topics"]["kept"], &report["offsets"]["kept"]], [1; 3]);
    assert_eq!(admin.consumer_offset("billing", "orders", 1).await, Some(3));
    gantry.ok(&format!("{restore} --overwrite --yes")).await;
    assert_eq!(contents(&gantry).await, original);

    // The same names, but the queue has begun again and has outgrown the saved offset.
    let (_nameserver, new, anew) = start_with_key(&keys, "aclEnable=true").await;
    anew.ok(&format!("{restore} --without offsets")).await;
    let as_shop = new.admin().as_user(&Credentials::new("shop", "pw"));
    for _ in 0..3 {
        assert_eq!(as_shop.send("orders", 1, "new").await.code, response::SUCCESS);
    }
    assert_eq!(as_shop.send("payroll", 0, "new").await.code, response::NO_PERMISSION);
    anew.expect(&restore, 0, "1 offset had to be lowered").await;
    assert_eq!(new.admin().as_member(Keys::SECRET).consumer_offset("billing", "orders", 1).await, Some(0));

    let (renamed, other) = start("brokerName=other").await;
    let bad = std::fs::read_to_string(&path).unwrap().replace("\"readQueueNums\": 1", "\"readQueueNums\": 99999");
    let outcome = other.run_with_input("restore -", bad).await;
    assert!(outcome.code == FAILED && outcome.out.contains("topic payroll on other"), "{outcome:?}");
    assert!(outcome.out.contains("offsets of broker-a are left out"), "{outcome:?}");
    assert_eq!(column(&other.json("topic").await, "name"), ["orders"]);
    other.expect(&format!("{restore} --rename broker-x=other"), NOT_FOUND, "no set broker-x").await;
    other.ok(&format!("{restore} --rename broker-a=other")).await;
    assert_eq!(renamed.broker.admin().consumer_offset("billing", "orders", 1).await, Some(0));
}

#[tokio::test]
async fn the_commands_work_on_apaches_broker_and_a_backup_moves_between_the_two() {
    let keys = Keys::generate();
    let providers = "\
        authenticationMetadataProvider=org.apache.rocketmq.auth.authentication.provider.LocalAuthenticationMetadataProvider \
        authorizationMetadataProvider=org.apache.rocketmq.auth.authorization.provider.LocalAuthorizationMetadataProvider";
    let nameserver = Server::nameserver("").await;
    let broker = Server::new_broker(Maker::Apache, &nameserver.address(), providers).started().await;
    let apache = Gantry::at(&nameserver.address());
    until("the broker to register", async || apache.run("topic").await.code == 0).await;
    fill(&apache, &broker.admin()).await;
    assert_eq!(column(&apache.json("topic").await, "messages"), [3, 0]);
    assert_eq!(column(&apache.json("group").await, "lag"), [1]);
    assert_eq!(apache.ok("tail orders").await.lines().count(), 3);
    until("the index", async || apache.run("message orders k").await.out.matches("billing").count() == 3).await;
    apache.expect("group show biling", NOT_FOUND, "no group").await;
    let status: Value = serde_json::from_str(&apache.run("status -o json").await.out).unwrap();
    assert_eq!(status["sets"][0]["replicas"][0]["role"], "master");

    let (saved, mut original) = (apache.ok("backup -").await, contents(&apache).await);
    assert_eq!(original["offsets"], json!({"billing": {"orders": {"1": 2}}}));
    assert_eq!(original["modes"], json!({"billing": {"payroll": {"mode": "POP", "popShareQueueNum": 2}}}));
    assert_eq!(original["users"]["shop"]["password"], "pw");
    assert!(original["groups"].as_object().unwrap().keys().eq(["billing"]), "{original}");
    let (_nameserver, _broker, gantry) = start_with_key(&keys, "brokerName=new").await;
    assert_eq!(gantry.run_with_input("restore -", &saved).await.code, 0);
    let back = gantry.ok("backup -").await;

    apache.ok("topic delete payroll --yes").await;
    apache.ok("group reset billing --to latest --yes").await;
    assert_eq!(broker.admin().consumer_offset("billing", "orders", 1).await, Some(3));
    broker.admin().call_ok(shop("other").acl().create_request()).await;
    for file in [back, saved] {
        let outcome = apache.run_with_input("restore - --overwrite --yes", file).await;
        assert_eq!(outcome.code, 0, "{outcome:?}");
    }
    let mut restored = contents(&apache).await;
    assert_eq!(restored["offsets"].take()["billing"]["orders"]["1"], 2);
    original["offsets"].take();
    assert_eq!(restored, original);
    original["offsets"] = json!({});
    assert_eq!(contents(&gantry).await, original);
}
