//! The chart's PodMonitors, alerts and dashboard, and the KEDA example, against what a real cluster exports.

mod prometheus;

use std::process::Command;

use gantry_protocol::code::request;
use gantry_tests::{Admin, Driver, Message, Sdk, Subscription, numbered, repository, until};
use serde_json::{Value, json};

use self::prometheus::Prometheus;
use crate::support::{Namespace, is_in_lab, run, small, text};

const ALL_ON: &str =
    "monitoring.podMonitor.enabled=true,monitoring.alerts.enabled=true,monitoring.dashboard.enabled=true";

#[tokio::test]
#[ignore = "needs Kubernetes"]
async fn every_query_finds_its_series_in_a_real_prometheus() {
    if !is_in_lab() {
        return;
    }
    let namespace = Namespace::new("monitoring");
    let mut cluster = small(1, 2);
    cluster["spec"]["tls"] = json!({"mode": "permissive"});
    namespace.apply(&cluster);
    namespace.apply_example("topics.yaml");
    let objects = chart(ALL_ON).unwrap();
    let of_kind = |kind| objects.iter().filter(|object| object["kind"] == kind).collect::<Vec<_>>();
    let rules = &of_kind("PrometheusRule")[0]["spec"];
    let dashboard = of_kind("ConfigMap").into_iter().find_map(|map| map["data"]["gantry.json"].as_str());
    assert_can_be_left_out();

    let status = namespace.ready();
    let mut pods = [namespace.list("pods"), Namespace::of_operator().list("pods")].concat();
    pods.retain(|pod| pod["metadata"]["deletionTimestamp"].is_null() && pod["status"]["podIP"].is_string());
    let prometheus = Prometheus::start(&of_kind("PodMonitor"), rules, &pods);
    let mut client = consume(&status).await;

    prometheus.wait_value("count(up == 1)", pods.len() as u64).await;
    let example = std::fs::read_to_string(repository("examples/keda-consumer.yaml")).unwrap();
    let example: Value = serde_saphyr::from_str(&example).unwrap();
    let trigger = text(&example["spec"]["triggers"][0]["metadata"]["query"]).replace("default", &namespace.name);
    // The message that waits for its retry is not in any queue yet.
    prometheus.wait_value(&trigger, 0).await;
    prometheus.wait_value("sum(rocketmq_messages_in_total{topic='orders'})", 22).await;
    prometheus.wait("{exported_cluster!=''} or {exported_node_id!=''}", <[_]>::is_empty).await;

    check_dashboard(&prometheus, &serde_json::from_str(dashboard.unwrap()).unwrap(), &namespace.name).await;
    for rule in items(&rules["groups"]).flat_map(|group| items(&group["rules"])) {
        check_rule(&prometheus, rule).await;
    }
    let firing = format!("ALERTS{{alertstate='firing', namespace='{}'}}", namespace.name);
    let alerts = prometheus.wait(&firing, |alerts| !alerts.is_empty()).await;
    assert_eq!(alerts.iter().map(|alert| &alert["metric"]["alertname"]).collect::<Vec<_>>(), ["GantryDeadLetters"]);

    client.unsubscribe().await;
    client.send("orders", numbered("late", 0..25)).await;
    prometheus.wait_value(&trigger, 25).await;
}

fn chart(values: &str) -> Result<Vec<Value>, String> {
    let mut helm = Command::new("helm");
    helm.args(["template", "gantry", "--namespace", "gantry-system", "--set", "crds.install=false", "--set", values]);
    Ok(serde_saphyr::from_multiple(&run(helm.arg(repository("charts/gantry")), b"")?).unwrap())
}

fn assert_can_be_left_out() {
    let rendered = |values: &str| chart(values).map(|objects| json!(objects).to_string());
    let plain = rendered("replicas=2").unwrap();
    assert!(!plain.contains("monitoring.coreos.com") && !plain.contains("gantry.json"));
    let without = |alert| rendered(&format!("{ALL_ON},monitoring.alerts.disabled={{{alert}}}"));
    assert!(
        without("GantryDiskFull").is_ok_and(|it| !it.contains("GantryDiskFull") && it.contains("GantryDiskFilling"))
    );
    assert!(without("GantryDiskFul").unwrap_err().contains("names \"GantryDiskFul\""));
}

/// Has the group `billing` consume 22 messages, of which one is to be retried and one is a dead letter.
async fn consume(status: &Value) -> Driver {
    // Services are routed a moment after their pods are ready, and the topic is made later still.
    let brokers = items(&status["sets"][0]["replicas"]).map(|replica| format!("{}:10911", text(&replica["clusterIP"])));
    let nameserver = (text(&status["nameServers"]["address"]).to_owned(), request::GET_ROUTEINFO_BY_TOPIC);
    for (address, code) in brokers.map(|address| (address, request::GET_TOPIC_CONFIG)).chain([nameserver]) {
        let (admin, request) =
            (Admin::new(&address), gantry_protocol::Command::request(code).with_field("topic", "orders"));
        let knows_topic = async || admin.try_call(request.clone()).await.is_ok_and(|answer| answer.code == 0);
        until(&format!("{address} to know the topic"), knows_topic).await;
    }
    let mut client = Driver::start(Sdk::Go, text(&status["nameServers"]["goAddress"])).await;
    client.send("orders", numbered("m", 0..20)).await;
    let failing = |body: &str, level| Message::from(body).failing(1).retried_at_level(level);
    client.send("orders", [failing("retried in two hours", 18), failing("dead", -1)]).await;
    client.subscribe(&Subscription::new("billing", "orders")).await;
    client.receive(22).await;
    client
}

/// Every panel has data, and its legend has the labels that it quotes.
async fn check_dashboard(prometheus: &Prometheus, dashboard: &Value, namespace: &str) {
    let filled = |query: &str| {
        query.replace("$namespace", namespace).replace("$cluster", "demo").replace("$__rate_interval", "2m")
    };
    for variable in items(&dashboard["templating"]["list"]).filter(|variable| variable["type"] == "query") {
        let arguments = text(&variable["query"]).strip_prefix("label_values(").and_then(|it| it.strip_suffix(')'));
        let (selector, label) = arguments.unwrap().rsplit_once(", ").unwrap();
        prometheus.wait(&filled(selector), |series| has_label(series, label)).await;
    }
    for panel in items(&dashboard["panels"]).filter(|panel| panel["type"] != "row") {
        for target in items(&panel["targets"]) {
            let query = filled(text(&target["expr"]));
            // Of a query with alternatives, each must have its series.
            for selector in selectors(&query) {
                prometheus.wait(selector, |series| !series.is_empty()).await;
            }
            let series = prometheus.wait(&query, |series| !series.is_empty()).await;
            for label in quoted(target["legendFormat"].as_str().unwrap_or_default(), "{{") {
                assert!(has_label(&series, label), "{query} gives no label {label}");
            }
        }
    }
}

/// Each of its selectors finds series, and these have the labels that its summary quotes.
async fn check_rule(prometheus: &Prometheus, rule: &Value) {
    let mut found = Vec::new();
    for selector in selectors(text(&rule["expr"])) {
        found.extend(prometheus.wait(selector, |series| !series.is_empty()).await);
    }
    for label in quoted(text(&rule["annotations"]["summary"]), "$labels.") {
        assert!(has_label(&found, label), "{} has no label {label}", rule["alert"]);
    }
}

/// The metrics that a query names, each with its matchers.
fn selectors(query: &str) -> Vec<&str> {
    let (mut found, mut rest) = (Vec::new(), query);
    while !rest.is_empty() {
        let name = word(rest);
        let is_metric = name == "up" || ["gantry_", "rocketmq_", "process_"].iter().any(|it| name.starts_with(it));
        let end = if rest[name.len()..].starts_with('{') { rest.find('}').unwrap() + 1 } else { name.len().max(1) };
        if is_metric || end > name.len().max(1) {
            found.push(&rest[..end]);
        }
        rest = &rest[end..];
    }
    assert!(!found.is_empty(), "{query} names no metric");
    found
}

fn word(text: &str) -> &str {
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').next().unwrap_or_default()
}

fn quoted<'a>(template: &'a str, opening: &'a str) -> impl Iterator<Item = &'a str> {
    template.split(opening).skip(1).map(word)
}

fn has_label(series: &[Value], label: &str) -> bool {
    !series.is_empty() && series.iter().all(|series| series["metric"][label].is_string())
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().unwrap().iter()
}
