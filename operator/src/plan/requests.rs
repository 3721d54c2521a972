//! What users ask for by annotating the cluster.
//!
//! A request is removed once it is carried out or refused, so that it cannot strike again in another situation.

use gantry_replication::{OrderError, Record, ReplicaId};
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use serde_json::json;

use super::orders::{handover_ordered, unfit_heir};
use super::{Action, Manifest, Step, lease};
use crate::cluster::{Cluster, Request, RequestKind};
use crate::events::Event;
use crate::names::{Fate, Set};
use crate::observed::Observed;

/// The steps that grant a request, or why it is refused. `None` while it has to wait for another write.
type Answer = Option<Result<Vec<Step>, String>>;

pub fn answer(cluster: &Cluster, observed: &Observed, Request { kind, target }: &Request) -> Vec<Step> {
    let dismiss = |event| Step {
        action: Action::Dismiss(event),
        manifest: Manifest::patch_of(cluster, json!({"metadata": {"annotations": {kind.annotation(): null}}})),
    };
    let (answer, event) = match kind {
        RequestKind::AbandonBacklog => {
            let note = format!("{target} will be removed with whatever it still holds, as requested");
            (abandon(cluster, target), Some(Event::warning("BacklogAbandoned", note)))
        }
        _ => (about_a_pod(cluster, observed, *kind, target), None),
    };
    match answer {
        Some(Ok(steps)) => steps.into_iter().chain([dismiss(event)]).collect(),
        Some(Err(why)) => {
            let note = format!("Refused {}={target:?}: {why}", kind.annotation());
            vec![dismiss(Some(Event::warning("RequestRefused", note)))]
        }
        None => Vec::new(),
    }
}

/// The status remembers it, and must have done so before the annotation goes.
fn abandon(cluster: &Cluster, name: &str) -> Answer {
    match cluster.all_sets.iter().find(|set| set.name == name && set.fate != Fate::Stays) {
        Some(_) => cluster.status.set(name)?.abandoned.then_some(Ok(Vec::new())),
        None => Some(Err("it names no set that is being drained; lower spec.brokers.sets first".to_owned())),
    }
}

fn about_a_pod(cluster: &Cluster, observed: &Observed, kind: RequestKind, pod: &str) -> Answer {
    let refuse = |why: &str| Some(Err(why.to_owned()));
    let found = cluster.sets().find_map(|set| {
        let (replica, _) = set.replicas().find(|(_, name)| name == pod)?;
        Some((set, replica))
    });
    let Some((set, replica)) = found else { return refuse("it names no broker pod of this cluster") };
    let (Some(lease), Some(record)) = (observed.lease(&set), observed.record(&set)) else {
        return refuse("its set has no election record at present");
    };
    if lease::repair_record(cluster, &set, lease).is_some() && !cluster.paused {
        return None;
    }

    let (ordered, objection, event) = match kind {
        RequestKind::Switchover => (
            record.with_handover(replica),
            observed.broker_pod(&set, pod).and_then(|pod| unfit_heir(observed, pod)).map(str::to_owned),
            handover_ordered(pod, "as requested"),
        ),
        RequestKind::ForcePromote => (
            record.with_forced_promotion(replica),
            ready_member(observed, &set, &record).map(|pod| format!("{pod} has every message, and is still ready")),
            Event::warning("PromotionOrdered", format!("Ordered {pod} to become master by force, as requested")),
        ),
        _ => return Some(replace(observed, &set, &record, replica)),
    };
    Some(match (ordered, objection) {
        (Err(OrderError::AlreadyMaster), _) => Ok(Vec::new()),
        (Err(refusal), _) => Err(refusal.to_string()),
        (Ok(_), Some(objection)) => Err(objection),
        (Ok(ordered), None) => Ok(Vec::from_iter(ordered.map(|record| lease::swap(&set, lease, &record, event)))),
    })
}

/// The claim goes first, so that the pod cannot come back to it.
fn replace(observed: &Observed, set: &Set, record: &Record, replica: ReplicaId) -> Result<Vec<Step>, String> {
    if record.member(replica).is_some() {
        return Err("it counts as in sync, so its volume may be needed".to_owned());
    }
    if observed.master_pod(set).is_none() {
        return Err("its set has no ready master to copy from".to_owned());
    }
    let name = set.replica_name(replica);
    let event = |what| Event::warning("ReplicaReplaced", format!("Deleted the {what} of {name}, as requested"));
    let claim = observed.claims_of(set).into_iter().find(|(its, _)| *its == replica);
    let claim = claim.map(|(_, claim)| Step::delete::<PersistentVolumeClaim>(&claim.metadata, event("volume")));
    let pod = observed.broker_pod(set, &name).map(|pod| Manifest::naming::<Pod>(&pod.metadata));
    Ok(claim.into_iter().chain(pod.map(|manifest| Step { action: Action::Kill(event("pod")), manifest })).collect())
}

fn ready_member(observed: &Observed, set: &Set, record: &Record) -> Option<String> {
    let member = record.in_sync_replicas().into_iter().find(|member| observed.is_ready(set, *member));
    member.map(|member| set.replica_name(member))
}
