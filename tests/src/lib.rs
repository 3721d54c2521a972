//! Runs real servers and the official clients for tests and benchmarks.
//!
//! Everything here panics when it fails, and a process that is dropped during a panic prints the end of its log.

mod admin;
mod cluster;
mod command;
mod driver;
pub mod fake_api;
mod features;
pub mod grpc;
mod keys;
pub mod ledger;
mod message;
mod ports;
mod process;
mod server;
mod stored;
pub mod usage;
mod wait;

use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

pub use admin::Admin;
pub use cluster::{Cluster, mqadmin, mqadmin_as};
pub use command::{Gantry, Outcome};
pub use driver::{ClientTls, Driver, Sdk, drivers_dir};
pub use features::{TRANSACTORS, Verdict};
pub use gantry_acl::Credentials;
pub use keys::{Keys, Pair};
pub use message::{Message, Mode, Offsets, Pulled, Queue, Receipt, Received, Style, Subscription, bodies, numbered};
pub use ports::Ports;
pub use process::{Process, binary};
pub use server::{BROKER, CLUSTER, Maker, Server};
pub use stored::Stored;
pub use wait::{PATIENCE, eventually, until};

/// A path inside the repository.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(path)
}

/// Milliseconds since 1970, as messages tell the time.
pub fn now_ms() -> i64 {
    UNIX_EPOCH.elapsed().expect("the clock is past 1970").as_millis() as i64
}

/// Says why a test cannot run on this machine, after which it returns. Under `CI=true` that is a failure.
pub fn cannot_run(why: &str) {
    use std::io::Write;
    assert!(std::env::var("CI").as_deref() != Ok("true"), "this test cannot run, and CI=true: {why}");
    // Not eprintln, which the test runner hides when a test passes.
    let test = std::thread::current().name().unwrap_or("a test").to_owned();
    writeln!(std::io::stderr(), "SKIPPED {test}: {why}").expect("stderr is open");
}
