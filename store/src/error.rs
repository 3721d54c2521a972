use std::io;
use std::path::PathBuf;

use gantry_protocol::LogOffset;

pub type Result<T, E = StoreError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("cannot {action} {path:?}: {cause}")]
    Io { action: &'static str, path: PathBuf, cause: io::Error },
    /// The kernel may have dropped the data, and may report success if asked again.
    #[error("cannot make {path:?} durable: {cause}")]
    NotDurable { path: PathBuf, cause: io::Error },
    #[error("the store {0:?} is in use by another broker")]
    Locked(PathBuf),
    #[error("{0:?} is not a Gantry store: it has no snapshot and no checkpoint of one")]
    NoStore(PathBuf),
    #[error("the log is damaged at offset {offset}, in {file:?} at byte {byte}: {reason}")]
    Damaged { file: PathBuf, byte: u64, offset: LogOffset, reason: String },
    #[error("{file:?} is damaged: {reason}")]
    DamagedFile { file: PathBuf, reason: String },
    #[error("{file:?} has format version {version}, which needs a newer Gantry")]
    NewerFormat { file: PathBuf, version: u32 },
    #[error("the entry at log offset {offset} cannot be read by this version of Gantry: {reason}")]
    UnknownEntry { offset: LogOffset, reason: String },
    #[error("the disk is full: {0:?} has too little free space; writes resume by themselves once there is room")]
    DiskFull(PathBuf),
    #[error("this replica is not the master")]
    NotLeading,
    #[error("too much is waiting for the disk or for a replica; try again")]
    Busy,
    #[error("the key index lacks {bytes} bytes of the log and is being rebuilt; try again later")]
    IndexBehind { bytes: u64 },
    #[error("{bytes} bytes are too many for one write; the limit is {limit}")]
    TooLarge { bytes: usize, limit: usize },
    #[error("log offset {offset} has expired; the log starts at {start}")]
    BeforeStart { offset: LogOffset, start: LogOffset },
    #[error("the master's data does not fit this log at offset {offset}: {reason}")]
    BadCopy { offset: LogOffset, reason: String },
    #[error("cannot encode the broker's state: {0}")]
    Encode(#[from] serde_json::Error),
}

impl StoreError {
    /// Whether the process must end, because what the disk holds is no longer known.
    pub fn is_fatal(&self) -> bool {
        matches!(self, Self::NotDurable { .. })
    }
}
