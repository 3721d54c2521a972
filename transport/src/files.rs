//! Reads the files that hold keys. No error quotes their content.

use std::path::{Path, PathBuf};

use gantry_daemon::files::read_at_most;

const MAX_FILE_BYTES: u64 = 1 << 20;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot use {path:?} ({key}): {problem}")]
pub struct LoadError {
    key: &'static str,
    path: PathBuf,
    problem: String,
}

/// A file's content, with what an error must say of where it came from.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct KeyFile {
    key: &'static str,
    path: PathBuf,
    pub bytes: Vec<u8>,
}

impl KeyFile {
    /// A byte order mark and white space around the content are an editor's.
    pub fn read(key: &'static str, path: &Path) -> Result<Self, LoadError> {
        let mut file = Self { key, path: path.to_owned(), bytes: Vec::new() };
        let bytes = read_at_most(path, MAX_FILE_BYTES).map_err(|error| file.error(error))?;
        file.bytes = trimmed(&bytes).to_vec();
        if file.bytes.is_empty() { Err(file.error("it is empty")) } else { Ok(file) }
    }

    pub fn error(&self, problem: impl ToString) -> LoadError {
        LoadError { key: self.key, path: self.path.clone(), problem: problem.to_string() }
    }
}

pub(crate) fn trimmed(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii()
}

/// Decides what to do about files that are read again and again.
pub(crate) struct Follower<T> {
    seen: Result<T, LoadError>,
    /// The problem with what was seen, until it is reported.
    unreported: Option<LoadError>,
}

pub(crate) enum Outcome<U> {
    Same,
    Renewed(U),
    Bad(LoadError),
}

impl<T: PartialEq> Follower<T> {
    pub fn new(in_use: T) -> Self {
        Self { seen: Ok(in_use), unreported: None }
    }

    /// A problem is reported once, when it is seen the second time: files that belong together are read one by one.
    pub fn see<U>(&mut self, read: Result<T, LoadError>, load: impl FnOnce(&T) -> Result<U, LoadError>) -> Outcome<U> {
        if read == self.seen {
            return self.unreported.take().map_or(Outcome::Same, Outcome::Bad);
        }
        self.seen = read;
        let loaded = self.seen.as_ref().map_err(Clone::clone).and_then(load);
        self.unreported = loaded.as_ref().err().cloned();
        loaded.map_or(Outcome::Same, Outcome::Renewed)
    }
}
