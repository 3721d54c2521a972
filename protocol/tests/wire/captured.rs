//! Frames that official clients and Apache's servers really sent. `fixtures/README.md` says what each holds.

use std::io::Read;
use std::net::SocketAddrV4;

use gantry_protocol::body::{
    ConsumeFromWhere, ConsumeType, Heartbeat, LockRequest, LockResponse, MessageModel, MessageQueue, Registration,
    RegistrationError, Route,
};
use gantry_protocol::code::request;
use gantry_protocol::record::{self, BatchItem, NewMessage, Record, sys_flag};
use gantry_protocol::{Command, Frame, Language, Perm, PullHeader, SendHeader, VERSION, fastjson};

const CLIENTS: [&str; 5] = ["java4-json", "java4-binary", "java5-json", "java5-binary", "go"];

fn bytes(folder: &str, name: &str) -> Vec<u8> {
    std::fs::read(format!("{}/tests/fixtures/{folder}/{name}.bin", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn captured(folder: &str, name: &str) -> Command {
    Command::parse(&bytes(folder, name).into()).unwrap_or_else(|error| panic!("{folder}/{name}: {error}"))
}

fn property<'a>(properties: &'a [u8], name: &str) -> &'a str {
    str::from_utf8(gantry_protocol::property::property(properties, name).unwrap()).unwrap()
}

#[test]
fn a_send_is_read_from_every_client_in_both_header_types() {
    for client in CLIENTS {
        assert_eq!(bytes(client, "send")[4], u8::from(client.ends_with("binary")), "{client}");
        let send = captured(client, "send");
        let expected = match &client[..2] {
            "go" => (request::SEND_MESSAGE, Language::GO, 317),
            _ if client.starts_with("java4") => (request::SEND_MESSAGE_V2, Language::JAVA, 409),
            _ => (request::SEND_MESSAGE_V2, Language::JAVA, VERSION),
        };
        assert_eq!((send.code, send.language, send.version), expected);
        let header = SendHeader::parse(send.code, &send.fields).unwrap();
        assert_eq!((header.producer_group, header.topic, header.default_topic), ("producers", client, "TBW102"));
        assert_eq!((header.queue_id, header.flag, header.sys_flag, header.batch), (0, 7, 0, false));
        let properties = ["TAGS", "KEYS", "note"].map(|name| property(header.properties.as_bytes(), name));
        assert_eq!((properties, &send.body[..]), (["TagA", "k1 k2", "订单 \"1\""], &b"hello"[..]));
    }
}

#[test]
fn a_batch_is_split_into_its_messages() {
    for client in CLIENTS {
        let send = captured(client, "send-batch");
        assert!(SendHeader::parse(send.code, &send.fields).unwrap().batch);
        let items = BatchItem::read_all(&send.body).unwrap();
        let items: Vec<_> = items.iter().map(|item| (item.body, property(item.properties, "TAGS"))).collect();
        assert_eq!(items, [(&b"one"[..], "TagA"), (b"two", "TagB")], "{client}");
    }
}

#[test]
fn a_compressed_body_is_flagged_and_left_as_it_is() {
    for client in CLIENTS {
        let send = captured(client, "send-compressed");
        assert_ne!(SendHeader::parse(send.code, &send.fields).unwrap().sys_flag & sys_flag::COMPRESSED, 0);
        let mut text = String::new();
        flate2::read::ZlibDecoder::new(&send.body[..]).read_to_string(&mut text).unwrap();
        assert_eq!(text, "z".repeat(5000));
    }
}

#[test]
fn only_java_marks_a_one_way_request() {
    for client in CLIENTS {
        assert_eq!(captured(client, "send-oneway").is_oneway(), client != "go", "{client}");
        assert!(!captured(client, "send").is_oneway());
    }
}

#[test]
fn a_heartbeat_gives_the_group_and_its_subscription() {
    for client in CLIENTS {
        let heartbeat: Heartbeat = fastjson::from_slice(&captured(client, "heartbeat").body).unwrap();
        let [consumer] = &heartbeat.consumer_data_set[..] else { panic!("{heartbeat:?}") };
        assert_eq!(
            (consumer.consume_type, consumer.message_model, consumer.consume_from_where),
            (ConsumeType::Passively, MessageModel::Clustering, ConsumeFromWhere::FirstOffset),
        );
        let subscription = consumer.subscription_data_set.iter().find(|data| data.topic == client).unwrap();
        assert!(subscription.is_by_tag() && subscription.sub_version > 0);
        assert_eq!(Vec::from_iter(&subscription.tags_set), ["TagA", "TagB"]);
        assert_eq!(subscription.code_set, [2_598_919, 2_598_920].into());

        let lock: LockRequest = fastjson::from_slice(&captured(client, "lock").body).unwrap();
        assert_eq!((&lock.client_id, &lock.consumer_group), (&heartbeat.client_id, &consumer.group_name));
        let granted: LockResponse = fastjson::from_slice(&captured(client, "lock-response").body).unwrap();
        let queue = MessageQueue { topic: client.into(), broker_name: "broker-a".into(), queue_id: 0 };
        assert_eq!((lock.mq_set, granted.locked), (vec![queue.clone()], vec![queue]));
    }
}

#[test]
fn a_push_consumer_relies_on_its_heartbeat_and_a_pull_consumer_brings_its_filter() {
    for client in CLIENTS {
        let (push, lite) = (captured(client, "pull"), captured(client, "lite-pull"));
        let header = PullHeader::parse(&push.fields).unwrap();
        assert_eq!((header.topic, header.queue_id, header.queue_offset, header.max_msg_nums), (client, 0, 0, 32));
        let hold = if client == "go" { 20_000 } else { 15_000 };
        assert_eq!(
            (header.subscription, header.commit_offset, header.suspend_timeout_millis),
            (None, None, Some(hold))
        );

        assert_eq!(lite.code == request::LITE_PULL_MESSAGE, client.starts_with("java5"));
        assert_eq!(PullHeader::parse(&lite.fields).unwrap().subscription, Some("*"));
        assert_eq!(captured(client, "update-offset").fields.required("commitOffset"), Ok(5_u64));
    }
}

#[test]
fn apaches_records_are_read_and_ours_are_the_same_bytes() {
    for client in CLIENTS {
        let pulled = captured(client, "pull-response").body;
        let records = Record::read_all(&pulled).unwrap();
        assert_eq!(Vec::from_iter(records.iter().map(|record| record.placement.queue_offset.0)), [0, 1, 2, 3, 4]);
        let Record { topic, queue_id, placement, flag, sys_flag, born_ms, reconsume_times, body, properties, .. } =
            records[0];
        assert_eq!((topic, flag, body), (client, 7, &b"hello"[..]));

        let host_at = |at: usize| {
            let [a, b, c, d, _, _, high, low] = pulled[at..at + 8].try_into().unwrap();
            SocketAddrV4::new([a, b, c, d].into(), u16::from_be_bytes([high, low]))
        };
        let (born_host, store_host, added_properties) = (host_at(48), host_at(64), &[][..]);
        let mut ours = Vec::new();
        NewMessage {
            topic,
            queue_id,
            flag,
            sys_flag,
            born_ms,
            born_host,
            store_host,
            reconsume_times,
            body,
            properties,
            added_properties,
        }
        .encode(placement, &mut ours);
        assert_eq!(ours, pulled[..ours.len()]);
        let mut id = String::new();
        record::push_offset_id(&mut id, store_host, placement.log_offset);
        assert_eq!(captured(client, "send-response").fields.get("msgId"), Some(&*id));
    }
}

#[test]
fn apaches_routes_are_read_with_bare_and_with_quoted_keys() {
    for client in CLIENTS {
        let route: Route = fastjson::from_slice(&captured(client, "route-response").body).unwrap();
        assert!(route.broker_datas[0].broker_addrs[&0].starts_with("127.0.0.2:"));
        assert_eq!((route.queue_datas[0].write_queue_nums, route.queue_datas[0].perm), (1, Perm::READ_WRITE));
    }
}

#[test]
fn apaches_registration_is_read_and_its_checksum_is_checked() {
    let request = captured("apache", "register-broker");
    let registration = Registration::parse(&request.fields, &request.body).unwrap();
    assert_eq!((&*registration.broker.cluster, &*registration.broker.broker_name), ("DefaultCluster", "broker-a"));
    assert_eq!((registration.complete, &registration.term), (false, &None));
    assert_eq!(registration.topics.topic_config_table["BenchmarkTest"].read_queue_nums, 1024);
    assert!(matches!(Registration::parse(&request.fields, &request.body[1..]), Err(RegistrationError::Checksum)));
}

#[test]
fn a_real_frame_with_any_one_byte_damaged_causes_no_panic_and_keeps_its_body_within_it() {
    for original in CLIENTS.map(|client| bytes(client, "send-batch")) {
        for (at, byte) in (0..original.len()).flat_map(|at| [0, b'"', b'\\', 0xff].map(|byte| (at, byte))) {
            let mut damaged = original.clone();
            damaged[at] = byte;
            let Ok(frame) = Frame::parse(&damaged) else { continue };
            assert!(damaged.ends_with(frame.body));
            let _ = (SendHeader::parse(frame.code, &frame.fields), BatchItem::read_all(frame.body));
        }
    }
}
