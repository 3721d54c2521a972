//! What must hold for any input to each parser.
//!
//! Each public module is one fuzz target. Its `check` panics on a broken property, and otherwise says whether the input
//! was accepted. Its `seeds` are inputs to start from. `docs/fuzzing.md` says how they are run.

// A panic is how a check reports.
#![allow(clippy::unwrap_used)]

pub mod binary_header;
pub mod bodies;
pub mod config;
pub mod frames;
pub mod grpc_send;
pub mod json_header;
pub mod lenient_json;
pub mod properties;
pub mod records;
pub mod recovery;
pub mod registration;
pub mod replication_machine;
pub mod replication_messages;
pub mod sql;

mod fixtures;
mod json;

use std::fmt::Display;
use std::path::Path;

/// Writes seeds into the directory that `FUZZ_CORPUS` names, if it names one.
pub fn sow(seeds: &[Vec<u8>]) {
    let Some(corpus) = std::env::var_os("FUZZ_CORPUS") else { return };
    for (number, seed) in seeds.iter().enumerate() {
        std::fs::write(Path::new(&corpus).join(format!("seed-{number}")), seed).unwrap();
    }
}

/// Runs a parser, which may never hold more than `limit` bytes and a little.
#[track_caller]
fn within_memory<T>(limit: usize, parse: impl FnOnce() -> T) -> T {
    const A_LITTLE: usize = 4096;
    let mut result = None;
    let held = allocation_counter::measure(|| result = Some(parse())).bytes_max as usize;
    assert!(held <= limit + A_LITTLE, "the parser held {held} bytes, and may hold {limit}");
    result.unwrap()
}

/// A message that reaches a log or a terminal must be short, and must not carry the input's control characters.
#[track_caller]
fn assert_printable(message: impl Display) {
    let line = message.to_string();
    assert!((1..2000).contains(&line.len()) && !line.contains(char::is_control), "{line:?}");
}

/// The first byte, by which some checks choose what to do, and the rest.
fn split_choice(input: &[u8]) -> (u8, &[u8]) {
    input.split_first().map_or((0, input), |(&choice, rest)| (choice, rest))
}

fn with_choice(choice: usize, rest: impl AsRef<[u8]>) -> Vec<u8> {
    [&[choice as u8], rest.as_ref()].concat()
}
