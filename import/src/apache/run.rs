//! One run of bytes in files that are named after their first offset, as Apache keeps each of its logs and queues.

use std::fs::{self, File};
use std::io::{BufReader, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use crate::error::{ImportError, Result, failed};

const NAME_DIGITS: usize = 20;
const BUFFER_BYTES: usize = 1 << 20;

#[derive(Clone, Debug)]
pub struct Part {
    pub path: PathBuf,
    pub base: u64,
    /// With what is not written yet, which reads as zeros.
    pub len: u64,
}

impl Part {
    pub fn reader(&self) -> Result<BufReader<File>> {
        Ok(BufReader::with_capacity(BUFFER_BYTES, File::open(&self.path).map_err(failed("open", &self.path))?))
    }

    pub fn end(&self) -> u64 {
        self.base + self.len
    }
}

/// Its parts, oldest first.
#[derive(Clone, Debug, Default)]
pub struct Run(pub Vec<Part>);

impl Run {
    pub fn in_dirs(dirs: &[PathBuf]) -> Result<Self> {
        let mut parts = Vec::new();
        for dir in dirs {
            for name in names_in(dir)?.into_iter().filter(|name| name.len() == NAME_DIGITS) {
                let Some(base) = name.parse::<i64>().ok().and_then(|base| base.try_into().ok()) else { continue };
                let path = dir.join(name);
                let len = fs::metadata(&path).map_err(failed("measure", &path))?.len();
                parts.push(Part { path, base, len });
            }
        }
        parts.sort_by_key(|part| part.base);
        Ok(Self(parts))
    }

    pub fn start(&self) -> u64 {
        self.0.first().map_or(0, |first| first.base)
    }

    pub fn end(&self) -> u64 {
        self.0.last().map_or(0, Part::end)
    }

    /// The last part that begins at or before `offset`.
    pub fn part_at(&self, offset: u64) -> Option<&Part> {
        self.0[..self.0.partition_point(|part| part.base <= offset)].last()
    }

    pub fn read_at(&self, offset: u64, bytes: &mut [u8]) -> Result<()> {
        let Some(part) = self.part_at(offset).filter(|part| offset + bytes.len() as u64 <= part.end()) else {
            let file = self.part_at(offset).or(self.0.first()).map(|part| part.path.clone()).unwrap_or_default();
            return Err(ImportError::BadFile { file, reason: "it is cut short, or the next file is missing".into() });
        };
        let file = File::open(&part.path).map_err(failed("open", &part.path))?;
        file.read_exact_at(bytes, offset - part.base).map_err(failed("read", &part.path))
    }
}

/// Sorted. There are none in what does not exist, or is no directory.
pub fn names_in(dir: &Path) -> Result<Vec<String>> {
    let entries = match fs::read_dir(dir) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => return Ok(Vec::new()),
        entries => entries.map_err(failed("list", dir))?,
    };
    let names = entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
    let mut names: Vec<_> = names.collect::<Result<_, _>>().map_err(failed("list", dir))?;
    names.sort();
    Ok(names)
}
