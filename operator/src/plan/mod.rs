//! Step 3: decides what to write. Everything here is a pure function of the spec and of what exists.
//!
//! A plan goes only as far as what exists allows: a set's config needs the IPs of its Services, so it is in the plan
//! after the one that creates them. A settled cluster's plan is empty.

mod access;
mod claim;
mod config_map;
mod deployment;
mod disruption_budget;
mod lease;
mod manifest;
mod metadata;
mod orders;
mod ownership;
mod pod;
mod pod_template;
mod secret;
mod selector;
mod service;
mod stateful_set;
mod step;

use kube::ResourceExt;

use crate::cluster::Cluster;
use crate::names::{self, REVISION_ANNOTATION, Set};
use crate::observed::{Observed, annotation};
use crate::validate::Settings;
pub use manifest::Manifest;
use metadata::Component;
pub use secret::KEY as SECRET_KEY;
pub use selector::repoint;
pub use step::{Action, Seed, Step};

#[derive(Debug, Default)]
pub struct Plan {
    /// A step may rely on those before it in its chain, so a chain ends at its first failure. The others go on.
    pub chains: Vec<Vec<Step>>,
    /// Pods that were started from an earlier spec.
    pub outdated_pods: Vec<String>,
}

pub fn plan(cluster: &Cluster, settings: &Settings, observed: &Observed) -> Plan {
    let mut planner = Planner { cluster, settings, observed, plan: Plan::default() };
    if let Some(request) = &cluster.request {
        planner.chain(orders::answer(cluster, observed, request).into_iter().map(Some));
    }
    planner.name_servers();
    planner.chain([planner.ensure_seeded(secret::replication(cluster), Seed::RandomKey)]);
    for set in cluster.sets() {
        planner.replica_set(&set);
    }
    planner.chain(observed.claims.iter().map(|claim| claim::retention(cluster, claim)));
    planner.plan
}

struct Planner<'a> {
    cluster: &'a Cluster,
    settings: &'a Settings,
    observed: &'a Observed,
    plan: Plan,
}

impl Planner<'_> {
    fn name_servers(&mut self) {
        let Self { cluster, settings, observed, .. } = *self;
        let template = deployment::template(cluster, settings);
        self.chain([
            self.ensure_service(service::namesrv(cluster), cluster.status.name_servers.cluster_ip.as_deref()),
            self.ensure(service::namesrv_headless(cluster)),
            self.ensure(config_map::namesrv(cluster, settings, observed)),
            self.ensure(deployment::namesrv(cluster, &template)),
            self.ensure(disruption_budget::one_at_a_time(cluster, Component::NameServer)),
        ]);
        let revision = pod_template::revision(&template);
        let outdated = observed.namesrv_pods().filter(|pod| annotation(&pod.metadata, REVISION_ANNOTATION) != revision);
        self.plan.outdated_pods.extend(outdated.map(ResourceExt::name_any));
    }

    fn replica_set(&mut self, set: &Set) {
        let Self { cluster, settings, observed, .. } = *self;
        // First the Lease: the Role must not be granted on one that belongs to someone else.
        let lease = (observed.lease(set).and_then(|lease| lease::repair_record(cluster, set, lease)))
            .or_else(|| orders::leave_cordoned_node(observed, set).filter(|_| cluster.request.is_none()))
            .or_else(|| self.ensure_seeded(lease::election(cluster, set), Seed::PlaceholderRecord));
        let mut steps = vec![lease];
        steps.extend(access::to_own_lease(cluster, set).map(|manifest| self.ensure(manifest)));
        steps.extend(set.replicas().map(|(_, name)| {
            self.ensure_service(service::replica(cluster, set, &name), cluster.status.replica_ip(&name))
        }));
        steps.push(self.ensure(disruption_budget::one_at_a_time(cluster, Component::Broker(set))));

        let secret = observed.metadata("Secret", &names::replication_secret(&cluster.name));
        let template = stateful_set::template(cluster, settings, set, secret.and_then(|secret| secret.uid.as_deref()));
        let revision = pod_template::revision(&template);
        let config = config_map::brokers(cluster, settings, set, observed).filter(|_| secret.is_some());
        let can_start_pods = config.is_some();
        if let Some(config) = config {
            steps.push(self.ensure(config));
            steps.push(self.ensure(stateful_set::brokers(cluster, set, &template)));
        }

        // A pod that is deleted before its StatefulSet and config are current would come back as it was.
        let current = can_start_pods
            && steps.iter().all(Option::is_none)
            && observed.stateful_set(set).is_some_and(stateful_set::is_seen_by_its_controller);
        self.chain(steps);
        let record = observed.record(set);
        for (replica, name) in set.replicas() {
            let Some(pod) = observed.broker_pod(set, &name) else { continue };
            let address = observed.service_ip(&name);
            let outdated = pod::is_outdated(pod, revision, address);
            let replacement = if outdated && current { pod::replace_if_failing(pod) } else { None };
            self.chain([replacement.or_else(|| pod::mark(pod, pod::role(record.as_ref(), replica), address))]);
            if outdated {
                self.plan.outdated_pods.push(name);
            }
        }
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

    fn chain(&mut self, steps: impl IntoIterator<Item = Option<Step>>) {
        let steps: Vec<_> = steps.into_iter().flatten().collect();
        if !steps.is_empty() {
            self.plan.chains.push(steps);
        }
    }
}
