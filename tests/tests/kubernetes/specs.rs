//! Specs that are refused, and specs that cannot be carried out.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::support::{Namespace, condition, resource, run, small, text};

fn message<'a>(cluster: &'a Value, kind: &str) -> &'a str {
    text(&condition(cluster, kind)["message"])
}

fn assert_refused(namespace: &Namespace, cluster: &Value, sentence: &str) {
    let errors = namespace.try_apply(cluster).expect_err(&format!("{cluster} must be refused"));
    assert!(errors.contains(sentence), "{cluster} was refused without {sentence:?}: {errors}");
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_bad_spec_is_refused_with_a_sentence_that_says_what_to_change() {
    let namespace = Namespace::without_pods("refused");
    for (name, sentence) in
        [(&*"a".repeat(41), "shorten metadata.name"), ("1st", "start with a letter"), ("a.b", "no dots")]
    {
        assert_refused(&namespace, &resource(name, json!({})), sentence);
    }
    let everywhere =
        json!({"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": "a", "namespaceSelector": {}}]});
    let specs = [
        (json!({"image": ""}), "give an image name"),
        (json!({"nameServers": {"replicas": 0}}), "choose 1 to 9 nameservers"),
        (json!({"nameServers": {"config": {"listenPort": 1}}}), "remove listenPort: the operator sets"),
        (json!({"nameServers": {"podAnnotations": {"rocketmq.gantry.dev/revision": "1"}}}), "remove annotations under"),
        (json!({"brokers": {"sets": 65}}), "choose 1 to 64 replica sets"),
        (json!({"brokers": {"replicas": -1}}), "choose 1 to 5 replicas"),
        (json!({"brokers": {"minInSync": 3}}), "choose a minInSync from 1 to the number of replicas"),
        (json!({"brokers": {"autoscaling": {"maxSets": 3}}}), "give targetMessagesPerSecond or targetBytesPerSecond"),
        (
            json!({"brokers": {"autoscaling": {"minSets": 4, "maxSets": 3, "targetBytesPerSecond": 1}}}),
            "not above maxSets",
        ),
        (json!({"brokers": {"storage": {"autoGrow": {"limit": "5Gi"}}}}), "that is not below size"),
        (json!({"brokers": {"replica": 3}}), "unknown field \"spec.brokers.replica\""),
        (json!({"brokers": {"storage": {"size": "10GB"}}}), "with its unit, such as 10Gi"),
        (json!({"brokers": {"storage": {"size": "500m"}}}), "at least 256Mi"),
        (json!({"brokers": {"config": {"brokerRole": "SLAVE"}}}), "remove brokerRole: the replicas of a set elect"),
        (json!({"brokers": {"env": [{"name": "POD_NAME"}]}}), "remove POD_NAME"),
        (json!({"brokers": {"podLabels": {"rocketmq.gantry.dev/role": "master"}}}), "remove labels under"),
        (json!({"brokers": {"resources": {"limits": {"memory": "4GB"}}}}), "limits.memory in body should match"),
        (
            json!({"brokers": {"config": {"tls.server.mode": "enforcing"}}}),
            "remove tls.server.mode: it follows from spec.tls",
        ),
        (json!({"tls": {"secretName": "other/tls"}}), "secretName in body should match"),
        (json!({"tls": {"mode": "disabled", "clientAuth": "require"}}), "client certificates need TLS"),
        (json!({"listeners": [{"name": "headless", "type": "NodePort"}]}), "name a listener with"),
        (
            json!({"brokers": {"config": {"namesrvAddressServer": "http://localhost"}}}),
            "spec.brokers.externalNameServers",
        ),
        (json!({"brokers": {"externalNameServers": ["a:1;b:2"]}}), "externalNameServers[0] in body should match"),
        (json!({"brokers": {"priorityClassName": "system-node-critical"}}), "choose a priority class of your own"),
        (json!({"brokers": {"securityContext": {"seLinuxOptions": {"type": "spc_t"}}}}), "pods stay confined"),
        (json!({"nameServers": {"affinity": {"podAntiAffinity": everywhere}}}), "keep others' pods off nodes"),
    ];
    for (spec, sentence) in specs {
        assert_refused(&namespace, &resource("demo", spec), sentence);
    }
}

#[test]
#[ignore = "needs Kubernetes"]
fn an_edit_that_could_lose_messages_is_refused() {
    let namespace = Namespace::without_pods("edited");
    namespace.apply(&small(2, 2));
    let with_storage = |storage| {
        let mut cluster = small(2, 2);
        cluster["spec"]["brokers"]["storage"] = storage;
        cluster
    };
    assert_refused(&namespace, &with_storage(json!({"size": "1000Mi"})), "volumes cannot shrink");
    assert_refused(&namespace, &with_storage(json!({"size": "1Gi", "storageClassName": "a"})), "keep storageClassName");

    namespace.wait("statefulset/demo-broker-1", "to exist", |_| true);
    namespace.apply(&with_storage(json!({"size": "1024Mi"})));
    namespace.wait_reason("demo", "Reconciled", "Applied");
}

#[test]
#[ignore = "needs Kubernetes"]
fn the_examples_and_the_longest_name_without_a_spec_are_carried_out() {
    let namespace = Namespace::without_pods("accepted");
    let name = "a".repeat(40);
    namespace.apply_example("production.yaml");
    namespace.apply_example("topics.yaml");
    namespace.apply_example("secure.yaml");
    let mut bare = resource(&name, json!({}));
    bare.as_object_mut().unwrap().remove("spec");
    namespace.apply(&bare);
    for (cluster, last_set) in [("orders", 1), ("secure", 0), (&name, 0)] {
        namespace.wait(&format!("statefulset/{cluster}-broker-{last_set}"), "to exist", |_| true);
        namespace.wait_reason(cluster, "Reconciled", "Applied");
    }
    for object in ["networkpolicy/secure-rocketmq", "secret/shop-credentials"] {
        namespace.wait(object, "to exist", |_| true);
    }
    let port = |service: &Value| service["spec"]["ports"][0]["nodePort"].clone();
    let first = port(&namespace.get("service/secure-namesrv-outside"));
    namespace
        .wait("rmq/secure", "to note the port", |it| it["status"]["listeners"][0]["services"][0]["nodePort"] == first);
    assert_eq!(port(&namespace.replace("service/secure-namesrv-outside", |_| true)), first);
    let file = namespace.get("configmap/orders-broker-1")["data"]["orders-broker-1-2.conf"].take();
    for line in ["fileReservedTime=168", "autoCreateTopicEnable=false", "flushDiskType=SYNC_FLUSH"] {
        assert!(text(&file).lines().any(|written| written == line), "{line} is not in {file}");
    }
}

#[test]
#[ignore = "needs Kubernetes"]
fn clusters_that_cannot_be_carried_out_say_why_and_stall_no_other() {
    let namespace = Namespace::without_pods("bad");
    namespace.kubectl("create configmap taken-broker-0 --from-literal mine=yes");
    let foreign = namespace.get("configmap/taken-broker-0");
    let bad = [
        ("unreadable", json!({"resources": {"limits": {"cpu": true}}}), "InvalidSpec", "the spec cannot be read"),
        ("nested", json!({"config": {"a": {"b": 1}}}), "InvalidSpec", "spec.brokers.config.a must be a string"),
        ("refused", json!({"podLabels": {"team": "a b"}}), "WriteFailed", "cannot create StatefulSet refused-broker-0"),
        ("taken", json!({}), "NameTaken", "ConfigMap taken-broker-0 exists and belongs to someone else"),
    ];
    for (name, brokers, reason, sentence) in bad {
        namespace.apply(&resource(name, json!({"brokers": brokers})));
        let cluster = namespace.wait_reason(name, "Reconciled", reason);
        assert!(message(&cluster, "Reconciled").contains(sentence), "{cluster:#}");
    }
    namespace.apply(&small(1, 1));
    namespace.wait("statefulset/demo-broker-0", "to exist", |_| true);
    assert_eq!(namespace.names("statefulsets"), ["demo-broker-0"]);
    assert_eq!(namespace.get("configmap/taken-broker-0"), foreign);

    namespace.kubectl("delete configmap taken-broker-0");
    namespace.apply(&resource("unreadable", json!({})));
    for name in ["unreadable", "taken"] {
        namespace.wait(&format!("statefulset/{name}-broker-0"), "to exist", |_| true);
    }
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_bad_config_value_is_explained_and_cured_by_an_edit_and_never_reaches_a_running_broker() {
    let namespace = Namespace::new("config");
    let with_flush = |value| {
        let mut cluster = small(1, 1);
        cluster["spec"]["brokers"]["config"] = json!({"flushDiskType": value});
        cluster
    };
    namespace.apply(&with_flush("订单\nlistenPort=1"));
    let cluster = namespace.wait("rmq/demo", "to explain the crash", |cluster| {
        condition(cluster, "Ready")["message"].as_str().is_some_and(|message| message.contains("exited with code 1"))
    });
    for part in ["demo-broker-0-0", "flushDiskType", r"订单\nlistenPort=1"] {
        assert!(message(&cluster, "Ready").contains(part), "{part} is not in {cluster:#}");
    }

    namespace.apply(&with_flush("SYNC_FLUSH"));
    namespace.ready();
    let (runs, file) = (namespace.broker_runs(), namespace.get("configmap/demo-broker-0"));
    namespace.apply(&with_flush("SOON"));
    let cluster = namespace.wait_reason("demo", "UpToDate", "InvalidConfig");
    assert!(message(&cluster, "UpToDate").contains(r#"flushDiskType: bad value "SOON""#), "{cluster:#}");
    namespace.apply(&with_flush("SYNC_FLUSH"));
    namespace.wait_reason("demo", "UpToDate", "Current");
    assert_eq!((namespace.broker_runs(), namespace.get("configmap/demo-broker-0")), (runs, file));
}

#[test]
#[ignore = "needs Kubernetes"]
fn the_resources_of_every_release_fit_the_present_crds() {
    let namespace = Namespace::without_pods("releases");
    let releases = gantry_tests::repository("tests/releases").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let read = |release: PathBuf| {
        serde_json::from_slice::<Vec<Value>>(&std::fs::read(release.join("resources.json")).unwrap())
    };
    let mut resources: Vec<_> = releases.filter(|path| path.is_dir()).flat_map(|path| read(path).unwrap()).collect();
    resources.retain(|resource| resource["kind"] != "Lease");
    assert!(resources.len() >= 4);
    for mut resource in resources {
        resource["metadata"] = json!({"name": resource["metadata"]["name"]});
        let mut create = namespace.command("create --dry-run=server --validate=strict -f -");
        run(&mut create, resource.to_string().as_bytes()).unwrap();
    }
}
