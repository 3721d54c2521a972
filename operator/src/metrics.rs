//! What the operator tells Prometheus.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use kube::core::DeserializeGuard;
use kube::runtime::reflector::Store;
use kube::{Resource, ResourceExt};
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::Error;
use crate::crd::RocketMqCluster;

type Labels<const N: usize> = [(&'static str, String); N];
type Clusters = Store<DeserializeGuard<RocketMqCluster>>;

pub struct Metrics {
    reconciles: Family<Labels<2>, Counter>,
    durations: Family<Labels<1>, Histogram, fn() -> Histogram>,
    leader: Gauge,
    /// Readiness is read from the watches at each scrape, so that no series outlives its cluster.
    clusters: Mutex<Vec<Clusters>>,
}

impl Default for Metrics {
    fn default() -> Self {
        let metrics = Self {
            reconciles: Family::default(),
            durations: Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.01, 2.0, 13))),
            leader: Gauge::default(),
            clusters: Mutex::default(),
        };
        // Prometheus sees no increase in a series that begins with its first error.
        for result in ["ok", "error"] {
            metrics.count::<RocketMqCluster>(result, 0);
        }
        metrics
    }
}

impl Metrics {
    /// A lost race is routine, and so no error.
    pub(crate) fn reconciled<K: Resource<DynamicType = ()>>(&self, began: Instant, error: Option<&Error>) {
        let failed = error.is_some_and(|error| !error.is_lost_race());
        self.count::<K>("ok", u64::from(!failed));
        self.count::<K>("error", u64::from(failed));
        self.durations.get_or_create(&[("kind", K::kind(&()).into_owned())]).observe(began.elapsed().as_secs_f64());
    }

    pub(crate) fn follow(&self, clusters: Clusters) {
        self.clusters().push(clusters);
    }

    /// Only the leader reports on clusters.
    pub fn set_leading(&self, leads: bool) {
        self.leader.set(i64::from(leads));
        self.clusters().clear();
    }

    pub fn render(&self) -> String {
        let ready = Family::<Labels<2>, Gauge>::default();
        for cluster in self.clusters().iter().flat_map(Store::state) {
            let condition = cluster.0.as_ref().ok().and_then(|it| it.status.as_ref()?.condition("Ready"));
            let labels =
                [("cluster_namespace", cluster.namespace().unwrap_or_default()), ("cluster", cluster.name_any())];
            ready.get_or_create(&labels).set(i64::from(condition.is_some_and(|it| it.status == "True")));
        }
        let mut registry = Registry::with_prefix("gantry");
        registry.register("operator_reconciles", "Reconciliations, by their result", self.reconciles.clone());
        registry.register("operator_reconcile_duration_seconds", "How long they took", self.durations.clone());
        registry.register("operator_leader", "1 on the replica that reconciles", self.leader.clone());
        registry.register("cluster_ready", "1 while a cluster's condition Ready is true", ready);
        let mut text = String::new();
        encode(&mut text, &registry).expect("a String takes any text");
        text
    }

    fn count<K: Resource<DynamicType = ()>>(&self, result: &str, times: u64) {
        let labels = [("kind", K::kind(&()).into_owned()), ("result", result.to_owned())];
        self.reconciles.get_or_create(&labels).inc_by(times);
    }

    fn clusters(&self) -> MutexGuard<'_, Vec<Clusters>> {
        self.clusters.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use kube::runtime::{reflector, watcher};
    use serde_json::json;

    use super::*;

    #[test]
    fn a_cluster_has_a_series_only_while_it_exists_and_this_replica_leads() {
        const SERIES: &str = "gantry_cluster_ready{cluster_namespace=\"shop\",cluster=\"demo\"} 0\n";
        let cluster = json!({"metadata": {"name": "demo", "namespace": "shop"}, "spec": {}});
        let cluster: DeserializeGuard<RocketMqCluster> = serde_json::from_value(cluster).unwrap();
        let (metrics, (store, mut writer)) = (Metrics::default(), reflector::store());
        metrics.set_leading(true);
        metrics.follow(store);
        metrics.reconciled::<RocketMqCluster>(Instant::now(), Some(&Error::Timeout));
        writer.apply_watcher_event(&watcher::Event::Apply(cluster.clone()));
        for line in [
            SERIES,
            "gantry_operator_leader 1\n",
            "gantry_operator_reconciles_total{kind=\"RocketMQCluster\",result=\"error\"} 1\n",
            "gantry_operator_reconcile_duration_seconds_count{kind=\"RocketMQCluster\"} 1\n",
        ] {
            assert!(metrics.render().contains(line), "{line} is not in {}", metrics.render());
        }

        writer.apply_watcher_event(&watcher::Event::Delete(cluster.clone()));
        assert!(!metrics.render().contains(SERIES));
        writer.apply_watcher_event(&watcher::Event::Apply(cluster));
        metrics.set_leading(false);
        assert!(!metrics.render().contains(SERIES));
    }
}
