//! A Java push consumer that the broker tells to pop, and then to pull.

use gantry_tests::{Cluster, Message, Received, Sdk, Style, Subscription, bodies, numbered, until};

use super::console::Console;

pub const COMMANDS: &str = "setConsumeMode";

fn was_popped(message: &Received) -> bool {
    message.properties.contains_key("POP_CK")
}

#[tokio::test]
async fn a_push_consumer_pops_retries_and_goes_on_by_pull_from_where_it_was() {
    let cluster = Cluster::start("").await;
    cluster.create_topic("orders", 2).await;
    let (admin, mut console) = (cluster.broker.admin(), Console::of(&cluster));
    let mut client = cluster.driver(Sdk::Java5).await;
    let set_mode = |mode| format!("setConsumeMode -b $broker -t orders -g billing -m {mode}");
    console.check(&set_mode("POP"), &["set consume mode to * success."]).await;
    if !cluster.is_apache() {
        console.check_refused("setConsumeMode -b $broker -t typo -g billing -m POP", "*CODE: 17 *").await;
    }

    let mut wanted = numbered("m", 0..100);
    client.send("orders", [Message::tagged("failing", "a").failing(1), Message::tagged("unwanted", "b")]).await;
    client.send("orders", wanted.iter().map(|body| Message::tagged(body, "a"))).await;
    client.subscribe(&Subscription::new("billing", "orders").style(Style::Assigned).filter("a")).await;
    let received = client.receive(102).await;
    wanted.splice(..0, ["failing".into(), "failing".into()]);
    assert_eq!(bodies(&received), wanted);
    assert!(received.iter().all(|message| was_popped(message) && message.topic == "orders"));
    let attempts = crate::scenes::with_body(&received, "failing");
    assert_eq!((attempts[0].retries, attempts[1].retries, &attempts[0].id), (0, 1, &attempts[1].id));
    until("every ack", async || {
        let offset = async |queue| admin.consumer_offset("billing", "orders", queue).await.unwrap_or(0);
        offset(0).await + offset(1).await == 102
    })
    .await;
    console.wait_for("consumerProgress -g billing -t orders", &["Consume Diff Total: 0"]).await;

    console.check(&set_mode("PULL"), &["set consume mode to * success."]).await;
    until("a pulled message", async || {
        client.send("orders", [Message::tagged("later", "a")]).await;
        let received = client.receive(1).await;
        assert!(received.iter().all(|message| message.body == "later"), "{received:?}");
        !received.iter().all(was_popped)
    })
    .await;
    console.assert_has_run(COMMANDS);
}
