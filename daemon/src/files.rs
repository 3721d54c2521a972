//! Files that people edit while a server runs.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

/// Fails for a larger file, without reading the rest of it.
pub fn read_at_most(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if File::open(path)?.take(limit + 1).read_to_end(&mut bytes)? as u64 > limit {
        let mebibytes = limit as f64 / f64::from(1 << 20);
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, format!("it is over {mebibytes} MiB")));
    }
    Ok(bytes)
}

/// Finds the finished edits of a file that is read again and again. An editor may be half-way through it at any time.
pub struct Edits<T> {
    last: Option<T>,
    is_reported: bool,
}

impl<T> Default for Edits<T> {
    fn default() -> Self {
        Self { last: None, is_reported: false }
    }
}

impl<T: PartialEq> Edits<T> {
    /// Gives a content back when it has been read for the second time in a row, and not again.
    pub fn settled(&mut self, read: T) -> Option<T> {
        if self.last.as_ref() != Some(&read) {
            *self = Self { last: Some(read), is_reported: false };
            return None;
        }
        (!std::mem::replace(&mut self.is_reported, true)).then_some(read)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_content_is_reported_once_and_a_half_written_one_never() {
        let mut edits = Edits::default();
        let reads = ["old", "old", "old", "", "ne", "new", "new", "new", "old", "old"];
        assert_eq!(Vec::from_iter(reads.into_iter().filter_map(|read| edits.settled(read))), ["old", "new", "old"]);
    }

    #[test]
    fn a_file_over_the_limit_is_refused() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, vec![0; (1 << 20) + 1]).unwrap();
        assert_eq!(read_at_most(file.path(), (1 << 20) + 1).unwrap().len(), (1 << 20) + 1);
        assert_eq!(read_at_most(file.path(), 1 << 20).unwrap_err().to_string(), "it is over 1 MiB");
    }
}
