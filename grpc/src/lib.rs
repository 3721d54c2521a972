//! RocketMQ's gRPC API, `apache.rocketmq.v2.MessagingService`, in terms of remoting. Nothing here does I/O.
//!
//! | Module | Job |
//! |---|---|
//! | `api`, `framing` | The messages, and how gRPC frames them |
//! | `status` | Result codes, and the one for each remoting response |
//! | `sending`, `transactions` | What a producer asks |
//! | `receiving`, `renewals` | What a consumer asks, and the messages that are kept invisible for it |
//! | `delivery` | A stored record as an SDK wants it |
//! | `routes`, `settings` | Queues and endpoints; what a client says of itself, and is told |

pub mod api;
pub mod delivery;
pub mod framing;
mod names;
pub mod receiving;
pub mod renewals;
pub mod routes;
pub mod sending;
pub mod settings;
mod status;
pub mod transactions;

pub use names::{group_name, topic_name};
pub use status::{Code, Status};
