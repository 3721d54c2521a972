use std::collections::BTreeMap;
use std::io::Write;

use flate2::Compression;
use flate2::write::ZlibEncoder;
use gantry_protocol::body::{
    BrokerIdentity, ConsumerData, ConsumerOffsetTable, Heartbeat, MessageQueue, Registration, RegistrationError,
    SubscriptionData, SubscriptionGroupConfig, TopicConfig, TopicConfigTable, TopicOffset, TopicStats,
};
use gantry_protocol::{Perm, QueueOffset, fastjson};
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use serde_json::{Value, json};

fn text() -> impl Strategy<Value = String> {
    prop_oneof!["[0-9]{0,3}", vec(any::<char>(), 0..8).prop_map(String::from_iter)]
}

proptest! {
    #[test]
    fn no_bytes_cause_a_panic_and_strict_json_keeps_its_meaning(input in r#"[\[\]{}":,\\ 01aé-]{0,16}"#) {
        let lenient = fastjson::from_slice::<Value>(input.as_bytes());
        if let Ok(strict) = serde_json::from_str::<Value>(&input) {
            prop_assert_eq!(lenient.unwrap(), strict);
        }
    }

    #[test]
    fn offset_tables_read_back(offset_table in btree_map(text(), btree_map(any::<u32>(), any::<i64>(), 0..3), 0..4)) {
        let table = ConsumerOffsetTable { offset_table, ..ConsumerOffsetTable::default() };
        for bytes in [fastjson::to_vec(&table), fastjson::to_vec_pretty(&table), fastjson::to_strict_vec(&table)] {
            prop_assert_eq!(&fastjson::from_slice::<ConsumerOffsetTable>(&bytes).unwrap(), &table);
        }
    }

    #[test]
    fn objects_as_keys_read_back(queues in vec((text(), text(), any::<u32>(), any::<u64>()), 0..4)) {
        let offset_table = queues.into_iter().map(|(topic, broker_name, queue_id, max)| {
            let offsets = TopicOffset { max_offset: QueueOffset(max), ..TopicOffset::default() };
            (MessageQueue { topic, broker_name, queue_id }, offsets)
        });
        let stats = TopicStats { offset_table: offset_table.collect(), topic_put_tps: 1.5 };
        prop_assert_eq!(fastjson::from_slice::<TopicStats>(&stats.encode()).unwrap(), stats);
    }

    #[test]
    fn no_compressed_registration_causes_a_panic(tail in vec(0..4_u8, 0..24)) {
        if let Ok(registration) = parse_compressed(&[&prefixed("{}")[..], &tail].concat()) {
            prop_assert!(registration.topics.topic_config_table.is_empty(), "these bytes spell no topic");
        }
    }
}

#[test]
fn integer_keys_are_bare_and_text_keys_never_are() {
    let table = BTreeMap::from([("", BTreeMap::new()), ("7", BTreeMap::from([(0_u32, 5), (1, 6)]))]);
    assert_eq!(fastjson::to_vec(&table), br#"{"":{},"7":{0:5,1:6}}"#);
}

#[test]
fn a_file_as_an_editor_saves_it_reads_like_a_clean_one() {
    let saved = "\u{feff}{\r\n\t\"offsetTable\" : {\r\n\t\t\"t@g\":{0:1, 1:-1,\r\n},\r\n\"u@g\":null}\r\n}\r\n";
    let table: ConsumerOffsetTable = fastjson::from_slice(saved.as_bytes()).unwrap();
    assert_eq!(table.offset_table, [("t@g".to_owned(), [(0, 1), (1, -1)].into())].into());
}

#[test]
fn a_damaged_file_is_an_error_with_its_line_and_never_an_empty_table() {
    let error = |text: &str| fastjson::from_slice::<TopicConfigTable>(text.as_bytes()).unwrap_err().to_string();
    assert!(error("").contains("line 1"));
    assert!(error("{\n\"topicConfigTable\":{\n").contains("line 3"));
    assert!(error("{\"topicConfigTable\":{}}\n\0\0").contains("line 2"));
    assert!(error("{\"topicConfigTable\":{\n\"t\":{\"perm\":\"rw\"}}}").contains("line 2"));
    assert!(error("{}").contains("topicConfigTable"));
    assert!(error(&"[".repeat(100_000)).contains("nesting"));
    assert!(error("{{{}:1}:1}").contains("expected a value"));
}

/// Otherwise every `{}` would cost fifty times its size.
#[test]
fn a_heartbeat_must_name_each_group_and_topic() {
    let error = |consumer: &str| {
        let body = format!(r#"{{"clientID":"c","consumerDataSet":[{consumer}]}}"#);
        fastjson::from_slice::<Heartbeat>(body.as_bytes()).unwrap_err().to_string()
    };
    assert!(error("{}").contains("missing field `groupName`"));
    assert!(error(r#"{"groupName":"g","subscriptionDataSet":[{}]}"#).contains("missing field `topic`"));
}

#[test]
fn json_cannot_be_nested_further_inside_a_string() {
    for key in ["$serde_json::private::RawValue", r"\u0024serde_json::private::RawValue"] {
        let body = format!(r#"{{"groupName":"g","x":{{"{key}":"{}{}"}}}}"#, "[".repeat(100), "]".repeat(100));
        let error = fastjson::from_slice::<SubscriptionGroupConfig>(body.as_bytes()).unwrap_err().to_string();
        assert!(error.ends_with("expected a key that does not begin with $serde_json::"), "{error}");
    }
}

#[test]
fn a_group_keeps_the_members_that_are_not_understood() {
    let policy = json!({"type": "EXPONENTIAL", "exponentialRetryPolicy": {"initial": 5000}});
    let body = json!({"groupName": "g", "retryMaxTimes": 3, "groupRetryPolicy": policy}).to_string();
    let group: SubscriptionGroupConfig = fastjson::from_slice(body.as_bytes()).unwrap();
    assert_eq!((group.retry_max_times, group.consume_enable), (3, true));
    assert_eq!(serde_json::from_slice::<Value>(&fastjson::to_vec(&group)).unwrap()["groupRetryPolicy"], policy);
}

#[test]
fn what_a_broker_keeps_reads_back_through_plain_serde_json() {
    let subscription = SubscriptionData { code_set: [-7].into(), sub_version: i64::MAX, ..SubscriptionData::default() };
    let state = (
        TopicConfig::new("t", 3),
        SubscriptionGroupConfig { other: [("x".into(), json!([1]))].into(), ..SubscriptionGroupConfig::new("g") },
        ConsumerData { subscription_data_set: vec![subscription], ..ConsumerData::default() },
        MessageQueue { topic: "t".into(), broker_name: "b".into(), queue_id: 2 },
    );
    assert_eq!(state, serde_json::from_str(&serde_json::to_string(&state).unwrap()).unwrap());
}

fn prefixed(text: &str) -> Vec<u8> {
    [&(text.len() as u32).to_be_bytes(), text.as_bytes()].concat()
}

fn parse_compressed(plain: &[u8]) -> Result<Registration, RegistrationError> {
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(plain).unwrap();
    let mut body = encoder.finish().unwrap();
    let broker = BrokerIdentity { cluster: "c".into(), broker_name: "b".into(), broker_id: 0, address: "h:1".into() };
    let parsed = Registration::parse(&broker.request(103).fields, &body);
    if parsed.is_ok() {
        *body.last_mut().unwrap() ^= 1;
        assert!(Registration::parse(&broker.request(103).fields, &body).is_err(), "the checksum is not verified");
    }
    parsed
}

/// Written by hand from Apache's source. The process tests run its real broker with `compressedRegister`.
#[test]
fn a_compressed_registration_is_read_up_to_a_limit() {
    let parts = [prefixed(r#"{"counter":3}"#), vec![0, 0, 0, 1], prefixed("t 8 4 6 SINGLE_TAG {}"), prefixed("[]")];
    let topics = parse_compressed(&parts.concat()).unwrap().topics;
    assert_eq!(topics.data_version.counter, 3);
    let expected = TopicConfig { write_queue_nums: 4, perm: Perm(6), ..TopicConfig::new("t", 8) };
    assert_eq!(topics.topic_config_table["t"], expected);

    let with_attributes = prefixed(&format!("t 8 4 6 SINGLE_TAG {}", "é".repeat(5000)));
    let topics = parse_compressed(&[&parts[..2], &[with_attributes]].concat().concat()).unwrap().topics;
    assert_eq!(topics.topic_config_table["t"], expected);

    let error = |tail: &[u8]| parse_compressed(&[&parts[0], tail].concat()).unwrap_err().to_string();
    assert_eq!(error(&200_001_u32.to_be_bytes()), "the compressed body has 200001 topics; the limit is 200000");
    let long_name = prefixed(&format!("{} 8 4 6", "t".repeat(5000)));
    assert_eq!(error(&[&parts[1][..], &long_name].concat()), "the compressed body has a malformed topic");
    assert_eq!(error(&vec![0; 32 << 20]), "the compressed body inflates to more than 33554432 bytes");
}
