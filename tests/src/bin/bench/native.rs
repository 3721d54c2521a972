//! Pipelined sends, draining and latency, with `gantry bench`.

use gantry_tests::{Cluster, Maker, Process, eventually};

use crate::generator::{Run, generate, generate_on, summary};
use crate::servers::{SYNC_MASTER, cluster, slave};
use crate::table::{Figure, figures};

pub const SIZES: [(usize, &str); 2] = [(256, "256 B"), (1024, "1 KiB")];
const PROBE: &str = "probe";
/// Either ends it. A JVM has compiled the path long before.
const WARM_UP: &str = "send --size 256 --seconds 20 --messages 1000000";
const BACKLOG: usize = 500_000;

pub async fn measure(maker: Maker, seconds: u64) -> Vec<Figure> {
    let (mut all, mut runs) = (Vec::new(), Vec::new());
    for (setup, settings) in
        [("One broker", ""), ("SYNC_FLUSH", "flushDiskType=SYNC_FLUSH"), ("With a slave", SYNC_MASTER)]
    {
        let mut cluster = cluster(maker, settings, PROBE).await;
        let mut slave = if settings == SYNC_MASTER { Some(slave(&cluster, PROBE).await) } else { None };
        let brokers = Vec::from_iter(slave.iter_mut().chain([&mut cluster.broker]).map(|it| it.process().id()));
        generate_on(&cluster.nameserver, WARM_UP).await;
        for (size, label) in SIZES {
            let send = format!("send --size {size} --seconds {seconds}");
            let run = Run::of(&brokers, generate_on(&cluster.nameserver, &send)).await;
            all.extend(run.figures(format!("{setup}, {label}")));
            runs.push(run);
        }
        for size in SIZES {
            let measured = match settings {
                "" => drain(&cluster, &brokers, size).await,
                SYNC_MASTER => latency(&cluster, &brokers, size, seconds).await,
                _ => continue,
            };
            all.extend(measured.0);
            runs.push(measured.1);
        }
    }
    all.extend(summary("In all of these", &runs));
    for (size, label) in SIZES.into_iter().filter(|_| maker == Maker::Gantry) {
        all.extend(floor(size, seconds).await.figures(format!("The floor, {label}")));
    }
    all
}

async fn drain(cluster: &Cluster, brokers: &[u32], (size, label): (usize, &str)) -> (Vec<Figure>, Run) {
    let on_topic = async |work: &str| generate_on(&cluster.nameserver, &format!("{work} --topic backlog-{size}")).await;
    let sent = on_topic(&format!("send --size {size} --messages {BACKLOG}")).await.sent;
    for _ in 0..3 {
        on_topic("drain").await;
    }
    let run = Run::of(brokers, on_topic("drain")).await;
    assert!(run.report.received >= sent, "{} of {sent} messages were read", run.report.received);
    (run.figures(format!("Draining, {label}")), run)
}

async fn latency(cluster: &Cluster, brokers: &[u32], (size, label): (usize, &str), seconds: u64) -> (Vec<Figure>, Run) {
    let send = format!("send --size {size} --rate 10000 --window 4096 --consume --seconds");
    let run_for = async |seconds| generate_on(&cluster.nameserver, &format!("{send} {seconds}")).await;
    if size == SIZES[0].0 {
        // Held pulls are a path of their own, and both brokers still index what the last run sent.
        run_for(15).await;
    }
    let run = Run::of(brokers, run_for(seconds)).await;
    let (send, whole) = run.report.send_latency_ms.zip(run.report.end_to_end_latency_ms).expect("deliveries");
    let values = [
        ("send p99 ms", send.p99),
        ("send p99.9 ms", send.p999),
        ("end-to-end p99 ms", whole.p99),
        ("end-to-end p99.9 ms", whole.p999),
    ];
    (figures(format!("10,000 msg/s with a slave, {label}"), values), run)
}

async fn floor(size: usize, seconds: u64) -> Run {
    // Where scripts/bench has put an optimised build.
    let mut command = Process::command(std::env::temp_dir().join("floor"));
    let dir = tempfile::tempdir().expect("a temporary directory");
    let floor = Process::spawn(command.arg(dir.path().join("log")), &dir.path().join("address"));
    let address = eventually("the floor's address", async || floor.log().strip_suffix('\n').map(str::to_owned)).await;
    Run::of(&[floor.id()], generate(&format!("send --broker {address} --size {size} --seconds {seconds}"))).await
}
