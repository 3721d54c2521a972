//! Creating, changing and deleting topics.

use gantry_protocol::Command;
use gantry_protocol::body::{TopicConfig, TopicFilterType};

use super::{Context, json};
use crate::catalog::{ByName, Change};
use crate::node::{Node, now_ms};
use crate::refusal::{Answer, Refusal};
use crate::topics::{self, MAX_TOPICS};

const MAX_ATTRIBUTE_BYTES: usize = 4096;

pub async fn put(Context { node, .. }: Context, request: Command) -> Answer {
    let fields = &request.fields;
    let name: &str = fields.required("topic")?;
    let term = node.term()?;
    let attributes = node.store().machine().topics.get(name).map(|topic| topic.config.attributes.clone());
    let multi_tag = fields.get("topicFilterType") == Some("MULTI_TAG");
    let config = TopicConfig {
        topic_name: name.to_owned(),
        read_queue_nums: fields.required("readQueueNums")?,
        write_queue_nums: fields.required("writeQueueNums")?,
        perm: fields.required("perm")?,
        topic_filter_type: if multi_tag { TopicFilterType::MultiTag } else { TopicFilterType::SingleTag },
        topic_sys_flag: fields.optional("topicSysFlag")?.unwrap_or(0),
        order: fields.optional("order")?.unwrap_or(false),
        attributes: edit_attributes(attributes.unwrap_or_default(), fields.get("attributes").unwrap_or_default())?,
    };
    check_new(&node, &config)?;
    term.commit(Change::PutTopic { config, now_ms: now_ms() }).await?;
    tracing::info!(topic = name, "topic created or updated");
    node.routes_published().await;
    Ok(Command::success())
}

/// Creates a topic for a send.
pub async fn create(node: &Node, config: TopicConfig) -> Result<(), Refusal> {
    check_new(node, &config)?;
    node.term()?.commit(Change::Create { topics: vec![config], groups: Vec::new() }).await?;
    node.routes_published().await;
    Ok(())
}

pub async fn delete(Context { node, .. }: Context, request: Command) -> Answer {
    let name: &str = request.fields.required("topic")?;
    topics::validate_name(name).map_err(Refusal::invalid)?;
    let term = node.term()?;
    term.commit(Change::DeleteTopic { name: name.to_owned() }).await?;
    term.offsets.lock().forget_topic(name);
    tracing::info!(topic = name, "topic deleted");
    node.routes_published().await;
    Ok(Command::success())
}

pub fn get(node: &Node, request: &Command) -> Answer {
    let name = request.fields.required("topic")?;
    json(node.topic(&node.store().machine(), name).ok_or_else(|| Refusal::no_topic(name))?)
}

fn check_new(node: &Node, config: &TopicConfig) -> Result<(), Refusal> {
    topics::validate(config).map_err(Refusal::invalid)?;
    let catalog = node.store().machine();
    if catalog.topics.len() >= MAX_TOPICS && !catalog.topics.contains_key(&config.topic_name) {
        return Err(Refusal::invalid(format_args!("this broker has {MAX_TOPICS} topics already")));
    }
    Ok(())
}

/// Applies a list such as `+message.type=FIFO,-queue.type`.
fn edit_attributes(mut attributes: ByName<String>, edits: &str) -> Result<ByName<String>, Refusal> {
    for edit in edits.split(',').filter(|edit| !edit.is_empty()) {
        match (edit.strip_prefix('+').and_then(|pair| pair.split_once('=')), edit.strip_prefix('-')) {
            (Some((name, value)), _) => attributes.insert(name.to_owned(), value.to_owned()),
            (_, Some(name)) => attributes.remove(name),
            _ => {
                return Err(Refusal::invalid(format_args!(
                    "the attribute edit {edit:?} is neither +name=value nor -name"
                )));
            }
        };
    }
    if attributes.iter().map(|(name, value)| name.len() + value.len() + 1).sum::<usize>() > MAX_ATTRIBUTE_BYTES {
        return Err(Refusal::invalid(format_args!(
            "a topic's attributes may have at most {MAX_ATTRIBUTE_BYTES} bytes"
        )));
    }
    Ok(attributes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn attributes_are_added_and_removed_and_the_rest_stay() {
        let before = edit_attributes(ByName::new(), "+a=1,+b=2").unwrap();
        assert_eq!(
            edit_attributes(before, "-a,+c=3=4").unwrap(),
            [("b".into(), "2".into()), ("c".into(), "3=4".into())].into()
        );
        assert!(edit_attributes(ByName::new(), "a=1").is_err());
    }
}
