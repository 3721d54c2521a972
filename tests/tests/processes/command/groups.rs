use gantry_protocol::pop::PopRequest;
use gantry_tests::{Sdk, Style, Subscription, bodies, now_ms, numbered, until};
use serde_json::json;

use super::{FAILED, NOT_FOUND, USAGE, column, row, start};
use crate::pop::{at_once, pop};

#[tokio::test]
async fn lag_shows_by_queue_and_client_and_a_reset_moves_a_running_consumer_but_a_dry_run_does_not() {
    let (cluster, gantry) = start("").await;
    let admin = cluster.broker.admin();
    gantry.ok("topic create orders --queues 2").await;
    gantry.expect("group create billing", 0, "Created").await;
    let sent = numbered("m", 0..5);
    gantry.run_with_input("send orders --lines --queue 1", sent.join("\n")).await;
    admin.commit_offset("billing", "orders", 1, 2).await;
    until("the offset", async || gantry.json("group show billing").await["lag"] == 3).await;
    let queues = gantry.json("group show billing").await["queues"].take();
    assert_eq!(column(&queues, "lag"), [0, 3]);
    assert!(queues[0]["waitingSinceMs"].is_null() && queues[1]["waitingSinceMs"].is_i64(), "{queues}");
    assert_eq!(row(&gantry.ok("group").await, "billing")[..3], ["billing", "0", "3"]);
    assert_eq!(gantry.json("topic show orders").await["lagByGroup"], json!({"billing": 3}));
    gantry.expect("groups biling", NOT_FOUND, "no group biling").await;
    gantry.expect("doctor orders -g billing", super::UNHEALTHY, "none of its consumers").await;

    gantry.expect("group reset billing --to latest --dry-run", 0, "SKIPS 3").await;
    gantry.expect("group reset billing --to latest", FAILED, "nothing was changed").await;
    gantry.expect("group reset billing -t orders --queue 1 --offset 6 --yes", USAGE, "0 to 5").await;
    assert_eq!(admin.consumer_offset("billing", "orders", 1).await, Some(2));
    assert_eq!(gantry.json("group reset billing -t orders --queue 1 --offset 3 --yes").await["skips"], 1);

    let mut java = cluster.driver(Sdk::Java4).await;
    java.hurry().await;
    java.subscribe(&Subscription::new("billing", "orders")).await;
    assert_eq!(bodies(&java.receive(2).await), sent[3..]);
    until("no lag", async || gantry.json("group show billing").await["lag"] == 0).await;
    let (shown, client) = (gantry.json("group show billing").await, admin.members("billing").await.remove(0));
    assert_eq!(column(&shown["queues"], "client")[..2], [&json!(client); 2]);
    assert_eq!(shown["clients"][&client]["lag"], 0);
    gantry.expect("doctor orders -g billing", 0, "billing has 1 consumer").await;
    assert_eq!(gantry.json("group reset billing --to 1h --yes").await["repeats"], 5);
    assert_eq!(bodies(&java.receive(5).await), sent);

    java.unsubscribe().await;
    gantry.ok("group delete billing --yes").await;
    assert_eq!(admin.consumer_offset("billing", "orders", 1).await, None);
}

#[tokio::test]
async fn a_group_that_pops_is_behind_by_what_it_has_not_acknowledged_and_is_as_old_as_the_first_of_that() {
    let (cluster, gantry) = start("defaultMessageRequestMode=POP").await;
    let admin = cluster.broker.admin();
    gantry.ok("topic create orders --queues 1").await;
    gantry.ok("send orders stuck --key stuck").await;
    let between_ms = now_ms();
    gantry.run_with_input("send orders --lines --key rest", "a\nb\nc\nd").await;
    let got = pop(&admin, PopRequest { max_messages: 4, ..at_once() }).await;
    let states = async |key: &str| {
        let found = gantry.json(&format!("message orders {key}")).await;
        Vec::from_iter(column(&found, "groups").into_iter().map(|groups| groups[0]["state"].clone()))
    };
    admin.call_ok(got[1].ack()).await;
    admin.call_ok(got[2].ack()).await;
    assert_eq!(states("rest").await, ["popped", "popped", "popped", "waiting"]);
    admin.call_ok(got[3].ack()).await;
    assert_eq!(states("rest").await, ["consumed", "consumed", "consumed", "waiting"]);
    assert_eq!(states("stuck").await, ["inFlight"]);

    let queue = gantry.json("group show billing").await["queues"][0].take();
    assert_eq!([&queue["offset"], &queue["lag"], &queue["inFlight"]], [0, 2, 1]);
    assert!(queue["waitingSinceMs"].as_i64().unwrap() <= between_ms, "{queue}");
    gantry.expect("group reset billing -t orders --queue 0 --offset 1 --dry-run", 0, "SKIPS 1, repeats 3").await;

    let mut java = cluster.driver(Sdk::Java5).await;
    java.hurry().await;
    java.subscribe(&Subscription::new("billing", "orders").style(Style::Assigned)).await;
    assert_eq!(bodies(&java.receive(1).await), ["d"]);
    until("its ack", async || gantry.json("group show billing").await["lag"] == 1).await;
    let shown = gantry.ok("group show billing").await;
    assert!(shown.lines().last().unwrap().contains(" pops "), "{shown}");
}
