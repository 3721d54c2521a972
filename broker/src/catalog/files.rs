//! The JSON files in `config/`, in Apache's format: written for people and scripts, read only to seed an empty store.

use std::path::{Path, PathBuf};
use std::{fs, io};

use gantry_protocol::body::{
    BloomBits, ConsumerFilter, ConsumerFilterTable, ConsumerOffsetTable, DataVersion, DelayOffsetTable,
    SubscriptionData, SubscriptionGroupConfig, SubscriptionGroupTable, TopicConfig, TopicConfigTable, TopicFilters,
};
use gantry_protocol::{LogOffset, QueueOffset, fastjson};
use serde::de::DeserializeOwned;

use super::{ByName, Catalog, Group, Import, slot};
use crate::consumers::bitmap;
use crate::topics;

const TOPICS: &str = "topics.json";
const GROUPS: &str = "subscriptionGroup.json";
const OFFSETS: &str = "consumerOffset.json";
const FILTERS: &str = "consumerFilter.json";
const DELAYS: &str = "delayOffset.json";
/// The bit in Apache's table of forbidden topics.
const FORBIDS_READING: i32 = 4;
/// Apache drops every filter if one was made for a bitmap of another size than its own.
const APACHE_BITMAP_BITS: u32 = 112;

#[derive(Debug, thiserror::Error)]
#[error("cannot seed the empty store from {file:?}: {reason}; repair the file or remove it")]
pub struct ImportError {
    pub file: PathBuf,
    pub reason: String,
}

impl Catalog {
    pub fn data_version(&self) -> DataVersion {
        DataVersion { counter: self.version, ..DataVersion::default() }
    }

    pub fn topic_table(&self, built_in: &ByName<TopicConfig>) -> TopicConfigTable {
        let mut table = built_in.clone();
        table.extend(self.topics.iter().map(|(name, topic)| (name.clone(), topic.config.clone())));
        TopicConfigTable { data_version: self.data_version(), topic_config_table: table }
    }

    pub fn group_table(&self) -> SubscriptionGroupTable {
        let table = self.groups.iter().map(|(name, group)| (name.clone(), group.config.clone())).collect();
        let forbid = |topic: &String| (topic.clone(), FORBIDS_READING);
        let forbidden_table =
            self.forbidden.iter().map(|(group, topics)| (group.clone(), topics.iter().map(forbid).collect())).collect();
        SubscriptionGroupTable { data_version: self.data_version(), subscription_group_table: table, forbidden_table }
    }

    pub fn delay_table(&self) -> DelayOffsetTable {
        let offset_table = self.timers.levels().map(|(level, delivered)| (level, delivered.0)).collect();
        DelayOffsetTable { data_version: self.data_version(), offset_table }
    }

    fn filter_table(&self) -> ConsumerFilterTable {
        let mut table = ConsumerFilterTable::default();
        for (topic, groups) in &self.filters {
            let describe = |group: &String, expression: &String| ConsumerFilter {
                topic: topic.clone(),
                consumer_group: group.clone(),
                expression_type: SubscriptionData::SQL.to_owned(),
                expression: expression.clone(),
                bloom_filter_data: BloomBits {
                    bit_num: APACHE_BITMAP_BITS,
                    bit_pos: bitmap::positions(expression).into(),
                },
            };
            let group_filter_data =
                groups.iter().map(|(group, filter)| (group.clone(), describe(group, &filter.expression))).collect();
            table.filter_data_by_topic.insert(topic.clone(), TopicFilters { topic: topic.clone(), group_filter_data });
        }
        table
    }

    pub fn offset_table(&self) -> ConsumerOffsetTable {
        let mut table = ConsumerOffsetTable { data_version: self.data_version(), ..Default::default() };
        for (topic, groups) in &self.offsets {
            for (group, queues) in groups.iter().filter(|(_, queues)| !queues.is_empty()) {
                let queues = queues.iter().map(|(&queue_id, offset)| (queue_id, offset.0 as i64)).collect();
                table.offset_table.insert(ConsumerOffsetTable::key(topic, group), queues);
            }
        }
        table
    }
}

/// What the files should say, taken from the catalog so that it need not stay locked while they are written.
pub struct Export(TopicConfigTable, SubscriptionGroupTable, ConsumerOffsetTable, ConsumerFilterTable, DelayOffsetTable);

impl Export {
    pub fn of(catalog: &Catalog) -> Self {
        Self(
            catalog.topic_table(&ByName::new()),
            catalog.group_table(),
            catalog.offset_table(),
            catalog.filter_table(),
            catalog.delay_table(),
        )
    }

    /// Not synced: the log is the truth, and every start writes these anew.
    pub fn write(&self, dir: &Path) -> io::Result<()> {
        fs::create_dir_all(dir)?;
        for (name, content) in [
            (TOPICS, fastjson::to_vec_pretty(&self.0)),
            (GROUPS, fastjson::to_vec_pretty(&self.1)),
            (OFFSETS, fastjson::to_vec_pretty(&self.2)),
            (FILTERS, fastjson::to_vec_pretty(&self.3)),
            (DELAYS, fastjson::to_vec_pretty(&self.4)),
        ] {
            let draft = dir.join(format!("{name}.new"));
            fs::write(&draft, content)?;
            fs::rename(draft, dir.join(name))?;
        }
        Ok(())
    }
}

/// Reads whichever of the files exist.
pub fn import(dir: &Path) -> Result<Import, ImportError> {
    let (import, unfit) = import_what_fits(dir)?;
    unfit.into_iter().next().map_or(Ok(import), Err)
}

/// Leaves out the topics and groups that a broker would refuse, and says why for each.
pub fn import_what_fits(dir: &Path) -> Result<(Import, Vec<ImportError>), ImportError> {
    let invalid = |name: &str, reason: String| ImportError { file: dir.join(name), reason };
    let (mut import, mut unfit) = (Import::default(), Vec::new());
    for (name, config) in read::<TopicConfigTable>(dir, TOPICS)?.topic_config_table {
        if !topics::is_reserved(&name) {
            let config = TopicConfig { topic_name: name, ..config };
            match topics::validate(&config) {
                Ok(()) => import.topics.push(config),
                Err(reason) => unfit.push(invalid(TOPICS, reason)),
            }
        }
    }
    let groups = read::<SubscriptionGroupTable>(dir, GROUPS)?;
    for (group, topics) in groups.forbidden_table {
        for (topic, _) in topics.into_iter().filter(|(_, bits)| bits & FORBIDS_READING != 0) {
            slot(&mut import.forbidden, &group).insert(topic);
        }
    }
    for (topic, filters) in read::<ConsumerFilterTable>(dir, FILTERS)?.filter_data_by_topic {
        let expressions = filters.group_filter_data.into_iter().map(|(group, filter)| (group, filter.expression));
        import.filters.insert(topic, expressions.collect());
    }
    for (name, config) in groups.subscription_group_table {
        if let Err(error) = gantry_protocol::name::validate_group(&name) {
            unfit.push(invalid(GROUPS, error.to_string()));
            continue;
        }
        import
            .groups
            .push(Group { config: SubscriptionGroupConfig { group_name: name, ..config }, created_at: LogOffset(0) });
    }
    for (key, queues) in read::<ConsumerOffsetTable>(dir, OFFSETS)?.offset_table {
        let (topic, group) = ConsumerOffsetTable::split_key(&key)
            .ok_or_else(|| invalid(OFFSETS, format!("{key:?} is not topic@group")))?;
        if topics::is_reserved(topic) {
            // They count in Apache's hidden queues, whose messages do not come along.
            continue;
        }
        let stored = queues.into_iter().filter_map(|(id, offset)| Some((id, QueueOffset(offset.try_into().ok()?))));
        slot(slot(&mut import.offsets, topic), group).extend(stored);
    }
    Ok((import, unfit))
}

/// One file. If it does not exist, the table is empty.
pub fn read<T: Default + DeserializeOwned>(dir: &Path, name: &str) -> Result<T, ImportError> {
    let file = dir.join(name);
    let reason = match fs::read(&file).map(|bytes| fastjson::from_slice(&bytes)) {
        Ok(Ok(table)) => return Ok(table),
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(T::default()),
        Ok(Err(error)) => error.to_string(),
        Err(error) => error.to_string(),
    };
    Err(ImportError { file, reason })
}

#[cfg(test)]
mod tests {
    use gantry_store::Machine;

    use super::*;
    use crate::catalog::Change;

    fn exported() -> (tempfile::TempDir, Import) {
        let import = Import {
            topics: vec![TopicConfig::new("orders", 4)],
            groups: vec![Group { config: SubscriptionGroupConfig::new("billing"), created_at: LogOffset(0) }],
            offsets: [("orders".into(), [("billing".into(), [(3, QueueOffset(70))].into())].into())].into(),
            forbidden: [("billing".into(), ["secrets".into()].into())].into(),
            filters: [("orders".into(), [("billing".into(), "note = '\"\n'".into())].into())].into(),
            hidden: false,
        };
        let (mut catalog, dir) = (Catalog::default(), tempfile::tempdir().unwrap());
        catalog.apply(Change::Initialise(import.clone()), &mut Vec::new());
        Export::of(&catalog).write(dir.path()).unwrap();
        (dir, import)
    }

    #[test]
    fn exported_files_seed_the_same_catalog() {
        let (dir, expected) = exported();
        assert_eq!(import(dir.path()).unwrap(), expected);
        assert_eq!(import(&dir.path().join("absent")).unwrap(), Import::default());
    }

    #[test]
    fn a_spoiled_file_is_named_and_never_read_as_an_empty_table() {
        for name in [TOPICS, GROUPS, OFFSETS, FILTERS] {
            let (dir, _) = exported();
            let sound = fs::read(dir.path().join(name)).unwrap();
            for spoiled in [&b""[..], b"{}", &sound[..sound.len() / 2], &[0; 99], &[&sound[..], b"junk"].concat()] {
                fs::write(dir.path().join(name), spoiled).unwrap();
                assert!(import(dir.path()).unwrap_err().to_string().contains(name));
            }
        }
    }
}
