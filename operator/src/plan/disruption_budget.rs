//! Keeps node drains from taking two replicas at once.

use k8s_openapi::api::policy::v1::{PodDisruptionBudget, PodDisruptionBudgetSpec};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::{Component, Manifest};
use crate::cluster::Cluster;

pub fn one_at_a_time(cluster: &Cluster, component: Component) -> Manifest {
    let spec = PodDisruptionBudgetSpec {
        max_unavailable: Some(IntOrString::Int(1)),
        selector: Some(component.selector(cluster)),
        // A pod that is not ready serves nobody, and must not hold up a drain.
        unhealthy_pod_eviction_policy: Some("AlwaysAllow".into()),
        min_available: None,
    };
    Manifest::new(PodDisruptionBudget { metadata: component.metadata(cluster), spec: Some(spec), status: None })
}
