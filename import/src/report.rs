//! What an import has carried, and what it has not.

use std::fmt::Display;

use serde::Serialize;

const MOST_NAMES: usize = 10;

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub topics: usize,
    pub groups: usize,
    /// One for each group and queue.
    pub offsets: usize,
    /// Those that consumers can read. Each has its queue offset.
    pub messages: u64,
    /// Messages that wait for a delay level, which retries do too.
    pub delays: u64,
    /// With the recalls of timers.
    pub timers: u64,
    pub open_transactions: u64,
    pub log_bytes: u64,
    pub not_carried: Vec<String>,
    /// What consumers may notice.
    pub warnings: Vec<String>,
}

impl Report {
    pub(crate) fn leave(&mut self, what: impl Display) {
        self.not_carried.push(what.to_string());
    }

    /// Says nothing if there are no names.
    pub(crate) fn leave_named(&mut self, what: &str, names: impl IntoIterator<Item: Display>) {
        self.not_carried.extend(some_of(names).map(|names| format!("{what}: {names}")));
    }

    pub(crate) fn warn_named(&mut self, what: &str, names: impl IntoIterator<Item: Display>) {
        self.warnings.extend(some_of(names).map(|names| format!("{what}: {names}")));
    }
}

fn some_of(names: impl IntoIterator<Item: Display>) -> Option<String> {
    let mut names = names.into_iter();
    let first = Vec::from_iter(names.by_ref().take(MOST_NAMES).map(|name| name.to_string())).join(", ");
    match names.count() {
        0 => Some(first).filter(|first| !first.is_empty()),
        more => Some(format!("{first} and {more} more")),
    }
}
