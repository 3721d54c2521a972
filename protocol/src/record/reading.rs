//! Takes the parts of a record from the front of its bytes.

use std::net::SocketAddrV4;

use bytes::Buf;

use super::RecordError;

pub(super) fn take<'a>(bytes: &mut &'a [u8], len: usize) -> Result<&'a [u8], RecordError> {
    bytes.split_off(..len).ok_or(RecordError::Truncated)
}

pub(super) fn take_host(bytes: &mut &[u8], is_v6: bool) -> Result<SocketAddrV4, RecordError> {
    let ip = if is_v6 { take(bytes, 16).map(|_| 0)? } else { bytes.try_get_u32()? };
    Ok(SocketAddrV4::new(ip.into(), bytes.try_get_u32()? as u16))
}

#[inline(always)]
pub(super) fn take_prefixed<'a>(bytes: &mut &'a [u8], prefix_len: usize) -> Result<&'a [u8], RecordError> {
    let len = bytes.try_get_uint(prefix_len)?;
    take(bytes, len as usize)
}

/// Reads something that begins with its own total size, and checks that size.
pub(super) fn read_sized<'a, T>(
    bytes: &mut &'a [u8],
    read: impl FnOnce(&mut &'a [u8]) -> Result<T, RecordError>,
) -> Result<T, RecordError> {
    let before = bytes.len();
    let declared = bytes.try_get_u32()? as usize;
    let value = read(bytes)?;
    let actual = before - bytes.len();
    if declared == actual { Ok(value) } else { Err(RecordError::WrongSize { declared, actual }) }
}

pub(super) fn read_until_empty<'a, T>(
    mut bytes: &'a [u8],
    read: impl Fn(&mut &'a [u8]) -> Result<T, RecordError>,
) -> Result<Vec<T>, RecordError> {
    let mut all = Vec::new();
    while !bytes.is_empty() {
        all.push(read(&mut bytes)?);
    }
    Ok(all)
}
