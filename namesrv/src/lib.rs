//! A RocketMQ nameserver: brokers register with it, and clients ask it where a topic's queues are.

mod config;
mod connection;
mod files;
mod handlers;
mod invitation;
mod kv;
mod metrics;
mod reader;
mod routes;
mod server;
mod state;
mod upkeep;
mod warm_up;

pub use config::NamesrvConfig;
pub use server::{NameServer, StartError};
