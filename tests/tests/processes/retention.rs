//! What is deleted, what is kept, and what happens when the disk fills all the same.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, SystemTime};

use gantry_protocol::code::response;
use gantry_tests::{
    Cluster, Maker, Mode, Process, Queue, Sdk, Server, Subscription, bodies, cannot_run, eventually, numbered, until,
};

use crate::recovery::files_in;

const SMALL_FILES: &str = "mappedFileSizeCommitLog=8192 cleanResourceInterval=20";

/// A broker whose queue 0 of `orders` holds 400 messages, in ten files or so, and a group that has read none.
async fn with_backlog(settings: &str) -> Cluster {
    let cluster = Cluster::start(&format!("{SMALL_FILES} {settings}")).await;
    cluster.create_topic("orders", 1).await;
    cluster.broker.admin().create_group("billing").await;
    cluster.broker.admin().commit_offset("billing", "orders", 0, 0).await;
    cluster.driver(Sdk::Go).await.send("orders", numbered("m", 0..400)).await;
    cluster
}

/// Waits until the first message is deleted, and returns the first one that is left once deletion has settled.
async fn min_after_cleaning(cluster: &Cluster) -> usize {
    let admin = cluster.broker.admin();
    until("the first message to go", async || admin.min_offset("orders", 0).await > 0).await;
    eventually("cleaning to settle", async || {
        let before = admin.min_offset("orders", 0).await;
        tokio::time::sleep(Duration::from_millis(500)).await;
        (admin.min_offset("orders", 0).await == before).then_some(before as usize)
    })
    .await
}

#[tokio::test]
async fn old_files_expire_and_every_client_moves_on_to_what_is_left() {
    let mut cluster = with_backlog("fileReservedTime=48").await;
    let files = files_in(&cluster.broker.store_dir().join("commitlog"));
    for (file, hours) in files.iter().zip([50, 49, 47]) {
        File::open(file).unwrap().set_modified(SystemTime::now() - Duration::from_hours(hours)).unwrap();
    }
    until("two files to be deleted", async || !files[0].exists() && !files[1].exists()).await;
    let min = min_after_cleaning(&cluster).await;
    assert!(files[2].exists());

    // The topic and the group were made in a file that is gone.
    cluster.broker.kill().await;
    cluster.broker.start().await;
    assert_eq!(cluster.broker.admin().consumer_offset("billing", "orders", 0).await, Some(0));
    assert_eq!(cluster.broker.admin().read_queue("orders", 0).await, numbered("m", min..400));
    for sdk in Sdk::ALL {
        let mut client = cluster.driver(sdk).await;
        let moved = client.pull("orders", Queue::new(0), 0, "*").await.unwrap();
        assert_eq!((moved.status.as_str(), moved.next), ("OFFSET_ILLEGAL", min as u64), "{sdk:?}");
    }
    let mut client = cluster.driver(Sdk::Java5).await;
    client.subscribe(&Subscription::new("billing", "orders")).await;
    assert_eq!(bodies(&client.receive(400 - min).await), numbered("m", min..400));
}

#[tokio::test]
async fn a_size_limit_deletes_only_what_every_group_has_consumed() {
    let cluster = with_backlog("maxLogSize=16384").await;
    let admin = cluster.broker.admin();
    admin.create_group("shipping").await;
    admin.commit_offset("shipping", "orders", 0, 150).await;
    assert_eq!(admin.min_offset("orders", 0).await, 0);

    admin.commit_offset("billing", "orders", 0, 400).await;
    let min = min_after_cleaning(&cluster).await;
    assert!(min <= 150, "the slower group has lost messages 150 to {min}");
    assert_eq!(admin.read_queue("orders", 0).await, numbered("m", min..400));

    admin.commit_offset("shipping", "orders", 0, 400).await;
    until("the rest to go", async || admin.min_offset("orders", 0).await > 250).await;
}

#[tokio::test]
async fn a_size_limit_keeps_a_topic_that_nobody_has_read_yet() {
    let cluster = Cluster::start(&format!("{SMALL_FILES} maxLogSize=16384")).await;
    let admin = cluster.broker.admin();
    let mut client = cluster.driver(Sdk::Go).await;
    for topic in ["orders", "unread"] {
        cluster.create_topic(topic, 1).await;
        client.send(topic, numbered("m", 0..200)).await;
    }
    admin.commit_offset("billing", "orders", 0, 200).await;
    min_after_cleaning(&cluster).await;
    assert_eq!(admin.read_queue("unread", 0).await, numbered("m", 0..200));
}

#[tokio::test]
async fn a_size_limit_deletes_unconsumed_messages_if_the_user_opts_in() {
    let cluster = with_backlog("maxLogSize=16384 cleanFileForciblyEnable=true").await;
    let min = min_after_cleaning(&cluster).await;
    assert!(min > 250, "{min}");
    assert_eq!(cluster.broker.admin().read_queue("orders", 0).await, numbered("m", min..400));
    assert!(cluster.broker.log().contains("not consumed"));
}

/// A small file system that only its holder has mounted, so that it cannot outlive the test.
struct SmallVolume {
    holder: Process,
    dir: tempfile::TempDir,
}

impl SmallVolume {
    async fn mount(size: &str) -> Result<Self, String> {
        let dir = tempfile::tempdir().unwrap();
        let script = r#"mount -t tmpfs -o "size=$1" volume "$0" && echo mounted && exec sleep infinity"#;
        let mut command = Process::command("unshare");
        if !rustix::process::getuid().is_root() {
            command.arg("--map-root-user");
        }
        command.args(["--mount", "sh", "-c", script]).arg(dir.path()).arg(size).stdin(Stdio::null());
        let mut holder = Process::spawn(&mut command, &dir.path().join("log"));
        until("the mount", async || holder.status().is_some() || holder.log().contains("mounted\n")).await;
        if holder.status().is_some() { Err(holder.log()) } else { Ok(Self { holder, dir }) }
    }

    /// The way into the holder's mounts.
    fn path(&self) -> String {
        format!("/proc/{}/root{}", self.holder.id(), self.dir.path().display())
    }
}

fn fill_to_the_last_byte(ballast: &Path) {
    let mut file = File::create(ballast).unwrap();
    let error = std::iter::repeat_with(|| file.write_all(&[1; 4096])).find_map(Result::err).unwrap();
    assert_eq!(error.kind(), std::io::ErrorKind::StorageFull);
}

#[tokio::test]
async fn a_full_disk_refuses_sends_keeps_serving_reads_and_resumes_by_itself() {
    let volume = match SmallVolume::mount("64m").await {
        Ok(volume) => volume,
        Err(why) => return cannot_run(&format!("it needs Linux and the right to mount a tmpfs: {why}")),
    };
    let nameserver = Server::nameserver("").await;
    let mut broker = Server::new_broker(Maker::Gantry, &nameserver.address(), "cleanResourceInterval=100");
    broker.configure(&format!(
        "mappedFileSizeCommitLog=65536 diskMaxUsedSpaceRatio=75 storePathRootDir={}/store",
        volume.path()
    ));
    let mut cluster = Cluster { broker: broker.started().await, nameserver };
    cluster.create_topic("orders", 1).await;
    let (admin, mut client) = (cluster.broker.admin(), cluster.driver(Sdk::Java5).await);
    let mut acknowledged = numbered("before", 0..500);
    client.send("orders", &acknowledged).await;

    let ballast = Path::new(&volume.path()).join("ballast");
    fill_to_the_last_byte(&ballast);
    let mut try_send = async |body: String| {
        let outcome = client.try_send(Mode::Sync, "orders", None, [&body]).await.remove(0);
        outcome.map(|_| acknowledged.push(body))
    };
    let error = eventually("a refusal", async || try_send(format!("filling-{}", fastrand::u64(..))).await.err()).await;
    assert!(error.contains("disk is full"), "{error}");
    assert_eq!(admin.send("orders", 0, "refused").await.code, response::SERVICE_NOT_AVAILABLE);
    assert_eq!(admin.read_queue("orders", 0).await[..500], numbered("before", 0..500));
    // A full disk is no reason to restart a broker or to take it out of service.
    assert!(cluster.broker.is_ready().await);

    fs::remove_file(&ballast).unwrap();
    until("sends to resume", async || try_send("after".to_owned()).await.is_ok()).await;
    assert_eq!(admin.read_queue("orders", 0).await, acknowledged);
    cluster.broker.restart().await;
    client.subscribe(&Subscription::new("billing", "orders")).await;
    acknowledged.sort();
    assert_eq!(bodies(&client.receive(acknowledged.len()).await), acknowledged);
}

#[tokio::test]
async fn a_lagging_group_stops_writes_before_the_disk_is_full_until_the_user_opts_in_to_a_counted_loss() {
    let volume = match SmallVolume::mount("32m").await {
        Ok(volume) => volume,
        Err(why) => return cannot_run(&format!("it needs Linux and the right to mount a tmpfs: {why}")),
    };
    let (nameserver, store) = (Server::nameserver("").await, format!("{}/store", volume.path()));
    let mut broker = Server::new_broker(Maker::Gantry, &nameserver.address(), "cleanResourceInterval=100");
    broker.configure(&format!("mappedFileSizeCommitLog=1048576 diskMaxUsedSpaceRatio=50 storePathRootDir={store}"));
    broker.start().await;
    let (admin, body) = (broker.admin(), vec![b'x'; 256 << 10]);
    admin.create_topic("orders", 1).await;
    admin.commit_offset("lagging", "orders", 0, 0).await;
    while admin.send("orders", 0, body.clone()).await.code == response::SUCCESS {
        admin.commit_offset("prompt", "orders", 0, admin.max_offset("orders", 0).await).await;
    }
    let space = rustix::fs::statvfs(store.as_str()).unwrap();
    assert!(space.f_bavail * space.f_frsize > 4 << 20, "{} blocks are free", space.f_bavail);
    assert_eq!((admin.min_offset("orders", 0).await, admin.fact("unconsumedMessagesDeleted").await), (0, "0".into()));

    broker.set("cleanFileForciblyEnable", true);
    broker.write_config();
    until("sends to resume", async || admin.send("orders", 0, "after").await.code == response::SUCCESS).await;
    until("the loss to be counted", async || {
        let lost = admin.min_offset("orders", 0).await;
        lost > 0 && admin.fact("unconsumedMessagesDeleted").await == lost.to_string()
    })
    .await;
}
