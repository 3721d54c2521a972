//! The operator on real Kubernetes. `tests/kubelab/test` installs the chart and then runs these.
//!
//! Each test has a namespace of its own, which enforces the `restricted` Pod Security level. Those in `alone` disturb
//! the operator, so they run after the others.

#![cfg(test)]

mod alone;
mod degraded;
mod example;
mod failover;
mod nameservers;
mod recovery;
mod specs;
mod support;
mod volumes;
