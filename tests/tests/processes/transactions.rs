//! Half messages, their commit or rollback, and the broker's checks.

use gantry_protocol::code::response;
use gantry_tests::{Admin, Cluster, Message, Sdk, Subscription, TRANSACTORS, Verdict, eventually, until};

use crate::scenes::{PROMPT_ENDS, SHORT_RETENTION, checks_of, expire_around, listen, transactor, with_body};

with_every_client!(a_transaction_is_delivered_only_once_it_commits_by_itself_or_on_a_check);

pub const GIVEN_UP: &str = "TRANS_CHECK_MAX_TIME_TOPIC";
pub const ENDLESS_CHECKS: &str = "transactionTimeOut=1000 transactionCheckInterval=300 transactionCheckMax=1000";

async fn start(settings: &str) -> Cluster {
    let cluster = Cluster::start(&format!("{PROMPT_ENDS} {settings}")).await;
    cluster.create_topic("orders", 1).await;
    cluster
}

async fn a_transaction_is_delivered_only_once_it_commits_by_itself_or_on_a_check(sdk: Sdk) {
    let cluster = start(&format!("{ENDLESS_CHECKS} messageDelayLevel=1s")).await;
    cluster.create_topic("%RETRY%billing", 1).await;
    let (admin, mut client) = (cluster.broker.admin(), transactor(&cluster, sdk).await);
    listen(&admin, &mut client, &Subscription::new("billing", "orders")).await;

    client.decide("committed", Verdict::Commit).await;
    client.decide("rolled back", Verdict::Rollback).await;
    let sent = [
        Message::from("rolled back"),
        Message { keys: "k1".into(), flag: 7, ..Message::tagged("committed", "paid") }.failing(1),
        Message::with("committed late", "note", "kept"),
        Message::from("rolled back late"),
        Message::with("immune", "CHECK_IMMUNITY_TIME_IN_SECONDS", 4),
    ];
    let receipts = client.transact("orders", sent).await;
    // Its retry must not be taken for a new half message.
    for (delivery, retries) in client.receive(2).await.iter().zip(0..) {
        assert_eq!((delivery.body.as_str(), delivery.retries, delivery.flag), ("committed", retries, 7));
        assert_eq!((delivery.topic.as_str(), &delivery.id), ("orders", &receipts[1].id));
        assert_eq!([&delivery.properties["TAGS"], &delivery.properties["KEYS"]], ["paid", "k1"]);
    }

    let checks = checks_of(&mut client, &["committed late", "rolled back late", "immune"]).await;
    for (body, receipt, wait_ms) in [("committed late", &receipts[2], 1000), ("immune", &receipts[4], 4000)] {
        let check = with_body(&checks, body)[0];
        assert!(check.arrival_time >= check.born_time + wait_ms, "too early: {check:?}");
        assert_eq!((check.topic.as_str(), &check.properties["UNIQ_KEY"]), ("orders", &receipt.id));
        assert_eq!(check.properties["PGROUP"], TRANSACTORS);
    }
    assert_eq!(with_body(&checks, "committed late")[0].properties["note"], "kept");
    assert_eq!(admin.read_queue("orders", 0).await, ["ready", "committed"]);

    client.decide("rolled back late", Verdict::Rollback).await;
    client.decide("committed late", Verdict::Commit).await;
    let late = client.receive(1).await.remove(0);
    assert_eq!((late.body.as_str(), &late.id), ("committed late", &receipts[2].id));
    assert_eq!(late.properties["note"], "kept");

    // The one that stays open marks the rounds. A few later, it is the only one left.
    let mut quiet_rounds = 0;
    until("the checks of ended transactions to stop", async || {
        let checks = checks_of(&mut client, &["immune"]).await;
        quiet_rounds = if checks.iter().all(|check| check.body == "immune") { quiet_rounds + 1 } else { 0 };
        quiet_rounds == 3
    })
    .await;
    assert_eq!(admin.read_queue("orders", 0).await, ["ready", "committed", "committed late"]);
}

#[tokio::test]
async fn a_transaction_that_stays_open_is_given_up_after_the_last_check() {
    let cluster = start("transactionTimeOut=2000 transactionCheckInterval=500 transactionCheckMax=3").await;
    let (admin, mut client) = (cluster.broker.admin(), transactor(&cluster, Sdk::Go).await);
    let half = client.transact("orders", ["undecided"]).await.remove(0);

    let given_up = admin.wait_for_stored(GIVEN_UP, 1).await;
    assert_eq!((given_up.len(), given_up[0].body.as_str()), (1, "undecided"));
    assert_eq!([&given_up[0].properties["REAL_TOPIC"], &given_up[0].properties["UNIQ_KEY"]], ["orders", &half.id]);
    let mut checks = Vec::new();
    until("three checks", async || {
        checks.extend(client.checks().await);
        checks.len() >= 3
    })
    .await;
    let counts: Vec<_> = checks.iter().map(|check| check.properties["TRANSACTION_CHECK_TIMES"].as_str()).collect();
    assert_eq!(counts, ["1", "2", "3"]);
    assert!(given_up[0].store_time >= checks[0].born_time + 2000 + 2 * 500, "too early: {given_up:?} {checks:?}");
    assert_eq!(admin.max_offset("orders", 0).await, 0);
    eventually("a route", async || cluster.nameserver.admin().route(GIVEN_UP).await).await;
}

#[tokio::test]
async fn only_the_first_end_of_a_transaction_counts_and_only_if_it_names_the_half_message() {
    let cluster = start("transactionTimeOut=600000").await;
    let (admin, mut client) = (cluster.broker.admin(), cluster.driver(Sdk::Go).await);
    let plain = client.send("orders", ["plain"]).await.remove(0);
    let halves = client.transact("orders", ["committed", "rolled back", "last"]).await;

    // Each would harm one of the two if it counted.
    for (half, verdict) in [(&halves[0], Verdict::Rollback), (&halves[1], Verdict::Commit)] {
        let mistakes = [
            ("producerGroup", "strangers".to_owned()),
            ("tranStateTableOffset", (half.offset + 1).to_string()),
            ("commitLogOffset", (half.log_offset() + 1).to_string()),
            ("commitLogOffset", (1_u64 << 40).to_string()),
            ("commitLogOffset", plain.log_offset().to_string()),
        ];
        for (field, value) in mistakes {
            let answer = admin.call(Admin::end_request(half, verdict).with_field(field, &value)).await;
            assert_eq!(answer.code, response::SYSTEM_ERROR, "{field}={value}: {answer:?}");
        }
    }
    admin.call_ok(Admin::end_request(&halves[0], Verdict::Commit)).await;
    admin.call_ok(Admin::end_request(&halves[1], Verdict::Rollback)).await;

    // Apache delivers once for every commit, even after a rollback.
    if !cluster.is_apache() {
        for half in [&halves[0], &halves[0], &halves[1]] {
            admin.call(Admin::end_request(half, Verdict::Commit)).await;
        }
        let commit = || admin.call(Admin::end_request(&halves[2], Verdict::Commit));
        tokio::join!(commit(), commit(), commit());
    } else {
        admin.call_ok(Admin::end_request(&halves[2], Verdict::Commit)).await;
    }
    assert_eq!(admin.bodies_once_stored("orders", "last").await, ["committed", "last", "plain"]);
}

#[tokio::test]
async fn an_open_transaction_outlasts_retention_and_a_crash_and_an_ended_one_stays_ended() {
    let mut cluster = start(&format!("{ENDLESS_CHECKS} {SHORT_RETENTION}")).await;
    let (admin, mut client) = (cluster.broker.admin(), cluster.driver(Sdk::Go).await);
    let mut halves = Vec::new();
    let sent = ["checked", "ended late", "rolled back", "committed before"];
    let write = async {
        halves = client.transact("orders", sent).await;
        admin.call_ok(Admin::end_request(&halves[2], Verdict::Rollback)).await;
        admin.call_ok(Admin::end_request(&halves[3], Verdict::Commit)).await;
    };
    expire_around(&cluster, write).await;
    drop(client);
    cluster.broker.kill().await;
    cluster.broker.start().await;

    for half in &halves[1..] {
        admin.call(Admin::end_request(half, Verdict::Commit)).await;
    }
    let mut heir = cluster.driver(Sdk::Go).await;
    for body in sent {
        heir.decide(body, Verdict::Commit).await;
    }
    // The broker learns of this producer from a transaction of its own.
    heir.transact("orders", ["still open"]).await;
    checks_of(&mut heir, &["checked", "still open"]).await;
    admin.bodies_once_stored("orders", "checked").await;
    admin.bodies_once_stored("orders", "ended late").await;
    heir.checks().await;
    checks_of(&mut heir, &["still open"]).await;
    assert_eq!(admin.max_offset("orders", 0).await, 3);
}
