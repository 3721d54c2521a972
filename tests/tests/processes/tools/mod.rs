//! Apache's admin tools: `mqadmin`, and the calls that the dashboard and the exporter make.
//!
//! A JVM is slow to start, so each test tells a long story to one console.

mod catalogue;
mod console;
mod consumers;
mod dashboard;
mod exporter;
mod failover;
mod files;
mod members;
mod messages;
mod modes;
mod resets;
mod setup;
mod statistics;
mod unknown;
mod upkeep;
mod users;
