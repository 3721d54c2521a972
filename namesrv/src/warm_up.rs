//! Decides when a nameserver knows enough to serve. Clients believe a smaller route for 30 s.

use std::time::{Duration, Instant};

use crate::routes::RouteTable;

/// With nobody to wait for by name: long enough for the Gantry brokers that are retrying to get through.
const SETTLE: Duration = Duration::from_millis(300);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Warmth {
    /// With the sets still to be heard from, if their names are known.
    Cold(Vec<String>),
    Warm,
    /// Serving, although these sets have not been heard from.
    GaveUp(Vec<String>),
}

impl Warmth {
    pub fn judge(routes: &RouteTable, expected: &[String], started: Instant, timeout: Duration, now: Instant) -> Self {
        let waited = now.duration_since(started);
        let missing: Vec<_> = expected.iter().filter(|name| !routes.has_heard(name, now)).cloned().collect();
        if missing.is_empty() && (!expected.is_empty() || waited >= SETTLE.min(timeout)) {
            Self::Warm
        } else if waited >= timeout {
            Self::GaveUp(missing)
        } else {
            Self::Cold(missing)
        }
    }

    pub fn is_serving(&self) -> bool {
        !matches!(self, Self::Cold(_))
    }

    /// For the readiness probe.
    pub fn readiness(&self) -> Result<(), String> {
        match self {
            Self::Cold(missing) if missing.is_empty() => Err("waiting for brokers to register".to_owned()),
            Self::Cold(missing) => Err(format!("waiting for these brokers to register: {missing:?}")),
            Self::Warm | Self::GaveUp(_) => Ok(()),
        }
    }
}
