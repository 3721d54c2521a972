//! Looking messages up by key, by the client's id and by the broker's. Go has no call for these.

use std::time::Duration;

use gantry_protocol::Command;
use gantry_protocol::code::{request, response};
use gantry_tests::{Cluster, Message, Mode, Sdk, Verdict, bodies, now_ms, numbered, until};

#[tokio::test]
async fn messages_are_found_by_key_and_by_either_id_before_and_after_a_restart() {
    let mut cluster = Cluster::start("messageDelayLevel=1s").await;
    for topic in ["orders", "other"] {
        cluster.create_topic(topic, 2).await;
    }
    let (mut java4, mut java5) = tokio::join!(cluster.driver(Sdk::Java4), cluster.driver(Sdk::Java5));
    let mut go = cluster.driver(Sdk::Go).await;
    let (large, series) = ("large ".repeat(2000), numbered("m", 0..10));

    let mut singles = java4.send("orders", [Message::keyed("early", "customer-1 订单-1")]).await;
    singles.extend(java5.send("orders", [Message::from("keyless"), Message::keyed(&large, "large")]).await);
    go.send("other", [Message::keyed("elsewhere", "customer-1")]).await;
    let between = now_ms();
    // Apache's index keeps times in whole seconds.
    tokio::time::sleep(Duration::from_millis(1100)).await;
    singles.extend(go.send("orders", [Message::keyed("late", "order-2 customer-1")]).await);
    let members = [Message::keyed("member 1", "batch first"), Message::keyed("member 2", "batch second")];
    let batch = java5.send_as(Mode::Batch, "orders", None, members).await.remove(0);
    go.send("orders", series.iter().map(|body| Message::keyed(body, "series"))).await;
    go.decide("committed", Verdict::Commit).await;
    go.decide("rolled back", Verdict::Rollback).await;
    go.transact("orders", ["rolled back", "committed"].map(|body| Message::keyed(body, "held"))).await;
    go.send("orders", [Message::keyed("delayed", "held").with_property("DELAY", "1")]).await;
    until("the last to be indexed", async || java5.find_by_key("orders", "held").await.len() >= 2).await;

    let mut ids: Vec<_> = singles.iter().map(|receipt| (receipt.id.as_str(), receipt.offset_id.as_str())).collect();
    ids.extend(batch.id.split(',').zip(batch.offset_id.split(',')));
    let identified = ["early", "keyless", &large, "late", "member 1", "member 2"];
    assert_eq!(ids.len(), identified.len());
    let by_key: [(_, &[&str]); 8] = [
        ("customer-1", &["early", "late"]),
        ("订单-1", &["early"]),
        ("order-2", &["late"]),
        ("large", &[&large]),
        ("batch", &["member 1", "member 2"]),
        ("second", &["member 2"]),
        ("held", &["committed", "delayed"]),
        ("customer", &[]),
    ];
    for is_restarted in [false, true] {
        if is_restarted {
            cluster.broker.restart().await;
        }
        for client in [&mut java4, &mut java5] {
            let case = format!("{:?}, restarted: {is_restarted}", client.sdk());
            for (key, expected) in by_key {
                assert_eq!(bodies(&client.find_by_key("orders", key).await), expected, "{key}, {case}");
            }
            for (times, expected) in [(0..=between, "early"), (between + 1..=i64::MAX, "late")] {
                assert_eq!(bodies(&client.find_by_key_within("orders", "customer-1", times, 32).await), [expected]);
            }
            let newest = client.find_by_key_within("orders", "series", 0..=i64::MAX, 3).await;
            assert_eq!(bodies(&newest), series[7..], "{case}");
            for ((id, offset_id), body) in ids.iter().zip(identified) {
                for found in
                    [client.find_by_id("orders", id).await, client.find_by_offset_id("orders", offset_id).await]
                {
                    let found = found.unwrap_or_else(|| panic!("{body:.20} was not found, {case}"));
                    assert_eq!(
                        [&found.topic, &found.body, &found.id, &found.offset_id],
                        ["orders", body, id, offset_id]
                    );
                }
            }
            assert!(client.find_by_id("other", ids[0].0).await.is_none(), "{case}");
        }
    }

    for offset in [singles[1].log_offset() + 1, 1 << 40] {
        let view = Command::request(request::VIEW_MESSAGE_BY_ID).with_field("topic", "orders");
        let answer = cluster.broker.admin().call(view.with_field("offset", offset)).await;
        assert_eq!(answer.code, response::SYSTEM_ERROR, "{answer:?}");
    }
}
