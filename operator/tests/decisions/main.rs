//! The operator's pure steps: what it plans and reports for a given spec and given objects.

#![cfg(test)]

mod failover;
mod plan;
mod replicas;
mod report;
mod rolling;
mod sets;
mod volumes;
mod world;
