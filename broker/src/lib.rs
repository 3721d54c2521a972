//! A RocketMQ broker.
//!
//! A request comes in through `connection`, and is served by one of the `handlers` from the `node`. Whatever it
//! changes goes into the log through the master's `term`; `replica` copies the log and decides what is committed;
//! the `journal` then applies it to the store and to the `catalog`.
//!
//! A message that is `held` back waits for its `timers` or `transactions`, which the master's `office` runs.
//! `pop` knows which messages are with consumers. `scaling` is a set's way into and out of a cluster.
//! `grpc` turns the calls of gRPC clients into requests.
//! `offline` is for commands that work on a store's files.

mod access;
mod catalog;
mod clients;
pub mod config;
mod connection;
mod consumers;
mod grpc;
mod handlers;
pub mod held;
mod journal;
mod limits;
mod listing;
mod live;
mod metrics;
mod node;
mod office;
pub mod offline;
mod pop;
pub mod program;
mod refusal;
mod registration;
mod reload;
mod replica;
mod retention;
mod scaling;
mod server;
mod stats;
mod stop;
mod term;
mod timers;
pub mod topics;
mod transactions;
mod upkeep;
mod waking;

pub use config::BrokerConfig;
pub use reload::ConfigFile;
pub use server::{Broker, BrokerError};
