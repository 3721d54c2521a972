//! What happens to messages when their cluster is deleted.

use gantry_tests::numbered;
use serde_json::json;

use crate::support::{Namespace, condition, small};

const CLAIM: &str = "pvc/data-demo-broker-0-0";

#[tokio::test]
#[ignore = "needs Kubernetes"]
async fn volumes_outlive_their_cluster_unless_the_spec_says_otherwise() {
    let namespace = Namespace::new("volumes");
    let when_deleted = |policy, owned| {
        namespace.patch("rmq/demo", json!({"spec": {"brokers": {"storage": {"whenDeleted": policy}}}}));
        namespace.wait(CLAIM, "to follow the spec", |claim| claim["metadata"]["ownerReferences"].is_array() == owned);
    };
    let delete_cluster = || {
        namespace.kubectl("delete rmq demo");
        let owned =
            "pods,services,configmaps,secrets,serviceaccounts,statefulsets,deployments,leases,pdb,roles,rolebindings";
        namespace.wait(&format!("{owned} -l rocketmq.gantry.dev/cluster"), "to go", |list| list["items"] == json!([]));
    };
    namespace.apply(&small(1, 1));
    namespace.ready();
    namespace.create_topic("orders", &["demo-broker-0-0"]).await;
    let sent = numbered("order", 0..20);
    namespace.go_client().await.send("orders", &sent).await;

    // A change of mind must be honoured too.
    when_deleted("Delete", true);
    when_deleted("Retain", false);
    delete_cluster();
    namespace.apply(&small(1, 1));
    namespace.ready();

    // Only the cluster takes the volumes with it. Its StatefulSet does not.
    when_deleted("Delete", true);
    let set = namespace.replace("statefulset/demo-broker-0", |_| true);
    namespace.wait("pod/demo-broker-0-0", "to be ready again", |pod| {
        pod["metadata"]["ownerReferences"][0]["uid"] == set["metadata"]["uid"]
            && condition(pod, "Ready")["status"] == "True"
    });
    namespace.assert_delivers("orders", &sent).await;

    delete_cluster();
    namespace.wait("pvc", "to go", |list| list["items"] == json!([]));
}
