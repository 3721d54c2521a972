//! The nameserver's two files: the KV config, and the names of the sets it knew.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use gantry_protocol::{KvConfig, fastjson};
use serde::{Deserialize, Serialize};

use crate::StartError;

type Values = BTreeMap<String, BTreeMap<String, String>>;

/// Apache's `kvConfig.json`, with one more member.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct KvFile {
    config_table: Values,
    /// The same values with their versions, and the deletions.
    gantry_versions: Option<KvConfig>,
}

#[derive(Debug)]
pub struct Files {
    kv_config: PathBuf,
    broker_names: PathBuf,
}

impl Files {
    /// The port keeps apart the memories of nameservers that share a directory.
    pub fn new(kv_config: &Path, port: u16) -> Self {
        Self {
            kv_config: kv_config.to_owned(),
            broker_names: kv_config.with_file_name(format!("brokerNames-{port}.json")),
        }
    }

    pub fn load_kv(&self, now_millis: u64) -> Result<KvConfig, StartError> {
        let damaged = |problem: String| StartError::KvFile { path: self.kv_config.clone(), problem };
        let bytes = match fs::read(&self.kv_config) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(KvConfig::default()),
            read => read.map_err(|error| damaged(error.to_string()))?,
        };
        let file: KvFile = fastjson::from_slice(&bytes).map_err(|error| damaged(error.to_string()))?;
        let Some(mut table) = file.gantry_versions else {
            return KvConfig::unversioned(file.config_table).map_err(|error| damaged(error.to_string()));
        };
        // Whatever differs from the versioned copy was edited by hand, and counts as written now.
        let versioned = values(&table);
        for (namespace, keys) in versioned.iter().chain(&file.config_table) {
            for key in keys.keys() {
                let edited = file.config_table.get(namespace).and_then(|keys| keys.get(key)).map(String::as_str);
                if edited != table.get(namespace, key) {
                    table.write(namespace, key, edited, now_millis).map_err(|error| damaged(error.to_string()))?;
                }
            }
        }
        Ok(table)
    }

    pub async fn save_kv(&self, table: KvConfig) -> io::Result<()> {
        let file = KvFile { config_table: values(&table), gantry_versions: Some(table) };
        replace(self.kv_config.clone(), fastjson::to_vec_pretty(&file)).await
    }

    /// The names are only a hint for the next start, so a damaged file is no reason to refuse it.
    pub fn load_broker_names(&self) -> BTreeSet<String> {
        let names = match fs::read(&self.broker_names) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return BTreeSet::new(),
            Err(error) => Err(error.to_string()),
            Ok(bytes) => fastjson::from_slice(&bytes).map_err(|error| error.to_string()),
        };
        names.unwrap_or_else(|problem| {
            tracing::warn!(path = ?self.broker_names, problem, "cannot tell which brokers to wait for");
            BTreeSet::new()
        })
    }

    pub async fn save_broker_names(&self, names: &BTreeSet<String>) -> io::Result<()> {
        replace(self.broker_names.clone(), fastjson::to_vec_pretty(names)).await
    }
}

fn values(table: &KvConfig) -> Values {
    let keys = |namespace| table.list(namespace).map(|(key, value)| (key.to_owned(), value.to_owned())).collect();
    let mut values: Values = table.namespaces().map(|namespace| (namespace.to_owned(), keys(namespace))).collect();
    values.retain(|_, keys| !keys.is_empty());
    values
}

/// After a crash the file is the old one or the new one. The error names it.
async fn replace(path: PathBuf, bytes: Vec<u8>) -> io::Result<()> {
    let write = move |path: &Path| {
        let directory = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
        fs::create_dir_all(directory)?;
        let mut temporary = tempfile::NamedTempFile::new_in(directory)?;
        temporary.write_all(&bytes)?;
        temporary.as_file().sync_all()?;
        temporary.persist(path)?;
        File::open(directory)?.sync_all()
    };
    let named =
        move || write(&path).map_err(|error| io::Error::new(error.kind(), format!("cannot write {path:?}: {error}")));
    tokio::task::spawn_blocking(named).await?
}
