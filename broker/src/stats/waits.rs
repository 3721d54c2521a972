//! How long requests take, and how many are waiting.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use gantry_daemon::metrics::Histogram;
use parking_lot::Mutex;

/// Apache's buckets: the milliseconds at which each ends, and its name.
const BUCKETS: [(u64, &str); 13] = [
    (1, "<=0ms"),
    (10, "0~10ms"),
    (50, "10~50ms"),
    (100, "50~100ms"),
    (200, "100~200ms"),
    (500, "200~500ms"),
    (1000, "500ms~1s"),
    (2000, "1~2s"),
    (3000, "2~3s"),
    (4000, "3~4s"),
    (5000, "4~5s"),
    (10_000, "5~10s"),
    (u64::MAX, "10s~"),
];

#[derive(Clone, Debug, Default)]
pub struct Latencies {
    this_minute: [u64; BUCKETS.len()],
    last_minute: [u64; BUCKETS.len()],
    pub longest_ms: u64,
    /// Since the start.
    pub seconds: Histogram,
}

impl Latencies {
    pub fn add(&mut self, took: Duration, requests: usize) {
        let millis = took.as_millis() as u64;
        self.this_minute[BUCKETS.partition_point(|&(end, _)| end <= millis).min(BUCKETS.len() - 1)] += requests as u64;
        self.seconds.observe(took.as_secs_f64(), requests as u64);
        self.longest_ms = self.longest_ms.max(millis);
    }

    pub fn end_minute(&mut self) {
        self.last_minute = std::mem::take(&mut self.this_minute);
    }

    /// The last whole minute, as Apache prints it.
    pub fn distribution(&self) -> String {
        BUCKETS.iter().zip(self.last_minute).map(|((_, name), count)| format!("[{name}]:{count} ")).collect()
    }

    /// The milliseconds within which this share of the last whole minute's requests ended: the end of a bucket.
    pub fn quantile(&self, share: f64) -> u64 {
        let (wanted, mut seen) = (self.last_minute.iter().sum::<u64>() as f64 * share, 0);
        let reached = BUCKETS.iter().zip(self.last_minute).find(|(_, count)| {
            seen += count;
            seen > 0 && seen as f64 >= wanted
        });
        reached.map_or(0, |(&(end, _), _)| end.min(self.longest_ms))
    }
}

/// Requests of one kind that wait for the disk or for a replica.
#[derive(Clone, Default)]
pub struct Backlog(Arc<Mutex<BTreeMap<u64, (Instant, usize)>>>);

/// Leaves its backlog when it is dropped.
pub struct Waiting(Backlog, u64);

impl Backlog {
    pub fn enter(&self, requests: usize) -> Waiting {
        let mut waiting = self.0.lock();
        let place = waiting.last_key_value().map_or(0, |(last, _)| last + 1);
        waiting.insert(place, (Instant::now(), requests));
        Waiting(self.clone(), place)
    }

    pub fn requests(&self) -> usize {
        self.0.lock().values().map(|(_, requests)| requests).sum()
    }

    pub fn longest_wait_ms(&self) -> u128 {
        self.0.lock().first_key_value().map_or(0, |(_, (since, _))| since.elapsed().as_millis())
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        self.0.0.lock().remove(&self.1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn latencies_show_once_their_minute_has_ended() {
        let mut latencies = Latencies::default();
        latencies.add(Duration::from_micros(900), 995);
        latencies.add(Duration::from_millis(70), 5);
        assert_eq!(latencies.quantile(0.999), 0);
        latencies.end_minute();
        assert!(latencies.distribution().starts_with("[<=0ms]:995 [0~10ms]:0 [10~50ms]:0 [50~100ms]:5 "));
        assert_eq!([0.99, 0.999].map(|share| latencies.quantile(share)), [1, 70]);
    }
}
