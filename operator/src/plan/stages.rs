//! Leads a set into the cluster and out of it. Its stage is in its own log, so this resumes wherever it was.
//!
//! In: hidden while it gets the topics, groups and users, then read-only until consumers have found it, then open.
//! Out: read-only until it holds nothing that is needed, then hidden until clients have forgotten it, then removed.

use std::time::Duration;

use gantry_protocol::scaling::{Blocker, READ_ONLY_GRACE, Stage, StageOrder, Survey};
use k8s_openapi::api::core::v1::PersistentVolumeClaim;

use crate::cluster::Cluster;
use crate::crd::Phase;
use crate::finding::roughly;
use crate::names::{BROKER_PORT, Fate, Set};
use crate::observed::Observed;
use crate::outside;

/// Clients poll routes every 30 s, and consumers rebalance every 20 s.
const CLIENTS_CATCH_UP: Duration = Duration::from_secs(55);

/// Work for a set's master.
#[derive(Clone, Debug)]
pub struct Errand {
    pub set: Set,
    pub copying: Option<Copying>,
    /// Entered once the copying is done.
    pub then: Option<StageOrder>,
}

/// Of topics, groups and users.
#[derive(Clone, Debug)]
pub enum Copying {
    From(Vec<Set>),
    /// To the first of these, of what none of them has.
    To(Vec<Set>),
}

#[derive(Clone, Debug)]
pub struct Progress {
    pub phase: Phase,
    pub waiting_for: Vec<String>,
    /// It waits for something that may take a person.
    pub is_blocked: bool,
    pub errand: Option<Errand>,
}

impl Progress {
    pub fn at(phase: Phase) -> Self {
        Self { phase, waiting_for: Vec::new(), is_blocked: false, errand: None }
    }

    pub fn waiting(mut self, what: impl ToString) -> Self {
        self.waiting_for.push(what.to_string());
        self
    }

    fn doing(self, set: &Set, copying: Option<Copying>, then: Option<(Stage, Option<&str>)>) -> Self {
        let then = then.map(|(stage, heir)| StageOrder { stage, heir: heir.map(str::to_owned) });
        Self { errand: Some(Errand { set: set.clone(), copying, then }), ..self }
    }
}

pub fn next(cluster: &Cluster, observed: &Observed, set: &Set) -> Progress {
    match (observed.survey(set), set.fate) {
        (Some(survey), Fate::Stays) => join(cluster, observed, set, survey),
        (Some(survey), _) => leave(cluster, observed, set, survey),
        (None, _) => unheard(cluster, observed, set),
    }
}

fn last_phase(cluster: &Cluster, set: &Set) -> Phase {
    match (cluster.status.set(&set.name).map(|status| status.phase), set.fate) {
        (None | Some(Phase::Closing | Phase::Removing), Fate::Stays) if set.index > 0 => Phase::Preparing,
        (phase, _) => phase.unwrap_or(Phase::Serving),
    }
}

fn unheard(cluster: &Cluster, observed: &Observed, set: &Set) -> Progress {
    let phase = last_phase(cluster, set);
    // Volumes that are older than the Lease may hold what an earlier master acknowledged.
    let leased = observed.lease(set).and_then(|lease| lease.metadata.creation_timestamp.as_ref());
    let is_new =
        |claim: &PersistentVolumeClaim| leased.is_some() && claim.metadata.creation_timestamp.as_ref() >= leased;
    let has_never_led = phase == Phase::Preparing
        && observed.record(set).is_none_or(|record| record.is_blank())
        && observed.claims_of(set).iter().all(|(_, claim)| is_new(claim));
    let is_down = !set.replicas().any(|(replica, _)| observed.is_ready(set, replica));
    match set.fate {
        Fate::Stays if phase == Phase::Serving => Progress::at(phase),
        Fate::Leaves if has_never_led || (cluster.abandons(set) && is_down) => Progress::at(Phase::Removing),
        _ => Progress::at(phase).waiting(silence(observed, set)),
    }
}

fn silence(observed: &Observed, set: &Set) -> String {
    match observed.surveys.get(&set.name) {
        Some(Err(why)) => format!("an answer: {why}"),
        _ => format!("{} to have a ready master", set.name),
    }
}

/// The other sets that clients use, or what is missing before they can be copied from or to.
fn in_service(cluster: &Cluster, observed: &Observed, is_asked: impl Fn(&Set) -> bool) -> Result<Vec<Set>, String> {
    let mut sets = Vec::new();
    for set in cluster.sets().filter(is_asked) {
        match observed.survey(&set).map(|survey| survey.stage) {
            Some(Stage::Open | Stage::Draining) => sets.push(set),
            None if matches!(last_phase(cluster, &set), Phase::Serving | Phase::Draining) => {
                return Err(silence(observed, &set));
            }
            _ => {}
        }
    }
    if sets.first().is_some_and(|first| first.index == 0) {
        Ok(sets)
    } else {
        Err("the first set to be open".to_owned())
    }
}

fn join(cluster: &Cluster, observed: &Observed, set: &Set, survey: &Survey) -> Progress {
    let phase = match survey.stage {
        Stage::Open => return Progress::at(Phase::Serving),
        Stage::Draining => {
            return Progress::at(Phase::Draining).waiting("its drain to be cancelled").doing(
                set,
                None,
                Some((Stage::Open, None)),
            );
        }
        Stage::Hidden => Phase::Preparing,
        Stage::Joining => Phase::Joining,
    };
    let sources = match in_service(cluster, observed, |other| other.index != set.index && !cluster.abandons(other)) {
        Ok(sources) => sources,
        Err(missing) => return Progress::at(phase).waiting(missing),
    };
    let has_consumers = sources.iter().filter_map(|source| observed.survey(source)).any(|source| source.members > 0);
    let unsound = observed.first_unsound(set, set.wanted).map(|pod| format!("{pod} to be ready and in sync"));
    let (waiting, then) = match unsound.or_else(|| outside::waiting_for(cluster, observed, Some(set))) {
        Some(missing) => (missing, None),
        None if phase == Phase::Preparing => {
            ("its topics, groups and users".to_owned(), Some(if has_consumers { Stage::Joining } else { Stage::Open }))
        }
        None => ("consumers to find its queues".to_owned(), is_older(survey, CLIENTS_CATCH_UP).then_some(Stage::Open)),
    };
    Progress::at(phase).waiting(waiting).doing(set, Some(Copying::From(sources)), then.map(|stage| (stage, None)))
}

fn leave(cluster: &Cluster, observed: &Observed, set: &Set, survey: &Survey) -> Progress {
    let abandoned = cluster.abandons(set);
    let here = Progress::at(match survey.stage {
        Stage::Open => Phase::Serving,
        Stage::Draining => Phase::Draining,
        Stage::Hidden | Stage::Joining => Phase::Closing,
    });
    if survey.stage == Stage::Open && !survey.pinned.is_empty() && !abandoned {
        let pinned = survey
            .pinned
            .iter()
            .map(|topic| format!("the owner of topic {topic}, which keeps its queues, to let it move"));
        return Progress { waiting_for: pinned.collect(), is_blocked: true, ..here };
    }
    let stayers = match in_service(cluster, observed, |other| other.fate == Fate::Stays) {
        Ok(stayers) => stayers,
        Err(missing) => return here.waiting(missing),
    };
    let Some(heir) = heir_address(observed, &stayers) else { return here.waiting("the address of the first set") };
    let (enter, bequest) = (|stage| Some((stage, Some(heir.as_str()))), Some(Copying::To(stayers)));
    let blockers = binding(&survey.blockers, abandoned);
    let blocked = Progress { waiting_for: blockers.iter().map(describe).collect(), is_blocked: true, ..here.clone() };
    let needs_clients = blockers.iter().any(|it| matches!(it, Blocker::Backlog { .. } | Blocker::Transactions(_)));
    match survey.stage {
        Stage::Open => here.waiting("its routes to say read-only").doing(set, bequest, enter(Stage::Draining)),
        Stage::Joining => here.waiting("its routes to go").doing(set, None, enter(Stage::Hidden)),
        stage if survey.heir.as_ref() != Some(&heir) => here.waiting("an heir").doing(set, None, enter(stage)),
        Stage::Draining if !is_older(survey, READ_ONLY_GRACE) => Progress { is_blocked: false, ..blocked }
            .waiting("producers to move to other sets")
            .doing(set, bequest, None),
        Stage::Draining if blockers.is_empty() => {
            here.waiting("its routes to go").doing(set, bequest, enter(Stage::Hidden))
        }
        // An offset may have been reset meanwhile, and only a route brings its consumers back.
        Stage::Hidden if needs_clients => blocked.doing(set, None, enter(Stage::Draining)),
        _ if !blockers.is_empty() => blocked,
        _ if is_older(survey, CLIENTS_CATCH_UP) => Progress::at(Phase::Removing),
        _ => here.waiting("clients to forget its address"),
    }
}

/// Any of the first set's addresses leads to its master, whoever that is.
fn heir_address(observed: &Observed, stayers: &[Set]) -> Option<String> {
    let (_, service) = stayers.first()?.replicas().next()?;
    Some(format!("{}:{BROKER_PORT}", observed.service_ip(&service)?))
}

/// Even an abandoned set hands over what it can.
fn binding(blockers: &[Blocker], abandoned: bool) -> Vec<Blocker> {
    let is_stuck = blockers.iter().any(|blocker| matches!(blocker, Blocker::Handover(_)));
    let binds = |it: &&Blocker| !abandoned || (!is_stuck && matches!(it, Blocker::Timers(_) | Blocker::DeadLetters(_)));
    blockers.iter().filter(binds).cloned().collect()
}

fn describe(blocker: &Blocker) -> String {
    match blocker {
        Blocker::Backlog { topic, group: Some(group), messages } => {
            format!("group {group} to consume {} messages of topic {topic}", roughly(*messages))
        }
        Blocker::Backlog { topic, group: None, messages } => {
            format!("a group to consume {} messages of topic {topic}, which has none", roughly(*messages))
        }
        Blocker::Transactions(count) => format!("producers to end {} open transactions", roughly(*count)),
        Blocker::Timers(count) => format!("{} timers and retries to go to the first set", roughly(*count)),
        Blocker::DeadLetters(count) => format!("{} dead letters to go to the first set", roughly(*count)),
        Blocker::Handover(why) => format!("a handover that works: {why}"),
    }
}

fn is_older(survey: &Survey, age: Duration) -> bool {
    u128::from(survey.stage_age_ms) >= age.as_millis()
}
