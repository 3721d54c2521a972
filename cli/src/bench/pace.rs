//! Hands out the messages of a run to the senders, each with the time at which it should leave.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::watch;

/// At higher rates, several messages fall due with each tick.
const SHORTEST_TICK: Duration = Duration::from_micros(100);

pub struct Pace {
    began: Instant,
    /// `None` for a closed loop.
    rate: Option<u64>,
    total: u64,
    taken: Mutex<u64>,
    pub ticks: watch::Sender<()>,
}

impl Pace {
    pub fn start(began: Instant, rate: Option<usize>, total: Option<usize>) -> Arc<Self> {
        let (rate, total) = (rate.map(|rate| rate as u64), total.map_or(u64::MAX, |total| total as u64));
        let pace = Arc::new(Self { began, rate, total, taken: 0.into(), ticks: watch::Sender::new(()) });
        if let Some(rate) = rate {
            let pace = Arc::downgrade(&pace);
            // A thread, because tokio's timers are a millisecond coarse, which would show in every latency.
            std::thread::spawn(move || {
                while let Some(pace) = pace.upgrade() {
                    let next = began + time_of(due_by(began.elapsed() + SHORTEST_TICK / 2, rate), rate);
                    std::thread::sleep(next.saturating_duration_since(Instant::now()));
                    pace.ticks.send_replace(());
                }
            });
        }
        pace
    }

    /// The numbers of up to `most` messages that are due.
    pub fn take(&self, most: usize, now: Instant) -> Range<u64> {
        let due = self.rate.map_or(u64::MAX, |rate| due_by(now - self.began, rate)).min(self.total);
        let mut taken = self.taken.lock();
        let first = *taken;
        *taken = due.clamp(first, first + most as u64);
        first..*taken
    }

    pub fn is_over(&self) -> bool {
        *self.taken.lock() == self.total
    }

    /// A server that stalls delays every message that falls due meanwhile, not only those in flight.
    pub fn intended(&self, number: u64, now: Instant) -> Instant {
        self.rate.map_or(now, |rate| self.began + time_of(number, rate))
    }
}

fn due_by(elapsed: Duration, rate: u64) -> u64 {
    (elapsed.as_nanos() * u128::from(rate) / 1_000_000_000) as u64 + 1
}

fn time_of(number: u64, rate: u64) -> Duration {
    Duration::from_nanos((u128::from(number) * 1_000_000_000).div_ceil(rate.into()) as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn after_a_stall_messages_keep_the_times_at_which_they_were_due() {
        let began = Instant::now();
        let (pace, at) = (Pace::start(began, Some(100), Some(150)), |millis| began + Duration::from_millis(millis));
        assert_eq!([pace.take(8, at(0)), pace.take(8, at(9)), pace.take(8, at(1000))], [0..1, 1..1, 1..9]);
        assert_eq!(pace.intended(8, at(1000)), at(80));
        assert_eq!((pace.take(1000, at(9000)), pace.is_over()), (9..150, true));
    }
}
