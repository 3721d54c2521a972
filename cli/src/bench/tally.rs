//! What a run has seen, and how that is printed.

use std::fmt::{self, Display};
use std::io::Write;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hdrhistogram::Histogram;
use parking_lot::Mutex;
use serde::Serialize;

const SECOND: Duration = Duration::from_secs(1);

pub struct Tally {
    pub began: Instant,
    /// Tells this run's messages from others in the topic.
    run: u64,
    pub counts: Mutex<Counts>,
}

pub struct Counts {
    received: u64,
    failed: u64,
    first_failure: Option<String>,
    send_micros: Histogram<u64>,
    delivery_micros: Histogram<u64>,
}

impl Counts {
    pub fn acknowledged(&mut self, latency: Duration) {
        self.send_micros.saturating_record(latency.as_micros() as u64);
    }

    pub fn refused(&mut self, code: i32, remark: &str) {
        self.failed += 1;
        self.first_failure.get_or_insert_with(|| format!("code {code}: {remark:?}"));
    }

    pub fn received(&mut self, latency: Option<Duration>) {
        self.received += 1;
        latency.into_iter().for_each(|latency| self.delivery_micros.saturating_record(latency.as_micros() as u64));
    }

    fn totals(&self) -> [u64; 3] {
        [self.send_micros.len(), self.received, self.failed]
    }
}

impl Tally {
    pub fn begin() -> Self {
        let micros = || Histogram::new_with_max(Duration::from_hours(24).as_micros() as u64, 3).expect("valid bounds");
        let counts =
            Counts { received: 0, failed: 0, first_failure: None, send_micros: micros(), delivery_micros: micros() };
        Self { began: Instant::now(), run: fastrand::u64(..), counts: counts.into() }
    }

    pub fn elapsed(&self) -> Duration {
        self.began.elapsed()
    }

    /// How a body begins.
    pub fn stamp(&self, intended: Instant) -> [u8; 16] {
        (u128::from(self.run) << 64 | (intended - self.began).as_nanos()).to_be_bytes()
    }

    /// When a body should have been sent, if it is one of this run's.
    pub fn intended(&self, body: &[u8]) -> Option<Instant> {
        let stamp = Some(u128::from_be_bytes(*body.first_chunk()?)).filter(|stamp| stamp >> 64 == self.run.into())?;
        self.began.checked_add(Duration::from_nanos(stamp as u64))
    }

    pub async fn all_delivered(&self) {
        let is_behind = |[sent, received, _]: [u64; 3]| received < sent;
        while is_behind(self.totals()) {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }

    /// A line a second, on standard error.
    pub async fn show_progress(self: Arc<Self>) {
        let mut before = [0; 3];
        for second in 1.. {
            tokio::time::sleep_until((self.began + second * SECOND).into()).await;
            let now = self.totals();
            let [sent, received, failed] = std::array::from_fn(|index| now[index] - before[index]);
            let _ =
                writeln!(std::io::stderr(), "{second:>4} s {sent:>9} sent {received:>9} received {failed:>6} failed");
            before = now;
        }
    }

    pub fn report(&self, took: Duration) -> Report {
        let (counts, seconds) = (self.counts.lock(), took.as_secs_f64());
        let [sent, received, failed] = counts.totals();
        Report {
            seconds,
            sent,
            received,
            failed,
            first_failure: counts.first_failure.clone(),
            sent_per_second: sent as f64 / seconds,
            received_per_second: received as f64 / seconds,
            send_latency_ms: Latency::of(&counts.send_micros),
            end_to_end_latency_ms: Latency::of(&counts.delivery_micros),
        }
    }

    fn totals(&self) -> [u64; 3] {
        self.counts.lock().totals()
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    seconds: f64,
    /// Acknowledged with `SEND_OK`.
    pub sent: u64,
    pub received: u64,
    pub failed: u64,
    pub first_failure: Option<String>,
    sent_per_second: f64,
    received_per_second: f64,
    send_latency_ms: Option<Latency>,
    end_to_end_latency_ms: Option<Latency>,
}

#[derive(Serialize)]
struct Latency {
    p50: f64,
    p99: f64,
    p999: f64,
    max: f64,
}

impl Latency {
    fn of(micros: &Histogram<u64>) -> Option<Self> {
        let [p50, p99, p999, max] = [0.5, 0.99, 0.999, 1.0].map(|rank| micros.value_at_quantile(rank) as f64 / 1e3);
        (!micros.is_empty()).then_some(Self { p50, p99, p999, max })
    }
}

impl Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rates = [("sent", self.sent, self.sent_per_second), ("received", self.received, self.received_per_second)];
        if self.sent + self.received + self.failed == 0 {
            writeln!(out, "no messages")?;
        }
        for (name, count, rate) in rates.into_iter().filter(|&(_, count, _)| count > 0) {
            writeln!(out, "{name:<11} {count} in {:.1} s, {rate:.0} a second", self.seconds)?;
        }
        for (name, latency) in [("send", &self.send_latency_ms), ("end to end", &self.end_to_end_latency_ms)] {
            if let Some(Latency { p50, p99, p999, max }) = latency {
                writeln!(out, "{name:<11} p50 {p50:.2} ms, p99 {p99:.2} ms, p99.9 {p999:.2} ms, max {max:.2} ms")?;
            }
        }
        Ok(())
    }
}
