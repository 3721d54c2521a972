//! The body of a batch send, and stored records as a pull or a draining master brings them.

use gantry_protocol::record::{self, BatchItem, Record, sys_flag};

use crate::{assert_printable, fixtures, within_memory};

pub fn seeds() -> Vec<Vec<u8>> {
    [fixtures::bodies("send-batch"), fixtures::bodies("pull-response")].concat()
}

pub fn check(body: &[u8]) -> bool {
    check_batch(body) | check_records(body)
}

fn check_batch(body: &[u8]) -> bool {
    let Ok(items) = within_memory(8 * body.len(), || BatchItem::read_all(body)).map_err(assert_printable) else {
        return false;
    };
    let mut rest = body;
    for BatchItem { flag, body, properties } in items {
        let (body_len, properties_len) = ((body.len() as u32).to_be_bytes(), (properties.len() as u16).to_be_bytes());
        let fields = [&flag.to_be_bytes(), &body_len, body, &properties_len, properties].concat();
        assert_eq!(rest[..4], (12 + fields.len() as u32).to_be_bytes());
        rest = rest[12..].strip_prefix(&fields[..]).unwrap();
    }
    assert!(rest.is_empty());
    true
}

fn check_records(body: &[u8]) -> bool {
    let Ok(records) = within_memory(8 * body.len(), || Record::read_all(body)).map_err(assert_printable) else {
        return false;
    };
    for read in records {
        let mut written = Vec::new();
        read.as_new().encode(read.placement, &mut written);
        assert_eq!(written.len(), read.as_new().encoded_len());
        let sys_flag = read.sys_flag & !(sys_flag::BORN_HOST_V6 | sys_flag::STORE_HOST_V6);
        assert_eq!(Record::read_all(&written).unwrap(), [Record { sys_flag, ..read }]);
        let offset = read.placement.log_offset;
        assert_eq!(record::offset_in_id(&record::offset_id(read.store_host, offset)), Some(offset));
    }
    true
}
