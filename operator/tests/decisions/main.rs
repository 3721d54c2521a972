//! The operator's pure steps: what it plans and reports for a given spec and given objects.

#![cfg(test)]

mod failover;
mod listeners;
mod plan;
mod replicas;
mod report;
mod rolling;
mod sets;
mod tls;
mod volumes;
mod world;
