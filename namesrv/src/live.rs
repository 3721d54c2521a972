//! The settings that follow the config file: sets come and go without restarting nameservers.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use gantry_daemon::config::{self, ConfigError, Source};
use gantry_daemon::files::Edits;

use crate::NamesrvConfig;
use crate::listeners::View;
use crate::state::State;

/// An edit takes effect once it has been read twice.
const PERIOD: Duration = Duration::from_millis(500);

pub struct Live {
    pub expected_broker_names: Vec<String>,
    pub broker_addresses: Vec<String>,
    pub(crate) views: BTreeMap<String, View>,
    blind: View,
}

impl Live {
    pub fn new(config: &NamesrvConfig) -> Arc<Self> {
        Arc::new(Self {
            expected_broker_names: config.expected_broker_names.clone(),
            broker_addresses: config.broker_addresses.clone(),
            views: View::all(&config.advertised),
            blind: View::default(),
        })
    }

    pub fn view(&self, listener: &str) -> &View {
        self.views.get(listener).unwrap_or(&self.blind)
    }
}

pub async fn follow(state: &State, config_file: Option<&Path>) -> Infallible {
    let Some(path) = config_file else { return std::future::pending().await };
    let mut edits = Edits::default();
    loop {
        tokio::time::sleep(PERIOD).await;
        // Half of a file would take brokers out of the routes, and clients keep a route for 30 s.
        let Some(content) = edits.settled(config::read(path).map_err(|error| error.to_string())) else { continue };
        match content.and_then(|content| parse(path, &content).map_err(|error| error.to_string())) {
            Ok(edited) => *state.live.lock() = Live::new(&edited),
            Err(error) => tracing::warn!(?path, %error, "the edited config file is ignored"),
        }
    }
}

fn parse(path: &Path, content: &[u8]) -> Result<NamesrvConfig, ConfigError> {
    let mut source = Source::default();
    source.add_bytes(&path.to_string_lossy(), content)?;
    Ok(source.load()?.config)
}
