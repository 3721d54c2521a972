//! Step 3: decides what to write. Everything here is a pure function of the spec and of what exists, except
//! that new keys are left to chance.
//!
//! A plan goes only as far as what exists allows: a set's config needs the IPs of its Services, so it is in the plan
//! after the one that creates them. A settled cluster's plan is empty.

mod access;
mod claim;
mod config_map;
mod deployment;
mod disruption_budget;
mod lease;
mod listeners;
mod manifest;
mod metadata;
mod network_policy;
mod orders;
mod ownership;
mod pod;
mod pod_template;
mod removal;
mod replica_set;
mod replicas;
mod requests;
mod roll;
mod secret;
mod selector;
mod service;
mod stages;
mod stateful_set;
mod step;
mod tls;
mod volumes;

use std::collections::BTreeMap;

use k8s_openapi::jiff::Timestamp;
use kube::{Resource, ResourceExt};
use serde_json::json;

use crate::cluster::Cluster;
use crate::finding::Finding;
use crate::names::Fate;
use crate::observed::Observed;
use crate::outside;
use crate::validate::Settings;
pub(crate) use config_map::{problem as config_problem, to_judge as config_to_judge};
pub use manifest::Manifest;
use metadata::Component;
pub(crate) use pod::outdated;
pub use secret::KEY as SECRET_KEY;
pub(crate) use secret::has_every_file;
pub use selector::repoint;
pub use stages::{Copying, Errand, Progress};
pub use step::{Action, Seed, Step};
pub(crate) use tls::CHAIN as CERTIFICATE_KEY;

/// The reasons of work that goes on by itself, and is no cause for alarm.
pub(crate) const ROUTINE: [&str; 6] = [
    roll::ROLLING,
    replicas::SHRINKING,
    volumes::GROWING,
    replica_set::CONFIG_PENDING,
    replica_set::ADDING,
    replica_set::DRAINING,
];

#[derive(Debug, Default)]
pub struct Plan {
    /// A step may rely on those before it in its chain, so a chain ends at its first failure. The others go on.
    pub chains: Vec<Vec<Step>>,
    pub errands: Vec<Errand>,
    pub notes: Notes,
}

/// What is under way, for the status.
#[derive(Clone, Debug, Default)]
pub struct Notes {
    /// Pods that were started from an earlier spec.
    pub outdated_pods: Vec<String>,
    /// What stands between the pods and the spec.
    pub rolling: Vec<Finding>,
    /// What stands between the numbers of sets, replicas and bytes, and the spec.
    pub scaling: Vec<Finding>,
    /// What keeps a part of the spec from being carried out.
    pub problems: Vec<Finding>,
    /// By set. One that is missing has been removed altogether.
    pub progress: BTreeMap<String, Progress>,
}

/// What a longer operation does now, if anything, and what it says of that.
struct Move {
    step: Option<Step>,
    note: Finding,
}

/// The cluster must have been [laid out](crate::layout::lay_out).
pub fn plan(cluster: &Cluster, settings: &Settings, observed: &Observed, now: Timestamp) -> Plan {
    let mut planner = Planner { cluster, settings, observed, now, plan: Plan::default() };
    if let Some(request) = &cluster.request {
        planner.even_if_paused(requests::answer(cluster, observed, request).into_iter().map(Some));
    }
    planner.secrets();
    planner.network_policy();
    planner.name_servers();
    let trial = roll::trial(cluster, settings, observed);
    for set in &cluster.all_sets {
        match set.fate {
            Fate::Stays | Fate::Leaves => planner.replica_set(set, &trial),
            Fate::Removed => planner.removed_set(set),
        }
    }
    planner.chain([planner.ensure(service::grpc(cluster))]);
    planner.listeners();
    planner.unused_secrets();
    planner.chain(observed.claims.iter().map(|claim| claim::retention(cluster, &claim.metadata)));
    planner.plan
}

struct Planner<'a> {
    cluster: &'a Cluster,
    settings: &'a Settings,
    observed: &'a Observed,
    now: Timestamp,
    plan: Plan,
}

impl Planner<'_> {
    fn name_servers(&mut self) {
        let Self { cluster, settings, observed, .. } = *self;
        let template = deployment::template(cluster, settings);
        let (can_start, config) =
            (has_every_file(cluster, observed), self.ensure(config_map::namesrv(cluster, settings, observed)));
        if config.is_none() {
            let secrets = secret::versions(cluster, observed, Component::NameServer);
            let live = manifest::digest(&json!([outside::mapping(cluster, observed), secrets]));
            self.chain(observed.namesrv_pods().map(|pod| pod::renew_files(pod, &live)));
        }
        self.chain([
            self.ensure_service(service::namesrv(cluster), cluster.status.name_servers.cluster_ip.as_deref()),
            self.ensure(service::namesrv_headless(cluster)),
            config.filter(|_| can_start),
            self.ensure(deployment::namesrv(cluster, &template)).filter(|_| can_start),
            self.ensure(disruption_budget::one_at_a_time(cluster, Component::NameServer)),
        ]);
        let revision = pod_template::revision(&template);
        let outdated: Vec<_> = observed.namesrv_pods().filter(|pod| pod::revision(pod) != revision).collect();
        let notes = &mut self.plan.notes;
        notes.rolling.extend((!outdated.is_empty()).then(|| Finding::new(roll::ROLLING, "the nameservers roll")));
        notes.outdated_pods.extend(outdated.into_iter().map(ResourceExt::name_any));
    }

    fn ensure(&self, manifest: Manifest) -> Option<Step> {
        self.ensure_seeded(manifest, Seed::Nothing)
    }

    fn ensure_service(&self, manifest: Manifest, last_ip: Option<&str>) -> Option<Step> {
        self.ensure_seeded(manifest, last_ip.map_or(Seed::Nothing, |ip| Seed::ClusterIp(ip.to_owned())))
    }

    /// The step that makes an object match its manifest, if it does not.
    fn ensure_seeded(&self, manifest: Manifest, seed: Seed) -> Option<Step> {
        let manifest = manifest.stamped();
        let Some(live) = self.observed.metadata(manifest.kind(), manifest.name()) else {
            return Some(Step { action: Action::Create(seed), manifest });
        };
        let action = if !manifest.was_applied_to(live) {
            Action::Update
        } else if !ownership::owns_every_field(live, &manifest.body) {
            Action::Repair
        } else {
            return None;
        };
        Some(Step { action, manifest: manifest.only_for(live) })
    }

    fn remove<K: Resource<DynamicType = ()>>(&self, name: &str) -> Option<Step> {
        removal::named::<K>(self.observed, name)
    }

    fn chain(&mut self, steps: impl IntoIterator<Item = Option<Step>>) {
        if !self.cluster.paused {
            self.even_if_paused(steps);
        }
    }

    fn even_if_paused(&mut self, steps: impl IntoIterator<Item = Option<Step>>) {
        let steps: Vec<_> = steps.into_iter().flatten().collect();
        if !steps.is_empty() {
            self.plan.chains.push(steps);
        }
    }
}
