//! The Kubernetes parts of docs/migration.md.

use gantry_tests::{numbered, repository, until};
use serde_json::{Value, json};

use crate::support::{Namespace, condition, resource, run, small, text};

const FIRST_CLAIM: &str = "data-demo-broker-0-0";

#[tokio::test]
#[ignore = "needs Kubernetes"]
async fn an_imported_store_is_served_and_a_copy_of_its_volume_is_restored() {
    let namespace = Namespace::new("import");
    let archive = std::fs::read(repository("tests/peer/stores/5.5.0.tar.gz")).unwrap();
    on_claim(&namespace, "apache-store", "tar -xzf - -C /volume", &archive);
    let operator = Namespace::of_operator().get("deployment/gantry-operator");
    let image = text(&operator["spec"]["template"]["spec"]["containers"][0]["image"]);
    let example = std::fs::read_to_string(repository("examples/import.yaml")).unwrap();
    run(&mut namespace.command("apply -f -"), example.replace("gantry:dev", image).replace("10Gi", "1Gi").as_bytes())
        .unwrap();
    namespace.wait("job/import-demo-broker-0", "to succeed", |job| condition(job, "Complete")["status"] == "True");
    assert!(namespace.kubectl("logs job/import-demo-broker-0").contains("passed its check"));
    namespace.kubectl("delete job import-demo-broker-0 --cascade=foreground");

    namespace.apply(&small(1, 2));
    assert_eq!(namespace.ready()["sets"][0]["master"], "demo-broker-0-0");
    namespace.wait("rmq/demo", "to be whole", |cluster| cluster["status"]["inSync"] == "2/2");
    namespace.switch_over("demo-broker-0-1");
    namespace.assert_delivers("jobs", &numbered("job", 0..6)).await;
    let verdict = namespace.kubectl("exec demo-broker-0-1 -- gantry store verify /var/lib/gantry/store");
    assert!(verdict.contains("The store is sound"), "{verdict}");

    // The lab has no snapshots, so the copy is made of a stopped replica.
    let stop = || {
        namespace.kubectl("delete rmq demo");
        namespace.wait("pods,leases -l rocketmq.gantry.dev/cluster", "to go", |list| list["items"] == json!([]));
    };
    stop();
    let copy = on_claim(&namespace, "data-demo-broker-0-1", "tar -czf - -C /volume store | base64", b"");
    namespace.kubectl(&format!("delete pvc {FIRST_CLAIM} data-demo-broker-0-1"));
    on_claim(&namespace, FIRST_CLAIM, "base64 -d | tar -xzf - -C /volume", copy.as_bytes());
    namespace.kubectl(&format!("label pvc {FIRST_CLAIM} rocketmq.gantry.dev/cluster=demo"));
    namespace.apply(&small(1, 2));
    namespace.wait("rmq/demo", "to be whole", |cluster| cluster["status"]["inSync"] == "2/2");
    namespace.assert_delivers("jobs", &numbered("job", 0..6)).await;
}

#[tokio::test]
#[ignore = "needs Kubernetes"]
async fn a_cluster_joins_the_nameservers_of_another_and_takes_its_writes() {
    let namespace = Namespace::new("migrate");
    namespace.apply(&small(1, 1));
    let address = text(&namespace.ready()["nameServers"]["address"]).to_owned();
    namespace.create_topic("orders", &["demo-broker-0-0"]).await;
    let mut spec = small(1, 1)["spec"].take();
    spec["brokers"]["externalNameServers"] = json!([address]);
    namespace.apply(&resource("new", spec));
    namespace.wait_reason("new", "Ready", "Ready");
    let nameserver = namespace.nameservers().remove(0);
    until("the new set", async || nameserver.cluster_info().await.broker_addr_table.contains_key("new-broker-0")).await;

    let migrate = |step: &str| {
        namespace.kubectl(&format!(
            "exec new-broker-0-0 -- gantry migrate {step} -n {address} --from demo --to new --settle 1"
        ))
    };
    migrate("prepare");
    migrate("switch");
    let receipts = namespace.go_client().await.send("orders", numbered("order", 0..8)).await;
    assert!(receipts.iter().all(|receipt| receipt.queue.broker == "new-broker-0"), "{receipts:?}");
    assert!(migrate("status --wait").contains("demo is drained"));
}

/// Runs a script with the claim at `/volume`, as the brokers' user. It makes the claim if there is none.
fn on_claim(namespace: &Namespace, claim: &str, script: &str, input: &[u8]) -> String {
    let object = |kind: &str, name: &str, spec: Value| json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, "spec": spec});
    if namespace.try_kubectl(&format!("get pvc {claim}")).is_err() {
        let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
        namespace.apply(&object("PersistentVolumeClaim", claim, spec));
    }
    let container = json!({"name": "shell", "image": std::env::var("GANTRY_TEST_SHELL_IMAGE").unwrap(),
        "command": ["sleep", "3600"], "volumeMounts": [{"name": "volume", "mountPath": "/volume"}],
        "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}}});
    let user = json!({"runAsNonRoot": true, "runAsUser": 65532, "fsGroup": 65532, "seccompProfile": {"type": "RuntimeDefault"}});
    let spec = json!({"containers": [container], "securityContext": user, "terminationGracePeriodSeconds": 0,
        "volumes": [{"name": "volume", "persistentVolumeClaim": {"claimName": claim}}]});
    namespace.wait("serviceaccount/default", "to exist", |_| true);
    namespace.apply(&object("Pod", "shell", spec));
    namespace.wait("pod/shell", "to start", |pod| condition(pod, "Ready")["status"] == "True");
    let output = run(namespace.command("exec -i shell -- sh -c").arg(script), input).unwrap();
    namespace.kubectl("delete pod shell");
    output
}
