//! Message records as a pull returns them.
//!
//! The store keeps messages in this layout, so serving a pull needs no re-encoding.

mod batch;
mod id;
mod reading;

use std::net::{Ipv4Addr, SocketAddrV4};

use bytes::{Buf, BufMut, TryGetError};

pub use self::batch::BatchItem;
pub use self::id::{offset_id, offset_in_id, push_offset_id};
use self::reading::{read_sized, read_until_empty, take_host, take_prefixed};
use crate::property::VALUE_END;
use crate::{LogOffset, QueueOffset};

/// One-byte topic length. Every client reads it.
const MAGIC_V1: u32 = 0xDAA3_20A7;
/// Two-byte topic length. Only Java 5 reads it, so it is used only when the topic needs it.
const MAGIC_V2: u32 = 0xDAA3_20AB;
const MAX_V1_TOPIC_BYTES: usize = i8::MAX as usize;
/// A version 1 record with IPv4 hosts, less its body, topic and properties.
const FIXED_BYTES: usize = 91;
pub const MAX_PROPERTIES_BYTES: usize = i16::MAX as usize;

/// Bits of a message's `sysFlag`.
pub mod sys_flag {
    pub const COMPRESSED: i32 = 0x1;
    pub const TRANSACTION_PREPARED: i32 = 0x4;
    pub const TRANSACTION_COMMIT: i32 = 0x8;
    pub const TRANSACTION_ROLLBACK: i32 = 0xC;
    pub const TRANSACTION_MASK: i32 = 0xC;
    pub const BORN_HOST_V6: i32 = 0x10;
    pub const STORE_HOST_V6: i32 = 0x20;
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum RecordError {
    #[error("it ends in the middle of a field")]
    Truncated,
    #[error("it declares {declared} bytes but holds {actual}")]
    WrongSize { declared: usize, actual: usize },
    #[error("its magic number {0:#010x} is unknown")]
    UnknownMagic(u32),
    #[error("its topic is not UTF-8")]
    TopicNotText,
}

impl From<TryGetError> for RecordError {
    fn from(_: TryGetError) -> Self {
        Self::Truncated
    }
}

/// A message that has no place in the log yet.
#[derive(Clone, Copy, Debug)]
pub struct NewMessage<'a> {
    pub topic: &'a str,
    pub queue_id: u32,
    pub flag: i32,
    pub sys_flag: i32,
    pub born_ms: i64,
    /// Hosts are always IPv4, because the C++ client misreads a record with any other.
    pub born_host: SocketAddrV4,
    pub store_host: SocketAddrV4,
    pub reconsume_times: i32,
    pub body: &'a [u8],
    pub properties: &'a [u8],
    /// Encoded pairs that the broker adds after the producer's.
    pub added_properties: &'a [u8],
}

/// Where and when the store puts a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Placement {
    pub queue_offset: QueueOffset,
    pub log_offset: LogOffset,
    pub stored_ms: i64,
}

impl<'a> NewMessage<'a> {
    /// For queue 0, without flags, hosts or properties.
    pub fn new(topic: &'a str, body: &'a [u8]) -> Self {
        let nowhere = SocketAddrV4::new(Ipv4Addr::UNSPECIFIED, 0);
        Self {
            topic,
            queue_id: 0,
            flag: 0,
            sys_flag: 0,
            born_ms: 0,
            born_host: nowhere,
            store_host: nowhere,
            reconsume_times: 0,
            body,
            properties: &[],
            added_properties: &[],
        }
    }

    /// The caller must keep this within [`MAX_PROPERTIES_BYTES`].
    pub fn properties_len(&self) -> usize {
        self.properties.len() + usize::from(self.needs_separator()) + self.added_properties.len()
    }

    pub fn encoded_len(&self) -> usize {
        FIXED_BYTES + usize::from(self.has_long_topic()) + self.body.len() + self.topic.len() + self.properties_len()
    }

    pub fn encode(&self, placement: Placement, out: &mut Vec<u8>) {
        let size = self.encoded_len();
        out.reserve(size);
        out.put_u32(size as u32);
        out.put_u32(if self.has_long_topic() { MAGIC_V2 } else { MAGIC_V1 });
        out.put_u32(crc32fast::hash(self.body) & 0x7FFF_FFFF);
        out.put_u32(self.queue_id);
        out.put_i32(self.flag);
        out.put_u64(placement.queue_offset.0);
        out.put_u64(placement.log_offset.0);
        out.put_i32(self.sys_flag & !(sys_flag::BORN_HOST_V6 | sys_flag::STORE_HOST_V6));
        out.put_i64(self.born_ms);
        out.put_slice(&host_bytes(self.born_host));
        out.put_i64(placement.stored_ms);
        out.put_slice(&host_bytes(self.store_host));
        out.put_i32(self.reconsume_times);
        out.put_u64(0); // preparedTransactionOffset
        out.put_u32(self.body.len() as u32);
        out.put_slice(self.body);
        if self.has_long_topic() {
            out.put_u16(self.topic.len() as u16);
        } else {
            out.put_u8(self.topic.len() as u8);
        }
        out.put_slice(self.topic.as_bytes());
        out.put_u16(self.properties_len() as u16);
        out.put_slice(self.properties);
        if self.needs_separator() {
            out.put_u8(VALUE_END);
        }
        out.put_slice(self.added_properties);
    }

    fn has_long_topic(&self) -> bool {
        self.topic.len() > MAX_V1_TOPIC_BYTES
    }

    fn needs_separator(&self) -> bool {
        !self.added_properties.is_empty() && self.properties.last().is_some_and(|&last| last != VALUE_END)
    }
}

/// A stored message, borrowed from its bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record<'a> {
    pub topic: &'a str,
    pub queue_id: u32,
    pub placement: Placement,
    pub flag: i32,
    pub sys_flag: i32,
    pub born_ms: i64,
    /// An IPv6 host reads as 0.0.0.0.
    pub born_host: SocketAddrV4,
    pub store_host: SocketAddrV4,
    pub reconsume_times: i32,
    pub body: &'a [u8],
    pub properties: &'a [u8],
}

impl<'a> Record<'a> {
    /// Reads the record at the front of `bytes`, and moves `bytes` past it.
    pub fn read(bytes: &mut &'a [u8]) -> Result<Self, RecordError> {
        read_sized(bytes, |rest| {
            let magic = rest.try_get_u32()?;
            if magic != MAGIC_V1 && magic != MAGIC_V2 {
                return Err(RecordError::UnknownMagic(magic));
            }
            let _body_crc = rest.try_get_u32()?;
            let queue_id = rest.try_get_u32()?;
            let flag = rest.try_get_i32()?;
            let queue_offset = QueueOffset(rest.try_get_u64()?);
            let log_offset = LogOffset(rest.try_get_u64()?);
            let sys_flag = rest.try_get_i32()?;
            let born_ms = rest.try_get_i64()?;
            let born_host = take_host(rest, sys_flag & sys_flag::BORN_HOST_V6 != 0)?;
            let stored_ms = rest.try_get_i64()?;
            let store_host = take_host(rest, sys_flag & sys_flag::STORE_HOST_V6 != 0)?;
            let reconsume_times = rest.try_get_i32()?;
            let _prepared_transaction_offset = rest.try_get_u64()?;
            let body = take_prefixed(rest, 4)?;
            let topic = take_prefixed(rest, if magic == MAGIC_V1 { 1 } else { 2 })?;
            let topic = str::from_utf8(topic).map_err(|_| RecordError::TopicNotText)?;
            let properties = take_prefixed(rest, 2)?;
            let placement = Placement { queue_offset, log_offset, stored_ms };
            Ok(Self {
                topic,
                queue_id,
                placement,
                flag,
                sys_flag,
                born_ms,
                born_host,
                store_host,
                reconsume_times,
                body,
                properties,
            })
        })
    }

    /// The same message, to be stored again.
    pub fn as_new(&self) -> NewMessage<'a> {
        let Self {
            topic,
            queue_id,
            flag,
            sys_flag,
            born_ms,
            born_host,
            store_host,
            reconsume_times,
            body,
            properties,
            ..
        } = *self;
        NewMessage {
            topic,
            queue_id,
            flag,
            sys_flag,
            born_ms,
            born_host,
            store_host,
            reconsume_times,
            body,
            properties,
            added_properties: &[],
        }
    }

    /// Reads a whole pull body.
    pub fn read_all(bytes: &'a [u8]) -> Result<Vec<Self>, RecordError> {
        read_until_empty(bytes, Self::read)
    }
}

/// Makes a record that [`NewMessage::encode`] wrote name another broker as its store.
pub fn set_store_host(record: &mut [u8], host: SocketAddrV4) {
    const POSITION: usize = 64;
    if let Some(field) = record.get_mut(POSITION..POSITION + 8) {
        field.copy_from_slice(&host_bytes(host));
    }
}

/// Counts more retries in a record that [`NewMessage::encode`] wrote.
pub fn add_reconsume_times(record: &mut [u8], more: u32) {
    const POSITION: usize = 72;
    if let Some(field) = record.get_mut(POSITION..).and_then(<[u8]>::first_chunk_mut) {
        *field = i32::from_be_bytes(*field).saturating_add_unsigned(more).to_be_bytes();
    }
}

fn host_bytes(host: SocketAddrV4) -> [u8; 8] {
    (u64::from(host.ip().to_bits()) << 32 | u64::from(host.port())).to_be_bytes()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::property::encode_property;

    const HOST: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::new(10, 0, 0, 1), 10911);
    const PLACEMENT: Placement = Placement { queue_offset: QueueOffset(7), log_offset: LogOffset(300), stored_ms: 9 };

    fn encode(topic: &str, body: &[u8], properties: &[u8], sys_flag: i32) -> Vec<u8> {
        let message = NewMessage {
            topic,
            queue_id: 3,
            flag: 5,
            sys_flag,
            born_ms: 8,
            born_host: HOST,
            store_host: HOST,
            reconsume_times: 2,
            body,
            properties,
            added_properties: &encode_property("CLUSTER", "demo"),
        };
        let mut bytes = Vec::new();
        message.encode(PLACEMENT, &mut bytes);
        assert_eq!(bytes.len(), message.encoded_len());
        bytes
    }

    #[test]
    fn added_properties_follow_the_producers_with_or_without_a_final_separator() {
        for given in [&b"TAGS\x01a"[..], b"TAGS\x01a\x02"] {
            let bytes = encode("t", b"x", given, 0);
            assert_eq!(Record::read_all(&bytes).unwrap()[0].properties, b"TAGS\x01a\x02CLUSTER\x01demo\x02");
        }
    }

    #[test]
    fn only_a_topic_over_127_bytes_gets_the_second_magic_number() {
        assert_eq!(encode(&"t".repeat(127), b"x", b"", 0)[4..8], [0xDA, 0xA3, 0x20, 0xA7]);
        assert_eq!(encode(&"t".repeat(128), b"x", b"", 0)[4..8], [0xDA, 0xA3, 0x20, 0xAB]);
    }

    #[test]
    fn the_store_host_and_the_retries_can_be_changed() {
        let (mut bytes, other) = (encode("t", b"x", b"", 0), SocketAddrV4::new([10, 0, 0, 2].into(), 7));
        set_store_host(&mut bytes, other);
        add_reconsume_times(&mut bytes, 3);
        let record = Record::read_all(&bytes).unwrap()[0];
        assert_eq!(record.reconsume_times, 5);
        assert_eq!((record.born_host, record.store_host, record.placement), (HOST, other, PLACEMENT));
    }

    proptest! {
        #[test]
        fn a_record_reads_back(topic in "[a-z%]{1,255}", body: Vec<u8>, sys_flag: i32) {
            let bytes = encode(&topic, &body, b"", sys_flag);
            let record = Record::read_all(&bytes).unwrap()[0];
            prop_assert_eq!((record.topic, record.body, record.placement), (&topic[..], &body[..], PLACEMENT));
            prop_assert_eq!(record.sys_flag, sys_flag & !0x30);
        }

        #[test]
        fn a_record_cut_short_is_refused(body: Vec<u8>, cut: prop::sample::Index) {
            let bytes = encode("t", &body, b"", 0);
            prop_assert_eq!(Record::read(&mut &bytes[..cut.index(bytes.len())]), Err(RecordError::Truncated));
        }
    }
}
