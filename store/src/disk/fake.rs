//! A disk in memory that can lose power, fill up and fail to sync.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::{Mutex, MutexGuard};

use super::{Disk, DiskFile, Mapping, Space};

#[derive(Clone, Default)]
pub struct FakeDisk(Arc<Mutex<Platter>>);

#[derive(Clone, Default)]
pub(crate) struct Platter {
    inodes: Vec<Inode>,
    names: BTreeMap<PathBuf, usize>,
    durable_names: BTreeMap<PathBuf, usize>,
    /// Each is atomic, and binds or frees names.
    unsynced_names: Vec<Vec<(PathBuf, Option<usize>)>>,
    /// Changes and syncs so far.
    pub steps: usize,
    /// From this step on, nothing works.
    pub dies_at: Option<usize>,
    pub capacity: Option<u64>,
    pub syncs_fail: bool,
}

#[derive(Clone, Default)]
struct Inode {
    bytes: Vec<u8>,
    durable: Vec<u8>,
    unsynced: Vec<Edit>,
    reserved: u64,
}

#[derive(Clone)]
enum Edit {
    Write(usize, Vec<u8>),
    Truncate(usize),
}

impl Edit {
    fn apply(&self, file: &mut Vec<u8>) {
        match self {
            Self::Write(at, bytes) => {
                file.resize(file.len().max(at + bytes.len()), 0);
                file[*at..at + bytes.len()].copy_from_slice(bytes);
            }
            Self::Truncate(len) => file.resize(*len, 0),
        }
    }

    /// A random part of a write. The rest of it may read as zeros or as noise.
    fn torn(&self, rng: &mut fastrand::Rng) -> Self {
        let Self::Write(at, bytes) = self else { return self.clone() };
        let (head, tail) = bytes.split_at(rng.usize(..=bytes.len()));
        match rng.u8(..3) {
            0 => Self::Write(*at, head.to_vec()),
            1 => Self::Write(at + head.len(), tail.to_vec()),
            _ => Self::Write(*at, head.iter().copied().chain(tail.iter().map(|_| rng.u8(..))).collect()),
        }
    }
}

impl FakeDisk {
    /// A disk on which these files are durable.
    pub fn holding(files: Vec<(PathBuf, Vec<u8>)>) -> Self {
        let mut platter = Platter::default();
        for (path, bytes) in files {
            platter.names.insert(path, platter.inodes.len());
            platter.inodes.push(Inode { durable: bytes.clone(), bytes, ..Inode::default() });
        }
        platter.durable_names = platter.names.clone();
        Self(Arc::new(Mutex::new(platter)))
    }

    pub fn files(&self) -> Vec<(PathBuf, Vec<u8>)> {
        let platter = self.platter();
        platter.names.iter().map(|(path, &id)| (path.clone(), platter.inodes[id].bytes.clone())).collect()
    }

    pub(crate) fn platter(&self) -> MutexGuard<'_, Platter> {
        self.0.lock()
    }

    /// What a new process finds: every write, but none more durable than it was.
    pub fn after_process_crash(&self) -> Self {
        Self(Arc::new(Mutex::new(Platter { steps: 0, dies_at: None, ..self.platter().clone() })))
    }

    /// What is left after power loss: each unsynced change is kept, dropped or torn, independently.
    pub fn after_power_loss(&self, rng: &mut fastrand::Rng) -> Self {
        let survivor = self.after_process_crash();
        let mut platter = survivor.platter();
        let keep_percent = [0, 50, 90][rng.usize(..3)];
        for inode in &mut platter.inodes {
            for edit in std::mem::take(&mut inode.unsynced) {
                if rng.u8(..100) < keep_percent {
                    if rng.u8(..4) == 0 { edit.torn(rng) } else { edit }.apply(&mut inode.durable);
                }
            }
            inode.bytes = inode.durable.clone();
        }
        platter.settle_names(|_| true, || rng.u8(..100) < keep_percent);
        platter.names = platter.durable_names.clone();
        drop(platter);
        survivor
    }

    fn step(&self) -> io::Result<MutexGuard<'_, Platter>> {
        let mut platter = self.platter();
        if platter.dies_at.is_some_and(|last| platter.steps >= last) {
            return Err(io::Error::other("the machine is down"));
        }
        platter.steps += 1;
        Ok(platter)
    }
}

impl Platter {
    pub fn used(&self) -> u64 {
        self.names.values().map(|&id| self.inodes[id].reserved.max(self.inodes[id].bytes.len() as u64)).sum()
    }

    fn rebind(&mut self, change: Vec<(PathBuf, Option<usize>)>) {
        bind(&mut self.names, &change);
        self.unsynced_names.push(change);
    }

    fn settle_names(&mut self, in_dir: impl Fn(&Path) -> bool, mut survives: impl FnMut() -> bool) {
        for change in self.unsynced_names.extract_if(.., |change| change[0].0.parent().is_some_and(&in_dir)) {
            if survives() {
                bind(&mut self.durable_names, &change);
            }
        }
    }

    /// How far the file may grow.
    fn room_for(&self, id: usize) -> u64 {
        let held = self.inodes[id].reserved.max(self.inodes[id].bytes.len() as u64);
        held + self.capacity.unwrap_or(1 << 40).saturating_sub(self.used())
    }

    fn edit(&mut self, id: usize, edit: Edit) {
        edit.apply(&mut self.inodes[id].bytes);
        self.inodes[id].unsynced.push(edit);
    }
}

fn bind(names: &mut BTreeMap<PathBuf, usize>, change: &[(PathBuf, Option<usize>)]) {
    for (path, id) in change {
        match id {
            Some(id) => names.insert(path.clone(), *id),
            None => names.remove(path),
        };
    }
}

impl Disk for FakeDisk {
    fn open(&self, path: &Path, create: bool) -> io::Result<Arc<dyn DiskFile>> {
        let existing = self.platter().names.get(path).copied();
        let id = match existing {
            Some(id) => id,
            None if create => {
                let mut platter = self.step()?;
                let id = platter.inodes.len();
                platter.inodes.push(Inode::default());
                platter.rebind(vec![(path.to_owned(), Some(id))]);
                id
            }
            None => return Err(ErrorKind::NotFound.into()),
        };
        Ok(Arc::new(FakeFile { disk: self.clone(), id }))
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        let platter = self.platter();
        let inside = platter.names.keys().filter(|path| path.parent() == Some(dir));
        Ok(inside.filter_map(|path| Some(path.file_name()?.to_string_lossy().into_owned())).collect())
    }

    fn create_dir(&self, _: &Path) -> io::Result<()> {
        Ok(())
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.step()?.rebind(vec![(path.to_owned(), None)]);
        Ok(())
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let mut platter = self.step()?;
        let id = platter.names[from];
        platter.rebind(vec![(from.to_owned(), None), (to.to_owned(), Some(id))]);
        Ok(())
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        self.step()?.settle_names(|parent| parent == dir, || true);
        Ok(())
    }

    fn space(&self, _: &Path) -> io::Result<Space> {
        let platter = self.platter();
        let total = platter.capacity.unwrap_or(1 << 40);
        Ok(Space { total, free: total.saturating_sub(platter.used()) })
    }
}

#[derive(Clone)]
struct FakeFile {
    disk: FakeDisk,
    id: usize,
}

impl DiskFile for FakeFile {
    fn len(&self) -> io::Result<u64> {
        Ok(self.disk.platter().inodes[self.id].bytes.len() as u64)
    }

    fn modified(&self) -> io::Result<SystemTime> {
        Ok(SystemTime::UNIX_EPOCH)
    }

    fn read_at(&self, position: u64, bytes: &mut [u8]) -> io::Result<()> {
        let platter = self.disk.platter();
        let found = platter.inodes[self.id].bytes.get(position as usize..position as usize + bytes.len());
        bytes.copy_from_slice(found.ok_or(ErrorKind::UnexpectedEof)?);
        Ok(())
    }

    fn write_at(&self, position: u64, bytes: &[u8]) -> io::Result<()> {
        let mut platter = self.disk.step()?;
        let fits = bytes.len().min(platter.room_for(self.id).saturating_sub(position) as usize);
        if fits > 0 {
            platter.edit(self.id, Edit::Write(position as usize, bytes[..fits].to_vec()));
        }
        if fits == bytes.len() { Ok(()) } else { Err(ErrorKind::StorageFull.into()) }
    }

    fn truncate(&self, len: u64) -> io::Result<()> {
        let mut platter = self.disk.step()?;
        platter.edit(self.id, Edit::Truncate(len as usize));
        platter.inodes[self.id].reserved = 0;
        Ok(())
    }

    fn reserve(&self, range: Range<u64>) -> io::Result<()> {
        let mut platter = self.disk.platter();
        if range.end > platter.room_for(self.id) {
            return Err(ErrorKind::StorageFull.into());
        }
        let inode = &mut platter.inodes[self.id];
        inode.reserved = inode.reserved.max(range.end);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let mut platter = self.disk.step()?;
        if platter.syncs_fail {
            return Err(io::Error::other("input/output error"));
        }
        let inode = &mut platter.inodes[self.id];
        inode.durable = inode.bytes.clone();
        inode.unsynced.clear();
        Ok(())
    }

    fn map(&self, _: u64) -> io::Result<Box<dyn Mapping>> {
        Ok(Box::new(self.clone()))
    }
}

impl Mapping for FakeFile {
    /// Panics where a real mapping would raise SIGBUS.
    fn bytes(&self, range: Range<usize>) -> Cow<'_, [u8]> {
        if range.is_empty() {
            return Cow::Borrowed(&[]);
        }
        Cow::Owned(self.disk.platter().inodes[self.id].bytes[range].to_vec())
    }
}
