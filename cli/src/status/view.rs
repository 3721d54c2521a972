//! What is wrong with a cluster, and the screen that shows it.

use gantry_operator::crd::{ClusterStatus, Phase};

use super::survey::{Disk, Replica, Role, Set, Status};
use crate::output::units::{bytes, maybe, now_ms, span};
use crate::output::{Table, safe};

pub fn problems(status: &Status, reported: Option<&ClusterStatus>) -> Vec<String> {
    let mut found = Vec::new();
    for set in status.sets.iter().filter(|set| set.phase != Some(Phase::Removing)) {
        found.extend(problems_of_set(set));
    }
    if status.sets.is_empty() {
        let why = if reported.is_some() { "the operator has reported none" } else { "none has registered" };
        found.push(format!("There is no replica set: {why}"));
    }
    if status.nameservers.is_empty() {
        found.push("No nameserver is running".to_owned());
    }
    let silent = status.nameservers.iter().filter_map(|it| Some((&it.address, it.error.as_ref()?)));
    found.extend(silent.map(|(address, error)| format!("The nameserver {address} does not answer: {error}")));
    for condition in reported.iter().flat_map(|it| &it.conditions) {
        let is_bad = match condition.type_.as_str() {
            "Ready" | "Reconciled" => condition.status == "False",
            "Degraded" => condition.status == "True",
            _ => ["RollStopped", "InvalidConfig", "DrainBlocked", "VolumeLimitReached"].contains(&&*condition.reason),
        };
        let problem = format!("{}: {}", condition.reason, condition.message);
        if is_bad && !found.contains(&problem) {
            found.push(problem);
        }
    }
    found
}

fn problems_of_set(set: &Set) -> Vec<String> {
    let is_led = set.replicas.iter().any(|replica| replica.role == Some(Role::Master));
    let mut found = Vec::from_iter((!is_led).then(|| format!("{} has no master that answers", set.name)));
    for Replica { name, role, error, in_sync, disk, disk_used_percent, has_too_few_in_sync, .. } in &set.replicas {
        found.extend(match (role, error) {
            (None, error) => Some(format!("{name} does not answer: {}", maybe(error.as_ref()))),
            (_, Some(why)) => Some(format!("{name} is not ready: {why}")),
            _ => (is_led && *in_sync == Some(false)).then(|| format!("{name} is not in sync")),
        });
        found.extend(has_too_few_in_sync.then(|| format!("{} refuses sends: too few replicas are in sync", set.name)));
        found.extend(match disk {
            Disk::Fine => None,
            Disk::Filling => Some(format!("The disk of {name} is {}% full", maybe(*disk_used_percent))),
            Disk::Full => Some(format!("The disk of {name} is full, so it stores no more messages")),
        });
    }
    found
}

pub fn text(status: &Status) -> String {
    let mut table = Table::new("SET REPLICA ROLE IN-SYNC >LAG >LOG >DISK >IN/S >OUT/S >UP VERSION");
    let rate = |rate: Option<f64>| maybe(rate.map(|rate| format!("{rate:.0}")));
    for set in &status.sets {
        let phase = set.phase.filter(|phase| *phase != Phase::Serving).map(|phase| format!("({phase:?})"));
        for replica in &set.replicas {
            let role = match replica.role {
                Some(Role::Master) => "master",
                Some(Role::Slave) => "slave",
                None => "DOWN",
            };
            table.row(&[
                &format!("{}{}", set.name, maybe(phase.as_ref())),
                &replica.name,
                &role,
                &maybe(replica.in_sync.map(|it| if it { "yes" } else { "NO" })),
                &maybe(replica.lag_bytes.map(bytes)),
                &maybe(replica.log_bytes.map(bytes)),
                &maybe(replica.disk_used_percent.map(|used| format!("{used}%"))),
                &rate(replica.messages_in_per_second),
                &rate(replica.messages_out_per_second),
                &maybe(replica.started_ms.map(|started| span(now_ms().saturating_sub(started)))),
                &maybe(replica.version.as_ref()),
            ]);
        }
    }
    let place = maybe(status.namespace.as_ref().map(|namespace| format!(" in namespace {namespace}")));
    let verdict = if status.problems.is_empty() { "healthy" } else { "NOT HEALTHY" };
    let (answering, all) =
        (status.nameservers.iter().filter(|it| it.error.is_none()).count(), status.nameservers.len());
    let name = if status.cluster.is_empty() { "The cluster".to_owned() } else { safe(&status.cluster) };
    let problems: String = status.problems.iter().map(|problem| format!("\n! {}", safe(problem))).collect();
    format!("{name}{place} is {verdict}. Nameservers that answer: {answering}/{all}\n\n{table}\n{problems}")
}
