//! The state of replication, as tools ask it.

use gantry_protocol::body::{HaClientInfo, HaConnectionInfo, HaRuntimeInfo};

use super::json;
use crate::node::Node;
use crate::refusal::Answer;
use crate::replica::Standing;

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
