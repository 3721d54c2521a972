//! The protocol through its public interface.

#![allow(clippy::unwrap_used)]

mod bodies;
mod captured;
mod client;
mod cpp_quirks;
mod frames;
mod header_limit;
mod kv_config;
