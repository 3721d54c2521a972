//! The store of an Apache broker, 4.9 or 5.x. Every file is opened only for reading.

pub mod log;
pub mod pops;
pub mod queues;
mod run;
pub mod tables;
pub mod timers;
pub mod transactions;

use std::fs::File;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use gantry_protocol::LogOffset;
use rustix::fs::{FlockOperation, fcntl_lock};
use rustix::io::Errno;

use self::log::{Ending, Log};
use self::queues::Queues;
use self::run::Run;
pub use self::run::names_in;
use crate::error::{Flaw, ImportError, Result, failed};

/// A broker that has changed over to RocksDB leaves its old files beside these, and they are out of date.
const IN_ROCKSDB: [&str; 5] =
    ["consumequeue/CURRENT", "consumequeue_rocksdb", "config/topics", "config/rdb", "config/metadata"];

pub struct Source {
    pub root: PathBuf,
    pub log: Log,
    pub queues: Queues,
    /// Keeps a broker from starting meanwhile.
    _lock: Option<File>,
}

impl Source {
    /// Without `log_dirs`, the log is where it is by default.
    pub fn open(root: &Path, log_dirs: &[PathBuf]) -> Result<Self> {
        root.read_dir().map_err(failed("list", root))?;
        let lock = lock(root)?;
        let default = [root.join("commitlog")];
        let log = Log(Run::in_dirs(if log_dirs.is_empty() { &default } else { log_dirs })?);
        let queues = Queues::read(&root.join("consumequeue"), log.start())?;
        let source = Self { root: root.to_owned(), log, queues, _lock: lock };
        match source.obstacle()? {
            Some(reason) => Err(ImportError::Unsupported { dir: source.root, reason: reason.into() }),
            None => Ok(source),
        }
    }

    fn obstacle(&self) -> Result<Option<&'static str>> {
        let has = |name| self.root.join(name).exists();
        let has_log = !self.log.0.0.is_empty();
        Ok(Some(if has("snapshot") {
            "it is a Gantry store already"
        } else if names_in(&self.root)?.iter().any(|name| name.starts_with("dledger-")) {
            "it is a DLedger store, whose log has another format; move it with `gantry migrate`"
        } else if !has("config") {
            "it has no config/, so it is not a broker's storePathRootDir"
        } else if IN_ROCKSDB.into_iter().any(has) {
            "it keeps its queues or topics in RocksDB; move it with `gantry migrate`"
        } else if !has_log && !self.queues.0.is_empty() {
            "it has queues and no log; give the broker's storePathCommitLog with --commit-log"
        } else if !has("consumequeue") && self.log.has_records_from(LogOffset(0))? {
            "it has no consumequeue/; Apache's broker rebuilds that when it starts"
        } else {
            return Ok(None);
        }))
    }

    /// Whether its broker was stopped in good order.
    pub fn was_stopped(&self) -> bool {
        !self.root.join("abort").exists()
    }

    /// About how many bytes the log holds.
    pub fn log_bytes(&self) -> u64 {
        self.queues.log_end().min(LogOffset(self.log.0.end())).since(self.log.start())
    }

    /// Fails if the log once went further. Otherwise returns its torn tail, if it has one.
    pub fn judge(&self, Ending { offset, flaw }: Ending) -> Result<Option<Flaw>> {
        let reached = self.queues.log_end();
        if offset < reached || self.log.has_records_from(offset + 1)? {
            let reason = flaw.unwrap_or_else(|| format!("the records end at log offset {offset}, and there were more"));
            return Err(ImportError::Damaged(self.log.flaw_at(offset, reason)));
        }
        Ok(flaw.map(|reason| self.log.flaw_at(offset, reason)))
    }
}

/// Java's file locks are those of `fcntl`. A shared one needs no right to write.
fn lock(root: &Path) -> Result<Option<File>> {
    let path = root.join("lock");
    let file = match File::open(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        file => file.map_err(failed("open", &path))?,
    };
    match fcntl_lock(&file, FlockOperation::NonBlockingLockShared) {
        Ok(()) => Ok(Some(file)),
        Err(Errno::AGAIN | Errno::ACCESS) => Err(ImportError::Running(root.to_owned())),
        Err(errno) => Err(failed("lock", &path)(errno.into())),
    }
}
