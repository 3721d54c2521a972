//! What a client says of itself, and the settings that it is given in return.

use std::collections::{BTreeMap, BTreeSet};

use gantry_protocol::body::{
    ConsumeType, ConsumerData, Heartbeat, ProducerData, SubscriptionData, SubscriptionGroupConfig,
};
use gantry_protocol::code::request;
use gantry_protocol::pop::MAX_MESSAGES;
use gantry_protocol::{Command, fastjson};

use crate::api::{
    ClientType, ExponentialBackoff, Filter, ListedBackoff, Metric, Publishing, RetryPolicy, Settings, Subscription,
    Time,
};
use crate::receiving::{self, LONGEST_INVISIBLE_MS, LONGEST_WAIT};
use crate::{Code, Status, group_name, topic_name};

const MAX_TOPICS: usize = 4096;
/// The waits before each retry that Apache's proxy gives, in seconds.
const RETRY_DELAYS: [u64; 18] = [1, 5, 10, 30, 60, 120, 180, 240, 300, 360, 420, 480, 540, 600, 1200, 1800, 3600, 7200];

/// A client, as a remoting heartbeat describes one.
#[derive(Default)]
pub struct Profile {
    pub group: Option<String>,
    subscriptions: BTreeMap<String, SubscriptionData>,
    /// Those that it can be asked about transactions of.
    published: BTreeSet<String>,
}

impl Profile {
    pub fn of(settings: &Settings, now_ms: i64) -> Result<Self, Status> {
        check_client_type(settings.client_type.unwrap_or_default())?;
        let mut profile = Self::default();
        let published = settings.publishing.as_ref().map_or(&[][..], |it| &it.topics);
        if published.len().max(settings.subscription.as_ref().map_or(0, |it| it.entries.len())) > MAX_TOPICS {
            return Err(Code::BadRequest.because(format_args!("a client may name at most {MAX_TOPICS} topics")));
        }
        for topic in published {
            profile.publishes(topic_name(&Some(topic.clone()))?);
        }
        if let Some(subscription) = &settings.subscription {
            profile.group = Some(group_name(&subscription.group)?.to_owned());
            for entry in &subscription.entries {
                profile.subscribes(topic_name(&entry.topic)?, &entry.filter, now_ms);
            }
        }
        Ok(profile)
    }

    /// It goes on publishing what it has, since not every SDK lists a topic that it has come to later.
    pub fn update(&mut self, newer: Self) {
        let older = std::mem::replace(self, newer);
        older.published.iter().for_each(|topic| self.publishes(topic));
    }

    /// A producer need not name its topics beforehand.
    pub fn publishes(&mut self, topic: &str) {
        if self.published.len() < MAX_TOPICS && !self.published.contains(topic) {
            self.published.insert(topic.to_owned());
        }
    }

    fn subscribes(&mut self, topic: &str, filter: &Option<Filter>, now_ms: i64) {
        let (expression_type, expression) = receiving::filter(filter);
        let tags = expression.split("||").map(str::trim).filter(|tag| !matches!(*tag, "" | "*"));
        let data = SubscriptionData {
            topic: topic.to_owned(),
            sub_string: expression.to_owned(),
            tags_set: tags.filter(|_| expression_type == SubscriptionData::TAG).map(String::from).collect(),
            code_set: Default::default(),
            sub_version: now_ms,
            expression_type: expression_type.to_owned(),
            class_filter_mode: false,
        };
        self.subscriptions.insert(topic.to_owned(), data);
    }

    /// A producer that cannot be asked is not named as one, or it would use up a transaction's checks.
    pub fn heartbeat(&self, client_id: &str, can_be_asked: bool) -> Command {
        let producers = self.published.iter().filter(|_| can_be_asked);
        let consumer = self.group.clone().map(|group_name| ConsumerData {
            group_name,
            consume_type: ConsumeType::Pop,
            subscription_data_set: self.subscriptions.values().cloned().collect(),
            ..ConsumerData::default()
        });
        let heartbeat = Heartbeat {
            client_id: client_id.to_owned(),
            producer_data_set: producers.map(|topic| ProducerData { group_name: topic.clone() }).collect(),
            consumer_data_set: consumer.into_iter().collect(),
        };
        Command::request(request::HEART_BEAT).with_body(fastjson::to_vec(&heartbeat))
    }

    pub fn farewell(&mut self, client_id: &str) -> Command {
        let command = Command::request(request::UNREGISTER_CLIENT).with_field("clientID", client_id);
        std::mem::take(self)
            .group
            .into_iter()
            .fold(command, |command, group| command.with_field("consumerGroup", group))
    }
}

pub fn check_client_type(client_type: i32) -> Result<(), Status> {
    match ClientType::try_from(client_type) {
        Ok(ClientType::Unspecified) | Err(_) => Err(Code::UnrecognizedClientType
            .because("only producers, simple consumers and push consumers are served, not pull or lite consumers")),
        Ok(_) => Ok(()),
    }
}

/// `group` is a consumer's.
pub fn answer(asked: Settings, group: &SubscriptionGroupConfig, max_body_bytes: usize) -> Settings {
    let time = |ms: u64| Time::from_ms(ms.try_into().unwrap_or(i64::MAX));
    let retry_policy = if asked.subscription.is_some() {
        let listed = Some(ListedBackoff { delays: retry_delays_ms(group).into_iter().map(time).collect() });
        RetryPolicy { max_attempts: group.retry_max_times.max(0).saturating_add(1), exponential: None, listed }
    } else {
        let exponential = Some(ExponentialBackoff { initial: Some(time(10)), max: Some(time(1000)), multiplier: 2.0 });
        RetryPolicy { max_attempts: 3, exponential, listed: None }
    };
    Settings {
        client_type: asked.client_type,
        retry_policy: Some(retry_policy),
        publishing: asked.publishing.map(|asked| Publishing {
            max_body_size: max_body_bytes as i32,
            validate_message_type: true,
            ..asked
        }),
        subscription: asked.subscription.map(|asked| Subscription {
            fifo: Some(group.consume_message_orderly),
            receive_batch_size: Some(MAX_MESSAGES as i32),
            wait_for: Some(time(LONGEST_WAIT.as_millis() as u64)),
            ..asked
        }),
        metric: Some(Metric { on: false }),
    }
}

/// Always a list, because Python's push consumer reads no other kind of policy.
fn retry_delays_ms(group: &SubscriptionGroupConfig) -> Vec<u64> {
    let mut delays = group.growing_retry_delays_ms().map_or_else(|| group.retry_delays_ms(), Vec::from_iter);
    if delays.is_empty() {
        delays = RETRY_DELAYS.map(|seconds| seconds * 1000).into();
    }
    // The SDK waits by changing the invisible time, and would ask for a longer one for ever.
    delays.into_iter().map(|ms| ms.min(LONGEST_INVISIBLE_MS as u64)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_retry_policy_becomes_a_list_of_possible_invisible_times() {
        let delays = |policy: &str| {
            let json = format!(r#"{{"groupName":"g","groupRetryPolicy":{policy}}}"#);
            retry_delays_ms(&fastjson::from_slice(json.as_bytes()).unwrap())
        };
        let growing = |fields| delays(&format!(r#"{{"type":"EXPONENTIAL","exponentialRetryPolicy":{{{fields}}}}}"#));
        assert_eq!(growing(r#""initial":100,"max":1000,"multiplier":3"#), [100, 300, 900, 1000]);
        assert_eq!(growing(r#""multiplier":1"#), [5000]);
        assert_eq!(delays(r#"{"type":"CUSTOMIZED"}"#)[..3], [1000, 5000, 10_000]);
        let own = r#"{"type":"CUSTOMIZED","customizedRetryPolicy":{"next":[1,2,3,86400000]}}"#;
        assert_eq!(delays(own), [3, 43_200_000]);
    }
}
