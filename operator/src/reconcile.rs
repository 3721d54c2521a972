//! The five steps, for one cluster.

use k8s_openapi::jiff::Timestamp;
use kube::api::{ApiResource, DynamicObject, Patch, PatchParams};
use kube::{Api, Client, Resource};
use serde_json::json;

use crate::Error;
use crate::apply::apply;
use crate::cluster::Cluster;
use crate::crd::{ClusterSpec, ClusterStatus, RocketMqCluster};
use crate::events::Events;
use crate::fetch::fetch;
use crate::names::OPERATOR;
use crate::plan::plan;
use crate::report::{self, Outcome};
use crate::validate::{InvalidSpec, validate};

pub struct Reconciler {
    pub client: Client,
    pub events: Events,
    pub default_image: String,
}

impl Reconciler {
    pub async fn reconcile(&self, namespace: &str, name: &str) -> Result<(), Error> {
        // The watch's copy may lack the status that was written a moment ago.
        let resource = self.api(namespace).get_opt(name).await.map_err(Error::api("read", "the cluster"))?;
        let live = resource.filter(|resource| resource.metadata.deletion_timestamp.is_none());
        let Some((cluster, readable)) = live.and_then(read) else { return Ok(()) };
        if let Err(invalid) = readable {
            return self.report(&cluster, report::unreadable(&cluster, &invalid, Timestamp::now())).await;
        }

        let observed = fetch(&self.client, &cluster).await.map_err(Error::api("read", "the cluster's objects"))?;
        let (outcome, errors) = match validate(&cluster.spec, &self.default_image) {
            Ok(settings) => {
                let plan = plan(&cluster, &settings, &observed);
                let errors = apply(&self.client, &self.events, &cluster, &plan).await;
                (Outcome::applied(plan.outdated_pods, &errors), errors)
            }
            // Not an error: trying again would not help, and an edit starts another round.
            Err(invalid) => (Outcome::Invalid(invalid), Vec::new()),
        };
        self.report(&cluster, report::status(&cluster, &observed, &outcome, Timestamp::now())).await?;
        errors.into_iter().min_by_key(Error::is_lost_race).map_or(Ok(()), Err)
    }

    async fn report(&self, cluster: &Cluster, status: ClusterStatus) -> Result<(), Error> {
        if status == cluster.status {
            return Ok(());
        }
        let patch = json!({
            "apiVersion": RocketMqCluster::api_version(&()),
            "kind": RocketMqCluster::kind(&()),
            "metadata": {"uid": cluster.owner.uid},
            "status": status,
        });
        (self.api(&cluster.namespace))
            .patch_status(&cluster.name, &PatchParams::apply(OPERATOR).force(), &Patch::Apply(patch))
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

/// A cluster whose spec cannot be read comes with the default spec, which must not be acted on.
fn read(mut resource: DynamicObject) -> Option<(Cluster, Result<(), InvalidSpec>)> {
    let status = serde_json::from_value(resource.data["status"].take()).ok();
    let (spec, readable) = match serde_json::from_value(resource.data["spec"].take()) {
        Ok(spec) => (spec, Ok(())),
        Err(error) => (ClusterSpec::default(), Err(InvalidSpec::Unreadable(error.to_string()))),
    };
    Some((Cluster::new(RocketMqCluster { metadata: resource.metadata, spec, status })?, readable))
}
