use gantry_protocol::body::{ClusterInfo, MemberGroupResponse, QueueData, Route, TopicList};
use gantry_protocol::code::{request, response};
use gantry_protocol::{Command, fastjson};

use crate::support::{PATIENCE, Server, config, eventually, master, route_request};

#[tokio::test]
async fn a_route_is_strict_compact_json() {
    let server = Server::start(config()).await;
    let _broker = server.register(&master("a", &["t", "u"])).await;
    let expected = concat!(
        r#"{"brokerDatas":[{"cluster":"c","brokerName":"a","brokerAddrs":{"0":"a:1"}}],"#,
        r#""queueDatas":[{"brokerName":"a","readQueueNums":4,"writeQueueNums":4,"perm":6,"topicSysFlag":0}],"#,
        r#""filterServerTable":{}}"#,
    );
    assert_eq!(server.call_ok(route_request("t")).await.body, expected);
    assert_eq!(server.call(route_request("other")).await.code, response::TOPIC_NOT_EXIST);
}

#[tokio::test]
async fn a_broker_that_registered_again_stays_when_its_old_connection_closes() {
    let server = Server::start(config()).await;
    let old = server.register(&master("a", &["t", "u"])).await;
    // Its disappearance shows that the nameserver has seen the close.
    old.call_ok(master("witness", &["w", "x"]).to_request(), PATIENCE).await.unwrap();
    let new = server.register(&master("a", &["t", "u"])).await;
    assert!(server.route("w").await.is_some());

    drop(old);
    eventually(async || server.route("w").await.is_none()).await;
    assert_eq!(server.route("t").await.unwrap().broker_datas[0].broker_addrs[&0], "a:1");
    drop(new);
    eventually(async || server.route("t").await.is_none()).await;
}

#[tokio::test]
async fn a_broker_leaves_when_it_unregisters_or_falls_silent() {
    let server = Server::start(config()).await;
    let leaving = master("a", &["t", "u"]);
    let connection = server.register(&leaving).await;
    assert!(server.route("t").await.is_some());
    connection.call_ok(leaving.broker.request(request::UNREGISTER_BROKER), PATIENCE).await.unwrap();
    assert_eq!(server.route("t").await, None);

    let mut silent = master("b", &["t", "u"]);
    silent.heartbeat_timeout_millis = Some(200);
    let _open = server.register(&silent).await;
    eventually(async || server.route("t").await.is_none()).await;
}

#[tokio::test]
async fn a_slave_is_told_its_master_and_both_are_in_the_cluster_info() {
    let server = Server::start(config()).await;
    let connection = server.register(&master("a", &["t", "u"])).await;
    let mut slave = master("a", &["t", "u"]);
    (slave.broker.broker_id, slave.broker.address) = (1, "slave:1".into());
    let answer = connection.call_ok(slave.to_request(), PATIENCE).await.unwrap();
    assert_eq!((answer.fields.get("masterAddr"), answer.fields.get("haServerAddr")), (Some("a:1"), Some("a:2")));

    let info: ClusterInfo = server.body(Command::request(request::GET_BROKER_CLUSTER_INFO)).await;
    assert_eq!(info.cluster_addr_table["c"], ["a".to_owned()].into());
    assert_eq!(info.broker_addr_table["a"].broker_addrs, [(0, "a:1".into()), (1, "slave:1".into())].into());
    let group: MemberGroupResponse = server.body(slave.broker.request(request::GET_BROKER_MEMBER_GROUP)).await;
    assert_eq!(group.broker_member_group, info.broker_addr_table["a"]);
}

#[tokio::test]
async fn a_broker_is_told_whether_its_data_version_is_known() {
    let server = Server::start(config()).await;
    let mut broker = master("a", &["t", "u"]);
    let _connection = server.register(&broker).await;
    for (counter, changed) in [(0, "false"), (1, "true")] {
        broker.topics.data_version.counter = counter;
        let body = fastjson::to_vec(&broker.topics.data_version);
        let answer = server.call_ok(broker.broker.request(request::QUERY_DATA_VERSION).with_body(body)).await;
        assert_eq!(answer.fields.get("changed"), Some(changed));
    }
}

#[tokio::test]
async fn topics_are_listed_by_cluster_and_by_unit_flag() {
    let server = Server::start(config()).await;
    let mut first = master("a", &["0", "1", "2", "3"]);
    for (name, topic) in &mut first.topics.topic_config_table {
        topic.topic_sys_flag = name.parse().unwrap();
    }
    let mut second = master("b", &["x", "y"]);
    second.broker.cluster = "d".into();
    let _brokers = (server.register(&first).await, server.register(&second).await);

    for (code, expected) in [
        (request::GET_ALL_TOPIC_LIST_FROM_NAMESERVER, "0123xy"),
        (request::GET_TOPICS_BY_CLUSTER, "xy"),
        (request::GET_SYSTEM_TOPIC_LIST_FROM_NS, "abcd"),
        (request::GET_UNIT_TOPIC_LIST, "13"),
        (request::GET_HAS_UNIT_SUB_TOPIC_LIST, "23"),
        (request::GET_HAS_UNIT_SUB_UNUNIT_TOPIC_LIST, "2"),
    ] {
        let list: TopicList = server.body(Command::request(code).with_field("cluster", "d")).await;
        assert_eq!(String::from_iter(list.topic_list), expected, "code {code}");
    }
}

#[tokio::test]
async fn a_topic_can_be_added_and_deleted_in_one_cluster_or_in_all() {
    let server = Server::start(config()).await;
    let mut second = master("b", &["t", "u"]);
    second.broker.cluster = "d".into();
    let _brokers = (server.register(&master("a", &["t", "u"])).await, server.register(&second).await);
    let queues = |name: &str| QueueData { broker_name: name.into(), read_queue_nums: 2, ..QueueData::default() };
    let added = Route { queue_datas: vec![queues("a"), queues("b"), queues("unknown")], ..Route::default() };
    let about_topic = |code| Command::request(code).with_field("topic", "new");

    server.call_ok(about_topic(request::REGISTER_TOPIC_IN_NAMESRV).with_body(added.encode())).await;
    assert_eq!(server.route("new").await.unwrap().queue_datas, [queues("a"), queues("b")]);
    server.call_ok(about_topic(request::DELETE_TOPIC_IN_NAMESRV).with_field("clusterName", "c")).await;
    assert_eq!(server.route("new").await.unwrap().queue_datas, [queues("b")]);
    server.call_ok(about_topic(request::DELETE_TOPIC_IN_NAMESRV)).await;
    assert_eq!(server.route("new").await, None);
}
