//! Step 4: carries out a plan.

use std::fmt::Debug;
use std::time::Duration;

use gantry_replication::{RECORD_ANNOTATION, Record};
use kube::api::{DeleteParams, DynamicObject, Patch, PatchParams, PostParams, Preconditions};
use kube::{Api, Client, Resource};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::cluster::Cluster;
use crate::error::cause;
use crate::events::{Event, Events};
use crate::member::Member;
use crate::names::OPERATOR;
use crate::observed::Observed;
use crate::plan::{Action, Manifest, Plan, SECRET_KEY, Seed, Step};
use crate::{Error, errands, secrets};

/// How long to wait for a deleted Service's IP or node port before taking another.
const RELEASE: Duration = Duration::from_secs(5);

/// Returns the error that ended each chain or errand that did not finish.
pub async fn apply(
    client: &Client,
    events: &Events,
    member: &Member,
    cluster: &Cluster,
    observed: &Observed,
    plan: &Plan,
) -> Vec<Error> {
    let mut errors = Vec::new();
    for chain in &plan.chains {
        for Step { action, manifest } in chain {
            let api = Api::namespaced_with(client.clone(), &cluster.namespace, &manifest.resource);
            match (Target { api, manifest, cluster }).carry_out(action).await {
                Ok(Some(event)) => events.publish(cluster, event).await,
                Ok(None) => {}
                Err(error) => {
                    errors.push(error);
                    break;
                }
            }
        }
    }
    for errand in &plan.errands {
        errors.extend(errands::run(member, observed, errand).await.err());
    }
    errors
}

struct Target<'a> {
    api: Api<DynamicObject>,
    manifest: &'a Manifest,
    cluster: &'a Cluster,
}

impl Target<'_> {
    async fn carry_out(&self, action: &Action) -> Result<Option<Event>, Error> {
        let object = self.manifest;
        let event = match action {
            Action::Create(seed) => self.create(seed).await?,
            Action::Update => {
                self.apply(&object.body).await.map_err(Error::api("update", object))?;
                Event::normal("Updated", format!("Updated {object}"))
            }
            Action::Repair => {
                self.apply(&object.body).await.map_err(Error::api("repair", object))?;
                Event::warning("Repaired", format!("Undid an edit to {object}; edit the RocketMQCluster instead"))
            }
            Action::Mark => {
                self.apply(&object.body).await.map_err(Error::api("update", object))?;
                return Ok(None);
            }
            Action::Swap(event) => {
                self.swap().await.map_err(Error::api("update", object))?;
                event.clone()
            }
            Action::Dismiss(event) => {
                self.merge().await.map_err(Error::api("update", object))?;
                return Ok(event.clone());
            }
            Action::Patch(event) => {
                self.merge().await.map_err(Error::api("update", object))?;
                event.clone()
            }
            Action::Delete(event) => {
                self.delete(None).await.map_err(Error::api("delete", object))?;
                event.clone()
            }
            Action::Kill(event) => {
                self.delete(Some(0)).await.map_err(Error::api("delete", object))?;
                event.clone()
            }
        };
        Ok(Some(event))
    }

    async fn create(&self, seed: &Seed) -> Result<Event, Error> {
        let object = self.manifest;
        if let Some(live) = self.api.get_metadata_opt(object.name()).await.map_err(Error::api("read", object))? {
            if !self.cluster.may_manage(&live.metadata) {
                return Err(Error::NameTaken(object.to_string()));
            }
            // It is ours, and has lost the label that it is found by.
            self.apply(&object.clone().only_for(&live.metadata).body).await.map_err(Error::api("repair", object))?;
            return Ok(Event::warning("Repaired", format!("Put back the labels of {object}")));
        }

        let mut seeded = object.body.clone();
        let created = match seed {
            Seed::Nothing => self.apply(&seeded).await,
            Seed::ClusterIp(ip) => {
                seeded["spec"]["clusterIP"] = json!(ip);
                return self.create_as_before(&seeded, "clusterIP", &format!("IP {ip}")).await;
            }
            Seed::NodePort(port) => {
                seeded["spec"]["ports"][0]["nodePort"] = json!(port);
                return self.create_as_before(&seeded, "nodePort", &format!("node port {port}")).await;
            }
            Seed::RandomKey => {
                seeded["stringData"] = json!({SECRET_KEY: secrets::random_key()?});
                self.post_then_apply(seeded).await
            }
            Seed::PlaceholderRecord => {
                seeded["metadata"]["annotations"][RECORD_ANNOTATION] = Record::placeholder().into();
                self.post_then_apply(seeded).await
            }
        };
        created.map_err(Error::api("create", object))?;
        Ok(Event::normal("Created", format!("Created {object}")))
    }

    /// The API server frees what a Service had only after it has announced the deletion.
    async fn create_as_before(&self, service: &Value, field: &str, former: &str) -> Result<Event, Error> {
        let (object, deadline) = (self.manifest, Instant::now() + RELEASE);
        let refusal = loop {
            match self.apply(service).await {
                Ok(()) => return Ok(Event::normal("Created", format!("Created {object}"))),
                Err(error) if !refuses(&error, field) => return Err(Error::api("create", object)(error)),
                Err(_) if Instant::now() < deadline => sleep(RELEASE / 10).await,
                Err(refusal) => break cause(&refusal),
            }
        };
        self.apply(&object.body).await.map_err(Error::api("create", object))?;
        Ok(Event::warning("AddressChanged", format!("Created {object} without its former {former}: {refusal}")))
    }

    /// Fields that come by POST are not the applier's, so later applies, which lack them, do not remove them.
    async fn post_then_apply(&self, seeded: Value) -> kube::Result<()> {
        let created = self.api.create(&post_params(), &dynamic(seeded)?).await?;
        self.apply(&self.manifest.clone().only_for(&created.metadata).body).await
    }

    async fn apply(&self, body: &Value) -> kube::Result<()> {
        self.api.patch(self.manifest.name(), &PatchParams::apply(OPERATOR).force(), &Patch::Apply(body)).await.map(drop)
    }

    async fn swap(&self) -> kube::Result<()> {
        self.api.replace(self.manifest.name(), &post_params(), &dynamic(self.manifest.body.clone())?).await.map(drop)
    }

    async fn merge(&self) -> kube::Result<()> {
        self.api.patch(self.manifest.name(), &merge_params(), &Patch::Merge(&self.manifest.body)).await.map(drop)
    }

    async fn delete(&self, grace_period_seconds: Option<u32>) -> kube::Result<()> {
        let uid = self.manifest.body["metadata"]["uid"].as_str().map(str::to_owned);
        let params = DeleteParams { grace_period_seconds, ..DeleteParams::background() }
            .preconditions(Preconditions { uid, resource_version: None });
        self.api.delete(self.manifest.name(), &params).await.map(drop)
    }
}

fn refuses(error: &kube::Error, field: &str) -> bool {
    matches!(error, kube::Error::Api(status) if status.is_invalid() && status.message.contains(field))
}

/// Writes the status of the `K` with this UID, and of no other that has taken its name.
pub async fn write_status<K: Resource<DynamicType = ()>>(
    api: &Api<impl Clone + DeserializeOwned + Debug>,
    name: &str,
    uid: &str,
    status: &impl Serialize,
) -> kube::Result<()> {
    let patch =
        json!({"apiVersion": K::api_version(&()), "kind": K::kind(&()), "metadata": {"uid": uid}, "status": status});
    api.patch_status(name, &PatchParams::apply(OPERATOR).force(), &Patch::Apply(patch)).await.map(drop)
}

pub fn merge_params() -> PatchParams {
    PatchParams { field_manager: Some(OPERATOR.to_owned()), ..Default::default() }
}

fn post_params() -> PostParams {
    PostParams { field_manager: Some(OPERATOR.to_owned()), ..Default::default() }
}

fn dynamic(body: Value) -> kube::Result<DynamicObject> {
    serde_json::from_value(body).map_err(kube::Error::SerdeError)
}
