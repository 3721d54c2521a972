//! Metrics, logs, probes and alert rules.

mod alerts;
mod logs;
mod values;
