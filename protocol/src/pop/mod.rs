//! Pop consumption: the broker hands out messages, and hides each one until it is acknowledged or its time is up.

mod assignment;
mod delivery;
mod handle;
mod receipts;

pub use assignment::{
    AssignedQueue, Assignment, AssignmentQuery, Assignments, ConsumeMode, ModeSetting, ModeTable, RequestMode,
};
pub use delivery::{InitMode, MAX_MESSAGES, Notification, PeekRequest, PopRequest, Popped, QueueChoice};
pub use handle::ReceiptHandle;
pub use receipts::{AckRequest, BatchAck, BatchAckRequest, ChangeInvisibleRequest, Renewed};
