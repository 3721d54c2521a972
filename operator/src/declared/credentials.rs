//! Keeps each user's keys in a Secret. That is written before any broker learns them, and is where they are kept.

use std::collections::{BTreeMap, HashMap};

use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use kube::api::{ListParams, Patch, PatchParams, PostParams};
use kube::{Api, Resource, ResourceExt};

use super::resource::Declared;
use crate::cluster::controller_of;
use crate::crd::{RocketMqUser, SecretKey};
use crate::finding::Finding;
use crate::names::{self, MANAGED_BY_LABEL, OPERATOR, USER_OF_LABEL};
use crate::{Error, secrets};

const ACCESS_KEY: &str = "accessKey";
const SECRET_KEY: &str = "secretKey";

/// With a problem, the text is the last that was written, if any.
#[derive(Default)]
pub struct Password {
    pub text: Option<String>,
    pub problem: Option<Finding>,
}

/// By the name of each user's resource.
pub async fn keep(
    api: &Api<Secret>,
    cluster: &str,
    users: &[&RocketMqUser],
) -> Result<HashMap<String, Password>, Error> {
    let mut passwords = HashMap::new();
    if users.is_empty() {
        return Ok(passwords);
    }
    let listed = api.list(&ListParams::default().labels(&format!("{USER_OF_LABEL}={cluster}"))).await;
    let listed = listed.map_err(Error::api("read", "the users' Secrets"))?.into_iter();
    let mut listed: HashMap<_, _> = listed.map(|secret| (secret.name_any(), secret)).collect();
    for user in users {
        let name = names::credentials(&user.name_any());
        let live = match listed.remove(&name) {
            Some(live) => Some(live),
            None => api.get_opt(&name).await.map_err(Error::api("read", format!("Secret {name}")))?,
        };
        passwords.insert(user.name_any(), keep_one(api, user, &name, live).await?);
    }
    Ok(passwords)
}

async fn keep_one(api: &Api<Secret>, user: &RocketMqUser, name: &str, live: Option<Secret>) -> Result<Password, Error> {
    if live.as_ref().is_some_and(|live| !may_manage(user, live)) {
        let message = format!("Secret {name} exists and belongs to someone else; delete it, or rename the user");
        return Ok(Password { text: None, problem: Some(Finding::new("NameTaken", message)) });
    }
    let last = live.as_ref().and_then(|live| password_in(live, SECRET_KEY).ok());
    let text = match &user.spec.password_secret_ref {
        None => last.clone().map_or_else(secrets::random_key, Ok)?,
        Some(SecretKey { name, key }) => {
            let given = api.get_opt(name).await.map_err(Error::api("read", format!("Secret {name}")))?;
            match secrets::read(name, given.as_ref(), |given| password_in(given, key)) {
                Ok(text) => text,
                Err(why) => return Ok(Password { text: last, problem: Some(Finding::new(secrets::UNUSABLE, why)) }),
            }
        }
    };
    let mut wanted = secrets::holding(metadata(user, name), [(ACCESS_KEY, user.claimed()), (SECRET_KEY, &text)]);
    let written = match live {
        None => api.create(&PostParams::default(), &wanted).await.map(drop),
        Some(live) if is_as_wanted(&live, &wanted) => Ok(()),
        Some(live) => {
            wanted.metadata.resource_version = live.resource_version();
            api.patch(name, &PatchParams::default(), &Patch::Merge(&wanted)).await.map(drop)
        }
    };
    Ok(match written.map_err(Error::api("write", format!("Secret {name}"))) {
        Ok(()) => Password { text: Some(text), problem: None },
        Err(error) => Password { text: last, problem: Some(Finding::new("WriteFailed", error)) },
    })
}

/// It is this user's, or was made for a user of this cluster and has no owner, as after a restore from backup.
fn may_manage(user: &RocketMqUser, secret: &Secret) -> bool {
    match controller_of(&secret.metadata) {
        Some(owner) => user.metadata.uid.as_ref() == Some(&owner.uid),
        None => secret.labels().get(USER_OF_LABEL) == Some(&user.spec.cluster),
    }
}

/// Others may add keys and labels.
fn is_as_wanted(live: &Secret, wanted: &Secret) -> bool {
    controller_of(&live.metadata).is_some()
        && wanted.labels().iter().all(|(key, value)| live.labels().get(key) == Some(value))
        && [ACCESS_KEY, SECRET_KEY].iter().all(|key| secrets::bytes(live, key) == secrets::bytes(wanted, key))
}

/// A line end is that of the file which the Secret was made from.
fn password_in(secret: &Secret, key: &str) -> Result<String, String> {
    match secrets::text(secret, key)?.trim_end_matches(['\r', '\n']) {
        "" => Err(format!("{key} is empty")),
        password => Ok(password.to_owned()),
    }
}

fn metadata(user: &RocketMqUser, name: &str) -> ObjectMeta {
    let labels = [(MANAGED_BY_LABEL, OPERATOR), (USER_OF_LABEL, user.cluster())];
    ObjectMeta {
        name: Some(name.to_owned()),
        labels: Some(BTreeMap::from(labels.map(|(key, value)| (key.to_owned(), value.to_owned())))),
        owner_references: user.owner_ref(&()).map(|owner| vec![OwnerReference { controller: Some(true), ..owner }]),
        ..Default::default()
    }
}
