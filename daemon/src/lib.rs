//! What every server process shares: config files, logs, metrics, probes and stop signals.

pub mod allowance;
mod complaints;
pub mod config;
pub mod files;
pub mod logging;
pub mod metrics;
mod probes;
mod stop;

pub use complaints::{Complaints, printable};
pub use probes::Probes;
pub use stop::stop_on_signal;
