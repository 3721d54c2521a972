//! Has one of Apache's brokers write a store with everything in it, and notes what that broker served.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command as Program;
use std::time::{Duration, SystemTime};

use gantry_protocol::Command;
use gantry_protocol::body::SubscriptionGroupConfig;
use gantry_protocol::code::{request, response};
use gantry_protocol::pop::{ConsumeMode, ModeSetting, PopRequest, RequestMode};
use gantry_protocol::record::Record;
use gantry_tests::{Admin, Driver, Message, Mode, Queue, Sdk, Server, Verdict, now_ms, numbered, repository, until};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use super::{Release, copy_dir, run, started};
use crate::recovery::files_in;
use crate::scenes::{PROMPT_ENDS, checks_of};

const SMALL_AND_QUICK: &str = "mappedFileSizeCommitLog=16384 mappedFileSizeConsumeQueue=400 mappedFileSizeTimerLog=1024
    cleanResourceInterval=200 fileReservedTime=48 messageDelayLevel=1s 55s
    timerRollWindowSlot=30 timerMaxDelaySec=2000000000 recallMessageEnable=true
    transactionTimeOut=500 transactionCheckInterval=1000 transactionCheckMax=1000";
/// Less than two of the wheel's windows, so no timer is rolled a second time. A stop in the middle of a roll would
/// leave it twice, for Apache too.
const WAIT_MS: i64 = 55_000;
const FIFTY_YEARS_SEC: i64 = 50 * 365 * 86_400;
/// With their queues. Two more are looked at by themselves: `later` gets what waits, and `expired` loses all it has,
/// which Apache's 4.x does not show in its first offset.
const TOPICS: [(&str, u32); 4] = [("orders", 2), ("reborn", 1), ("hollow", 1), ("jobs", 1)];
pub const RETRIED_JOBS: &str = "%RETRY%failers_jobs";
/// What the group `billing` has left in each queue of `orders`.
pub const UNCONSUMED: u64 = 4;

/// A store, and what its broker served just before it was stopped.
pub struct Recording {
    dir: TempDir,
    pub served: Served,
}

#[derive(Serialize, Deserialize)]
pub struct Served {
    pub queues: BTreeMap<String, Held>,
    /// The bodies in `later`.
    pub delivered: Vec<String>,
    /// By body, when each message for `later` is due.
    pub pending: BTreeMap<String, i64>,
    /// The unique id of the message with the key `invoice-7`.
    pub keyed_id: String,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Held {
    pub first: u64,
    pub end: u64,
    /// Every field but the log offset.
    messages: Vec<String>,
}

impl Recording {
    /// From the repository.
    pub fn unpack(release: Release) -> Self {
        let dir = TempDir::new().unwrap();
        run(Program::new("tar").arg("-xzf").arg(archive(release)).arg("-C").arg(dir.path()));
        let served = serde_json::from_slice(&std::fs::read(dir.path().join("served.json")).unwrap()).unwrap();
        Self { dir, served }
    }

    /// Without the large files that an import does not read.
    pub fn pack(&self, release: Release) {
        std::fs::write(self.path("served.json"), serde_json::to_vec_pretty(&self.served).unwrap()).unwrap();
        let mut tar = Program::new("tar");
        tar.args(["--exclude=timerwheel*", "--exclude=index", "--exclude=rocksdbstore", "--exclude=kvStore"]);
        tar.args(["--owner=0", "--group=0", "--sort=name", "-czf"]).arg(archive(release));
        run(tar.arg("-C").arg(self.dir.path()).args(["served.json", "store"]));
    }

    pub fn store(&self) -> PathBuf {
        self.path("store")
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// `while_running` is given the store of the running broker.
    pub async fn make(release: Release, while_running: impl AsyncFnOnce(&Path)) -> Self {
        let nameserver = Server::nameserver("").await;
        let mut broker = release.broker(&nameserver.address(), &format!("{SMALL_AND_QUICK} {PROMPT_ENDS}"));
        broker.set("deleteWhen", Vec::from_iter((0..24).map(|hour| format!("{hour:02}"))).join(";"));
        let mut broker = started(broker).await;
        let admin = broker.admin();
        for (topic, queues) in TOPICS.into_iter().chain([("later", 1), ("expired", 1), ("gone", 1)]) {
            admin.create_topic(topic, queues).await;
        }
        until("a route", async || nameserver.admin().route("gone").await.is_some()).await;
        let sdk = if release == Release::Five { Sdk::Java5 } else { Sdk::Java4 };
        let mut client = Driver::start(sdk, &nameserver.address()).await;
        client.hurry().await;
        // Both JVMs are cold, and a send has only 3 s.
        until("a first send", async || client.try_send(Mode::Sync, "orders", None, ["first"]).await[0].is_ok()).await;
        while_running(&broker.store_dir()).await;

        let oldest = write_what_expires(&broker, &mut client).await;
        let keyed_id = write_messages(&admin, &mut client).await;
        if release == Release::Five {
            leave_pops_to_retry(&admin).await;
        }
        until("Apache to delete its oldest files", async || !oldest.exists()).await;
        for queue in 0..2 {
            until("Apache to trim its queues", async || admin.min_offset("orders", queue).await > 20).await;
        }
        write_groups(&admin).await;
        let pending = write_what_waits(release, &admin, &mut client).await;
        let delivered = admin.bodies_once_stored("later", "committed last").await;
        let served = Served { queues: held_by(&admin).await, delivered, pending, keyed_id };
        broker.stop().await;
        assert!(served.pending.values().all(|&due_ms| now_ms() < due_ms - 1000), "the machine is too slow to record");
        let recording = Self { dir: TempDir::new().unwrap(), served };
        copy_dir(&broker.store_dir(), &recording.store());
        recording
    }
}

fn archive(release: Release) -> PathBuf {
    repository(&format!("tests/peer/stores/{}.tar.gz", if release == Release::Five { "5.5.0" } else { "4.9.7" }))
}

/// Returns the newest of the log's files that will go. Apache first looks a minute after it has started.
async fn write_what_expires(broker: &Server, client: &mut Driver) -> PathBuf {
    let padded = |prefix, count| numbered(prefix, 0..count).into_iter().map(|body| format!("{body:400}"));
    client.send("expired", padded("expired", 45)).await;
    let last = client.send("orders", padded("old", 50)).await.pop().unwrap();
    client.send("orders", padded("kept", 40)).await;
    let base = |file: &PathBuf| file.file_name().unwrap().to_str().unwrap().parse::<u64>().unwrap();
    let mut files = files_in(&broker.store_dir().join("commitlog"));
    files.retain(|file| base(file) <= last.log_offset());
    for file in &files {
        File::open(file).unwrap().set_modified(SystemTime::now() - Duration::from_hours(50)).unwrap();
    }
    files.pop().unwrap()
}

async fn write_messages(admin: &Admin, client: &mut Driver) -> String {
    for topic in ["gone", "reborn", "hollow"] {
        client.send(topic, numbered("deleted", 0..3)).await;
        until("the queue to have them", async || admin.max_offset(topic, 0).await == 3).await;
        admin.delete_topic(topic).await;
    }
    admin.create_topic("reborn", 1).await;
    admin.create_topic("hollow", 1).await;
    client.send("reborn", ["second life"]).await;
    client.send("jobs", numbered("job", 0..6)).await;
    client.send_as(Mode::Batch, "orders", Some(Queue::new(0)), numbered("batch", 0..5)).await;
    let keyed = Message { flag: 7, tag: "paid".into(), ..Message::keyed("发票 ✓", "invoice-7 shop") };
    client.send_as(Mode::Sync, "orders", Some(Queue::new(1)), ["compressed ".repeat(900)]).await;
    client.send_as(Mode::Sync, "orders", Some(Queue::new(1)), [keyed.with_property("note", "é")]).await.remove(0).id
}

async fn write_groups(admin: &Admin) {
    let billing = SubscriptionGroupConfig { retry_max_times: 3, ..SubscriptionGroupConfig::new("billing") };
    let body = gantry_protocol::fastjson::to_vec(&billing);
    admin.call_ok(Command::request(request::UPDATE_AND_CREATE_SUBSCRIPTIONGROUP).with_body(body)).await;
    for queue in 0..2 {
        admin.commit_offset("billing", "orders", queue, admin.max_offset("orders", queue).await - UNCONSUMED).await;
    }
}

async fn write_what_waits(release: Release, admin: &Admin, client: &mut Driver) -> BTreeMap<String, i64> {
    client.decide("committed", Verdict::Commit).await;
    client.decide("rolled back", Verdict::Rollback).await;
    client.transact("later", ["committed", "rolled back", "committed at a check", "open"]).await;
    checks_of(client, &["committed at a check", "open"]).await;
    client.decide("committed at a check", Verdict::Commit).await;
    admin.bodies_once_stored("later", "committed at a check").await;

    let due_ms = now_ms() + WAIT_MS;
    let mut pending = BTreeMap::from([("level 2".to_owned(), due_ms)]);
    client.send("later", [Message::with("level 1", "DELAY", 1), Message::with("level 2", "DELAY", 2)]).await;
    admin.bodies_once_stored("later", "level 1").await;
    if release == Release::Five {
        let timer = |body| Message::with(body, "TIMER_DELIVER_MS", due_ms);
        let distant = Message::with("distant", "TIMER_DELAY_SEC", FIFTY_YEARS_SEC);
        let receipts = client.send("later", [timer("recalled"), timer("timer"), distant]).await;
        client.recall("later", &receipts[0]).await.unwrap();
        // Apache rounds down to the second.
        pending.extend([("timer".into(), due_ms - 1000), ("distant".into(), due_ms + FIFTY_YEARS_SEC * 1000)]);
        // By then, the others have been rolled.
        client.send("later", [Message::with("fired", "TIMER_DELAY_SEC", 32)]).await;
        admin.bodies_once_stored("later", "fired").await;
        pop_jobs(admin, "workers", 2, 600_000).await;
    }
    client.decide("committed last", Verdict::Commit).await;
    client.transact("later", ["committed last"]).await;
    pending
}

/// The group has consumed the jobs before `first`, and takes the next three.
async fn pop_jobs(admin: &Admin, group: &str, first: u64, invisible_ms: u64) {
    admin.create_group(group).await;
    admin.commit_offset(group, "jobs", 0, first).await;
    admin.call_ok(PopRequest { invisible_ms, max_messages: 3, ..PopRequest::new(group, "jobs") }.to_command()).await;
    until("the offset to pass them", async || admin.consumer_offset(group, "jobs", 0).await == Some(first + 3)).await;
}

/// The group `failers` has not acknowledged jobs 0 to 2, and has then consumed the retry of the first.
async fn leave_pops_to_retry(admin: &Admin) {
    pop_jobs(admin, "failers", 0, 1000).await;
    until("the retries", async || admin.max_offset(RETRIED_JOBS, 0).await == 3).await;
    admin.commit_offset("failers", RETRIED_JOBS, 0, 1).await;
    let mode = ConsumeMode { mode: RequestMode::Pop, pop_share_queue_num: 2 };
    admin.call_ok(ModeSetting { topic: "jobs".into(), consumer_group: "failers".into(), mode }.to_command()).await;
}

/// By topic and queue id, all that a broker serves.
pub async fn held_by(broker: &Admin) -> BTreeMap<String, Held> {
    let mut all = BTreeMap::new();
    for (topic, queue) in TOPICS.into_iter().flat_map(|(topic, queues)| (0..queues).map(move |id| (topic, id))) {
        let (first, end) = (broker.min_offset(topic, queue).await, broker.max_offset(topic, queue).await);
        let mut messages = Vec::new();
        while first + (messages.len() as u64) < end {
            let answer = broker.call(Admin::pull_request(topic, queue, first + messages.len() as u64)).await;
            assert_eq!(answer.code, response::SUCCESS, "{topic} from {first} to {end}: {answer:?}");
            messages.extend(Record::read_all(&answer.body).unwrap().into_iter().map(describe));
        }
        all.insert(format!("{topic}/{queue}"), Held { first, end, messages });
    }
    all
}

fn describe(mut record: Record<'_>) -> String {
    record.placement.log_offset = Default::default();
    let (properties, body) = (record.properties.escape_ascii(), crc32fast::hash(record.body));
    format!("{:?} {properties} {body:08x}", Record { body: b"", properties: b"", ..record })
}
