//! Deletes what is left of replicas that have been released, and of sets that have been drained.

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{ConfigMap, PersistentVolumeClaim, Service, ServiceAccount};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::api::rbac::v1::{Role, RoleBinding};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::jiff::Timestamp;
use kube::Resource;

use super::Step;
use crate::cluster::Cluster;
use crate::crd::WhenDeleted;
use crate::events::Event;
use crate::names::Set;
use crate::observed::Observed;

/// A route may list an address for 30 s more. A Service without pods refuses at once, but an address without a Service
/// stays silent, and that stalls every call of a Go client.
const ADDRESS_LINGER_SECONDS: i64 = 35;

/// A released replica's volume is only a stale copy. Its StatefulSet must no longer count it.
pub fn of_replicas(cluster: &Cluster, observed: &Observed, set: &Set, now: Timestamp) -> Vec<Step> {
    let Some(record) = observed.record(set).filter(|record| !record.is_blank() && !observed.has_surplus_pods(set))
    else {
        return Vec::new();
    };
    let claims = observed.claims_of(set).into_iter();
    let released = claims.filter(|(replica, _)| replica.0 >= set.replicas && record.has_released(*replica));
    let claims = released.map(|(_, claim)| delete::<PersistentVolumeClaim>(&claim.metadata));
    claims.chain(addresses(cluster, observed, set, now)).collect()
}

/// Stopping brokers still need their Lease and their config, so the rest waits for the pods.
pub fn of_set(cluster: &Cluster, observed: &Observed, set: &Set, now: Timestamp) -> Vec<Step> {
    if observed.stateful_set(set).is_some() || observed.has_surplus_pods(set) {
        return Vec::from_iter(named::<StatefulSet>(observed, &set.name));
    }
    let objects = [
        named::<ConfigMap>,
        named::<PodDisruptionBudget>,
        named::<RoleBinding>,
        named::<Role>,
        named::<ServiceAccount>,
        named::<Lease>,
    ];
    let mut claims = observed.claims_of(set);
    claims.retain(|_| cluster.spec.brokers.storage.when_scaled == WhenDeleted::Delete);
    let claims = claims.iter().map(|(_, claim)| delete::<PersistentVolumeClaim>(&claim.metadata));
    let objects = objects.into_iter().filter_map(|named| named(observed, &set.name));
    claims.chain(objects).chain(addresses(cluster, observed, set, now)).collect()
}

fn addresses(cluster: &Cluster, observed: &Observed, set: &Set, now: Timestamp) -> Vec<Step> {
    let vacated = cluster.status.set(&set.name).and_then(|status| status.vacated.as_ref());
    let is_forgotten = vacated.is_some_and(|time| now.as_second() - time.0.as_second() >= ADDRESS_LINGER_SECONDS);
    let services = observed.surplus_services(set).into_iter();
    // A load balancer's finalizer keeps its Service for a while.
    let services = services.filter(|service| is_forgotten && service.metadata.deletion_timestamp.is_none());
    services.map(|service| delete::<Service>(&service.metadata)).collect()
}

pub fn named<K: Resource<DynamicType = ()>>(observed: &Observed, name: &str) -> Option<Step> {
    observed.metadata(&K::kind(&()), name).filter(|live| live.deletion_timestamp.is_none()).map(delete::<K>)
}

fn delete<K: Resource<DynamicType = ()>>(live: &ObjectMeta) -> Step {
    let note =
        format!("Deleted {} {}, which is no longer needed", K::kind(&()), live.name.as_deref().unwrap_or_default());
    Step::delete::<K>(live, Event::normal("Removed", note))
}
