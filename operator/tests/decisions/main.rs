//! The operator's pure steps: what it plans and reports for a given spec and given objects.

#![cfg(test)]

mod plan;
mod report;
mod world;
