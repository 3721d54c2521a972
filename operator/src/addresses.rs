//! Points each broker's Service at a pod that can serve it.
//!
//! Clients feel every moment of this after a failover. So it runs in every operator replica, leader or not, straight
//! from the watches, and apart from reconciliation.

use std::collections::HashSet;
use std::time::Duration;

use futures::{StreamExt, stream};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Service;
use kube::api::Patch;
use kube::runtime::reflector::{self, ObjectRef, Store};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, ResourceExt};
use serde_json::Value;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::apply::merge_params;
use crate::error::{cause, is_lost_race, note_watch_failure};
use crate::fetch::Kind;
use crate::names::SET_LABEL;
use crate::plan::repoint;
use crate::scope::Scope;

const WRITE_DEADLINE: Duration = Duration::from_secs(2);
const RETRY_PAUSE: Duration = Duration::from_millis(500);

/// A Service's UID and resourceVersion.
type Version = (Option<String>, Option<String>);

/// Runs until it is dropped.
pub async fn run(client: Client, scope: &Scope) {
    let (leases, lease_changes) = cache::<Lease>(scope.api(&client));
    let (services, service_changes) = cache::<Service>(scope.api(&client));
    let mut changes = stream::select(lease_changes, service_changes).ready_chunks(256);
    // Each version is written once. Whether that works or loses a race, the watch brings the next one.
    let mut written = HashSet::<Version>::new();
    let mut writes = JoinSet::new();
    loop {
        tokio::select! {
            _ = changes.next() => {}
            Some(outcome) = writes.join_next() => {
                if let Ok(Err(failed)) = outcome {
                    written.remove(&failed);
                }
            }
        }
        let services = services.state();
        let current: HashSet<_> = services.iter().map(|service| version(service)).collect();
        written.retain(|version| current.contains(version));
        for service in services {
            if let Some(patch) = repoint(&service, lease_of(&service, &leases).as_deref())
                && written.insert(version(&service))
            {
                let client = client.clone();
                writes.spawn(async move { write(client, &service, patch).await });
            }
        }
    }
}

/// The objects of replica sets, and a stream that fills the cache and yields when it may have changed.
fn cache<K: Kind>(api: Api<K>) -> (Store<K>, stream::BoxStream<'static, ()>) {
    let (store, writer) = reflector::store();
    let events = watcher(api, watcher::Config::default().labels(SET_LABEL));
    let events = events.default_backoff().modify(|object| object.managed_fields_mut().clear()).reflect(writer);
    let changes = events.map(|event| {
        if let Err(error) = event {
            note_watch_failure(&error);
        }
    });
    (store, changes.boxed())
}

fn lease_of(service: &Service, leases: &Store<Lease>) -> Option<std::sync::Arc<Lease>> {
    leases.get(&ObjectRef::new(service.labels().get(SET_LABEL)?).within(service.metadata.namespace.as_deref()?))
}

fn version(service: &Service) -> Version {
    (service.uid(), service.resource_version())
}

/// An error names the version to try again.
async fn write(client: Client, service: &Service, patch: Value) -> Result<(), Version> {
    let (namespace, name) = (service.namespace().unwrap_or_default(), service.name_any());
    let api = Api::<Service>::namespaced(client, &namespace);
    let cause = match timeout(WRITE_DEADLINE, api.patch(&name, &merge_params(), &Patch::Merge(patch))).await {
        Ok(Ok(service)) => {
            tracing::info!(namespace, service = name, pod = crate::observed::selected_pod(&service), "pointed");
            return Ok(());
        }
        Ok(Err(error)) if is_lost_race(&error) => return Ok(()),
        Ok(Err(error)) => cause(&error),
        Err(_) => "no answer".to_owned(),
    };
    tracing::warn!(namespace, service = name, ?cause, "cannot point the Service");
    sleep(RETRY_PAUSE).await;
    Err(version(service))
}
