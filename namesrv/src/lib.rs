//! A RocketMQ nameserver: brokers register with it, and clients ask it where a topic's queues are.

mod config;
mod connection;
mod doors;
mod files;
mod handlers;
mod invitation;
mod kv;
mod listeners;
mod live;
mod metrics;
mod reader;
mod routes;
mod server;
mod state;
mod upkeep;
mod warm_up;

pub use config::NamesrvConfig;
pub use listeners::{Advertised, Listener};
pub use server::{NameServer, StartError};
