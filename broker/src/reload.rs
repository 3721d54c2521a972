//! Follows edits of `broker.conf`, as far as its keys can change while the broker runs.

use std::convert::Infallible;
use std::path::PathBuf;
use std::time::Duration;

use gantry_daemon::config::{self, Keys};
use gantry_daemon::files::Edits;
use gantry_protocol::scaling::is_live_key;

use crate::config::BrokerConfig;
use crate::node::{Node, blocking};

const POLL: Duration = Duration::from_secs(1);

/// What a broker's config was [loaded](BrokerConfig::load) from.
#[derive(Clone, Debug)]
pub struct ConfigFile {
    pub path: PathBuf,
    pub nameservers: Option<String>,
}

impl ConfigFile {
    fn parse(&self, content: &[u8]) -> Result<BrokerConfig, String> {
        let loaded = BrokerConfig::load_content(&self.path, content, self.nameservers.as_deref());
        loaded.map(|it| it.config).map_err(|error| error.to_string())
    }
}

impl Node {
    pub async fn follow_config(&self, file: ConfigFile) -> Infallible {
        let mut edits = Edits::default();
        loop {
            tokio::time::sleep(POLL).await;
            let path = file.path.clone();
            let content =
                blocking(move || config::read(&path).map_err(|error| format!("cannot read {path:?}: {error}"))).await;
            // In half of a file, the defaults of the missing keys could delete messages.
            let Some(content) = edits.settled(content) else { continue };
            let file = file.clone();
            match blocking(move || file.parse(&content?)).await {
                Ok(edited) => self.take_edits(&edited),
                Err(problem) => tracing::warn!(?problem, "the edited config is ignored, and would stop the next start"),
            }
        }
    }

    fn take_edits(&self, edited: &BrokerConfig) {
        let mut config = self.journal.file_config();
        let (live, others): (Vec<_>, Vec<_>) = differences(&config, edited).partition(|(key, _)| is_live_key(key));
        if !others.is_empty() {
            let keys: Vec<_> = others.iter().map(|(key, _)| key).collect();
            tracing::info!(?keys, "these edits of the config wait for a restart");
        }
        if !live.is_empty() && live.iter().all(|(key, value)| config.set(key, value).is_ok()) {
            self.journal.file_edited(config);
            tracing::info!(keys = ?live.iter().map(|(key, _)| key).collect::<Vec<_>>(), "config reloaded");
        }
    }
}

/// The keys that differ, with their values in `after`.
pub fn differences(
    before: &BrokerConfig,
    after: &BrokerConfig,
) -> impl Iterator<Item = (&'static str, String)> + use<> {
    before.entries().into_iter().zip(after.entries()).filter(|(before, after)| before != after).map(|(_, after)| after)
}
