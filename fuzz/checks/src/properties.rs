//! A message's properties.

use gantry_protocol::property::{self, TAGS, edited, properties};
use gantry_protocol::record::{Record, offset_in_id};

use crate::{fixtures, within_memory};

pub fn seeds() -> Vec<Vec<u8>> {
    let pulled = fixtures::bodies("pull-response");
    pulled.iter().flat_map(|body| Record::read_all(body).unwrap()).map(|record| record.properties.to_vec()).collect()
}

pub fn check(encoded: &[u8]) -> bool {
    let expected: Vec<_> = encoded
        .split(|&byte| byte == 2)
        .map(|pair| pair.splitn(2, |&byte| byte == 1))
        .filter_map(|mut parts| parts.next().zip(parts.next()))
        .collect();
    assert!(within_memory(0, || properties(encoded).eq(expected.iter().copied())));

    let tag = expected.iter().find(|(name, _)| *name == TAGS.as_bytes()).map(|(_, value)| *value);
    assert_eq!(property::property(encoded, TAGS), tag);
    if let Some(id) = property::text(encoded, property::UNIQUE_KEY)
        && let Some(offset) = offset_in_id(id)
    {
        assert!(id.to_lowercase().ends_with(&format!("{:016x}", offset.0)));
    }

    let changed = within_memory(encoded.len(), || edited(encoded, &[(TAGS, Some("new")), (property::KEYS, None)]));
    let kept = expected.iter().copied().filter(|(name, _)| !matches!(*name, b"TAGS" | b"KEYS"));
    assert!(properties(&changed).eq(kept.chain([(&b"TAGS"[..], &b"new"[..])])));
    tag.is_some()
}
