use std::borrow::Cow;

use gantry_protocol::name::{validate_group, validate_topic};
use gantry_protocol::{Command, Frame, FrameError, FrameWriter, MAX_FRAME_LEN, PullHeader, SendHeader, next_frame};
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use serde_json::json;

pub fn framed(header_type: u8, header: &[u8], body: &[u8]) -> Vec<u8> {
    let len = (4 + header.len() + body.len()) as u32;
    let header_len = u32::from(header_type) << 24 | header.len() as u32;
    [&len.to_be_bytes(), &header_len.to_be_bytes(), header, body].concat()
}

fn text() -> impl Strategy<Value = String> {
    vec(any::<char>(), 0..12).prop_map(String::from_iter)
}

/// Near enough to a header to get past the first byte.
fn almost_json() -> impl Strategy<Value = Vec<u8>> {
    let pieces: &[&[u8]] = &[
        b"{",
        b"}",
        b"[",
        b"]",
        b"\"",
        b":",
        b",",
        b"\\",
        b"\\u",
        b"d83d",
        b"\\ude00",
        b"0",
        b"-",
        b"null",
        b" ",
        b"\xff",
        "é".as_bytes(),
        b"\"code\":",
        b"\"extFields\":{",
        b"\"remark\":\"",
        b"\"a\":\"",
    ];
    vec(prop::sample::select(pieces.to_vec()), 0..16).prop_map(|pieces| [b"{".to_vec(), pieces.concat()].concat())
}

proptest! {
    #[test]
    fn no_bytes_cause_a_panic(header in prop_oneof![almost_json(), vec(0..3_u8, 0..48), vec(any::<u8>(), 0..48)]) {
        for bytes in [framed(0, &header, b"body"), framed(1, &header, b"body"), header] {
            match Frame::parse(&bytes) {
                Ok(frame) => prop_assert!(bytes.ends_with(frame.body)),
                Err(error) => prop_assert!(!error.to_string().is_empty()),
            }
        }
    }

    #[test]
    fn what_is_written_reads_back_here_and_in_serde_json(
        (code, opaque) in any::<(i32, i32)>(),
        remark in text(),
        fields in btree_map(text(), text(), 0..24),
        body in vec(any::<u8>(), 0..32),
    ) {
        let mut out = b"earlier".to_vec();
        let writer = FrameWriter::response(&mut out, code, opaque).remark(&remark);
        fields.iter().fold(writer, |writer, (name, value)| writer.field(name, value)).finish(&body);
        let bytes = out.strip_prefix(b"earlier").unwrap();

        let frame = Frame::parse(bytes).unwrap();
        prop_assert!(frame.is_response() && !frame.is_oneway());
        prop_assert_eq!((frame.code, frame.opaque, frame.body), (code, opaque, &body[..]));
        prop_assert_eq!(frame.remark.as_deref().unwrap_or_default(), &remark);
        prop_assert!(frame.fields.iter().eq(fields.iter().map(|(name, value)| (&**name, &**value))));
        let header: serde_json::Value = serde_json::from_slice(&bytes[8..bytes.len() - body.len()]).unwrap();
        prop_assert_eq!(&header["extFields"], &json!(fields));
        prop_assert_eq!(Command::from(frame).to_bytes(), bytes);
    }

    #[test]
    fn any_layout_from_serde_json_is_read(fields in btree_map(text(), text(), 0..8), ignored in text()) {
        let header = json!({"code": 10, "extFields": fields, "later": [{"a": [ignored, 1.5e3, null]}, {}], "remark": null});
        let bytes = framed(0, &serde_json::to_vec_pretty(&header).unwrap(), b"");
        let frame = Frame::parse(&bytes).unwrap();
        prop_assert!(frame.fields.iter().eq(fields.iter().map(|(name, value)| (&**name, &**value))));
    }

    #[test]
    fn text_written_as_utf16_escapes_is_restored(remark in text()) {
        let escaped: String = remark.encode_utf16().map(|unit| format!("\\u{unit:04X}")).collect();
        let bytes = framed(0, format!(r#"{{"remark":"{escaped}"}}"#).as_bytes(), b"");
        prop_assert_eq!(Frame::parse(&bytes).unwrap().remark.unwrap_or_default(), remark);
    }
}

#[test]
fn a_frame_is_incomplete_until_its_last_byte() {
    let frame = Command::request(1).with_body("body").to_bytes();
    let stream = frame.repeat(2);
    for len in 0..stream.len() {
        assert_eq!(next_frame(&stream[..len]), Ok((len >= frame.len()).then_some(&frame[..])));
    }
}

#[test]
fn a_head_and_a_separate_body_make_the_same_frame() {
    let (mut whole, mut head) = (Vec::new(), Vec::new());
    FrameWriter::response(&mut whole, 0, 1).field("id", "\"7\"").finish(b"body");
    FrameWriter::response(&mut head, 0, 1).field("id", format_args!("{:?}", "7")).finish_head(4);
    assert_eq!([&head[..], b"body"].concat(), whole);
}

#[test]
fn other_protocols_are_refused_by_their_first_four_bytes() {
    assert!(matches!(next_frame(b"GET "), Err(FrameError::TooLong(_))));
    assert_eq!(next_frame(&[0x16, 3, 1, 2]), Err(FrameError::Tls));
    assert_eq!(next_frame(&[0; 4]), Err(FrameError::TooShort(4)));
    assert_eq!(next_frame(&(MAX_FRAME_LEN as u32 - 4).to_be_bytes()), Ok(None));
    assert!(next_frame(&(MAX_FRAME_LEN as u32 - 3).to_be_bytes()).is_err());
}

#[test]
fn a_malformed_header_says_what_is_wrong() {
    let error = |header_type, header: &[u8]| Frame::parse(&framed(header_type, header, b"")).unwrap_err().to_string();
    assert_eq!(error(0, br#"{"code":10"#), "malformed header at byte 10: expected a comma or a closing brace");
    assert_eq!(error(1, &[0, 10, 0]), "malformed header at byte 3: expected a version");
    assert_eq!(error(2, b"{}"), "header type 2 is neither JSON (0) nor ROCKETMQ (1)");
    let crowded = format!(r#"{{"extFields":{{{}"a":"b"}}}}"#, r#""a":"b","#.repeat(300));
    assert!(error(0, crowded.as_bytes()).ends_with("at most 256 fields"));
}

#[test]
fn only_escaped_text_is_copied_and_half_a_surrogate_pair_is_replaced() {
    let plain = framed(0, r#"{"remark":"订单"}"#.as_bytes(), b"");
    assert!(matches!(Frame::parse(&plain).unwrap().remark, Some(Cow::Borrowed("订单"))));
    let halved = framed(0, br#"{"remark":"\ud83d\u0041\/"}"#, b"");
    assert_eq!(Frame::parse(&halved).unwrap().remark.unwrap(), "\u{fffd}A/");
}

#[test]
fn a_bad_field_is_named_by_its_long_name() {
    let send = Command::request(310).with_field("b", "t");
    assert_eq!(SendHeader::parse(310, &send.fields).unwrap_err().to_string(), "the header field queueId is missing");
    let pull = Command::request(11).with_field("sysFlag", "two\n");
    let error = PullHeader::parse(&pull.fields).unwrap_err().to_string();
    assert_eq!(error, r#"the header field sysFlag must be a 32-bit integer, not "two\n""#);
}

#[test]
fn a_bad_name_is_told_what_to_change() {
    assert_eq!(validate_topic("%RETRY%a|b-c_9"), Ok(()));
    assert_eq!((validate_topic(&"t".repeat(127)), validate_group(&"g".repeat(255))), (Ok(()), Ok(())));
    let error = |name: &str| validate_topic(name).unwrap_err().to_string();
    assert_eq!(error(""), "the topic name is empty");
    assert_eq!(error(&"t".repeat(128)), "the topic name is 128 bytes long; the limit is 127");
    assert!(error("../x").starts_with(r#"the topic name "../x" contains '.'"#));
}
