//! Step 5: says how the cluster is. Pure, like the plan.

mod leadership;
mod news;
mod readiness;
mod set;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use k8s_openapi::jiff::Timestamp;

use crate::Error;
use crate::cluster::Cluster;
use crate::crd::{ClusterStatus, NameServersStatus, SetStatus};
use crate::events::printable;
use crate::names;
use crate::observed::Observed;
use crate::validate::InvalidSpec;
pub use news::news;

const READY: &str = "Ready";
const DEGRADED: &str = "Degraded";
const RECONCILED: &str = "Reconciled";
const UP_TO_DATE: &str = "UpToDate";

const MESSAGE_LIMIT: usize = 2048;

/// How validating, planning and applying went.
#[derive(Debug)]
pub enum Outcome {
    Invalid(InvalidSpec),
    Applied { outdated_pods: Vec<String>, failures: Vec<Finding> },
}

impl Outcome {
    pub fn applied(outdated_pods: Vec<String>, errors: &[Error]) -> Self {
        let failures = errors.iter().filter(|error| !error.is_lost_race()).map(|error| {
            Finding::new(if matches!(error, Error::NameTaken(_)) { "NameTaken" } else { "WriteFailed" }, error)
        });
        Self::Applied { outdated_pods, failures: failures.collect() }
    }
}

/// The reason and message of a condition.
#[derive(Clone, Debug)]
pub struct Finding {
    reason: &'static str,
    message: String,
}

impl Finding {
    fn new(reason: &'static str, message: impl ToString) -> Self {
        Self { reason, message: message.to_string() }
    }

    /// The reason of the first, and the messages of all.
    fn joined(findings: &[Self]) -> Option<Self> {
        let messages: Vec<_> = findings.iter().map(|finding| finding.message.trim_end_matches('.')).collect();
        Some(Self::new(findings.first()?.reason, messages.join("; ")))
    }
}

enum Verdict {
    True(Finding),
    False(Finding),
    Unknown(Finding),
}

pub fn status(cluster: &Cluster, observed: &Observed, outcome: &Outcome, now: Timestamp) -> ClusterStatus {
    let (failure, up_to_date) = match outcome {
        Outcome::Invalid(invalid) => (Some(invalid_spec(invalid)), Verdict::Unknown(invalid_spec(invalid))),
        Outcome::Applied { outdated_pods, failures } => {
            (Finding::joined(failures), up_to_date(outdated_pods, failures))
        }
    };
    let ready = match Finding::joined(&readiness::problems(cluster, observed)) {
        // What keeps the operator from acting is the likeliest cause, and the one for a person to mend.
        Some(problem) => Verdict::False(failure.clone().unwrap_or(problem)),
        None => Verdict::True(Finding::new("Ready", "every set has a master, and every replica is in sync")),
    };
    let degradations: Vec<_> =
        cluster.sets().filter_map(|set| leadership::degradation(cluster, observed, &set)).collect();
    let sound = Verdict::False(Finding::new("Sound", "every set takes sends, and none has lost all its slaves"));
    let degraded = Finding::joined(&degradations).map_or(sound, Verdict::True);
    let reconciled = failure.map_or(Verdict::True(Finding::new("Applied", "the spec is applied")), Verdict::False);

    let sets: Vec<_> = cluster.sets().map(|set| set::status(cluster, observed, &set, now)).collect();
    let serving = |set: &SetStatus| set.replicas.iter().filter(|r| r.ready && set.in_sync.contains(&r.name)).count();
    let brokers: usize = sets.iter().map(|set| set.replicas.len()).sum();
    ClusterStatus {
        observed_generation: cluster.generation,
        conditions: [(READY, ready), (DEGRADED, degraded), (RECONCILED, reconciled), (UP_TO_DATE, up_to_date)]
            .map(|(kind, verdict)| condition(cluster, kind, verdict, now))
            .into(),
        masters: format!("{}/{}", sets.iter().filter(|set| set.master.is_some()).count(), sets.len()),
        in_sync: format!("{}/{brokers}", sets.iter().map(serving).sum::<usize>()),
        name_servers: name_servers_status(cluster, observed),
        sets,
    }
}

/// Without a spec nothing can be judged, so the rest of the status stays as it was.
pub fn unreadable(cluster: &Cluster, invalid: &InvalidSpec, now: Timestamp) -> ClusterStatus {
    let conditions = vec![
        condition(cluster, READY, Verdict::Unknown(invalid_spec(invalid)), now),
        condition(cluster, DEGRADED, Verdict::Unknown(invalid_spec(invalid)), now),
        condition(cluster, RECONCILED, Verdict::False(invalid_spec(invalid)), now),
        condition(cluster, UP_TO_DATE, Verdict::Unknown(invalid_spec(invalid)), now),
    ];
    ClusterStatus { observed_generation: cluster.generation, conditions, ..cluster.status.clone() }
}

fn invalid_spec(invalid: &InvalidSpec) -> Finding {
    Finding::new("InvalidSpec", invalid)
}

fn up_to_date(outdated_pods: &[String], failures: &[Finding]) -> Verdict {
    if outdated_pods.is_empty() {
        return Verdict::True(Finding::new("Current", "no pod was started from an earlier spec"));
    }
    let advice = if failures.is_empty() {
        "Nameservers roll by themselves. Delete broker pods one at a time, slaves first, and wait for Ready in between"
    } else {
        "The new one could not be applied: see the condition Reconciled"
    };
    let message = format!("these pods were started from an earlier spec: {}. {advice}", outdated_pods.join(", "));
    Verdict::False(Finding::new("RestartNeeded", message))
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
