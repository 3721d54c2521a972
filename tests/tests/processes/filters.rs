//! SQL-92 filters. No client checks these again, so what it gets is what the broker chose.

use gantry_protocol::Command;
use gantry_protocol::code::{request, response};
use gantry_tests::{Admin, Cluster, Message, Mode, Sdk, Stored, Style, Subscription, Verdict, bodies, until};
use serde_json::json;

with_every_client!(sql_selects_messages_as_they_are_pulled, sql_selects_the_same_messages_with_bitmaps);

pub const BITMAPS: &str = "enablePropertyFilter=true enableCalcFilterBitMap=true enableConsumeQueueExt=true";

async fn sql_selects_messages_as_they_are_pulled(sdk: Sdk) {
    sql_selects_messages(sdk, "enablePropertyFilter=true").await;
}

async fn sql_selects_the_same_messages_with_bitmaps(sdk: Sdk) {
    sql_selects_messages(sdk, BITMAPS).await;
}

/// One message for the large orders, one for the Asian ones, and one that lacks the properties.
pub fn orders(when: &str) -> [Message; 3] {
    let order = |kind: &str, amount: u32, region| {
        Message::with(&format!("{kind} {when}"), "amount", amount).with_property("region", region)
    };
    [Message::from(format!("bare {when}")), order("asian", 7, "asia"), order("large", 500, "eu")]
}

pub const LARGE: &str = "amount > 100 AND region IN ('eu', 'us')";
const ASIAN: &str = "region = 'asia'";

async fn sql_selects_messages(sdk: Sdk, settings: &str) {
    let cluster = Cluster::start(&format!("{settings} messageDelayLevel=1s")).await;
    cluster.create_topic("orders", 1).await;
    let admin = cluster.broker.admin();
    let (mut client, mut other) = tokio::join!(cluster.driver(sdk), cluster.driver(Sdk::Go));
    let times = ["after", "batched", "before", "committed", "delayed", "timed"];
    let all = |kind: &str| times.map(|when| format!("{kind} {when}"));

    other.send("orders", orders("before")).await;
    client.subscribe(&Subscription::new("billing", "orders").sql(LARGE)).await;
    other.subscribe(&Subscription::new("customs", "orders").sql(ASIAN)).await;
    let (mut large, mut asian) = tokio::join!(client.receive(1), other.receive(1));

    // More unwanted messages than one pull looks through.
    for _ in 0..4 {
        other.send_as(Mode::Batch, "orders", None, vec![Message::with("small", "amount", 1); 500]).await;
    }
    other.send("orders", orders("after")).await;
    other.send_as(Mode::Batch, "orders", None, orders("batched")).await;
    other.send("orders", orders("delayed").map(|order| order.with_property("DELAY", "1"))).await;
    other.send("orders", orders("timed").map(|order| order.with_property("TIMER_DELAY_MS", "1000"))).await;
    for order in orders("committed") {
        other.decide(&order.body, Verdict::Commit).await;
        other.transact("orders", [order]).await;
    }
    until("all to be stored", async || admin.max_offset("orders", 0).await == 2000 + 18).await;
    large.extend(client.receive(5).await);
    asian.extend(other.receive(5).await);
    assert_eq!(bodies(&large), all("large"));
    assert_eq!(bodies(&asian), all("asian"));

    // The group reads again, with a new expression, what was stored under its old one.
    client.unsubscribe().await;
    if sdk == Sdk::Go {
        client = cluster.driver(sdk).await;
    }
    until("the member to leave", async || admin.members("billing").await.is_empty()).await;
    admin.commit_offset("billing", "orders", 0, 0).await;
    client.subscribe(&Subscription::new("billing", "orders").sql("amount IS NULL")).await;
    assert_eq!(bodies(&client.receive(6).await), all("bare"));

    // Go's pull consumer calls every filter a tag, and Go does not have its filter checked.
    if sdk != Sdk::Go {
        client.unsubscribe().await;
        client.subscribe(&Subscription::new("audit", "orders").style(Style::Lite).sql(LARGE)).await;
        assert_eq!(bodies(&client.receive(6).await), all("large"));
        client.unsubscribe().await;
        let error = client.try_subscribe(&Subscription::new("typists", "orders").sql("amount >")).await.unwrap_err();
        assert!(error.contains("CODE: 23"), "{error}");
    }
}

#[tokio::test]
async fn a_consumer_with_sql_fails_to_start_unless_the_broker_allows_it() {
    let cluster = Cluster::start("enablePropertyFilter=false").await;
    cluster.create_topic("orders", 1).await;
    let by_sql = Subscription::new("billing", "orders").sql(LARGE);
    let error = cluster.driver(Sdk::Java5).await.try_subscribe(&by_sql).await.unwrap_err();
    assert!(error.contains("CODE: 1 ") && error.contains("SQL92"), "{error}");
}

#[tokio::test]
async fn expressions_mean_what_they_mean_to_apache() {
    let cluster = Cluster::start("enablePropertyFilter=true").await;
    cluster.create_topic("orders", 1).await;
    let admin = cluster.broker.admin();
    let values = [("a", "5"), ("b", "10"), ("c", "5.5"), ("d", "five"), ("e", "true"), ("f", "it's"), ("g", "-3")];
    let messages = values.map(|(body, value)| Message::with(body, "v", value));
    cluster.driver(Sdk::Go).await.send("orders", messages.into_iter().chain([Message::tagged("z", "paid")])).await;
    admin.wait_for_stored("orders", 8).await;

    let cases = [
        ("v = 5", "a"),
        ("v = '5'", "a"),
        ("v = 5.0", "a"),
        ("v > 5", "b"),
        ("v > 5.0", "bc"),
        ("v < 0", "g"),
        ("v = -3", "g"),
        ("v <> 5", "bg"),
        ("v <> '5'", "bcdefg"),
        ("NOT (v > 5)", "ag"),
        ("v BETWEEN 5 AND 10", "ab"),
        ("v NOT BETWEEN 5 AND 9", "bg"),
        ("v IN ('five', '10')", "bd"),
        ("v not in ('five', '10')", "acefg"),
        ("v IS NULL", "z"),
        ("v IS NOT NULL", "abcdefg"),
        ("v = TRUE", "e"),
        ("v = 'it''s'", "f"),
        ("v CONTAINS 'iv'", "d"),
        ("v STARTSWITH '5'", "ac"),
        ("v NOT ENDSWITH 'e'", "abcfg"),
        ("TAGS = 'paid' OR v = 'five' AND v = 'true'", "z"),
        ("missing > 1 OR v = 'five'", "d"),
        ("v > 1 OR v = 'five'", "ab"),
        ("V = '5'", ""),
        ("TRUE", "abcdefgz"),
        ("v LIKE 'f%'", ""),
    ];
    let pull =
        |sql| admin.call(Admin::filtered_pull_request("orders", 0, 0, sql).with_field("expressionType", "SQL92"));
    for (expression, expected) in cases {
        let answer = pull(expression).await;
        let code = if expected.is_empty() { response::PULL_RETRY_IMMEDIATELY } else { response::SUCCESS };
        let found: String = Stored::all_in(&answer).into_iter().map(|message| message.body).collect();
        assert_eq!((answer.code, found.as_str()), (code, expected), "{expression}");
    }

    for expression in ["v > 'five'", "v IN (5, 10)", "v BETWEEN 10 AND 5", "(v = 5"] {
        let subscription = json!({"topic": "orders", "subString": expression, "expressionType": "SQL92"});
        let body = json!({"clientId": "typist", "group": "typists", "subscriptionData": subscription});
        let answer = admin.call(Command::request(request::CHECK_CLIENT_CONFIG).with_body(body.to_string())).await;
        assert_eq!(answer.code, response::SUBSCRIPTION_PARSE_FAILED, "{expression}");
        // Apache serves such a pull unfiltered.
        let code = if cluster.is_apache() { response::SUCCESS } else { response::SUBSCRIPTION_PARSE_FAILED };
        assert_eq!(pull(expression).await.code, code, "{expression}");
    }
}
