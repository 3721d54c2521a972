//! Who leads, what is committed and how a replica catches up, without I/O.

mod record;

pub use record::{Announcement, Identity, Leadership, LogRank, RECORD_ANNOTATION, Record, RecordError, ReplicaId};
