//! The commands that show throughput. Brokers sample it every 10 s, so these wait for a sample.

use std::fs;

use gantry_tests::{Admin, BROKER, Cluster, Sdk, Subscription, numbered, until};
use serde_json::json;

use super::console::Console;
use super::members::{IdleMember, leave_group_at, wait_for_offsets};

pub const COMMANDS: &str = "statsAll brokerStatus clusterList exportMetrics startMonitoring";

#[tokio::test]
async fn throughput_is_counted_exported_and_monitored() {
    let cluster = Cluster::start("").await;
    cluster.create_topic("orders", 1).await;
    cluster.create_topic("unread", 1).await;
    let (admin, mut console) = (cluster.broker.admin(), Console::of(&cluster));
    // The JVM must be up before the minute that the figures cover begins.
    console.check("clusterList -m", &["$cluster broker-a 0 0 0 0"]).await;
    let mut client = cluster.driver(Sdk::Go).await;
    let last = client.send("orders", numbered("m", 0..30)).await.pop().unwrap();
    client.subscribe(&Subscription::new("billing", "orders")).await;
    client.receive(30).await;
    for _ in 0..5 {
        admin.call_ok(Admin::send_request("unread", 0, "ignored")).await;
    }
    leave_group_at(&cluster.nameserver, &cluster.broker, "stuck", "orders", &[10]).await;
    let _stuck = IdleMember::join(&cluster.broker, "stuck", "orders", "CLUSTERING").await;

    let totals = ["msgPutTotalTodayNow : 35", "msgGetTotalTodayNow : 30", "dispatchBehindBytes : 0"];
    let status = console.wait_for("brokerStatus -b $broker", &totals).await;
    let log_end = status.lines().find_map(|line| line.strip_prefix("commitLogMaxOffset : ")).unwrap();
    assert!(log_end.parse::<u64>().unwrap() > last.log_offset(), "{status}");
    console.check("brokerStatus -c $cluster", &["$broker putMessageTimesTotal : 35"]).await;
    console.check("clusterList", &["$cluster broker-a 0 $broker * *.*(0,0ms) *.*(0,*) * true"]).await;
    console.check("clusterList -m", &["$cluster broker-a 0 0 35 30"]).await;
    // Its first round is 20 s away.
    console.check("startMonitoring", &[]).await;

    wait_for_offsets(&admin, "billing", "orders", &[30]).await;
    let rows = ["orders billing 0 * * 30 30", "orders stuck 20 * 0.00 30 0", "unread 0 * 5 NO_CONSUMER"];
    let table = console.wait_for("statsAll", &rows).await;
    let billing = table.lines().find(|line| line.starts_with("orders billing")).unwrap();
    assert!(billing.split(' ').skip(3).all(|number| number.parse::<f64>().unwrap() > 0.0), "{billing}");
    let progress = console.check("consumerProgress -g billing", &["Consume TPS: *"]).await;
    assert!(!progress.contains("Consume TPS: 0.00"), "{progress}");
    let topic = console.call("examineTopicStats", json!([cluster.broker.address(), "orders"])).await;
    assert!(topic["topicPutTps"].as_f64() > Some(0.0), "{topic}");

    check_export(&mut console).await;
    let log = console.home().join("logs/rocketmqlogs/tools_default.log");
    let report = "UndoneMsgs [consumerGroup=stuck, topic=orders, undoneMsgsTotal=20,";
    until("the monitor's report", async || fs::read_to_string(&log).unwrap().contains(report)).await;
    console.assert_has_run(COMMANDS);
}

async fn check_export(console: &mut Console) {
    console.wait_for("exportMetrics -c $cluster -f out", &["export out/metrics.json success"]).await;
    let report = &console.read_json("out/metrics.json")["evaluateReport"][BROKER];
    let quota = &report["runtimeQuota"];
    assert_eq!((&quota["topicSize"], &quota["groupSize"]), (&json!(2), &json!(2)), "{report}");
    for number in [&quota["messageAverageSize"], &quota["diskRatio"]["commitLogDiskRatio"]] {
        assert!(number.as_str().unwrap().parse::<f64>().unwrap() > 0.0, "{report}");
    }
    assert!(report["runtimeVersion"]["clientInfo"].as_array().unwrap().contains(&json!("GO%V4_5_2")), "{report}");
}
