//! What `/metrics` says after known traffic.

use std::collections::BTreeSet;

use gantry_protocol::Command;
use gantry_tests::{
    Admin, Cluster, Maker, Message, Sdk, Server, Subscription, Verdict, eventually, now_ms, numbered, repository, until,
};

use crate::replication_elected::Set;
use gantry_tests::fake_api::FakeApi;

const LAG: &str = "rocketmq_consumer_lag_messages";

/// The pages of some servers.
struct Scrape(String);

impl Scrape {
    async fn of<'a>(servers: impl IntoIterator<Item = &'a Server>) -> Self {
        let mut text = String::new();
        for server in servers {
            let (status, page) = server.probe("/metrics").await.unwrap();
            assert_eq!(status, 200);
            text += &page;
        }
        Self(text)
    }

    /// `selector` is a name and any `label=value`, separated by spaces.
    fn values(&self, selector: &str) -> Vec<f64> {
        let mut words = selector.split(' ');
        let name = words.next();
        let labels: Vec<_> = words.map(|label| label.replacen('=', "=\"", 1) + "\"").collect();
        let is_wanted = |line: &&str| {
            let parts: Vec<_> = line.split(['{', ',', '}', ' ']).collect();
            parts.first().copied() == name && labels.iter().all(|label| parts.contains(&label.as_str()))
        };
        self.0.lines().filter(is_wanted).map(|line| line.rsplit(' ').next().unwrap().parse().unwrap()).collect()
    }

    fn sum(&self, selector: &str) -> u64 {
        let values = self.values(selector);
        assert!(!values.is_empty(), "there is no {selector} in\n{}", self.0);
        values.iter().sum::<f64>() as u64
    }
}

/// Waits until each selector has series, whose sum over these servers is as given.
async fn wait_for_sums(servers: &[&Server], expected: &[(&str, u64)]) -> Scrape {
    for (selector, sum) in expected {
        until(&format!("{selector} to be {sum}"), async || {
            let values = Scrape::of(servers.iter().copied()).await.values(selector);
            !values.is_empty() && values.iter().sum::<f64>() == *sum as f64
        })
        .await;
    }
    Scrape::of(servers.iter().copied()).await
}

#[tokio::test]
async fn a_set_counts_everything_once_and_its_lag_role_and_epoch_follow_a_failover() {
    let began_ms = now_ms();
    let mut set = Set::start(FakeApi::start(2).await).await;
    let (old, stored_ms) = (set.whole().await, now_ms());
    let (master, slave) = (&set.replicas[old], &set.replicas[1 - old]);
    let epoch = set.api.record().epoch.0;

    // All through the slave, which relays it.
    let relay = slave.admin();
    relay.create_group("billing").await;
    relay.commit_offset("billing", "orders", 0, 30).await;
    let pull = Admin::pull_request("orders", 0, 30).with_field("consumerGroup", "billing").with_field("maxMsgNums", 20);
    let pulled_bytes = relay.call_ok(pull).await.body.len() as u64;
    relay.call_ok(Admin::send_request("orders", 0, "relayed")).await;
    let scraped_ms = now_ms();
    let both = wait_for_sums(
        &[master, slave],
        &[
            ("rocketmq_messages_in_total topic=orders message_type=normal node_id=broker-a", 101),
            ("gantry_commit_duration_seconds_bucket le=+Inf", 101),
            ("rocketmq_messages_out_total topic=orders consumer_group=billing cluster=DefaultCluster", 20),
            ("rocketmq_throughput_out_total consumer_group=billing", pulled_bytes),
            ("rocketmq_consumer_lag_messages topic=orders consumer_group=billing is_retry=false", 71),
            ("rocketmq_consumer_inflight_messages consumer_group=billing", 20),
            ("rocketmq_consumer_ready_messages consumer_group=billing", 51),
            ("rocketmq_topic_number", master.admin().topics().await.topic_config_table.len() as u64),
            ("gantry_replicas_in_sync", 2),
            ("gantry_replicas_wanted", 2),
            (&format!("gantry_replica_lag_bytes replica={}", 1 - old), 0),
            ("gantry_broker_in_sync", 2),
        ],
    )
    .await;
    let age_ms = both.sum("rocketmq_consumer_lag_latency_milliseconds consumer_group=billing") as i64;
    assert!((scraped_ms - stored_ms..=now_ms() - began_ms).contains(&age_ms), "{age_ms}");
    assert_eq!(both.values("gantry_broker_role role=master"), [1.0, 0.0]);
    assert_eq!(both.values("gantry_broker_epoch"), [epoch as f64; 2]);
    assert!(Scrape::of([slave]).await.sum("gantry_relayed_requests_total") >= 4);
    wait_for_sums(&[&set.nameserver], &[("gantry_namesrv_sets", 1), ("gantry_namesrv_masters", 1)]).await;

    set.replicas[old].kill().await;
    set.wait_for_master(1 - old).await;
    let after = [
        ("gantry_broker_role role=master", 1),
        ("gantry_broker_epoch", set.api.record().epoch.0),
        ("gantry_replicas_in_sync", 1),
        ("gantry_replicas_wanted", 2),
        ("rocketmq_consumer_lag_messages consumer_group=billing", 71),
    ];
    assert!(set.api.record().epoch.0 > epoch);
    wait_for_sums(&[&set.replicas[1 - old]], &after).await;
    set.replicas[old].start().await;
    wait_for_sums(&set.replicas.each_ref(), &[("gantry_replicas_in_sync", 2), (LAG, 71)]).await;
}

#[tokio::test]
async fn a_clients_retries_delays_and_transactions_are_counted_and_every_metric_is_documented() {
    let cluster = Cluster::start("flushDiskType=SYNC_FLUSH messageDelayLevel=1s 1s 1s 2h").await;
    cluster.create_topic("orders", 2).await;
    let mut client = cluster.driver(Sdk::Java5).await;
    client.hurry().await;
    let poison = Message::from("poison").failing(9).retried_at_level(-1);
    client.send("orders", [Message::from("flaky").failing(1), poison, Message::with("later", "DELAY", 4)]).await;
    client.decide("yes", Verdict::Commit).await;
    client.decide("no", Verdict::Rollback).await;
    client.transact("orders", ["yes", "no", "open"]).await;
    client.subscribe(&Subscription::new("billing", "orders")).await;
    assert_ne!(cluster.broker.admin().send("orders", 0, vec![0; 5 << 20]).await.code, 0);
    cluster.nameserver.admin().call(Command::request(31_999)).await;

    let scrape = wait_for_sums(
        &[&cluster.broker, &cluster.nameserver],
        &[
            ("rocketmq_messages_in_total topic=orders message_type=normal", 2),
            ("rocketmq_messages_in_total topic=orders message_type=delay", 1),
            ("rocketmq_messages_in_total topic=orders message_type=transaction", 3),
            ("rocketmq_message_size_bucket le=1024.0", 6),
            ("gantry_sends_refused_total", 1),
            ("rocketmq_commit_messages_total topic=orders", 1),
            ("rocketmq_rollback_messages_total topic=orders", 1),
            ("rocketmq_half_messages", 1),
            ("rocketmq_send_to_dlq_messages_total topic=orders consumer_group=billing", 1),
            ("gantry_retried_messages_total topic=orders consumer_group=billing", 1),
            ("rocketmq_timer_enqueue_total", 2),
            ("rocketmq_timer_dequeue_total", 1),
            ("rocketmq_timing_messages", 1),
            ("rocketmq_consumer_connections consumer_group=billing consume_mode=push language=java version=v5_5_0", 1),
            // The driver has a client instance for transactions, and one for other sends.
            ("rocketmq_producer_connections language=java version=v5_5_0", 2),
            ("gantry_namesrv_requests_total request_code=(other)", 1),
        ],
    )
    .await;
    assert_eq!(scrape.values("rocketmq_consumer_lag_messages topic=%RETRY%billing is_retry=true").len(), 1);
    assert!(scrape.sum("gantry_fsync_duration_seconds_count") >= 6);
    assert!(scrape.sum("gantry_limit_usage limit=connections") >= 2);
    let volume = scrape.sum("gantry_disk_headroom_bytes") + scrape.sum("rocketmq_storage_size_bytes");
    assert!((1..scrape.sum("gantry_disk_capacity_bytes")).contains(&volume));
    let [anonymous, cache] = ["anonymous", "page_cache"].map(|it| scrape.sum(&format!("gantry_memory_{it}_bytes")));
    assert!(anonymous > 0 && cache > 0 && anonymous + cache <= scrape.sum("process_resident_memory_bytes"));

    let manual = std::fs::read_to_string(repository("docs/monitoring.md")).unwrap();
    let types = scrape.0.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split_once(' '));
    let names = types.map(|(name, kind)| format!("`{name}{}`", if kind == "counter" { "_total" } else { "" }));
    assert_eq!(names.filter(|name| !manual.contains(name)).collect::<BTreeSet<_>>(), BTreeSet::new());
}

#[tokio::test]
async fn beyond_the_cap_totals_stay_right_and_the_worst_lags_keep_their_names() {
    let broker = Server::broker("", "metricsOtelCardinalityLimit=3").await;
    let (admin, topics) = (broker.admin(), numbered("t", 0..8));
    admin.create_topics(&topics).await;
    admin.create_group("billing").await;
    for (topic, messages) in topics.iter().zip([1, 2, 9, 3, 8, 0, 4, 7]) {
        admin.commit_offset("billing", topic, 0, 0).await;
        for _ in 0..messages {
            admin.call_ok(Admin::send_request(topic, 0, "m")).await;
        }
    }
    let scrape = wait_for_sums(&[&broker], &[(LAG, 34)]).await;
    assert_eq!(scrape.values("rocketmq_messages_in_total"), [1.0, 2.0, 9.0, 22.0]);
    assert_eq!(scrape.values(LAG).len(), 4);
    let lag = |topic| scrape.sum(&format!("{LAG} topic={topic}"));
    assert_eq!(["t-0002", "t-0004", "t-0007", "(other)"].map(lag), [9, 8, 7, 10]);

    admin.delete_topic("t-0002").await;
    let scrape = wait_for_sums(&[&broker], &[(LAG, 25)]).await;
    assert_eq!(scrape.values(LAG), [8.0, 7.0, 4.0, 6.0]);
}

#[tokio::test]
async fn a_slave_is_alive_before_it_is_in_sync() {
    let mut master = Server::new_broker(Maker::Gantry, "", "brokerRole=ASYNC_MASTER");
    let settings = format!("brokerRole=SLAVE brokerId=1 haMasterAddress={}", master.replication_address());
    let mut slave = Server::new_broker(Maker::Gantry, "", &settings);
    slave.spawn();
    let unready = eventually("the slave's store to open", async || {
        slave.probe("/readyz").await.filter(|(_, why)| !why.contains("store"))
    });
    assert_eq!(unready.await, (503, "not in sync with the master\n".to_owned()));
    assert_eq!(slave.probe("/healthz").await, Some((200, "alive\n".to_owned())));
    let states = ["gantry_broker_role role=slave", "gantry_broker_in_sync", "gantry_broker_ready"];
    let scrape = Scrape::of([&slave]).await;
    assert_eq!(states.map(|state| scrape.sum(state)), [1, 0, 0]);

    master.start().await;
    slave.wait_ready().await;
    wait_for_sums(&[&slave], &states.map(|state| (state, 1))).await;
    wait_for_sums(&[&master, &slave], &[("gantry_replicas_in_sync", 2)]).await;
}
