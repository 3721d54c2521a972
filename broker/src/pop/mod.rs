//! Pop consumption: which messages are with consumers, and until when.
//!
//! A message is never copied for a retry. It stays in its queue's `flight` until it is acknowledged or becomes a dead
//! letter, and is read again from where it lies. Every replica has the committed `flights`; the master's `desk` has
//! them as the end of the log will leave them.

pub mod allocation;
mod desk;
mod flight;
mod flights;
#[cfg(test)]
mod tests;

pub use self::desk::{Claim, Desk, Receipts, View};
pub use self::flight::{Delivery, Demand, Flight, Offer, Step};
pub use self::flights::{Entry, Flights};
