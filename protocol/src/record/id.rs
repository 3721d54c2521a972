//! Offset ids, by which clients name stored messages.

use std::net::SocketAddrV4;

use super::host_bytes;
use crate::LogOffset;

/// The log offset in an id that [`push_offset_id`] made, or that Apache made for an IPv6 host.
pub fn offset_in_id(id: &str) -> Option<LogOffset> {
    let valid = matches!(id.len(), 32 | 56) && id.bytes().all(|digit| digit.is_ascii_hexdigit());
    u64::from_str_radix(valid.then(|| &id[id.len() - 16..])?, 16).ok().map(LogOffset)
}

pub fn offset_id(store_host: SocketAddrV4, offset: LogOffset) -> String {
    let mut id = String::with_capacity(32);
    push_offset_id(&mut id, store_host, offset);
    id
}

/// Appends the id by which clients name a stored message: its broker and log offset, in hex.
pub fn push_offset_id(out: &mut String, store_host: SocketAddrV4, offset: LogOffset) {
    const DIGITS: &[u8; 16] = b"0123456789ABCDEF";
    let id = u128::from(u64::from_be_bytes(host_bytes(store_host))) << 64 | u128::from(offset.0);
    let digits = id.to_be_bytes().map(|byte| [DIGITS[usize::from(byte >> 4)], DIGITS[usize::from(byte & 0xF)]]);
    out.push_str(str::from_utf8(digits.as_flattened()).unwrap_or_default());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_offset_id_is_host_port_and_offset() {
        let id = offset_id(SocketAddrV4::new([10, 0, 0, 1].into(), 10911), LogOffset(0x1234));
        assert_eq!(id, "0A00000100002A9F0000000000001234");
        assert_eq!([&id, &id[1..], &"é".repeat(16)].map(offset_in_id), [Some(LogOffset(0x1234)), None, None]);
    }
}
