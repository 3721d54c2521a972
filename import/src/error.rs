use std::io;
use std::path::{Path, PathBuf};

use gantry_store::StoreError;

pub type Result<T, E = ImportError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum ImportError {
    #[error("cannot {action} {path:?}: {cause}")]
    Io { action: &'static str, path: PathBuf, cause: io::Error },
    #[error("{dir:?} cannot be imported: {reason}")]
    Unsupported { dir: PathBuf, reason: String },
    #[error("a broker is running on {0:?}; stop it first")]
    Running(PathBuf),
    #[error("{file:?} cannot be read: {reason}")]
    BadFile { file: PathBuf, reason: String },
    #[error("{0}. Use another replica's store, or --stop-at-damage to import what lies before that")]
    Damaged(Flaw),
    #[error("{target:?} is not empty: it has {name:?}. An import makes a new store, and overwrites none")]
    NotEmpty { target: PathBuf, name: String },
    #[error("{0:?} is inside the store that is imported, which must stay as it is")]
    InsideSource(PathBuf),
    #[error("the volume of {target:?} has {} MiB free, and the import needs about {}", free >> 20, needed >> 20)]
    NoRoom { target: PathBuf, free: u64, needed: u64 },
    #[error("the new store has failed its check: {0}")]
    Check(String),
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// A place at which Apache's log cannot be read on.
#[derive(Debug, thiserror::Error)]
#[error("the log is damaged in {file:?} at byte {byte}: {reason}")]
pub struct Flaw {
    pub file: PathBuf,
    pub byte: u64,
    pub reason: String,
}

impl From<gantry_broker::offline::ImportError> for ImportError {
    fn from(error: gantry_broker::offline::ImportError) -> Self {
        Self::BadFile { file: error.file, reason: error.reason }
    }
}

pub(crate) fn failed(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> ImportError {
    move |cause| ImportError::Io { action, path: path.to_owned(), cause }
}
