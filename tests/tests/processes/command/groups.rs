use gantry_tests::{Sdk, Subscription, bodies, numbered, until};
use serde_json::json;

use super::{FAILED, NOT_FOUND, USAGE, column, row, start};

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
    gantry.expect("group show biling", NOT_FOUND, "no group biling").await;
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
