//! From one protocol to the other.

use gantry_tests::grpc::Letter;
use gantry_tests::{Driver, Message, Sdk, Subscription};

use super::Stage;

#[tokio::test]
async fn a_message_sent_by_either_protocol_is_read_by_the_other_compressed_or_not() {
    let stage = Stage::start("", &[("out", "NORMAL"), ("back", "NORMAL")]).await;
    let letter = |topic, body: &str| {
        let keys = vec!["k1".into(), "k2".into()];
        Letter { tag: Some("eu".into()), keys, ..Letter::new(topic, body).with("colour", "grün") }
    };
    let (nameserver, mut sent) = (stage.cluster.nameserver.address(), Vec::new());
    let mut remoting = vec![stage.cluster.driver(Sdk::Go).await];
    // Through Apache's proxy, Python cannot read these.
    for codec in ["LZ4", "ZSTD"].into_iter().filter(|_| !stage.cluster.is_apache()) {
        remoting.push(
            Driver::start_with(Sdk::Java5, &nameserver, &[&format!("rocketmq.message.compressType={codec}")]).await,
        );
    }
    for producer in &mut remoting {
        for body in ["small".to_owned(), "large enough to be compressed ".repeat(10_000)] {
            let message = Message { tag: "eu".into(), keys: "k1 k2".into(), ..Message::with(&body, "colour", "grün") };
            sent.push((producer.send("out", [message]).await.remove(0).id, letter("out", &body)));
        }
    }
    sent.sort_by(|one, other| one.0.cmp(&other.0));

    let mut returned = Vec::new();
    for sdk in [Sdk::GrpcJava, Sdk::GrpcPython] {
        let mut client = stage.driver(sdk).await;
        client.subscribe(&stage.simple_group(&format!("{sdk:?}"), "out").await).await;
        let mut read = Vec::from_iter(client.receive(sent.len()).await.into_iter().map(|it| (it.id, it.letter)));
        read.sort_by(|one, other| one.0.cmp(&other.0));
        assert!(read == sent, "{sdk:?} read {:.2000}", format!("{read:?}"));
        for body in ["small".to_owned(), "x".repeat(3 << 20)] {
            returned.push((client.send(&letter("back", &body)).await.id, body));
        }
    }
    returned.sort();

    for (index, consumer) in remoting.iter_mut().take(2).enumerate() {
        consumer.subscribe(&Subscription::new(&format!("remoting-{index}"), "back").filter("eu")).await;
        let read = consumer.receive(returned.len()).await;
        for message in &read {
            assert_eq!(["TAGS", "colour"].map(|name| &message.properties[name]), ["eu", "grün"]);
            assert!(["k1 k2", "k2 k1"].contains(&message.properties["KEYS"].as_str()));
        }
        let mut read = Vec::from_iter(read.into_iter().map(|it| (it.id, it.body)));
        read.sort();
        assert!(read == returned, "{:?} read other ids or bodies", consumer.sdk());
    }
}
