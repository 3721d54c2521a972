//! Reading the broker's config, and changing it while it runs.

use std::time::Duration;

use gantry_daemon::config::{Keys, Source};
use gantry_protocol::scaling::is_live_key;
use gantry_protocol::{Command, fastjson};

use super::{Context, with_body};
use crate::catalog::Change;
use crate::config::BrokerConfig;
use crate::live;
use crate::node::{Node, now_ms};
use crate::refusal::{Answer, Refusal};

const MAX_CHANGE_BYTES: usize = 64 << 10;
/// mqadmin sends a change to the slaves too, right after their master.
const SLAVE_PATIENCE: Duration = Duration::from_secs(2);

pub fn get(node: &Node) -> Answer {
    let version = fastjson::to_vec(&node.store().machine().data_version());
    Ok(with_body(node.live().config.to_properties().into_bytes())?
        .with_field("version", String::from_utf8_lossy(&version)))
}

pub async fn update(Context { node, .. }: Context, request: Command) -> Answer {
    if request.body.len() > MAX_CHANGE_BYTES {
        return Err(Refusal::failed(format_args!("a config change may have at most {MAX_CHANGE_BYTES} bytes")));
    }
    let mut source = Source::default();
    source.add_bytes("the request", &request.body).map_err(Refusal::failed)?;
    let keys: Vec<_> = source.keys().collect();
    if let Some(key) = keys.iter().find(|key| !is_live_key(key)) {
        let cause = if BrokerConfig::NAMES.contains(key) {
            "cannot change while the broker runs"
        } else {
            "is not a key of this broker"
        };
        return Err(Refusal::denied(format_args!("{key:.80?} {cause}; nothing was changed")));
    }
    let wanted = source.load_over(node.live().config.clone()).map_err(Refusal::failed)?.config;
    match node.term() {
        Ok(term) => {
            term.commit(Change::Settings(live::settings(&node.journal.file_config(), &wanted, &keys, now_ms()))).await?
        }
        Err(_) if !node.is_elected() && node.journal.becomes(&wanted, SLAVE_PATIENCE).await => {}
        Err(refusal) => return Err(refusal),
    }
    tracing::info!(?keys, "config changed");
    node.routes_published().await;
    Ok(Command::success())
}
