//! Restarts, upgrades and removal of the operator itself.

use std::process::Command;

use gantry_tests::repository;
use serde_json::{Value, json};

use crate::support::{Namespace, resource, run, small, text, wait_for};

const CRD: &str = "crd/rocketmqclusters.rocketmq.gantry.dev";
const OWNED: &str =
    "rmq,services,configmaps,secrets,serviceaccounts,statefulsets,deployments,leases,roles,rolebindings";

#[tokio::test]
#[ignore = "needs Kubernetes"]
async fn a_new_leader_keeps_clusters_of_one_name_apart_and_writes_nothing_to_them() {
    let namespaces = [Namespace::new("left"), Namespace::new("right")];
    let mut cluster = small(1, 1);
    // The API server rewrites or drops all of these, so they never read back as they were written.
    cluster["spec"]["brokers"]["resources"] = json!({"requests": {"cpu": 0.05, "memory": "0.125Gi"}, "limits": {}});
    cluster["spec"]["brokers"]["env"] = json!([{"name": "EMPTY", "value": ""}]);
    cluster["spec"]["brokers"]["tolerations"] = json!([]);
    namespaces.iter().for_each(|namespace| namespace.apply(&cluster));
    namespaces.iter().for_each(|namespace| drop(namespace.ready()));
    let before = namespaces.each_ref().map(settled_activity);

    assert_eq!(Namespace::of_operator().get("deployment/gantry-operator")["status"]["readyReplicas"], 2);
    Namespace::restart_operator();

    for (namespace, before) in namespaces.iter().zip(before) {
        if let Some(requests) = &before.requests {
            assert!(requests.writes > 0, "the audit log must show the writes that made the cluster");
            wait_for("the new leader to reconcile", || {
                let reads = activity(namespace).requests.unwrap().reads;
                if reads > requests.reads { Ok(()) } else { Err("it has read nothing".to_owned()) }
            });
        }
        let after = settled_activity(namespace);
        assert_eq!(after.versions, before.versions);
        assert_eq!(after.requests.map(|requests| requests.writes), before.requests.map(|requests| requests.writes));

        let own = format!("{}:10911", text(&namespace.ready()["sets"][0]["replicas"][0]["clusterIP"]));
        let known = namespace.nameservers()[0].cluster_info().await.broker_addr_table;
        let addresses: Vec<_> = known.values().flat_map(|set| set.broker_addrs.values()).collect();
        assert_eq!(addresses, [&own]);
    }
}

#[derive(Debug, PartialEq)]
struct Activity {
    versions: Vec<Value>,
    /// Only an audit log shows a write that changes nothing, and only the lab has one.
    requests: Option<Requests>,
}

/// By the operator and the brokers.
#[derive(Debug, PartialEq)]
struct Requests {
    reads: usize,
    writes: usize,
}

fn activity(namespace: &Namespace) -> Activity {
    let requests = std::env::var_os("GANTRY_TEST_AUDIT_LOG").map(|path| {
        let log = std::fs::read_to_string(path).unwrap();
        let lines = log.lines().filter(|line| line.contains(&namespace.name));
        let entries = lines.filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let (reads, writes): (Vec<_>, Vec<_>) = entries.partition(|entry| entry["verb"] == "list");
        Requests { reads: reads.len(), writes: writes.len() }
    });
    let versions = namespace.list(OWNED).iter().map(|object| object["metadata"]["resourceVersion"].clone()).collect();
    Activity { versions, requests }
}

/// Waits for three seconds in which nothing happens.
fn settled_activity(namespace: &Namespace) -> Activity {
    wait_for("the cluster to settle", || {
        let before = activity(namespace);
        std::thread::sleep(std::time::Duration::from_secs(3));
        let after = activity(namespace);
        if after == before { Ok(after) } else { Err(format!("{before:?} became {after:?}")) }
    })
}

#[test]
#[ignore = "needs Kubernetes"]
fn helm_upgrades_the_crd_confines_the_operator_and_leaves_clusters_in_place_when_it_uninstalls() {
    let helm = |arguments: &str, input: &str| {
        let mut command = Command::new("helm");
        command.current_dir(repository("charts")).args(["--namespace", "gantry-system"]).args(arguments.split(' '));
        run(&mut command, input.as_bytes())
    };
    let namespace = Namespace::without_pods("helm");
    namespace.apply(&small(1, 1));
    let set = namespace.wait("statefulset/demo-broker-0", "to exist", |_| true);
    let values = helm("get values gantry -o json", "").unwrap();
    let image = serde_json::from_str::<Value>(&values).unwrap()["image"].take();
    let image = format!("{}:{}", text(&image["repository"]), text(&image["tag"]));
    assert_eq!(set["spec"]["template"]["spec"]["containers"][0]["image"], image);
    let refusal = helm("upgrade gantry ./gantry --reuse-values --set replica=3", "").unwrap_err();
    assert!(refusal.contains("replica"), "{refusal}");

    // As if an earlier release had installed a CRD without the short name.
    let remove = r#"[{"op":"remove","path":"/spec/names/shortNames"}]"#;
    namespace.kubectl(&format!("patch {CRD} --type json --patch {remove}"));
    namespace.apply(&resource("pinned", json!({"image": image})));
    let pinned = namespace.wait("statefulset/pinned-broker-0", "to exist", |_| true);
    let next = if std::env::var_os("GANTRY_TEST_IMAGE").is_none() { " --set image.tag=next" } else { "" };
    let confined = format!("--set watchNamespaces={{{}}}", namespace.name);
    helm(&format!("upgrade gantry ./gantry --reuse-values --wait {confined}{next}"), "").unwrap();
    let outsider = Namespace::without_pods("outsider");
    outsider.apply(&small(1, 1));
    assert_eq!(namespace.get(CRD)["spec"]["names"]["shortNames"], json!(["rmq"]));
    if !next.is_empty() {
        namespace.wait("statefulset/demo-broker-0", "to follow the chart", |set| {
            set["spec"]["template"]["spec"]["containers"][0]["image"] == "gantry:next"
        });
        namespace.patch("rocketmqclusters/pinned", json!({"spec": {"brokers": {"replicas": 3}}}));
        let seen = namespace.wait("statefulset/pinned-broker-0", "to grow", |set| set["spec"]["replicas"] == 3);
        assert_eq!(seen["spec"]["template"], pinned["spec"]["template"]);
    }
    let may_read_secrets = |namespace: &Namespace| {
        namespace.try_kubectl("auth can-i get secrets --as system:serviceaccount:gantry-system:gantry-operator").is_ok()
    };
    assert_eq!([&namespace, &outsider, &Namespace::of_operator()].map(may_read_secrets), [true, false, false]);
    assert_eq!(outsider.get("rocketmqclusters/demo")["status"], Value::Null);

    helm("uninstall gantry --wait", "").unwrap();
    assert_eq!(namespace.get("rocketmqclusters/demo")["metadata"]["deletionTimestamp"], Value::Null);
    helm("install gantry ./gantry --wait --values -", &values).unwrap();
    namespace.patch("rocketmqclusters/demo", json!({"spec": {"brokers": {"replicas": 2}}}));
    let grown = namespace.wait("statefulset/demo-broker-0", "to grow", |set| set["spec"]["replicas"] == 2);
    assert_eq!(grown["metadata"]["uid"], set["metadata"]["uid"]);
    outsider.wait("statefulset/demo-broker-0", "to exist", |_| true);
}
