//! SQL-92 filters. No client checks these again, so what it gets is what the broker chose.

use gantry_protocol::code::response;
use gantry_tests::{Admin, Cluster, Message, Mode, Sdk, Stored, Style, Subscription, Verdict, bodies, until};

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

    // The bodies that match, or `None` if the expression is refused.
    let cases = [
        ("v = 5", Some("a")),
        ("v = '5'", Some("a")),
        ("v = 5.0", Some("a")),
        ("v > 5", Some("b")),
        ("v > 5.0", Some("bc")),
        ("v < 0", Some("g")),
        ("v = -3", Some("g")),
        ("v <> 5", Some("bg")),
        ("v <> '5'", Some("bcdefg")),
        ("NOT (v > 5)", Some("ag")),
        ("v BETWEEN 5 AND 10", Some("ab")),
        ("v NOT BETWEEN 5 AND 9", Some("bg")),
        ("v IN ('five', '10')", Some("bd")),
        ("v not in ('five', '10')", Some("acefg")),
        ("v IS NULL", Some("z")),
        ("v IS NOT NULL", Some("abcdefg")),
        ("v = TRUE", Some("e")),
        ("v = 'it''s'", Some("f")),
        ("v CONTAINS 'iv'", Some("d")),
        ("v STARTSWITH '5'", Some("ac")),
        ("v NOT ENDSWITH 'e'", Some("abcfg")),
        ("TAGS = 'paid' OR v = 'five' AND v = 'true'", Some("z")),
        ("missing > 1 OR v = 'five'", Some("d")),
        ("v > 1 OR v = 'five'", Some("ab")),
        ("V = '5'", Some("")),
        ("TRUE", Some("abcdefgz")),
        ("v > 'five'", None),
        ("v IN (5, 10)", None),
        ("v BETWEEN 10 AND 5", None),
        ("v LIKE 'f%'", None),
        ("v + 1 = 6", None),
        ("(v = 5", None),
    ];
    let mut surprises = Vec::new();
    for (expression, expected) in cases {
        let pull = Admin::filtered_pull_request("orders", 0, 0, expression).with_field("expressionType", "SQL92");
        let answer = admin.call(pull).await;
        let found: Option<String> = match answer.code {
            response::SUCCESS | response::PULL_RETRY_IMMEDIATELY => {
                Some(Stored::all_in(&answer).into_iter().map(|message| message.body).collect())
            }
            response::SUBSCRIPTION_PARSE_FAILED => None,
            _ => panic!("{expression}: {answer:?}"),
        };
        if found.as_deref() != expected {
            surprises.push(format!("{expression} gave {found:?}, not {expected:?}"));
        }
    }
    assert!(surprises.is_empty(), "{surprises:#?}");
}
