//! The bodies and files that are read as lenient JSON. The first byte chooses the type.

use std::fmt::Debug;

use gantry_protocol::body::{
    CheckClientRequest, ConsumerOffsetTable, Heartbeat, LockRequest, Route, SubscriptionGroupConfig, TopicConfigTable,
    TopicStats,
};
use gantry_protocol::pop::{AssignmentQuery, BatchAckRequest, ModeSetting};
use gantry_protocol::{KvConfig, fastjson};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{fixtures, json, split_choice, with_choice, within_memory};

/// Bytes of memory for each byte of a body that any client may send, and of one that only an administrator does.
const FROM_CLIENTS: usize = 48;
const FROM_ADMINISTRATORS: usize = 192;

type FourDeep<T> = [[[[T; 1]; 1]; 1]; 1];

pub fn seeds() -> Vec<Vec<u8>> {
    let recorded = ["heartbeat", "lock.bin", "route-response"].map(fixtures::bodies);
    let written = [
        r#"{"clientId":"c","group":"g","subscriptionData":{"topic":"t","codeSet":["7",8],"subVersion":"1"}}"#,
        r#"{"groupName":"g","groupRetryPolicy":{"type":"CUSTOMIZED","customizedRetryPolicy":{"next":[1,2,3]}}}"#,
        r#"{"dataVersion":{"counter":1},"topicConfigTable":{"t":{"topicName":"t","perm":6,"attributes":{"a":"b"}}}}"#,
        r#"{"offsetTable":{"t@g":{0:1,1:-1}}}"#,
        r#"{"space":{"key":{"version":1,"value":"v"},"gone":{"version":2}},"empty":{}}"#,
        r#"{"acks":[{"b":"BYA=","c":"g","it":0,"pt":9,"q":1,"r":"0","rq":0,"so":100,"t":"t"}],"brokerName":"b"}"#,
        r#"{"clientId":"c","consumerGroup":"g","messageModel":"CLUSTERING","strategyName":"AVG","topic":"t"}"#,
        r#"{"consumerGroup":"g","mode":"POP","popShareQueueNum":0,"topic":"t"}"#,
        r#"{"offsetTable":{{"brokerName":"b","queueId":0,"topic":"t"}:{"maxOffset":3,"minOffset":0}}}"#,
    ];
    let by_type = recorded.into_iter().chain(written.map(|body| vec![body.into()]));
    by_type.enumerate().flat_map(|(choice, all)| all.into_iter().map(move |body| with_choice(choice, body))).collect()
}

pub fn check(input: &[u8]) -> bool {
    let (choice, body) = split_choice(input);
    match choice % 12 {
        0 => read::<Heartbeat>(body, FROM_CLIENTS).is_some(),
        1 => read::<LockRequest>(body, FROM_CLIENTS).is_some(),
        2 => read::<Route>(body, FROM_ADMINISTRATORS).is_some(),
        3 => read::<CheckClientRequest>(body, FROM_CLIENTS).is_some(),
        4 => read(body, FROM_ADMINISTRATORS).map(check_group).is_some(),
        5 => read::<TopicConfigTable>(body, FROM_ADMINISTRATORS).is_some(),
        6 => read::<ConsumerOffsetTable>(body, FROM_ADMINISTRATORS).is_some(),
        7 => read(body, FROM_ADMINISTRATORS).map(check_merging).is_some(),
        8 => read(body, FROM_CLIENTS).map(check_acks).is_some(),
        9 => read::<AssignmentQuery>(body, FROM_CLIENTS).is_some(),
        10 => read::<ModeSetting>(body, FROM_ADMINISTRATORS).is_some(),
        _ => fastjson::from_slice(body).map(check_object_keys).is_ok(),
    }
}

/// What was read must read back in our dialect, and through plain serde_json from deep within a snapshot.
fn read<T: DeserializeOwned + Serialize + PartialEq + Debug>(body: &[u8], cost: usize) -> Option<T> {
    let value: T = within_memory(cost * body.len(), || fastjson::from_slice(body)).ok()?;
    let sent_on: T = fastjson::from_slice(&fastjson::to_vec(&value)).unwrap();
    let nested = serde_json::to_vec(&[[[[[[[[&value]]]]]]]]).unwrap();
    let [[[[[[[[kept]]]]]]]] = serde_json::from_slice::<FourDeep<FourDeep<T>>>(&nested).unwrap();
    if !json::has_float(&serde_json::to_value(&value).unwrap()) {
        assert_eq!([&sent_on, &kept], [&value; 2]);
    }
    Some(value)
}

fn check_group(mut group: SubscriptionGroupConfig) {
    let delays = group.retry_delays_ms();
    group.set_retry_delays_ms(&delays);
    assert_eq!(group.retry_delays_ms(), delays);
}

fn check_acks(batch: BatchAckRequest) {
    assert!(batch.acks.iter().all(|ack| ack.offsets().is_sorted()));
}

fn check_merging(theirs: KvConfig) {
    let mut ours = KvConfig::default();
    ours.write("space", "key", Some("ours"), 1).unwrap();
    if ours.merge(&theirs).is_ok() {
        assert_eq!(ours.merge(&theirs), Ok(false), "two nameservers would exchange this for ever");
    }
}

fn check_object_keys(stats: TopicStats) {
    assert_eq!(fastjson::from_slice::<TopicStats>(&stats.encode()).unwrap().offset_table, stats.offset_table);
}
