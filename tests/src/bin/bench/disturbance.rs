//! What producers notice of a broker's other work.

use std::time::{Duration, Instant};

use gantry_tests::{Cluster, Maker};

use crate::generator::{generate_niced, generate_on};
use crate::servers::{broker, cluster, settle};
use crate::size::chill;
use crate::table::{Figure, figures};

/// The consumer and the slave stand for other machines, so they get only the CPU that is spare.
const ELSEWHERE: i32 = 19;

pub async fn measure(seconds: u64) -> Vec<Figure> {
    // No segment rolls in a run, until they are made small.
    let mut cluster = cluster(Maker::Gantry, "mappedFileSizeCommitLog=1GiB", "probe").await;
    generate_on(&cluster.nameserver, "send --topic backlog --messages 2000000").await;
    // The key index catches up.
    tokio::time::sleep(Duration::from_secs(12)).await;
    let mut p99s = vec![("Quiet", p99(&cluster, seconds, async {}).await)];

    chill(&mut cluster.broker).await;
    let drain = async {
        loop {
            generate_niced(ELSEWHERE, &format!("drain --topic backlog -n {}", cluster.nameserver.address())).await;
        }
    };
    p99s.push(("A consumer drains a cold backlog", p99(&cluster, seconds, drain).await));

    chill(&mut cluster.broker).await;
    let mut slave = broker(Maker::Gantry, &cluster.nameserver, "brokerRole=SLAVE brokerId=1");
    // Nor does it share the master's disk.
    let memory = tempfile::tempdir_in("/dev/shm").expect("a directory in memory");
    slave.set("storePathRootDir", memory.path().display());
    slave.set_niceness(ELSEWHERE);
    p99s.push(("A slave is seeded", p99(&cluster, seconds, async { slave.spawn() }).await));
    drop((slave, memory));

    cluster.broker.set("mappedFileSizeCommitLog", "4MiB");
    cluster.broker.restart().await;
    p99s.push(("Three segments roll each second", p99(&cluster, seconds, async {}).await));

    cluster.broker.configure("cleanResourceInterval=1000 cleanFileForciblyEnable=true");
    cluster.broker.restart().await;
    cluster.broker.set("maxLogSize", "16MiB");
    let limit = async {
        tokio::time::sleep(Duration::from_secs(1)).await;
        cluster.broker.write_config();
    };
    p99s.push(("Retention deletes 2 GB, and then every segment", p99(&cluster, seconds, limit).await));
    assert!(cluster.broker.admin().min_offset("backlog", 0).await > 0, "retention has not run");
    let rows = |(when, [send, sleeper]): (&str, [f64; 2])| {
        figures(when, [("send p99 ms", send), ("an idle thread's p99 ms", sleeper)])
    };
    p99s.into_iter().flat_map(rows).collect()
}

/// Of the sends, and of a thread that only sleeps.
async fn p99(cluster: &Cluster, seconds: u64, disturb: impl Future<Output = ()>) -> [f64; 2] {
    settle();
    let send = format!("send --rate 10000 --window 4096 --seconds {seconds}");
    let disturb = async {
        disturb.await;
        std::future::pending().await
    };
    let sleeper = tokio::task::spawn_blocking(move || wake_up_p99(seconds));
    let report = tokio::select! {
        report = generate_on(&cluster.nameserver, &send) => report,
        never = disturb => never,
    };
    assert!(report.failed == 0.0, "{} sends failed", report.failed);
    [report.send_latency_ms.expect("acknowledgements").p99, sleeper.await.expect("the sleeper's figure")]
}

/// How late a thread wakes that is due each millisecond: what the machine itself adds, whatever the broker does.
fn wake_up_p99(seconds: u64) -> f64 {
    let began = Instant::now();
    let mut delays = Vec::from_iter((1..=seconds * 1000).map(|tick| {
        let due = began + Duration::from_millis(tick);
        std::thread::sleep(due.saturating_duration_since(Instant::now()));
        due.elapsed()
    }));
    delays.sort();
    delays[delays.len() * 99 / 100].as_secs_f64() * 1e3
}
