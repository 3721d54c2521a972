//! Requests with impossible values: each is answered, and none changes or skips anything.

use std::collections::BTreeSet;

use gantry_protocol::body::KvTable;
use gantry_protocol::code::{request, response};
use gantry_protocol::{Command, record};
use gantry_tests::{Admin, Cluster, numbered};

/// Every field that a broker reads, with a sound value.
const FIELDS: &str = "topic=orders queueId=0 consumerGroup=billing group=billing groupName=absent producerGroup=p
    offset=1 commitOffset=-1 queueOffset=0 maxMsgNums=1 sysFlag=4 subscription=* timestamp=0 delayLevel=0 key=k maxNum=1
    beginTimestamp=0 endTimestamp=1 commitLogOffset=1 tranStateTableOffset=0 commitOrRollback=8 msgId=0 clientId=c
    recallHandle=x index=0 count=1 statsName=TOPIC_PUT_NUMS statsKey=orders compareGroup=billing topicList=orders";
const ODD: [&str; 7] =
    ["", "-1", "-9223372036854775808", "9223372036854775807", "2147483647", "é\u{1}\n", "rmq_sys_wheel_timer"];

/// The topics with the version of the catalog, the messages, and those that are held back.
async fn state(admin: &Admin) -> (String, Vec<String>, String) {
    let facts: KvTable = admin.fetch(Command::request(request::GET_BROKER_RUNTIME_INFO)).await;
    let held = facts.table.iter().filter(|(key, _)| key.starts_with("schedule") || *key == "timerCongestNum");
    (
        format!("{:?}", admin.topics().await),
        admin.read_queue("orders", 0).await,
        format!("{:?}", held.collect::<Vec<_>>()),
    )
}

#[tokio::test]
async fn no_value_of_any_field_of_a_read_or_a_refused_request_changes_anything() {
    let cluster = Cluster::start("autoCreateSubscriptionGroup=false autoCreateTopicEnable=false").await;
    cluster.create_topic("orders", 1).await;
    let admin = cluster.broker.admin();
    admin.create_group("billing").await;
    admin.call_ok(Admin::send_request("orders", 0, "kept")).await;
    let before = state(&admin).await;

    let fields: Vec<_> = FIELDS.split_whitespace().map(|field| field.split_once('=').unwrap()).collect();
    let connection = gantry_protocol::Client::connect(cluster.broker.address(), gantry_tests::PATIENCE).await.unwrap();
    // With sound values these do change something.
    let changes = BTreeSet::from([
        request::DELETE_TOPIC_IN_BROKER,
        request::DELETE_SUBSCRIPTIONGROUP,
        request::INVOKE_BROKER_TO_RESET_OFFSET,
        request::UPDATE_BROKER_CONFIG,
    ]);
    for code in (0..1000).filter(|code| !changes.contains(code)) {
        for (spoiled, odd) in fields.iter().flat_map(|(name, _)| ODD.map(|odd| (name, odd))) {
            let with_field = |request: Command, (name, sound): &(&'static str, &str)| {
                request.with_field(name, if name == spoiled { odd } else { sound })
            };
            let answer =
                connection.call(fields.iter().fold(Command::request(code), with_field), gantry_tests::PATIENCE).await;
            let answer = answer.unwrap_or_else(|error| panic!("code {code} with {spoiled}={odd:?}: {error}"));
            let is_pull_result = (response::PULL_NOT_FOUND..=response::PULL_OFFSET_MOVED).contains(&answer.code);
            assert!(
                answer.code == response::SUCCESS || is_pull_result || answer.remark.is_some(),
                "code {code}: {answer:?}"
            );
            if answer.code == response::REQUEST_CODE_NOT_SUPPORTED {
                break;
            }
        }
    }
    assert_eq!(state(&admin).await, before);
}

#[tokio::test]
async fn a_quoted_log_offset_must_name_a_message_of_the_right_kind() {
    let cluster = Cluster::start("").await;
    cluster.create_topic("orders", 1).await;
    let admin = cluster.broker.admin();
    let store = async |properties: &str| {
        let receipt =
            admin.call_ok(Admin::send_request("orders", 0, "body").with_field("properties", properties)).await;
        receipt.fields.get("msgId").unwrap().to_owned()
    };
    let ids = [store("").await, store("DELAY\x0118").await, store("TRAN_MSG\x01true\x02PGROUP\x01p").await];
    let [plain, delayed, half] = ids.each_ref().map(|id| record::offset_in_id(id).unwrap().0 as i64);
    let before = state(&admin).await;

    let refused = async |request: Command, cause: &str| {
        let answer = admin.call(request.clone()).await;
        assert!(
            answer.code == response::SYSTEM_ERROR && answer.remark.as_ref().unwrap().contains(cause),
            "{request:?}: {answer:?}"
        );
    };
    let send_back = |offset| {
        Command::request(request::CONSUMER_SEND_MSG_BACK)
            .with_field("group", "g")
            .with_field("delayLevel", 0)
            .with_field("offset", offset)
    };
    let commit = |offset| {
        let end = Command::request(request::END_TRANSACTION)
            .with_field("producerGroup", "p")
            .with_field("commitOrRollback", 8);
        end.with_field("tranStateTableOffset", 0).with_field("commitLogOffset", offset)
    };
    for nowhere in [-1, 0, plain + 1, plain + 10, i64::MAX] {
        refused(Command::request(request::VIEW_MESSAGE_BY_ID).with_field("offset", nowhere), "no message begins").await;
        refused(send_back(nowhere), "no message begins").await;
        refused(commit(nowhere), "no message begins").await;
    }
    for held in [delayed, half] {
        refused(send_back(held), "a timer or a half message").await;
    }
    for other in [plain, delayed] {
        refused(commit(other), "not a half message").await;
    }
    for id in ids {
        refused(
            Command::request(request::RESUME_CHECK_HALF_MESSAGE).with_field("msgId", id),
            "TRANS_CHECK_MAX_TIME_TOPIC",
        )
        .await;
    }
    assert_eq!(state(&admin).await.0, before.0);
    assert_eq!(admin.read_queue("orders", 0).await, ["body"]);
}

#[tokio::test]
async fn an_impossible_queue_offset_leaves_its_group_where_it_was() {
    let cluster = Cluster::start("").await;
    cluster.create_topic("orders", 1).await;
    let admin = cluster.broker.admin();
    for body in numbered("m", 0..10) {
        admin.call_ok(Admin::send_request("orders", 0, body)).await;
    }
    admin.commit_offset("billing", "orders", 0, 4).await;
    for impossible in [-5, 11, i64::MAX] {
        let pull = Admin::pull_request("orders", 0, 0).with_field("consumerGroup", "billing").with_field("sysFlag", 5);
        let answer =
            admin.call(pull.with_field("queueOffset", impossible).with_field("commitOffset", impossible)).await;
        assert_eq!((answer.code, answer.fields.get("nextBeginOffset")), (response::PULL_OFFSET_MOVED, Some("4")));

        let commit =
            Command::request(request::UPDATE_CONSUMER_OFFSET).with_field("topic", "orders").with_field("queueId", 0);
        let answer =
            admin.call(commit.with_field("consumerGroup", "billing").with_field("commitOffset", impossible)).await;
        assert_eq!(answer.code, if impossible < 0 { response::SUCCESS } else { response::INVALID_PARAMETER });
        assert_eq!(admin.consumer_offset("billing", "orders", 0).await, Some(4));
    }
}
