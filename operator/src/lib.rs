//! The Kubernetes operator for `RocketMQCluster`.
//!
//! Each change to a cluster or to one of its objects runs five steps: [`fetch`], [`validate`], [`plan`], `apply` and
//! [`report`]. What to write and what to report are pure functions; `controller` joins them to the API, and `masters`
//! to the brokers. Beside that, [`addresses`] keeps the brokers' Services pointed at pods that can serve, and
//! [`declared`] keeps topics, groups and users as their resources have them.

pub mod addresses;
mod apply;
mod autoscale;
mod backoff;
pub mod certificates;
pub mod cluster;
pub mod controller;
pub mod crd;
pub mod declared;
mod errands;
mod error;
pub mod events;
pub mod fetch;
mod finding;
mod health;
mod inheritance;
pub mod layout;
pub mod leader;
mod masters;
mod member;
pub mod metrics;
pub mod names;
mod nameservers;
pub mod observed;
mod outside;
pub mod plan;
pub mod program;
mod properties;
mod quantity;
mod reconcile;
pub mod report;
pub mod scope;
mod secrets;
pub mod validate;

pub use error::Error;
