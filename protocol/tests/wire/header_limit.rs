use gantry_protocol::record::MAX_PROPERTIES_BYTES;
use gantry_protocol::{Command, FrameError, HeaderLimit, MAX_HEADER_LEN, next_request};

use crate::frames::framed;

/// A recorded request whose topic is made long, in its client's own layout.
fn swollen(client: &str, name: &str) -> (Command, Vec<u8>) {
    let bytes = std::fs::read(format!("{}/tests/fixtures/{client}/{name}.bin", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let request = Command::parse(&bytes.clone().into()).unwrap();
    let mut header = bytes[8..bytes.len() - request.body.len()].to_vec();
    if bytes[4] == 0 {
        let topic = format!(":\"{client}\"");
        let at = header.windows(topic.len()).position(|found| found == topic.as_bytes()).unwrap() + 2;
        header.splice(at..at, r#"\"opaque\":77,"#.repeat(MAX_HEADER_LEN / 10).into_bytes());
    } else {
        header.resize(MAX_HEADER_LEN + 1, 0);
    }
    let frame = framed(bytes[4], &header, &request.body);
    (request, frame)
}

/// What a server does with a stream that arrives in pieces: its answers, and the requests that it reads.
fn serve(stream: &[u8], piece_len: usize) -> Result<Vec<Command>, FrameError> {
    let (mut limit, mut buffer, mut seen) = (HeaderLimit::default(), Vec::new(), Vec::new());
    for piece in stream.chunks(piece_len) {
        buffer.extend_from_slice(piece);
        loop {
            let (len, answer) = limit.skip(&buffer)?;
            buffer.drain(..len);
            seen.push(match answer {
                Some(answer) => answer,
                None => match next_request(&buffer)?.map(<[u8]>::len) {
                    Some(len) => Command::parse(&buffer.drain(..len).collect())?,
                    None => break,
                },
            });
        }
        assert!(buffer.len() < 200, "nothing of a long header is kept");
    }
    assert!(!limit.is_skipping());
    Ok(seen)
}

#[test]
fn every_clients_long_header_is_answered_and_the_next_request_is_read() {
    let next = Command::request(7).with_body("next");
    for client in ["java4-json", "java4-binary", "java5-json", "java5-binary", "go"] {
        for (name, piece_len) in [("send", 101), ("pull", usize::MAX)] {
            let (request, frame) = swollen(client, name);
            assert!(matches!(next_request(&frame[..8]), Err(FrameError::HeaderOverLimit(_))));
            let seen = serve(&[&frame[..], &frame, &next.to_bytes()].concat(), piece_len).unwrap();
            let [first, second, third] = &seen[..] else { panic!("{seen:?}") };
            assert_eq!((first.opaque, first.code, first.is_response()), (request.opaque, 1, true), "{client} {name}");
            assert!(first.remark.as_ref().unwrap().contains("bytes is over the limit of 1048576"));
            assert_eq!((second, third), (first, &next));
        }
    }
}

#[test]
fn a_long_header_that_cannot_be_answered_is_an_error() {
    let no_opaque = framed(0, &vec![b' '; MAX_HEADER_LEN + 1], b"");
    for frame in [no_opaque, swollen("java5-json", "send-oneway").1, swollen("java4-binary", "send-oneway").1] {
        assert!(matches!(serve(&frame, 4096), Err(FrameError::HeaderOverLimit(_))));
    }
}

#[test]
fn the_longest_properties_and_filter_fit_with_every_byte_escaped() {
    let request = Command::request(11).with_field("both", "\u{1}".repeat(MAX_PROPERTIES_BYTES + 64 * 1024));
    for frame in [request.to_bytes(), framed(0, &vec![b' '; MAX_HEADER_LEN], b"")] {
        assert_eq!(next_request(&frame), Ok(Some(&frame[..])));
    }
}
