//! The config in effect: the file's, with the changes that tools have made through the log, and what follows from it.

use std::sync::Arc;

use gantry_daemon::config::Keys;
use gantry_protocol::Perm;
use gantry_protocol::body::TopicConfig;
use gantry_protocol::property::{self, edited};
use gantry_protocol::record::NewMessage;
use gantry_store::Mark;

use crate::catalog::{ByName, Catalog, Setting};
use crate::config::BrokerConfig;
use crate::consumers::bitmap::Marker;
use crate::node::now_ms;
use crate::{timers, topics};

/// Whatever reads one of the [live keys](gantry_protocol::scaling::LIVE_KEYS) must take it from here.
pub struct Live {
    pub config: BrokerConfig,
    pub built_in_topics: ByName<TopicConfig>,
    /// The encoded properties that every sent message gets.
    pub added_properties: Vec<u8>,
    /// When `brokerPermission` last changed.
    pub permission_set_ms: Option<i64>,
    marker: Marker,
}

impl Live {
    pub fn new(file: &BrokerConfig, catalog: &Catalog, before: Option<&Self>) -> Arc<Self> {
        let (mut config, mut permission_set_ms) = (file.clone(), None);
        for (key, in_file) in file.entries() {
            // An edit of the file is the later wish.
            let Some(setting) = catalog.settings.get(key).filter(|setting| setting.replaces == in_file) else {
                continue;
            };
            if let Err(problem) = config.set(key, &setting.value) {
                tracing::warn!(key, problem, "a config change from the log is ignored");
            }
            permission_set_ms = permission_set_ms.or((key == "brokerPermission").then_some(setting.set_ms));
        }
        let permission_set_ms = permission_set_ms.or_else(|| {
            let before = before?;
            if before.config.permission == config.permission { before.permission_set_ms } else { Some(now_ms()) }
        });
        let added = [
            (property::CLUSTER, Some(&config.cluster_name[..])),
            (property::REGION, Some(&config.region[..])),
            (property::TRACE_ON, Some(if config.trace_on { "true" } else { "false" })),
        ];
        let marker = if config.filter_bitmaps {
            Marker::new(catalog, before.map(|live| &live.marker))
        } else {
            Marker::default()
        };
        let (built_in_topics, added_properties) = (topics::built_in(&config), edited(&[], &added));
        Arc::new(Self { config, built_in_topics, added_properties, permission_set_ms, marker })
    }

    pub fn permission(&self) -> Perm {
        Perm(self.config.permission.into())
    }

    pub fn topic<'a>(&'a self, catalog: &'a Catalog, name: &str) -> Option<&'a TopicConfig> {
        catalog.topics.get(name).map(|topic| &topic.config).or_else(|| self.built_in_topics.get(name))
    }

    /// What a message's queue should know of it: a timer's turn, or the filters that it matches.
    pub fn mark(&self, message: &NewMessage<'_>) -> Mark {
        timers::mark(message).unwrap_or_else(|| self.marker.mark(message))
    }
}

/// The settings that turn the `file`'s config into the `wanted` one, for these keys.
pub fn settings(file: &BrokerConfig, wanted: &BrokerConfig, keys: &[&str], now_ms: i64) -> ByName<Setting> {
    let pairs = file.entries().into_iter().zip(wanted.entries()).filter(|((key, _), _)| keys.contains(key));
    pairs.map(|((key, replaces), (_, value))| (key.to_owned(), Setting { value, replaces, set_ms: now_ms })).collect()
}

#[cfg(test)]
mod tests {
    use gantry_protocol::scaling::LIVE_KEYS;

    use super::*;

    #[test]
    fn a_change_by_a_tool_lasts_until_the_file_says_something_new_about_its_key() {
        let file = BrokerConfig::default();
        let wanted = BrokerConfig { max_message_size: 7, trace_on: false, ..file.clone() };
        let catalog =
            Catalog { settings: settings(&file, &wanted, &["maxMessageSize", "traceOn"], 0), ..Catalog::default() };
        assert_eq!(Live::new(&file, &catalog, None).config, wanted);
        let edited = BrokerConfig { max_message_size: 9, ..file };
        assert_eq!(Live::new(&edited, &catalog, None).config, BrokerConfig { trace_on: false, ..edited });
    }

    #[test]
    fn every_live_key_is_a_key() {
        assert_eq!(LIVE_KEYS.split_whitespace().find(|key| !BrokerConfig::NAMES.contains(key)), None);
    }
}
