//! Takes the timers and dead letters of a set that is leaving: each once, however often it is offered.

use gantry_protocol::body::TopicConfig;
use gantry_protocol::record::{NewMessage, Record};
use gantry_protocol::scaling::{Stage, belongs_to_a_group};
use gantry_protocol::{Command, Perm, name};
use gantry_store::Priority;

use super::{Context, own_body};
use crate::catalog::{Catalog, Change};
use crate::node::Node;
use crate::refusal::{Answer, Refusal};
use crate::scaling::Adopted;
use crate::transactions::ABANDONED_TOPIC;
use crate::{held, timers, topics};

const MAX_MESSAGES: usize = 1024;
const MAX_LANE: u32 = 1024;
const MAX_SOURCES: usize = 1024;

pub async fn adopt(Context { node, .. }: Context, request: Command) -> Answer {
    let source: &str = request.fields.required("source")?;
    name::validate_topic(source)?;
    let configs: Vec<TopicConfig> = own_body(request.fields.required::<&str>("topics")?.as_bytes())?;
    let records = Record::read_all(&request.body).map_err(Refusal::illegal)?;
    if records.len().max(configs.len()) > MAX_MESSAGES {
        return Err(Refusal::illegal(format_args!("at most {MAX_MESSAGES} messages are adopted at a time")));
    }
    records.iter().try_for_each(|record| check(record, &configs))?;
    let term = node.term()?;
    let _turn = term.adoptions.lock().await;
    // An earlier attempt may be in the log, and not in the catalog yet.
    term.committed(node.store().extent().end).await?;
    check_willing(&node.store().machine(), source)?;

    let missing = missing_topics(&node, configs)?;
    if !missing.is_empty() {
        term.commit(Change::Create { topics: missing, groups: Vec::new() }).await?;
        node.routes_published().await;
    }
    let (mut adopted, mut messages) = (Adopted::default(), Vec::new());
    {
        let catalog = node.store().machine();
        for record in records.iter().filter(|record| !catalog.adopted.has(source, record)) {
            let queue_id = if held::is_held(record.topic) { record.queue_id } else { 0 };
            messages.push(NewMessage { queue_id, store_host: node.store_host, ..record.as_new() });
            adopted.note(source, record);
        }
    }
    if !messages.is_empty() {
        term.committed(term.append_together(&messages, Change::Adopted(adopted), Priority::Message)?).await?;
    }
    Ok(Command::success())
}

fn check(record: &Record<'_>, configs: &[TopicConfig]) -> Result<(), Refusal> {
    let is_timer = timers::mark(&record.as_new()).is_some() && record.queue_id < MAX_LANE;
    let topic = match held::destination(record.properties) {
        Some((topic, _)) if is_timer => topic,
        _ if topics::holds_dead_letters(record.topic) => record.topic,
        _ => return Err(Refusal::illegal("only timers and dead letters are adopted")),
    };
    if !configs.iter().any(|config| config.topic_name == topic) {
        return Err(Refusal::illegal(format_args!("topic {topic:.300?} is not among those that came with it")));
    }
    held::check_size(record.properties.len())
}

fn check_willing(catalog: &Catalog, source: &str) -> Result<(), Refusal> {
    if catalog.phase.stage != Stage::Open {
        return Err(Refusal::unavailable("this replica set is not open itself"));
    }
    if catalog.adopted.sources() >= MAX_SOURCES && !catalog.adopted.has_come_from(source) {
        return Err(Refusal::invalid(format_args!("this replica set is the heir of {MAX_SOURCES} others already")));
    }
    Ok(())
}

/// They come read-only, so that the queues that producers see stay as they are.
fn missing_topics(node: &Node, mut configs: Vec<TopicConfig>) -> Result<Vec<TopicConfig>, Refusal> {
    configs.retain(|config| !node.store().machine().topics.contains_key(&config.topic_name));
    for (earlier, config) in configs.iter_mut().enumerate() {
        if config.topic_name == ABANDONED_TOPIC {
            *config = TopicConfig::new(ABANDONED_TOPIC, 1);
            continue;
        }
        super::topics::check_new(node, config, earlier)?;
        if !belongs_to_a_group(&config.topic_name) {
            config.perm = config.perm.without(Perm::WRITE);
        }
    }
    Ok(configs)
}
