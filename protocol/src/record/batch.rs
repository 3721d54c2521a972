//! The body of a batch send.

use bytes::Buf;

use super::RecordError;
use super::reading::{read_sized, read_until_empty, take, take_prefixed};

/// One message in the body of a batch send.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BatchItem<'a> {
    pub flag: i32,
    pub body: &'a [u8],
    pub properties: &'a [u8],
}

impl<'a> BatchItem<'a> {
    pub fn read_all(body: &'a [u8]) -> Result<Vec<Self>, RecordError> {
        read_until_empty(body, |bytes| {
            read_sized(bytes, |rest| {
                take(rest, 8)?; // a magic number and a checksum, which clients leave at 0
                Ok(Self {
                    flag: rest.try_get_i32()?,
                    body: take_prefixed(rest, 4)?,
                    properties: take_prefixed(rest, 2)?,
                })
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn any_bytes_are_a_whole_batch_or_an_error(bytes: Vec<u8>) {
            if let Ok(items) = BatchItem::read_all(&bytes) {
                let size: usize = items.iter().map(|item| 22 + item.body.len() + item.properties.len()).sum();
                prop_assert_eq!(size, bytes.len());
            }
        }
    }
}
