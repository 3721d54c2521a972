//! What a replica is told at start, and the times and sizes that all replicas share.

use std::time::Duration;

use crate::ReplicaId;

/// A master removes a member that has made no progress for this long (rule 4).
pub(crate) const MEMBER_PATIENCE: Duration = Duration::from_secs(1);
/// A member claims when its master has not led for this long (rule 5). It is the longer of the two, so that when
/// only the link between them is cut, the master stays.
pub(crate) const MASTER_PATIENCE: Duration = Duration::from_millis(1500);
/// How long a master holds writes for a handover (rule 9).
pub(crate) const HANDOVER_PATIENCE: Duration = Duration::from_secs(1);
pub(crate) const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(250);
/// A new commit point waits this long for entries to travel with, which saves a packet for each message.
pub(crate) const COMMIT_NOTICE_DELAY: Duration = Duration::from_millis(20);
/// Either side closes a link that has been silent for this long.
pub(crate) const LINK_PATIENCE: Duration = Duration::from_secs(5);
pub(crate) const SWAP_RESEND_INTERVAL: Duration = Duration::from_millis(250);
/// The pause after a disk has refused something, for example because it is full.
pub(crate) const DISK_RETRY_INTERVAL: Duration = Duration::from_millis(500);

/// A master stops sending when this much is unacknowledged.
pub(crate) const WINDOW_BYTES: u64 = 4 << 20;
/// Entries are sent in batches of about this size. A larger entry travels alone.
pub(crate) const BATCH_BYTES: usize = 256 << 10;

/// How a replica gets its role.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// From the record in a Lease.
    Elected,
    /// Always master. It commits alone.
    AsyncMaster,
    /// Always master. It commits alone, and calls an entry replicated once a slave has it.
    SyncMaster,
    /// Always slave.
    Slave,
}

/// What one replica is told at start.
#[derive(Clone, Debug)]
pub struct Settings {
    pub mode: Mode,
    pub replica: ReplicaId,
    /// Where others reach this replica's replication port.
    pub address: String,
    /// The machine it runs on. Replicas that leave this empty count as sharing one.
    pub node: String,
    /// Whether an entry must be on disk before it is committed.
    pub sync_flush: bool,
    /// How long an entry may stay unsynced when nothing waits for it.
    pub flush_interval: Duration,
}
