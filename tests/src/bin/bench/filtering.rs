//! What a selective SQL consumer costs a broker, without and with bitmaps.

use std::time::{Duration, Instant};

use gantry_protocol::body::{ConsumerData, Heartbeat, SubscriptionData};
use gantry_protocol::code::request;
use gantry_protocol::record::Record;
use gantry_protocol::{Client, Command, fastjson};
use gantry_tests::{Admin, Maker, PATIENCE, until};

use crate::{Figure, cluster, pipeline};
use gantry_tests::usage::cpu_seconds;

const TOPIC: &str = "filtered";
const GROUP: &str = "selective";
const MESSAGES: usize = 200_000;
const ONE_IN: usize = 1000;
const RUN: Duration = Duration::from_secs(4);

pub async fn measure(maker: Maker) -> Vec<Figure> {
    let mut figures = Vec::new();
    for (label, bitmaps) in [("without", false), ("with", true)] {
        eprintln!("{maker:?}: an SQL filter {label} bitmaps");
        let settings =
            format!("enablePropertyFilter=true enableCalcFilterBitMap={bitmaps} enableConsumeQueueExt={bitmaps}");
        let mut cluster = cluster(maker, &settings, TOPIC).await;
        let consumer = Client::connect(cluster.broker.address(), PATIENCE).await.expect("the broker is up");
        consumer.call_ok(heartbeat(), PATIENCE).await.expect("the broker takes the filter");
        // Bitmaps are made only for messages that come after the filter.
        tokio::time::sleep(Duration::from_secs(1)).await;
        let message = |kind| {
            Admin::send_request(TOPIC, 0, vec![b'x'; 1024]).with_field("properties", format!("kind\x01{kind}\x02"))
        };
        let stored = pipeline::send(&cluster.broker.address(), &(0..ONE_IN).map(message).collect::<Vec<_>>(), MESSAGES);
        until("the queue", async || cluster.broker.admin().max_offset(TOPIC, 0).await == stored).await;

        let (broker, mut cost_ms) = (cluster.broker.process().id(), 0.0);
        // The first run warms the JVM, and outlasts the background work on what was sent.
        for run in [2 * RUN, RUN] {
            let (began, cpu_before, mut passes) = (Instant::now(), cpu_seconds(broker), 0);
            while began.elapsed() < run {
                let found = read_all(&consumer, stored).await;
                assert!(found.abs_diff(MESSAGES / ONE_IN) <= MESSAGES - stored as usize, "the filter passed {found}");
                passes += 1;
            }
            cost_ms = (cpu_seconds(broker) - cpu_before) * 1e3 / f64::from(passes);
        }
        figures.push(Figure {
            name: format!("SQL filter {label} bitmaps: broker CPU ms to read a queue"),
            value: cost_ms,
        });
    }
    figures
}

fn heartbeat() -> Command {
    let (topic, expression_type) = (TOPIC.into(), SubscriptionData::SQL.into());
    let subscription = SubscriptionData {
        topic,
        expression_type,
        sub_string: "kind = 7".into(),
        sub_version: 1,
        ..Default::default()
    };
    let consumer =
        ConsumerData { group_name: GROUP.into(), subscription_data_set: vec![subscription], ..Default::default() };
    let heartbeat = Heartbeat { client_id: "bench".into(), consumer_data_set: vec![consumer], ..Default::default() };
    Command::request(request::HEART_BEAT).with_body(fastjson::to_vec(&heartbeat))
}

/// Returns how many messages the filter passed.
async fn read_all(consumer: &Client, end: u64) -> usize {
    let (mut offset, mut found) = (0, 0);
    while offset < end {
        let mut pull = Admin::pull_request(TOPIC, 0, offset).with_field("consumerGroup", GROUP);
        pull = pull
            .with_field("sysFlag", 0)
            .with_field("subVersion", 1)
            .with_field("expressionType", SubscriptionData::SQL);
        let answer = consumer.call(pull, PATIENCE).await.expect("the broker answers");
        offset = answer.fields.required("nextBeginOffset").unwrap_or_else(|_| panic!("{answer:?}"));
        found += Record::read_all(&answer.body).expect("records").len();
    }
    found
}
