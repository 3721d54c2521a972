//! The gRPC front. Each of its clients becomes a remoting client of this very broker, over a connection in memory.
//! So it is held during elections, relayed to the master, limited and checked like any other.
//!
//! | Module | Job |
//! |---|---|
//! | `connection`, `chores` | One HTTP/2 connection, and the one task that does all its work |
//! | `service`, `bodies` | From a request to its method through tonic, and the memory that a call holds on the way |
//! | `call`, `peer` | Who calls, and what is kept for one client: its connection in memory, profile and renewals |
//! | `routing`, `producing`, `consuming`, `presence` | The methods |

mod bodies;
mod call;
mod chores;
mod connection;
mod consuming;
mod peer;
mod presence;
mod producing;
mod routing;
mod service;

pub use self::connection::{serve, turn_away};
