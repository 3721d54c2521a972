//! The memory that pending timers take, and whether they are delivered on time.

use std::time::Duration;

use gantry_tests::ledger::now;
use gantry_tests::{Admin, Maker, PATIENCE};

use crate::{Figure, cluster, pipeline};
use gantry_tests::usage::resident_mib;

const TOPIC: &str = "timed";
const DISTINCT_TIMES: u64 = 50_000;

pub async fn measure(maker: Maker) -> Vec<Figure> {
    let mut figures = run(maker, 1, if maker == Maker::Apache { 60 } else { 20 }).await;
    if maker == Maker::Gantry {
        figures.extend(run(maker, 10, 130).await);
    }
    figures
}

/// All are sent within `lead_seconds`, and then fall due in random order, 200,000 a second.
async fn run(maker: Maker, millions: u64, lead_seconds: u64) -> Vec<Figure> {
    eprintln!("{maker:?}: {millions} million timers");
    let mut cluster = cluster(maker, "", TOPIC).await;
    let (broker, admin) = (cluster.broker.process().id(), cluster.broker.admin());
    let (first_due, span) = (now() as u64 + 1000 * lead_seconds, millions * 5000);
    let timer = |number| {
        let properties =
            format!("UNIQ_KEY\x01{number:032}\x02TIMER_DELIVER_MS\x01{}\x02", first_due + fastrand::u64(..span));
        Admin::send_request(TOPIC, 0, "due").with_field("properties", properties)
    };
    let stored = pipeline::send(
        &cluster.broker.address(),
        &(0..DISTINCT_TIMES).map(timer).collect::<Vec<_>>(),
        millions as usize * 1_000_000,
    );
    assert!(stored > millions * 990_000, "only {stored} timers were taken");
    assert_eq!(
        admin.max_offset(TOPIC, 0).await,
        0,
        "this machine is too slow to send them all before the first is due"
    );

    let (mut most_mib, mut delivered, mut progress_at) = (0.0, 0, first_due);
    while delivered < stored {
        most_mib = resident_mib(broker, "RssAnon").max(most_mib);
        tokio::time::sleep(Duration::from_millis(50)).await;
        let before = std::mem::replace(&mut delivered, admin.max_offset(TOPIC, 0).await);
        progress_at = if delivered > before { now() as u64 } else { progress_at };
        assert!((now() as u64) < progress_at + PATIENCE.as_millis() as u64, "{delivered} of {stored} were delivered");
    }
    let late_seconds = progress_at.saturating_sub(first_due + span) as f64 / 1e3;
    [("most anonymous MiB", most_mib), ("seconds by which the last is late", late_seconds)]
        .map(|(name, value)| Figure { name: format!("{millions} million timers: {name}"), value })
        .into()
}
