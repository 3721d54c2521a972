//! A RocketMQ broker.

pub mod config;
