//! This nameserver's copy of the KV config, and the wait for a write to be safe.
//!
//! Nameservers do not know each other. A write travels to the masters, which keep it in their logs and show it to
//! every other nameserver.

use std::io;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use gantry_protocol::{KvConfig, KvError};
use tokio::sync::{Mutex, watch};

use crate::files::Files;

/// Within the 3 s that clients wait.
const CONFIRM_TIMEOUT: Duration = Duration::from_millis(2500);

#[derive(Debug, thiserror::Error)]
pub enum WriteError {
    #[error(transparent)]
    Refused(#[from] KvError),
    #[error(
        "no master broker stored the change within {CONFIRM_TIMEOUT:?}, so it may be lost or not reach other \
         nameservers; try again once a master is up"
    )]
    Unconfirmed,
    #[error("the change is in effect, but will be lost when this nameserver restarts: {0}")]
    Unsaved(#[from] io::Error),
}

pub struct KvStore {
    table: watch::Sender<KvConfig>,
    /// All that brokers have shown to be committed in their logs.
    confirmed: watch::Sender<KvConfig>,
    files: Option<Arc<Files>>,
    /// What the file holds. The lock keeps an older table from being written over a newer one.
    saved: Mutex<KvConfig>,
}

impl KvStore {
    pub fn new(table: KvConfig, files: Option<Arc<Files>>) -> Self {
        Self {
            saved: Mutex::new(table.clone()),
            table: watch::Sender::new(table),
            confirmed: Default::default(),
            files,
        }
    }

    pub fn table(&self) -> watch::Ref<'_, KvConfig> {
        self.table.borrow()
    }

    pub fn subscribe(&self) -> watch::Receiver<KvConfig> {
        self.table.subscribe()
    }

    /// Sets or deletes a key here. Returns the write, for [`Self::make_safe`].
    pub fn write(&self, namespace: &str, key: &str, value: Option<&str>) -> Result<KvConfig, KvError> {
        let mut outcome = Ok(KvConfig::default());
        self.table.send_if_modified(|table| {
            outcome = table.write(namespace, key, value, now_millis());
            outcome.is_ok()
        });
        outcome
    }

    /// Waits until a master holds the write or, where none is to be expected, until the file does.
    pub async fn make_safe(&self, write: &KvConfig, has_keeper: bool) -> Result<(), WriteError> {
        if !has_keeper {
            return Ok(self.save().await?);
        }
        let mut confirmed = self.confirmed.subscribe();
        let shown = tokio::time::timeout(CONFIRM_TIMEOUT, confirmed.wait_for(|table| table.covers(write))).await;
        shown.map(drop).map_err(|_| WriteError::Unconfirmed)
    }

    /// Takes in the table that a broker has committed.
    pub fn learn(&self, committed: &KvConfig) -> Result<(), KvError> {
        merge_into(&self.table, committed)?;
        merge_into(&self.confirmed, committed)
    }

    pub async fn save(&self) -> io::Result<()> {
        let Some(files) = &self.files else { return Ok(()) };
        let mut saved = self.saved.lock().await;
        let table = self.table().clone();
        if table != *saved {
            files.save_kv(table.clone()).await?;
            *saved = table;
        }
        Ok(())
    }
}

fn merge_into(table: &watch::Sender<KvConfig>, news: &KvConfig) -> Result<(), KvError> {
    let mut outcome = Ok(false);
    table.send_if_modified(|table| {
        outcome = table.merge(news);
        outcome == Ok(true)
    });
    outcome.map(drop)
}

pub fn now_millis() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_millis() as u64)
}
