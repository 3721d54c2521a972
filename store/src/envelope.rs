//! The checksummed, versioned wrapper around snapshots, checkpoints and segment headers.
//!
//! Big-endian: 8 bytes of magic, u32 version, u64 payload length, the payload, u32 CRC-32 of all that.

use std::path::Path;

use bytes::{Buf, BufMut};

use crate::{Result, StoreError};

const VERSION: u32 = 1;
pub(crate) const OVERHEAD: usize = 24;

pub(crate) type Magic = [u8; 8];

pub(crate) fn seal(magic: &Magic, payload: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(OVERHEAD + payload.len());
    bytes.put_slice(magic);
    bytes.put_u32(VERSION);
    bytes.put_u64(payload.len() as u64);
    bytes.put_slice(payload);
    bytes.put_u32(crc32fast::hash(&bytes));
    bytes
}

/// The payload at the front of `bytes`, or `None` if it is damaged.
pub(crate) fn open<'a>(magic: &Magic, bytes: &'a [u8], file: &Path) -> Result<Option<&'a [u8]>> {
    match verify(magic, bytes) {
        Some((version, _)) if version > VERSION => Err(StoreError::NewerFormat { file: file.to_owned(), version }),
        verified => Ok(verified.map(|(_, payload)| payload)),
    }
}

fn verify<'a>(magic: &Magic, bytes: &'a [u8]) -> Option<(u32, &'a [u8])> {
    let mut rest = bytes.strip_prefix(magic)?;
    let version = rest.try_get_u32().ok()?;
    let len = usize::try_from(rest.try_get_u64().ok()?).ok()?;
    let payload = rest.split_off(..len)?;
    let covered = &bytes[..bytes.len() - rest.len()];
    (rest.try_get_u32().ok()? == crc32fast::hash(covered)).then_some((version, payload))
}

#[cfg(test)]
mod tests {
    use super::*;

    const MAGIC: &Magic = b"GANTRYXX";

    #[test]
    fn any_changed_or_missing_byte_is_noticed() {
        let sealed = seal(MAGIC, b"payload");
        assert_eq!(open(MAGIC, &sealed, Path::new("f")).unwrap(), Some(&b"payload"[..]));
        for at in 0..sealed.len() {
            let mut changed = sealed.clone();
            changed[at] ^= 0x40;
            assert_eq!(open(MAGIC, &changed, Path::new("f")).unwrap(), None);
            assert_eq!(open(MAGIC, &sealed[..at], Path::new("f")).unwrap(), None);
        }
    }

    #[test]
    fn a_newer_version_is_not_mistaken_for_damage() {
        let mut sealed = seal(MAGIC, b"payload");
        sealed.truncate(sealed.len() - 4);
        sealed[11] = 2;
        sealed.put_u32(crc32fast::hash(&sealed));
        let error = open(MAGIC, &sealed, Path::new("f")).unwrap_err();
        assert_eq!(error.to_string(), "\"f\" has format version 2, which needs a newer Gantry");
    }
}
