use std::fs::{self, File, TryLockError};
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use super::mapping::FileMapping;
use super::{Disk, DiskFile, Mapping, Space, failed};
use crate::{Result, StoreError};

/// The machine's file system, with one store directory locked for this process, or else only for reading.
pub(crate) struct RealDisk {
    lock: Option<File>,
}

impl RealDisk {
    /// It creates nothing, and its files cannot be written.
    pub const READ_ONLY: Self = Self { lock: None };

    pub fn lock(root: &Path) -> Result<Self> {
        fs::create_dir_all(root).map_err(failed("create", root))?;
        let path = root.join("lock");
        let lock = open(&path, true).map_err(failed("create", &path))?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { lock: Some(lock) }),
            Err(TryLockError::WouldBlock) => Err(StoreError::Locked(root.to_owned())),
            Err(TryLockError::Error(cause)) => Err(failed("lock", &path)(cause)),
        }
    }
}

fn open(path: &Path, create: bool) -> io::Result<File> {
    File::options().read(true).write(true).create(create).truncate(false).open(path)
}

impl Disk for RealDisk {
    fn open(&self, path: &Path, create: bool) -> io::Result<Arc<dyn DiskFile>> {
        Ok(Arc::new(if self.lock.is_some() { open(path, create) } else { File::open(path) }?))
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        fs::read_dir(dir)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    }

    fn create_dir(&self, dir: &Path) -> io::Result<()> {
        if self.lock.is_none() || dir.is_dir() {
            return Ok(());
        }
        fs::create_dir_all(dir)?;
        self.sync_dir(&dir.join(".."))
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        File::open(dir)?.sync_all()
    }

    fn space(&self, dir: &Path) -> io::Result<Space> {
        let stats = rustix::fs::statvfs(dir)?;
        // As `df` counts: blocks that only root may use are neither used nor free.
        let used = stats.f_blocks.saturating_sub(stats.f_bfree);
        Ok(Space { total: (used + stats.f_bavail) * stats.f_frsize, free: stats.f_bavail * stats.f_frsize })
    }

    #[cfg(target_os = "linux")]
    fn sync_volume(&self, dir: &Path) -> io::Result<bool> {
        Ok(rustix::fs::syncfs(File::open(dir)?).map(|()| true)?)
    }

    #[cfg(target_os = "linux")]
    fn read_if_cached(&self, path: &Path, position: u64, bytes: &mut [u8]) -> bool {
        use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
        use rustix::io::{ReadWriteFlags, preadv2};
        let wanted = bytes.len();
        let file = openat2(CWD, path, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty(), ResolveFlags::CACHED);
        file.and_then(|file| preadv2(file, &mut [io::IoSliceMut::new(bytes)], position, ReadWriteFlags::NOWAIT))
            == Ok(wanted)
    }
}

impl DiskFile for File {
    fn len(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn modified(&self) -> io::Result<SystemTime> {
        self.metadata()?.modified()
    }

    fn read_at(&self, position: u64, bytes: &mut [u8]) -> io::Result<()> {
        self.read_exact_at(bytes, position)
    }

    fn write_at(&self, position: u64, bytes: &[u8]) -> io::Result<()> {
        self.write_all_at(bytes, position)
    }

    fn truncate(&self, len: u64) -> io::Result<()> {
        self.set_len(len)
    }

    #[cfg(target_os = "linux")]
    fn reserve(&self, range: Range<u64>) -> io::Result<()> {
        match rustix::fs::fallocate(self, rustix::fs::FallocateFlags::KEEP_SIZE, range.start, range.end - range.start) {
            // On such a volume a full disk shows as a failed write instead.
            Err(rustix::io::Errno::OPNOTSUPP) => Ok(()),
            result => Ok(result?),
        }
    }

    #[cfg(not(target_os = "linux"))]
    fn reserve(&self, _: Range<u64>) -> io::Result<()> {
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }

    fn map(&self, capacity: u64) -> io::Result<Box<dyn Mapping>> {
        Ok(Box::new(FileMapping::new(self, capacity)?))
    }
}
