//! The nameservers' key-value config, as a table whose copies can be merged in any order.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// What a write may fill the table to, in bytes.
const MAX_WRITTEN_SIZE: usize = 1024 * 1024;
/// Higher, because two copies can each be filled before they meet. Even with every byte escaped it fits in a frame.
const MAX_MERGED_SIZE: usize = 2 * MAX_WRITTEN_SIZE;
const ENTRY_OVERHEAD: usize = 48;
const MAX_NAME_LEN: usize = 255;
/// A copy that has missed more deletions than this can bring the oldest of those keys back.
const MAX_TOMBSTONES: usize = 1000;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum KvError {
    #[error("a KV namespace or key has {0} bytes; the limit is {MAX_NAME_LEN}")]
    NameTooLong(usize),
    #[error("the KV config would grow to {size} bytes, over its limit of {limit}; delete some keys")]
    Full { size: usize, limit: usize },
}

/// Values by namespace and key. The last writer of a key wins, and a deletion is a write.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct KvConfig(BTreeMap<String, BTreeMap<String, Entry>>);

/// Ordered by version and then by value, so that every copy breaks a tie the same way.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Entry {
    version: u64,
    /// `None` is a tombstone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    value: Option<String>,
}

impl KvConfig {
    /// Values from Apache's file, by namespace and key. Any write is newer than they are.
    pub fn unversioned(values: BTreeMap<String, BTreeMap<String, String>>) -> Result<Self, KvError> {
        let entry = |(key, value)| (key, Entry { version: 0, value: Some(value) });
        let namespaces = values.into_iter().filter(|(_, keys)| !keys.is_empty());
        let table = Self(namespaces.map(|(name, keys)| (name, keys.into_iter().map(entry).collect())).collect());
        table.check_size(MAX_MERGED_SIZE).map(|()| table)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, namespace: &str, key: &str) -> Option<&str> {
        self.entry(namespace, key)?.value.as_deref()
    }

    pub fn namespaces(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// The keys and values of one namespace.
    pub fn list(&self, namespace: &str) -> impl Iterator<Item = (&str, &str)> {
        let entries = self.0.get(namespace).into_iter().flatten();
        entries.filter_map(|(key, entry)| Some((key.as_str(), entry.value.as_deref()?)))
    }

    /// Sets a key, or deletes it with `None`. Returns a table of that write alone, to look for in other copies.
    pub fn write(&mut self, namespace: &str, key: &str, value: Option<&str>, now_millis: u64) -> Result<Self, KvError> {
        let len = namespace.len().max(key.len());
        if len > MAX_NAME_LEN {
            return Err(KvError::NameTooLong(len));
        }
        // Above all that was seen, so that a slow clock cannot lose a write, nor make its tombstone the oldest.
        let newest = self.entries().map(|(_, _, entry)| entry.version).max().unwrap_or(0);
        let entry = Entry { version: now_millis.max(newest.saturating_add(1)), value: value.map(str::to_owned) };
        let write = Self([(namespace.to_owned(), [(key.to_owned(), entry)].into())].into());
        let merged = self.union(&write);
        if value.is_some() {
            merged.check_size(MAX_WRITTEN_SIZE)?;
        }
        *self = merged;
        Ok(write)
    }

    /// Takes every newer entry of `other`, and says whether that changed anything. An error changes nothing.
    pub fn merge(&mut self, other: &Self) -> Result<bool, KvError> {
        if self.covers(other) {
            return Ok(false);
        }
        let merged = self.union(other);
        merged.check_size(MAX_MERGED_SIZE)?;
        let changed = merged != *self;
        *self = merged;
        Ok(changed)
    }

    /// Whether this holds every write of `other`, or a later one of the same key.
    pub fn covers(&self, other: &Self) -> bool {
        other.entries().all(|(namespace, key, theirs)| self.entry(namespace, key) >= Some(theirs))
    }

    fn entry(&self, namespace: &str, key: &str) -> Option<&Entry> {
        self.0.get(namespace)?.get(key)
    }

    fn entries(&self) -> impl Iterator<Item = (&str, &str, &Entry)> {
        self.0.iter().flat_map(|(namespace, keys)| keys.iter().map(|(key, entry)| (&**namespace, &**key, entry)))
    }

    fn union(&self, other: &Self) -> Self {
        let kept = self.entries().filter(|(namespace, key, ours)| other.entry(namespace, key) <= Some(ours));
        let taken = other.entries().filter(|(namespace, key, theirs)| self.entry(namespace, key) < Some(theirs));
        let (values, mut tombstones): (Vec<_>, Vec<_>) =
            kept.chain(taken).partition(|(.., entry)| entry.value.is_some());
        tombstones.sort_by_key(|&(namespace, key, entry)| (entry.version, namespace, key));
        let mut union = Self::default();
        for (namespace, key, entry) in tombstones.into_iter().rev().take(MAX_TOMBSTONES).chain(values) {
            union.0.entry(namespace.to_owned()).or_default().insert(key.to_owned(), entry.clone());
        }
        union
    }

    /// Tombstones are bounded by their number instead, so that deleting always makes room.
    fn check_size(&self, limit: usize) -> Result<(), KvError> {
        let sizes = self.entries().filter_map(|(namespace, key, entry)| {
            Some(ENTRY_OVERHEAD + namespace.len() + key.len() + entry.value.as_ref()?.len())
        });
        match sizes.sum() {
            size if size > limit => Err(KvError::Full { size, limit }),
            _ => Ok(()),
        }
    }
}
