//! How long a cluster that failed waits for its next try. Each waits on its own.

use std::collections::HashMap;
use std::time::{Duration, Instant};

const FIRST: Duration = Duration::from_millis(250);
const LONGEST: Duration = Duration::from_secs(30);

#[derive(Debug, Default)]
pub struct Backoff {
    /// By cluster UID: when it last failed, and the delay that it was given.
    failures: HashMap<String, (Instant, Duration)>,
}

impl Backoff {
    pub fn failed(&mut self, uid: &str, now: Instant) -> Duration {
        // Nothing tells of a cluster that was deleted while it was failing.
        self.failures.retain(|_, (failed_at, _)| now.duration_since(*failed_at) < 4 * LONGEST);
        let delay = self.failures.get(uid).map_or(FIRST, |(_, delay)| LONGEST.min(2 * *delay));
        self.failures.insert(uid.to_owned(), (now, delay));
        delay
    }

    pub fn succeeded(&mut self, uid: &str) {
        self.failures.remove(uid);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_delay_doubles_up_to_a_limit_for_one_cluster_alone_and_success_ends_it() {
        let (mut backoff, now) = (Backoff::default(), Instant::now());
        let delays: Vec<_> = (0..10).map(|_| backoff.failed("a", now)).collect();
        assert_eq!((delays[0], delays[1], delays[9]), (FIRST, 2 * FIRST, LONGEST));
        assert_eq!(backoff.failed("b", now), FIRST);
        backoff.succeeded("a");
        assert_eq!(backoff.failed("a", now), FIRST);
    }

    #[test]
    fn a_cluster_that_is_never_heard_of_again_is_forgotten() {
        let (mut backoff, now) = (Backoff::default(), Instant::now());
        backoff.failed("deleted", now);
        backoff.failed("b", now + 5 * LONGEST);
        assert_eq!(backoff.failures.keys().collect::<Vec<_>>(), ["b"]);
    }
}
