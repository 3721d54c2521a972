//! A running total, and what it has grown by in the last minute, hour and day.

use std::ops::{AddAssign, Sub};

/// Meters are sampled once in this time.
pub const TICK_MS: i64 = 10_000;
pub const MINUTE_MS: i64 = 60_000;
pub const HOUR_MS: i64 = 60 * MINUTE_MS;
pub const DAY_MS: i64 = 24 * HOUR_MS;
/// One sample of each period is kept for so long.
const THINNING: [(i64, i64); 4] =
    [(TICK_MS, MINUTE_MS), (MINUTE_MS, 10 * MINUTE_MS), (10 * MINUTE_MS, HOUR_MS), (HOUR_MS, DAY_MS)];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Amount {
    pub requests: u64,
    pub messages: u64,
    pub bytes: u64,
}

impl Amount {
    pub fn of_request(messages: usize, bytes: usize) -> Self {
        Self { requests: 1, messages: messages as u64, bytes: bytes as u64 }
    }
}

impl AddAssign for Amount {
    fn add_assign(&mut self, more: Self) {
        *self = Self {
            requests: self.requests + more.requests,
            messages: self.messages + more.messages,
            bytes: self.bytes + more.bytes,
        };
    }
}

impl Sub for Amount {
    type Output = Self;

    fn sub(self, less: Self) -> Self {
        Self {
            requests: self.requests - less.requests,
            messages: self.messages - less.messages,
            bytes: self.bytes - less.bytes,
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Window {
    pub amount: Amount,
    pub seconds: f64,
}

impl Window {
    pub fn rate(self, pick: fn(Amount) -> u64) -> f64 {
        pick(self.amount) as f64 / self.seconds.max(1.0)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Meter {
    pub total: Amount,
    /// Oldest first.
    samples: Vec<(i64, Amount)>,
}

impl Meter {
    pub fn add(&mut self, amount: Amount, now_ms: i64) {
        if self.samples.is_empty() {
            self.samples.push((now_ms - TICK_MS, self.total));
        }
        self.total += amount;
    }

    /// Returns whether anything has happened in the last day.
    pub fn sample(&mut self, now_ms: i64) -> bool {
        self.samples.push((now_ms, self.total));
        let mut before_ms = None;
        self.samples.retain(|&(at_ms, _)| {
            let before_ms = before_ms.replace(at_ms);
            let opens = |period: i64| before_ms.is_none_or(|before_ms: i64| before_ms / period != at_ms / period);
            THINNING.iter().any(|&(period, kept)| opens(period) && now_ms - at_ms <= kept + TICK_MS)
        });
        self.window(DAY_MS, now_ms).amount != Amount::default()
    }

    /// From the oldest sample within the span, until now.
    pub fn window(&self, span_ms: i64, now_ms: i64) -> Window {
        let since = self.samples.iter().find(|(at_ms, _)| now_ms - at_ms <= span_ms + TICK_MS).or(self.samples.last());
        since.map_or(Window::default(), |&(at_ms, then)| Window {
            amount: self.total - then,
            seconds: (now_ms - at_ms) as f64 / 1000.0,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_window_sees_its_own_past_and_a_meter_ends_after_a_quiet_day() {
        let (mut meter, mut now_ms) = (Meter::default(), 5 * DAY_MS);
        let mut run = |meter: &mut Meter, span_ms, per_second: usize| {
            let ticks = (0..span_ms / TICK_MS).map(|_| {
                now_ms += TICK_MS;
                meter.add(Amount::of_request(10 * per_second, 0), now_ms);
                meter.sample(now_ms)
            });
            ticks.count();
            [MINUTE_MS, HOUR_MS, DAY_MS].map(|span_ms| meter.window(span_ms, now_ms).rate(|it| it.messages).round())
        };
        assert_eq!(run(&mut meter, 2 * DAY_MS, 100), [100.0; 3]);
        assert_eq!(run(&mut meter, 30 * MINUTE_MS, 0), [0.0, 50.0, 98.0]);
        assert!(meter.samples.len() < 50, "{}", meter.samples.len());
        assert!(meter.sample(now_ms + DAY_MS - 2 * HOUR_MS));
        assert!(!meter.sample(now_ms + DAY_MS + HOUR_MS));
    }
}
