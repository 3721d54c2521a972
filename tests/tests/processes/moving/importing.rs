//! `gantry import` of stores that Apache's brokers wrote, and official clients on the result.

use std::path::Path;

use gantry_protocol::pop::PopRequest;
use gantry_tests::fake_api::FakeApi;
use gantry_tests::{
    Admin, Driver, Gantry, Maker, Sdk, Server, Stored, Subscription, Verdict, bodies, now_ms, numbered, until,
};
use serde_json::{Value, json};

use super::recording::{RETRIED_JOBS, Recording, Served, UNCONSUMED, held_by};
use super::{Release, listing};
use crate::replication_elected::Set;
use crate::scenes::checks_of;

const QUICK_CHECKS: &str = "transactionTimeOut=200 transactionCheckInterval=400 transactionCheckMax=1000";

#[tokio::test]
async fn a_store_of_5_serves_as_before_on_a_fixed_master_and_reaches_its_slave() {
    into_a_fixed_master(Release::Five, &Recording::unpack(Release::Five)).await;
}

#[tokio::test]
async fn a_store_of_4_is_elected_over_an_empty_one_and_outlasts_a_failover() {
    into_an_elected_set(Release::Four, &Recording::unpack(Release::Four)).await;
}

#[tokio::test]
#[ignore = "starts Apache's broker"]
async fn a_new_store_of_5_is_imported() {
    into_an_elected_set(Release::Five, &record(Release::Five).await).await;
}

#[tokio::test]
#[ignore = "starts Apache's broker"]
async fn a_new_store_of_4_is_imported() {
    into_a_fixed_master(Release::Four, &record(Release::Four).await).await;
}

/// With `RECORD=1`, it replaces the one in the repository.
async fn record(release: Release) -> Recording {
    let is_refused = async |store: &Path| {
        let target = tempfile::tempdir().unwrap();
        Gantry::default()
            .with("--to", target.path())
            .expect(&format!("import {}", store.display()), 1, "is running")
            .await;
    };
    let recording = Recording::make(release, is_refused).await;
    if std::env::var("RECORD").as_deref() == Ok("1") {
        recording.pack(release);
    }
    recording
}

async fn import(release: Release, recording: &Recording, broker: &Server) {
    let (before, gantry) = (listing(&recording.store()), Gantry::default().with("--to", broker.store_dir()));
    let report = gantry.json(&format!("import {}", recording.store().display())).await;
    assert_eq!(listing(&recording.store()), before);

    let Served { queues, delivered, .. } = &recording.served;
    // The recalled timer and its recall count too.
    let (timers, retries) = if release == Release::Five { (4, 3) } else { (0, 0) };
    let messages = queues.values().map(|held| held.end - held.first).sum::<u64>() + delivered.len() as u64 + retries;
    let counts = ["messages", "delays", "timers", "openTransactions"].map(|key| &report[key]);
    assert_eq!(counts.map(Value::as_u64), [messages, 1, timers, 1].map(Some), "{report}");
    let deleted =
        "records that no queue of Apache's holds, as after a topic is deleted: 3 of gone, 3 of hollow, 3 of reborn";
    assert_eq!(report["notCarried"], json!([deleted]));
    let log = Gantry::default().ok(&format!("store dump {}", broker.store_dir().display())).await;
    assert_eq!(log.contains(r#""POP""#), release == Release::Five, "the mode of `failers`");
    let warnings = report["warnings"].as_array().unwrap();
    let of_pops =
        warnings.iter().filter(|warning| warning.as_str().unwrap().ends_with("failers in jobs, workers in jobs"));
    assert_eq!([warnings.len(), of_pops.count()], [usize::from(release == Release::Five); 2], "{report}");
}

async fn into_a_fixed_master(release: Release, recording: &Recording) {
    let nameserver = Server::nameserver("").await;
    let mut master = Server::new_broker(Maker::Gantry, &nameserver.address(), QUICK_CHECKS);
    import(release, recording, &master).await;
    master.start().await;
    let slave = Server::broker(&nameserver.address(), "brokerRole=SLAVE brokerId=1").await;
    assert_serves(release, &recording.served, &nameserver, &master.admin()).await;
    until("the slave to have it all", async || slave.admin().max_offset("expired", 0).await == 46).await;
    assert_eq!(held_by(&slave.admin()).await, held_by(&master.admin()).await);

    let mut client = Driver::start(Sdk::Java4, &nameserver.address()).await;
    assert_eq!(bodies(&client.find_by_key("orders", "invoice-7").await), ["发票 ✓"]);
    // Java finds only the ids of the past month, and a recording ages.
    let by_id = format!("message orders {} --body", recording.served.keyed_id);
    assert_eq!(Gantry::at(&nameserver.address()).ok(&by_id).await.trim_end(), "发票 ✓");
}

async fn into_an_elected_set(release: Release, recording: &Recording) {
    let (api, nameserver) = (FakeApi::start(2).await, Server::nameserver("").await);
    let mut replicas = [0, 1].map(|_| Server::new_broker(Maker::Gantry, &nameserver.address(), QUICK_CHECKS));
    import(release, recording, &replicas[1]).await;
    for (id, replica) in replicas.iter_mut().enumerate() {
        api.enlist(replica, id);
        replica.spawn();
    }
    let mut set = Set { replicas, nameserver, api };
    assert_eq!(set.whole().await, 1);
    set.replicas[1].kill().await;
    set.wait_for_master(0).await;
    assert_serves(release, &recording.served, &set.nameserver, &set.replicas[set.master().await].admin()).await;
}

async fn assert_serves(release: Release, served: &Served, nameserver: &Server, master: &Admin) {
    assert_eq!(held_by(master).await, served.queues);
    assert_eq!((master.min_offset("expired", 0).await, master.max_offset("expired", 0).await), (45, 45));
    assert!(served.queues["orders/0"].first > 20, "the recording has no queue that has lost a file");
    assert_eq!(master.groups().await.subscription_group_table["billing"].retry_max_times, 3);
    assert!(!master.topics().await.topic_config_table.contains_key("gone"));
    if release == Release::Five {
        assert_pops_go_on(master).await;
    }

    until("a route", async || nameserver.admin().route("orders").await.is_some()).await;
    let mut client = Driver::start(Sdk::Go, &nameserver.address()).await;
    assert_eq!(client.send("expired", ["the first in a while"]).await[0].offset, 45);
    client.subscribe(&Subscription::new("billing", "orders")).await;
    let received = client.receive(2 * UNCONSUMED as usize).await;
    let mut places = Vec::from_iter(received.iter().map(|message| (message.queue.id, message.offset)));
    places.sort();
    let ends = [0, 1].map(|queue| (queue, served.queues[&format!("orders/{queue}")].end));
    assert_eq!(
        places,
        Vec::from_iter(ends.into_iter().flat_map(|(id, end)| (end - UNCONSUMED..end).map(move |at| (id, at))))
    );
    assert!(received.iter().any(|message| message.id == served.keyed_id));
    assert!(bodies(&received).contains(&"compressed ".repeat(900)));

    // Any transaction that is wrongly open would be delivered too.
    for body in ["new", "open", "committed", "rolled back", "committed at a check", "committed last"] {
        client.decide(body, Verdict::Commit).await;
    }
    client.transact("later", ["new"]).await;
    checks_of(&mut client, &["open"]).await;
    let (due, waiting): (Vec<_>, Vec<_>) = served.pending.iter().partition(|(_, due_ms)| **due_ms < now_ms() + 60_000);
    let mut expected = [&served.delivered[..], &["new".into(), "open".into()]].concat();
    expected.extend(due.iter().map(|(body, _)| (*body).clone()));
    expected.sort();
    master.wait_for_stored("later", expected.len()).await;
    // With the timer that stays, its twin that was recalled and the recall stay too.
    let stay = waiting.len() + if waiting.iter().any(|(body, _)| *body == "timer") { 2 } else { 0 };
    until("all that is due to be delivered", async || master.fact("timerCongestNum").await == stay.to_string()).await;
    assert_eq!(master.bodies_once_stored("later", "open").await, expected);
    for message in master.stored("later").await {
        assert!(
            served.pending.get(&message.body).is_none_or(|due_ms| message.store_time >= *due_ms),
            "{message:?} is early"
        );
    }
}

async fn assert_pops_go_on(master: &Admin) {
    for (group, first) in [("workers", 2), ("failers", 1)] {
        let popped = master.call_ok(PopRequest::new(group, "jobs").to_command()).await;
        let popped = Stored::all_in(&popped).into_iter().map(|message| message.body);
        assert_eq!(Vec::from_iter(popped), numbered("job", first..6), "{group}");
    }
    assert_eq!(master.consumer_offset("failers", RETRIED_JOBS, 0).await, None);
}
