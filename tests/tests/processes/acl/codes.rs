//! Every request code, asked by callers who lack something.

use std::collections::BTreeSet;

use gantry_protocol::body::Action::All;
use gantry_protocol::body::{PolicyEntry, UserInfo};
use gantry_protocol::code::request::*;
use gantry_protocol::code::response::{NO_PERMISSION, REQUEST_CODE_NOT_SUPPORTED};
use gantry_protocol::{Client, Command, Language};
use gantry_tests::{Admin, Keys, PATIENCE};
use gantry_transport::Transport;
use serde_json::json;

use super::{Guarded, Line, assert_denied, credentials, user};

const FOR_MEMBERS: [i32; 6] = [SURVEY_SET, SET_STAGE, GET_INVENTORY, AMEND_INVENTORY, ADOPT_MESSAGES, AUTHORIZE];

/// All that Apache and Gantry have given a meaning, and the gaps between.
fn every_code() -> impl Iterator<Item = i32> {
    (0..1100).chain(1500..1510).chain(2000..2010).chain(3000..3020).chain(27_000..27_040).chain(200_040..200_160)
}

/// A request that names the topic `vault`, its message with this id, and the group `audit`, in every way there is.
fn naming_everything(code: i32, id: &str) -> Command {
    let offset = gantry_protocol::record::offset_in_id(id).unwrap();
    let mut request = Command { code, ..Admin::send_request("vault", 0, "") }.with_field("msgId", id);
    for field in ["group", "consumerGroup", "groupName", "compareGroup", "srcGroup", "destGroup"] {
        request = request.with_field(field, "audit");
    }
    let subscription = json!({"topic": "vault", "subString": "*"});
    let body = json!({
        "clientID": "c", "clientId": "c", "consumerGroup": "audit", "group": "audit", "groupName": "audit",
        "consumerDataSet": [{"groupName": "audit", "subscriptionDataSet": [subscription]}],
        "topic": "vault", "strategyName": "AVG",
        "acks": [{"c": "audit", "t": "vault", "so": 0, "q": 0, "pt": 0, "b": "AQ=="}],
        "subscriptionData": subscription,
        "mqSet": [{"topic": "vault", "brokerName": "broker-a", "queueId": 0}],
        "topicConfigList": [{"topicName": "other"}, {"topicName": "vault"}],
        "groupConfigList": [{"groupName": "other"}, {"groupName": "audit"}],
    });
    let request =
        request.with_field("offset", offset).with_field("commitLogOffset", offset).with_field("clientId", "c");
    let request = request.with_field("delayLevel", 0).with_field("tranStateTableOffset", 0);
    request.with_field("commitOrRollback", 8).with_body(body.to_string())
}

#[tokio::test]
async fn every_request_that_is_served_has_a_right_and_every_other_is_denied() {
    let cluster = Guarded::start("").await;
    cluster.create_topics(&["vault"]).await;
    let id = cluster.member.send("vault", 0, "private").await.fields.get("msgId").unwrap().to_owned();
    let all_but = |name, resource| user(name, [PolicyEntry::allow("*", &[All]), PolicyEntry::deny(resource, &[All])]);
    let users = [user("nobody", []), all_but("no-topic", "Topic:vault"), all_but("no-group", "Group:audit")];
    cluster.member.put_users(users).await;

    // A member is not checked, and a request without fields changes nothing.
    let member = Transport::with_secret(Keys::SECRET).client(&cluster.broker.address(), PATIENCE).await.unwrap();
    let mut served = BTreeSet::new();
    for code in every_code() {
        let answer = member.call(Command::request(code), PATIENCE).await.unwrap();
        served.extend((answer.code != REQUEST_CODE_NOT_SUPPORTED).then_some(code));
    }
    assert!(served.len() > 70, "{served:?}");

    let stranger = Client::connect(cluster.broker.address(), PATIENCE).await.unwrap();
    let (root, nobody) = (Line::open(&cluster.broker, "root").await, Line::open(&cluster.broker, "nobody").await);
    for code in every_code() {
        let request = naming_everything(code, &id);
        assert_denied(&stranger.call(request.clone(), PATIENCE).await.unwrap(), "give the client an access key");
        let bare = root.call(Command::request(code)).await;
        if !served.contains(&code) {
            assert_denied(&bare, "is not supported");
        } else if FOR_MEMBERS.contains(&code) {
            assert_denied(&bare, "the cluster's own servers");
        } else {
            assert_ne!(bare.code, NO_PERMISSION, "request {code} has no right: {bare:?}");
            let altered = credentials("root").sign(request.clone()).with_field("topic", "other");
            assert_denied(&stranger.call(altered, PATIENCE).await.unwrap(), "the secret key is wrong");
            assert_denied(&nobody.call(request).await, "User:nobody lacks");
        }
    }

    let name_both = [
        PULL_MESSAGE,
        LITE_PULL_MESSAGE,
        HEART_BEAT,
        CHECK_CLIENT_CONFIG,
        CONSUMER_SEND_MSG_BACK,
        LOCK_BATCH_MQ,
        UNLOCK_BATCH_MQ,
        QUERY_CONSUMER_OFFSET,
        UPDATE_CONSUMER_OFFSET,
        GET_CONSUME_STATS,
        QUERY_CONSUME_QUEUE,
        INVOKE_BROKER_TO_RESET_OFFSET,
        CLONE_GROUP_OFFSET,
        UPDATE_AND_GET_GROUP_FORBIDDEN,
        QUERY_CORRECTION_OFFSET,
        POP_MESSAGE,
        PEEK_MESSAGE,
        NOTIFICATION,
        ACK_MESSAGE,
        BATCH_ACK_MESSAGE,
        CHANGE_MESSAGE_INVISIBLETIME,
        QUERY_ASSIGNMENT,
        SET_MESSAGE_REQUEST_MODE,
    ];
    let name_a_topic = [
        SEND_MESSAGE,
        SEND_MESSAGE_V2,
        SEND_BATCH_MESSAGE,
        SEND_REPLY_MESSAGE,
        SEND_REPLY_MESSAGE_V2,
        RECALL_MESSAGE,
        END_TRANSACTION,
        RESUME_CHECK_HALF_MESSAGE,
        VIEW_MESSAGE_BY_ID,
        QUERY_MESSAGE,
        GET_MAX_OFFSET,
        UPDATE_AND_CREATE_TOPIC,
        UPDATE_AND_CREATE_TOPIC_LIST,
        DELETE_TOPIC_IN_BROKER,
    ];
    let name_a_group = [
        UNREGISTER_CLIENT,
        GET_CONSUMER_LIST_BY_GROUP,
        UPDATE_AND_CREATE_SUBSCRIPTIONGROUP,
        UPDATE_AND_CREATE_SUBSCRIPTIONGROUP_LIST,
        DELETE_SUBSCRIPTIONGROUP,
        CONSUME_MESSAGE_DIRECTLY,
    ];
    for (name, codes, lacking) in
        [("no-topic", &name_a_topic[..], "Topic:vault"), ("no-group", &name_a_group, "Group:audit")]
    {
        for &code in codes.iter().chain(&name_both) {
            assert_denied(&cluster.admin(name).call(naming_everything(code, &id)).await, lacking);
        }
    }
    assert_eq!(cluster.member.read_queue("vault", 0).await, ["private"]);
    assert!(cluster.member.groups().await.subscription_group_table.is_empty());

    // Go would take a refusal of the first for success, and Java 4 one of the second for "no offset".
    for (code, language, version) in
        [(CONSUMER_SEND_MSG_BACK, Language::GO, 317), (QUERY_CONSUMER_OFFSET, Language::JAVA, 409)]
    {
        let request = nobody.credentials.sign(Command { language, version, ..naming_everything(code, &id) });
        tokio::select! {
            biased;
            answer = nobody.client.call(request, PATIENCE) => panic!("request {code} was answered: {answer:?}"),
            later = nobody.call(UserInfo::list_request("")) => assert_denied(&later, "lacks Get"),
        }
    }
}
