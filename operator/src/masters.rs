//! The operator's calls to the master of a set.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::future::join_all;
use gantry_protocol::code::request;
use gantry_protocol::scaling::{Amendment, Inventory, StageOrder, Survey};
use gantry_protocol::{Client, ClientError, Command};
use serde::de::DeserializeOwned;

use crate::Error;
use crate::cluster::Cluster;
use crate::layout::known_sets;
use crate::member::Member;
use crate::names::{BROKER_PORT, Fate, Set};
use crate::observed::Observed;
use crate::plan::config_to_judge;
use crate::validate::Settings;

const SURVEY_PATIENCE: Duration = Duration::from_secs(3);
const CALL_PATIENCE: Duration = Duration::from_secs(15);

pub struct Master {
    set: String,
    client: Client,
}

impl Master {
    /// Any replica of the set will do, since it passes requests on.
    pub async fn at(member: &Member, set: &str, ip: Option<&str>) -> Result<Self, Error> {
        let failed = |source| Error::Master { set: set.to_owned(), verb: "answer", source };
        let client = member.dial(ip, BROKER_PORT).await.map_err(failed)?;
        Ok(Self { set: set.to_owned(), client })
    }

    /// By its pod, because the nodes may not route a new Service yet.
    pub async fn of(member: &Member, observed: &Observed, set: &Set) -> Result<Self, Error> {
        Self::at(member, &set.name, observed.master_pod(set).and_then(|pod| pod.status.as_ref()?.pod_ip.as_deref()))
            .await
    }

    pub async fn inventory(&self) -> Result<Inventory, Error> {
        let mut all = Inventory::default();
        loop {
            let request =
                Command::request(request::GET_INVENTORY).with_field("after", all.next.take().unwrap_or_default());
            let page: Inventory = self.ask("list its topics", request, CALL_PATIENCE).await?;
            all.topics.extend(page.topics);
            all.groups.extend(page.groups);
            all.users.extend(page.users);
            all.next = page.next;
            if all.next.is_none() {
                return Ok(all);
            }
        }
    }

    pub async fn amend(&self, amendment: &Amendment) -> Result<(), Error> {
        for request in amendment.to_requests() {
            self.call("take the change", request, CALL_PATIENCE).await?;
        }
        Ok(())
    }

    pub async fn enter(&self, order: &StageOrder) -> Result<(), Error> {
        self.call("enter its next stage", order.to_request(), CALL_PATIENCE).await.map(drop)
    }

    async fn ask<T: DeserializeOwned>(
        &self,
        verb: &'static str,
        request: Command,
        limit: Duration,
    ) -> Result<T, Error> {
        let answer = self.call(verb, request, limit).await?;
        let unreadable = |error| ClientError::Closed(format!("its answer cannot be read: {error}"));
        serde_json::from_slice(&answer.body).map_err(|error| Error::Master {
            set: self.set.clone(),
            verb,
            source: unreadable(error),
        })
    }

    async fn call(&self, verb: &'static str, request: Command, limit: Duration) -> Result<Command, Error> {
        self.client.call_ok(request, limit).await.map_err(|source| Error::Master {
            set: self.set.clone(),
            verb,
            source,
        })
    }
}

/// Asks every master that is ready how its set is doing, and what it makes of the wanted config.
pub async fn survey(
    member: &Member,
    cluster: &Cluster,
    settings: &Settings,
    observed: &Observed,
) -> BTreeMap<String, Result<Survey, String>> {
    let sets = known_sets(cluster, observed).into_iter();
    let asked = sets.filter(|set| set.fate != Fate::Removed && observed.master_pod(set).is_some()).map(async |set| {
        let request =
            Command::request(request::SURVEY_SET).with_body(config_to_judge(cluster, settings, &set).into_bytes());
        let answer =
            async { Master::of(member, observed, &set).await?.ask("answer", request, SURVEY_PATIENCE).await }.await;
        (set.name, answer.map_err(|error: Error| error.to_string()))
    });
    join_all(asked).await.into_iter().collect()
}
