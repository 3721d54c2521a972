//! Transactions. A half message waits in one hidden queue, and its offset there names the transaction.
//!
//! The `book` of open ones is in the catalog. The master's `desk` ends them, and `checks` asks producers about those
//! that stay open.

mod book;
mod checks;
mod desk;

pub use self::book::{Book, Entry};
pub use self::desk::{Outcome, Transactions};

/// Holds the transactions that were given up on, for an operator to read or resume.
pub const ABANDONED_TOPIC: &str = "TRANS_CHECK_MAX_TIME_TOPIC";
