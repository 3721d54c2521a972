//! A real Prometheus, set up from PodMonitors as the Prometheus operator would. Debian's cannot discover pods itself.

use std::fs;

use gantry_tests::{Ports, Process, eventually};
use serde_json::{Map, Value, json};
use tempfile::TempDir;

use crate::support::text;

pub struct Prometheus {
    _process: Process,
    ports: Ports,
    _dir: TempDir,
}

impl Prometheus {
    /// It scrapes those of the `pods` that the `monitors` select.
    pub fn start(monitors: &[&Value], rules: &Value, pods: &[Value]) -> Self {
        let (dir, ports) = (TempDir::with_prefix("prometheus-").unwrap(), Ports::reserve());
        let jobs: Vec<_> = monitors.iter().map(|monitor| job(monitor, pods)).collect();
        let global = json!({"scrape_interval": "1s", "evaluation_interval": "1s"});
        let config = json!({"global": global, "rule_files": ["rules.yaml"], "scrape_configs": jobs});
        fs::write(dir.path().join("prometheus.yaml"), config.to_string()).unwrap();
        fs::write(dir.path().join("rules.yaml"), rules.to_string()).unwrap();
        let mut command = Process::command("prometheus");
        command.current_dir(&dir).args(["--config.file=prometheus.yaml", "--storage.tsdb.path=data"]);
        command.arg(format!("--web.listen-address=127.0.0.1:{}", ports.http()));
        Self { _process: Process::spawn(&mut command, &dir.path().join("log")), ports, _dir: dir }
    }

    /// Waits until the query gives series that pass the test, and returns them.
    pub async fn wait(&self, query: &str, test: impl Fn(&[Value]) -> bool) -> Vec<Value> {
        let encoded: String = query.bytes().map(|byte| format!("%{byte:02X}")).collect();
        eventually(&format!("the right answer to {query}"), async || {
            let (status, body) = self.ports.get(&format!("/api/v1/query?query={encoded}")).await?;
            assert!([200, 503].contains(&status), "{query}: {body}");
            let answer: Value = serde_json::from_str(&body).ok()?;
            answer["data"]["result"].as_array().filter(|series| test(series)).cloned()
        })
        .await
    }

    pub async fn wait_value(&self, query: &str, value: u64) {
        self.wait(query, |series| series.len() == 1 && series[0]["value"][1] == value.to_string().as_str()).await;
    }
}

fn job(monitor: &Value, pods: &[Value]) -> Value {
    let (spec, endpoint) = (&monitor["spec"], &monitor["spec"]["podMetricsEndpoints"][0]);
    let is_selected = |pod: &&Value| {
        let (metadata, namespaces) = (&pod["metadata"], &spec["namespaceSelector"]);
        let mut labels = spec["selector"]["matchLabels"].as_object().unwrap().iter();
        labels.all(|(name, value)| metadata["labels"][name] == *value)
            && (namespaces["any"] == true
                || namespaces["matchNames"].as_array().unwrap().contains(&metadata["namespace"]))
    };
    let targets: Vec<_> = pods.iter().filter(is_selected).map(|pod| target(pod, &endpoint["port"])).collect();
    json!({
        "job_name": monitor["metadata"]["name"],
        "static_configs": targets,
        "relabel_configs": relabelings(&endpoint["relabelings"]),
        "metric_relabel_configs": relabelings(&endpoint["metricRelabelings"]),
    })
}

fn target(pod: &Value, port_name: &Value) -> Value {
    let (metadata, ports) = (&pod["metadata"], pod["spec"]["containers"][0]["ports"].as_array().unwrap());
    let port = &ports.iter().find(|port| port["name"] == *port_name).unwrap()["containerPort"];
    let mut labels = json!({"namespace": metadata["namespace"], "pod": metadata["name"]});
    for (name, value) in metadata["labels"].as_object().unwrap() {
        labels[format!("__meta_kubernetes_pod_label_{}", name.replace(['.', '/', '-'], "_"))] = value.clone();
    }
    json!({"targets": [format!("{}:{port}", text(&pod["status"]["podIP"]))], "labels": labels})
}

fn relabelings(rules: &Value) -> Vec<Map<String, Value>> {
    let renamed = |(key, value): (&String, &Value)| (key.replace("Label", "_label"), value.clone());
    rules.as_array().into_iter().flatten().map(|rule| rule.as_object().unwrap().iter().map(renamed).collect()).collect()
}
