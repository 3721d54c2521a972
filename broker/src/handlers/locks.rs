//! Queue locks for orderly consumers.

use std::time::Instant;

use gantry_protocol::body::{LockRequest, LockResponse, MessageQueue};
use gantry_protocol::{Command, fastjson};

use super::{Context, groups, json, members};
use crate::catalog::Change;
use crate::node::Node;
use crate::refusal::Answer;

pub async fn lock(Context { node, .. }: Context, request: Command) -> Answer {
    let LockRequest { consumer_group: group, client_id: client, mq_set: mut queues } =
        fastjson::from_slice(&request.body)?;
    members::check_client_id(&client)?;
    let term = node.term()?;
    groups::require(&node, &group).await?;
    queues.retain(|queue| exists(&node, queue));

    let unproven = {
        let (mut locks, now) = (term.locks.lock(), Instant::now());
        queues.retain(|queue| locks.is_free_for(&group, &key(queue), &client, now));
        let granted: Vec<_> = queues.iter().map(key).collect();
        let committed = term.progress().committed;
        let proven = granted.iter().all(|queue| locks.is_proven(&group, queue, &client, committed, now));
        if granted.is_empty() {
            None
        } else {
            let end = term.append(Change::Locks {
                group: group.clone(),
                holder: Some(client.clone()),
                queues: granted.clone(),
            })?;
            locks.grant(&group, &granted, &client, end, now);
            (!proven).then_some(end)
        }
    };
    if let Some(end) = unproven {
        term.committed(end).await?;
    }
    json(&LockResponse { locked: queues })
}

pub fn unlock(node: &Node, request: &Command) -> Answer {
    let LockRequest { consumer_group: group, client_id: client, mq_set } = fastjson::from_slice(&request.body)?;
    let term = node.term()?;
    let mut locks = term.locks.lock();
    let held: Vec<_> = mq_set.iter().map(key).filter(|queue| locks.is_held_by(&group, queue, &client)).collect();
    if !held.is_empty() {
        // The next holder must find this one's last offsets on any master that lets it in.
        node.write_unwritten(&term)?;
        term.append(Change::Locks { group: group.clone(), holder: None, queues: held.clone() })?;
        locks.release(&group, &held);
    }
    Ok(Command::success())
}

fn exists(node: &Node, queue: &MessageQueue) -> bool {
    node.with_topic(&queue.topic, |topic| queue.queue_id < topic.queues()).unwrap_or(false)
}

fn key(queue: &MessageQueue) -> (String, u32) {
    (queue.topic.clone(), queue.queue_id)
}
