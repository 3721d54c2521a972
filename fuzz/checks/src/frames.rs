//! A connection's bytes: finding frames, reading them, and getting past a header that is over the limit.

use gantry_protocol::pop::{ChangeInvisibleRequest, PopRequest};
use gantry_protocol::{Command, Frame, HeaderLimit, MAX_HEADER_LEN, PullHeader, SendHeader, next_frame, next_request};

use crate::{assert_printable, fixtures, within_memory};

pub fn seeds() -> Vec<Vec<u8>> {
    let frames = fixtures::frames("");
    [frames.chunks(2).map(<[_]>::concat).collect(), frames].concat()
}

pub fn check(mut stream: &[u8]) -> bool {
    loop {
        let bytes = match within_memory(0, || next_request(stream)) {
            Ok(Some(bytes)) => bytes,
            Ok(None) => return stream.is_empty(),
            Err(error) => {
                assert_printable(error);
                return false;
            }
        };
        assert_eq!(next_frame(&bytes[..bytes.len() - 1]), Ok(None), "a frame is complete without its last byte");
        stream = stream.strip_prefix(bytes).unwrap();
        let Some(frame) = parse(bytes) else { return false };
        check_skipping(bytes, None);
        let (opaque, flags) = (frame.opaque, frame.flags);
        check_skipping(&Command::from(frame).to_bytes(), (flags == 0).then_some(opaque));
    }
}

pub(crate) fn framed(header_type: u8, header: &[u8]) -> Vec<u8> {
    [&prefix(header_type, header.len(), 0), header].concat()
}

fn prefix(header_type: u8, header_len: usize, body_len: usize) -> [u8; 8] {
    (((4 + header_len + body_len) as u64) << 32 | u64::from(header_type) << 24 | header_len as u64).to_be_bytes()
}

/// Parses a frame, and checks what holds for either type of header.
pub(crate) fn parse(bytes: &[u8]) -> Option<Frame<'_>> {
    // A field of six bytes takes 48, in a list that doubles.
    let frame = within_memory(32 * bytes.len(), || Frame::parse(bytes)).map_err(assert_printable).ok()?;
    assert!(frame.fields.len() <= 256 && bytes.ends_with(frame.body));

    let written = Command::from(frame.clone()).to_bytes();
    let again = Command::from(Frame::parse(&written).unwrap());
    // The writer cuts a long remark.
    assert!(frame.remark.as_deref().unwrap_or_default().starts_with(again.remark.as_deref().unwrap_or_default()));
    assert_eq!(Command { remark: frame.remark.as_deref().map(Into::into), ..again }, frame.clone().into());

    let last = |names: [&str; 2]| frame.fields.iter().filter(|(name, _)| names.contains(name)).last().unwrap().1;
    if let Ok(send) = SendHeader::parse(frame.code, &frame.fields).map_err(assert_printable) {
        assert_eq!((send.topic, Ok(send.queue_id)), (last(["b", "topic"]), last(["e", "queueId"]).parse()));
    }
    // Whoever checks a right by `get` must see the same names as the handler.
    let _ = PopRequest::parse(&frame.fields).map_err(assert_printable);
    if let Ok(change) = ChangeInvisibleRequest::parse(&frame.fields).map_err(assert_printable) {
        assert_eq!(ChangeInvisibleRequest::parse(&change.to_command().fields), Ok(change));
    }
    if let Ok(pull) = PullHeader::parse(&frame.fields).map_err(assert_printable) {
        assert_eq!(
            [pull.topic, pull.consumer_group].map(Some),
            ["topic", "consumerGroup"].map(|it| frame.fields.get(it))
        );
    }
    Some(frame)
}

/// With too many blanks after its header, exactly the frame is dropped, and none of it is kept.
fn check_skipping(bytes: &[u8], expected_opaque: Option<i32>) {
    static BLANKS: [u8; MAX_HEADER_LEN] = [b' '; MAX_HEADER_LEN];
    let header_len = u32::from_be_bytes([0, bytes[5], bytes[6], bytes[7]]) as usize;
    let (header, body) = bytes[8..].split_at(header_len);
    let (first, second) = header.split_at(header_len / 3);
    let (prefix, last) = (prefix(bytes[4], header_len + BLANKS.len(), body.len()), [b" ", body, b"next"].concat());
    let outcome = within_memory(0, || {
        let mut limit = HeaderLimit::default();
        for piece in [&prefix, first, second, &BLANKS[1..]] {
            assert_eq!(limit.skip(piece), Ok((piece.len(), None)));
        }
        limit.skip(&last).map(|(len, answer)| (len - 1, answer.unwrap().opaque))
    });
    match (outcome, expected_opaque) {
        (outcome, Some(opaque)) => assert_eq!(outcome, Ok((body.len(), opaque))),
        (Ok((len, _)), None) => assert_eq!(len, body.len()),
        (Err(error), None) => assert_printable(error),
    }
}
