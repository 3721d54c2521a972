//! Request-reply: the broker hands a consumer's reply to the producer that asked.

use gantry_protocol::code::{request, response};
use gantry_tests::{Admin, CLUSTER, Cluster, Message, Sdk, Style, Subscription, eventually};

#[tokio::test]
async fn every_client_gets_the_replies_of_every_client() {
    let cluster = Cluster::start("autoCreateTopicEnable=false").await;
    let reply_topic = format!("{CLUSTER}_REPLY_TOPIC");
    eventually("a route for replies", async || cluster.nameserver.admin().route(&reply_topic).await).await;
    let mut clients = Vec::new();
    for sdk in Sdk::ALL {
        cluster.create_topic(sdk.name(), 1).await;
        let mut client = cluster.driver(sdk).await;
        // Apache knows an asker only by its heartbeat, and Go sends none before a request, but one on subscribing.
        if sdk == Sdk::Go && cluster.is_apache() {
            cluster.create_topic("other", 1).await;
            client.send("other", ["starts the producer"]).await;
        }
        client.subscribe(&Subscription::new(sdk.name(), sdk.name()).style(Style::Replying)).await;
        clients.push(client);
    }

    for asker in 0..clients.len() {
        for (replier, sdk) in Sdk::ALL.into_iter().enumerate() {
            // Go marks a large reply as compressed, and sends it as it is.
            let repeats: &[_] = if sdk == Sdk::Go { &[1] } else { &[1, 1000] };
            for &repeat in repeats {
                let question = format!("{:?} asks {sdk:?} ", Sdk::ALL[asker]).repeat(repeat);
                let reply = clients[asker].request(sdk.name(), &question).await.unwrap();
                assert_eq!(reply.body, format!("re: {question}"));
                let request = clients[replier].receive(1).await.remove(0);
                assert_eq!(request.properties["replied"], "SEND_OK");
                assert_eq!(reply.properties["CORRELATION_ID"], request.properties["CORRELATION_ID"]);
                assert!(reply.properties.contains_key("PUSH_REPLY_TIME"), "{:?}", reply.properties);
            }
        }
    }
    assert_eq!(cluster.broker.admin().wait_for_stored(&reply_topic, 15).await.len(), 15);

    for orphan in [Message::with("to nobody", "REPLY_TO_CLIENT", "gone@1"), Message::from("no address")] {
        let mut reply = Admin::message_request(&reply_topic, &orphan);
        reply.code = request::SEND_REPLY_MESSAGE;
        let answer = cluster.broker.admin().call(reply).await;
        assert_eq!(answer.code, response::SYSTEM_ERROR, "{answer:?}");
    }
}
