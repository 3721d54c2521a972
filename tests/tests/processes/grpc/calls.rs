//! Calls that no SDK makes on purpose.

use gantry_grpc::Code;
use gantry_grpc::api::{Message, MessageType, ReceiveMessageResponse, Resource, SendMessageResponse};
use gantry_protocol::body::SubscriptionGroupConfig;
use gantry_tests::grpc::{Line, framed, from_the_start};
use gantry_tests::{Cluster, Maker, Server, eventually, until};
use http_body_util::BodyExt;
use tokio::net::TcpStream;

use super::assert_mentions;
use super::by_hand::{code, failure, gzipped, message, receive, send};

#[tokio::test]
async fn a_bad_call_is_told_why_stores_nothing_and_leaves_the_connection_usable() {
    let cluster = Cluster::start("maxMessageSize=1000").await;
    cluster.create_typed_topic("orders", 1, "NORMAL").await;
    let line = Line::open(&cluster.broker.grpc_endpoint()).await;
    let good = || message("good", |_| {});
    let sends = [
        (vec![message(vec![0; 1001], |_| {})], Code::MessageBodyTooLarge),
        (vec![gzipped(&[0; 1001])], Code::MessageCorrupted),
        (vec![good(), message("x", |it| it.tag = Some("a\u{2}DELAY\u{1}3".into()))], Code::IllegalMessageTag),
        (vec![message("x", |it| it.message_type = 5)], Code::Unsupported),
        (
            vec![message("x", |it| it.set_message_type(MessageType::Transaction)); 2],
            Code::MessagePropertyConflictWithType,
        ),
        (
            vec![Message { topic: Some(Resource { namespace: "n".repeat(256), name: "orders".into() }), ..good() }],
            Code::IllegalTopic,
        ),
    ];
    for (messages, expected) in sends {
        assert_eq!(code(&line, "SendMessage", framed(&send(&messages))).await, expected);
    }
    let garbage = [
        (framed(&send(&[message(vec![0; 300_000], |_| {})])), "too large"),
        (vec![0, 0, 0, 0, 2, 0xff, 0xff], "failed to decode"),
        (vec![0, 0, 0, 0, 2, 0xff], "Unexpected EOF"),
    ];
    for (body, cause) in garbage {
        assert_mentions(&failure(&line, "SendMessage", body).await, &[cause]);
    }
    let unserved = failure(&line, "PullMessage", vec![0; 5]).await;
    assert_mentions(&unserved, &["\"12\"", "PullMessage is not served"]);

    let batch: SendMessageResponse = line.call("SendMessage", &send(&[good(), gzipped(b"unpacked")])).await;
    assert_eq!(Vec::from_iter(batch.entries.iter().map(|entry| entry.offset)), [0, 1]);
    assert_eq!(cluster.broker.admin().read_queue("orders", 0).await, ["good", "unpacked"]);
}

#[tokio::test]
async fn a_cancelled_receive_keeps_no_message_from_the_others() {
    let cluster = Cluster::start("").await;
    cluster.create_topic("orders", 1).await;
    from_the_start(&cluster.broker.admin(), SubscriptionGroupConfig::new("billing"), "orders", 1).await;
    let (line, request) = (Line::open(&cluster.broker.grpc_endpoint()).await, framed(&receive(3_600_000)));
    let held = line.begin("ReceiveMessage", request.clone(), true);
    // A call on the same connection shows that the one before it has arrived.
    code(&line, "Heartbeat", vec![0; 5]).await;
    drop(held);
    code(&line, "Heartbeat", vec![0; 5]).await;
    assert_eq!(code(&line, "SendMessage", framed(&send(&[message("wanted", |_| {})]))).await, Code::Ok);
    let found = eventually("the message", async || {
        let responses = line.exchange::<ReceiveMessageResponse>("ReceiveMessage", request.clone()).await.unwrap();
        responses.into_iter().find_map(|response| response.message)
    });
    assert_eq!(found.await.body, "wanted");
}

#[tokio::test]
async fn of_two_clients_that_do_not_read_their_messages_one_is_closed() {
    let cluster = Cluster::start("maxBufferedBytes=1048576").await;
    cluster.create_topic("orders", 1).await;
    let (admin, mut unread) = (cluster.broker.admin(), Vec::new());
    from_the_start(&admin, SubscriptionGroupConfig::new("billing"), "orders", 1).await;
    // Each is more than the client's window for one call. Sent later, half of one could be what is closed.
    for _ in 0..2 {
        admin.send("orders", 0, vec![0; 3 << 20]).await;
    }
    for _ in 0..2 {
        let line = Line::open(&cluster.broker.grpc_endpoint()).await;
        unread.push((line.begin("ReceiveMessage", framed(&receive(3_600_000)), true).await, line));
    }
    until("one to be closed", async || cluster.broker.log().contains("stopped reading")).await;
    let (newer, _line) = unread.pop().unwrap();
    assert!(newer.unwrap().into_body().collect().await.unwrap().to_bytes().len() > 3 << 20);
}

#[tokio::test]
async fn connections_count_against_the_limits_and_the_port_can_be_shut() {
    let mut broker = Server::new_broker(Maker::Gantry, "", "maxConnections=2 maxBufferedBytes=1048576").started().await;
    let endpoint = broker.grpc_endpoint();
    let mut lines = Vec::new();
    for _ in 0..2 {
        lines.push(Line::open(&endpoint).await);
        assert_eq!(code(lines.last().unwrap(), "Heartbeat", vec![0; 5]).await, Code::UnrecognizedClientType);
    }
    let surplus = failure(&Line::open(&endpoint).await, "Heartbeat", vec![0; 5]).await;
    assert_mentions(&surplus, &["\"14\"", "maxConnections"]);

    let (mut half, mut stalled) = (framed(&send(&[message(vec![0; 800_000], |_| {})])), Vec::new());
    half.truncate(400_000);
    for line in &lines {
        stalled.push(line.begin("SendMessage", half.clone(), false));
    }
    until("one that stalls to be closed", async || broker.log().contains("maxBufferedBytes")).await;

    broker.set("grpcServerPort", 0);
    broker.restart().await;
    assert!(TcpStream::connect(&endpoint).await.is_err());
    assert!(Line::open(&broker.address()).await.begin("Heartbeat", vec![0; 5], true).await.is_err());
}
