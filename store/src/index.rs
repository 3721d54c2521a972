//! The files of the key index. Each covers one stretch of the log, is written once, and can be made again from it.
//!
//! A file is named `v1-<volume>-<from>-<to>-<earliest store time>-<latest store time>`. Big-endian, it holds 1024
//! buckets (u32 first row, u32 rows, u32 CRC-32 of the bucket's number and rows) and then the rows (u32 hash of topic
//! and key, u32 distance of the message from `from`), sorted.

use std::ops::{Range, RangeInclusive};

use bytes::{Buf, BufMut};
use gantry_protocol::{LogOffset, VolumeId};

use crate::disk::Dir;
use crate::{KeyKind, Result};

const BUCKET_BITS: u32 = 10;
const BUCKET_BYTES: u64 = 12;
const TABLE_BYTES: u64 = BUCKET_BYTES << BUCKET_BITS;
const ROW_BYTES: u64 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct KeyHash(u32);

impl KeyHash {
    pub fn of(topic: &str, kind: KeyKind, key: &[u8]) -> Self {
        let mut hasher = crc32fast::Hasher::new();
        [topic.as_bytes(), if kind == KeyKind::Key { b"#" } else { b"@" }, key]
            .into_iter()
            .for_each(|part| hasher.update(part));
        Self(hasher.finalize())
    }

    fn bucket(self) -> u32 {
        self.0 >> (32 - BUCKET_BITS)
    }
}

/// What one file covers.
#[derive(Clone, Debug)]
pub(crate) struct Part {
    /// A log offset means something else once the store has been wiped.
    pub volume: VolumeId,
    pub log: Range<LogOffset>,
    pub stored_ms: RangeInclusive<i64>,
}

impl Part {
    fn name(&self) -> String {
        let (earliest, latest) = (*self.stored_ms.start() as u64, *self.stored_ms.end() as u64);
        format!("v1-{}-{:020}-{:020}-{earliest}-{latest}", self.volume.0, self.log.start.0, self.log.end.0)
    }

    fn parse(name: &str) -> Option<Self> {
        let numbers = name.strip_prefix("v1-")?.split('-').map(|number| number.parse().ok());
        let [volume, from, to, earliest, latest]: [u64; 5] = numbers.collect::<Option<Vec<_>>>()?.try_into().ok()?;
        let (log, stored_ms) = (LogOffset(from)..LogOffset(to), earliest as i64..=latest as i64);
        Some(Self { volume: VolumeId(volume), log, stored_ms })
    }
}

pub(crate) struct KeyIndex {
    dir: Dir,
}

impl KeyIndex {
    pub fn new(dir: Dir) -> Self {
        Self { dir }
    }

    /// The parts of this volume that reach past `start`, oldest first.
    pub fn parts(&self, volume: VolumeId, start: LogOffset) -> Result<Vec<Part>> {
        // The directory holds nothing that cannot be rebuilt, so someone may have removed it.
        self.dir.ensure_exists()?;
        let mut parts: Vec<_> = self.dir.list()?.iter().filter_map(|name| Part::parse(name)).collect();
        parts.retain(|part| part.volume == volume && part.log.end > start);
        parts.sort_by_key(|part| part.log.start);
        Ok(parts)
    }

    /// Deletes the other parts, and unfinished ones.
    pub fn keep_only(&self, parts: &[Part]) -> Result<()> {
        let kept: std::collections::HashSet<_> = parts.iter().map(Part::name).collect();
        let useless = |name: &&String| name.starts_with("v1-") && !kept.contains(*name);
        self.dir.list()?.iter().filter(useless).try_for_each(|name| self.dir.remove(name))
    }

    pub fn write(&self, part: &Part, mut rows: Vec<(KeyHash, u32)>) -> Result<()> {
        rows.sort_unstable();
        let mut bytes = Vec::with_capacity(TABLE_BYTES as usize + rows.len() * ROW_BYTES as usize);
        bytes.resize(TABLE_BYTES as usize, 0);
        let mut first = 0;
        for bucket in 0..1 << BUCKET_BITS {
            let (start, count) = (bytes.len(), rows[first..].partition_point(|(hash, _)| hash.bucket() == bucket));
            for &(hash, distance) in &rows[first..first + count] {
                bytes.put_u32(hash.0);
                bytes.put_u32(distance);
            }
            let words = [first as u32, count as u32, checksum(bucket, &bytes[start..])];
            (&mut bytes[bucket as usize * BUCKET_BYTES as usize..])
                .put_slice(words.map(u32::to_be_bytes).as_flattened());
            first += count;
        }
        self.dir.replace(&part.name(), &bytes)
    }

    /// Where messages with this hash lie, oldest first. A file that is damaged is deleted, and gives `None`.
    pub fn find(&self, part: &Part, hash: KeyHash) -> Result<Option<Vec<LogOffset>>> {
        let Some(rows) = self.bucket(part, hash.bucket()) else {
            tracing::warn!(file = ?self.dir.path_of(&part.name()), "a key index file is damaged and will be rebuilt");
            return self.dir.remove(&part.name()).map(|()| None);
        };
        let matching = rows.chunks_exact(ROW_BYTES as usize).filter(|row| row[..4] == hash.0.to_be_bytes());
        Ok(Some(matching.map(|row| part.log.start + u64::from((&row[4..]).get_u32())).collect()))
    }

    fn bucket(&self, part: &Part, bucket: u32) -> Option<Vec<u8>> {
        let file = self.dir.open(&part.name()).ok()??;
        let mut entry = [0; BUCKET_BYTES as usize];
        file.read_at(u64::from(bucket) * BUCKET_BYTES, &mut entry).ok()?;
        let mut entry = &entry[..];
        let (first, count, sum) = (u64::from(entry.get_u32()), u64::from(entry.get_u32()), entry.get_u32());
        let mut rows = vec![0; (count * ROW_BYTES).min(file.len().ok()?) as usize];
        file.read_at(TABLE_BYTES + first * ROW_BYTES, &mut rows).ok()?;
        (checksum(bucket, &rows) == sum).then_some(rows)
    }
}

/// Never 0 for an empty bucket, so that a zeroed file does not pass.
fn checksum(bucket: u32, rows: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new_with_initial(bucket + 1);
    hasher.update(rows);
    hasher.finalize()
}
