//! The right that each request needs. A request that is not listed here is refused.

use gantry_acl::Kind::{self, Group, Topic};
use gantry_protocol::body::Action::{self, Create, Delete, Get, List, Pub, Sub, Update};
use gantry_protocol::body::{CheckClientRequest, LockRequest};
use gantry_protocol::code::request::*;
use gantry_protocol::pop::{AssignmentQuery, BatchAckRequest, ModeSetting};
use gantry_protocol::{Command, SendHeader, fastjson};

use crate::handlers::{groups, topics};
use crate::refusal::Refusal;

#[derive(Clone, Copy)]
pub enum Right {
    /// Not even a super user has it.
    Member,
    /// A signature, all the `needs`, and one of `on_message` on the topic of the message that is named by offset.
    User { needs: &'static [Need], on_message: &'static [Action] },
}

/// One of these actions is enough.
pub struct Need(pub Whom, pub &'static [Action]);

type Names = Result<Vec<(Kind, String)>, Refusal>;

#[derive(Clone, Copy)]
pub enum Whom {
    Cluster,
    Every(Kind),
    Field(Kind, &'static str),
    /// A field that may be absent, or have several names between semicolons.
    List(Kind, &'static str),
    /// What this finds, with the parser that the handler uses.
    Read(fn(&Command) -> Names),
}

const TOPIC: Whom = Whom::Field(Topic, "topic");
const GROUP: Whom = Whom::Field(Group, "group");
const CONSUMERS: Whom = Whom::Field(Group, "consumerGroup");

/// `right!(Pub | Sub on TOPIC, Sub on GROUP; Sub on the message)`
macro_rules! right {
    ($($($action:ident)|+ on $whom:expr),* $(; $($other:ident)|+ on the message)?) => {
        Right::User { needs: &[$(Need($whom, &[$($action),+])),*], on_message: &[$($($other),+)?] }
    };
}

pub fn at_broker(code: i32) -> Option<Right> {
    Some(match code {
        // The first three come by the send path, which asks for the same.
        SEND_MESSAGE | SEND_MESSAGE_V2 | SEND_BATCH_MESSAGE | SEND_REPLY_MESSAGE | SEND_REPLY_MESSAGE_V2 => {
            right!(Pub on Whom::Read(sent_to))
        }
        RECALL_MESSAGE => right!(Pub on TOPIC),
        END_TRANSACTION => right!(; Pub on the message),

        // Its handler asks for Sub on each group and its topics, so that one group cannot keep the others out.
        HEART_BEAT => right!(),
        UNREGISTER_CLIENT => right!(Sub on Whom::List(Group, "consumerGroup")),
        CHECK_CLIENT_CONFIG => right!(Sub on Whom::Read(filtered)),
        PULL_MESSAGE | LITE_PULL_MESSAGE => right!(Sub on TOPIC, Sub on CONSUMERS),
        POP_MESSAGE | PEEK_MESSAGE | NOTIFICATION | ACK_MESSAGE | CHANGE_MESSAGE_INVISIBLETIME => {
            right!(Sub on TOPIC, Sub on CONSUMERS)
        }
        BATCH_ACK_MESSAGE => right!(Sub on Whom::Read(acknowledged)),
        QUERY_ASSIGNMENT => right!(Sub on Whom::Read(assigned)),
        SET_MESSAGE_REQUEST_MODE => right!(Update on Whom::Read(given_a_mode)),
        CONSUMER_SEND_MSG_BACK => right!(Sub on GROUP; Sub on the message),
        LOCK_BATCH_MQ | UNLOCK_BATCH_MQ => right!(Sub on Whom::Read(locked)),
        GET_CONSUMER_LIST_BY_GROUP => right!(Sub | Get on CONSUMERS),
        QUERY_CONSUMER_OFFSET => right!(Sub | Get on TOPIC, Sub | Get on CONSUMERS),
        UPDATE_CONSUMER_OFFSET => right!(Sub | Update on TOPIC, Sub | Update on CONSUMERS),
        GET_MIN_OFFSET
        | GET_MAX_OFFSET
        | SEARCH_OFFSET_BY_TIMESTAMP
        | GET_EARLIEST_MSG_STORETIME
        | GET_TOPIC_CONFIG => {
            right!(Pub | Sub | Get on TOPIC)
        }
        QUERY_MESSAGE => right!(Sub | Get on TOPIC),
        VIEW_MESSAGE_BY_ID => right!(; Sub | Get on the message),

        UPDATE_AND_CREATE_TOPIC => right!(Create on TOPIC),
        UPDATE_AND_CREATE_TOPIC_LIST => right!(Create on Whom::Read(listed_topics)),
        DELETE_TOPIC_IN_BROKER => right!(Delete on TOPIC),
        GET_TOPIC_STATS_INFO | QUERY_TOPIC_CONSUME_BY_WHO => right!(Get on TOPIC),
        GET_ALL_TOPIC_CONFIG => right!(List | Get on Whom::Every(Topic)),
        QUERY_CONSUME_QUEUE => right!(Get on TOPIC, Get on Whom::List(Group, "consumerGroup")),
        RESUME_CHECK_HALF_MESSAGE => right!(; Update on the message),

        UPDATE_AND_CREATE_SUBSCRIPTIONGROUP | UPDATE_AND_CREATE_SUBSCRIPTIONGROUP_LIST => {
            right!(Create on Whom::Read(listed_groups))
        }
        DELETE_SUBSCRIPTIONGROUP => right!(Delete on Whom::Field(Group, "groupName")),
        GET_SUBSCRIPTIONGROUP_CONFIG => right!(Sub | Get on GROUP),
        GET_ALL_SUBSCRIPTIONGROUP_CONFIG | GET_ALL_MESSAGE_REQUEST_MODE => right!(List | Get on Whom::Every(Group)),
        QUERY_TOPICS_BY_CONSUMER => right!(Get on GROUP),
        GET_CONSUMER_CONNECTION_LIST | GET_CONSUMER_RUNNING_INFO => right!(Get on CONSUMERS),
        GET_CONSUME_STATS => {
            right!(Get on CONSUMERS, Get on Whom::List(Topic, "topic"), Get on Whom::List(Topic, "topicList"))
        }
        QUERY_CONSUME_TIME_SPAN | QUERY_SUBSCRIPTION_BY_CONSUMER | INVOKE_BROKER_TO_GET_CONSUMER_STATUS => {
            right!(Get on TOPIC, Get on GROUP)
        }
        QUERY_CORRECTION_OFFSET => right!(Get on TOPIC, Get on Whom::Field(Group, "compareGroup")),
        INVOKE_BROKER_TO_RESET_OFFSET | UPDATE_AND_GET_GROUP_FORBIDDEN => right!(Update on TOPIC, Update on GROUP),
        CLONE_GROUP_OFFSET => right!(
            Get | Update on Whom::Field(Group, "srcGroup"),
            Update on Whom::Field(Group, "destGroup"),
            Update on Whom::List(Topic, "topic")
        ),
        CONSUME_MESSAGE_DIRECTLY => right!(Sub on CONSUMERS; Sub on the message),

        GET_BROKER_CONFIG
        | GET_BROKER_RUNTIME_INFO
        | GET_BROKER_HA_STATUS
        | GET_BROKER_CONSUME_STATS
        | GET_ALL_CONSUMER_OFFSET
        | GET_ALL_DELAY_OFFSET
        | GET_ALL_PRODUCER_INFO
        | GET_PRODUCER_CONNECTION_LIST
        | GET_SYSTEM_TOPIC_LIST_FROM_BROKER
        | VIEW_BROKER_STATS_DATA
        | AUTH_GET_USER
        | AUTH_LIST_USER
        | AUTH_GET_ACL
        | AUTH_LIST_ACL => right!(Get on Whom::Cluster),
        UPDATE_BROKER_CONFIG
        | CLEAN_EXPIRED_CONSUMEQUEUE
        | CLEAN_UNUSED_TOPIC
        | DELETE_EXPIRED_COMMITLOG
        | AUTH_CREATE_USER
        | AUTH_UPDATE_USER
        | AUTH_DELETE_USER
        | AUTH_CREATE_ACL
        | AUTH_UPDATE_ACL
        | AUTH_DELETE_ACL => right!(Update on Whom::Cluster),

        SURVEY_SET | SET_STAGE | GET_INVENTORY | AMEND_INVENTORY | ADOPT_MESSAGES | AUTHORIZE => Right::Member,
        _ => return None,
    })
}

/// A nameserver asks about nothing that only reads.
pub fn at_nameserver(code: i32) -> Option<Right> {
    Some(match code {
        PUT_KV_CONFIG
        | DELETE_KV_CONFIG
        | WIPE_WRITE_PERM_OF_BROKER
        | ADD_WRITE_PERM_OF_BROKER
        | DELETE_TOPIC_IN_NAMESRV
        | REGISTER_TOPIC_IN_NAMESRV
        | UPDATE_NAMESRV_CONFIG => right!(Update on Whom::Cluster),
        REGISTER_BROKER | UNREGISTER_BROKER | QUERY_DATA_VERSION | BROKER_HEARTBEAT | SYNC_KV_CONFIG => Right::Member,
        _ => return None,
    })
}

fn sent_to(request: &Command) -> Names {
    Ok(vec![(Topic, SendHeader::parse(request.code, &request.fields)?.topic.to_owned())])
}

fn filtered(request: &Command) -> Names {
    let CheckClientRequest { group, subscription_data, .. } = fastjson::from_slice(&request.body)?;
    Ok(vec![(Group, group), (Topic, subscription_data.topic)])
}

fn locked(request: &Command) -> Names {
    let LockRequest { consumer_group, mq_set, .. } = fastjson::from_slice(&request.body)?;
    Ok([(Group, consumer_group)].into_iter().chain(mq_set.into_iter().map(|queue| (Topic, queue.topic))).collect())
}

fn acknowledged(request: &Command) -> Names {
    let BatchAckRequest { acks, .. } = fastjson::from_slice(&request.body)?;
    Ok(acks.into_iter().flat_map(|ack| [(Group, ack.group), (Topic, ack.topic)]).collect())
}

fn assigned(request: &Command) -> Names {
    let AssignmentQuery { consumer_group, topic, .. } = fastjson::from_slice(&request.body)?;
    Ok(vec![(Group, consumer_group), (Topic, topic)])
}

fn given_a_mode(request: &Command) -> Names {
    let ModeSetting { consumer_group, topic, .. } = fastjson::from_slice(&request.body)?;
    Ok(vec![(Group, consumer_group), (Topic, topic)])
}

fn listed_topics(request: &Command) -> Names {
    Ok(topics::listed(request)?.into_iter().map(|config| (Topic, config.topic_name)).collect())
}

fn listed_groups(request: &Command) -> Names {
    Ok(groups::listed(request)?.into_iter().map(|config| (Group, config.group_name)).collect())
}
