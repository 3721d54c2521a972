//! The operator on real Kubernetes. `tests/kubelab/test` installs the chart and then runs these.
//!
//! Each test has a namespace of its own, which enforces the `restricted` Pod Security level. Those in `day_two` and
//! `alone` disturb the operator or a node, so they run after the others.

#![cfg(test)]

mod alone;
mod day_two;
mod degraded;
mod example;
mod failover;
mod monitoring;
mod moving;
mod nameservers;
mod recovery;
mod rolling;
mod specs;
mod support;
mod volumes;
