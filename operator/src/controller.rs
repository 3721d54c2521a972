//! Watches clusters and their objects, and reconciles a cluster whenever one of them changes.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use futures::StreamExt;
use k8s_openapi::api::apps::v1::{Deployment, StatefulSet};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{ConfigMap, Node, PersistentVolumeClaim, Pod, Secret, Service, ServiceAccount};
use k8s_openapi::api::networking::v1::NetworkPolicy;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::api::rbac::v1::{Role, RoleBinding};
use kube::core::{DeserializeGuard, PartialObjectMeta};
use kube::runtime::controller::{self, Action};
use kube::runtime::reflector::ObjectRef;
use kube::runtime::{Controller, watcher};
use kube::{Api, Client, ResourceExt};

use crate::Error;
use crate::backoff::Backoff;
use crate::crd::RocketMqCluster;
use crate::error::note_watch_failure;
use crate::events::Events;
use crate::fetch::{CORDONED, Kind};
use crate::metrics::Metrics;
use crate::names::CLUSTER_LABEL;
use crate::reconcile::Reconciler;
use crate::scope::Scope;
use crate::validate::Installation;

/// Guarded, so that one resource that cannot be read does not end the watch for all.
type Watched = DeserializeGuard<RocketMqCluster>;

const CONCURRENT_CLUSTERS: u16 = 8;
/// One plan's writes come back as a burst of watch events.
const DEBOUNCE: Duration = Duration::from_millis(50);
/// The client itself would wait for ever on a connection that went silent.
const DEADLINE: Duration = Duration::from_secs(60);
/// Only a safety net: watches bring every change.
const RESYNC: Duration = Duration::from_secs(600);

struct Context {
    reconciler: Reconciler,
    backoff: Mutex<Backoff>,
    metrics: Arc<Metrics>,
}

impl Context {
    fn backoff(&self) -> MutexGuard<'_, Backoff> {
        self.backoff.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Runs until it is dropped. That is safe at any point, because every plan starts from what exists.
pub async fn run(client: Client, scope: &Scope, default_image: String, instance: &str, metrics: &Arc<Metrics>) {
    let config = controller::Config::default().concurrency(CONCURRENT_CLUSTERS).debounce(DEBOUNCE);
    let mut controller = Controller::new(scope.api(&client), watcher::Config::default()).with_config(config);
    for watch in [
        watch::<ConfigMap>,
        watch::<Deployment>,
        watch::<Lease>,
        watch::<NetworkPolicy>,
        watch::<PersistentVolumeClaim>,
        watch::<Pod>,
        watch::<PodDisruptionBudget>,
        watch::<Role>,
        watch::<RoleBinding>,
        watch::<Secret>,
        watch::<Service>,
        watch::<ServiceAccount>,
        watch::<StatefulSet>,
    ] {
        controller = watch(controller, &client, scope);
    }
    let clusters = controller.store();
    metrics.follow(clusters.clone());
    let (nodes, cordoned) =
        (Api::<PartialObjectMeta<Node>>::all(client.clone()), watcher::Config::default().fields(CORDONED));
    controller = controller
        .watches(nodes, cordoned, move |_| clusters.state().into_iter().map(|cluster| ObjectRef::from_obj(&*cluster)));
    let reconciler = Reconciler {
        events: Events::new(client.clone(), instance),
        installation: Installation { default_image, namespace: client.default_namespace().to_owned() },
        client,
        histories: Mutex::default(),
    };
    let context = Arc::new(Context { reconciler, backoff: Mutex::default(), metrics: Arc::clone(metrics) });
    let results = controller.run(reconcile, retry, context);
    results
        .for_each(async |result| {
            if let Err(controller::Error::QueueError(error)) = result {
                note_watch_failure(&error);
            }
        })
        .await;
}

fn watch<K: Kind>(controller: Controller<Watched>, client: &Client, scope: &Scope) -> Controller<Watched> {
    let labelled = watcher::Config::default().labels(CLUSTER_LABEL);
    controller.watches(scope.api::<PartialObjectMeta<K>>(client), labelled, |object| {
        Some(ObjectRef::new(object.labels().get(CLUSTER_LABEL)?).within(object.metadata.namespace.as_deref()?))
    })
}

async fn reconcile(cluster: Arc<Watched>, context: Arc<Context>) -> Result<Action, Error> {
    let (namespace, name) = (cluster.namespace().unwrap_or_default(), cluster.name_any());
    let began = Instant::now();
    let outcome = tokio::time::timeout(DEADLINE, context.reconciler.reconcile(&namespace, &name)).await;
    let outcome = outcome.unwrap_or(Err(Error::Timeout));
    context.metrics.reconciled::<RocketMqCluster>(began, outcome.as_ref().err());
    let poll = outcome?;
    context.backoff().succeeded(&cluster.uid().unwrap_or_default());
    Ok(Action::requeue(poll.unwrap_or(RESYNC)))
}

fn retry(cluster: Arc<Watched>, error: &Error, context: Arc<Context>) -> Action {
    let delay = context.backoff().failed(&cluster.uid().unwrap_or_default(), Instant::now());
    if !error.is_lost_race() {
        let (namespace, cause) = (cluster.namespace(), error.to_string());
        tracing::warn!(namespace, cluster = cluster.name_any(), ?cause, ?delay, "reconciliation failed");
    }
    Action::requeue(delay)
}
