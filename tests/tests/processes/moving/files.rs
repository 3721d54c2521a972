//! `gantry store verify` and `gantry store dump`.

use std::fs;

use gantry_protocol::body::User;
use gantry_tests::{Admin, Gantry, Server, numbered};
use serde_json::Value;

use super::recording::Recording;
use super::{Release, edit, listing, spoil};
use crate::recovery::files_in;

/// It has several segments, 40 messages in `orders`, and one of a topic that is gone.
async fn filled() -> Server {
    let broker = Server::broker("", "mappedFileSizeCommitLog=4096").await;
    let admin = broker.admin();
    admin.put_users([User::new("shop", "its-secret")]).await;
    admin.create_topic("orders", 1).await;
    admin.call_ok(Admin::send_request("orders", 0, b"\xff".to_vec())).await;
    admin.delete_topic("orders").await;
    admin.create_topic("orders", 1).await;
    for body in numbered("m", 0..40) {
        admin.call_ok(Admin::send_request("orders", 0, format!("{body}\x1b[2J\n{:200}", ""))).await;
    }
    broker
}

#[tokio::test]
async fn verify_tells_damage_from_what_mends_itself_and_changes_nothing() {
    let (mut broker, gantry) = (filled().await, Gantry::default());
    let (dir, log) = (broker.store_dir(), broker.store_dir().join("commitlog"));
    let verify = &format!("store verify {}", dir.display());
    gantry.expect(verify, 0, "The store is sound").await;
    broker.stop().await;
    gantry.expect(verify, 0, "40 messages in 1 queue").await;

    edit(files_in(&log).last().unwrap(), |bytes| bytes.extend(b"torn"));
    edit(&dir.join("snapshot"), |bytes| bytes[30] ^= 1);
    edit(files_in(&dir.join("consumequeue")).last().unwrap(), |bytes| bytes[3] ^= 1);
    let before = listing(&dir);
    let harmless = gantry.json(verify).await["mendsItself"].to_string();
    assert!(["torn tail", "snapshot", "queue 0 of topic orders"].iter().all(|it| harmless.contains(it)), "{harmless}");
    assert_eq!(listing(&dir), before);

    let spoiled = [spoil(&log, "m-0003"), spoil(&log, "m-0030")];
    let text = gantry.expect(verify, 6, "is damaged").await.out;
    assert!(spoiled.iter().all(|file| text.contains(file)) && text.matches("DAMAGE").count() == 2, "{text}");
    fs::remove_file(files_in(&log).last().unwrap()).unwrap();
    gantry.expect(verify, 6, "a segment is missing").await;

    let apache = Recording::unpack(Release::Four);
    gantry.expect(&format!("store verify {}", apache.store().display()), 4, "not a Gantry store").await;
    gantry.expect(&format!("store verify {}", apache.path("none").display()), 4, "cannot list").await;
    assert!(!apache.path("none").exists());
}

#[tokio::test]
async fn dump_shows_every_entry_but_no_password_or_control_character_and_goes_on_after_damage() {
    let (mut broker, gantry) = (filled().await, Gantry::default());
    broker.stop().await;
    let dump = |options: &str| format!("store dump {} {options}", broker.store_dir().display());
    let text = gantry.ok(&dump("")).await;
    assert!(text.starts_with("0 epoch") && text.contains("PutUser") && text.contains("message orders/0@39"), "{text}");
    assert!(!text.contains("its-secret") && !text.contains('\x1b'));

    let lines = async |options: &str| -> Vec<Value> {
        gantry.ok(&dump(options)).await.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    };
    let all = lines("--topic orders -o json").await;
    assert_eq!((all.len(), all[0]["bodyBase64"].as_str()), (41, Some("/w==")));
    assert!(all[1]["body"].as_str().unwrap().starts_with("m-0000\x1b[2J\n"));
    let inside = all[20]["offset"].as_u64().unwrap() + 1;
    assert_eq!(lines(&format!("--from {inside} --topic orders --limit 2 -o json")).await, all[21..23]);

    spoil(&broker.store_dir().join("commitlog"), "m-0003");
    let text = gantry.expect(&dump(""), 6, "checksum does not match").await.out;
    assert!(text.contains("m-0002") && !text.contains("orders/0@3 ") && text.contains("m-0039"), "{text}");
}
