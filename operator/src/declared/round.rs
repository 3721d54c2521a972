//! One round for one cluster: reads what its sets hold, makes the edits, and writes what has changed of the resources.

use futures::{StreamExt, stream};
use gantry_protocol::ClientError;
use gantry_protocol::code::response::INVALID_PARAMETER;
use gantry_protocol::scaling::Amendment;
use k8s_openapi::jiff::Timestamp;
use kube::api::{Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use serde_json::json;

use super::credentials::{self, Password};
use super::reach::{self, Reach};
use super::resource::{self, Data, Declared, Standing};
use super::task::{self, Task};
use super::user;
use crate::Error;
use crate::apply::write_status;
use crate::crd::{DeclaredStatus, RocketMqConsumerGroup, RocketMqTopic, RocketMqUser};
use crate::finding::Finding;
use crate::masters::Master;

const CONCURRENT_WRITES: usize = 4;

/// Returns whether nothing is waiting.
pub async fn run(
    client: &Client,
    namespace: &str,
    cluster: &str,
    topics: &[&RocketMqTopic],
    groups: &[&RocketMqConsumerGroup],
    users: &[&RocketMqUser],
) -> Result<bool, Error> {
    let (reach, masters) = reach::open(client, namespace, cluster).await?;
    let round = Round { client, namespace, reach: reach.as_ref(), masters: &masters };
    let (of_users, of_groups) = (round.settle_users(cluster, users).await, round.settle_data(groups).await);
    let is_open = reach.as_ref().is_some_and(|reach| reach.closure().is_none());
    Ok(round.settle_data(topics).await? & of_groups? & of_users? & is_open)
}

struct Round<'a> {
    client: &'a Client,
    namespace: &'a str,
    reach: Option<&'a Reach>,
    masters: &'a [Master],
}

impl Round<'_> {
    async fn settle_data<K: Data>(&self, resources: &[&K]) -> Result<bool, Error> {
        let owners = resource::owners(resources);
        let tasks = resources.iter().map(|it| task::of_data(*it, owners.get(it.claimed()).copied(), self.reach));
        self.carry_out(tasks.collect()).await
    }

    async fn settle_users(&self, cluster: &str, users: &[&RocketMqUser]) -> Result<bool, Error> {
        let (owners, secrets) = (resource::owners(users), Api::namespaced(self.client.clone(), self.namespace));
        let passwords = credentials::keep(&secrets, cluster, &Vec::from_iter(owners.values().copied())).await?;
        let none = Password::default();
        let tasks = users.iter().map(|user| {
            let password = passwords.get(&user.name_any()).unwrap_or(&none);
            user::task(user, owners.get(user.claimed()).copied(), self.reach, password)
        });
        let is_waiting = passwords.values().any(|password| password.problem.is_some())
            || (!users.is_empty() && self.reach.is_some_and(|reach| reach.coming.is_some()));
        Ok(self.carry_out(tasks.collect()).await? && !is_waiting)
    }

    async fn carry_out<K: Declared>(&self, mut tasks: Vec<Task<'_, K>>) -> Result<bool, Error> {
        if amend(self.masters, &tasks).await?.is_some() {
            // A master refuses all edits for one, so each resource is tried alone.
            for task in &mut tasks {
                if let Some(remark) = amend(self.masters, std::slice::from_ref(task)).await? {
                    task.seen = Some(Err(Finding::new("Refused", remark)));
                    task.is_held = resource::is_held(task.resource);
                }
            }
        }
        let is_draining = |task: &Task<K>| matches!(&task.seen, Some(Ok(Standing { problem: Some(_), .. })));
        let (is_settled, api) = (!tasks.iter().any(is_draining), Api::namespaced(self.client.clone(), self.namespace));
        let writes = stream::iter(tasks).map(|task| write(&api, task)).buffer_unordered(CONCURRENT_WRITES);
        writes.fold(Ok(is_settled), async |all, one| all.and_then(|is_settled| one.map(|()| is_settled))).await
    }
}

/// Returns the remark of a master that refuses.
async fn amend<K>(masters: &[Master], tasks: &[Task<'_, K>]) -> Result<Option<String>, Error> {
    for (position, master) in masters.iter().enumerate() {
        let edits = tasks.iter().flat_map(|task| &task.edits).filter(|(its, _)| *its == position);
        match master.amend(&Amendment(edits.map(|(_, edit)| edit.clone()).collect())).await {
            Err(Error::Master { source: ClientError::Refused { code: INVALID_PARAMETER, remark }, .. }) => {
                return Ok(Some(remark));
            }
            outcome => outcome?,
        }
    }
    Ok(None)
}

async fn write<K: Declared>(api: &Api<K>, Task { resource, seen, is_held, .. }: Task<'_, K>) -> Result<(), Error> {
    let name = resource.name_any();
    let failed = || Error::api("update", format!("{} {name}", K::kind(&())));
    if let Some(finalizers) = resource::finalizers(resource, is_held) {
        let patch = json!({"metadata": {"finalizers": finalizers, "resourceVersion": resource.resource_version()}});
        api.patch(&name, &PatchParams::default(), &Patch::Merge(patch)).await.map_err(failed())?;
    }
    let status: Option<DeclaredStatus> = seen.and_then(|seen| resource::status(resource, seen, Timestamp::now()));
    if let Some(status) = status {
        write_status::<K>(api, &name, &resource.uid().unwrap_or_default(), &status).await.map_err(failed())?;
    }
    Ok(())
}
