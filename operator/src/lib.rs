//! The Kubernetes operator for `RocketMQCluster`.
//!
//! Each change to a cluster or to one of its objects runs five steps: [`fetch`], [`validate`], [`plan`], `apply` and
//! [`report`]. What to write and what to report are pure functions; `controller` joins them to the API.
//! Beside that, [`addresses`] keeps the brokers' Services pointed at pods that can serve.

pub mod addresses;
mod apply;
mod backoff;
pub mod cluster;
pub mod controller;
pub mod crd;
mod error;
pub mod events;
pub mod fetch;
mod health;
pub mod leader;
pub mod names;
pub mod observed;
pub mod plan;
mod properties;
mod reconcile;
pub mod report;
pub mod validate;

pub use error::Error;
