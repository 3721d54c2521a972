//! Requests from and about brokers.

use std::time::Instant;

use gantry_protocol::body::{BrokerData, BrokerIdentity, DataVersion, MASTER_ID, MemberGroupResponse, Registration};
use gantry_protocol::{Command, fastjson};

use super::{Answer, json, kv};
use crate::listeners::View;
use crate::routes::ConnectionId;
use crate::state::State;

pub(super) fn register(state: &State, request: &Command, connection: ConnectionId) -> Answer {
    let registration = Registration::parse(&request.fields, &request.body)?;
    let BrokerIdentity { broker_name, broker_id, .. } = registration.broker.clone();
    // Apache's broker marks these topics as ordered.
    let mut answer = kv::namespace(state, kv::ORDERED_TOPICS).map_or_else(Command::success, |table| json(&table));

    let mut routes = state.routes.lock();
    let before = routes.broker_data(&broker_name);
    routes.register(registration, connection, Instant::now())?;
    if let Some(after) = routes.broker_data(&broker_name).filter(|after| Some(after) != before.as_ref()) {
        tracing::info!(broker = ?broker_name, addresses = ?after.broker_addrs, "a broker registered");
    }
    state.brokers_changed.notify_one();
    if let Some((master, replication)) = routes.master_addresses(&broker_name).filter(|_| broker_id != MASTER_ID) {
        answer = answer.with_field("masterAddr", master).with_field("haServerAddr", replication);
    }
    Ok(answer)
}

pub(super) fn unregister(state: &State, request: &Command) -> Answer {
    let broker = BrokerIdentity::parse(&request.fields)?;
    tracing::info!(broker = ?broker.broker_name, address = ?broker.address, "a broker unregistered");
    state.routes.lock().unregister(&broker);
    state.brokers_changed.notify_one();
    Ok(Command::success())
}

pub(super) fn heartbeat(state: &State, request: &Command) -> Answer {
    let (name, address) = (request.fields.required("brokerName")?, request.fields.required("brokerAddr")?);
    state.routes.lock().touch(name, address, Instant::now());
    Ok(Command::success())
}

/// Tells Apache's broker whether it needs to register again.
pub(super) fn compare_version(state: &State, request: &Command) -> Answer {
    let broker = BrokerIdentity::parse(&request.fields)?;
    let theirs: DataVersion = fastjson::from_slice(&request.body)?;
    let ours = state.routes.lock().touch(&broker.broker_name, &broker.address, Instant::now());
    Ok(ours.as_ref().map_or_else(Command::success, json).with_field("changed", ours != Some(theirs)))
}

pub(super) fn clusters(state: &State, view: Option<&View>) -> Answer {
    let mut info = state.routes.lock().cluster_info();
    if let Some(view) = view {
        view.translate_clusters(&mut info);
    }
    Ok(json(&info))
}

pub(super) fn members(state: &State, request: &Command, view: Option<&View>) -> Answer {
    let cluster = request.fields.required::<&str>("clusterName")?.to_owned();
    let name: &str = request.fields.required("brokerName")?;
    let unknown = || BrokerData { cluster, broker_name: name.to_owned(), ..BrokerData::default() };
    let mut broker_member_group = state.routes.lock().broker_data(name).unwrap_or_else(unknown);
    if let Some(view) = view {
        view.translate_set(&mut broker_member_group);
    }
    Ok(json(&MemberGroupResponse { broker_member_group }))
}
