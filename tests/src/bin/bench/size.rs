//! Whether cost grows with the number of queues, groups and held pulls, or with the length of the log.

use std::fs::File;
use std::time::Instant;

use gantry_protocol::Client;
use gantry_protocol::code::response::SUCCESS;
use gantry_tests::{Admin, Cluster, Maker, PATIENCE, Server, numbered};
use rustix::fs::{Advice, fadvise};

use crate::generator::{Run, generate_on, summary};
use crate::servers::{cluster, settle};
use crate::table::{Figure, figures};

const IDLE: &str = "idle";
const BACKLOG: &str = "send --topic backlog --messages 2000000";

pub async fn measure(seconds: u64) -> Vec<Figure> {
    let (mut all, mut runs) = (Vec::new(), Vec::new());
    for (times, subject) in [(1, "1,000 queues, 100 groups, 500 held pulls"), (10, "Ten times as many")] {
        let mut cluster = cluster(Maker::Gantry, "", IDLE).await;
        let (topics, _pulls) = (125 * times, hold_pulls(&cluster.broker, 100 * times).await);
        cluster
            .broker
            .admin()
            .create_topic_list(&Vec::from_iter((0..topics).map(|number| format!("gantry-bench-{number}"))), 8)
            .await;
        let process = cluster.broker.process().id();
        // Every queue has its file before the run.
        generate_on(&cluster.nameserver, &format!("send --topics {topics} --size 16 --messages 1000000")).await;
        let send = format!("send --topics {topics} --seconds {}", 2 * seconds);
        let run = Run::of(&[process], generate_on(&cluster.nameserver, &send)).await;
        all.extend(run.figures(subject));
        runs.push(run);
    }
    let mut cluster = cluster(Maker::Gantry, "", IDLE).await;
    generate_on(&cluster.nameserver, BACKLOG).await;
    for (is_cold, subject) in [(false, "Draining from the page cache"), (true, "Draining from the disk")] {
        if is_cold {
            chill(&mut cluster.broker).await;
        }
        let process = cluster.broker.process().id();
        let run = Run::of(&[process], generate_on(&cluster.nameserver, "drain --topic backlog")).await;
        all.extend(run.figures(subject));
        runs.push(run);
    }
    all.extend(figures("Reading the same files from the disk", [("messages a second", bare_read(&mut cluster).await)]));
    all.extend(summary("In all of these", &runs));
    all.extend(figures("kill -9 under full load, with 10 GB of log", [("ms to the first send", crash(cluster).await)]));
    all
}

/// Five for each group, on queues that get no message. They last a minute.
async fn hold_pulls(broker: &Server, groups: usize) -> Client {
    let (admin, client) = (broker.admin(), Client::connect(broker.address(), PATIENCE).await.expect("a connection"));
    admin.create_topic(IDLE, 5).await;
    for group in numbered("group", 0..groups) {
        for queue in 0..5 {
            client.send(Admin::held_pull_request(&group, IDLE, queue, 0)).await.expect("an open connection");
        }
    }
    client
}

/// Takes a broker's files out of the page cache. What is mapped would stay there, so the broker restarts.
pub async fn chill(broker: &mut Server) {
    broker.stop().await;
    settle();
    for file in ["commitlog", "consumequeue"].into_iter().flat_map(|dir| files(broker, dir)) {
        fadvise(&file, 0, None, Advice::DontNeed).expect("the kernel takes advice");
    }
    broker.start().await;
}

fn files(broker: &Server, dir: &str) -> Vec<File> {
    let entries = std::fs::read_dir(broker.store_dir().join(dir)).expect("a store");
    entries.map(|entry| File::open(entry.expect("a file").path()).expect("a file")).collect()
}

/// What the disk allows.
async fn bare_read(cluster: &mut Cluster) -> f64 {
    chill(&mut cluster.broker).await;
    let (messages, began) = (8 * cluster.broker.admin().max_offset("backlog", 0).await, Instant::now());
    for file in files(&cluster.broker, "commitlog") {
        let mut reader = std::io::BufReader::with_capacity(1 << 20, file);
        std::io::copy(&mut reader, &mut std::io::sink()).expect("a readable file");
    }
    messages as f64 / began.elapsed().as_secs_f64()
}

async fn crash(mut cluster: Cluster) -> f64 {
    let log_bytes = |broker: &Server| -> u64 {
        files(broker, "commitlog").iter().map(|file| file.metadata().expect("a file").len()).sum()
    };
    let grown = async {
        while log_bytes(&cluster.broker) < 10_000_000_000 {
            tokio::time::sleep(std::time::Duration::from_millis(200)).await;
        }
    };
    tokio::select! {
        () = grown => {}
        _ = generate_on(&cluster.nameserver, "send --topic backlog --seconds 300") => panic!("the log did not reach 10 GB"),
    }
    cluster.broker.kill().await;
    let (began, admin) = (Instant::now(), cluster.broker.admin());
    cluster.broker.spawn();
    while !admin.try_call(Admin::send_request("backlog", 0, "first")).await.is_ok_and(|it| it.code == SUCCESS) {
        assert!(began.elapsed() < PATIENCE, "no send was acknowledged");
        tokio::time::sleep(std::time::Duration::from_millis(5)).await;
    }
    began.elapsed().as_secs_f64() * 1e3
}
