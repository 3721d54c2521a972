//! Every way to send, checked by what a consumer then gets.

use std::collections::BTreeSet;

use gantry_tests::{Cluster, Driver, Message, Mode, Queue, Sdk, Style, Subscription, bodies, numbered};

with_every_client!(
    every_kind_of_send_is_delivered_once_and_as_its_receipt_says,
    a_message_arrives_with_all_that_it_was_given,
    a_refused_send_says_why_and_stores_nothing,
);

async fn every_kind_of_send_is_delivered_once_and_as_its_receipt_says(sdk: Sdk) {
    let cluster = Cluster::start("").await;
    cluster.create_topic("orders", 4).await;
    let mut client = cluster.driver(sdk).await;
    let [asynchronous, batch, oneway, sync] = ["async", "batch", "oneway", "sync"].map(|mode| numbered(mode, 0..40));

    let mut receipts = client.send("orders", &sync).await;
    receipts.extend(client.send_as(Mode::Async, "orders", None, &asynchronous).await);
    client.send_as(Mode::OneWay, "orders", None, &oneway).await;
    let batch_receipt = client.send_as(Mode::Batch, "orders", None, &batch).await.remove(0);
    client.subscribe(&Subscription::new("billing", "orders")).await;
    let messages = client.receive(160).await;

    assert_eq!(bodies(&messages), [&asynchronous[..], &batch, &oneway, &sync].concat());
    let delivered = |body: &String| messages.iter().find(|message| message.body == *body).unwrap();
    assert_eq!(receipts.len(), 80);
    for (receipt, message) in receipts.iter().zip(sync.iter().chain(&asynchronous).map(delivered)) {
        assert_eq!((&receipt.queue, receipt.offset), (&message.queue, message.offset));
        assert_eq!((&receipt.id, &receipt.offset_id), (&message.id, &message.offset_id));
    }
    let batch_ids: Vec<_> = batch.iter().map(|body| delivered(body).offset_id.as_str()).collect();
    assert_eq!(batch_receipt.offset_id, batch_ids.join(","));
    for (message, offset) in batch.iter().map(delivered).zip(batch_receipt.offset..) {
        assert_eq!((&message.queue, message.offset), (&batch_receipt.queue, offset));
    }
    for queue in 0..4 {
        let offsets: BTreeSet<_> = messages.iter().filter(|m| m.queue.id == queue).map(|m| m.offset).collect();
        let end = cluster.broker.admin().max_offset("orders", queue).await;
        assert!(end >= 20 && offsets.into_iter().eq(0..end), "queue {queue} has a hole or was passed over");
    }
}

async fn a_message_arrives_with_all_that_it_was_given(sdk: Sdk) {
    let cluster = Cluster::start("").await;
    cluster.create_topic("orders", 1).await;
    let mut client = cluster.driver(sdk).await;
    let awkward = "订单 \"7\" \\ {a:1}\n\t😀";
    let small = Message { keys: "k1 k2".into(), flag: -7, ..Message::tagged(awkward, "付款") };
    let small = small.with_property("note", awkward).with_property("long", &"p".repeat(20_000));
    let compressible = Message::from("a large body ".repeat(50_000));
    let noise = Message::from(std::iter::repeat_with(fastrand::alphanumeric).take(1 << 20).collect::<String>());

    client.send("orders", [small.clone(), compressible.clone(), noise.clone()]).await;
    client.send_as(Mode::Batch, "orders", None, [small.clone(), small.clone()]).await;
    client.subscribe(&Subscription::new("billing", "orders").style(Style::Orderly)).await;
    let messages = client.receive(5).await;

    for message in [&messages[0], &messages[3], &messages[4]] {
        assert_eq!((message.topic.as_str(), message.body.as_str(), message.flag), ("orders", awkward, -7));
        assert_eq!([&message.properties["TAGS"], &message.properties["KEYS"]], ["付款", "k1 k2"]);
        assert!(small.properties.iter().all(|(name, value)| message.properties[name] == *value));
    }
    assert!(messages[1].body == compressible.body && messages[2].body == noise.body, "a large body has changed");
    assert!(messages[1].stored_size < compressible.body.len() / 10, "the body was not kept compressed");
}

async fn a_refused_send_says_why_and_stores_nothing(sdk: Sdk) {
    let cluster = Cluster::start("maxMessageSize=2000").await;
    cluster.create_topic("orders", 2).await;
    let mut client = cluster.driver(sdk).await;
    client.send_as(Mode::Sync, "orders", Some(Queue::new(0)), ["first"]).await;
    let plain = || Message::from("refused");
    let (too_large, batch_too_large) =
        if cluster.is_apache() { ("limit 2000B", "size exceeded") } else { ("maxMessageSize", "maxMessageSize") };

    let cases = [
        (Mode::Sync, 0, vec![Message::from("x".repeat(3000))], too_large),
        (Mode::Async, 0, vec![Message::from("x".repeat(3000))], too_large),
        (Mode::Batch, 0, vec![plain(), Message::from("x".repeat(3000))], batch_too_large),
        (Mode::Sync, 0, vec![plain().with_property("long", &"p".repeat(40_000))], "properties"),
        (Mode::Sync, 9, vec![plain()], "queue"),
    ];
    for (mode, queue, messages, cause) in cases {
        let outcome = client.try_send(mode, "orders", Some(Queue::new(queue)), messages).await.remove(0);
        let error = outcome.expect_err(cause);
        assert!(error.to_lowercase().contains(&cause.to_lowercase()), "expected {cause:?} in: {error}");
    }

    client.send_as(Mode::Sync, "orders", Some(Queue::new(0)), ["last"]).await;
    assert_eq!(cluster.broker.admin().read_queue("orders", 0).await, ["first", "last"]);
}

#[tokio::test]
async fn each_client_reads_what_the_others_wrote() {
    let cluster = Cluster::start("").await;
    cluster.create_topic("orders", 2).await;
    let (mut clients, mut sent) = (Vec::new(), Vec::new());
    for sdk in [Sdk::Go, Sdk::Java4, Sdk::Java5] {
        let mut client = cluster.driver(sdk).await;
        let own = [format!("{} batch 1", sdk.name()), format!("{} batch 2", sdk.name())];
        let compressed = format!("{} compressed ", sdk.name()).repeat(1000);
        client.send_as(Mode::Batch, "orders", None, &own).await;
        client.send("orders", [&compressed]).await;
        sent.extend(own.into_iter().chain([compressed]));
        clients.push((sdk, client));
    }
    for (sdk, client) in &mut clients {
        client.subscribe(&Subscription::new(sdk.name(), "orders")).await;
        assert!(bodies(&client.receive(9).await) == sent, "{sdk:?} read something else");
    }
}

#[tokio::test]
async fn java_works_with_binary_headers_and_with_each_codec() {
    let cluster = Cluster::start("").await;
    for (sdk, codec) in [(Sdk::Java4, "LZ4"), (Sdk::Java5, "ZSTD")] {
        cluster.create_topic(codec, 2).await;
        let options = ["rocketmq.serialize.type=ROCKETMQ", &format!("rocketmq.message.compressType={codec}")];
        let mut client = Driver::start_with(sdk, &cluster.nameserver.address(), &options).await;
        let sent = ["a".to_owned(), "b".to_owned(), "c".repeat(10_000), "单".to_owned()];
        client.send_as(Mode::Batch, codec, None, &sent[..2]).await;
        client.send(codec, [Message::tagged(&sent[2], "标签"), Message::from(&sent[3])]).await;
        client.subscribe(&Subscription::new(sdk.name(), codec).style(Style::Orderly)).await;
        let messages = client.receive(4).await;
        assert!(bodies(&messages) == sent && messages.iter().all(|message| message.stored_size < 1000));
    }
}

#[tokio::test]
async fn java_works_through_the_vip_port() {
    let cluster = Cluster::start("").await;
    let vip = gantry_tests::Admin::new(&format!("127.0.0.1:{}", cluster.broker.ports().vip()));
    for sdk in [Sdk::Java4, Sdk::Java5] {
        cluster.create_topic(sdk.name(), 1).await;
        let options = ["com.rocketmq.sendMessageWithVIPChannel=true"];
        let mut client = Driver::start_with(sdk, &cluster.nameserver.address(), &options).await;
        client.send(sdk.name(), ["very important"]).await;
        client.subscribe(&Subscription::new(sdk.name(), sdk.name())).await;
        assert_eq!(bodies(&client.receive(1).await), ["very important"]);
        assert_eq!(vip.max_offset(sdk.name(), 0).await, 1);
    }
}
