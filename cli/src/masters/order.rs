//! Puts a request on the cluster, and follows it until its pod leads or the operator refuses.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use gantry_operator::cluster::RequestKind;
use gantry_operator::crd::RocketMqCluster;
use gantry_operator::observed::{annotation, record_in};
use gantry_protocol::Epoch;
use gantry_replication::Record;
use k8s_openapi::api::core::v1::Event;
use kube::ResourceExt;
use kube::api::{ListParams, Patch, PatchParams};
use serde_json::json;
use tokio::time::{sleep, timeout};

use crate::reach::{Kubernetes, api_failure};

const LOOK_PAUSE: Duration = Duration::from_millis(250);

pub async fn record_of(kubernetes: &Kubernetes, set: &str) -> Result<Record> {
    Ok(record_in(&kubernetes.get(set).await?)?)
}

pub struct Order<'a> {
    pub kind: RequestKind,
    pub set: &'a str,
    pub pod: &'a str,
}

impl Order<'_> {
    /// Returns the epoch that the pod leads in.
    pub async fn give(&self, kubernetes: &Kubernetes, seconds: u32) -> Result<Epoch> {
        if let Some(other) = self.standing(kubernetes).await?.filter(|pod| pod != self.pod) {
            bail!("the operator has yet to answer {}={other}; is it running?", self.kind.annotation());
        }
        let (earlier, stop) = (refusals(kubernetes).await, gantry_daemon::stop_on_signal()?);
        self.annotate(kubernetes, Some(self.pod)).await?;
        let follow = timeout(Duration::from_secs(seconds.into()), self.follow(kubernetes, &earlier));
        let why = match stop.run_until_cancelled(follow).await {
            Some(Ok(outcome)) => return outcome,
            Some(Err(_)) => format!("{} does not lead after {seconds} s", self.pod),
            None => "interrupted".to_owned(),
        };
        // An operator that returns much later must not find it.
        if self.standing(kubernetes).await?.as_deref() == Some(self.pod) {
            self.annotate(kubernetes, None).await?;
            bail!("{why}. No operator has taken the request, so it is withdrawn");
        }
        bail!("{why}. The operator has taken the request, which may still be carried out; see `gantry status`")
    }

    /// A look that fails is repeated, since the request stands whatever becomes of this command.
    async fn follow(&self, kubernetes: &Kubernetes, earlier: &BTreeMap<String, String>) -> Result<Epoch> {
        loop {
            if let Ok(record) = record_of(kubernetes, self.set).await
                && record.holder_identity(self.set).as_deref() == Some(self.pod)
            {
                return Ok(record.epoch);
            }
            let is_ours = |(name, note): &(String, String)| !earlier.contains_key(name) && note.contains(self.pod);
            if let Some((_, note)) = refusals(kubernetes).await.into_iter().find(is_ours) {
                bail!("{note}");
            }
            sleep(LOOK_PAUSE).await;
        }
    }

    async fn standing(&self, kubernetes: &Kubernetes) -> Result<Option<String>> {
        Ok(annotation(&kubernetes.cluster().await?.metadata, self.kind.annotation()).map(str::to_owned))
    }

    async fn annotate(&self, kubernetes: &Kubernetes, pod: Option<&str>) -> Result<()> {
        let patch = Patch::Merge(json!({"metadata": {"annotations": {self.kind.annotation(): pod}}}));
        let api = kubernetes.api::<RocketMqCluster>();
        let patched = api.patch(&kubernetes.name, &PatchParams::default(), &patch).await;
        patched.map(drop).map_err(api_failure).context("cannot annotate the cluster")
    }
}

/// The note of each Event, by its name. Someone who may not read Events waits for the timeout instead.
async fn refusals(kubernetes: &Kubernetes) -> BTreeMap<String, String> {
    let selector = format!("reason=RequestRefused,involvedObject.name={}", kubernetes.name);
    let events = kubernetes.api::<Event>().list(&ListParams::default().fields(&selector)).await;
    events.into_iter().flatten().map(|event| (event.name_any(), event.message.unwrap_or_default())).collect()
}
