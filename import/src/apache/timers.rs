//! Which of Apache's timers have not fired.

use std::fs::{self, File};
use std::io::{BufReader, ErrorKind, Read};
use std::path::{Path, PathBuf};

use bytes::Buf;
use gantry_protocol::record::Placement;
use gantry_protocol::{LogOffset, QueueOffset};

use super::run::{Part, Run};
use crate::error::{ImportError, Result, failed};

const ENTRY_BYTES: usize = 52;
/// Marks an entry whose timer is too long for the wheel. At the entry's time, a copy of the timer takes its place.
const ROLLS: u32 = 2;

pub struct Timers {
    checkpoint: PathBuf,
    progress: Option<Progress>,
    /// The timer log, which has an entry for each timer in the wheel, in the order of the commit log.
    unread: std::vec::IntoIter<Part>,
    reading: Option<(PathBuf, BufReader<File>)>,
    /// The next timer that a copy has replaced, if it is known.
    next_rolled: Option<LogOffset>,
    /// How many were due, and had not reached the wheel.
    pub overdue: u64,
}

#[derive(Clone, Copy)]
struct Progress {
    /// The wheel has done all that was due before this.
    turned_to_ms: i64,
    /// The timers from here on have not reached the wheel.
    taken_to: QueueOffset,
}

impl Timers {
    pub fn read(root: &Path) -> Result<Self> {
        let checkpoint = root.join("config/timercheck");
        let bytes = match fs::read(&checkpoint) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            read => read.map_err(failed("read", &checkpoint))?,
        };
        let progress = bytes.get(..24).map(|bytes| Progress {
            turned_to_ms: (&bytes[..8]).get_i64(),
            taken_to: QueueOffset((&bytes[16..]).get_u64()),
        });
        let unread = Run::in_dirs(&[root.join("timerlog")])?.0.into_iter();
        Ok(Self { checkpoint, progress, unread, reading: None, next_rolled: None, overdue: 0 })
    }

    /// Must be asked in the order of the log.
    pub fn is_pending(&mut self, timer: Placement, due_ms: i64) -> Result<bool> {
        let Some(Progress { turned_to_ms, taken_to }) = self.progress else {
            let reason = "it is missing or cut short, and only it says which timers have fired".into();
            return Err(ImportError::BadFile { file: self.checkpoint.clone(), reason });
        };
        if timer.queue_offset >= taken_to {
            self.overdue += u64::from(due_ms < turned_to_ms);
            return Ok(true);
        }
        if due_ms < turned_to_ms {
            return Ok(false);
        }
        while self.next_rolled < Some(timer.log_offset) {
            self.next_rolled = Some(self.read_rolled(turned_to_ms)?.unwrap_or(LogOffset(u64::MAX)));
        }
        Ok(self.next_rolled != Some(timer.log_offset))
    }

    fn read_rolled(&mut self, turned_to_ms: i64) -> Result<Option<LogOffset>> {
        while let Some(entry) = self.read_entry()? {
            let mut fields = &entry[12..];
            let (flags, written_ms, wait_ms) = (fields.get_u32(), fields.get_i64(), fields.get_i32());
            if flags & ROLLS != 0 && written_ms.saturating_add(wait_ms.into()) < turned_to_ms {
                return Ok(Some(LogOffset(fields.get_u64())));
            }
        }
        Ok(None)
    }

    fn read_entry(&mut self) -> Result<Option<[u8; ENTRY_BYTES]>> {
        let mut entry = [0; ENTRY_BYTES];
        loop {
            if let Some((path, reader)) = &mut self.reading {
                match reader.read_exact(&mut entry) {
                    // A filler of the same size has nothing after its magic number.
                    Ok(()) if (&entry[..]).get_u32() as usize == ENTRY_BYTES && entry[16..24] != [0; 8] => {
                        return Ok(Some(entry));
                    }
                    Err(error) if error.kind() != ErrorKind::UnexpectedEof => return Err(failed("read", path)(error)),
                    _ => {}
                }
            }
            let Some(part) = self.unread.next() else { return Ok(None) };
            self.reading = Some((part.path.clone(), part.reader()?));
        }
    }
}
