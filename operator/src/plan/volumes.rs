//! Grows a set's claims: to the spec's size, to that of the largest among them, and before they are full.

use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::ResourceExt;
use serde_json::json;

use super::{Action, Manifest, Step};
use crate::cluster::Cluster;
use crate::events::Event;
use crate::finding::Finding;
use crate::names::Set;
use crate::observed::{Observed, capacity};
use crate::quantity;

pub const GROWING: &str = "GrowingVolumes";
const AT_LIMIT: &str = "VolumeLimitReached";

pub fn grow(cluster: &Cluster, observed: &Observed, set: &Set) -> (Vec<Step>, Vec<Finding>) {
    let storage = &cluster.spec.brokers.storage;
    // Only a bound claim can grow.
    let claims: Vec<_> = (observed.claims_of(set).into_iter().filter(|(replica, _)| replica.0 < set.replicas))
        .filter_map(|(_, claim)| Some((claim, quantity::bytes(requested(claim)?)?, quantity::bytes(capacity(claim)?)?)))
        .collect();
    let mut size = claims.iter().map(|(_, asked, _)| *asked).chain(quantity::bytes(&storage.size)).max().unwrap_or(0);
    let (mut why, mut notes) = ("to match the spec and the rest of its set".to_owned(), Vec::new());

    let is_settled = !claims.is_empty() && claims.iter().all(|(_, asked, has)| *asked == size && has >= asked);
    if let (Some(policy), Some(disk), true) = (&storage.auto_grow, observed.survey(set), is_settled)
        && disk.disk_bytes.saturating_sub(disk.free_bytes) > disk.disk_bytes / 100 * u64::from(policy.at_percent)
    {
        let limit = quantity::bytes(&policy.limit).unwrap_or(0);
        why = format!("because more than {}% of the master's is used", policy.at_percent);
        if size >= limit {
            let message =
                format!("the volumes of {} should grow {why}, but autoGrow.limit is {}", set.name, policy.limit);
            notes.push(Finding::new(AT_LIMIT, message));
        }
        size = size.max(size.saturating_add(size / 2).next_multiple_of(1 << 20).min(limit));
    }

    let (mut steps, wanted) = (Vec::new(), quantity::text(size));
    for (claim, asked, _) in claims.into_iter().filter(|(_, asked, has)| *asked.min(has) < size) {
        notes.push(Finding::new(GROWING, format!("{} waits for its storage to grow to {wanted}", claim.name_any())));
        let mut manifest = Manifest::naming::<PersistentVolumeClaim>(&claim.metadata);
        manifest.body["spec"] = json!({"resources": {"requests": {"storage": wanted}}});
        let event = Event::normal("VolumeGrown", format!("Raised {} to {wanted}, {why}", claim.name_any()));
        steps.extend((asked < size).then_some(Step { action: Action::Patch(event), manifest }));
    }
    (steps, notes)
}

pub fn requested(claim: &PersistentVolumeClaim) -> Option<&str> {
    Some(&claim.spec.as_ref()?.resources.as_ref()?.requests.as_ref()?.get("storage")?.0)
}
