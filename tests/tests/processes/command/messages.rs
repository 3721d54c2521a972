use std::io::{BufRead, BufReader};
use std::process::Stdio;

use gantry_tests::{Message, Process, Sdk, Subscription, Verdict, numbered, until};
use serde_json::{Value, json};

use super::{NOT_FOUND, USAGE, column, second_set, start};

fn bodies_in(lines: &str) -> Vec<String> {
    let body = |line| serde_json::from_str::<Value>(line).unwrap()["body"].as_str().unwrap().to_owned();
    lines.lines().map(body).collect()
}

#[tokio::test]
async fn it_reads_what_java_sends_java_reads_what_it_sends_and_it_tells_each_messages_fate() {
    let (cluster, gantry) = start("").await;
    gantry.ok("topic create orders --queues 1").await;
    let mut java = cluster.driver(Sdk::Java5).await;
    let long = "compressed ".repeat(1000);
    let receipt = java.send("orders", [Message::keyed(&long, "k1 k2")]).await.remove(0);
    for name in ["k2", &receipt.id, &receipt.offset_id] {
        assert_eq!(column(&gantry.json(&format!("message orders {name}")).await, "body"), [&json!(long)]);
    }
    gantry.expect("message orders k3", NOT_FOUND, "no message").await;
    let id = gantry.json("send orders 订单 --tag paid --key mine --property region=eu").await["id"].take();
    gantry.ok("send orders skipped --tag other --key skipped").await;
    gantry.ok("send orders later --key later --delay 1h").await;
    java.transact("orders", [Message::keyed("open", "open")]).await;
    gantry.expect("message orders later", 0, "it is delayed until").await;
    gantry.expect("message orders open", 0, "its transaction is open").await;
    java.decide("open", Verdict::Rollback).await;

    let failing = |key: &str| Message { tag: "paid".to_owned(), ..Message::keyed(key, key) }.failing(9);
    java.send("orders", [failing("dead").retried_at_level(-1), failing("retried").retried_at_level(18)]).await;
    java.subscribe(&Subscription::new("billing", "orders").filter("paid")).await;
    let received = java.receive(3).await;
    let mine = received.iter().find(|message| message.body == "订单").unwrap();
    assert_eq!((&json!(mine.id), &*mine.properties["KEYS"], &*mine.properties["region"]), (&id, "mine", "eu"));
    cluster.broker.admin().commit_offset("audit", "orders", 0, 0).await;
    for (key, fate) in
        [("mine", "consumed"), ("skipped", "filteredOut"), ("dead", "deadLetter"), ("retried", "retrying")]
    {
        until(&format!("{key} to be {fate}"), async || {
            column(&gantry.json(&format!("message orders {key}")).await[0]["groups"], "state") == ["waiting", fate]
        })
        .await;
    }
}

#[tokio::test]
async fn no_control_character_is_printed_raw_and_a_body_comes_back_exactly() {
    let (cluster, gantry) = start("").await;
    gantry.ok("topic create t --queues 1").await;
    let nasty = "a\u{1b}[2J\u{7}\r\u{9b}\u{7f}\u{202e}\nGROUP";
    let sent = gantry.clone().with("--tag", nasty).with("--property", format!("{nasty}={nasty}"));
    assert_eq!(sent.run_with_input("send t --key k", nasty).await.code, 0);
    assert_eq!(gantry.run_with_input("send t --key binary", b"\xff\x1b\0").await.code, 0);
    for command in
        ["tail t", "tail t -o json", "message t k", "message t k -o json", "message t binary", "doctor \u{1b}"]
    {
        let outcome = gantry.run(command).await;
        let shown = outcome.out.clone() + &outcome.errors;
        let is_harmless = |it: char| it == '\n' || !(it.is_control() || it == '\u{202e}');
        assert!(!outcome.out.is_empty() && shown.chars().all(is_harmless), "{command}: {shown:?}");
    }
    assert_eq!(gantry.ok("tail t").await.lines().count(), 2);
    assert_eq!(gantry.json("message t k").await[0]["tag"], nasty);
    assert_eq!(gantry.ok("message t k --body").await, nasty);
    assert_eq!(gantry.json("message t binary").await[0]["bodyBase64"], "/xsA");
    gantry.expect("send t", USAGE, "the body is empty").await;
    gantry.expect("send typo m", NOT_FOUND, "no route").await;
    assert!(!cluster.broker.admin().topics().await.topic_config_table.contains_key("typo"));
}

#[tokio::test]
async fn tail_merges_sets_filters_and_follows_through_a_restart_and_leaves_no_trace() {
    let (mut cluster, gantry) = start("enablePropertyFilter=true").await;
    let _other = second_set(&cluster).await;
    gantry.ok("topic create t --queues 2").await;
    let all = numbered("m", 0..50);
    gantry.ok("send t rare --tag rare --property n=7 --set broker-a --queue 0").await;
    let first = gantry
        .run_with_input("send t --lines --set broker-a --queue 0", format!("\u{feff}{}", all[..45].join("\r\n\r\n")));
    assert_eq!(first.await.out.lines().count(), 45);
    gantry.run_with_input("send t --lines --set broker-b", all[45..].join("\n")).await;
    let tail = async |options: &str| bodies_in(&gantry.ok(&format!("tail t -o json {options}")).await);
    assert_eq!(tail("").await, all[40..]);
    assert_eq!(tail("--since 1h").await[1..], all);
    assert_eq!(tail("--since earliest --count 1").await, ["rare"]);
    assert_eq!(tail("--tag rare").await, ["rare"]);
    assert_eq!(tail("--sql n>5 --set broker-a").await, ["rare"]);
    gantry.expect("tail t --sql n> --set broker-a", USAGE, "code 23").await;

    let (log, mut follow) =
        (tempfile::NamedTempFile::new().unwrap(), gantry.command("tail t -f --last 1 --count 3 -o json"));
    let mut follow = Process::spawn_with_own_stdout(follow.stdin(Stdio::piped()).stdout(Stdio::piped()), log.path());
    let mut lines = BufReader::new(follow.take_pipes().1).lines();
    let mut next = || bodies_in(&lines.next().unwrap().unwrap()).remove(0);
    assert_eq!(next(), all[49]);
    gantry.ok("send t before --set broker-a").await;
    assert_eq!(next(), "before");
    cluster.broker.kill().await;
    cluster.broker.start().await;
    gantry.ok("send t after --set broker-a").await;
    assert_eq!(next(), "after");
    assert!(follow.exit().await.success());
    assert_eq!(gantry.json("group list").await, json!([]));
}
