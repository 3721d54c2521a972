//! Request handlers, one file for each family.

mod admission;
mod adoption;
mod connections;
pub mod groups;
mod inspect;
mod inventory;
mod locks;
pub mod members;
mod offsets;
pub mod pop;
mod progress;
pub mod pull;
mod query;
mod queues;
pub mod recall;
mod reply;
mod reset;
mod retry;
mod runtime;
pub mod send;
mod settings;
mod status;
pub mod steering;
mod subscriptions;
mod survey;
pub mod topics;
mod transactions;
mod users;

use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use gantry_protocol::code::request as code;
use gantry_protocol::{Command, Language, fastjson};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::access::{self, Caller, Permit};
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
    match context.node.permit(&context.session, &request) {
        Ok(permit) => serve(context, request, permit),
        Err(refusal) => std::future::ready(Err(access::as_bearable(refusal, &request))).boxed(),
    }
}

fn serve(context: Context, request: Command, permit: Permit) -> BoxFuture<'static, Answer> {
    let Context { node, session } = &context;
    let answer = match request.code {
        code::PULL_MESSAGE | code::LITE_PULL_MESSAGE => return pull_as(permit.caller, context, request),
        code::CONSUMER_SEND_MSG_BACK => return retry::send_back(context, request, permit).boxed(),
        code::END_TRANSACTION => return transactions::end(context, request, permit).boxed(),
        code::RESUME_CHECK_HALF_MESSAGE => return transactions::resume(context, request, permit).boxed(),
        code::RECALL_MESSAGE => return recall::recall(context, request).boxed(),
        code::SEND_REPLY_MESSAGE | code::SEND_REPLY_MESSAGE_V2 => return reply::reply(context, request).boxed(),
        code::QUERY_MESSAGE => return query::by_key(context, request).boxed(),
        code::VIEW_MESSAGE_BY_ID => return query::by_offset(context, request, permit).boxed(),

        code::POP_MESSAGE => return pop::pop(context, request, permit.caller).boxed(),
        code::PEEK_MESSAGE => return pop::peek(context, request).boxed(),
        code::NOTIFICATION => return pop::notify(context, request).boxed(),
        code::ACK_MESSAGE => return pop::ack(context, request).boxed(),
        code::BATCH_ACK_MESSAGE => return pop::ack_batch(context, request).boxed(),
        code::CHANGE_MESSAGE_INVISIBLETIME => return pop::change_invisible_time(context, request).boxed(),
        code::QUERY_ASSIGNMENT => return pop::assign(context, request).boxed(),
        code::SET_MESSAGE_REQUEST_MODE => return pop::set_mode(context, request).boxed(),
        code::GET_ALL_MESSAGE_REQUEST_MODE => pop::all_modes(node),

        code::HEART_BEAT => return members::heartbeat(context, request, permit.caller).boxed(),
        code::UNREGISTER_CLIENT => members::unregister(&context, &request),
        code::GET_CONSUMER_LIST_BY_GROUP => members::list(&context, &request),
        code::CHECK_CLIENT_CONFIG => subscriptions::check(node, &request),
        code::LOCK_BATCH_MQ => return locks::lock(context, request).boxed(),
        code::UNLOCK_BATCH_MQ => locks::unlock(node, &request),

        code::QUERY_CONSUMER_OFFSET => return offsets::query(context, request).boxed(),
        code::UPDATE_CONSUMER_OFFSET => return offsets::update(context, request).boxed(),
        code::GET_ALL_CONSUMER_OFFSET => return offsets::all(context).boxed(),

        code::GET_MIN_OFFSET => queues::bound(node, &request, |range| range.start),
        // After an offset query that went unanswered, C++ asks this and skips to there.
        code::GET_MAX_OFFSET if request.language == Language::CPP && node.term().is_err() => Err(Refusal::NotMaster),
        code::GET_MAX_OFFSET => queues::bound(node, &request, |range| range.end),
        code::SEARCH_OFFSET_BY_TIMESTAMP => return queues::search(context, request).boxed(),
        code::GET_EARLIEST_MSG_STORETIME => return queues::earliest_time(context, request).boxed(),
        code::GET_TOPIC_STATS_INFO => return queues::topic_stats(context, request).boxed(),

        code::UPDATE_AND_CREATE_TOPIC => return topics::put(context, request).boxed(),
        code::UPDATE_AND_CREATE_TOPIC_LIST => return topics::put_list(context, request).boxed(),
        code::DELETE_TOPIC_IN_BROKER => return topics::delete(context, request).boxed(),
        code::GET_TOPIC_CONFIG => topics::get(node, &request),
        code::GET_ALL_TOPIC_CONFIG => json(&node.store().machine().topic_table(&node.live().built_in_topics)),

        code::UPDATE_AND_CREATE_SUBSCRIPTIONGROUP | code::UPDATE_AND_CREATE_SUBSCRIPTIONGROUP_LIST => {
            return groups::put(context, request).boxed();
        }
        code::UPDATE_AND_GET_GROUP_FORBIDDEN => return groups::forbid(context, request).boxed(),
        code::DELETE_SUBSCRIPTIONGROUP => return groups::delete(context, request).boxed(),
        code::GET_SUBSCRIPTIONGROUP_CONFIG => groups::get(node, &request),
        code::GET_ALL_SUBSCRIPTIONGROUP_CONFIG => json(&node.store().machine().group_table()),

        code::GET_CONSUME_STATS => return progress::consume_stats(context, request).boxed(),
        code::GET_BROKER_CONSUME_STATS => return progress::all_consume_stats(context, request).boxed(),
        code::QUERY_CONSUME_TIME_SPAN => return progress::time_spans(context, request).boxed(),
        code::QUERY_TOPIC_CONSUME_BY_WHO => progress::groups_of_topic(node, &request),
        code::QUERY_TOPICS_BY_CONSUMER => progress::topics_of_group(node, &request),
        code::QUERY_CORRECTION_OFFSET => progress::correction(node, &request),
        code::INVOKE_BROKER_TO_RESET_OFFSET => return reset::reset(context, request).boxed(),
        code::CLONE_GROUP_OFFSET => return reset::clone(context, request).boxed(),

        code::GET_CONSUMER_CONNECTION_LIST => connections::consumers(node, &request),
        code::QUERY_SUBSCRIPTION_BY_CONSUMER => connections::subscription(node, &request),
        code::GET_PRODUCER_CONNECTION_LIST => connections::producers(node, &request),
        code::GET_ALL_PRODUCER_INFO => connections::all_producers(node),
        code::GET_CONSUMER_RUNNING_INFO => return connections::running_info(context, request).boxed(),
        code::CONSUME_MESSAGE_DIRECTLY => return connections::consume_directly(context, request, permit).boxed(),
        code::INVOKE_BROKER_TO_GET_CONSUMER_STATUS => return connections::member_offsets(context, request).boxed(),

        code::GET_BROKER_CONFIG => settings::get(node),
        code::UPDATE_BROKER_CONFIG => return settings::update(context, request).boxed(),
        code::GET_BROKER_RUNTIME_INFO => return runtime::info(context).boxed(),
        code::VIEW_BROKER_STATS_DATA => runtime::statistic(node, &request),
        code::GET_BROKER_HA_STATUS => status::replication(node),
        code::GET_ALL_DELAY_OFFSET => json(&node.store().machine().delay_table()),
        code::GET_SYSTEM_TOPIC_LIST_FROM_BROKER => inspect::system_topics(node),
        code::QUERY_CONSUME_QUEUE => return inspect::consume_queue(context, request).boxed(),
        code::CLEAN_EXPIRED_CONSUMEQUEUE | code::CLEAN_UNUSED_TOPIC | code::DELETE_EXPIRED_COMMITLOG => {
            return inspect::clean(context, request).boxed();
        }

        code::AUTH_CREATE_USER
        | code::AUTH_UPDATE_USER
        | code::AUTH_DELETE_USER
        | code::AUTH_CREATE_ACL
        | code::AUTH_UPDATE_ACL
        | code::AUTH_DELETE_ACL => return users::change(context, request, permit.caller).boxed(),
        code::AUTH_GET_USER => users::get(node, &request),
        code::AUTH_LIST_USER => users::list(node, &request),
        code::AUTH_GET_ACL => users::get_acl(node, &request),
        code::AUTH_LIST_ACL => users::list_acls(node, &request),
        code::AUTHORIZE => users::authorize(&context, &request),

        code::SURVEY_SET => return survey::survey(context, request).boxed(),
        code::SET_STAGE => return survey::set_stage(context, request).boxed(),
        code::GET_INVENTORY => return inventory::list(context, request).boxed(),
        code::AMEND_INVENTORY => return inventory::amend(context, request).boxed(),
        code::ADOPT_MESSAGES => return adoption::adopt(context, request).boxed(),

        other => {
            tracing::debug!(client = %session.origin.address, code = other, "unsupported request");
            Err(Refusal::unsupported(format_args!("request code {other}")))
        }
    };
    std::future::ready(answer).boxed()
}

/// A pull may be held for long, and is judged again if its user has changed meanwhile.
fn pull_as(caller: Caller, context: Context, request: Command) -> BoxFuture<'static, Answer> {
    if let Caller::Trusted = caller {
        return pull::pull(context, request).boxed();
    }
    let node = context.node.clone();
    let judge = move |answer: Answer| match answer {
        Ok(found) if !found.body.is_empty() && node.is_outdated(&caller) => Err(Refusal::Again),
        other => other,
    };
    pull::pull(context, request).map(judge).boxed()
}

/// Reads the body of one of Gantry's own requests.
fn own_body<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Refusal> {
    Ok(fastjson::from_slice(bytes)?)
}

fn json(body: &impl Serialize) -> Answer {
    with_body(fastjson::to_vec(body))
}

/// A client drops the whole connection on a frame that is too long, so such an answer becomes an error.
fn with_body(body: Vec<u8>) -> Answer {
    const MAX_BODY_BYTES: usize = gantry_protocol::MAX_FRAME_LEN - 4096;
    if body.len() > MAX_BODY_BYTES {
        let remark = format_args!("the answer of {} bytes does not fit in a frame", body.len());
        return Err(Refusal::failed(remark));
    }
    Ok(Command::success().with_body(body))
}
