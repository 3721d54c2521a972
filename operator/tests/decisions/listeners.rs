//! What clients outside Kubernetes are given, and who may connect.

use gantry_operator::certificates::Facts;
use gantry_operator::plan::{Action, Seed};
use gantry_protocol::scaling::{Stage, Survey};
use serde_json::{Value, json};

use crate::report::condition;
use crate::rolling::moves;
use crate::world::{NAMESERVERS, World};

fn node_ports() -> Value {
    let first = json!({"set": 0, "replica": 0, "nodePort": 31_000});
    let second = json!({"set": 0, "replica": 1, "advertisedHost": "proxy.example.com", "advertisedPort": 443});
    json!([{"name": "out", "type": "NodePort", "bootstrap": {"nodePort": 31_876}, "brokers": [first, second]}])
}

impl World {
    fn mapping(&mut self) -> Vec<String> {
        let file = self.object("ConfigMap", "demo-namesrv")["data"]["namesrv.conf"].as_str().unwrap();
        let lists = file.lines().filter_map(|line| line.strip_prefix("advertisedAddresses="));
        lists.flat_map(|list| list.split(',')).map(str::to_owned).collect()
    }

    /// The brokers' outside addresses in `namesrv.conf`, after checking that they are those of their Services in turn.
    fn mapped(&mut self) -> Vec<String> {
        let entries = self.mapping().into_iter().filter(|entry| !entry.starts_with("out/grpc="));
        let replicas = self.cluster.status.sets.iter().flat_map(|set| &set.replicas);
        let outside = entries.zip(replicas).map(|(entry, replica)| {
            entry.strip_prefix(&format!("out/{}:10911=", replica.cluster_ip.as_ref().unwrap())).unwrap().to_owned()
        });
        outside.collect()
    }

    fn let_read(&mut self, nameservers: &[&str]) {
        for pod in nameservers {
            let addresses = self.mapped().into_iter().collect();
            self.advertised.insert(((*pod).to_owned(), "out".to_owned()), addresses);
        }
    }

    fn provision(&mut self, service: &str, ip: &str) {
        self.object("Service", service)["status"] = json!({"loadBalancer": {"ingress": [{"ip": ip}]}});
        self.settle();
    }
}

#[test]
fn node_ports_are_given_with_the_pods_node_unless_overridden_and_follow_a_failover() {
    let mut world = World::running_with(json!({"listeners": node_ports(), "tls": {}}));
    assert_eq!(world.mapped(), ["demo-broker-0-0.nodes:31000", "proxy.example.com:443"]);
    let bootstrap = world.cluster.status.listeners[0].address.clone().unwrap();
    assert_eq!(bootstrap, "demo-namesrv-a.nodes:31876;demo-namesrv-b.nodes:31876");
    let names = Facts::of(&world.served()).unwrap().names;
    assert!(
        ["proxy.example.com", "demo-broker-0-0.nodes", "demo-namesrv-b.nodes"].iter().all(|it| names.contains(*it))
    );

    world.elect(0, &[0]);
    world.settle();
    let selector = &world.object("Service", "demo-broker-0-1-out")["spec"]["selector"];
    assert_eq!(selector["statefulset.kubernetes.io/pod-name"], "demo-broker-0-0");

    let port = world.object("Service", "demo-broker-0-1-out")["spec"]["ports"][0]["nodePort"].as_i64().unwrap();
    world.remove("Service", "demo-broker-0-1-out");
    world.cluster.status = world.status(0);
    assert!(world.settle().iter().any(|step| step.action == Action::Create(Seed::NodePort(port as i32))));
}

#[test]
fn a_listeners_grpc_endpoint_is_one_that_sdks_can_parse_and_the_nameservers_and_the_certificate_know_it() {
    let listener = |grpc| json!({"tls": {}, "listeners": [{"name": "out", "type": "NodePort", "grpc": grpc}]});
    let named = json!({"nodePort": 31_081, "advertisedHost": "{name}.example.com", "advertisedPort": 443});
    for (grpc, host, port) in
        [(json!({"nodePort": 31_081}), "demo-broker-0-0.nodes", 31_081), (named, "demo-grpc.example.com", 443)]
    {
        let mut world = World::running_with(listener(grpc));
        assert_eq!(world.cluster.status.listeners[0].grpc_address, Some(format!("{host}:{port}")));
        assert_eq!(world.mapping()[0], format!("out/grpc={host}:{port}"));
        assert!(Facts::of(&world.served()).unwrap().names.contains(host));
        let inside = world.object("Service", "demo-grpc")["spec"]["selector"].clone();
        let outside = &world.object("Service", "demo-grpc-out")["spec"];
        assert_eq!((&outside["selector"], &outside["ports"][0]["nodePort"]), (&inside, &json!(31_081)));
    }
}

#[test]
fn a_broker_without_an_address_of_its_own_borrows_one_and_the_cluster_says_what_it_waits_for() {
    let listener = json!({"name": "out", "type": "LoadBalancer", "annotations": {"dns": "{name}.example.com"}});
    let mut world = World::running_with(json!({"listeners": [listener]}));
    assert_eq!(
        world.object("Service", "demo-broker-0-1-out")["metadata"]["annotations"]["dns"],
        "demo-broker-0-1.example.com"
    );
    let waits = |world: &World, what: &str| {
        assert_eq!(
            condition(&world.status(0), "Ready"),
            format!("False ListenerNotReady: outside clients wait for {what}")
        );
    };
    world.provision("demo-namesrv-out", "203.0.113.1");
    waits(&world, "Service demo-grpc-out to have a load balancer");
    world.provision("demo-grpc-out", "203.0.113.9");
    world.provision("demo-broker-0-0-out", "203.0.113.2");
    assert_eq!(world.mapped(), ["203.0.113.2:10911"; 2]);
    waits(&world, "Service demo-broker-0-1-out to have a load balancer");
    world.let_read(&NAMESERVERS);

    world.provision("demo-broker-0-1-out", "203.0.113.2");
    waits(&world, "demo-broker-0-1-out to get another address than demo-broker-0-0-out's 203.0.113.2:10911");
    world.provision("demo-broker-0-1-out", "203.0.113.3");
    waits(&world, "demo-namesrv-a to give the outside addresses");
    world.let_read(&NAMESERVERS);
    assert!(condition(&world.status(0), "Ready").starts_with("True"));
}

#[test]
fn a_new_set_opens_only_once_every_nameserver_gives_its_outside_addresses() {
    let mut world = World::running_with(json!({"listeners": node_ports()}));
    world.let_read(&NAMESERVERS);
    world.edit(json!({"listeners": node_ports(), "brokers": {"sets": 2}}));
    world.settle();
    ["demo-broker-1-0", "demo-broker-1-1"].into_iter().for_each(|pod| world.start_broker(pod));
    world.elect_in("demo-broker-1", 0, &[0, 1]);
    world.surveys.insert("demo-broker-1".into(), Survey { stage: Stage::Hidden, ..Survey::default() });
    assert!(moves(&mut world).is_empty());
    assert!(world.plan().notes.outdated_pods.is_empty());
    let ordered = |world: &World| world.plan().errands.pop().unwrap().then.map(|order| order.stage);

    world.let_read(&NAMESERVERS[..1]);
    assert_eq!(ordered(&world), None);
    world.advertised.retain(|(pod, _), _| pod == NAMESERVERS[0]);
    assert_eq!(ordered(&world), None);
    world.let_read(&NAMESERVERS);
    assert_eq!(ordered(&world), Some(Stage::Open));
}

#[test]
fn a_removed_listener_or_policy_leaves_nothing_behind_and_restarts_no_broker() {
    let mut world = World::running_with(json!({"listeners": node_ports(), "networkPolicy": {}}));
    world.edit(json!({}));
    let services =
        ["namesrv", "grpc", "broker-0-0", "broker-0-1"].map(|name| format!("Delete Service demo-{name}-out"));
    assert_eq!(moves(&mut world), [&["Delete NetworkPolicy demo-rocketmq".to_owned()], &services[..]].concat());
    assert!(world.mapping().is_empty() && world.cluster.status.listeners.is_empty());
}

#[test]
fn the_policy_lets_in_members_the_operator_and_those_that_are_named_but_nobody_for_an_empty_list() {
    let peers = json!({"monitoring": [], "outside": [{"ipBlock": {"cidr": "10.0.0.0/8"}}]});
    let mut world = World::running_with(json!({"listeners": node_ports(), "networkPolicy": peers}));
    insta::assert_snapshot!(serde_yaml::to_string(&world.object("NetworkPolicy", "demo-rocketmq")["spec"]).unwrap());
}
