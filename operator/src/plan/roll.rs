//! Restarts outdated brokers: slaves first, each back in sync, then a handover, and then the old master.
//!
//! Each step follows from what exists, so a roll needs no memory, and an edit that is reverted simply rolls back.

use gantry_replication::ReplicaId;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use super::{Move, Step, orders, pod};
use crate::cluster::Cluster;
use crate::events::Event;
use crate::finding::Finding;
use crate::health::{Health, health};
use crate::names::Set;
use crate::observed::Observed;
use crate::validate::Settings;

pub const ROLLING: &str = "Rolling";
const STOPPED: &str = "RollStopped";

/// How the present spec has fared in the whole cluster.
pub enum Trial {
    /// A pod with it is ready, so all sets may roll at once.
    Passed,
    /// This set tries it first.
    Open(Option<String>),
    /// Why a pod with it does not run.
    Failed(String),
}

pub fn trial(cluster: &Cluster, settings: &Settings, observed: &Observed) -> Trial {
    let (mut passed, mut canary) = (false, None);
    for set in cluster.sets() {
        let outdated = pod::outdated(cluster, settings, observed, &set);
        if let Some(failure) = failure(observed, &set, &outdated) {
            return Trial::Failed(failure);
        }
        passed |= current(observed, &set, &outdated).any(|pod| health(pod) == Health::Ready);
        canary = canary.or((!outdated.is_empty()).then_some(set.name));
    }
    if passed { Trial::Passed } else { Trial::Open(canary) }
}

fn current<'a>(
    observed: &'a Observed,
    set: &'a Set,
    outdated: &'a [(ReplicaId, &Pod)],
) -> impl Iterator<Item = &'a Pod> {
    let others = set.replicas().filter(|(replica, _)| outdated.iter().all(|(its, _)| its != replica));
    others.filter_map(|(_, name)| observed.broker_pod(set, &name))
}

fn failure(observed: &Observed, set: &Set, outdated: &[(ReplicaId, &Pod)]) -> Option<String> {
    current(observed, set, outdated).find_map(|pod| match health(pod) {
        Health::Failing(why) => Some(format!("{} {why}", pod.name_any())),
        _ => None,
    })
}

/// The next move of a set that has outdated pods. Its StatefulSet and config must be current.
pub fn next(observed: &Observed, set: &Set, outdated: &[(ReplicaId, &Pod)], trial: &Trial) -> Move {
    let note = |words: String| Finding::new(ROLLING, format!("{} {words}", set.name));
    let wait = |words| Move { step: None, note: note(words) };
    if let Some(pod) = serving_nobody(observed, set, outdated) {
        return restart(pod, "it was not serving, and the spec has changed since it was created", &note);
    }
    match trial {
        Trial::Failed(why) => {
            let message = format!("{} restarts no more pods, because {why}. Correct or revert the edit", set.name);
            return Move { step: None, note: Finding::new(STOPPED, message) };
        }
        Trial::Open(Some(canary)) if *canary != set.name => {
            return wait(format!("waits for {canary} to try the new spec"));
        }
        _ => {}
    }
    if let Some(pod) = observed.first_unsound(set, set.replicas) {
        return wait(format!("waits for {pod} to be ready and in sync"));
    }
    let Some(record) = observed.record(set).filter(|record| record.order.is_none() && record.replicas == set.wanted)
    else {
        return wait("waits for its handover or its change of replicas to end".to_owned());
    };
    match outdated.iter().find(|(replica, _)| record.master != Some(*replica)) {
        Some((_, slave)) => restart(slave, "it is a slave, and was started from an earlier spec", &note),
        None => match orders::hand_over(observed, set, set.wanted, "so that the master can restart") {
            Some(step) => Move { step: Some(step), note: note("hands over to a restarted slave".to_owned()) },
            None => wait("waits for a slave on a node that is not cordoned".to_owned()),
        },
    }
}

/// An outdated pod that can go at no cost, and that the present spec may cure.
fn serving_nobody<'a>(observed: &Observed, set: &Set, outdated: &[(ReplicaId, &'a Pod)]) -> Option<&'a Pod> {
    let (record, master) = (observed.record(set), observed.master_pod(set));
    let is_member = |replica| record.as_ref().is_some_and(|record| record.member(replica).is_some());
    let is_of_another_roll = |pod| master.is_some_and(|master| pod::revision(master) != pod::revision(pod));
    let found = outdated.iter().find(|(replica, pod)| match health(pod) {
        // A member that has crashed once must come back as it was, and not with a spec that is known to fail.
        Health::Failing(_) => !is_member(*replica) || failure(observed, set, outdated).is_none(),
        health => {
            [Health::Unready, Health::STARTING].contains(&health) && !is_member(*replica) && is_of_another_roll(pod)
        }
    });
    found.map(|(_, pod)| *pod)
}

fn restart(pod: &Pod, why: &str, note: &impl Fn(String) -> Finding) -> Move {
    let event = Event::normal("Restarted", format!("Deleted Pod {}: {why}", pod.name_any()));
    Move { step: Some(Step::delete::<Pod>(&pod.metadata, event)), note: note(format!("restarts {}", pod.name_any())) }
}
