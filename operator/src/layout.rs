//! Which sets and replicas must run now. That is more than the spec says while some have yet to leave safely.

use std::collections::BTreeSet;

use kube::ResourceExt;

use crate::cluster::Cluster;
use crate::crd::Phase;
use crate::health::health;
use crate::names::{Fate, Set, set_index};
use crate::observed::{Observed, capacity};
use crate::plan::{config_problem, has_every_file, outdated};
use crate::validate::Settings;

/// The spec's sets, and any other that the status or an object shows.
pub fn known_sets(cluster: &Cluster, observed: &Observed) -> Vec<Set> {
    let brokers = &cluster.spec.brokers;
    let objects = observed
        .leases
        .iter()
        .map(ResourceExt::name_any)
        .chain(observed.stateful_sets.iter().map(ResourceExt::name_any));
    let names = objects.chain(cluster.status.sets.iter().map(|set| set.name.clone()));
    let indexes: BTreeSet<_> =
        names.filter_map(|name| set_index(&cluster.name, &name)).chain(0..brokers.sets).collect();
    let set = |index| {
        let set = Set::new(&cluster.name, index, brokers.replicas);
        match cluster.status.set(&set.name).map(|status| status.phase) {
            _ if index < brokers.sets => set,
            Some(Phase::Removing) => Set { fate: Fate::Removed, replicas: 0, wanted: 0, ..set },
            _ => Set { fate: Fate::Leaves, ..set },
        }
    };
    indexes.into_iter().map(set).collect()
}

/// Without `settings`, the spec is invalid and nothing rolls.
pub fn lay_out(cluster: &mut Cluster, settings: Option<&Settings>, observed: &Observed) {
    let mut sets = known_sets(cluster, observed);
    for set in sets.iter_mut().filter(|set| set.fate != Fate::Removed) {
        set.wanted += u32::from(settings.is_some_and(|settings| needs_stand_in(cluster, settings, observed, set)));
        set.replicas = set.wanted.max(holders(observed, set));
    }
    cluster.all_sets = sets;
}

/// A set that cannot spare a replica gets one more for as long as it rolls.
fn needs_stand_in(cluster: &Cluster, settings: &Settings, observed: &Observed, set: &Set) -> bool {
    set.wanted <= cluster.spec.brokers.min_in_sync.max(1)
        && config_problem(settings, observed, set).is_none()
        && has_every_file(cluster, observed)
        && outdated(cluster, settings, observed, set).iter().any(|(_, pod)| health(pod).is_running())
}

/// How many replicas may hold something that no other has (rules 10 and 11).
fn holders(observed: &Observed, set: &Set) -> u32 {
    match observed.record(set).filter(|record| !record.is_blank()) {
        Some(record) => record.in_sync.iter().map(|member| member.replica.0 + 1).fold(record.replicas, u32::max),
        None => {
            let bound = observed.claims_of(set).into_iter().filter(|(_, claim)| capacity(claim).is_some());
            bound.map(|(replica, _)| replica.0 + 1).filter(|&count| count <= MOST_REPLICAS).max().unwrap_or(0)
        }
    }
}

/// The CRD's limit, and a stand-in.
const MOST_REPLICAS: u32 = 6;
