//! The one door to the file system, so that tests can put a failing disk behind it.

#[cfg(any(test, feature = "fake-disk"))]
pub(crate) mod fake;
mod mapping;
mod real;

use std::borrow::Cow;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

pub(crate) use real::RealDisk;

use crate::{Result, StoreError};

/// The size of a volume and what is free on it, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Space {
    pub total: u64,
    pub free: u64,
}

impl Space {
    /// Messages are refused while less is free. Unless `configured`, it is a twentieth, from 8 to 256 MiB.
    pub fn reserve(self, configured: Option<u64>) -> u64 {
        configured.unwrap_or((self.total / 20).clamp(8 << 20, 256 << 20))
    }
}

pub(crate) trait Disk: Send + Sync {
    fn open(&self, path: &Path, create: bool) -> io::Result<Arc<dyn DiskFile>>;
    fn list(&self, dir: &Path) -> io::Result<Vec<String>>;
    fn create_dir(&self, dir: &Path) -> io::Result<()>;
    fn remove(&self, path: &Path) -> io::Result<()>;
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    fn sync_dir(&self, dir: &Path) -> io::Result<()>;
    fn space(&self, dir: &Path) -> io::Result<Space>;

    /// Syncs every file and directory of the volume, if the system can.
    fn sync_volume(&self, _dir: &Path) -> io::Result<bool> {
        Ok(false)
    }

    /// Whether it could fill `bytes` without waiting for the disk.
    fn read_if_cached(&self, _path: &Path, _position: u64, _bytes: &mut [u8]) -> bool {
        false
    }
}

pub(crate) trait DiskFile: Send + Sync {
    fn len(&self) -> io::Result<u64>;
    fn modified(&self) -> io::Result<SystemTime>;
    fn read_at(&self, position: u64, bytes: &mut [u8]) -> io::Result<()>;
    fn write_at(&self, position: u64, bytes: &[u8]) -> io::Result<()>;
    /// Also gives back what was reserved past `len`.
    fn truncate(&self, len: u64) -> io::Result<()>;
    /// Sets blocks aside without changing the file's length.
    fn reserve(&self, range: Range<u64>) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
    fn map(&self, capacity: u64) -> io::Result<Box<dyn Mapping>>;
}

pub(crate) trait Mapping: Send + Sync {
    /// The range must have been written, and must not be truncated while the result is held.
    fn bytes(&self, range: Range<usize>) -> Cow<'_, [u8]>;

    /// Whether the range is known to be in memory.
    fn is_cached(&self, _range: Range<usize>) -> bool {
        false
    }

    /// Has the range read into memory in the background.
    fn prefetch(&self, _range: Range<usize>) {}
}

/// A directory of the store. Its errors name the path.
#[derive(Clone)]
pub(crate) struct Dir {
    disk: Arc<dyn Disk>,
    path: PathBuf,
}

impl Dir {
    pub fn new(disk: Arc<dyn Disk>, path: PathBuf) -> Result<Self> {
        let dir = Self { disk, path };
        dir.ensure_exists()?;
        Ok(dir)
    }

    pub fn ensure_exists(&self) -> Result<()> {
        self.disk.create_dir(&self.path).map_err(failed("create", &self.path))
    }

    pub fn subdir(&self, name: &str) -> Result<Self> {
        Self::new(self.disk.clone(), self.path_of(name))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn path_of(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    pub fn open(&self, name: &str) -> Result<Option<File>> {
        let path = self.path_of(name);
        match self.disk.open(&path, false) {
            Ok(inner) => Ok(Some(File { inner, path })),
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
            Err(cause) => Err(failed("open", &path)(cause)),
        }
    }

    pub fn open_or_create(&self, name: &str) -> Result<File> {
        let path = self.path_of(name);
        let inner = self.disk.open(&path, true).map_err(failed("create", &path))?;
        Ok(File { inner, path })
    }

    pub fn read(&self, name: &str) -> Result<Option<Vec<u8>>> {
        let Some(file) = self.open(name)? else { return Ok(None) };
        let mut bytes = vec![0; file.len()? as usize];
        file.read_at(0, &mut bytes)?;
        Ok(Some(bytes))
    }

    /// After a crash the file holds its old content or all of the new.
    pub fn replace(&self, name: &str, bytes: &[u8]) -> Result<()> {
        let draft = self.open_or_create(&format!("{name}.new"))?;
        draft.truncate(0)?;
        draft.write_at(0, bytes)?;
        draft.sync()?;
        self.disk.rename(&draft.path, &self.path_of(name)).map_err(failed("rename", &draft.path))?;
        self.sync()
    }

    pub fn list(&self) -> Result<Vec<String>> {
        self.disk.list(&self.path).map_err(failed("list", &self.path))
    }

    pub fn remove(&self, name: &str) -> Result<()> {
        let path = self.path_of(name);
        match self.disk.remove(&path) {
            Err(cause) if cause.kind() != ErrorKind::NotFound => Err(failed("remove", &path)(cause)),
            _ => Ok(()),
        }
    }

    /// Makes the creation, renaming and removal of its files durable.
    pub fn sync(&self) -> Result<()> {
        self.disk.sync_dir(&self.path).map_err(|cause| StoreError::NotDurable { path: self.path.clone(), cause })
    }

    /// Makes everything on the volume durable, or returns `false`.
    pub fn sync_volume(&self) -> Result<bool> {
        self.disk.sync_volume(&self.path).map_err(|cause| StoreError::NotDurable { path: self.path.clone(), cause })
    }

    pub fn read_if_cached(&self, name: &str, position: u64, bytes: &mut [u8]) -> bool {
        self.disk.read_if_cached(&self.path_of(name), position, bytes)
    }

    pub fn space(&self) -> Result<Space> {
        self.disk.space(&self.path).map_err(failed("measure", &self.path))
    }
}

/// An open file of the store. Its errors name the path.
#[derive(Clone)]
pub(crate) struct File {
    inner: Arc<dyn DiskFile>,
    path: PathBuf,
}

impl File {
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn len(&self) -> Result<u64> {
        self.inner.len().map_err(failed("measure", &self.path))
    }

    pub fn modified(&self) -> Result<SystemTime> {
        self.inner.modified().map_err(failed("read the age of", &self.path))
    }

    pub fn read_at(&self, position: u64, bytes: &mut [u8]) -> Result<()> {
        self.inner.read_at(position, bytes).map_err(failed("read", &self.path))
    }

    pub fn write_at(&self, position: u64, bytes: &[u8]) -> Result<()> {
        self.inner.write_at(position, bytes).map_err(failed("write", &self.path))
    }

    pub fn truncate(&self, len: u64) -> Result<()> {
        self.inner.truncate(len).map_err(failed("truncate", &self.path))
    }

    pub fn reserve(&self, range: Range<u64>) -> Result<()> {
        self.inner.reserve(range).map_err(failed("reserve space in", &self.path))
    }

    pub fn sync(&self) -> Result<()> {
        self.inner.sync().map_err(|cause| StoreError::NotDurable { path: self.path.clone(), cause })
    }

    pub fn map(&self, capacity: u64) -> Result<Box<dyn Mapping>> {
        self.inner.map(capacity).map_err(failed("map", &self.path))
    }
}

pub(crate) fn failed(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> StoreError {
    move |cause| match cause.kind() {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => StoreError::DiskFull(path.to_owned()),
        _ => StoreError::Io { action, path: path.to_owned(), cause },
    }
}
