//! What topic, group and user resources have in common: who owns a name, deletion, and the status.

use std::collections::HashMap;

use gantry_protocol::scaling::{Edit, Inventory};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;

use crate::crd::{DeclaredStatus, RocketMqConsumerGroup, RocketMqTopic, RocketMqUser, WhenDeleted};
use crate::events::printable;
use crate::fetch::Kind;
use crate::finding::Finding;

/// Only on resources whose deletion deletes data or revokes a user.
pub const FINALIZER: &str = "rocketmq.gantry.dev/delete-data";
const MESSAGE_LIMIT: usize = 1024;

/// A set that clients use, and what it holds.
pub struct Holder {
    pub name: String,
    pub index: u32,
    /// A set that is leaving gets nothing new.
    pub stays: bool,
    pub inventory: Inventory,
}

/// By the holder's position.
pub type Edits = Vec<(usize, Edit)>;

/// How a resource stands once its edits are made.
#[derive(Debug, Default)]
pub struct Standing {
    pub sets: Vec<String>,
    pub lag: u64,
    /// Why it is not ready.
    pub problem: Option<Finding>,
}

pub trait Declared: Kind {
    const HAS_LAG: bool;

    fn cluster(&self) -> &str;
    /// Its name in RocketMQ.
    fn claimed(&self) -> &str;
    fn status(&self) -> Option<&DeclaredStatus>;
}

macro_rules! impl_declared {
    ($kind:ty, has_lag: $has_lag:literal) => {
        impl Declared for $kind {
            const HAS_LAG: bool = $has_lag;

            fn cluster(&self) -> &str {
                &self.spec.cluster
            }

            fn claimed(&self) -> &str {
                self.spec.name.as_deref().or(self.metadata.name.as_deref()).unwrap_or_default()
            }

            fn status(&self) -> Option<&DeclaredStatus> {
                self.status.as_ref()
            }
        }
    };
}

impl_declared!(RocketMqTopic, has_lag: true);
impl_declared!(RocketMqConsumerGroup, has_lag: true);
impl_declared!(RocketMqUser, has_lag: false);

/// A topic or a group.
pub trait Data: Declared {
    fn when_deleted(&self) -> WhenDeleted;
    fn converge(&self, holders: &[Holder]) -> (Edits, Standing);
    fn remove(&self, holders: &[Holder]) -> Edits;
}

pub fn is_observed<K: Declared>(resource: &K) -> bool {
    !is_deleted(resource) && resource.status().map(|it| it.observed_generation) == resource.meta().generation
}

pub fn is_deleted<K: Declared>(resource: &K) -> bool {
    resource.meta().deletion_timestamp.is_some()
}

/// For each name, the oldest resource that claims it and is not being deleted.
pub fn owners<'a, K: Declared>(resources: &[&'a K]) -> HashMap<&'a str, &'a K> {
    let mut live: Vec<_> = resources.iter().copied().filter(|resource| !is_deleted(*resource)).collect();
    // Creation times have whole seconds, and within one the resource that has the name already keeps it.
    let has_it = |resource: &K| resource.status().is_some_and(|status| !status.sets.is_empty());
    live.sort_by_key(|it| std::cmp::Reverse((it.creation_timestamp(), !has_it(it), it.name_any())));
    live.into_iter().map(|resource| (resource.claimed(), resource)).collect()
}

/// The finalizers that it should have, unless it has them.
pub fn finalizers<K: Declared>(resource: &K, is_wanted: bool) -> Option<Vec<String>> {
    let others = resource.finalizers().iter().filter(|it| *it != FINALIZER).cloned();
    (is_held(resource) != is_wanted).then(|| others.chain(is_wanted.then(|| FINALIZER.to_owned())).collect())
}

pub fn is_held<K: Declared>(resource: &K) -> bool {
    resource.finalizers().iter().any(|it| it == FINALIZER)
}

/// The status to write, unless the present one will do. `seen` is `Err` if the brokers could not tell.
pub fn status<K: Declared>(resource: &K, seen: Result<Standing, Finding>, now: Timestamp) -> Option<DeclaredStatus> {
    let was = resource.status().cloned().unwrap_or_default();
    let (sets, lag, problem) = match seen {
        Ok(Standing { sets, lag, problem }) => {
            let is_near = |was: &u64| was.abs_diff(lag) < was / 10;
            (sets, was.lag.filter(is_near).or(K::HAS_LAG.then_some(lag)), problem)
        }
        Err(problem) => (was.sets.clone(), was.lag, Some(problem)),
    };
    let truth = if problem.is_none() { "True" } else { "False" };
    let Finding { reason, message } = problem.unwrap_or(Finding::new("Ready", "its sets have it as the spec says"));
    let unchanged = was.conditions.first().filter(|ready| ready.status == truth);
    let ready = Condition {
        type_: "Ready".to_owned(),
        status: truth.to_owned(),
        reason: reason.to_owned(),
        message: printable(&message, MESSAGE_LIMIT),
        observed_generation: resource.meta().generation,
        last_transition_time: unchanged.map_or(Time(now), |ready| ready.last_transition_time.clone()),
    };
    let (observed_generation, name) = (resource.meta().generation.unwrap_or_default(), resource.claimed().to_owned());
    Some(DeclaredStatus { observed_generation, conditions: vec![ready], name, sets, lag })
        .filter(|status| *status != was)
}

#[cfg(test)]
pub mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::inheritance::tests::summary;

    pub fn declared<K: Declared>(name: &str, mut spec: Value) -> K {
        spec["cluster"] = json!("demo");
        serde_json::from_value(json!({"metadata": {"name": name, "generation": 1}, "spec": spec})).unwrap()
    }

    pub fn holders(inventories: impl IntoIterator<Item = Inventory>) -> Vec<Holder> {
        let holder = |(index, inventory)| Holder { name: format!("set-{index}"), index, stays: true, inventory };
        (0..).zip(inventories).map(holder).collect()
    }

    pub fn summaries(edits: &Edits) -> Vec<String> {
        edits.iter().map(|(holder, edit)| format!("{holder}: {}", summary(edit))).collect()
    }

    #[test]
    fn the_oldest_resource_that_is_not_being_deleted_owns_a_name() {
        let at = |name, second| {
            let mut topic: RocketMqTopic = declared(name, json!({"name": "Orders"}));
            topic.metadata.creation_timestamp = Some(Time(Timestamp::from_second(second).unwrap()));
            topic
        };
        let (mut old, new) = (at("z-old", 1), at("a-new", 2));
        assert_eq!(owners(&[&new, &old])["Orders"].name_any(), "z-old");
        old.metadata.deletion_timestamp = Some(Time(Timestamp::UNIX_EPOCH));
        assert_eq!(owners(&[&new, &old])["Orders"].name_any(), "a-new");
    }

    #[test]
    fn a_lag_is_written_again_only_when_it_has_changed_by_a_tenth() {
        let mut topic: RocketMqTopic = declared("orders", json!({}));
        let next = |topic: &RocketMqTopic, lag| {
            status(topic, Ok(Standing { lag, ..Standing::default() }), Timestamp::UNIX_EPOCH)
        };
        topic.status = next(&topic, 1000);
        assert_eq!([1099, 1100, 0].map(|lag| next(&topic, lag).and_then(|it| it.lag)), [None, Some(1100), Some(0)]);
    }
}
