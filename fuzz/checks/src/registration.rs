//! The body of a broker's registration. After an odd first byte, the rest is put in a sound zlib stream.

use std::io::Write;

use flate2::Compression;
use flate2::write::ZlibEncoder;
use gantry_protocol::body::{BrokerIdentity, Registration};

use crate::{fixtures, split_choice, with_choice, within_memory};

const INFLATER_BYTES: usize = 64 << 10;

pub fn seeds() -> Vec<Vec<u8>> {
    let item = |text: &str| [&(text.len() as u32).to_be_bytes(), text.as_bytes()].concat();
    let topics = [item("t 8 4 6 SINGLE_TAG {}"), item("u 1 1 7 MULTI_TAG")].concat();
    let plain = [item(r#"{"counter":3}"#), vec![0, 0, 0, 2], topics, item("[]")].concat();
    // Far more than a parser may hold, from a few hundred bytes.
    let padded = [&plain[..], &[0; 1 << 18]].concat();
    let bodies = [fixtures::bodies("register-broker.bin").remove(0), deflated(&plain), deflated(&padded)];
    bodies.map(|body| with_choice(0, body)).into_iter().chain([with_choice(1, plain)]).collect()
}

pub fn check(input: &[u8]) -> bool {
    let (choice, rest) = split_choice(input);
    let body = if choice % 2 == 1 { stored(&rest[..rest.len().min(u16::MAX.into())]) } else { rest.to_vec() };
    let broker = BrokerIdentity { cluster: "c".into(), broker_name: "b".into(), broker_id: 0, address: "h:1".into() };
    let fields = broker.request(0).fields;
    let limit = INFLATER_BYTES + 256 * body.len();
    let Ok(registration) = within_memory(limit, || Registration::parse(&fields, &body)) else { return false };
    let request = registration.to_request();
    assert_eq!(Registration::parse(&request.fields, &request.body).unwrap(), registration);
    true
}

fn deflated(plain: &[u8]) -> Vec<u8> {
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(plain).unwrap();
    encoder.finish().unwrap()
}

/// One block without compression. Setting up a real encoder would take most of each run.
fn stored(plain: &[u8]) -> Vec<u8> {
    let len = plain.len() as u16;
    let (low, high) = plain.iter().fold((1, 0), |(low, high), &byte| {
        let low = (low + u32::from(byte)) % 65_521;
        (low, (high + low) % 65_521)
    });
    [&[0x78, 0x01, 0x01][..], &len.to_le_bytes(), &(!len).to_le_bytes(), plain, &(high << 16 | low).to_be_bytes()]
        .concat()
}
