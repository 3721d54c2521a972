//! What the broker knows of consumers ahead of the log: who is connected, who holds a queue, what was just committed.
//!
//! Nothing here does I/O or reads a clock.

pub mod bitmap;
pub mod broadcast;
pub mod filter;
mod locks;
mod offsets;
pub mod rewind;
mod roster;
pub mod stranded;

pub use locks::LockTable;
pub use offsets::{Moving, OffsetBuffer};
pub use roster::{ConnectionId, Roster};
