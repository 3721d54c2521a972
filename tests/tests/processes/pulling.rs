//! Pulls, lite pulls, long polling, tag filters and offsets within a queue.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use gantry_protocol::code::response;
use gantry_protocol::record::Record;
use gantry_tests::{Admin, Cluster, Message, Mode, Queue, Sdk, Style, Subscription, bodies, numbered};
use tokio::time::sleep;

with_every_client!(
    a_pull_pages_through_a_queue_waits_at_its_end_and_is_corrected_beyond_it,
    a_lite_pull_consumer_gets_the_backlog_and_then_new_messages,
    a_tag_filter_delivers_only_its_tags,
);

async fn a_pull_pages_through_a_queue_waits_at_its_end_and_is_corrected_beyond_it(sdk: Sdk) {
    let cluster = Cluster::start("").await;
    cluster.create_topic("orders", 1).await;
    let mut client = cluster.driver(sdk).await;
    client.send("orders", numbered("m", 0..40)).await;

    for (offset, next) in [(0, 32), (32, 40), (39, 40)] {
        let page = client.pull("orders", Queue::new(0), offset, "*").await.unwrap();
        assert_eq!((page.status.as_str(), page.next, page.min, page.max), ("FOUND", next, 0, 40));
        assert_eq!(bodies(&page.messages), numbered("m", offset as usize..next as usize));
    }

    // Later than a short poll would last. A pull that is not held answers NO_NEW_MSG, as does one that is not woken.
    let late_send = async {
        sleep(Duration::from_secs(2)).await;
        cluster.broker.admin().call_ok(Admin::send_request("orders", 0, "late")).await;
    };
    let (held, ()) = tokio::join!(client.pull("orders", Queue::new(0), 40, "*"), late_send);
    assert_eq!(bodies(&held.unwrap().messages), ["late"]);

    let beyond = client.pull("orders", Queue::new(0), 1000, "*").await.unwrap();
    assert_eq!((beyond.status.as_str(), beyond.next), ("OFFSET_ILLEGAL", 41));
    let error = client.pull("orders", Queue::new(5), 0, "*").await.unwrap_err();
    assert!(error.contains("queue"), "{error}");
}

async fn a_lite_pull_consumer_gets_the_backlog_and_then_new_messages(sdk: Sdk) {
    let cluster = Cluster::start("").await;
    cluster.create_topic("orders", 4).await;
    let mut client = cluster.driver(sdk).await;
    client.send("orders", numbered("m", 0..100)).await;
    client.subscribe(&Subscription::new("billing", "orders").style(Style::Lite)).await;
    assert_eq!(bodies(&client.receive(100).await), numbered("m", 0..100));
    client.send("orders", numbered("m", 100..120)).await;
    assert_eq!(bodies(&client.receive(20).await), numbered("m", 100..120));
}

async fn a_tag_filter_delivers_only_its_tags(sdk: Sdk) {
    let cluster = Cluster::start("").await;
    cluster.create_topic("orders", 1).await;
    let mut client = cluster.driver(sdk).await;
    // More unwanted messages than one pull looks through, and a tag ("BB") with the same hash as a wanted one.
    for _ in 0..4 {
        client.send_as(Mode::Batch, "orders", None, vec![Message::tagged("unwanted", "other"); 500]).await;
    }
    let mixed = [("a", "Aa"), ("collides", "BB"), ("untagged", ""), ("b", "paid")];
    client.send("orders", mixed.map(|(body, tag)| Message::tagged(body, tag))).await;

    client.subscribe(&Subscription::new("billing", "orders").filter("Aa || paid")).await;
    assert_eq!(bodies(&client.receive(2).await), ["a", "b"]);
    client.send("orders", [Message::tagged("unwanted", "other"), Message::tagged("c", "paid")]).await;
    assert_eq!(bodies(&client.receive(1).await), ["c"]);
}

/// Clients filter again by themselves, so only a raw pull shows that the broker does its part.
#[tokio::test]
async fn the_broker_itself_leaves_out_other_tags() {
    let cluster = Cluster::start("").await;
    cluster.create_topic("orders", 1).await;
    let mut client = cluster.driver(Sdk::Go).await;
    client.send("orders", ["new", "付款", "sent"].map(|tag| Message::tagged(tag, tag))).await;

    let pull = async |filter| cluster.broker.admin().call(Admin::filtered_pull_request("orders", 0, 0, filter)).await;
    let found = pull("付款").await;
    let records = Record::read_all(&found.body).unwrap();
    assert_eq!(records.iter().map(|record| record.body).collect::<Vec<_>>(), ["付款".as_bytes()]);
    let none = pull("refunded").await;
    assert_eq!((none.code, none.fields.get("nextBeginOffset")), (response::PULL_RETRY_IMMEDIATELY, Some("3")));
}

#[tokio::test]
async fn without_long_polling_an_empty_pull_is_not_held() {
    let cluster = Cluster::start("longPollingEnable=false shortPollingTimeMills=100").await;
    cluster.create_topic("orders", 1).await;
    let mut client = cluster.driver(Sdk::Go).await;
    client.send("orders", ["first"]).await;
    // A long poll would be held for 20 s.
    let pull = tokio::time::timeout(Duration::from_secs(15), client.pull("orders", Queue::new(0), 1, "*"));
    let empty = pull.await.expect("the pull was held").unwrap();
    assert_eq!((empty.status.as_str(), empty.next), ("NO_NEW_MSG", 1));
}

#[tokio::test]
async fn java_finds_the_ends_of_a_queue_and_an_offset_by_time() {
    let now = || SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis() as i64;
    let cluster = Cluster::start("").await;
    for sdk in [Sdk::Java4, Sdk::Java5] {
        let topic = sdk.name();
        cluster.create_topic(topic, 2).await;
        let mut client = cluster.driver(sdk).await;
        let began = now();
        client.send_as(Mode::Sync, topic, Some(Queue::new(0)), numbered("early", 0..5)).await;
        sleep(Duration::from_millis(20)).await;
        let between = now();
        client.send_as(Mode::Sync, topic, Some(Queue::new(0)), numbered("late", 0..3)).await;
        let stored = client.pull(topic, Queue::new(0), 7, "*").await.unwrap().messages.remove(0).store_time;
        let first = client.pull(topic, Queue::new(0), 0, "*").await.unwrap().messages.remove(0).store_time;
        assert!(began <= first && first < between && between <= stored && stored <= now());

        for (time, offset) in [(0, 0), (first, 0), (between, 5), (stored + 1, 8)] {
            let found = client.offsets(topic, Queue::new(0), time).await;
            assert_eq!((found.min, found.max, found.at_time, found.earliest_time), (0, 8, offset, first), "at {time}");
        }
        let empty = client.offsets(topic, Queue::new(1), between).await;
        assert_eq!((empty.min, empty.max, empty.at_time, empty.earliest_time), (0, 0, 0, -1));
    }
}
