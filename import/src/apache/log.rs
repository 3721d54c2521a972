//! Apache's commit log: records as a pull returns them, and a filler at the end of each file.

use std::io::{ErrorKind, Read};

use bytes::Buf;
use gantry_protocol::LogOffset;
use gantry_protocol::record::Record;

use super::run::{Part, Run};
use crate::error::{Flaw, ImportError, Result, failed};

const FILLER_MAGIC: u32 = 0xCBD4_3194;
/// Its size and its magic number.
const HEAD_BYTES: usize = 8;
/// Half of what the store takes in one write, which leaves room for the records before it.
const MAX_RECORD_BYTES: usize = gantry_store::MAX_APPEND_BYTES / 2;

pub struct Log(pub Run);

/// A verified record.
pub struct Entry<'a> {
    pub record: Record<'a>,
    pub bytes: &'a [u8],
}

/// Where the records end.
pub struct Ending {
    pub offset: LogOffset,
    /// What lies there, unless it is just space that was never written.
    pub flaw: Option<String>,
}

impl Log {
    pub fn start(&self) -> LogOffset {
        LogOffset(self.0.start())
    }

    /// Lends `visit` each record, up to the first that is missing or bad.
    pub fn scan(&self, mut visit: impl FnMut(Entry<'_>) -> Result<()>) -> Result<Ending> {
        let mut offset = self.start();
        for part in &self.0.0 {
            if part.base != offset.0 {
                let flaw = format!("the file for log offset {offset} is missing, and the next is {:?}", part.path);
                return Ok(Ending { offset, flaw: Some(flaw) });
            }
            if let Some(ending) = scan_part(part, &mut visit)? {
                return Ok(ending);
            }
            offset = LogOffset(part.end());
        }
        Ok(Ending { offset, flaw: None })
    }

    /// One record, wherever it lies.
    pub fn entry_at<'a>(&self, offset: LogOffset, size: usize, buffer: &'a mut Vec<u8>) -> Result<Entry<'a>> {
        buffer.resize(size.min(MAX_RECORD_BYTES), 0);
        self.0.read_at(offset.0, buffer)?;
        verified(buffer, offset).map_err(|reason| ImportError::Damaged(self.flaw_at(offset, reason)))
    }

    /// Whether a file that begins at or after `offset` has been written to. Apache makes one ahead of its need.
    pub fn has_records_from(&self, offset: LogOffset) -> Result<bool> {
        for part in self.0.0.iter().filter(|part| part.base >= offset.0 && part.len >= HEAD_BYTES as u64) {
            let mut head = [0; HEAD_BYTES];
            self.0.read_at(part.base, &mut head)?;
            if head != [0; HEAD_BYTES] {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub fn flaw_at(&self, offset: LogOffset, reason: String) -> Flaw {
        let (file, base) = self.0.part_at(offset.0).map(|part| (part.path.clone(), part.base)).unwrap_or_default();
        Flaw { file, byte: offset.0 - base, reason }
    }
}

/// `None` if the log goes on in the next file.
fn scan_part(part: &Part, visit: &mut impl FnMut(Entry<'_>) -> Result<()>) -> Result<Option<Ending>> {
    const CUT_SHORT: &str = "the file ends in the middle of a record";
    let (mut reader, mut offset, mut buffer) = (part.reader()?, LogOffset(part.base), Vec::new());
    let mut fill = |bytes: &mut [u8]| match reader.read_exact(bytes) {
        Err(error) if error.kind() == ErrorKind::UnexpectedEof => Ok(false),
        read => read.map(|()| true).map_err(failed("read", &part.path)),
    };
    let flaw = loop {
        buffer.resize(HEAD_BYTES, 0);
        if !fill(&mut buffer)? {
            break (offset.0 < part.end()).then(|| CUT_SHORT.to_owned());
        }
        let mut head = &buffer[..];
        match (head.get_u32() as usize, head.get_u32()) {
            (0, 0) => break None,
            (size, FILLER_MAGIC) if offset.0 + size as u64 == part.end() => return Ok(None),
            (_, FILLER_MAGIC) => break Some("the file has another length than its last record says".to_owned()),
            (size @ HEAD_BYTES..=MAX_RECORD_BYTES, _) => buffer.resize(size, 0),
            (size, _) => break Some(format!("a record claims {size} bytes, and the limit is {MAX_RECORD_BYTES}")),
        }
        if !fill(&mut buffer[HEAD_BYTES..])? {
            break Some(CUT_SHORT.to_owned());
        }
        match verified(&buffer, offset) {
            Ok(entry) => visit(entry)?,
            Err(flaw) => break Some(flaw),
        }
        offset = offset + buffer.len() as u64;
    };
    Ok(Some(Ending { offset, flaw }))
}

/// Apache's checksum covers only the body.
fn verified(bytes: &[u8], offset: LogOffset) -> Result<Entry<'_>, String> {
    let record = Record::read(&mut &*bytes).map_err(|error| format!("a record is malformed: {error}"))?;
    if record.placement.log_offset != offset {
        return Err(format!("a record was written for log offset {}", record.placement.log_offset));
    }
    if (&bytes[HEAD_BYTES..]).get_u32() != crc32fast::hash(record.body) & 0x7FFF_FFFF {
        return Err("a message's body does not match its checksum".into());
    }
    Ok(Entry { record, bytes })
}
