//! These inputs are written by hand from the C++ client's source. None was captured from a running client.

use gantry_protocol::body::{ConsumeFromWhere, ConsumeType, Heartbeat, MessageModel};
use gantry_protocol::{Frame, Language, SendHeader, fastjson};

use crate::frames::framed;

#[test]
fn a_send_may_have_bare_numbers_digits_for_booleans_and_a_final_newline() {
    let header = concat!(
        r#"{"code":310,"extFields":{"AccessKey":"","OnsChannel":"","Signature":"","a":"group","b":"topic","c":"TBW102","#,
        r#""d":4,"e":3,"f":0,"g":"1700000000000","h":-1,"i":"TAGS\u0001a\u0002","j":"0","k":"0","m":"1"},"#,
        r#""flag":0,"language":"CPP","opaque":5,"remark":"","version":333}"#,
        "\n",
    );
    let bytes = framed(0, header.as_bytes(), b"body");
    let frame = Frame::parse(&bytes).unwrap();
    assert_eq!((frame.language, frame.version, frame.remark.as_deref()), (Language::CPP, 333, None));
    let send = SendHeader::parse(frame.code, &frame.fields).unwrap();
    assert_eq!((send.default_topic_queue_nums, send.queue_id, send.flag), (4, 3, -1));
    assert_eq!((send.properties, send.unit_mode, send.batch), ("TAGS\u{1}a\u{2}", false, true));
}

#[test]
fn text_that_is_not_utf8_is_replaced_and_the_request_is_kept() {
    let bytes = framed(0, b"{\"code\":310,\"extFields\":{\"i\":\"KEYS\\u0001\xb6\xa9\"}}", b"\xb6\xa9");
    let frame = Frame::parse(&bytes).unwrap();
    assert_eq!((frame.fields.get("i"), frame.body), (Some("KEYS\u{1}\u{fffd}\u{fffd}"), &b"\xb6\xa9"[..]));
}

#[test]
fn a_heartbeat_may_have_ordinals_a_quoted_version_and_no_empty_sets() {
    let body = br#"{"clientID":"id","consumerDataSet":[{"consumeFromWhere":4,"consumeType":0,"groupName":"g",
        "messageModel":0,"subscriptionDataSet":[{"subString":"*","subVersion":"1700000000000","topic":"t"}]}]}"#;
    let heartbeat: Heartbeat = fastjson::from_slice(body).unwrap();
    let consumer = &heartbeat.consumer_data_set[0];
    assert_eq!(
        (consumer.consume_from_where, consumer.consume_type, consumer.message_model),
        (ConsumeFromWhere::FirstOffset, ConsumeType::Actively, MessageModel::Broadcasting),
    );
    let subscription = &consumer.subscription_data_set[0];
    assert_eq!((subscription.sub_version, &*subscription.expression_type), (1_700_000_000_000, "TAG"));
}
