//! Creating, changing and deleting topics.

use gantry_protocol::body::{TopicConfig, TopicFilterType};
use gantry_protocol::{Command, LogOffset, fastjson};
use serde::Deserialize;

use super::{Context, json};
use crate::catalog::{ByName, Change};
use crate::node::{Node, now_ms};
use crate::refusal::{Answer, Refusal};
use crate::topics::{self, MAX_TOPICS};

const MAX_ATTRIBUTE_BYTES: usize = 4096;

pub async fn put(Context { node, .. }: Context, request: Command) -> Answer {
    let fields = &request.fields;
    let name: &str = fields.required("topic")?;
    let multi_tag = fields.get("topicFilterType") == Some("MULTI_TAG");
    let config = TopicConfig {
        topic_name: name.to_owned(),
        read_queue_nums: fields.required("readQueueNums")?,
        write_queue_nums: fields.required("writeQueueNums")?,
        perm: fields.required("perm")?,
        topic_filter_type: if multi_tag { TopicFilterType::MultiTag } else { TopicFilterType::SingleTag },
        topic_sys_flag: fields.optional("topicSysFlag")?.unwrap_or(0),
        order: fields.optional("order")?.unwrap_or(false),
        attributes: edit_attributes(attributes(&node, name), fields.get("attributes").unwrap_or_default().split(','))?,
    };
    put_all(&node, vec![config]).await
}

pub fn listed(request: &Command) -> Result<Vec<TopicConfig>, Refusal> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct List {
        topic_config_list: Vec<TopicConfig>,
    }
    Ok(fastjson::from_slice::<List>(&request.body)?.topic_config_list)
}

pub async fn put_list(Context { node, .. }: Context, request: Command) -> Answer {
    let mut configs = listed(&request)?;
    for config in &mut configs {
        // Each key carries its sign.
        let edit = |(key, value): (&String, &String)| {
            if key.starts_with('-') { key.clone() } else { format!("{key}={value}") }
        };
        let edits: Vec<_> = config.attributes.iter().map(edit).collect();
        config.attributes = edit_attributes(attributes(&node, &config.topic_name), edits.iter().map(String::as_str))?;
    }
    put_all(&node, configs).await
}

/// Changes nothing unless every config is sound.
async fn put_all(node: &Node, configs: Vec<TopicConfig>) -> Answer {
    let (term, mut end) = (node.term()?, LogOffset(0));
    configs.iter().enumerate().try_for_each(|(earlier, config)| check_new(node, config, earlier))?;
    for config in configs {
        tracing::info!(topic = config.topic_name, "topic created or updated");
        end = term.append(Change::PutTopic { config, now_ms: now_ms() })?;
    }
    term.committed(end).await?;
    node.routes_published().await;
    Ok(Command::success())
}

fn attributes(node: &Node, topic: &str) -> ByName<String> {
    node.store().machine().topics.get(topic).map(|topic| topic.config.attributes.clone()).unwrap_or_default()
}

/// Creates a topic for a send.
pub async fn create(node: &Node, config: TopicConfig) -> Result<(), Refusal> {
    check_new(node, &config, 0)?;
    node.term()?.commit(Change::Create { topics: vec![config], groups: Vec::new() }).await?;
    node.routes_published().await;
    Ok(())
}

pub async fn delete(Context { node, .. }: Context, request: Command) -> Answer {
    let name: &str = request.fields.required("topic")?;
    topics::validate_name(name).map_err(Refusal::invalid)?;
    let term = node.term()?;
    term.deletions_committed(term.append(Change::DeleteTopic { name: name.to_owned() })?, &[name]).await?;
    tracing::info!(topic = name, "topic deleted");
    node.routes_published().await;
    Ok(Command::success())
}

pub fn get(node: &Node, request: &Command) -> Answer {
    let name = request.fields.required("topic")?;
    node.with_topic(name, json)?
}

/// `earlier` more topics are created by the same request.
pub fn check_new(node: &Node, config: &TopicConfig, earlier: usize) -> Result<(), Refusal> {
    topics::validate(config).map_err(Refusal::invalid)?;
    let catalog = node.store().machine();
    if catalog.topics.len() + earlier >= MAX_TOPICS && !catalog.topics.contains_key(&config.topic_name) {
        return Err(Refusal::invalid(format_args!("this broker has {MAX_TOPICS} topics already")));
    }
    Ok(())
}

/// Applies edits such as `+message.type=FIFO` and `-queue.type`.
fn edit_attributes<'a>(
    mut attributes: ByName<String>,
    edits: impl IntoIterator<Item = &'a str>,
) -> Result<ByName<String>, Refusal> {
    for edit in edits.into_iter().filter(|edit| !edit.is_empty()) {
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
        let before = edit_attributes(ByName::new(), ["+a=1", "+b=2"]).unwrap();
        assert_eq!(
            edit_attributes(before, ["-a", "+c=3=4"]).unwrap(),
            [("b".into(), "2".into()), ("c".into(), "3=4".into())].into()
        );
        assert!(edit_attributes(ByName::new(), ["a=1"]).is_err());
    }
}
