//! Names of topics and groups, and the properties that are not the user's.

use gantry_protocol::name;

use crate::api::Resource;
use crate::{Code, Status};

pub const MESSAGE_GROUP: &str = "__SHARDINGKEY";
pub const BORN_HOST: &str = "__BORNHOST";
pub const TRACE_CONTEXT: &str = "TRACE_CONTEXT";

/// It means nothing, but a route repeats it for every queue.
const MAX_NAMESPACE_BYTES: usize = 255;

/// A name from a group's, such as that of its dead letters, may be longer than others.
pub fn topic_name(topic: &Option<Resource>) -> Result<&str, Status> {
    if topic.as_ref().is_some_and(|topic| topic.namespace.len() > MAX_NAMESPACE_BYTES) {
        return Err(Code::IllegalTopic.because(format_args!("a namespace has {MAX_NAMESPACE_BYTES} bytes at most")));
    }
    let topic = topic.as_ref().map_or("", |topic| &topic.name);
    let checked =
        topic.strip_prefix(name::DLQ_PREFIX).map_or_else(|| name::validate_topic(topic), name::validate_group);
    checked.map(|()| topic).map_err(|error| Code::IllegalTopic.because(error))
}

pub fn group_name(group: &Option<Resource>) -> Result<&str, Status> {
    let group = group.as_ref().map_or("", |group| &group.name);
    if group.starts_with("CID_RMQ_SYS_") {
        return Err(
            Code::IllegalConsumerGroup.because("a group whose name begins with CID_RMQ_SYS_ is the broker's own")
        );
    }
    name::validate_group(group).map(|()| group).map_err(|error| Code::IllegalConsumerGroup.because(error))
}

/// Whether brokers or remoting clients give a property of this name a meaning.
#[rustfmt::skip]
pub fn is_system_property(name: &str) -> bool {
    matches!(
        name,
        MESSAGE_GROUP | BORN_HOST | TRACE_CONTEXT
            | "1ST_POP_TIME" | "ARRIVE_TIME" | "BORN_TIMESTAMP" | "BUYER_ID" | "CHECK_IMMUNITY_TIME_IN_SECONDS"
            | "CLUSTER" | "CONSUME_START_TIME" | "CORRECTION_FLAG" | "CORRELATION_ID" | "DELAY"
            | "DLQ_ORIGIN_MESSAGE_ID" | "DLQ_ORIGIN_TOPIC" | "DUP_INFO" | "EXTEND_UNIQ_INFO"
            | "INNER_MULTI_QUEUE_OFFSET" | "INSTANCE_ID" | "KEYS" | "MAX_OFFSET" | "MAX_RECONSUME_TIMES" | "MIN_OFFSET"
            | "MSG_REGION" | "MSG_TYPE" | "ORIGIN_MESSAGE_ID" | "PGROUP" | "POP_CK" | "POP_CK_OFFSET"
            | "PUSH_REPLY_TIME" | "REAL_QID" | "REAL_TOPIC" | "RECONSUME_TIME" | "REPLY_TO_CLIENT" | "RETRY_TOPIC"
            | "TAGS" | "TIMER_DELAY_LEVEL" | "TIMER_DELAY_MS" | "TIMER_DELAY_SEC" | "TIMER_DELIVER_MS"
            | "TIMER_DEL_UNIQKEY" | "TIMER_DEQUEUE_MS" | "TIMER_ENQUEUE_MS" | "TIMER_OUT_MS" | "TIMER_ROLL_TIMES"
            | "TRACE_ON" | "TRANSACTION_CHECK_TIMES" | "TRANSFER_FLAG" | "TRAN_MSG" | "TRAN_PREPARED_QUEUE_OFFSET"
            | "TTL" | "UNIQ_KEY" | "WAIT" | "__transactionId__"
    )
}
