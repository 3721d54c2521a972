//! `examples/minimal.yaml`, from `kubectl apply` to the official clients.

use gantry_protocol::body::{SubscriptionGroupConfig, TopicConfig};
use gantry_tests::{Admin, Driver, Sdk, Subscription, bodies, cannot_run, numbered, until};
use serde_json::Value;

use crate::support::{Namespace, text};

const MESSAGES: usize = 40;

#[tokio::test]
#[ignore = "needs Kubernetes"]
async fn the_example_serves_every_official_client_and_its_slave_holds_everything() {
    let namespace = Namespace::new("example");
    namespace.apply_example("minimal.yaml");
    let status = namespace.ready();
    let master = text(&status["sets"][0]["master"]);
    let slave = if master == "demo-broker-0-0" { "demo-broker-0-1" } else { "demo-broker-0-0" };
    assert_is_shown(&namespace, master, slave);
    assert_brokers_may_use_only_their_lease(&namespace);

    for sdk in Sdk::ALL {
        namespace.create_topic(sdk.name(), &[master]).await;
    }
    let mut served = Vec::new();
    for sdk in [Sdk::Go, Sdk::Java4, Sdk::Java5] {
        let Some(mut client) = client(&namespace, &status, sdk).await else { continue };
        let (name, sent) = (sdk.name(), numbered(sdk.name(), 0..MESSAGES));
        client.send(name, &sent).await;
        client.subscribe(&Subscription::new(name, name)).await;
        assert_eq!(bodies(&client.receive(MESSAGES).await), sent);
        let master = namespace.broker(master);
        until("the group to commit", async || holdings(&master, name).await.is_consumed()).await;
        served.push((name, holdings(&master, name).await));
    }

    // A slave relays requests to its master, so only once it leads does it answer from its own copy.
    namespace.switch_over(slave);
    let former_slave = namespace.broker(slave);
    for (name, on_master) in served {
        assert_eq!(on_master.queues.concat().len(), MESSAGES);
        assert_eq!(holdings(&former_slave, name).await, on_master);
    }
}

async fn client(namespace: &Namespace, status: &Value, sdk: Sdk) -> Option<Driver> {
    if sdk == Sdk::Go {
        return Some(namespace.go_client().await);
    }
    if std::env::var("GANTRY_TEST_DIRECT").as_deref() != Ok("true") {
        cannot_run(
            "Java clients run on this machine: set GANTRY_TEST_DIRECT=true if it reaches cluster DNS and Services",
        );
        return None;
    }
    // One of the two goes through the VIP port.
    let properties: &[&str] = if sdk == Sdk::Java4 { &["com.rocketmq.sendMessageWithVIPChannel=true"] } else { &[] };
    Some(Driver::start_with(sdk, text(&status["nameServers"]["address"]), properties).await)
}

fn assert_is_shown(namespace: &Namespace, master: &str, slave: &str) {
    let table = namespace.kubectl("get rmq --no-headers");
    let address = format!("demo-namesrv.{}.svc:9876", namespace.name);
    assert_eq!(
        table.split_whitespace().collect::<Vec<_>>()[..7],
        ["demo", "True", "Ready", "1/1", "2/2", "True", &address]
    );
    assert_eq!(namespace.names("pods -l rocketmq.gantry.dev/role=master"), [master]);
    assert_eq!(namespace.names("pods -l rocketmq.gantry.dev/role=slave"), [slave]);
    let events = namespace.kubectl("events --for rmq/demo");
    for note in ["Created StatefulSet demo-broker-0", &format!("{master} is master of demo-broker-0")] {
        assert!(events.contains(note), "no Event says {note:?}:\n{events}");
    }
    if namespace.list("nodes").iter().filter(|node| node["spec"]["taints"].is_null()).count() > 1 {
        let node = |pod| namespace.get(&format!("pod/{pod}"))["spec"]["nodeName"].take();
        assert_ne!(node(master), node(slave));
    }
}

fn assert_brokers_may_use_only_their_lease(namespace: &Namespace) {
    let account = format!("system:serviceaccount:{}:demo-broker-0", namespace.name);
    let may = |action| namespace.try_kubectl(&format!("auth can-i {action} --as {account}")).is_ok();
    let actions = ["update lease/demo-broker-0", "update lease/demo-broker-1", "create leases", "get secrets"];
    assert_eq!(actions.map(may), [true, false, false, false]);
}

/// What a broker has of a topic, and of the group of the same name.
#[derive(Debug, PartialEq)]
struct Holdings {
    topic: TopicConfig,
    group: SubscriptionGroupConfig,
    queues: [Vec<String>; 2],
    offsets: [Option<u64>; 2],
}

impl Holdings {
    fn is_consumed(&self) -> bool {
        self.offsets == self.queues.each_ref().map(|queue| Some(queue.len() as u64))
    }
}

async fn holdings(broker: &Admin, name: &str) -> Holdings {
    Holdings {
        topic: broker.topics().await.topic_config_table[name].clone(),
        group: broker.groups().await.subscription_group_table[name].clone(),
        queues: [broker.read_queue(name, 0).await, broker.read_queue(name, 1).await],
        offsets: [broker.consumer_offset(name, name, 0).await, broker.consumer_offset(name, name, 1).await],
    }
}
