//! The five steps, for one cluster.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use k8s_openapi::jiff::Timestamp;
use kube::api::{ApiResource, DynamicObject};
use kube::{Api, Client};
use serde_json::json;

use crate::apply::{apply, write_status};
use crate::autoscale::{Decision, Histories};
use crate::cluster::Cluster;
use crate::crd::{ClusterSpec, ClusterStatus, RocketMqCluster};
use crate::events::{Event, Events};
use crate::fetch::fetch;
use crate::layout::lay_out;
use crate::member::Member;
use crate::names::{self, Fate};
use crate::observed::Observed;
use crate::plan::{Action, Manifest, Notes, Step, plan};
use crate::report::{self, Outcome};
use crate::validate::{Installation, InvalidSpec, validate};
use crate::{Error, masters, nameservers, outside};

/// For what no watch tells of: the progress of a set's brokers, and their load and disks.
const BUSY_POLL: Duration = Duration::from_secs(3);
const WATCHFUL_POLL: Duration = Duration::from_secs(10);
/// The Secrets that a spec names are not watched, since they lack the label.
const SECRET_POLL: Duration = Duration::from_secs(30);

pub struct Reconciler {
    pub client: Client,
    pub events: Events,
    pub installation: Installation,
    pub histories: Mutex<Histories>,
}

impl Reconciler {
    /// Returns how soon to look again even if nothing changes in the API.
    pub async fn reconcile(&self, namespace: &str, name: &str) -> Result<Option<Duration>, Error> {
        // The watch's copy may lack the status that was written a moment ago.
        let resource = self.api(namespace).get_opt(name).await.map_err(Error::api("read", "the cluster"))?;
        let live = resource.filter(|resource| resource.metadata.deletion_timestamp.is_none());
        let Some((mut cluster, readable)) = live.and_then(read) else { return Ok(None) };
        if let Err(invalid) = readable {
            return self
                .report(&cluster, report::unreadable(&cluster, &invalid, Timestamp::now()))
                .await
                .map(|()| None);
        }

        let mut observed = fetch(&self.client, &cluster).await.map_err(Error::api("read", "the cluster's objects"))?;
        let settings = validate(&cluster.spec, &self.installation);
        let member = Member::new(observed.secret(&names::replication_secret(name)));
        if let Ok(settings) = &settings {
            observed.surveys = masters::survey(&member, &cluster, settings, &observed).await;
        }
        observed.advertised = nameservers::advertised(&member, &cluster, &observed).await;
        lay_out(&mut cluster, settings.as_ref().ok(), &observed);
        let (outcome, errors, poll) = match settings {
            Ok(settings) => {
                let mut plan = plan(&cluster, &settings, &observed, Timestamp::now());
                plan.chains.extend(self.autoscale(&cluster, &observed).map(|step| vec![step]));
                let errors = apply(&self.client, &self.events, &member, &cluster, &observed, &plan).await;
                let poll = poll(&cluster, &observed, &plan.notes);
                (Outcome::applied(plan.notes, &errors), errors, poll)
            }
            // Not an error: trying again would not help, and an edit starts another round.
            Err(invalid) => (Outcome::Invalid(invalid), Vec::new(), None),
        };
        self.report(&cluster, report::status(&cluster, &observed, &outcome, Timestamp::now())).await?;
        errors.into_iter().min_by_key(Error::is_lost_race).map_or(Ok(poll), Err)
    }

    fn autoscale(&self, cluster: &Cluster, observed: &Observed) -> Option<Step> {
        let mut histories = self.histories.lock().unwrap_or_else(PoisonError::into_inner);
        let Decision { sets, why } = histories.decide(cluster, observed, Instant::now())?;
        let note = format!("Scaled from {} to {sets} sets: {why}", cluster.spec.brokers.sets);
        let manifest = Manifest::patch_of(cluster, json!({"spec": {"brokers": {"sets": sets}}}));
        Some(Step { action: Action::Patch(Event::normal("Autoscaled", note)), manifest })
    }

    async fn report(&self, cluster: &Cluster, status: ClusterStatus) -> Result<(), Error> {
        if status == cluster.status {
            return Ok(());
        }
        write_status::<RocketMqCluster>(&self.api(&cluster.namespace), &cluster.name, &cluster.owner.uid, &status)
            .await
            .map_err(Error::api("write", "the cluster's status"))?;
        for event in report::news(&cluster.status, &status) {
            self.events.publish(cluster, event).await;
        }
        Ok(())
    }

    /// Untyped, so that a cluster whose spec cannot be read still gets a status.
    fn api(&self, namespace: &str) -> Api<DynamicObject> {
        Api::namespaced_with(self.client.clone(), namespace, &ApiResource::erase::<RocketMqCluster>(&()))
    }
}

fn poll(cluster: &Cluster, observed: &Observed, notes: &Notes) -> Option<Duration> {
    let (brokers, has_masters) = (&cluster.spec.brokers, !observed.surveys.is_empty());
    let is_clearing =
        cluster.all_sets.iter().any(|set| set.fate == Fate::Removed || !observed.surplus_services(set).is_empty());
    let is_busy = !(notes.rolling.is_empty() && notes.scaling.is_empty())
        || outside::waiting_for(cluster, observed, None).is_some();
    if is_clearing || (has_masters && is_busy) {
        return Some(BUSY_POLL);
    }
    let follows_load = has_masters && (brokers.autoscaling.is_some() || brokers.storage.auto_grow.is_some());
    if follows_load || !notes.problems.is_empty() {
        return Some(WATCHFUL_POLL);
    }
    (!cluster.spec.given_secrets().is_empty()).then_some(SECRET_POLL)
}

/// A cluster whose spec cannot be read comes with the default spec, which must not be acted on.
fn read(mut resource: DynamicObject) -> Option<(Cluster, Result<(), InvalidSpec>)> {
    let status = serde_json::from_value(resource.data["status"].take()).ok();
    let (spec, readable) = match serde_json::from_value(resource.data["spec"].take()) {
        Ok(spec) => (spec, Ok(())),
        Err(error) => (ClusterSpec::default(), Err(InvalidSpec::Unreadable(error.to_string()))),
    };
    Some((Cluster::new(RocketMqCluster { metadata: resource.metadata, spec, status })?, readable))
}
