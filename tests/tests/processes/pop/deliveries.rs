//! What a pop gets, and when.

use futures::StreamExt;
use futures::future::join_all;
use futures::stream::FuturesUnordered;
use gantry_protocol::Client;
use gantry_protocol::pop::{BatchAckRequest, Notification, PeekRequest, Renewed};
use gantry_tests::{PATIENCE, numbered};

use super::*;

#[tokio::test]
async fn a_message_returns_until_it_is_acknowledged_or_dead_and_only_its_latest_delivery_counts() {
    let (_broker, admin) = broker_with_topic("popInflightMessageThreshold=3", 1).await;
    allow_retries(&admin, 1).await;
    send(&admin, 0, "poison a b c d").await;
    let peek = PeekRequest { group: GROUP, topic: TOPIC, queue: None, max_messages: 2 };
    assert_eq!(told(&messages_in(&admin.call(peek.to_command()).await)), "poison:0 a:0");
    let first = pop(&admin, PopRequest { max_messages: 3, ..at_once() }).await;
    assert_eq!(told(&first), "poison:0 a:0 b:0");
    assert_eq!(told(&pop(&admin, at_once()).await), "", "three are in flight");

    // A renewal leaves both handles valid, and an ack may be repeated.
    let renewed = Renewed::parse(&admin.call_ok(first[1].hide(HOUR_MS)).await.fields).unwrap();
    admin
        .call_ok(Got { handle: renewed.handle(first[1].handle()).to_string(), ..first[1].clone() }.hide(HOUR_MS))
        .await;
    let (more, _) = tokio::join!(pop(&admin, held()), admin.call_ok(first[1].ack()));
    admin.call_ok(first[1].ack()).await;
    assert_eq!(told(&more), "c:0 d:0");
    assert_refused(&admin, first[1].hide(0), response::NO_MESSAGE, "no longer valid").await;

    let (again, _) = tokio::join!(pop(&admin, held()), admin.call_ok(first[0].hide(50)));
    assert_eq!(told(&again), "poison:1");
    for stale in [first[0].ack(), first[0].hide(0)] {
        assert_refused(&admin, stale, response::NO_MESSAGE, "no longer valid").await;
    }
    let batch = BatchAckRequest::new(GROUP, TOPIC, [&first[2], &first[0], &more[0], &more[1]].map(Got::handle));
    assert_eq!(BatchAckRequest::stale(&admin.call_ok(batch.to_command()).await.fields), [1]);
    assert_eq!(admin.consumer_offset(GROUP, TOPIC, 0).await, Some(0));

    admin.call_ok(again[0].hide(0)).await;
    let (next, ()) = tokio::join!(pop(&admin, held()), async {
        gantry_tests::until("the end", async || admin.consumer_offset(GROUP, TOPIC, 0).await == Some(5)).await;
        send(&admin, 0, "e").await;
    });
    assert_eq!(told(&next), "e:0");
    assert_eq!(admin.read_queue("%DLQ%billing", 0).await, ["poison"]);
}

#[tokio::test]
async fn an_ordered_queue_gives_nothing_while_it_waits_for_an_ack() {
    let (_broker, admin) = broker_with_topic("", 2).await;
    let ordered = |id, base| PopRequest { ordered: true, attempt_id: Some(id), max_messages: 2, ..base };
    let has_message = async |poll_ms| {
        let ask = Notification { group: GROUP, topic: TOPIC, queue: Some(0), poll_ms, ordered: true, attempt_id: None };
        admin.call_ok(ask.to_command()).await.fields.required::<bool>(Notification::HAS_MESSAGE).unwrap()
    };
    assert!(!has_message(0).await);
    assert!(tokio::join!(has_message(60_000), send(&admin, 0, "a b c")).0);
    let lost = pop(&admin, ordered("one", at_once())).await;
    assert_eq!(told(&lost), "a:0 b:0");
    assert!(!has_message(0).await);
    send(&admin, 1, "other").await;
    assert_eq!(told(&pop(&admin, ordered("one", at_once())).await), "a:0 b:0");
    assert_eq!(told(&pop(&admin, ordered("two", at_once())).await), "other:0");

    admin.call_ok(lost[0].ack()).await;
    assert_eq!(told(&pop(&admin, ordered("three", at_once())).await), "");
    admin.call_ok(lost[1].hide(0)).await;
    let again = pop(&admin, ordered("four", held())).await;
    assert_eq!(told(&again), "b:1");
    assert_eq!(told(&tokio::join!(pop(&admin, ordered("five", held())), admin.call_ok(again[0].ack())).0), "c:0");
    assert_eq!(admin.survey().await.pinned, [TOPIC]);
}

#[tokio::test]
async fn filters_skip_messages_for_good_and_an_old_handle_is_not_passed_on() {
    let (_broker, admin) = broker_with_topic("", 1).await;
    // The first two tags have the same CRC-32.
    for (body, tag, size) in [("a", "plumless", 1), ("b", "buckeroo", 5), ("c", "x", 9), ("d", "y", 1)] {
        let properties = format!("TAGS\u{1}{tag}\u{2}size\u{1}{size}\u{2}POP_CK\u{1}0 1 2 0 0 b 0 0\u{2}");
        admin.call_ok(Admin::send_request(TOPIC, 0, body).with_field("properties", properties)).await;
    }
    let answer = admin.call(PopRequest { expression: "plumless || x", ..at_once() }.to_command()).await;
    let tagged = messages_in(&answer);
    assert_eq!(told(&tagged), "a:0 c:0");
    assert!(!String::from_utf8_lossy(&answer.body).contains("POP_CK"));
    join_all(tagged.iter().map(|message| admin.call_ok(message.ack()))).await;
    assert_eq!(admin.consumer_offset(GROUP, TOPIC, 0).await, Some(4));
    let sql = PopRequest { group: "audit", expression_type: "SQL92", expression: "size > 3", ..at_once() };
    assert_eq!(told(&pop(&admin, sql).await), "b:0 c:0");

    let (invalid, unknown) = (response::INVALID_PARAMETER, response::TOPIC_NOT_EXIST);
    for (request, code, cause) in [
        (PopRequest { expression: "size >", ..sql }, response::SUBSCRIPTION_PARSE_FAILED, ""),
        (PopRequest { topic: "nowhere", ..at_once() }, unknown, "nowhere"),
        (PopRequest { queue: Some(1), ..at_once() }, invalid, "no queue 1"),
        (PopRequest { max_messages: 33, ..at_once() }, invalid, "maxMsgNums"),
        (PopRequest { invisible_ms: u64::MAX, ..at_once() }, invalid, "timerMaxDelaySec"),
    ] {
        assert_refused(&admin, request.to_command(), code, cause).await;
    }
    assert_refused(&admin, tagged[0].ack().with_field("extraInfo", "junk"), invalid, "receipt handle").await;
}

#[tokio::test]
async fn competing_consumers_get_each_message_once_from_memory_and_from_disk() {
    let (mut broker, admin) = broker_with_topic("", 3).await;
    let (address, all) = (broker.address(), numbered("m", 0..1200));
    let fill = async |bodies: &[String]| {
        let client = Client::connect(&address, PATIENCE).await.unwrap();
        let sends = (0..).zip(bodies).map(|(at, body)| Admin::send_request(TOPIC, at % 3, body.clone()));
        assert!(join_all(sends.map(|send| client.call_ok(send, PATIENCE))).await.iter().all(Result::is_ok));
    };
    fill(&all[..600]).await;
    broker.restart().await;
    let consume = async |_| {
        let (client, mut bodies) = (Client::connect(&address, PATIENCE).await.unwrap(), Vec::new());
        while has_lag(&admin).await {
            let request = PopRequest { max_messages: 7, poll_ms: 50, ..at_once() };
            let got = messages_in(&client.call(request.to_command(), PATIENCE).await.unwrap());
            let acks = join_all(got.iter().map(|message| client.call_ok(message.ack(), PATIENCE))).await;
            assert!(acks.iter().all(Result::is_ok), "{acks:?}");
            bodies.extend(got.into_iter().map(|message| message.body));
        }
        bodies
    };
    let mut got = tokio::join!(join_all((0..6).map(consume)), fill(&all[600..])).0.concat();
    got.sort();
    assert_eq!(got, all);
}

async fn has_lag(broker: &Admin) -> bool {
    let offsets = join_all((0..3).map(|queue| broker.consumer_offset(GROUP, TOPIC, queue))).await;
    offsets != [Some(400); 3]
}

#[tokio::test]
async fn held_pops_count_as_held_pulls_and_one_that_finds_messages_is_served_all_the_same() {
    let (broker, admin) = broker_with_topic("maxHeldPulls=2", 2).await;
    admin.create_group(GROUP).await;
    let client = Client::connect(broker.address(), PATIENCE).await.unwrap();
    let on = |queue| client.call(PopRequest { queue: Some(queue), max_messages: 1, ..held() }.to_command(), PATIENCE);
    let mut pops: FuturesUnordered<_> = [0, 0, 0].map(on).into_iter().collect();
    assert_eq!(pops.next().await.unwrap().unwrap().code, response::POLLING_FULL);
    send(&admin, 1, "beside").await;
    assert_eq!(told(&messages_in(&on(1).await.unwrap())), "beside:0");
    send(&admin, 0, "a").await;
    assert_eq!(told(&messages_in(&pops.next().await.unwrap().unwrap())), "a:0");
    admin.delete_topic(TOPIC).await;
    assert_eq!(pops.next().await.unwrap().unwrap().code, response::TOPIC_NOT_EXIST);
}
