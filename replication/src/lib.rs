//! Who leads, what is committed and how a replica catches up, without I/O.
//!
//! [`Machine`] is one replica. `docs/replication.md` holds the numbered rules that the comments cite.
//!
//! | Module | Job |
//! |---|---|
//! | `record` | The election record, how it sits in a Lease, and the operator's orders in it |
//! | `machine`, `action`, `status` | Inputs, outputs and reports |
//! | `election` | One run's view of the record, and its swaps |
//! | `master`, `members`, `feed` | Leading: the epoch, the commit point and members, one slave's link |
//! | `slave`, `upstream`, `log` | Following: whom and when to claim, the link, matching two logs |
//! | `message` | The wire format |
//! | `simulation` | Tests: the real machine with a fake clock, network, disk and Lease |

mod action;
mod election;
mod feed;
mod local;
mod log;
mod machine;
mod master;
mod members;
mod message;
mod record;
mod safeguard;
mod settings;
#[cfg(test)]
mod simulation;
mod slave;
mod status;
mod upstream;

pub use action::{Action, CloseReason, DiskOutcome, DiskTask, LinkId, Peer};
pub use log::{LogState, Refusal};
pub use machine::Machine;
pub use message::{FrameError, MAX_FRAME_BYTES, MAX_SLAVE_FRAME_BYTES, Message};
pub use record::{
    Announcement, ForcedPromotion, Identity, Leadership, LogRank, Order, OrderError, RECORD_ANNOTATION, Record,
    RecordError, ReplicaId, Risk,
};
pub use settings::{Mode, Settings};
pub use status::{Position, Progress, SlaveReport, Wait};
