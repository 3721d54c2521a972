//! The settings that follow the config file: sets come and go without restarting nameservers.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use crate::NamesrvConfig;
use crate::listeners::View;
use crate::state::State;

const PERIOD: Duration = Duration::from_secs(1);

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
    let mut last_read = None;
    loop {
        tokio::time::sleep(PERIOD).await;
        let read = Some(std::fs::read(path).map_err(|error| error.kind()));
        if read != last_read {
            last_read = read;
            match NamesrvConfig::from_file(path) {
                Ok(loaded) => *state.live.lock() = Live::new(&loaded.config),
                Err(error) => tracing::warn!(%error, "the edited config file is ignored"),
            }
        }
    }
}
