//! Tests that disturb the operator or a node, and so run one at a time, after the others.

mod operator;
mod outages;
