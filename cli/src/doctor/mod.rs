//! `gantry doctor`: walks a client's path to a topic, and says where it ends.
//!
//! `routes` judges what the nameservers tell, and `probes` asks the brokers. Nothing is stored or consumed.

mod finding;
mod probes;
mod routes;

use anyhow::Result;
use futures::future::join_all;
use gantry_protocol::body::{ClusterInfo, Route, TopicList};
use gantry_protocol::code::request;
use gantry_protocol::name::DEFAULT_TOPIC;
use gantry_protocol::{Command, Perm};
use serde_json::json;

use self::finding::{Finding, Level};
use self::routes::{Absence, Told};
use crate::exit::Exit;
use crate::output::units::count;
use crate::output::{Output, safe};
use crate::reach::{Reach, Server, Target, promptly};

#[derive(clap::Args)]
pub struct Arguments {
    topic: String,
    /// Also check that this group can consume it, and does
    #[arg(short, long)]
    group: Option<String>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    target: Target,
}

pub async fn run(Arguments { topic, group, output, target }: Arguments) -> Result<()> {
    let findings = walk(&Reach::open(target).await?, &topic, group.as_deref()).await?;
    let problems: Vec<_> = findings.iter().filter(|finding| finding.level == Level::Problem).collect();
    let verdict = match problems.first() {
        Some(finding) => finding.verdict(),
        None => format!("Nothing here keeps a client from {topic}."),
    };
    let report = json!({"topic": topic, "healthy": problems.is_empty(), "verdict": verdict, "findings": findings});
    output.print(&report, || {
        let lines: String = findings.iter().map(|it| format!("{:<6}{}\n", it.level.mark(), safe(&it.fact))).collect();
        format!("{lines}\n{}", safe(&verdict))
    })?;
    if problems.is_empty() { Ok(()) } else { Err(Exit::Unhealthy.because(count(problems.len(), "problem"))) }
}

async fn walk(reach: &Reach, topic: &str, group: Option<&str>) -> Result<Vec<Finding>> {
    if let Some(finding) = routes::of_name(topic) {
        return Ok(vec![finding]);
    }
    let ask = async |address: &String| {
        let nameserver = reach.server(address).await?;
        anyhow::Ok((nameserver.route(topic).await?, nameserver))
    };
    let addresses = reach.nameservers().await?;
    let answers = join_all(addresses.iter().map(|address| promptly(ask(address)))).await;
    let (mut told, mut nameserver) = (Vec::new(), None);
    for (address, answer) in addresses.into_iter().zip(answers) {
        let route = answer.map(|(route, server)| {
            nameserver.get_or_insert(server);
            route
        });
        told.push(Told { address, route: route.map_err(|error| format!("{error:#}")) });
    }
    let mut findings = routes::of_nameservers(&told);
    match (routes::fullest(&told), nameserver) {
        (Some(route), _) => {
            findings.extend(routes::of_route(topic, route));
            findings.extend(probes::of_brokers(reach, topic, group, route).await);
        }
        (None, Some(nameserver)) => {
            findings.push(routes::of_absence(topic, &absence(reach, &nameserver, topic).await?))
        }
        (None, None) => {}
    }
    Ok(findings)
}

async fn absence(reach: &Reach, nameserver: &Server, topic: &str) -> Result<Absence> {
    let sets: ClusterInfo = nameserver.fetch(Command::request(request::GET_BROKER_CLUSTER_INFO)).await?;
    // Apache's nameservers can be set to refuse this.
    let all = nameserver.fetch::<TopicList>(Command::request(request::GET_ALL_TOPIC_LIST_FROM_NAMESERVER)).await;
    let is_model = |model: Route| model.queue_datas.iter().any(|it| it.perm.contains(Perm::WRITE | Perm::INHERIT));
    let has_topic = async |set| crate::topic::config_on(&reach.master(set).await?, topic).await;
    let sets = sets.broker_addr_table;
    let held = join_all(sets.values().map(|set| promptly(has_topic(set.clone())))).await;
    let holder = sets.keys().zip(held).find(|(_, held)| matches!(held, Ok(Some(_))));
    Ok(Absence {
        has_brokers: !sets.is_empty(),
        holder: holder.map(|(name, _)| name.clone()),
        is_creatable: nameserver.route(DEFAULT_TOPIC).await?.is_some_and(is_model),
        topics: all.unwrap_or_default().topic_list,
    })
}
