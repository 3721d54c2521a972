//! Asks the nameservers and every broker how they are.

use std::collections::BTreeMap;

use anyhow::Result;
use futures::future::{join, join_all};
use gantry_operator::crd::{ClusterStatus, Phase};
use gantry_operator::names::BROKER_PORT;
use gantry_protocol::Command;
use gantry_protocol::body::{BrokerData, HaRuntimeInfo, MASTER_ID};
use gantry_protocol::code::request;
use serde::Serialize;

use super::view;
use crate::exit::Exit;
use crate::reach::{Reach, promptly};

const FILLING_PERCENT: f64 = 90.0;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub cluster: String,
    pub namespace: Option<String>,
    pub nameservers: Vec<Nameserver>,
    pub sets: Vec<Set>,
    pub problems: Vec<String>,
}

#[derive(Serialize)]
pub struct Nameserver {
    pub address: String,
    pub error: Option<String>,
}

#[derive(Serialize)]
pub struct Set {
    pub name: String,
    /// Only Kubernetes knows these two.
    pub phase: Option<Phase>,
    pub epoch: Option<u64>,
    pub replicas: Vec<Replica>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Replica {
    /// A pod or an address.
    pub name: String,
    /// `None` if it does not answer, as are those below.
    pub role: Option<Role>,
    pub in_sync: Option<bool>,
    /// Behind the master, which must be copying to it.
    pub lag_bytes: Option<u64>,
    pub log_bytes: Option<u64>,
    pub disk_used_percent: Option<u8>,
    pub disk: Disk,
    pub messages_in_per_second: Option<f64>,
    pub messages_out_per_second: Option<f64>,
    pub started_ms: Option<i64>,
    pub version: Option<String>,
    /// Why it does not answer, or is not ready.
    pub error: Option<String>,
    pub has_too_few_in_sync: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Master,
    Slave,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Disk {
    #[default]
    Fine,
    /// Well past the point at which retention frees it, if it can.
    Filling,
    Full,
}

struct Answers {
    facts: BTreeMap<String, String>,
    replication: Option<HaRuntimeInfo>,
}

pub async fn take(reach: &Reach) -> Result<Status> {
    let Some(kubernetes) = reach.kubernetes() else {
        let (nameservers, listed) = ask_nameservers(reach).await?;
        if let Some(errors) = nameservers.iter().map(|it| it.error.clone()).collect::<Option<Vec<_>>>() {
            return Err(Exit::Unreachable.because(errors.join("; ")));
        }
        let clusters = std::collections::BTreeSet::from_iter(listed.values().map(|set| &set.cluster));
        let cluster = crate::output::units::list(clusters);
        let sets = join_all(listed.into_values().map(|set| listed_set(reach, set))).await;
        return Ok(judged(
            Status { cluster, namespace: None, nameservers, sets: all(sets)?, problems: Vec::new() },
            None,
        ));
    };
    let reported = kubernetes.cluster().await?.status.unwrap_or_default();
    let sets = join_all(reported.sets.iter().map(async |set| {
        let pods = set.replicas.iter().map(|it| (it.name.clone(), format!("{}:{BROKER_PORT}", it.name), false));
        let replicas = ask_replicas(reach, pods.collect()).await?;
        Ok(Set { name: set.name.clone(), phase: Some(set.phase), epoch: Some(set.epoch), replicas })
    }));
    let (nameservers, sets) = join(ask_nameservers(reach), sets).await;
    let (cluster, namespace) = (kubernetes.name.clone(), Some(kubernetes.namespace.clone()));
    let status = Status { cluster, namespace, nameservers: nameservers?.0, sets: all(sets)?, problems: Vec::new() };
    Ok(judged(status, Some(&reported)))
}

fn all(sets: Vec<Result<Set>>) -> Result<Vec<Set>> {
    sets.into_iter().collect()
}

fn judged(status: Status, reported: Option<&ClusterStatus>) -> Status {
    Status { problems: view::problems(&status, reported), ..status }
}

/// With every set that any of them knows.
async fn ask_nameservers(reach: &Reach) -> Result<(Vec<Nameserver>, BTreeMap<String, BrokerData>)> {
    let addresses = reach.nameservers().await?;
    let ask = async |address: &String| promptly(async { reach.sets(&reach.server(address).await?).await }).await;
    let answers = join_all(addresses.iter().map(ask)).await;
    let (mut nameservers, mut sets) = (Vec::new(), BTreeMap::new());
    for (address, answer) in addresses.into_iter().zip(answers) {
        let error = match answer {
            Ok(known) => {
                sets.extend(known.into_iter().map(|set| (set.broker_name.clone(), set)));
                None
            }
            Err(error) if reach.kubernetes().is_none() && Exit::of(&error) != Exit::Unreachable => return Err(error),
            Err(error) => Some(format!("{error:#}")),
        };
        nameservers.push(Nameserver { address, error });
    }
    Ok((nameservers, sets))
}

async fn listed_set(reach: &Reach, set: BrokerData) -> Result<Set> {
    let addresses = set.broker_addrs.into_iter().map(|(id, address)| (address.clone(), address, id == MASTER_ID));
    let replicas = ask_replicas(reach, addresses.collect()).await?;
    Ok(Set { name: set.broker_name, phase: None, epoch: None, replicas })
}

/// Each has a name, an address, and whether routes list it as the master. It fails only if the user may not ask.
async fn ask_replicas(reach: &Reach, replicas: Vec<(String, String, bool)>) -> Result<Vec<Replica>> {
    let mut answers = join_all(replicas.iter().map(|(_, address, _)| promptly(ask(reach, address)))).await;
    if let Some(denied) = answers.iter().position(|it| it.as_ref().is_err_and(|it| Exit::of(it) == Exit::Denied)) {
        answers.swap_remove(denied)?;
    }
    let master = answers.iter().flatten().find_map(|it| it.replication.as_ref().filter(|it| it.master));
    let described = replicas.into_iter().zip(&answers).map(|((name, _, is_listed_master), answer)| match answer {
        Ok(answers) => describe(name, is_listed_master, answers, master),
        Err(error) => Replica { name, error: Some(format!("{error:#}")), ..Replica::default() },
    });
    Ok(described.collect())
}

async fn ask(reach: &Reach, address: &str) -> Result<Answers> {
    let server = reach.server(address).await?;
    // Apache's brokers before 5.0 do not know this request.
    let (facts, replication) =
        join(server.facts(), server.fetch(Command::request(request::GET_BROKER_HA_STATUS))).await;
    Ok(Answers { facts: facts?, replication: replication.ok() })
}

fn describe(name: String, is_listed_master: bool, answers: &Answers, master: Option<&HaRuntimeInfo>) -> Replica {
    let text = |key: &str| answers.facts.get(key).filter(|value| !value.is_empty());
    // Of several rates, the first is the latest.
    let number = |key: &str| text(key)?.split(' ').next()?.parse::<f64>().ok();
    let is_master = answers.replication.as_ref().map_or(is_listed_master, |it| it.master);
    let own_address = text("replicationAddress");
    let link = master.into_iter().flat_map(|it| &it.ha_connection_info).find(|it| Some(&it.addr) == own_address);
    let log = number("commitLogMaxOffset").zip(number("commitLogMinOffset"));
    let used = number("commitLogDiskRatio").map(|ratio| (ratio * 100.0).round());
    let is_filling = used.is_some_and(|used| used >= FILLING_PERCENT && Some(used) > number("diskMaxUsedSpaceRatio"));
    Replica {
        name,
        role: Some(if is_master { Role::Master } else { Role::Slave }),
        in_sync: if is_master { Some(true) } else { own_address.map(|_| link.is_some_and(|it| it.in_sync)) },
        lag_bytes: link.map(|it| it.diff),
        log_bytes: log.map(|(end, start)| (end - start) as u64),
        disk_used_percent: used.map(|used| used as u8),
        disk: match text("diskHeadroomBytes") {
            Some(bytes) if bytes == "0" => Disk::Full,
            _ if is_filling => Disk::Filling,
            _ => Disk::Fine,
        },
        messages_in_per_second: number("putTps"),
        messages_out_per_second: number("getTransferredTps").or(number("getTransferedTps")),
        started_ms: number("bootTimestamp").map(|ms| ms as i64),
        version: text("gantryVersion").or(text("brokerVersionDesc")).cloned(),
        error: text("unreadyReason").cloned(),
        has_too_few_in_sync: text("enoughReplicas").is_some_and(|it| it == "false"),
    }
}
