//! The status code of each kind of mistake, which is that of Apache's proxy.

use gantry_grpc::api::{
    AckEntry, AckMessageRequest, ChangeInvisibleDurationRequest, ClientType, EndTransactionRequest, Filter, FilterType,
    Message, MessageQueue, QueryAssignmentRequest, QueryRouteRequest, ReceiveMessageRequest, ReceiveMessageResponse,
    Resource, Settings, Subscription, SystemProperties, TelemetryCommand, Time,
};
use gantry_grpc::{Code, routes};
use gantry_protocol::body::SubscriptionGroupConfig;
use gantry_tests::grpc::{Line, framed};
use gantry_tests::now_ms;

use super::Stage;
use super::by_hand::{code, failure, message, receive, send};

/// A method, its request, and the code that it gets.
type Case = (&'static str, Vec<u8>, Code);

fn bad_sends() -> Vec<Case> {
    let with = |edit: fn(&mut SystemProperties)| vec![message("x", edit)];
    let to = |topic| Message { topic: Resource::named(topic), ..message("x", |_| {}) };
    let having = |names: Vec<String>| {
        vec![Message { user_properties: names.into_iter().map(|name| (name, "v".into())).collect(), ..to("orders") }]
    };
    let sends = [
        (vec![], Code::MessageCorrupted),
        (vec![to("orders"), to("other")], Code::MessageCorrupted),
        (vec![to("no topic")], Code::IllegalTopic),
        (vec![to("RMQ_SYS_TRANS_HALF_TOPIC")], Code::IllegalTopic),
        (vec![message("", |_| {})], Code::MessageBodyEmpty),
        (vec![message(vec![0; (4 << 20) + 1], |_| {})], Code::MessageBodyTooLarge),
        (with(|it| it.tag = Some("a|b".into())), Code::IllegalMessageTag),
        (with(|it| it.keys = vec![" ".into()]), Code::IllegalMessageKey),
        (with(|it| it.keys = vec!["k".repeat(17_000)]), Code::MessagePropertiesTooLarge),
        (with(|it| it.message_id.clear()), Code::IllegalMessageId),
        (with(|it| it.message_group = Some("g".repeat(64))), Code::IllegalMessageGroup),
        (with(|it| it.message_group = Some("g".into())), Code::MessagePropertyConflictWithType),
        (with(|it| it.deliver_at = Some(Time::from_ms(2 * now_ms()))), Code::IllegalDeliveryTime),
        (having(vec!["TAGS".into()]), Code::IllegalMessagePropertyKey),
        (having((0..129).map(|number| format!("p{number}")).collect()), Code::MessagePropertiesTooLarge),
    ];
    sends.into_iter().map(|(messages, code)| ("SendMessage", framed(&send(&messages)), code)).collect()
}

fn bad_receives() -> Vec<Case> {
    let by = |group| ReceiveMessageRequest { group: Resource::named(group), ..receive(10_000) };
    let queue = Some(MessageQueue { topic: Resource::named("TBW102"), ..MessageQueue::default() });
    let filter = Some(Filter { kind: FilterType::Sql.into(), expression: "price >".into() });
    let receives = [
        (receive(9_999), Code::IllegalInvisibleTime),
        (receive(13 * 3_600_000), Code::IllegalInvisibleTime),
        (by("no group"), Code::IllegalConsumerGroup),
        (by("CID_RMQ_SYS_TRANS"), Code::IllegalConsumerGroup),
        (by("unknown"), Code::ConsumerGroupNotFound),
        (by("disabled"), Code::InternalServerError),
        (ReceiveMessageRequest { queue, ..by("billing") }, Code::IllegalTopic),
        (ReceiveMessageRequest { filter, ..by("billing") }, Code::InternalServerError),
    ];
    receives.into_iter().map(|(request, code)| ("ReceiveMessage", framed(&request), code)).collect()
}

fn other_mistakes(endpoint: &str, is_apache: bool) -> Vec<Case> {
    let (group, topic, endpoints) =
        (Resource::named("billing"), Resource::named("orders"), routes::endpoints(endpoint));
    let route = |topic| framed(&QueryRouteRequest { topic: Resource::named(topic), endpoints: endpoints.clone() });
    let assignment = QueryAssignmentRequest {
        topic: Resource::named("nowhere"),
        group: group.clone(),
        endpoints: endpoints.clone(),
    };
    let end = EndTransactionRequest { topic: topic.clone(), ..EndTransactionRequest::default() };
    let change = ChangeInvisibleDurationRequest {
        group: group.clone(),
        topic: topic.clone(),
        invisible_for: Some(Time::from_ms(13 * 3_600_000)),
        ..ChangeInvisibleDurationRequest::default()
    };
    let entries = vec![AckEntry { message_id: "id".into(), receipt_handle: "made up".into() }];
    let no_handle = if is_apache { Code::InternalServerError } else { Code::InvalidReceiptHandle };
    vec![
        ("QueryRoute", route("nowhere"), Code::TopicNotFound),
        ("QueryRoute", route("TBW102"), Code::IllegalTopic),
        ("QueryAssignment", framed(&assignment), Code::TopicNotFound),
        ("EndTransaction", framed(&end), Code::InvalidTransactionId),
        ("ChangeInvisibleDuration", framed(&change), Code::IllegalInvisibleTime),
        ("AckMessage", framed(&AckMessageRequest { group, topic, entries }), no_handle),
    ]
}

#[tokio::test]
async fn each_mistake_has_its_code_and_a_simple_consumer_reads_whichever_queue_has_messages() {
    let stage =
        Stage::start("autoCreateTopicEnable=false autoCreateSubscriptionGroup=false", &[("orders", "NORMAL")]).await;
    stage.simple_group("billing", "orders").await;
    let disabled = SubscriptionGroupConfig { consume_enable: false, ..SubscriptionGroupConfig::new("disabled") };
    stage.group(disabled, "orders").await;
    let line = Line::open(&stage.endpoint()).await;
    let settings = Settings {
        client_type: Some(ClientType::SimpleConsumer.into()),
        subscription: Some(Subscription { group: Resource::named("billing"), ..Subscription::default() }),
        ..Settings::default()
    };
    let command = TelemetryCommand { settings: Some(settings), ..TelemetryCommand::default() };
    // Apache's proxy answers only on a stream that stays open.
    let telemetry = line.begin("Telemetry", framed(&command), false).await.unwrap();
    assert_eq!(telemetry.headers().get("grpc-status"), None);

    let mut wrong = Vec::new();
    let cases = [bad_sends(), bad_receives(), other_mistakes(&stage.endpoint(), stage.cluster.is_apache())].concat();
    for (number, (method, request, expected)) in cases.into_iter().enumerate() {
        let found = code(&line, method, request).await;
        wrong.extend((found != expected).then(|| format!("case {number}, {method}: {found:?}, not {expected:?}")));
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
    assert!(failure(&line, "GetOffset", vec![0; 5]).await.starts_with("\"12\""), "UNIMPLEMENTED is 12");

    assert_eq!(code(&line, "SendMessage", framed(&send(&[message("sound", |_| {})]))).await, Code::Ok);
    let mut request = receive(10_000);
    // That which has not got the message.
    request.queue.as_mut().unwrap().id = i32::from(stage.cluster.broker.admin().max_offset("orders", 0).await > 0);
    let responses = line.exchange::<ReceiveMessageResponse>("ReceiveMessage", framed(&request)).await.unwrap();
    assert_eq!(Vec::from_iter(responses.into_iter().filter_map(|it| Some(it.message?.body))), ["sound"]);
}
