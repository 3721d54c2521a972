//! Asks each broker in a route what a client would ask it, in ways that change nothing.

use anyhow::Result;
use futures::future::{join, join_all};
use gantry_protocol::body::{BrokerData, CheckClientRequest, MASTER_ID, Route, SubscriptionData};
use gantry_protocol::code::{request, response};
use gantry_protocol::{Command, fastjson};

use super::finding::Finding;
use super::routes::is_writable;
use crate::exit::Exit;
use crate::group;
use crate::output::units::{count, list};
use crate::reach::{Master, Reach, Server, about, promptly};

/// A broker checks the queue after all else, so a send to this one tries everything and stores nothing.
const NO_QUEUE: u32 = i32::MAX as u32;

pub async fn of_brokers(reach: &Reach, topic: &str, group: Option<&str>, route: &Route) -> Vec<Finding> {
    let of_set = async |set: &BrokerData| {
        let takes_sends = route.queue_datas.iter().any(|it| it.broker_name == set.broker_name && is_writable(it));
        let slaves = set.broker_addrs.iter().filter(|(id, _)| **id != MASTER_ID);
        let slaves = join_all(slaves.map(|(_, address)| of_slave(reach, set, address, topic)));
        let (master, slaves) = join(of_master(reach, set, topic, takes_sends, group), slaves).await;
        master.into_iter().chain(slaves)
    };
    let mut findings: Vec<_> = join_all(route.broker_datas.iter().map(of_set)).await.into_iter().flatten().collect();
    if reach.is_member() {
        findings.push(Finding::warning("no user's rights were checked; --access-key tries a client's own"));
    }
    if reach.kubernetes().is_some() {
        findings.push(Finding::warning(
            "this went through the API server, not the clients' network; -n HOST:PORT tries that",
        ));
    }
    findings
}

/// Any answer will do, also a refusal.
async fn greet(reach: &Reach, address: &str, topic: &str) -> Result<Server> {
    let server = reach.server(address).await?;
    server.call(about(request::GET_MAX_OFFSET, topic).with_field("queueId", 0)).await?;
    Ok(server)
}

async fn of_slave(reach: &Reach, set: &BrokerData, address: &str, topic: &str) -> Finding {
    match promptly(greet(reach, address, topic)).await {
        Ok(_) => Finding::ok(format_args!("a slave of {} answers at {address}", set.broker_name)),
        Err(error) => {
            Finding::warning(format_args!("a slave of {} does not answer at {address}: {error:#}", set.broker_name))
        }
    }
}

async fn of_master(
    reach: &Reach,
    set: &BrokerData,
    topic: &str,
    takes_sends: bool,
    group: Option<&str>,
) -> Vec<Finding> {
    let (name, Some(address)) = (&set.broker_name, set.broker_addrs.get(&MASTER_ID)) else { return Vec::new() };
    let silence = |error: anyhow::Error| {
        let fact = format!("the master of {name} does not answer at {address} ({error:#})");
        let advice = "If `gantry status` shows it running, clients cannot reach the address that it advertises \
                      (brokerIP1); those outside Kubernetes need a listener.";
        Finding::problem(format_args!("Clients see \"connect to {address} failed\" or time out"), fact).advise(advice)
    };
    let master = match promptly(greet(reach, address, topic)).await {
        Ok(server) => Master { set: set.clone(), server },
        Err(error) => return vec![silence(error)],
    };
    let mut findings = vec![Finding::ok(format_args!("the master of {name} answers at {address}"))];
    if takes_sends {
        findings.push(promptly(of_sends(&master, topic)).await.unwrap_or_else(silence));
    }
    if let Some(group) = group {
        let unknown = |error| Finding::warning(format_args!("{group} could not be checked on {name}: {error:#}"));
        findings.push(promptly(of_group(&master, topic, group)).await.unwrap_or_else(unknown));
    }
    findings
}

fn refused(who: &str, master: &Master, answer: &Command) -> Finding {
    let fact = format_args!("{} refuses them: {}", master.name(), answer.remark.as_deref().unwrap_or_default());
    let finding = Finding::problem(format_args!("{who} see \"CODE: {}\"", answer.code), fact);
    match answer.code {
        response::NO_PERMISSION => finding.advise("That holds for clients with the same keys and TLS as this command."),
        _ => finding.advise("`gantry status` shows the state of the set."),
    }
}

async fn of_sends(master: &Master, topic: &str) -> Result<Finding> {
    let answer = master.server.call(crate::send::request(topic, NO_QUEUE, b"", b"?".to_vec())).await?;
    if !answer.remark.as_ref().is_some_and(|remark| remark.contains(&NO_QUEUE.to_string())) {
        return Ok(refused("Producers", master, &answer));
    }
    // Not every user may ask.
    let facts = master.server.facts().await.unwrap_or_default();
    Ok(if facts.get("diskHeadroomBytes").is_some_and(|bytes| bytes == "0") {
        let symptom = format_args!("Producers see \"CODE: {}\"", response::SERVICE_NOT_AVAILABLE);
        Finding::problem(symptom, format_args!("the disk of {} is full", master.name()))
            .advise("Unconsumed messages are kept; `gantry group` shows who is behind.")
    } else {
        Finding::ok(format_args!("{} would take a send", master.name()))
    })
}

async fn of_group(master: &Master, topic: &str, group: &str) -> Result<Finding> {
    let subscription_data = SubscriptionData { topic: topic.to_owned(), ..SubscriptionData::default() };
    let check = CheckClientRequest { client_id: "gantry".to_owned(), group: group.to_owned(), subscription_data };
    let check = Command::request(request::CHECK_CLIENT_CONFIG).with_body(fastjson::to_vec(&check));
    let answer = master.server.call(check).await?;
    if answer.code != response::SUCCESS {
        return Ok(refused("Consumers", master, &answer));
    }
    let set = master.name();
    let starved = |fact: String| Finding::problem(format_args!("{group} gets no messages"), fact);
    match group::config_on(master, group).await? {
        None => {
            let is_off = |it: Option<String>| it.as_deref() == Some("false");
            if master.server.setting("autoCreateSubscriptionGroup").await.is_ok_and(is_off) {
                let fact = format!("{set} has no such group, and autoCreateSubscriptionGroup is off");
                return Ok(starved(fact).advise(format_args!("`gantry group create {group}` creates it.")));
            }
        }
        Some(config) if !config.consume_enable => return Ok(starved(format!("its consumeEnable is off on {set}"))),
        Some(_) => {}
    }
    let forbidden = group::all_on(master).await.unwrap_or_default().forbidden_table;
    if forbidden.get(group).and_then(|topics| topics.get(topic)).is_some_and(|bits| *bits != 0) {
        return Ok(starved(format!("{set} forbids it to read {topic}")));
    }
    let members = match group::members_on(master, group).await {
        Err(error) if Exit::of(&error) == Exit::Denied => {
            return Ok(Finding::ok(format_args!("{set} would let {group} consume")));
        }
        members => members?,
    };
    Ok(match (members.connection_set.len(), members.subscription_table.get(topic)) {
        (0, _) => starved(format!("none of its consumers is connected to {set}"))
            .advise("Check that they run, and have this nameserver and this group's name."),
        (_, None) => starved(format!("it subscribes only to {}", list(members.subscription_table.keys())))
            .advise("All consumers of a group must subscribe to the same topics."),
        (clients, Some(subscription)) => {
            let (clients, filter) = (count(clients, "consumer"), &subscription.sub_string);
            Finding::ok(format_args!("{group} has {clients} on {set}, with the filter {filter}"))
        }
    })
}
