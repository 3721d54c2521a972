//! Keeps topics, groups and users as their resources have them.
//!
//! All the resources of one cluster are handled in one `round`, so that thousands cost a few calls to its masters.
//! `topic`, `group` and `user` decide the edits, and `task` and `resource` what they have in common; those are pure.

mod credentials;
mod group;
mod reach;
mod resource;
mod round;
mod task;
mod topic;
mod user;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures::stream::{BoxStream, FuturesUnordered};
use futures::{StreamExt, stream};
use kube::core::DeserializeGuard;
use kube::runtime::reflector::{self, Store};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, ResourceExt};
use tokio::time::{Instant, sleep_until, timeout};

use self::resource::Declared;
use crate::crd::{RocketMqConsumerGroup, RocketMqTopic, RocketMqUser};
use crate::error::note_watch_failure;
use crate::metrics::Metrics;
use crate::scope::Scope;

const CONCURRENT_CLUSTERS: usize = 4;
/// A `kubectl apply` of many resources comes as a burst.
const DEBOUNCE: Duration = Duration::from_millis(200);
const RETRY: Duration = Duration::from_secs(5);
/// Nothing tells of drift or lag.
const RESYNC: Duration = Duration::from_secs(30);
const DEADLINE: Duration = Duration::from_secs(120);

/// A cluster's namespace and name.
type Key = (String, String);
/// Guarded, so that one resource that cannot be read does not end the watch for all.
type Cache<K> = Store<DeserializeGuard<K>>;

/// Runs until it is dropped. That is safe at any point, because every round starts from what exists.
pub async fn run(client: Client, scope: &Scope, metrics: &Metrics) {
    let (topics, topic_changes) = cache::<RocketMqTopic>(scope.api(&client));
    let (groups, group_changes) = cache::<RocketMqConsumerGroup>(scope.api(&client));
    let (users, user_changes) = cache::<RocketMqUser>(scope.api(&client));
    let mut changes = stream::select_all([topic_changes, group_changes, user_changes]);
    let (mut due, mut running, mut rounds) = (HashMap::<Key, Instant>::new(), HashSet::new(), FuturesUnordered::new());
    loop {
        let waiting = due.iter().filter(|(key, _)| !running.contains(*key) && running.len() < CONCURRENT_CLUSTERS);
        let next = waiting.min_by_key(|(_, at)| **at).map(|(key, at)| (key.clone(), *at));
        let (keys, delay) = tokio::select! {
            Some(keys) = changes.next() => (keys, DEBOUNCE),
            Some((key, delay)) = rounds.next() => {
                running.remove(&key);
                (vec![key], delay)
            }
            () = sleep_until(next.as_ref().map_or_else(Instant::now, |(_, at)| *at)), if next.is_some() => {
                let Some((key, _)) = next else { continue };
                due.remove(&key);
                let its = Resources { topics: of_cluster(&topics, &key), groups: of_cluster(&groups, &key), users: of_cluster(&users, &key) };
                if !(its.topics.is_empty() && its.groups.is_empty() && its.users.is_empty()) {
                    running.insert(key.clone());
                    rounds.push(one_round(client.clone(), metrics, key, its));
                }
                continue;
            }
        };
        let at = Instant::now() + delay;
        for key in keys {
            due.entry(key).and_modify(|due| *due = at.min(*due)).or_insert(at);
        }
    }
}

/// Of one cluster.
struct Resources {
    topics: Vec<Arc<DeserializeGuard<RocketMqTopic>>>,
    groups: Vec<Arc<DeserializeGuard<RocketMqConsumerGroup>>>,
    users: Vec<Arc<DeserializeGuard<RocketMqUser>>>,
}

/// Returns how soon the cluster needs another.
async fn one_round(client: Client, metrics: &Metrics, key: Key, its: Resources) -> (Key, Duration) {
    let (topics, groups, users) = (readable(&its.topics), readable(&its.groups), readable(&its.users));
    let began = std::time::Instant::now();
    let outcome = timeout(DEADLINE, round::run(&client, &key.0, &key.1, &topics, &groups, &users)).await;
    let outcome = outcome.unwrap_or(Err(crate::Error::Timeout));
    let error = outcome.as_ref().err();
    if !topics.is_empty() {
        metrics.reconciled::<RocketMqTopic>(began, error);
    }
    if !groups.is_empty() {
        metrics.reconciled::<RocketMqConsumerGroup>(began, error);
    }
    if !users.is_empty() {
        metrics.reconciled::<RocketMqUser>(began, error);
    }
    if let Some(cause) = error.filter(|error| !error.is_lost_race()).map(ToString::to_string) {
        tracing::warn!(namespace = key.0, cluster = key.1, ?cause, "topics, groups and users are not in step");
    }
    (key, if matches!(outcome, Ok(true)) { RESYNC } else { RETRY })
}

fn readable<K>(guarded: &[Arc<DeserializeGuard<K>>]) -> Vec<&K> {
    guarded.iter().filter_map(|guard| guard.0.as_ref().ok()).collect()
}

fn key_of<K: Declared>(guard: &DeserializeGuard<K>) -> Option<Key> {
    let resource = guard.0.as_ref().ok()?;
    Some((resource.namespace()?, resource.cluster().to_owned()))
}

fn of_cluster<K: Declared>(cache: &Cache<K>, (namespace, cluster): &Key) -> Vec<Arc<DeserializeGuard<K>>> {
    let is_its = |it: &K| it.cluster() == cluster && it.meta().namespace.as_ref() == Some(namespace);
    cache.state().into_iter().filter(|guard| guard.0.as_ref().is_ok_and(is_its)).collect()
}

/// Every resource of a kind, and a stream that fills the cache and yields the clusters that need a round.
fn cache<K: Declared>(api: Api<DeserializeGuard<K>>) -> (Cache<K>, BoxStream<'static, Vec<Key>>) {
    let (store, writer) = reflector::store();
    let events = watcher(api, watcher::Config::default()).default_backoff();
    let slim = events.modify(|object| {
        let metadata = kube::Resource::meta_mut(object);
        (metadata.managed_fields, metadata.annotations, metadata.labels) = (None, None, None);
    });
    let all = store.clone();
    let changes = slim.reflect(writer).map(move |event| match event {
        // The operator's own status comes back here too.
        Ok(watcher::Event::Apply(it)) if it.0.as_ref().is_ok_and(resource::is_observed) => Vec::new(),
        Ok(watcher::Event::Apply(it) | watcher::Event::Delete(it)) => Vec::from_iter(key_of(&it)),
        Ok(watcher::Event::InitDone) => all.state().iter().filter_map(|it| key_of(it)).collect(),
        Ok(watcher::Event::Init | watcher::Event::InitApply(_)) => Vec::new(),
        Err(error) => {
            note_watch_failure(&error);
            Vec::new()
        }
    });
    (store, changes.boxed())
}
