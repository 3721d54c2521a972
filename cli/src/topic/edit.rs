//! Creates, changes and deletes topics.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail};
use gantry_protocol::body::TopicConfig;
use gantry_protocol::code::request;
use gantry_protocol::name::DEFAULT_TOPIC;
use gantry_protocol::scaling::{MESSAGE_TYPE, is_pinned};
use gantry_protocol::{Command, Perm};
use serde_json::json;

use super::config_on;
use super::view::Summary;
use crate::exit::Exit;
use crate::output::units::{count, list};
use crate::output::{Consent, Output};
use crate::reach::{Master, Reach, about, promptly};

const QUEUES: u32 = 8;

#[derive(clap::Args)]
pub struct Settings {
    pub topic: String,
    /// Queues on each set [default for a new topic: 8]
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..))]
    queues: Option<u32>,
    /// What clients may do
    #[arg(long, value_enum)]
    access: Option<Access>,
    /// The kind of its messages, which gRPC clients check. A FIFO topic is never spread to new sets
    #[arg(long = "type", value_name = "TYPE", ignore_case = true)]
    #[arg(value_parser = ["NORMAL", "FIFO", "DELAY", "TRANSACTION"])]
    kind: Option<String>,
    #[command(flatten)]
    consent: Consent,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Access {
    ReadWrite,
    ReadOnly,
    WriteOnly,
    None,
}

impl Settings {
    fn applied_to(&self, mut config: TopicConfig) -> TopicConfig {
        if let Some(queues) = self.queues {
            // Queues that take no more sends stay readable, or their messages would be stranded.
            (config.write_queue_nums, config.read_queue_nums) = (queues, queues.max(config.read_queue_nums));
        }
        config.perm = self.access.map_or(config.perm, |access| match access {
            Access::ReadWrite => Perm::READ_WRITE,
            Access::ReadOnly => Perm::READ,
            Access::WriteOnly => Perm::WRITE,
            Access::None => Perm(0),
        });
        config.attributes.extend(self.kind.as_ref().map(|kind| (MESSAGE_TYPE.to_owned(), kind.to_uppercase())));
        config
    }
}

/// Makes a topic exactly `config`, where it is `present` now.
pub fn put_request(config: &TopicConfig, present: Option<&TopicConfig>) -> Command {
    let dropped = present.iter().flat_map(|it| it.attributes.keys()).filter(|it| !config.attributes.contains_key(*it));
    // Apache refuses any edit of an attribute that cannot change, even to the value that it has.
    let is_new = |(name, value): &(&String, &String)| present.and_then(|it| it.attributes.get(*name)) != Some(*value);
    let edits = config.attributes.iter().filter(is_new).map(|(name, value)| format!("+{name}={value}"));
    let edits: Vec<_> = edits.chain(dropped.map(|name| format!("-{name}"))).collect();
    about(request::UPDATE_AND_CREATE_TOPIC, &config.topic_name)
        .with_field("defaultTopic", DEFAULT_TOPIC)
        .with_field("readQueueNums", config.read_queue_nums)
        .with_field("writeQueueNums", config.write_queue_nums)
        .with_field("perm", config.perm)
        .with_field("topicFilterType", json!(config.topic_filter_type).as_str().unwrap_or_default())
        .with_field("topicSysFlag", config.topic_sys_flag)
        .with_field("order", config.order)
        .with_field("attributes", edits.join(","))
}

/// Each master, with what it has.
async fn survey(reach: &Reach, topic: &str) -> Result<Vec<(Master, Option<TopicConfig>)>> {
    let mut found = Vec::new();
    for master in reach.masters().await? {
        let config = config_on(&master, topic).await?;
        found.push((master, config));
    }
    Ok(found)
}

async fn holders(reach: &Reach, topic: &str) -> Result<Vec<(Master, TopicConfig)>> {
    let found = Vec::from_iter(survey(reach, topic).await?.into_iter().filter_map(|(master, it)| Some((master, it?))));
    if found.is_empty() { Err(Exit::NotFound.because(format_args!("there is no topic {topic}"))) } else { Ok(found) }
}

pub async fn create(reach: &Reach, settings: Settings, output: Output) -> Result<()> {
    let topic = &settings.topic;
    gantry_broker::topics::validate_name(topic).map_err(|why| Exit::Usage.because(why))?;
    let found = survey(reach, topic).await?;
    let known = found.iter().find_map(|(_, config)| config.clone());
    let config = settings
        .applied_to(known.clone().unwrap_or_else(|| TopicConfig::new(topic, settings.queues.unwrap_or(QUEUES))));
    if known.as_ref().is_some_and(|known| *known != config) {
        bail!("{topic} exists with other settings; `gantry topic update` changes them");
    }
    let lacking: Vec<_> = found.iter().filter(|(_, config)| config.is_none()).map(|(master, _)| master).collect();
    if known.is_some() && !lacking.is_empty() {
        warn_of_order(&settings, &config)?;
    }
    for master in &lacking {
        master.server.call_ok(put_request(&config, None)).await.with_context(|| master.name().to_owned())?;
    }
    let sets: Vec<_> = lacking.iter().map(|master| master.name()).collect();
    output.print(&json!({"topic": topic, "created": sets}), || match list(&sets).as_str() {
        "" => format!("{topic} exists already"),
        sets => format!("Created {topic} with {} on {sets}", count(config.write_queue_nums, "queue")),
    })
}

pub async fn update(reach: &Reach, settings: Settings, output: Output) -> Result<()> {
    if settings.queues.is_none() && settings.access.is_none() && settings.kind.is_none() {
        return Err(Exit::Usage.because("say what to change: --queues, --access or --type"));
    }
    let (topic, found) = (&settings.topic, holders(reach, &settings.topic).await?);
    let is_resized = |config: &&TopicConfig| settings.queues.is_some_and(|queues| queues != config.write_queue_nums);
    found.iter().map(|(_, config)| config).find(is_resized).map(|it| warn_of_order(&settings, it)).transpose()?;
    let (mut sets, mut retired) = (Vec::new(), false);
    for (master, present) in &found {
        let config = settings.applied_to(present.clone());
        master.server.call_ok(put_request(&config, Some(present))).await.with_context(|| master.name().to_owned())?;
        sets.push(master.name());
        retired |= config.read_queue_nums > config.write_queue_nums;
    }
    let remark = if retired { ". The queues that take no more sends stay readable" } else { "" };
    output.print(&json!({"topic": topic, "updated": sets}), || format!("Updated {topic} on {}{remark}", list(&sets)))
}

fn warn_of_order(settings: &Settings, config: &TopicConfig) -> Result<()> {
    let warning = format_args!(
        "{} is ordered. With other queues, a key's new messages can overtake its old ones.",
        settings.topic
    );
    if is_pinned(config, false) { settings.consent.ask(warning, "yes") } else { Ok(()) }
}

pub async fn delete(reach: &Reach, topic: &str, consent: Consent, output: Output) -> Result<()> {
    let masters: Vec<_> = holders(reach, topic).await?.into_iter().map(|(master, _)| master).collect();
    let (messages, sets) =
        (Summary::of(&masters, topic).await?.messages, Vec::from_iter(masters.iter().map(Master::name)));
    consent
        .ask(format_args!("This deletes {topic} and its {} on {}.", count(messages, "message"), list(&sets)), topic)?;
    for master in &masters {
        let deletion = about(request::DELETE_TOPIC_IN_BROKER, topic);
        master.server.call_ok(deletion).await.with_context(|| master.name().to_owned())?;
    }
    forget_route(reach, topic, masters.iter().map(|master| &master.set.cluster).collect()).await?;
    output.print(&json!({"topic": topic, "deleted": sets}), || format!("Deleted {topic} on {}", list(&sets)))
}

/// Apache's nameservers keep a route until they are told. Gantry's have dropped it by now.
async fn forget_route(reach: &Reach, topic: &str, clusters: BTreeSet<&String>) -> Result<()> {
    for address in reach.nameservers().await? {
        let forget = async {
            let nameserver = reach.server(&address).await?;
            for cluster in &clusters {
                if nameserver.route(topic).await?.is_some() {
                    let deletion = about(request::DELETE_TOPIC_IN_NAMESRV, topic).with_field("clusterName", cluster);
                    nameserver.call_ok(deletion).await?;
                }
            }
            Ok(())
        };
        if let Err(error) = promptly(forget).await {
            crate::output::note(format_args!("The nameserver {address} may still list the topic: {error:#}"));
        }
    }
    Ok(())
}
