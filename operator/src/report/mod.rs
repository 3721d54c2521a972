//! Step 5: says how the cluster is. Pure, like the plan.

mod leadership;
mod news;
mod readiness;
mod set;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use k8s_openapi::jiff::Timestamp;

use crate::certificates::Facts;
use crate::cluster::Cluster;
use crate::crd::{ClusterStatus, NameServersStatus, Phase, SetStatus};
use crate::events::printable;
use crate::finding::Finding;
use crate::names::{self, CLUSTER_LABEL, Fate, PAUSED_ANNOTATION, ROLE_LABEL};
use crate::observed::Observed;
use crate::plan::{CERTIFICATE_KEY, Notes, ROUTINE};
use crate::validate::InvalidSpec;
use crate::{Error, outside, secrets};
pub use news::news;

const READY: &str = "Ready";
const DEGRADED: &str = "Degraded";
const RECONCILED: &str = "Reconciled";
const UP_TO_DATE: &str = "UpToDate";
const SCALED: &str = "Scaled";

const MESSAGE_LIMIT: usize = 2048;

/// How validating, planning and applying went.
#[derive(Debug)]
pub enum Outcome {
    Invalid(InvalidSpec),
    Applied { notes: Notes, failures: Vec<Finding> },
}

impl Outcome {
    pub fn applied(notes: Notes, errors: &[Error]) -> Self {
        let failures = errors.iter().filter(|error| !error.is_lost_race()).map(|error| {
            let reason = match error {
                Error::NameTaken(_) => "NameTaken",
                Error::Master { .. } => "MasterFailed",
                _ => "WriteFailed",
            };
            Finding::new(reason, error)
        });
        Self::Applied { failures: notes.problems.iter().cloned().chain(failures).collect(), notes }
    }
}

enum Verdict {
    True(Finding),
    False(Finding),
    Unknown(Finding),
}

pub fn status(cluster: &Cluster, observed: &Observed, outcome: &Outcome, now: Timestamp) -> ClusterStatus {
    let (failure, notes) = match outcome {
        Outcome::Invalid(invalid) => (Some(invalid_spec(invalid)), Err(invalid)),
        Outcome::Applied { notes, failures } => (Finding::joined(failures), Ok(notes)),
    };
    let judge = |verdict: fn(&Notes) -> Verdict| notes.map_or_else(|it| Verdict::Unknown(invalid_spec(it)), verdict);
    let sets: Vec<_> =
        cluster.all_sets.iter().filter_map(|set| set::status(cluster, observed, set, notes.ok(), now)).collect();
    let mut problems = readiness::problems(cluster, observed);
    problems.extend(cluster.sets().filter(|set| set.fate == Fate::Stays).filter_map(|set| {
        let phase = sets.iter().find(|status| status.name == set.name)?.phase;
        (phase != Phase::Serving).then(|| Finding::new("SetNotOpen", format!("{} takes no sends yet", set.name)))
    }));
    let unreached = outside::waiting_for(cluster, observed, None);
    problems.extend(unreached.map(|what| Finding::new("ListenerNotReady", format!("outside clients wait for {what}"))));
    let ready = match Finding::joined(&problems) {
        // What keeps the operator from acting is the likeliest cause, and the one for a person to mend.
        Some(problem) => Verdict::False(failure.clone().unwrap_or(problem)),
        None => Verdict::True(Finding::new("Ready", "every set has a master, and every replica is in sync")),
    };
    let degradations: Vec<_> =
        cluster.sets().filter_map(|set| leadership::degradation(cluster, observed, &set)).collect();
    let sound = Verdict::False(Finding::new("Sound", "every set takes sends, and none has lost all its slaves"));
    let degraded = Finding::joined(&degradations).map_or(sound, Verdict::True);
    let paused = Finding::new("Paused", format!("nothing is changed or repaired while {PAUSED_ANNOTATION} is true"));
    let reconciled = (failure.or(cluster.paused.then_some(paused)))
        .map_or(Verdict::True(Finding::new("Applied", "the spec is applied")), Verdict::False);

    let running = cluster.sets().count();
    let serving = |set: &SetStatus| set.replicas.iter().filter(|r| r.ready && set.in_sync.contains(&r.name)).count();
    let brokers: usize = sets.iter().map(|set| set.replicas.len()).sum();
    ClusterStatus {
        observed_generation: cluster.generation,
        conditions: [
            (READY, ready),
            (DEGRADED, degraded),
            (RECONCILED, reconciled),
            (UP_TO_DATE, judge(up_to_date)),
            (SCALED, judge(scaled)),
        ]
        .map(|(kind, verdict)| condition(cluster, kind, verdict, now))
        .into(),
        masters: format!("{}/{running}", sets.iter().filter(|set| set.master.is_some()).count()),
        current_sets: running as u32,
        selector: format!("{CLUSTER_LABEL}={},{ROLE_LABEL}=master", cluster.name),
        restart: cluster.restart.clone(),
        in_sync: format!("{}/{brokers}", sets.iter().map(serving).sum::<usize>()),
        name_servers: name_servers_status(cluster, observed),
        grpc_address: names::grpc_address(&cluster.name, &cluster.namespace),
        listeners: cluster.spec.listeners.iter().map(|listener| outside::status(cluster, observed, listener)).collect(),
        certificate_expires: certificate_expiry(cluster, observed),
        sets,
    }
}

fn certificate_expiry(cluster: &Cluster, observed: &Observed) -> Option<Time> {
    let mounted = observed.secret(&names::server_certificates(&cluster.name))?;
    Some(Time(secrets::text(mounted, CERTIFICATE_KEY).and_then(Facts::of).ok()?.expires))
}

/// Without a spec nothing can be judged, so the rest of the status stays as it was.
pub fn unreadable(cluster: &Cluster, invalid: &InvalidSpec, now: Timestamp) -> ClusterStatus {
    let conditions = vec![
        condition(cluster, READY, Verdict::Unknown(invalid_spec(invalid)), now),
        condition(cluster, DEGRADED, Verdict::Unknown(invalid_spec(invalid)), now),
        condition(cluster, RECONCILED, Verdict::False(invalid_spec(invalid)), now),
        condition(cluster, UP_TO_DATE, Verdict::Unknown(invalid_spec(invalid)), now),
        condition(cluster, SCALED, Verdict::Unknown(invalid_spec(invalid)), now),
    ];
    ClusterStatus { observed_generation: cluster.generation, conditions, ..cluster.status.clone() }
}

fn invalid_spec(invalid: &InvalidSpec) -> Finding {
    Finding::new("InvalidSpec", invalid)
}

fn up_to_date(notes: &Notes) -> Verdict {
    let Some(mut under_way) = under_way(&notes.rolling) else {
        return Verdict::True(Finding::new("Current", "every pod runs with the present spec"));
    };
    if !notes.outdated_pods.is_empty() {
        under_way.message += &format!(". Still from an earlier spec: {}", notes.outdated_pods.join(", "));
    }
    Verdict::False(under_way)
}

fn scaled(notes: &Notes) -> Verdict {
    let settled = Finding::new("Settled", "no set, replica or volume is being added, removed or grown");
    under_way(&notes.scaling).map_or(Verdict::True(settled), Verdict::False)
}

/// What may need a person comes first, and so gives the reason.
fn under_way(findings: &[Finding]) -> Option<Finding> {
    let mut findings = findings.to_vec();
    findings.sort_by_key(|finding| ROUTINE.contains(&finding.reason));
    Finding::joined(&findings)
}

fn condition(cluster: &Cluster, kind: &str, verdict: Verdict, now: Timestamp) -> Condition {
    let (status, finding) = match verdict {
        Verdict::True(finding) => ("True", finding),
        Verdict::False(finding) => ("False", finding),
        Verdict::Unknown(finding) => ("Unknown", finding),
    };
    let unchanged = cluster.status.condition(kind).filter(|was| was.status == status);
    Condition {
        type_: kind.to_owned(),
        status: status.to_owned(),
        reason: finding.reason.to_owned(),
        message: printable(&finding.message, MESSAGE_LIMIT),
        observed_generation: Some(cluster.generation),
        last_transition_time: unchanged.map_or(Time(now), |was| was.last_transition_time.clone()),
    }
}

fn name_servers_status(cluster: &Cluster, observed: &Observed) -> NameServersStatus {
    let service = names::namesrv(&cluster.name);
    let address = names::namesrv_address(&service, &cluster.namespace);
    let last_ip = cluster.status.name_servers.cluster_ip.as_deref();
    NameServersStatus {
        go_address: format!("http://{address}"),
        address,
        cluster_ip: observed.service_ip(&service).or(last_ip).map(str::to_owned),
        ready_replicas: readiness::ready_name_servers(observed),
    }
}
