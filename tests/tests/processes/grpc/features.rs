//! Every kind of message, and both kinds of consumer.

use gantry_protocol::body::SubscriptionGroupConfig;
use gantry_tests::grpc::{Delivery, LEASE_MS, Letter};
use gantry_tests::{Sdk, Style, now_ms, numbered, until};

use super::{QUEUES, Stage, assert_mentions, bodies};
use crate::scenes::PROMPT_ENDS;

with_both_sdks!(a_simple_consumer_gets_each_kind_of_message, a_push_consumer_retries_keeps_order_and_gives_up);

async fn a_simple_consumer_gets_each_kind_of_message(sdk: Sdk) {
    let topics = [("plain", "NORMAL"), ("timers", "DELAY"), ("deals", "TRANSACTION"), ("steps", "FIFO")];
    let settings = format!(
        "autoCreateTopicEnable=false transactionTimeOut=500 transactionCheckInterval=1000 transactionCheckMax=90 {PROMPT_ENDS}"
    );
    let stage = Stage::start(&settings, &topics).await;
    let (mut client, broker) = (stage.driver(sdk).await, stage.cluster.broker.admin());

    let keys = vec!["k1".into(), "k2".into()];
    let full = Letter { tag: Some("eu".into()), keys, ..Letter::new("plain", "grüß dich").with("price", 12) };
    client.send(&Letter { tag: Some("us".into()), ..full.clone() }).await;
    let posted = client.send(&full).await;
    assert_mentions(&client.send_in_vain(&Letter::new("nowhere", "lost")).await, &["40402"]);
    assert_mentions(&client.send_in_vain(&Letter::new("plain", "sly").with("DELAY", 3)).await, &["40007", "DELAY"]);
    assert_mentions(&client.send_in_vain(&Letter::new("timers", "prompt")).await.to_lowercase(), &["type", "normal"]);

    client.subscribe(&stage.simple_group("by-tag", "plain").await.filter("eu || asia")).await;
    let [first] = &client.receive(1).await[..] else { panic!("the filter has let both through") };
    assert_eq!((&first.id, &first.letter, first.attempt), (&posted.id, &full, 1));
    client.settle(first, Some(1)).await.unwrap();
    let second = client.receive(1).await.remove(0);
    assert_eq!((&second.id, &second.letter, second.attempt), (&posted.id, &full, 2));
    if !stage.cluster.is_apache() {
        assert_mentions(&client.settle(first, None).await.unwrap_err(), &["40013"]);
        // Apache's proxy keeps its members to itself.
        until("the group to list its member", async || broker.members("by-tag").await.len() == 1).await;
    }
    client.settle(&second, None).await.unwrap();
    client.unsubscribe().await;
    until("the member to leave", async || broker.members("by-tag").await.is_empty()).await;

    client.send(&Letter::new("plain", "dear").with("price", 99)).await;
    client.subscribe(&stage.simple_group("by-sql", "plain").await.sql("price > 50")).await;
    assert_eq!(bodies(&client.receive(1).await), ["dear"]);

    let in_order =
        SubscriptionGroupConfig { consume_message_orderly: true, ..SubscriptionGroupConfig::new("in-order") };
    client.subscribe(&stage.group(in_order, "steps").await.style(Style::Lite)).await;
    let step = |body| Letter { group: Some("order-1".into()), ..Letter::new("steps", body) };
    client.send(&step("first")).await;
    let first = client.receive(1).await.remove(0);
    client.send(&step("second")).await;
    assert!(client.received().await.unwrap().is_empty(), "the second has not waited for the first");
    client.settle(&first, None).await.unwrap();
    let mut steps = [first.letter, client.receive(1).await.remove(0).letter];
    for step in steps.iter_mut().filter(|_| stage.cluster.is_apache()) {
        step.properties.remove("__SHARDINGKEY");
    }
    assert_eq!(steps, [step("first"), step("second")]);

    client.subscribe(&stage.simple_group("clock", "timers").await).await;
    let due_ms = (now_ms() / 1000 + 6) * 1000;
    let timer = |body, due_ms| Letter { deliver_ms: Some(due_ms), ..Letter::new("timers", body) };
    let recalled = client.send(&timer("recalled", due_ms)).await;
    assert_eq!(client.recall("timers", &recalled).await, recalled.id);
    client.send(&timer("kept", due_ms + 1000)).await;
    let [kept] = &client.receive(1).await[..] else { panic!("the recalled message has come") };
    assert_eq!(kept.letter, timer("kept", due_ms + 1000));
    assert!(kept.arrival_ms >= due_ms);
    assert_mentions(&client.send_in_vain(&timer("never", due_ms + 400 * 86_400_000)).await, &["40012"]);

    client.subscribe(&stage.simple_group("ledger", "deals").await).await;
    // Or Apache's proxy would not ask it about a transaction for 5 minutes.
    client.declare("deals").await;
    let deals = [("rollback", "ROLLBACK"), ("open", "ROLLBACK"), ("commit", "COMMIT"), ("open", "COMMIT")];
    for (end, verdict) in deals {
        let letter = Letter { transaction: Some(end.into()), ..Letter::new("deals", format!("{end} {verdict}")) };
        client.send(&if end == "open" { letter.with("verdict", verdict) } else { letter }).await;
    }
    assert_eq!(bodies(&client.receive(2).await), ["commit COMMIT", "open COMMIT"]);
    assert_eq!(broker.max_offset("deals", 0).await + broker.max_offset("deals", 1).await, 2);
}

async fn a_push_consumer_retries_keeps_order_and_gives_up(sdk: Sdk) {
    let stage =
        Stage::start(&format!("defaultInvisibleTimeMills={LEASE_MS}"), &[("jobs", "NORMAL"), ("steps", "FIFO")]).await;
    let (mut client, broker) = (stage.driver(sdk).await, stage.cluster.broker.admin());
    let group = |name, consume_message_orderly| {
        let mut group = SubscriptionGroupConfig {
            consume_message_orderly,
            retry_max_times: 2,
            ..SubscriptionGroupConfig::new(name)
        };
        group.set_retry_delays_ms(&[1000]);
        group
    };
    let attempts = |all: &[Delivery], body: &str| {
        Vec::from_iter(all.iter().filter(|it| it.letter.body == body).map(|it| it.attempt))
    };
    let dead_letters = async |group: &str| {
        let topic = format!("%DLQ%{group}");
        until("a dead letter", async || stage.cluster.nameserver.admin().route(&topic).await.is_some()).await;
        until("a dead letter", async || broker.max_offset(&topic, 0).await > 0).await;
        broker.read_queue(&topic, 0).await
    };

    client.subscribe(&stage.group(group("workers", false), "jobs").await).await;
    // It takes longer than the invisible time, so only renewals keep it from coming again.
    client.send(&Letter::new("jobs", "slow").with("work_ms", LEASE_MS + 3000)).await;
    client.send(&Letter::new("jobs", "shaky").with("failures", 1)).await;
    client.send(&Letter::new("jobs", "hopeless").with("failures", 99)).await;
    let mut all = client.receive(6).await;
    assert_eq!(dead_letters("workers").await, ["hopeless"]);
    for queue in 0..QUEUES {
        let end = Some(broker.max_offset("jobs", queue).await);
        until("every message to be settled", async || broker.consumer_offset("workers", "jobs", queue).await == end)
            .await;
    }
    // Apache's offset does not wait for a message that is in flight.
    let began_ms = all.iter().find(|it| it.letter.body == "slow").unwrap().arrival_ms;
    until("the slow one to end", async || now_ms() > began_ms + LEASE_MS + 3000).await;
    all.extend(client.received().await.unwrap());
    assert_eq!(["slow", "shaky", "hopeless"].map(|body| attempts(&all, body)), [vec![1], vec![1, 2], vec![1, 2, 3]]);

    client.subscribe(&stage.group(group("in-order", true), "steps").await).await;
    for (number, body) in numbered("step", 0..12).into_iter().enumerate() {
        let failures = [(2, 1), (5, 99)].into_iter().find(|it| it.0 == number).map_or(0, |it| it.1);
        let group = Some(format!("order-{}", number % 2));
        client.send(&Letter { group, ..Letter::new("steps", body).with("failures", failures) }).await;
    }
    let all = client.receive(15).await;
    let order_of = |group: &str| {
        let own = all.iter().filter(|it| it.letter.group.as_deref() == Some(group));
        Vec::from_iter(own.map(|it| it.letter.body["step-".len()..].parse::<u32>().unwrap()))
    };
    assert_eq!((order_of("order-0"), order_of("order-1")), (vec![0, 2, 2, 4, 6, 8, 10], vec![1, 3, 5, 5, 5, 7, 9, 11]));
    assert_eq!(dead_letters("in-order").await, ["step-0005"]);
}
