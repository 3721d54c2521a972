//! Stores and targets that `gantry import` must not take as they are.

use std::fs;
use std::path::PathBuf;

use gantry_tests::{Gantry, Maker, Server};
use rustix::fs::{FlockOperation, fcntl_lock};
use serde_json::Value;

use super::recording::Recording;
use super::{Release, edit, listing, spoil};
use crate::recovery::files_in;

struct Case(Recording);

impl Case {
    fn new() -> Self {
        Self(Recording::unpack(Release::Five))
    }

    fn file(&self, name: &str) -> PathBuf {
        self.0.store().join(name)
    }

    fn command(&self, options: &str) -> String {
        format!("import {} --to {} {options}", self.0.store().display(), self.0.path("new").display())
    }

    async fn is_refused(&self, words: &str) {
        Gantry::default().expect(&self.command(""), 1, words).await;
        assert!(!self.0.path("new/commitlog").exists());
    }

    async fn report(&self, options: &str) -> Value {
        Gantry::default().json(&self.command(options)).await
    }

    /// The last file with records, and where in it they end.
    fn log_end(&self) -> (PathBuf, usize) {
        let size_at = |bytes: &[u8], at: usize| u32::from_be_bytes(bytes[at..at + 4].try_into().unwrap()) as usize;
        let files = files_in(&self.file("commitlog"));
        let file = files.into_iter().rfind(|file| size_at(&fs::read(file).unwrap(), 0) > 0).unwrap();
        let (bytes, mut end) = (fs::read(&file).unwrap(), 0);
        while size_at(&bytes, end) > 0 {
            end += size_at(&bytes, end);
        }
        (file, end)
    }
}

#[tokio::test]
async fn damage_is_named_leaves_nothing_that_a_broker_starts_on_and_can_be_given_up() {
    let (whole, case) = (Case::new().report("").await, Case::new());
    let file = spoil(&case.file("commitlog"), "batch-0002");
    case.is_refused(&format!("{file}\" at byte")).await;
    let mut broker = Server::new_broker(Maker::Gantry, "", "");
    broker.set("storePathRootDir", case.0.path("new").display());
    broker.spawn();
    assert!(!broker.exit().await.success() && broker.log().contains("has not finished"));

    let part = case.report("--stop-at-damage").await;
    let lost = whole["messages"].as_u64().unwrap() - part["messages"].as_u64().unwrap();
    assert_eq!(lost, 3 + 2 + 3 + case.0.served.delivered.len() as u64);
    assert!(part["notCarried"].to_string().contains("3 in queue 0 of orders, 2 in queue 1 of orders"), "{part}");
}

#[tokio::test]
async fn a_log_that_lacks_a_file_or_its_end_is_not_taken_for_a_shorter_one() {
    let case = Case::new();
    fs::remove_file(&files_in(&case.file("commitlog"))[1]).unwrap();
    case.is_refused("is missing").await;

    let case = Case::new();
    let (file, end) = case.log_end();
    edit(&file, |bytes| bytes.truncate(end - 10));
    case.is_refused("the file ends in the middle of a record").await;
    edit(&file, |bytes| bytes.fill(0));
    case.is_refused("there were more").await;

    // Apache's checksum does not cover a record's topic.
    let case = Case::new();
    spoil(&case.file("commitlog"), "orders\0");
    case.is_refused("of topic orders goes on at offset").await;
}

#[tokio::test]
async fn after_a_crash_the_torn_tail_is_named_and_messages_that_no_queue_has_yet_are_kept() {
    let (whole, case) = (Case::new().report("").await, Case::new());
    let (file, end) = case.log_end();
    edit(&file, |bytes| bytes[end..end + 8].copy_from_slice(&[0, 0, 0, 99, 0xDA, 0xA3, 0x20, 0xA7]));
    fs::write(case.file("abort"), "").unwrap();
    let pointers = files_in(&case.file("consumequeue/later/0")).remove(0);
    edit(&pointers, |bytes| bytes[20 * (case.0.served.delivered.len() - 1)..].fill(0));
    let report = case.report("").await;
    assert_eq!(report["messages"], whole["messages"]);
    assert!(report["notCarried"][0].as_str().unwrap().contains(&format!("from byte {end}")), "{report}");
    assert!(report["warnings"][0].as_str().unwrap().contains("not stopped in good order"), "{report}");
}

#[tokio::test]
async fn a_store_that_is_in_use_incomplete_or_foreign_is_refused_with_the_cause() {
    let case = Case::new();
    let lock = fs::File::options().write(true).open(case.file("lock")).unwrap();
    fcntl_lock(&lock, FlockOperation::NonBlockingLockExclusive).unwrap();
    case.is_refused("a broker is running").await;
    drop(lock);
    for (name, words) in [
        ("config/timercheck", "which timers have fired"),
        ("config/topics.json", "topics.json\" cannot be read"),
        ("consumequeue", "no consumequeue/"),
        ("commitlog", "--commit-log"),
        ("config", "not a broker's storePathRootDir"),
    ] {
        fs::rename(case.file(name), case.0.path("away")).unwrap();
        case.is_refused(words).await;
        fs::rename(case.0.path("away"), case.file(name)).unwrap();
    }
    for (name, words) in [("dledger-n0", "DLedger"), ("config/topics", "RocksDB"), ("config/rdb", "RocksDB")] {
        fs::create_dir(case.file(name)).unwrap();
        case.is_refused(words).await;
        fs::remove_dir(case.file(name)).unwrap();
    }
    edit(&case.file("config/consumerOffset.json"), |bytes| bytes.truncate(40));
    case.is_refused("consumerOffset.json").await;
}

#[tokio::test]
async fn a_log_elsewhere_is_read_and_what_has_no_place_is_named() {
    let (whole, case) = (Case::new().report("").await, Case::new());
    fs::rename(case.file("commitlog"), case.0.path("log")).unwrap();
    edit(&case.file("config/topics.json"), |bytes| {
        let text = String::from_utf8_lossy(bytes).replace("\"jobs\"", "\"bad\\u001bname\"");
        *bytes = format!("\u{feff}{}", text.replace('\n', "\r\n")).into();
    });
    fs::write(case.file("config/topicQueueMapping.json"), r#"{"topicQueueMappingInfoMap":{"fixed":{}}}"#).unwrap();
    fs::create_dir(case.file("kvStore")).unwrap();
    // As if the wheel had taken no timer.
    edit(&case.file("config/timercheck"), |bytes| bytes[16..24].fill(0));
    let text = Gantry::default().ok(&case.command(&format!("--commit-log {}", case.0.path("log").display()))).await;
    let messages = format!("Imported {} messages", whole["messages"].as_u64().unwrap() - 6);
    for words in [
        &messages,
        "NOT CARRIED",
        "\"bad\\u{1b}name\"",
        "static topics, which become plain ones: fixed",
        "pops in flight",
        "overdue timers",
    ] {
        assert!(text.contains(words), "{words} is not in:\n{text}");
    }
}

#[tokio::test]
async fn a_target_that_holds_anything_or_lies_in_the_source_stays_as_it_is() {
    let (case, gantry) = (Case::new(), Gantry::default());
    fs::create_dir_all(case.0.path("new/lost+found")).unwrap();
    case.report("").await;
    let (store, new, before) = (case.0.store(), case.0.path("new"), listing(&case.0.path("")));
    gantry.expect(&case.command(""), 1, "is not empty").await;
    gantry.expect(&format!("import {0} --to {0}/a/b", store.display()), 1, "inside the store").await;
    gantry.expect(&format!("import {0} --to {0}-2", new.display()), 1, "a Gantry store already").await;
    assert_eq!(listing(&case.0.path("")), before);
}
