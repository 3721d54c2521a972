//! The alert rules, judged by `promtool test rules`.

use std::fs;

use gantry_tests::{Process, repository};
use serde_json::{Value, json};

/// Each alert with series that must make it fire, and series that must not. An alert may come more than once.
///
/// A series is `name{labels} values`, with a value each minute for an hour. `B`, `N` and `O` stand for the labels of a
/// broker, its neighbour and the operator.
const CASES: &[(&str, &[&str], &[&str])] = &[
    (
        "TargetDown",
        &["up{B} 0x60", "gantry_broker_role{N,role='master'} 1x60"],
        &["up{B} 1x56 0x3", "up{job='x'} 0x60"],
    ),
    (
        "SetWithoutMaster",
        &["gantry_broker_role{B,role='master'} 0x60", "gantry_broker_role{B,role='waiting'} 1x60"],
        &["gantry_broker_role{B,role='master'} 1x30 0x29", "gantry_broker_role{N,role='master'} 0x31 1x28"],
    ),
    ("SetWithoutMaster", &["up{B} 1x56 0x3"], &["up{B} 1x56 0x3", "gantry_broker_role{N,role='master'} 1x60"]),
    (
        "TooFewInSync",
        &["gantry_replicas_min_in_sync{B} 2x60", "gantry_replicas_in_sync{B} 1x60"],
        &["gantry_replicas_min_in_sync{B} 1x60", "gantry_replicas_in_sync{B} 1x60"],
    ),
    (
        "ReplicaOutOfSync",
        &["gantry_replicas_wanted{B} 2x60", "gantry_replicas_in_sync{B} 1x60"],
        &["gantry_replicas_wanted{B} 2x60", "gantry_replicas_in_sync{B} 2x54 1x5"],
    ),
    ("ReplicaOutOfSync", &["gantry_broker_in_sync{B} 0x60"], &["gantry_broker_in_sync{B} 1x60"]),
    ("FrequentFailovers", &["gantry_broker_epoch{B} 1x40 5x19"], &["gantry_broker_epoch{B} 90x40 92x19"]),
    ("SendsRefused", &["gantry_sends_refused_total{B} 0+5x60"], &["gantry_sends_refused_total{B} 0x55 500x4"]),
    (
        "SlowCommits",
        &[
            "gantry_commit_duration_seconds_bucket{B,le='0.5'} 0+90x60",
            "gantry_commit_duration_seconds_bucket{B,le='1.0'} 0+100x60",
            "gantry_commit_duration_seconds_bucket{B,le='+Inf'} 0+100x60",
        ],
        &[
            "gantry_commit_duration_seconds_bucket{B,le='0.5'} 0+999x60",
            "gantry_commit_duration_seconds_bucket{B,le='1.0'} 0+1000x60",
            "gantry_commit_duration_seconds_bucket{B,le='+Inf'} 0+1000x60",
        ],
    ),
    (
        "ConsumerLagging",
        &["rocketmq_consumer_lag_latency_milliseconds{B,consumer_group='g',topic='t',is_system='false'} 0+60000x60"],
        &[
            "rocketmq_consumer_lag_latency_milliseconds{B,consumer_group='g',topic='t',is_system='false'} 800000x60",
            "rocketmq_consumer_lag_latency_milliseconds{B,consumer_group='g',topic='s',is_system='true'} 0+60000x60",
        ],
    ),
    (
        "DeadLetters",
        &["rocketmq_send_to_dlq_messages_total{B,consumer_group='g'} 7x55 8x4"],
        &["rocketmq_send_to_dlq_messages_total{B,consumer_group='g'} 7x30 8x29"],
    ),
    (
        "DeadLetters",
        &["rocketmq_send_to_dlq_messages_total{B,consumer_group='g'} _x55 1x5"],
        &["rocketmq_send_to_dlq_messages_total{B,consumer_group='g'} 1x30 _x20 1x9"],
    ),
    (
        "TransactionsAbandoned",
        &["gantry_transactions_abandoned_total{B} 0x55 1x4"],
        &["gantry_transactions_abandoned_total{B} 3x60"],
    ),
    (
        "TimersLate",
        &["rocketmq_timer_dequeue_latency_milliseconds{B} 90000x60"],
        &["rocketmq_timer_dequeue_latency_milliseconds{B} 5000x60"],
    ),
    (
        "DiskFilling",
        &["gantry_disk_headroom_bytes{B} 9x60", "gantry_disk_capacity_bytes{B} 100x60"],
        &["gantry_disk_headroom_bytes{B} 20x60", "gantry_disk_capacity_bytes{B} 100x60"],
    ),
    ("DiskFull", &["gantry_disk_headroom_bytes{B} 9x57 0x2"], &["gantry_disk_headroom_bytes{B} 9x60"]),
    (
        "UnconsumedDeleted",
        &["gantry_unconsumed_messages_deleted_total{B} 0x55 40x4"],
        &["gantry_unconsumed_messages_deleted_total{B} 40x55 0x4"],
    ),
    (
        "SlowDisk",
        &[
            "gantry_fsync_duration_seconds_bucket{B,le='2.5'} 0+10x60",
            "gantry_fsync_duration_seconds_bucket{B,le='+Inf'} 0+10x60",
        ],
        &[
            "gantry_fsync_duration_seconds_bucket{B,le='2.5'} 7x60",
            "gantry_fsync_duration_seconds_bucket{B,le='+Inf'} 7x60",
        ],
    ),
    (
        "MemoryHigh",
        &["gantry_memory_anonymous_bytes{B} 90x60", "gantry_memory_limit_bytes{B} 100x60"],
        &[
            "gantry_memory_anonymous_bytes{B} 20x60",
            "gantry_memory_page_cache_bytes{B} 79x60",
            "gantry_memory_limit_bytes{B} 100x60",
        ],
    ),
    (
        "LimitReached",
        &["gantry_limit_usage{B,limit='connections'} 95x60", "gantry_limit{B,limit='connections'} 100x60"],
        &["gantry_limit_usage{B,limit='connections'} 80x60", "gantry_limit{B,limit='connections'} 100x60"],
    ),
    (
        "LimitReached",
        &["gantry_limit_refusals_total{B,limit='held_pulls'} 0+1x60"],
        &["gantry_limit_refusals_total{B,limit='held_pulls'} 0x55 9x4"],
    ),
    (
        "CertificateExpiring",
        &["gantry_certificate_expiry_timestamp_seconds{B} 500000x60"],
        &["gantry_certificate_expiry_timestamp_seconds{B} 700000x60"],
    ),
    (
        "CertificateRenewalBad",
        &["gantry_certificate_renewal_bad{B} 0x50 1x9"],
        &["gantry_certificate_renewal_bad{B} 0x57 1x2"],
    ),
    (
        "ClusterNotReady",
        &["gantry_cluster_ready{O,cluster_namespace='shop',cluster='demo'} 0x60"],
        &["gantry_cluster_ready{O,cluster_namespace='shop',cluster='demo'} 1x49 0x10"],
    ),
    (
        "OperatorWithoutLeader",
        &["gantry_operator_leader{O} 0x60"],
        &["gantry_operator_leader{O} 0x60", "gantry_operator_leader{O,instance='other'} 1x60", "up{O} 1x60"],
    ),
    (
        "ReconcilesFailing",
        &["gantry_operator_reconciles_total{O,kind='RocketMQTopic',result='error'} 0+1x60"],
        &[
            "gantry_operator_reconciles_total{O,kind='RocketMQTopic',result='ok'} 0+1x60",
            "gantry_operator_reconciles_total{O,kind='RocketMQTopic',result='error'} 0x50 1x9",
        ],
    ),
];

fn input(series: &[&str]) -> Vec<Value> {
    let broker = |pod| format!("{{job='gantry-broker',namespace='shop',cluster='demo',node_id='set',pod='{pod}'");
    let operator = "{job='gantry-operator',namespace='gantry-system',pod='operator'";
    let expand = |line: &&str| {
        let (selector, values) = line.split_once(' ').unwrap();
        let selector = selector.replace("{B", &broker("set-0")).replace("{N", &broker("set-1")).replace("{O", operator);
        json!({"series": selector, "values": values})
    };
    series.iter().map(expand).collect()
}

/// That `count` alerts which match these labels fire at the end of the hour.
fn firing(labels: &str, count: usize) -> Value {
    let expr = format!("count(ALERTS{{alertstate='firing',{labels}}}) or vector(0)");
    json!({"expr": expr, "eval_time": "1h", "exp_samples": [{"labels": "{}", "value": count}]})
}

#[test]
fn each_alert_fires_stays_quiet_and_has_a_runbook() {
    let file = repository("charts/gantry/files/monitoring/alerts.yaml");
    let rules: Value = serde_saphyr::from_str(&fs::read_to_string(&file).unwrap()).unwrap();
    let runbooks = fs::read_to_string(repository("docs/runbooks.md")).unwrap();
    let (mut tests, mut names) = (Vec::new(), Vec::new());
    for rule in rules["groups"].as_array().unwrap().iter().flat_map(|group| group["rules"].as_array().unwrap()) {
        let (name, summary) = (rule["alert"].as_str().unwrap(), rule["annotations"]["summary"].as_str().unwrap());
        names.push(name);
        assert_eq!(rule["annotations"]["runbook"], format!("docs/runbooks.md#{}", name.to_lowercase()));
        let quoted = summary.split("$labels.").skip(1).map(|rest| format!(",{}!=''", rest.split(' ').next().unwrap()));
        let (this, with_quoted_labels) = (format!("alertname='{name}'"), quoted.collect::<String>());
        let cases: Vec<_> = CASES.iter().filter(|(short, ..)| name.strip_prefix("Gantry") == Some(short)).collect();
        assert!(!cases.is_empty(), "{name} has no case");
        for (_, loud, quiet) in cases {
            let alone = [firing(&format!("{this}{with_quoted_labels}"), 1), firing("alertname!=''", 1)];
            tests
                .push(json!({"name": format!("{name} fires"), "input_series": input(loud), "promql_expr_test": alone}));
            let none = [firing(&this, 0)];
            tests.push(
                json!({"name": format!("{name} is quiet"), "input_series": input(quiet), "promql_expr_test": none}),
            );
        }
    }
    assert_eq!(tests.len(), 2 * CASES.len());
    assert_eq!(runbooks.lines().filter_map(|line| line.strip_prefix("## ")).collect::<Vec<_>>(), names);

    tests.iter_mut().for_each(|test| test["interval"] = "1m".into());
    let plan = tempfile::NamedTempFile::new().unwrap();
    fs::write(&plan, json!({"rule_files": [file], "evaluation_interval": "1m", "tests": tests}).to_string()).unwrap();
    let output = Process::command("promtool").args(["test", "rules"]).arg(plan.path()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
}
