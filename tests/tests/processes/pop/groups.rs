//! Messages in flight, as the rest of a group's life meets them.

use gantry_protocol::Client;
use gantry_protocol::body::{ConsumerData, Heartbeat, MessageModel};
use gantry_protocol::pop::{AssignmentQuery, Assignments, ConsumeMode, ModeSetting, RequestMode};
use gantry_protocol::scaling::{Amendment, Blocker, Edit, Inventory, Stage};
use gantry_tests::{Cluster, Maker, PATIENCE, until};

use super::*;
use crate::scenes::{SHORT_RETENTION, expire_around};

/// The lag and the messages in flight, on which tools, metrics and the operator must agree.
async fn counts(broker: &Server) -> (u64, u64) {
    let admin = broker.admin();
    let (lag, in_flight) = progress(&admin).await;
    let (_, page) = broker.probe("/metrics").await.unwrap();
    let gauge = |name| {
        let line = page.lines().find(|line| line.starts_with(name) && line.contains(GROUP)).unwrap();
        line.rsplit(' ').next().unwrap().parse::<f64>().unwrap() as u64
    };
    assert_eq!(["rocketmq_consumer_lag_messages", "rocketmq_consumer_inflight_messages"].map(gauge), [lag, in_flight]);
    assert_eq!(admin.fetch::<Inventory>(Command::request(request::GET_INVENTORY)).await.topics[TOPIC].lag[GROUP], lag);
    (lag, in_flight)
}

#[tokio::test]
async fn flights_are_counted_outlast_restarts_and_end_with_a_reset_a_pull_or_a_deletion() {
    let (mut broker, admin) = broker_with_topic("", 1).await;
    send(&admin, 0, "a b c d e f").await;
    let got = pop(&admin, PopRequest { max_messages: 4, ..at_once() }).await;
    admin.call_ok(got[1].ack()).await;
    broker.restart().await;
    admin.call_ok(got[2].ack()).await;
    broker.kill().await;
    broker.start().await;
    assert_eq!(counts(&broker).await, (4, 2));
    admin.call_ok(got[0].ack()).await;
    assert_eq!(admin.consumer_offset(GROUP, TOPIC, 0).await, Some(3));

    let reset = Command::request(request::INVOKE_BROKER_TO_RESET_OFFSET).with_field("topic", TOPIC);
    admin.call_ok(reset.with_field("group", GROUP).with_field("timestamp", 0)).await;
    assert_refused(&admin, got[3].ack(), response::NO_MESSAGE, "no longer valid").await;
    assert_eq!(told(&pop(&admin, PopRequest { max_messages: 3, ..at_once() }).await), "a:0 b:0 c:0");

    // The group pulls for a while.
    admin.commit_offset(GROUP, TOPIC, 0, 5).await;
    admin.call_ok(Command::request(request::GET_ALL_CONSUMER_OFFSET)).await;
    assert_eq!(counts(&broker).await, (1, 0));
    assert_eq!(told(&pop(&admin, at_once()).await), "f:0");

    admin.delete_topic(TOPIC).await;
    admin.create_topic(TOPIC, 1).await;
    send(&admin, 0, "new").await;
    assert_eq!(told(&pop(&admin, at_once()).await), "new:0");
    let delete = Command::request(request::DELETE_SUBSCRIPTIONGROUP).with_field("groupName", GROUP);
    admin.call_ok(delete.with_field("cleanOffset", true)).await;
    assert_eq!(told(&pop(&admin, at_once()).await), "new:0");
}

async fn gantry(settings: &str) -> Cluster {
    let nameserver = Server::new_nameserver(Maker::Gantry, "").started().await;
    Cluster { broker: Server::broker(&nameserver.address(), settings).await, nameserver }
}

#[tokio::test]
async fn a_message_that_expires_in_flight_is_let_go() {
    let cluster = gantry(SHORT_RETENTION).await;
    let (admin, mut got) = (cluster.broker.admin(), Vec::new());
    cluster.create_topic(TOPIC, 1).await;
    expire_around(&cluster, async {
        send(&admin, 0, "popped waiting").await;
        got = pop(&admin, PopRequest { max_messages: 1, invisible_ms: 1, ..at_once() }).await;
    })
    .await;
    assert_eq!((told(&got), admin.min_offset(TOPIC, 0).await), ("popped:0".into(), 2));
    send(&admin, 0, "later").await;
    assert_eq!(told(&pop(&admin, at_once()).await), "later:0");
    assert_eq!(admin.consumer_offset(GROUP, TOPIC, 0).await, Some(2));
}

#[tokio::test]
async fn a_drain_waits_for_messages_in_flight_and_for_their_dead_letters() {
    let (heir, (_leaver, admin)) = (Server::broker("", "brokerName=heir").await, broker_with_topic("", 1).await);
    allow_retries(&admin, 0).await;
    send(&admin, 0, "slow hopeless done").await;
    let got = pop(&admin, at_once()).await;
    admin.enter(Stage::Draining, Some(heir.address())).await;
    let left = |messages| Blocker::Backlog { topic: TOPIC.into(), group: Some(GROUP.into()), messages };
    assert_eq!(admin.survey().await.blockers, [left(3)]);

    admin.call_ok(got[2].ack()).await;
    admin.call_ok(got[1].hide(0)).await;
    until("only the slow one to be in flight", async || {
        assert_eq!(told(&pop(&admin, at_once()).await), "");
        admin.survey().await.blockers == [Blocker::DeadLetters(1), left(1)]
    })
    .await;
    admin.call_ok(got[0].ack()).await;
    assert_eq!(admin.survey().await.blockers, [Blocker::DeadLetters(1)]);
}

#[tokio::test]
async fn a_mode_reaches_a_new_set_and_assignments_span_both() {
    let cluster = gantry("").await;
    let added = Server::broker(&cluster.nameserver.address(), "brokerName=broker-b").await;
    cluster.create_topic(TOPIC, 2).await;
    added.admin().create_topic(TOPIC, 2).await;
    let client = Client::connect(added.address(), PATIENCE).await.unwrap();
    for client_id in ["one", "two"] {
        let consumer_data_set = vec![ConsumerData { group_name: GROUP.into(), ..ConsumerData::default() }];
        let body =
            fastjson::to_vec(&Heartbeat { client_id: client_id.into(), consumer_data_set, ..Heartbeat::default() });
        client.call_ok(Command::request(request::HEART_BEAT).with_body(body), PATIENCE).await.unwrap();
    }
    let assigned = async |client_id: &str| {
        let query = AssignmentQuery {
            topic: TOPIC.into(),
            consumer_group: GROUP.into(),
            client_id: client_id.into(),
            strategy_name: "AVG".into(),
            message_model: MessageModel::Clustering,
        };
        let all = added.admin().fetch::<Assignments>(query.to_command()).await.message_queue_assignments?.into_iter();
        let all = all.map(|it| format!("{:?} {} {}", it.mode, it.message_queue.broker_name, it.message_queue.queue_id));
        Some(all.collect::<Vec<_>>().join(", "))
    };
    until("both sets", async || assigned("two").await.as_deref() == Some("Pull broker-b 0, Pull broker-b 1")).await;
    assert_eq!(assigned("stranger").await, None);

    let mode = ConsumeMode { mode: RequestMode::Pop, pop_share_queue_num: 0 };
    let admin = cluster.broker.admin();
    admin.call_ok(ModeSetting { topic: TOPIC.into(), consumer_group: GROUP.into(), mode }.to_command()).await;
    added.admin().create_topic("elsewhere", 1).await;
    let elsewhere = ModeSetting { topic: "elsewhere".into(), consumer_group: GROUP.into(), mode };
    until("a topic of the other set to do", async || {
        admin.call(elsewhere.to_command()).await.code == response::SUCCESS
    })
    .await;
    let group = admin.fetch::<Inventory>(Command::request(request::GET_INVENTORY)).await.groups.remove(GROUP).unwrap();
    added.admin().call_ok(Amendment(vec![Edit::PutGroup(group)]).to_requests().remove(0)).await;
    assert_eq!(assigned("one").await.unwrap(), "Pop broker-a -1, Pop broker-b -1");
}
