//! The master dies while messages are in flight.

use gantry_protocol::Client;
use gantry_tests::fake_api::FakeApi;
use gantry_tests::{Driver, Message, PATIENCE, Sdk, Style, Subscription, bodies, numbered, until};

use super::*;
use crate::replication_elected::Set;

#[tokio::test]
async fn handles_and_counts_outlast_the_master_and_what_was_acknowledged_stays_away() {
    let mut set = Set::start_empty(FakeApi::start(2).await, Server::nameserver("").await, "").await;
    let old = set.whole().await;
    // Everything goes through the slave, which relays it until it leads.
    let heir = set.replicas[1 - old].admin();
    allow_retries(&heir, 2).await;
    let (got, ()) = tokio::join!(pop(&heir, held()), send(&heir, 0, "acked"));
    heir.call_ok(got[0].ack()).await;
    send(&heir, 0, "slow failing done").await;
    let got = pop(&heir, at_once()).await;
    assert_eq!(told(&got), "slow:0 failing:0 done:0");
    heir.call_ok(got[2].ack()).await;
    heir.call_ok(got[0].hide(HOUR_MS)).await;
    heir.call_ok(got[1].hide(0)).await;
    let again = pop(&heir, held()).await;
    assert_eq!(told(&again), "failing:1");

    let client = Client::connect(set.replicas[1 - old].address(), PATIENCE).await.unwrap();
    let (waiting, ()) = tokio::join!(biased; client.call(held().to_command(), PATIENCE), async {
        // Its answer shows that the pop before it has reached the master.
        client.call(at_once().to_command(), PATIENCE).await.unwrap();
        set.replicas[old].kill().await;
    });
    assert_eq!(waiting.unwrap().code, response::POLLING_TIMEOUT);
    set.wait_for_master(1 - old).await;
    set.master().await;

    assert_eq!(told(&pop(&heir, at_once()).await), "");
    assert_eq!(heir.consumer_offset(GROUP, TOPIC, 0).await, Some(1));
    heir.call_ok(got[0].ack()).await;
    assert_refused(&heir, got[1].ack(), response::NO_MESSAGE, "no longer valid").await;
    heir.call_ok(again[0].hide(0)).await;
    let last = pop(&heir, held()).await;
    assert_eq!(told(&last), "failing:2");

    // The old master comes back with nothing, and then leads.
    std::fs::remove_dir_all(set.replicas[old].store_dir()).unwrap();
    set.replicas[old].start().await;
    set.whole().await;
    set.replicas[1 - old].kill().await;
    set.wait_for_master(old).await;
    let refilled = set.replicas[set.master().await].admin();
    assert_eq!(told(&pop(&refilled, at_once()).await), "");
    refilled.call_ok(last[0].ack()).await;
    assert_eq!(refilled.consumer_offset(GROUP, TOPIC, 0).await, Some(4));
}

#[tokio::test]
async fn a_java_push_consumer_pops_on_from_the_heir_which_also_brings_its_retry() {
    let settings = "defaultMessageRequestMode=POP";
    let mut set = Set::start_empty(FakeApi::start(2).await, Server::nameserver("").await, settings).await;
    let old = set.whole().await;
    let heir = set.replicas[1 - old].admin();
    until("a route", async || set.nameserver.admin().route(TOPIC).await.is_some()).await;
    let mut client = Driver::start(Sdk::Java5, &set.nameserver.address()).await;
    client.hurry().await;
    client.subscribe(&Subscription::new(GROUP, TOPIC).style(Style::Assigned)).await;
    send(&heir, 0, &numbered("m", 0..20).join(" ")).await;
    let mut received = client.receive(20).await;
    until("the acks", async || heir.consumer_offset(GROUP, TOPIC, 0).await == Some(20)).await;
    client.send(TOPIC, [Message::from("failing").failing(1)]).await;
    received.extend(client.receive(1).await);
    // Its ack follows the request for the retry. Without that, the retry would take a minute.
    send(&heir, 0, "marker").await;
    received.extend(client.receive(1).await);
    until("the marker's ack", async || progress(&heir).await.0 <= 1).await;

    set.replicas[old].kill().await;
    set.wait_for_master(1 - old).await;
    set.master().await;
    send(&heir, 0, &numbered("m", 20..40).join(" ")).await;
    until("every ack", async || heir.consumer_offset(GROUP, TOPIC, 0).await == Some(42)).await;
    received.extend(client.received().await);
    assert_eq!(
        bodies(&received),
        [vec!["failing".to_owned(); 2], numbered("m", 0..40), vec!["marker".to_owned()]].concat()
    );
    assert_eq!(received.iter().filter(|message| message.retries == 1).count(), 1);
    assert!(received.iter().all(|message| message.properties.contains_key("POP_CK")));
}
