//! What the core asks of the code around it.

use std::fmt;

use bytes::Bytes;
use gantry_protocol::{Epoch, LogOffset, RunId};

use crate::{Message, Record, Refusal, ReplicaId};

/// One connection between two replicas. An id is never used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LinkId(pub u64);

/// Who is at the other end of a link, as its handshake has proved.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Peer {
    /// `None` with fixed roles.
    pub lease_uid: Option<String>,
    pub replica: ReplicaId,
    pub run: RunId,
    pub address: String,
}

/// Something to do. Actions are started in the order given.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    /// Connect and shake hands, then call `handle_connected` or `handle_closed`.
    Dial {
        link: LinkId,
        address: String,
    },
    Send {
        link: LinkId,
        message: Message,
    },
    /// Close the link. No answer is needed.
    Close {
        link: LinkId,
        reason: CloseReason,
    },
    /// Once the link can take more, read whole entries and call `handle_entries_read`; or close it.
    ReadEntries {
        link: LinkId,
        from: LogOffset,
        max_bytes: usize,
    },
    /// Make a seed and call `handle_seed_read`; or close the link.
    ReadSeed {
        link: LinkId,
    },
    /// Append a master's entries and call `handle_copied_in`, both before the next poll.
    CopyIn {
        link: LinkId,
        at: LogOffset,
        bytes: Bytes,
    },
    /// Apply the log up to here, before the next poll.
    Commit(LogOffset),
    /// Queue slow work for the disk, and call `handle_disk_done` after it. Tasks run one at a time, in order.
    Disk(DiskTask),
    /// Put this record in place of the one whose `seq` is one less, and of no other. Whatever record comes back
    /// goes to `handle_record`; a failure needs no answer.
    Swap(Record),
}

/// Work that waits for the disk.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DiskTask {
    Sync,
    /// Append the epoch entry, allow a master's appends, and sync.
    BeginEpoch(Epoch, RunId),
    /// Forbid a master's appends.
    EndEpoch,
    /// Drop the log from here on, durably.
    Cut(LogOffset),
    /// Wipe the volume and start again from a master's seed.
    BeginSeed(Bytes),
    FinishSeed,
}

/// How a [`DiskTask`] ended. A failure that leaves the disk in doubt is not among these: it ends the process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DiskOutcome {
    Done,
    /// The log cannot be cut back that far.
    NeedsSeed,
    /// Nothing was harmed, and it may work later.
    Failed,
}

/// Why the core gave up a link.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CloseReason {
    Silent,
    /// The link belongs to a master, a role or a run that is past.
    Obsolete,
    OtherLease,
    Refused(Refusal),
    DiskFailed,
    /// The peer broke the protocol, in the way described.
    Violation(&'static str),
}

impl fmt::Display for CloseReason {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Silent => formatter.write_str("the peer has gone silent"),
            Self::Obsolete => formatter.write_str("the roles have changed"),
            Self::OtherLease => formatter.write_str("the peer obeys another Lease"),
            Self::Refused(refusal) => refusal.fmt(formatter),
            Self::DiskFailed => formatter.write_str("the disk could not prepare the log"),
            Self::Violation(what) => write!(formatter, "the peer sent {what}"),
        }
    }
}
