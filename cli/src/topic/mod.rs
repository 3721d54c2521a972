//! `gantry topic`.

mod edit;
mod view;

use std::collections::BTreeMap;

use anyhow::Result;
use gantry_operator::crd::RocketMqTopic;
use gantry_protocol::body::{TopicConfig, TopicConfigTable};
use gantry_protocol::code::{request, response};
use gantry_protocol::{Command, Perm};

pub use self::edit::put_request;
use crate::exit::Exit;
use crate::output::{Consent, Output};
use crate::reach::{Master, Reach, Target, about};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    action: Option<Action>,
    /// Short for `show TOPIC`
    topic: Option<String>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the topics (the default)
    #[command(alias = "ls")]
    List {
        /// With retry topics, and the brokers' own
        #[arg(short, long)]
        all: bool,
    },
    /// Show a topic's queues, and the groups that read it
    #[command(aliases = ["describe", "get"])]
    Show { topic: String },
    /// Create a topic on every replica set that lacks it
    Create(edit::Settings),
    /// Change a topic on every replica set that has it
    Update(edit::Settings),
    /// Delete a topic, with its messages and offsets
    Delete {
        topic: String,
        #[command(flatten)]
        consent: Consent,
    },
}

pub async fn run(Arguments { action, topic, output, target }: Arguments) -> Result<()> {
    if let Some((topic, _)) = topic.as_ref().zip(action.as_ref()) {
        return Err(Exit::Usage.because(format_args!("put {topic} after the command")));
    }
    let action = action.or(topic.map(|topic| Action::Show { topic }));
    let reach = Reach::open(target).await?;
    if let Some(Action::Update(edit::Settings { topic, .. }) | Action::Delete { topic, .. }) = &action {
        reach.warn_if_declared::<RocketMqTopic>(topic).await;
    }
    match action.unwrap_or(Action::List { all: false }) {
        Action::List { all } => view::list(&reach, all, output).await,
        Action::Show { topic } => view::show(&reach, &topic, output).await,
        Action::Create(settings) => edit::create(&reach, settings, output).await,
        Action::Update(settings) => edit::update(&reach, settings, output).await,
        Action::Delete { topic, consent } => edit::delete(&reach, &topic, consent, output).await,
    }
}

pub async fn all_on(master: &Master) -> Result<BTreeMap<String, TopicConfig>> {
    let all: TopicConfigTable = master.server.fetch(Command::request(request::GET_ALL_TOPIC_CONFIG)).await?;
    Ok(all.topic_config_table)
}

pub async fn config_on(master: &Master, topic: &str) -> Result<Option<TopicConfig>> {
    let server = &master.server;
    let answer = server.call(about(request::GET_TOPIC_CONFIG, topic)).await?;
    match answer.code {
        response::SUCCESS => server.body(&answer).map(Some),
        response::TOPIC_NOT_EXIST => Ok(None),
        // Apache's brokers before 5.0.
        response::REQUEST_CODE_NOT_SUPPORTED => Ok(all_on(master).await?.remove(topic)),
        _ => Err(server.refusal(&answer)),
    }
}

/// Whether a broker makes this topic by itself.
pub fn is_built_in(master: &Master, topic: &str) -> bool {
    let (cluster, set) = (master.set.cluster.as_str(), master.name());
    ["BenchmarkTest", "RMQ_SYS_TRACE_TOPIC", "CHECKPOINT_TOPIC", cluster, set].contains(&topic)
        || topic.strip_suffix("_REPLY_TOPIC") == Some(cluster)
        || gantry_broker::topics::is_reserved(topic)
}

pub fn access(perm: Perm) -> &'static str {
    match (perm.contains(Perm::READ), perm.contains(Perm::WRITE)) {
        (true, true) => "read-write",
        (true, false) => "read-only",
        (false, true) => "write-only",
        (false, false) => "none",
    }
}
