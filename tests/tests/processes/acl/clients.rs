//! The official clients with credentials, and with no more rights than an application would be given.

use gantry_protocol::pop::{ConsumeMode, ModeSetting, RequestMode};
use gantry_tests::{
    CLUSTER, Credentials, Driver, Message, Mode, Queue, Sdk, Style, Subscription, Verdict, bodies, now_ms, until,
};

use super::{Guarded, application, credentials};
use crate::scenes::{checks_of, with_body};
use crate::traces::{TRACES, assert_traced, send_and_consume};
use crate::transactions::ENDLESS_CHECKS;

with_every_client!(pub_and_sub_on_its_topics_and_groups_is_all_that_a_client_needs);

async fn pub_and_sub_on_its_topics_and_groups_is_all_that_a_client_needs(sdk: Sdk) {
    let cluster = Guarded::start(&format!("traceTopicEnable=true messageDelayLevel=1s {ENDLESS_CHECKS}")).await;
    cluster.create_topics(&["shop-traced", "shop-orders", "shop-questions", "%RETRY%shop-billing", "vault"]).await;
    for topic in [TRACES, &format!("{CLUSTER}_REPLY_TOPIC")] {
        cluster.wait_for_route(topic).await;
    }
    cluster.member.put_users([application("shop", "shop-*", "shop-*")]).await;
    // Java 5 writes each field of a signed send or pull twice into a binary header. Other tests have it write JSON.
    let properties: &[_] = if sdk == Sdk::Java5 { &["rocketmq.serialize.type=ROCKETMQ"] } else { &[] };
    let client = Driver::start_with(sdk, &cluster.nameserver.address(), properties).await;
    let mut client = client.signing(&credentials("shop")).await;

    // Another client, since with traces Go can only send synchronously, and Java is slow to stop a consumer.
    let mut tracer = cluster.driver(sdk, "shop").await;
    let traced = send_and_consume(&mut tracer, "shop-traced").await;
    assert_traced(&cluster.member, "shop-traced", &traced).await;
    drop(tracer);

    client.send("shop-new", ["creates its topic"]).await;
    let keyed = client.send("shop-orders", [Message::keyed("签名 ✓", "k").failing(9)]).await.remove(0);
    for mode in [Mode::Async, Mode::OneWay, Mode::Batch] {
        client.send_as(mode, "shop-orders", None, [format!("{mode:?}"), "large ".repeat(1000)]).await;
    }
    client.decide("at once", Verdict::Commit).await;
    client.transact("shop-orders", ["at once", "on a check"]).await;
    checks_of(&mut client, &["on a check"]).await;
    client.decide("on a check", Verdict::Commit).await;
    client.subscribe(&Subscription::new("shop-billing", "shop-orders").max_retries(1)).await;
    assert_eq!(with_body(&client.receive(10).await, "签名 ✓").len(), 2);
    assert_eq!(cluster.member.wait_for_stored("%DLQ%shop-billing", 1).await[0].body, "签名 ✓");
    client.unsubscribe().await;

    for style in [Style::Orderly, Style::Lite, Style::Broadcast] {
        client.subscribe(&Subscription::new(&format!("shop-{style:?}"), "shop-traced").style(style)).await;
        assert_eq!(bodies(&client.receive(1).await), ["traced"]);
        client.unsubscribe().await;
    }
    client.subscribe(&Subscription::new("shop-answers", "shop-questions").style(Style::Replying)).await;
    assert_eq!(client.request("shop-questions", "why").await.unwrap().body, "re: why");
    assert_eq!(client.receive(1).await[0].properties["replied"], "SEND_OK");
    client.unsubscribe().await;
    if sdk != Sdk::Go {
        assert_eq!(client.find_by_id("shop-orders", &keyed.id).await.unwrap().body, "签名 ✓");
        assert_eq!(client.find_by_offset_id("shop-orders", &keyed.offset_id).await.unwrap().id, keyed.id);
        assert_eq!(client.offsets("shop-orders", Queue::new(0), 0).await.max, 9);
        client.subscribe(&Subscription::new("shop-sql", "shop-traced").sql("KEYS IS NOT NULL")).await;
        assert_eq!(bodies(&client.receive(1).await), ["traced"]);
    }
    if sdk == Sdk::Java5 {
        let timer = client.send("shop-orders", [Message::with("never", "TIMER_DELIVER_MS", now_ms() + 600_000)]).await;
        client.recall("shop-orders", &timer[0]).await.unwrap();
        assert_pops_and_acks(&cluster, "shop-traced").await;
    }
    assert!(!cluster.broker.log().contains("refusing"), "{}", cluster.broker.log());

    for (mode, topic) in [(Mode::Sync, "vault"), (Mode::Batch, "vault"), (Mode::Sync, "uninvited")] {
        let error = client.try_send(mode, topic, None, ["a", "b"]).await.remove(0).unwrap_err();
        assert!(error.contains(&format!("User:shop lacks Pub on Topic:{topic}")), "{error}");
    }
    assert_eq!(cluster.member.max_offset("vault", 0).await, 0);
    assert!(!cluster.member.topics().await.topic_config_table.contains_key("uninvited"));
    cluster.assert_logs_hold_no_secret();
}

/// The topic has one message.
async fn assert_pops_and_acks(cluster: &Guarded, topic: &str) {
    let (group, mode) = ("shop-pops", ConsumeMode { mode: RequestMode::Pop, pop_share_queue_num: 0 });
    cluster.member.call_ok(ModeSetting { topic: topic.into(), consumer_group: group.into(), mode }.to_command()).await;
    let mut client = cluster.driver(Sdk::Java5, "shop").await;
    client.subscribe(&Subscription::new(group, topic).style(Style::Assigned)).await;
    assert!(client.receive(1).await[0].properties.contains_key("POP_CK"));
    until("the ack", async || cluster.member.consumer_offset(group, topic, 0).await == Some(1)).await;
}

#[tokio::test]
async fn a_client_without_the_right_keys_is_told_so_and_the_log_repeats_neither() {
    let cluster = Guarded::start("").await;
    cluster.create_topics(&["orders"]).await;
    let Credentials { access_key, secret_key } = credentials("root");
    for (keys, cause) in [
        (None, "give the client an access key"),
        (Some(Credentials::new(&access_key, "guess")), "the secret key is wrong"),
        (Some(Credentials::new(secret_key.reveal(), &access_key)), "the access key is unknown"),
    ] {
        let mut client = Driver::start(Sdk::Go, &cluster.nameserver.address()).await;
        if let Some(keys) = keys {
            client = client.signing(&keys).await;
        }
        let error = client.try_send(Mode::Sync, "orders", None, ["a"]).await.remove(0).unwrap_err();
        assert!(error.contains(cause) && cluster.broker.log().contains(cause), "{error}");
    }
    assert_eq!(cluster.member.max_offset("orders", 0).await, 0);
    cluster.assert_logs_hold_no_secret();
}
