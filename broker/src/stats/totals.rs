//! How many messages a replica set has taken and given, in all and by day. It is part of the catalog.

use serde::{Deserialize, Serialize};

use super::meter::DAY_MS;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    pub put: u64,
    pub got: u64,
}

/// Days are UTC's.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Totals {
    day: i64,
    pub now: Tally,
    pub today_morning: Tally,
    pub yesterday_morning: Tally,
}

impl Totals {
    pub fn plus(mut self, more: Tally, now_ms: i64) -> Self {
        let day = now_ms / DAY_MS;
        if day > self.day {
            self.yesterday_morning = if day == self.day + 1 { self.today_morning } else { self.now };
            (self.day, self.today_morning) = (day, self.now);
        }
        self.now = Tally { put: self.now.put + more.put, got: self.now.got + more.got };
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn midnight_turns_today_into_yesterday_even_when_nothing_happens() {
        let put = |put| Tally { put, got: 0 };
        let totals = Totals::default().plus(put(5), DAY_MS).plus(put(7), 2 * DAY_MS).plus(put(1), 3 * DAY_MS - 1);
        let days = |totals: Totals| {
            [totals.today_morning.put - totals.yesterday_morning.put, totals.now.put - totals.today_morning.put]
        };
        assert_eq!([2, 3, 4].map(|day| days(totals.plus(put(0), day * DAY_MS))), [[5, 8], [8, 0], [0, 0]]);
    }
}
