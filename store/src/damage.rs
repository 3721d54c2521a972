//! Telling real damage from a read that went astray, and moving a damaged store out of the way.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gantry_protocol::LogOffset;

use crate::checkpoint::{self, Checkpoint};
use crate::disk::{Dir, Disk, RealDisk, failed};
use crate::state::Machine;
use crate::{Result, Store, StoreError, snapshot};

/// Holds the offset of known damage, since a start does not read the whole log.
const NOTE: &str = "damage";
const SET_ASIDE_PREFIX: &str = "damaged-";

impl<M: Machine> Store<M> {
    /// Whether [`Self::find_damage`] has anything to look at.
    pub fn may_be_damaged(&self) -> bool {
        self.suspect.lock().is_some()
    }

    /// The damage that a read has met, if it is still in the log. It waits for the disk.
    ///
    /// A read can also fail because it raced with a cut, or was given an offset at which nothing begins. So the
    /// segment is read again from its beginning.
    pub fn find_damage(&self) -> Result<Option<StoreError>> {
        let Some(offset) = *self.suspect.lock() else { return Ok(None) };
        let _no_cut = self.saved.lock();
        let start = self.extent().start;
        let from = self.log.segment_base(offset).unwrap_or(start).max(start);
        match self.log.scan(from, offset + 1, |_| Ok(())) {
            Err(damage @ StoreError::Damaged { .. }) => {
                if noted_offset(&self.root)? != Some(offset) {
                    self.root.replace(NOTE, offset.to_string().as_bytes())?;
                }
                Ok(Some(damage))
            }
            Err(error) => Err(error),
            Ok(()) => {
                *self.suspect.lock() = None;
                self.root.remove(NOTE).map(|()| None)
            }
        }
    }

    /// Remembers where a read has failed, for [`Self::find_damage`].
    pub(crate) fn suspect(&self, error: &StoreError) {
        if let StoreError::Damaged { offset, .. } = error {
            self.suspect.lock().get_or_insert(*offset);
        }
    }
}

pub(crate) fn noted_offset(root: &Dir) -> Result<Option<LogOffset>> {
    Ok(root.read(NOTE)?.and_then(|bytes| str::from_utf8(&bytes).ok()?.parse().ok()).map(LogOffset))
}

/// Moves a closed store's files, and the caller's `extras`, into a new subdirectory, and returns its path. The next
/// start finds an empty store. Files that Gantry does not seem to have written stay, and the result is `None`.
pub fn set_aside(root: &Path, extras: &[&str]) -> Result<Option<PathBuf>> {
    let disk = Arc::new(RealDisk::lock(root)?);
    let root = Dir::new(disk.clone(), root.to_owned())?;
    let names = root.list()?;
    let has = |name: &str| names.iter().any(|found| found == name);
    if !snapshot::NAMES.into_iter().any(has) && Checkpoint::read(&root)?.is_none() {
        return Ok(None);
    }
    let last = names.iter().filter_map(|name| set_aside_number(name)).max().unwrap_or(0);
    let aside = root.subdir(&format!("{SET_ASIDE_PREFIX}{}", last.saturating_add(1)))?;
    // In this order, what an interruption leaves behind is still damaged, and never a shorter log under the old id.
    let own = ["commitlog", "consumequeue", NOTE].into_iter().chain(snapshot::NAMES).chain([checkpoint::NAME]);
    for name in extras.iter().copied().chain(own).filter(|name| has(name)) {
        let from = root.path_of(name);
        disk.rename(&from, &aside.path_of(name)).map_err(failed("move", &from))?;
        aside.sync()?;
        root.sync()?;
    }
    Ok(Some(aside.path().to_owned()))
}

/// The directories that [`set_aside`] has made.
pub fn set_aside_copies(root: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(root).map_err(failed("list", root))?;
    let is_copy = |entry: &fs::DirEntry| entry.file_name().to_str().and_then(set_aside_number).is_some();
    Ok(entries.flatten().filter(is_copy).map(|entry| entry.path()).collect())
}

fn set_aside_number(name: &str) -> Option<u32> {
    name.strip_prefix(SET_ASIDE_PREFIX)?.parse().ok()
}
