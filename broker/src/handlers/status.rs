//! What the broker says about itself.

use gantry_daemon::config::Keys;
use gantry_protocol::VERSION;
use gantry_protocol::body::{HaClientInfo, HaConnectionInfo, HaRuntimeInfo, KvTable};

use super::{json, with_body};
use crate::node::Node;
use crate::refusal::Answer;
use crate::replica::Standing;

pub fn config(node: &Node) -> Answer {
    with_body(node.config.to_properties().into_bytes())
}

pub fn runtime(node: &Node) -> Answer {
    let (extent, space) = (node.store().extent(), node.store().space()?);
    let used = 1.0 - space.free as f64 / space.total.max(1) as f64;
    let standing = node.replica.standing().borrow().clone();
    let facts = [
        ("brokerVersion", VERSION.to_string()),
        ("brokerVersionDesc", format!("Gantry {}", env!("CARGO_PKG_VERSION"))),
        ("brokerActive", node.readiness().is_ok().to_string()),
        ("bootTimestamp", node.started_ms.to_string()),
        ("commitLogMinOffset", extent.start.to_string()),
        ("commitLogMaxOffset", extent.end.to_string()),
        ("commitLogCommittedOffset", extent.committed.to_string()),
        ("commitLogSyncedOffset", extent.synced.to_string()),
        ("commitLogDiskRatio", format!("{used:.2}")),
        ("role", if standing.epoch_led().is_some() { "master" } else { "slave" }.to_owned()),
    ];
    let mut table = KvTable { table: facts.into_iter().map(|(key, value)| (key.to_owned(), value)).collect() };
    for slave in node.replica.slaves() {
        table.table.insert(format!("slaveLagBytes.{}", slave.replica), slave.lag_bytes.to_string());
    }
    json(&table)
}

pub fn replication(node: &Node) -> Answer {
    let end = node.store().extent().end;
    let standing = node.replica.standing().borrow().clone();
    let slaves = node.replica.slaves().into_iter().map(|slave| HaConnectionInfo {
        addr: slave.address,
        slave_ack_offset: slave.acknowledged,
        diff: slave.lag_bytes,
        in_sync: slave.in_sync,
        ..HaConnectionInfo::default()
    });
    let mut info = HaRuntimeInfo { ha_connection_info: slaves.collect(), ..HaRuntimeInfo::default() };
    info.in_sync_slave_nums = info.ha_connection_info.iter().filter(|slave| slave.in_sync).count() as u32;
    match standing {
        Standing::Master { .. } => (info.master, info.master_commit_log_max_offset) = (true, end),
        Standing::Slave { master_address, .. } => {
            let master_addr = master_address.unwrap_or_default();
            info.ha_client_runtime_info = HaClientInfo { master_addr, max_offset: end, ..HaClientInfo::default() };
        }
        Standing::Waiting { .. } => {}
    }
    json(&info)
}
