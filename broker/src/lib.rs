//! A RocketMQ broker.
//!
//! A request comes in through `connection`, and is served by one of the `handlers` from the `node`. Whatever it
//! changes goes into the log through the master's `term`; `replica` copies the log and decides what is committed;
//! the `journal` then applies it to the store and to the `catalog`.

mod catalog;
pub mod config;
mod connection;
mod consumers;
mod handlers;
mod journal;
mod listing;
mod node;
mod office;
mod refusal;
mod registration;
mod replica;
mod server;
mod stop;
mod term;
mod topics;
mod upkeep;

pub use config::BrokerConfig;
pub use server::{Broker, BrokerError};
