//! The headers of sends and pulls, read in one pass over the fields.
//!
//! Numbers that clients may send negative keep their sign: what that means is the broker's decision.

use crate::code::request;
use crate::{FieldError, Fields, FromField};

/// The header of SEND_MESSAGE, SEND_MESSAGE_V2 and SEND_BATCH_MESSAGE.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SendHeader<'a> {
    pub producer_group: &'a str,
    pub topic: &'a str,
    /// The topic to copy if `topic` is created by this send.
    pub default_topic: &'a str,
    pub default_topic_queue_nums: i32,
    /// Negative: the broker chooses.
    pub queue_id: i32,
    pub sys_flag: i32,
    pub born_timestamp: i64,
    pub flag: i32,
    pub properties: &'a str,
    pub reconsume_times: i32,
    pub max_reconsume_times: Option<i32>,
    pub unit_mode: bool,
    /// The body is a batch of messages.
    pub batch: bool,
}

impl<'a> SendHeader<'a> {
    /// Takes long and one-letter names alike, whatever the code.
    pub fn parse(code: i32, fields: &'a Fields<'_>) -> Result<Self, FieldError> {
        let [mut group, mut topic, mut default_topic, mut queue_nums, mut queue_id, mut sys_flag] = [None; 6];
        let [mut born, mut flag, mut properties, mut times, mut unit_mode, mut max_times, mut batch] = [None; 7];
        for (name, value) in fields.iter() {
            let slot = match name.as_bytes() {
                b"a" | b"producerGroup" => &mut group,
                b"b" | b"topic" => &mut topic,
                b"c" | b"defaultTopic" => &mut default_topic,
                b"d" | b"defaultTopicQueueNums" => &mut queue_nums,
                b"e" | b"queueId" => &mut queue_id,
                b"f" | b"sysFlag" => &mut sys_flag,
                b"g" | b"bornTimestamp" => &mut born,
                b"h" | b"flag" => &mut flag,
                b"i" | b"properties" => &mut properties,
                b"j" | b"reconsumeTimes" => &mut times,
                b"k" | b"unitMode" => &mut unit_mode,
                b"l" | b"maxReconsumeTimes" => &mut max_times,
                b"m" | b"batch" => &mut batch,
                _ => continue,
            };
            *slot = Some(value);
        }
        Ok(Self {
            producer_group: group.unwrap_or_default(),
            topic: FromField::required("topic", topic)?,
            default_topic: default_topic.unwrap_or_default(),
            default_topic_queue_nums: i32::optional("defaultTopicQueueNums", queue_nums)?.unwrap_or(0),
            queue_id: i32::required("queueId", queue_id)?,
            sys_flag: i32::required("sysFlag", sys_flag)?,
            born_timestamp: i64::required("bornTimestamp", born)?,
            flag: i32::required("flag", flag)?,
            properties: properties.unwrap_or_default(),
            reconsume_times: i32::optional("reconsumeTimes", times)?.unwrap_or(0),
            max_reconsume_times: i32::optional("maxReconsumeTimes", max_times)?,
            unit_mode: bool::optional("unitMode", unit_mode)?.unwrap_or(false),
            // The C++ client sends a batch as SEND_MESSAGE_V2 with this field set.
            batch: bool::optional("batch", batch)?.unwrap_or(false) || code == request::SEND_BATCH_MESSAGE,
        })
    }
}

/// The header of PULL_MESSAGE and LITE_PULL_MESSAGE.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PullHeader<'a> {
    pub consumer_group: &'a str,
    pub topic: &'a str,
    pub queue_id: i32,
    pub queue_offset: i64,
    pub max_msg_nums: i32,
    pub max_msg_bytes: Option<i32>,
    /// The offset to store for the group, if the client asks for that.
    pub commit_offset: Option<i64>,
    /// How long an empty pull may be held, if the client allows that.
    pub suspend_timeout_millis: Option<u64>,
    /// The filter expression, if the client wants it used in place of the one from its heartbeat.
    pub subscription: Option<&'a str>,
    pub sub_version: i64,
    /// `TAG` unless the client says otherwise.
    pub expression_type: &'a str,
    /// The client wants a Java class run as its filter.
    pub class_filter: bool,
}

impl<'a> PullHeader<'a> {
    pub const COMMIT_FLAG: i32 = 1;
    pub const SUSPEND_FLAG: i32 = 2;
    pub const SUBSCRIPTION_FLAG: i32 = 4;
    pub const CLASS_FILTER_FLAG: i32 = 8;

    pub fn parse(fields: &'a Fields<'_>) -> Result<Self, FieldError> {
        let [mut group, mut topic, mut queue_id, mut offset, mut max_nums, mut max_bytes] = [None; 6];
        let [mut sys_flag, mut commit, mut suspend, mut subscription, mut sub_version, mut kind] = [None; 6];
        for (name, value) in fields.iter() {
            let slot = match name {
                "consumerGroup" => &mut group,
                "topic" => &mut topic,
                "queueId" => &mut queue_id,
                "queueOffset" => &mut offset,
                "maxMsgNums" => &mut max_nums,
                "maxMsgBytes" => &mut max_bytes,
                "sysFlag" => &mut sys_flag,
                "commitOffset" => &mut commit,
                "suspendTimeoutMillis" => &mut suspend,
                "subscription" => &mut subscription,
                "subVersion" => &mut sub_version,
                "expressionType" => &mut kind,
                _ => continue,
            };
            *slot = Some(value);
        }
        let sys_flag = i32::required("sysFlag", sys_flag)?;
        let has = |flag: i32| sys_flag & flag != 0;
        let suspend = has(Self::SUSPEND_FLAG).then(|| i64::required("suspendTimeoutMillis", suspend)).transpose()?;
        Ok(Self {
            consumer_group: FromField::required("consumerGroup", group)?,
            topic: FromField::required("topic", topic)?,
            queue_id: i32::required("queueId", queue_id)?,
            queue_offset: i64::required("queueOffset", offset)?,
            max_msg_nums: i32::required("maxMsgNums", max_nums)?,
            max_msg_bytes: i32::optional("maxMsgBytes", max_bytes)?,
            commit_offset: has(Self::COMMIT_FLAG).then(|| i64::required("commitOffset", commit)).transpose()?,
            suspend_timeout_millis: suspend.map(|millis| u64::try_from(millis).unwrap_or(0)),
            subscription: has(Self::SUBSCRIPTION_FLAG).then(|| subscription.unwrap_or_default()),
            sub_version: i64::optional("subVersion", sub_version)?.unwrap_or(0),
            expression_type: kind.filter(|kind| !kind.is_empty()).unwrap_or(crate::body::SubscriptionData::TAG),
            class_filter: has(Self::CLASS_FILTER_FLAG),
        })
    }
}
