//! Metrics, logs and probes.
