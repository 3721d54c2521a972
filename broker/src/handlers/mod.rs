//! Request handlers, one file for each family.

mod groups;
mod locks;
mod members;
mod offsets;
pub mod pull;
mod queues;
pub mod send;
mod status;
mod topics;

use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use gantry_protocol::code::request as code;
use gantry_protocol::{Command, Language, fastjson};
use serde::Serialize;

use crate::connection::Session;
use crate::node::Node;
use crate::refusal::{Answer, Refusal};

#[derive(Clone)]
pub struct Context {
    pub node: Arc<Node>,
    pub session: Arc<Session>,
}

/// Every request but a send, which [`send`] takes in groups.
pub fn handle(context: Context, request: Command) -> BoxFuture<'static, Answer> {
    let Context { node, session } = &context;
    let answer = match request.code {
        code::PULL_MESSAGE | code::LITE_PULL_MESSAGE => return pull::pull(context, request).boxed(),

        code::HEART_BEAT => return members::heartbeat(context, request).boxed(),
        code::UNREGISTER_CLIENT => members::unregister(node, &request),
        code::GET_CONSUMER_LIST_BY_GROUP => members::list(&context, &request),
        code::CHECK_CLIENT_CONFIG => members::check_subscription(&request),
        code::LOCK_BATCH_MQ => return locks::lock(context, request).boxed(),
        code::UNLOCK_BATCH_MQ => locks::unlock(node, &request),

        code::QUERY_CONSUMER_OFFSET => return offsets::query(context, request).boxed(),
        code::UPDATE_CONSUMER_OFFSET => return offsets::update(context, request).boxed(),
        code::GET_ALL_CONSUMER_OFFSET => json(&node.store().machine().offset_table()),

        code::GET_MIN_OFFSET => queues::bound(node, &request, |range| range.start),
        // After an offset query that went unanswered, C++ asks this and skips to there.
        code::GET_MAX_OFFSET if request.language == Language::CPP && node.term().is_err() => Err(Refusal::NotMaster),
        code::GET_MAX_OFFSET => queues::bound(node, &request, |range| range.end),
        code::SEARCH_OFFSET_BY_TIMESTAMP => return queues::search(context, request).boxed(),
        code::GET_EARLIEST_MSG_STORETIME => return queues::earliest_time(context, request).boxed(),
        code::GET_TOPIC_STATS_INFO => return queues::topic_stats(context, request).boxed(),

        code::UPDATE_AND_CREATE_TOPIC => return topics::put(context, request).boxed(),
        code::DELETE_TOPIC_IN_BROKER => return topics::delete(context, request).boxed(),
        code::GET_TOPIC_CONFIG => topics::get(node, &request),
        code::GET_ALL_TOPIC_CONFIG => json(&node.store().machine().topic_table(&node.built_in_topics)),

        code::UPDATE_AND_CREATE_SUBSCRIPTIONGROUP => return groups::put(context, request).boxed(),
        code::DELETE_SUBSCRIPTIONGROUP => return groups::delete(context, request).boxed(),
        code::GET_SUBSCRIPTIONGROUP_CONFIG => groups::get(node, &request),
        code::GET_ALL_SUBSCRIPTIONGROUP_CONFIG => json(&node.store().machine().group_table()),

        code::GET_BROKER_CONFIG => status::config(node),
        code::GET_BROKER_RUNTIME_INFO => status::runtime(node),
        code::GET_BROKER_HA_STATUS => status::replication(node),

        // Go 2.1.2 takes any response for success and drops the message. After a timeout it retries by itself.
        code::CONSUMER_SEND_MSG_BACK if request.language == Language::GO => Err(Refusal::Silence),
        other => {
            tracing::debug!(client = %session.origin.address, code = other, "unsupported request");
            Err(Refusal::unsupported(format_args!("request code {other}")))
        }
    };
    std::future::ready(answer).boxed()
}

fn json(body: &impl Serialize) -> Answer {
    with_body(fastjson::to_vec(body))
}

/// A client drops the whole connection on a frame that is too long, so such an answer becomes an error.
fn with_body(body: Vec<u8>) -> Answer {
    const MAX_BODY_BYTES: usize = gantry_protocol::MAX_FRAME_LEN - 4096;
    if body.len() > MAX_BODY_BYTES {
        let remark = format_args!("the answer of {} bytes does not fit in a frame", body.len());
        return Err(Refusal::new(gantry_protocol::code::response::SYSTEM_ERROR, remark));
    }
    Ok(Command::success().with_body(body))
}
