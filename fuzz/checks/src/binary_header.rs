//! A binary header. Writing down what was read must give the same bytes.

use bytes::BufMut;
use gantry_protocol::Frame;

use crate::{fixtures, frames};

pub fn seeds() -> Vec<Vec<u8>> {
    fixtures::headers(1)
}

pub fn check(header: &[u8]) -> bool {
    let bytes = frames::framed(1, header);
    let Some(frame) = frames::parse(&bytes) else { return false };
    let texts = frame.fields.iter().flat_map(<[_; 2]>::from).chain(frame.remark.as_deref());
    let was_repaired = texts.into_iter().any(|text| text.contains(char::REPLACEMENT_CHARACTER));
    // An unknown language reads as OTHER, and whatever follows the fields is ignored.
    assert!(was_repaired || header.starts_with(&encode(&frame, header[2])), "{frame:?}");
    true
}

fn encode(frame: &Frame<'_>, language: u8) -> Vec<u8> {
    let (mut header, mut fields) = (Vec::new(), Vec::new());
    for (name, value) in frame.fields.iter() {
        fields.put_u16(name.len() as u16);
        fields.put_slice(name.as_bytes());
        fields.put_u32(value.len() as u32);
        fields.put_slice(value.as_bytes());
    }
    header.put_i16(frame.code.try_into().unwrap());
    header.put_u8(language);
    header.put_i16(frame.version.try_into().unwrap());
    header.put_i32(frame.opaque);
    header.put_i32(frame.flags);
    for part in [frame.remark.as_deref().unwrap_or_default().as_bytes(), &fields] {
        header.put_u32(part.len() as u32);
        header.put_slice(part);
    }
    header
}
