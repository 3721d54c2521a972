//! Gantry's own requests, by which the operator adds and drains replica sets and keeps their topics, groups and users.
//!
//! Bodies are plain JSON. Members that a reader does not know are ignored, since the two sides are upgraded apart.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Command;
use crate::body::{SubscriptionGroupConfig, TopicConfig, User};
use crate::code::request;
use crate::name::{DLQ_PREFIX, RETRY_PREFIX};
use crate::pop::ConsumeMode;

/// Producers keep a route for 30 s, and fail only if they are still sending this long after it said read-only.
pub const READ_ONLY_GRACE: Duration = Duration::from_secs(60);
/// The topic attribute by which an owner overrules [`is_pinned`]: [`PINNED`] or [`SPREAD`].
pub const PLACEMENT: &str = "gantry.placement";
pub const PINNED: &str = "Pinned";
pub const SPREAD: &str = "Spread";
/// Apache's topic attribute.
pub const MESSAGE_TYPE: &str = "message.type";

/// The keys of `broker.conf` that can change while a broker runs.
pub const LIVE_KEYS: &str = "
    accessMessageInMemoryMaxRatio autoCreateSubscriptionGroup autoCreateTopicEnable brokerPermission
    cleanFileForciblyEnable consumerFallbehindThreshold defaultQueryMaxNum defaultTopicQueueNums
    disableConsumeIfConsumerReadSlowly diskMaxUsedSpaceRatio enableCalcFilterBitMap enablePropertyFilter
    fileReservedTime longPollingEnable maxLogSize maxMessageSize maxTransferBytesOnMessageInMemory
    maxTransferCountOnMessageInMemory messageDelayLevel recallMessageEnable rejectTransactionMessage
    shortPollingTimeMills slaveReadEnable storeReplyMessageEnable timerMaxDelaySec traceOn traceTopicEnable
    transactionCheckInterval transactionCheckMax transactionTimeOut
";

pub fn is_live_key(key: &str) -> bool {
    LIVE_KEYS.split_whitespace().any(|live| live == key)
}

/// Whether a topic must keep its list of queues, because another list would send a key's messages elsewhere.
pub fn is_pinned(config: &TopicConfig, was_locked: bool) -> bool {
    let attribute = |name| config.attributes.get(name).map(String::as_str);
    match attribute(PLACEMENT) {
        Some(SPREAD) => false,
        Some(PINNED) => true,
        // Orderly consumers lock these too, but nobody sends to them by key.
        _ if belongs_to_a_group(&config.topic_name) => false,
        _ => config.order || was_locked || attribute(MESSAGE_TYPE) == Some("FIFO"),
    }
}

pub fn belongs_to_a_group(topic: &str) -> bool {
    topic.starts_with(RETRY_PREFIX) || topic.starts_with(DLQ_PREFIX)
}

/// How a replica set shows in routes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stage {
    #[default]
    Open,
    /// In no route: not yet, or no longer.
    Hidden,
    /// Read-only, so that consumers find its queues before producers do.
    Joining,
    /// Read-only. It takes sends for [`READ_ONLY_GRACE`], and hands what waits to its heir.
    Draining,
}

/// The body of SET_STAGE.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StageOrder {
    pub stage: Stage,
    /// `host:port` of a set that stays, and takes this one's timers and dead letters.
    pub heir: Option<String>,
}

impl StageOrder {
    pub fn to_request(&self) -> Command {
        Command::request(request::SET_STAGE).with_body(to_json(self))
    }
}

/// The answer to SURVEY_SET. That request's body may be a `broker.conf` to judge.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Survey {
    pub stage: Stage,
    pub stage_age_ms: u64,
    pub heir: Option<String>,
    /// Consumers, counted once for each group.
    pub members: usize,
    /// A few of the writable topics that must keep their queues here.
    pub pinned: Vec<String>,
    /// The largest of what would be lost with this set. It is worked out only while it has an heir.
    pub blockers: Vec<Blocker>,
    /// What producers have sent in the last 10 to 20 s.
    pub messages_per_second: f64,
    pub bytes_per_second: f64,
    pub disk_bytes: u64,
    pub free_bytes: u64,
    /// Why this release would not start with the given file.
    pub config_problem: Option<String>,
    /// The master's own file differs from the given one in a live key.
    pub config_pending: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Blocker {
    /// Without a group, the topic has none.
    Backlog {
        topic: String,
        group: Option<String>,
        messages: u64,
    },
    Transactions(u64),
    Timers(u64),
    DeadLetters(u64),
    /// Why the heir has not taken the timers or dead letters.
    Handover(String),
}

/// The answer to GET_INVENTORY: one page of the topics, then the groups and then the users, by name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Inventory {
    pub topics: BTreeMap<String, TopicItem>,
    pub groups: BTreeMap<String, GroupItem>,
    /// With their passwords, so only a member of the cluster is given any.
    pub users: BTreeMap<String, User>,
    /// The request's field `after` for the next page, if there is one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next: Option<String>,
}

impl Inventory {
    /// As `after`, it skips the topics and groups. Then follows the name of the last user that is not wanted.
    pub const USER_MARK: char = '!';
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct TopicItem {
    pub config: TopicConfig,
    /// Some group has consumed it in order: with queue locks, or by ordered pops.
    pub was_locked: bool,
    /// Each group that reads it, with what that has not consumed.
    pub lag: BTreeMap<String, u64>,
    /// The largest lag, or without any group, every message.
    pub backlog: u64,
    /// The same for the queues that are no longer writable, once they have stopped taking sends.
    pub retiring_backlog: Option<u64>,
}

impl TopicItem {
    pub fn is_pinned(&self) -> bool {
        is_pinned(&self.config, self.was_locked)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct GroupItem {
    pub config: SubscriptionGroupConfig,
    /// The topics that it may not read.
    pub forbidden: BTreeSet<String>,
    /// By topic.
    pub modes: BTreeMap<String, ConsumeMode>,
    /// By client id, in the broker's own form. Only a set that is not open yet takes them.
    pub members: BTreeMap<String, serde_json::Value>,
}

/// The body of AMEND_INVENTORY.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Amendment(pub Vec<Edit>);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Edit {
    /// Creates or replaces a topic. These groups then count as its readers.
    PutTopic {
        config: TopicConfig,
        readers: BTreeSet<String>,
    },
    DeleteTopic(String),
    PutGroup(GroupItem),
    /// With its offsets.
    DeleteGroup(String),
    /// Creates or replaces a user with all its policies. An inventory then has exactly this value.
    PutUser(User),
    DeleteUser(String),
}

impl Amendment {
    /// As many requests as it takes for each to be answered quickly.
    pub fn to_requests(&self) -> Vec<Command> {
        const PAGE_BYTES: usize = 1 << 20;
        let mut pages: Vec<Vec<u8>> = Vec::new();
        for edit in self.0.iter().map(to_json) {
            match pages.last_mut().filter(|page| page.len() < PAGE_BYTES) {
                Some(page) => page.extend([&b","[..], &edit].concat()),
                None => pages.push([&b"["[..], &edit].concat()),
            }
        }
        let request = |page: Vec<u8>| Command::request(request::AMEND_INVENTORY).with_body([&page[..], b"]"].concat());
        pages.into_iter().map(request).collect()
    }
}

pub fn to_json(body: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(body).expect("these bodies have only names as keys")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn order_pins_a_topic_unless_its_owner_says_otherwise() {
        let with = |name: &str, value: &str| TopicConfig {
            attributes: [(name.to_owned(), value.to_owned())].into(),
            ..TopicConfig::new("t", 1)
        };
        let plain = TopicConfig::new("t", 1);
        assert!(!is_pinned(&plain, false) && is_pinned(&plain, true));
        assert!(is_pinned(&TopicConfig { order: true, ..plain }, false));
        assert!(is_pinned(&with(MESSAGE_TYPE, "FIFO"), false) && is_pinned(&with(PLACEMENT, PINNED), false));
        assert!(!is_pinned(&with(PLACEMENT, SPREAD), true));
        assert!(!is_pinned(&TopicConfig::new("%RETRY%g", 1), true));
    }

    #[test]
    fn a_long_amendment_is_split_and_keeps_its_order() {
        let amendment = Amendment((0..100_000).map(|number| Edit::DeleteTopic(format!("t{number}"))).collect());
        let requests = amendment.to_requests();
        let edits = requests.iter().flat_map(|request| serde_json::from_slice::<Amendment>(&request.body).unwrap().0);
        assert!(requests.len() > 1 && edits.eq(amendment.0));
    }
}
