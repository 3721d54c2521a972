//! Which topics a broker has from its config, and which ones users may make.

use gantry_protocol::Perm;
use gantry_protocol::body::TopicConfig;
use gantry_protocol::name::{self, DEFAULT_TOPIC, DLQ_PREFIX, RETRY_PREFIX};
use gantry_protocol::scaling::{PINNED, PLACEMENT, SPREAD};

use crate::catalog::ByName;
use crate::config::BrokerConfig;
use crate::{held, transactions};

pub const MAX_TOPICS: usize = 100_000;
const MAX_QUEUES: u32 = 10_240;
/// Names that grow out of a group's may be longer than others.
const MAX_GROUP_TOPIC_LEN: usize = 255;

/// The topics in which Apache's broker keeps its own state.
pub const RESERVED: [&str; 8] = [
    DEFAULT_TOPIC,
    held::LEVEL_TOPIC,
    held::TIMER_TOPIC,
    held::HALF_TOPIC,
    "RMQ_SYS_TRANS_OP_HALF_TOPIC",
    transactions::ABANDONED_TOPIC,
    "SELF_TEST_TOPIC",
    "OFFSET_MOVED_EVENT",
];

/// Topics that are not in the log, because they follow from the config. Tools find brokers through their routes.
pub fn built_in(config: &BrokerConfig) -> ByName<TopicConfig> {
    let model = |name: &str, queues| {
        (name.to_owned(), TopicConfig { perm: Perm::READ_WRITE | Perm::INHERIT, ..TopicConfig::new(name, queues) })
    };
    let mut topics = ByName::from([model(&config.cluster_name, 16), model(&config.broker_name, 1)]);
    topics.extend(config.auto_create_topics.then(|| model(DEFAULT_TOPIC, config.default_topic_queues)));
    let plain = [Some(reply_topic(config)), config.serve_trace_topic.then(|| config.trace_topic.clone())];
    topics.extend(plain.into_iter().flatten().map(|name| (name.clone(), TopicConfig::new(name, 1))));
    topics
}

pub fn reply_topic(config: &BrokerConfig) -> String {
    format!("{}_REPLY_TOPIC", config.cluster_name)
}

pub fn is_reserved(name: &str) -> bool {
    RESERVED.contains(&name) || name.starts_with("rmq_sys_") || name.starts_with("RMQ_SYS_ROCKSDB_")
}

pub fn validate_name(name: &str) -> Result<(), String> {
    if is_reserved(name) {
        return Err(format!("the topic name {name} is reserved for the broker's own use"));
    }
    match name.strip_prefix(RETRY_PREFIX).or(name.strip_prefix(DLQ_PREFIX)) {
        Some(group) if name.len() <= MAX_GROUP_TOPIC_LEN => name::validate_group(group),
        _ => name::validate_topic(name),
    }
    .map_err(|error| error.to_string())
}

pub fn validate(config: &TopicConfig) -> Result<(), String> {
    let name = &config.topic_name;
    validate_name(name)?;
    if config.queues() > MAX_QUEUES {
        return Err(format!("topic {name} asks for more than {MAX_QUEUES} queues"));
    }
    if !config.perm.is_valid() {
        return Err(format!("topic {name} has perm {}; use 2 (write), 4 (read) or 6 (both)", config.perm));
    }
    if let Some(other) = config.attributes.get(PLACEMENT).filter(|value| ![PINNED, SPREAD].contains(&value.as_str())) {
        return Err(format!("topic {name} has {PLACEMENT}={other:.40?}; use {PINNED} or {SPREAD}"));
    }
    Ok(())
}

/// Nobody has to read these.
pub fn is_byproduct(config: &BrokerConfig, topic: &str) -> bool {
    topic == config.trace_topic || topic == reply_topic(config)
}

/// Whether a topic holds what was given up on, for a person to look at.
pub fn holds_dead_letters(topic: &str) -> bool {
    topic.starts_with(DLQ_PREFIX) || topic == transactions::ABANDONED_TOPIC
}

/// The topic that a send may create as a copy of `model`.
pub fn inherit(name: &str, model: &TopicConfig, wanted_queues: i32) -> Option<TopicConfig> {
    let queues = u32::try_from(wanted_queues).unwrap_or(0).min(model.write_queue_nums).max(1);
    let perm = model.perm.without(Perm::INHERIT);
    model.perm.contains(Perm::INHERIT).then(|| TopicConfig { perm, ..TopicConfig::new(name, queues) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_retry_topic_may_be_longer_than_another() {
        assert!(validate_name(&name::retry_topic(&"g".repeat(200))).is_ok());
        assert!(validate_name(&name::retry_topic(&"g".repeat(249))).is_err());
        assert!(validate_name(&"t".repeat(128)).is_err());
    }

    #[test]
    fn a_new_topic_gets_no_more_queues_than_its_model_and_only_from_one_that_allows_it() {
        let model = &built_in(&BrokerConfig::default())[DEFAULT_TOPIC];
        assert_eq!(inherit("t", model, 4), Some(TopicConfig::new("t", 4)));
        assert_eq!(inherit("t", model, 99), Some(TopicConfig::new("t", 8)));
        assert_eq!(inherit("t", &TopicConfig::new("plain", 8), 4), None);
    }
}
