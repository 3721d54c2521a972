//! A RocketMQ broker.

pub mod config;
pub mod registration;
