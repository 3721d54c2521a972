//! The directory of the new store. Until the import has passed its check, a mark in it keeps brokers out.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use gantry_broker::offline::UNFINISHED;
use gantry_store::StoreError;

use crate::apache::names_in;
use crate::error::{ImportError, Result, failed};

/// All that an import writes beside its mark.
const WRITTEN: [&str; 9] = [
    "commitlog",
    "consumequeue",
    "index",
    "checkpoint",
    "lock",
    "snapshot",
    "snapshot.new",
    "snapshot.copy",
    "snapshot.copy.new",
];
/// A new volume has it.
const LOST_AND_FOUND: &str = "lost+found";

pub struct Target {
    dir: PathBuf,
    /// Locked, against a second import.
    _mark: File,
}

impl Target {
    /// Takes a directory that is empty, or holds only what an unfinished import has left.
    pub fn claim(dir: &Path, sources: impl IntoIterator<Item: AsRef<Path>>) -> Result<Self> {
        let whole = std::path::absolute(dir).map_err(failed("find", dir))?;
        let existing = whole.ancestors().find_map(|ancestor| ancestor.canonicalize().ok()).unwrap_or_default();
        if sources.into_iter().filter_map(|it| it.as_ref().canonicalize().ok()).any(|it| existing.starts_with(it)) {
            return Err(ImportError::InsideSource(dir.to_owned()));
        }
        let (names, path) = (names_in(dir)?, dir.join(UNFINISHED));
        let is_leftover = |name: &str| path.exists() && (name == UNFINISHED || WRITTEN.contains(&name));
        if let Some(name) = names.into_iter().find(|name| name != LOST_AND_FOUND && !is_leftover(name)) {
            return Err(ImportError::NotEmpty { target: dir.to_owned(), name });
        }
        fs::create_dir_all(dir).map_err(failed("create", dir))?;
        let mark = File::create(&path).map_err(failed("create", &path))?;
        mark.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => StoreError::Locked(dir.to_owned()).into(),
            TryLockError::Error(cause) => failed("lock", &path)(cause),
        })?;
        let target = Self { dir: dir.to_owned(), _mark: mark };
        target.clear()?;
        Ok(target)
    }

    /// For a log of this size, with its queues, its index and the broker's reserve.
    pub fn require_room(&self, log_bytes: u64) -> Result<()> {
        let stats = rustix::fs::statvfs(&self.dir).map_err(|errno| failed("measure", &self.dir)(errno.into()))?;
        let (free, needed) = (stats.f_bavail * stats.f_frsize, log_bytes + log_bytes / 10 + (16 << 20));
        if free < needed { Err(ImportError::NoRoom { target: self.dir.clone(), free, needed }) } else { Ok(()) }
    }

    /// Leaves the mark, so that no broker takes the directory for a new, empty store.
    pub fn clear(&self) -> Result<()> {
        for path in WRITTEN.iter().map(|name| self.dir.join(name)).filter(|path| path.exists()) {
            let removed = if path.is_dir() { fs::remove_dir_all(&path) } else { fs::remove_file(&path) };
            removed.map_err(failed("remove", &path))?;
        }
        self.sync()
    }

    pub fn release(self) -> Result<()> {
        let mark = self.dir.join(UNFINISHED);
        fs::remove_file(&mark).map_err(failed("remove", &mark))?;
        self.sync()
    }

    fn sync(&self) -> Result<()> {
        File::open(&self.dir).and_then(|dir| dir.sync_all()).map_err(failed("sync", &self.dir))
    }
}
