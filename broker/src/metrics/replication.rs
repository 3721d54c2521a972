//! This replica's place in its set, and a master's view of the others.

use std::fmt;

use gantry_daemon::metrics::Page;

use crate::node::Node;
use crate::replica::Standing;

pub fn write(page: &mut Page<'_>, node: &Node) -> fmt::Result {
    let (own_role, is_in_sync) = match *node.replica.standing().borrow() {
        Standing::Master { .. } => ("master", true),
        Standing::Slave { in_sync, .. } => ("slave", in_sync),
        Standing::Waiting { .. } => ("waiting", false),
    };
    let roles = ["master", "slave", "waiting"].map(|role| ([("role", role)], role == own_role));
    page.gauges("gantry_broker_role", "1 for the role that this replica has", roles)?;
    page.gauge("gantry_broker_in_sync", "1 for a master, and for a slave that is in sync", is_in_sync)?;
    let epoch = node.store().epochs().last().map_or(0, |start| start.epoch.0);
    page.gauge("gantry_broker_epoch", "The last epoch in this replica's log", epoch)?;
    let is_registered = node.lister.status.borrow().registered;
    page.gauge("gantry_broker_registered", "1 while a nameserver lists this replica", is_registered)?;
    if own_role == "master" { write_set(page, node) } else { Ok(()) }
}

fn write_set(page: &mut Page<'_>, node: &Node) -> fmt::Result {
    let (slaves, record) = (node.replica.slaves(), node.replica.record());
    let with_fixed_roles = || 1 + slaves.iter().filter(|slave| slave.in_sync).count();
    let in_sync = record.as_ref().map_or_else(with_fixed_roles, |record| record.in_sync.len());
    page.gauge("gantry_replicas_in_sync", "Replicas in sync, with the master", in_sync)?;
    if let Some(record) = record {
        page.gauge("gantry_replicas_wanted", "Replicas that the set should have", record.replicas)?;
        page.gauge("gantry_replicas_min_in_sync", "With fewer in sync, sends are refused", record.min_in_sync)?;
    }
    // Two processes may have been given the same id.
    let mut lags = std::collections::BTreeMap::new();
    for slave in slaves {
        let lag = lags.entry(slave.replica.to_string()).or_default();
        *lag = slave.lag_bytes.max(*lag);
    }
    let lags = lags.iter().map(|(replica, &lag)| ([("replica", replica.as_str())], lag));
    page.gauges("gantry_replica_lag_bytes", "How much of the log a connected slave lacks", lags)
}
