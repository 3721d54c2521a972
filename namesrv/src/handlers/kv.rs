//! The KV config, and the write switches that are kept in it.

use std::time::Duration;

use gantry_protocol::body::KvTable;
use gantry_protocol::{Command, KvConfig, fastjson};
use tokio::sync::Notify;

use super::{Answer, Failure, json};
use crate::state::State;

/// Apache's namespace for fixed lists of queues, by topic.
pub(super) const ORDERED_TOPICS: &str = "ORDER_TOPIC_CONFIG";
/// Has a key for each broker name whose queues are listed as read-only.
pub(super) const WRITES_OFF: &str = "GANTRY_WRITES_OFF";

const MAX_SYNC_HOLD: Duration = Duration::from_secs(30);

pub(super) fn get(state: &State, request: &Command) -> Answer {
    let (namespace, key) = (request.fields.required("namespace")?, request.fields.required("key")?);
    match state.kv.table().get(namespace, key) {
        Some(value) => Ok(Command::success().with_field("value", value)),
        None => Err(Failure::NoKv(format!("with the key {key:?} in the namespace {namespace:?}"))),
    }
}

pub(super) fn list(state: &State, request: &Command) -> Answer {
    let name = request.fields.required("namespace")?;
    Ok(json(&namespace(state, name).ok_or_else(|| Failure::NoKv(format!("in the namespace {name:?}")))?))
}

/// `None` if it is empty.
pub(super) fn namespace(state: &State, name: &str) -> Option<KvTable> {
    let table = state.kv.table().list(name).map(|(key, value)| (key.to_owned(), value.to_owned())).collect();
    Some(KvTable { table }).filter(|namespace| !namespace.table.is_empty())
}

pub(super) async fn set(state: &State, request: &Command, value: Option<&str>) -> Answer {
    let (namespace, key) = (request.fields.required("namespace")?, request.fields.required("key")?);
    if namespace == WRITES_OFF {
        return Err(Failure::Forbidden("this namespace is reserved; use wipeWritePerm and addWritePerm"));
    }
    write(state, namespace, key, value).await?;
    Ok(Command::success())
}

pub(super) async fn switch_writes(state: &State, request: &Command, on: bool) -> Answer {
    let name = request.fields.required("brokerName")?;
    let topics = state.routes.lock().topic_count(name);
    // A mistyped name must not leave a switch behind that surprises a later broker.
    if on || topics.is_some() {
        write(state, WRITES_OFF, name, (!on).then_some("true")).await?;
        tracing::info!(broker = ?name, on, "switched a broker's writes");
    }
    Ok(Command::success().with_field(if on { "addTopicCount" } else { "wipeTopicCount" }, topics.unwrap_or(0)))
}

async fn write(state: &State, namespace: &str, key: &str, value: Option<&str>) -> Result<(), Failure> {
    let write = state.kv.write(namespace, key, value)?;
    let has_keeper = state.routes.lock().has_kv_keeper();
    Ok(state.kv.make_safe(&write, has_keeper).await?)
}

/// Takes in a broker's table, and answers with ours as soon as that has more. Otherwise the answer is empty.
pub(super) async fn sync(state: &State, request: &Command, next_sync: &Notify) -> Answer {
    let hold = Duration::from_millis(request.fields.required("holdMillis")?).min(MAX_SYNC_HOLD);
    let theirs: KvConfig = fastjson::from_slice(&request.body)?;
    state.kv.learn(&theirs)?;
    next_sync.notify_waiters();
    let mut ours = state.kv.subscribe();
    tokio::select! {
        biased;
        Ok(ours) = ours.wait_for(|ours| !theirs.covers(ours)) => Ok(json(&*ours)),
        _ = tokio::time::timeout(hold, next_sync.notified()) => Ok(Command::success()),
    }
}
