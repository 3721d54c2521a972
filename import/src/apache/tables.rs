//! Apache's files in `config/`: topics, groups, offsets, filters and modes, and what they tell of things that stay behind.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use gantry_broker::offline::{self, ABANDONED_TOPIC, Import};
use gantry_protocol::QueueOffset;
use gantry_protocol::body::{ConsumerOffsetTable, DelayOffsetTable, TopicConfig, TopicConfigTable};
use gantry_protocol::pop::{ConsumeMode, ModeSetting};
use serde::Deserialize;
use serde_json::Value;

use super::names_in;
use crate::error::{ImportError, Result};
use crate::report::Report;

const NEEDED: [&str; 4] = ["topics.json", "subscriptionGroup.json", "consumerOffset.json", "delayOffset.json"];

/// A file, the table in it, and what its entries are.
const FOREIGN_TABLES: [(&str, &str, &str); 3] = [
    ("topicQueueMapping.json", "topicQueueMappingInfoMap", "the mappings of static topics, which become plain ones"),
    ("tieredStoreMetadata.json", "topicMetadataTable", "the messages that only tiered storage has, of the topics"),
    ("lmqConsumerOffset.json", "lmqOffsetTable", "the offsets in light queues (LMQ)"),
];

/// By topic and group.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ModeTable {
    message_request_mode_map: BTreeMap<String, BTreeMap<String, ConsumeMode>>,
}

pub struct Tables {
    pub import: Import,
    /// Which groups pop.
    pub modes: Vec<ModeSetting>,
    /// Every topic that Apache has, whether it is carried or not.
    pub known_topics: BTreeSet<String>,
    /// Also those in Apache's hidden topics.
    all_offsets: ConsumerOffsetTable,
    delivered: BTreeMap<u32, u64>,
}

impl Tables {
    pub fn read(root: &Path, report: &mut Report) -> Result<Self> {
        let dir = &root.join("config");
        for (name, file) in NEEDED.map(|name| (name, dir.join(name))).into_iter().filter(|(_, file)| !file.exists()) {
            let reason = match dir.join(format!("{name}.bak")).exists() {
                true => format!("it is missing; the broker would use {name}.bak, so copy that in its place"),
                false if name == NEEDED[0] => "it is missing, and without it no topic exists".to_owned(),
                false => continue,
            };
            return Err(ImportError::BadFile { file, reason });
        }
        let (mut import, unfit) = offline::import_what_fits(dir)?;
        unfit.into_iter().for_each(|unfit| report.leave(format_args!("a topic or group: {}", unfit.reason)));
        let all_topics = offline::read_table::<TopicConfigTable>(dir, NEEDED[0])?.topic_config_table;
        import.topics.extend(all_topics.contains_key(ABANDONED_TOPIC).then(|| TopicConfig::new(ABANDONED_TOPIC, 1)));
        import.topics.retain(|topic| is_carried(topic, report));
        name_the_rest(dir, report)?;
        let mut modes = Vec::new();
        for (topic, groups) in
            offline::read_table::<ModeTable>(dir, "messageRequestMode.json")?.message_request_mode_map
        {
            let setting = |(consumer_group, mode)| ModeSetting { topic: topic.clone(), consumer_group, mode };
            modes.extend(groups.into_iter().map(setting));
        }
        Ok(Self {
            import,
            modes,
            known_topics: all_topics.into_keys().collect(),
            all_offsets: offline::read_table(dir, NEEDED[2])?,
            delivered: offline::read_table::<DelayOffsetTable>(dir, NEEDED[3])?.offset_table,
        })
    }

    /// The offset of one of Apache's own services in a hidden queue.
    pub fn progress(&self, topic: &str, group: &str, queue_id: u32) -> Option<QueueOffset> {
        let queues = self.all_offsets.offset_table.get(&ConsumerOffsetTable::key(topic, group))?;
        u64::try_from(*queues.get(&queue_id)?).ok().map(QueueOffset)
    }

    /// The first message in a delay level's queue that has not been delivered.
    pub fn first_delayed(&self, queue_id: u32) -> QueueOffset {
        QueueOffset(self.delivered.get(&queue_id.saturating_add(1)).copied().unwrap_or(0))
    }
}

fn is_carried(topic: &TopicConfig, report: &mut Report) -> bool {
    let (name, has) = (&topic.topic_name, |key, value| topic.attributes.get(key).is_some_and(|it| it == value));
    if has("cleanup.policy", "COMPACTION") {
        report.leave(format_args!("the compacted messages of topic {name} that have left the log; it is now plain"));
    }
    let is_batched = has("queue.type", "BatchCQ");
    if is_batched {
        report.leave(format_args!("topic {name}, whose queues hold whole batches (BatchCQ)"));
    }
    !is_batched
}

fn name_the_rest(dir: &Path, report: &mut Report) -> Result<()> {
    for (file, table, what) in FOREIGN_TABLES {
        let content = offline::read_table::<Value>(dir, file)?;
        report.leave_named(what, content[table].as_object().into_iter().flat_map(|table| table.keys()));
    }
    if !names_in(&dir.join("users"))?.is_empty() {
        report.leave("users and their policies, if it had any; `gantry backup` reads them from a running broker");
    }
    Ok(())
}
