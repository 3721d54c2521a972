//! What all clients together may make this broker hold.

mod quota;

use std::sync::Arc;

use gantry_daemon::allowance;
use gantry_daemon::metrics::Usage;
use gantry_transport::Stalls;

pub use self::quota::{Quota, Share};
use crate::config::BrokerConfig;

/// A held pull counts once more for each of these in its request.
pub const PULL_BYTES: usize = 4 << 10;

pub struct Limits {
    pub connections: Arc<Quota>,
    pub held_pulls: Arc<Quota>,
    /// The bytes of requests that wait for this broker: for a commit, an election or the master.
    pub unanswered: Arc<Quota>,
    /// The bytes that wait for clients.
    pub stalls: Arc<Stalls>,
}

impl Limits {
    pub fn new(config: &BrokerConfig) -> Self {
        let fitting = Sizes::fitting(allowance::memory_bytes(), allowance::open_files());
        let chosen = |configured, fitting| if configured == 0 { fitting } else { configured };
        let buffered_bytes = chosen(config.max_buffered_bytes, fitting.buffered_bytes);
        Self {
            connections: Quota::new(chosen(config.max_connections, fitting.connections)),
            held_pulls: Quota::new(chosen(config.max_held_pulls, fitting.held_pulls)),
            unanswered: Quota::new(buffered_bytes.div_ceil(2)),
            stalls: Stalls::new(buffered_bytes.div_ceil(2)),
        }
    }

    /// Each connection then makes do with little, so that few are refused or closed.
    pub fn is_tight(&self) -> bool {
        self.unanswered.used() > self.unanswered.limit() / 2 || self.stalls.bytes() > self.stalls.limit() / 2
    }

    pub fn report(&self) -> [Usage; 4] {
        let stalls = &self.stalls;
        [
            self.connections.usage("connections"),
            self.held_pulls.usage("held_pulls"),
            self.unanswered.usage("unanswered_bytes"),
            Usage { name: "stalled_bytes", used: stalls.bytes(), limit: stalls.limit(), refusals: stalls.evictions() },
        ]
    }
}

#[derive(Debug, PartialEq, Eq)]
struct Sizes {
    connections: usize,
    held_pulls: usize,
    buffered_bytes: usize,
}

impl Sizes {
    fn fitting(memory_bytes: u64, open_files: u64) -> Self {
        // A relayed client takes two sockets, and a third is left for the store.
        let connections = (memory_bytes / (32 << 10)).clamp(1024, 100_000).min(open_files / 3);
        Self {
            connections: connections as usize,
            held_pulls: (memory_bytes / (32 << 10)).clamp(4096, 500_000) as usize,
            buffered_bytes: (memory_bytes / 4).clamp(16 << 20, 1 << 30) as usize,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_defaults_follow_memory_and_open_files() {
        let sizes = |connections, held_pulls, buffered_bytes| Sizes { connections, held_pulls, buffered_bytes };
        assert_eq!(Sizes::fitting(512 << 20, 1 << 20), sizes(16_384, 16_384, 128 << 20));
        assert_eq!(Sizes::fitting(64 << 30, 3000), sizes(1000, 500_000, 1 << 30));
        assert_eq!(Sizes::fitting(16 << 20, u64::MAX), sizes(1024, 4096, 16 << 20));
    }

    #[test]
    fn a_share_is_refused_beyond_the_limit_and_comes_back_when_dropped() {
        let quota = Quota::new(3);
        let mut share = quota.take(2).unwrap();
        assert!(quota.take(2).is_none());
        share.set(1);
        assert!(quota.take(2).is_some());
        drop(share);
        assert_eq!(quota.used(), 0);
    }
}
