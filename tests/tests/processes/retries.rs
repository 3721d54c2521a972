//! Messages whose consumption fails: retries with back-off, and dead letters.

use gantry_protocol::code::{request, response};
use gantry_protocol::{Command, Perm};
use gantry_tests::{Cluster, Message, Queue, Sdk, Style, Subscription, bodies, eventually, until};

use crate::scenes::with_body;

with_every_client!(
    a_failed_message_is_retried_ever_later_and_then_becomes_a_dead_letter,
    an_orderly_consumer_over_its_limit_leaves_a_dead_letter_and_goes_on,
);

/// The first retry waits at level 3. A message that is put at a level of an hour fails the test.
const LEVELS: &str = "messageDelayLevel=1h 1h 1s 2s 1h 3s";

async fn start() -> Cluster {
    let cluster = Cluster::start(LEVELS).await;
    cluster.create_topic("orders", 1).await;
    // The first heartbeat would create it, but the client would not see that until its next route poll.
    cluster.create_topic("%RETRY%billing", 1).await;
    cluster
}

async fn a_failed_message_is_retried_ever_later_and_then_becomes_a_dead_letter(sdk: Sdk) {
    let cluster = start().await;
    let (admin, mut client) = (cluster.broker.admin(), cluster.driver(sdk).await);
    let sent = [
        Message { keys: "k1 k2".into(), flag: 7, ..Message::tagged("hopeless", "paid") }.failing(99),
        Message::from("recovers").failing(1),
        Message::from("patient").failing(1).retried_at_level(6),
        Message::from("poison").failing(99).retried_at_level(-1),
        Message::from("large ".repeat(2000)).failing(1),
    ];
    let receipts = client.send("orders", sent.clone()).await;
    client.subscribe(&Subscription::new("billing", "orders").max_retries(2)).await;
    let deliveries = client.receive(10).await;

    let waits_ms: [&[i64]; 5] = [&[1000, 2000], &[1000], &[3000], &[], &[1000]];
    for ((message, receipt), waits_ms) in sent.iter().zip(&receipts).zip(waits_ms) {
        let attempts = with_body(&deliveries, &message.body);
        assert!(attempts.iter().map(|attempt| attempt.retries).eq(0..=waits_ms.len() as i32), "{attempts:?}");
        for (pair, wait_ms) in attempts.windows(2).zip(waits_ms) {
            let (first, retry) = (attempts[0], pair[1]);
            assert!(retry.arrival_time - pair[0].arrival_time >= *wait_ms, "too early: {pair:?}");
            assert_eq!((retry.topic.as_str(), &retry.id), ("orders", &receipt.id));
            assert_eq!((retry.flag, retry.born_time), (message.flag, first.born_time));
            assert_eq!(retry.properties["RETRY_TOPIC"], "orders");
            assert_eq!(retry.properties["ORIGIN_MESSAGE_ID"], receipt.offset_id);
            assert!(["TAGS", "KEYS"].iter().all(|name| retry.properties.get(*name) == first.properties.get(*name)));
        }
    }

    assert_eq!(admin.bodies_once_stored("%DLQ%billing", "hopeless").await, ["hopeless", "poison"]);
    assert_eq!((admin.max_offset("orders", 0).await, admin.max_offset("%RETRY%billing", 0).await), (5, 5));
    assert!(client.received().await.is_empty());
    let route = eventually("a route", async || cluster.nameserver.admin().route("%DLQ%billing").await).await;
    assert_eq!((route.queue_datas[0].read_queue_nums, route.queue_datas[0].perm), (1, Perm::READ_WRITE));

    let dead = client.pull("%DLQ%billing", Queue::new(0), 0, "*").await.unwrap().messages;
    for (body, receipt, retries) in [("hopeless", &receipts[0], 3), ("poison", &receipts[3], 1)] {
        let letter = with_body(&dead, body)[0];
        assert_eq!((letter.topic.as_str(), &letter.id, letter.retries), ("%DLQ%billing", &receipt.id, retries));
        assert_eq!(letter.properties["RETRY_TOPIC"], "orders");
        assert_eq!(letter.properties["ORIGIN_MESSAGE_ID"], receipt.offset_id);
    }
}

/// Such a consumer retries by itself. Then Java sends the message anew to the retry topic, and Go sends it back.
async fn an_orderly_consumer_over_its_limit_leaves_a_dead_letter_and_goes_on(sdk: Sdk) {
    let cluster = start().await;
    let (admin, mut client) = (cluster.broker.admin(), cluster.driver(sdk).await);
    client.send("orders", [Message::from("stuck").failing(99), Message::from("next")]).await;
    client.subscribe(&Subscription::new("billing", "orders").style(Style::Orderly).max_retries(1)).await;

    let mut deliveries = Vec::new();
    until("the queue to go on", async || {
        deliveries.extend(client.received().await);
        deliveries.last().is_some_and(|last| last.body == "next")
    })
    .await;
    let expected: &[_] =
        if sdk == Sdk::Go { &["next", "stuck", "stuck", "stuck"] } else { &["next", "stuck", "stuck"] };
    assert_eq!(bodies(&deliveries), expected);
    let dead = admin.wait_for_stored("%DLQ%billing", 1).await;
    assert_eq!((dead.len(), dead[0].body.as_str()), (1, "stuck"));
    assert_eq!(dead[0].properties["RETRY_TOPIC"], "orders");
    assert_eq!(admin.max_offset("%RETRY%billing", 0).await, 0);
}

#[tokio::test]
async fn a_send_back_needs_a_real_message_and_a_known_group_and_creates_the_retry_topic() {
    let cluster = Cluster::start(&format!("{LEVELS} autoCreateSubscriptionGroup=false")).await;
    cluster.create_topic("orders", 1).await;
    let admin = cluster.broker.admin();
    admin.create_group("billing").await;
    let sent = [Message::from("first"), Message::from("second")];
    let offset = cluster.driver(Sdk::Go).await.send("orders", sent).await[1].log_offset();
    let send_back = async |group: &str, offset: u64| {
        let request = Command::request(request::CONSUMER_SEND_MSG_BACK).with_field("group", group);
        admin.call(request.with_field("offset", offset).with_field("delayLevel", 0)).await.code
    };

    assert_eq!(send_back("strangers", offset).await, response::SUBSCRIPTION_GROUP_NOT_EXIST);
    assert_eq!(send_back("billing", offset + 1).await, response::SYSTEM_ERROR);
    assert_eq!(send_back("billing", 1 << 40).await, response::SYSTEM_ERROR);
    assert_eq!(send_back("billing", offset).await, response::SUCCESS);
    let retries = admin.wait_for_stored("%RETRY%billing", 1).await;
    assert_eq!((retries.len(), retries[0].body.as_str(), retries[0].retries), (1, "second", 1));
    eventually("a route", async || cluster.nameserver.admin().route("%RETRY%billing").await).await;
}
