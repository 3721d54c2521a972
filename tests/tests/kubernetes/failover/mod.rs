//! Masters that die, fall silent or are cut off. Every fault stays inside one pod, so these tests run side by side.

pub mod faults;
mod forced;
mod inheritance;
mod load;
mod partitions;
mod routes;
mod stage;
