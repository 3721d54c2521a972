//! Kubernetes' own HorizontalPodAutoscaler, fed by a small external metrics API, as KEDA would feed it.

use serde_json::json;

use crate::support::{Namespace, Undo, is_in_lab, run, small};

const API: &str = "v1beta1.external.metrics.k8s.io";

#[test]
#[ignore = "needs Kubernetes"]
fn an_hpa_adds_sets_and_drains_them() {
    if !is_in_lab() {
        return;
    }
    let namespace = Namespace::new("hpa");
    namespace.apply(&small(1, 1));
    namespace.start_client_pod();
    let shell = |script: &str| run(namespace.command("exec client -- sh -c").arg(script), b"").unwrap();
    shell("echo 190 >/tmp/load; /tmp/go-driver --metrics-api /tmp/load </dev/null >/dev/null 2>&1 &");
    namespace.kubectl("expose pod client --name metrics --port 443 --target-port 8443");
    let _unregister = Undo(format!("delete apiservice {API}"));
    let service = json!({"group": "external.metrics.k8s.io", "version": "v1beta1", "groupPriorityMinimum": 100,
        "versionPriority": 100, "insecureSkipTLSVerify": true, "service": {"namespace": namespace.name, "name": "metrics"}});
    namespace
        .apply(&json!({"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": {"name": API},
        "spec": service}));

    let metric = json!({"metric": {"name": "load"}, "target": {"type": "AverageValue", "averageValue": "100"}});
    let spec = json!({
        "scaleTargetRef": {"apiVersion": "rocketmq.gantry.dev/v1alpha1", "kind": "RocketMQCluster", "name": "demo"},
        "maxReplicas": 4,
        "metrics": [{"type": "External", "external": metric}],
        "behavior": {"scaleDown": {"stabilizationWindowSeconds": 0}},
    });
    namespace.apply(
        &json!({"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": "demo"},
        "spec": spec}),
    );
    namespace.wait_phases(&["Serving"; 2]);

    shell("echo 10 >/tmp/load");
    namespace.wait_phases(&["Serving", "Draining"]);
    assert_eq!(namespace.get("rmq/demo")["spec"]["brokers"]["sets"], 1);
    assert_eq!(namespace.broker_runs().len(), 2);
}
