//! Counters by topic and one more name, of which only so many have a series of their own.

use gantry_daemon::metrics::OTHER;

use super::meter::{Amount, DAY_MS, MINUTE_MS};
use crate::catalog::{ByName, slot};

/// While others wait for a series, one that has stood still for this long ends.
const IDLE_WHEN_CROWDED_MS: i64 = 10 * MINUTE_MS;

/// A counter never moves between its own series and [`OTHER`], so each of them only rises and their rates add up.
#[derive(Clone, Default)]
pub struct Series {
    named: ByName<ByName<Counter>>,
    /// How many more may be named.
    room: usize,
    other: Amount,
    is_crowded: bool,
}

#[derive(Clone, Default)]
struct Counter {
    total: Amount,
    /// `None` if it has risen since the last sample.
    idle_since_ms: Option<i64>,
}

impl Series {
    pub fn new(most: usize) -> Self {
        Self { room: most, ..Self::default() }
    }

    pub fn add(&mut self, topic: &str, name: &str, amount: Amount) {
        if let Some(counter) = self.named.get_mut(topic).and_then(|names| names.get_mut(name)) {
            counter.total += amount;
            counter.idle_since_ms = None;
        } else if self.room > 0 {
            self.room -= 1;
            slot(slot(&mut self.named, topic), name).total = amount;
        } else {
            self.other += amount;
            self.is_crowded = true;
        }
    }

    /// Ends the series that have been idle for too long.
    pub fn sample(&mut self, now_ms: i64) {
        let patience_ms = if std::mem::take(&mut self.is_crowded) { IDLE_WHEN_CROWDED_MS } else { DAY_MS };
        self.named.retain(|_, names| {
            let is_over =
                |_: &String, it: &mut Counter| now_ms - *it.idle_since_ms.get_or_insert(now_ms) >= patience_ms;
            self.room += names.extract_if(.., is_over).count();
            !names.is_empty()
        });
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str, Amount)> {
        let named = self.named.iter().flat_map(|(topic, names)| {
            names.iter().map(move |(name, counter)| (topic.as_str(), name.as_str(), counter.total))
        });
        named.chain((self.other != Amount::default()).then_some((OTHER, OTHER, self.other)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_idle_series_makes_room_for_a_busy_one_and_nothing_is_counted_twice() {
        let mut series = Series::new(2);
        let mut minute = |minute, topics: &[&str]| {
            topics.iter().for_each(|topic| series.add(topic, "g", Amount::of_request(1, 0)));
            series.sample(minute * MINUTE_MS);
            series.iter().map(|(topic, _, total)| format!("{topic}={}", total.messages)).collect::<Vec<_>>().join(" ")
        };
        assert_eq!(minute(0, &["a", "b", "c", "d"]), "a=1 b=1 (other)=2");
        assert_eq!(minute(20, &["a"]), "a=2 b=1 (other)=2");
        assert_eq!(minute(21, &["a", "c"]), "a=3 (other)=3");
        assert_eq!(minute(22, &["c"]), "a=3 c=1 (other)=3");
        assert_eq!(minute(22 + 24 * 60, &[]), "(other)=3");
    }
}
