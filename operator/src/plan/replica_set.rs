//! The plan for one replica set: first its objects, and only once those are current, whatever restarts or removes.

use gantry_protocol::scaling::is_live_key;
use gantry_replication::Record;
use kube::ResourceExt;
use serde_json::json;

use super::manifest::digest;
use super::roll::{self, Trial};
use super::stages::{self, Progress};
use super::{
    Action, Component, Move, Planner, Seed, Step, access, config_map, disruption_budget, lease, orders, pod, removal,
    replicas, secret, service, stateful_set, volumes,
};
use crate::crd::Phase;
use crate::finding::Finding;
use crate::names::{self, Fate, Set};

pub const CONFIG_PENDING: &str = "ConfigPending";
pub const ADDING: &str = "AddingSets";
pub const DRAINING: &str = "RemovingSets";
const INVALID_CONFIG: &str = "InvalidConfig";
const BLOCKED: &str = "DrainBlocked";

impl Planner<'_> {
    pub(super) fn replica_set(&mut self, set: &Set, trial: &Trial) {
        let Self { cluster, settings, observed, now, .. } = *self;
        let leaving_node = orders::leave_cordoned_node(observed, set).filter(|_| cluster.request.is_none());
        let (objects, are_current) = self.objects(set);
        // A pod that is deleted before its StatefulSet and config are current would come back as it was.
        let may_move = are_current && leaving_node.is_none() && cluster.request.is_none();
        self.even_if_paused([leaving_node]);
        self.chain(objects);

        let secrets = secret::versions(cluster, observed, Component::Broker(set));
        let live = digest(&json!([settings.broker.only(is_live_key).to_string(), secrets]));
        let (record, progress) = (observed.record(set), stages::next(cluster, observed, set));
        let has_users = set.index == 0 || matches!(progress.phase, Phase::Joining | Phase::Serving | Phase::Draining);
        for (replica, name) in set.replicas() {
            let (role, config) = (pod::role(record.as_ref(), replica), are_current.then_some(live.as_str()));
            // The record knows of a dead node most of a minute before Kubernetes does.
            let is_out = |it: &Record| it.master.is_some() && !it.in_sync_replicas().contains(&replica);
            let in_service = has_users && !record.as_ref().is_some_and(is_out);
            let (pod, address) = (observed.broker_pod(set, &name), observed.service_ip(&name));
            self.even_if_paused([pod.and_then(|pod| pod::mark(pod, role, in_service, address, config))]);
        }

        let outdated = pod::outdated(cluster, settings, observed, set);
        self.plan.notes.outdated_pods.extend(outdated.iter().map(|(_, pod)| pod.name_any()));
        let rolling = (!outdated.is_empty()).then(|| roll::next(observed, set, &outdated, trial));
        let shrinking = (set.replicas > set.wanted).then(|| replicas::shrink(observed, set));
        let steps = [&shrinking, &rolling].map(|it| it.as_ref().and_then(|it| it.step.clone()));
        self.chain([steps.into_iter().flatten().next().filter(|_| may_move)]);
        self.plan.notes.rolling.extend(rolling.map(|Move { note, .. }| note));
        self.plan.notes.scaling.extend(shrinking.map(|Move { note, .. }| note));
        if are_current {
            self.chain(removal::of_replicas(cluster, observed, set, now).into_iter().map(Some));
        }

        let (growth, notes) = volumes::grow(cluster, observed, set);
        self.chain(growth.into_iter().map(Some));
        self.plan.notes.scaling.extend(notes);
        self.note_progress(set, progress);
    }

    pub(super) fn removed_set(&mut self, set: &Set) {
        let Self { cluster, observed, now, .. } = *self;
        let steps = removal::of_set(cluster, observed, set, now);
        if !steps.is_empty() || observed.has_surplus_pods(set) {
            self.note_progress(set, Progress::at(Phase::Removing).waiting("its pods and objects to go"));
        } else if !observed.surplus_services(set).is_empty() {
            self.note_progress(set, Progress::at(Phase::Removing).waiting("its Services to go"));
        }
        self.chain(steps.into_iter().map(Some));
    }

    /// The writes that its objects need, and whether they are all as they should be.
    fn objects(&mut self, set: &Set) -> (Vec<Option<Step>>, bool) {
        let Self { cluster, settings, observed, .. } = *self;
        // First the Lease: the Role must not be granted on one that belongs to someone else.
        let lease = (observed.lease(set).and_then(|lease| lease::repair_record(cluster, set, lease)))
            .or_else(|| self.ensure_seeded(lease::election(cluster, set), Seed::PlaceholderRecord));
        let mut steps = vec![lease];
        steps.extend(access::to_own_lease(cluster, set).map(|manifest| self.ensure(manifest)));
        steps.extend(set.replicas().map(|(_, name)| {
            self.ensure_service(service::replica(cluster, set, &name), cluster.status.replica_ip(&name))
        }));
        steps.push(self.ensure(disruption_budget::one_at_a_time(cluster, Component::Broker(set))));

        let has_secrets = observed.secret(&names::replication_secret(&cluster.name)).is_some()
            && secret::has_every_file(cluster, observed);
        let Some(config) = config_map::brokers(cluster, settings, set, observed).filter(|_| has_secrets) else {
            return (steps, false);
        };
        let config = self.ensure(config);
        let is_edit = config.as_ref().is_some_and(|step| step.action == Action::Update);
        let (note, is_held) = self.judge_config(set, is_edit);
        self.plan.notes.rolling.extend(note);
        if is_held {
            return (steps, false);
        }
        let (template, live) = (stateful_set::template(cluster, settings, set), observed.stateful_set(set));
        steps.extend([config, self.ensure(stateful_set::brokers(cluster, set, &template, live))]);
        let are_current =
            steps.iter().all(Option::is_none) && live.is_some_and(stateful_set::is_seen_by_its_controller);
        (steps, are_current)
    }

    /// What there is to say of the config, and whether an edit must be held back. Every broker reads an edit when it
    /// next starts, so a running master must have found it sound.
    fn judge_config(&self, set: &Set, is_edit: bool) -> (Option<Finding>, bool) {
        let pending = |words: &str| Some(Finding::new(CONFIG_PENDING, format!("{} {words}", set.name)));
        if let Some(problem) = config_map::problem(self.settings, self.observed, set) {
            let message = format!("{} keeps its config, because the new one is refused: {problem}", set.name);
            return (Some(Finding::new(INVALID_CONFIG, message)), is_edit);
        }
        match self.observed.surveys.get(&set.name) {
            Some(Err(why)) if is_edit => (pending(&format!("has not judged the new config, because {why}")), true),
            Some(Ok(survey)) if survey.config_pending => (pending("has not read the new config yet"), false),
            _ => (None, false),
        }
    }

    fn note_progress(&mut self, set: &Set, mut progress: Progress) {
        if !progress.waiting_for.is_empty() || set.fate != Fate::Stays {
            let reason = match set.fate {
                Fate::Stays => ADDING,
                _ if progress.is_blocked => BLOCKED,
                _ => DRAINING,
            };
            let waits = progress.waiting_for.iter().map(|what| format!(", and waits for {what}"));
            let message = format!("{} is {:?}{}", set.name, progress.phase, String::from_iter(waits));
            self.plan.notes.scaling.push(Finding::new(reason, message));
        }
        self.plan.errands.extend(progress.errand.take().filter(|_| !self.cluster.paused));
        self.plan.notes.progress.insert(set.name.clone(), progress);
    }
}
