//! Which endpoints a client is given.

use gantry_grpc::api::{QueryRouteRequest, QueryRouteResponse, Resource, StatusResponse};
use gantry_grpc::routes;
use gantry_protocol::body::SubscriptionGroupConfig;
use gantry_tests::fake_api::FakeApi;
use gantry_tests::grpc::{GrpcDriver, Letter, Line, from_the_start, route_endpoints};
use gantry_tests::{Admin, Cluster, Maker, Sdk, Server, eventually, now_ms, numbered, until};

use super::by_hand::{message, receive, send};
use super::{assert_mentions, bodies};
use crate::exposure::PortMap;
use crate::replication_elected::Set;

/// Nothing connects to `dialled`: it is only what the client says.
async fn endpoints(broker: &Server, dialled: &str) -> Vec<String> {
    route_endpoints(&broker.grpc_endpoint(), dialled, "orders").await
}

#[tokio::test]
async fn a_lone_broker_behind_a_published_port_gives_out_that_port() {
    let cluster = Cluster::start("").await;
    cluster.create_topic("orders", 1).await;
    assert_eq!(endpoints(&cluster.broker, "127.0.0.9:31081").await, ["127.0.0.9:31081"]);
    // The same address might now lead to either.
    let _other = Server::broker(&cluster.nameserver.address(), "brokerName=broker-b").await;
    assert_eq!(endpoints(&cluster.broker, "127.0.0.9:31081").await, [cluster.broker.address()]);
}

#[tokio::test]
async fn a_slave_with_a_fixed_role_names_its_master_and_refuses_to_stand_in_for_it() {
    let cluster = Cluster::start("").await;
    cluster.create_topic("orders", 1).await;
    let slave = Server::broker(&cluster.nameserver.address(), "brokerRole=SLAVE brokerId=1").await;
    until("the slave to have the topic", async || {
        slave.admin().topics().await.topic_config_table.contains_key("orders")
    })
    .await;
    assert_eq!(endpoints(&slave, &slave.grpc_endpoint()).await, [cluster.broker.address()]);
    let line = Line::open(&slave.grpc_endpoint()).await;
    let sent: StatusResponse = line.call("SendMessage", &send(&[message("astray", |_| {})])).await;
    for response in [sent, line.call("ReceiveMessage", &receive(10_000)).await] {
        assert_mentions(&response.status.unwrap().message, &["not the master"]);
    }
}

#[tokio::test]
async fn each_set_is_reached_at_its_own_address_on_the_listener_that_the_client_came_by() {
    let mut nameserver = Server::new_nameserver(Maker::Gantry, "");
    let listener = format!("127.0.0.1:{}", nameserver.ports().spare());
    nameserver.set("listeners", format!("outside:{}", nameserver.ports().spare()));
    nameserver.start().await;
    let (mut sets, mut maps, mut subscription) = (Vec::new(), Vec::new(), None);
    for name in ["broker-a", "broker-b"] {
        let set = Server::broker(&nameserver.address(), &format!("brokerName={name}")).await;
        set.admin().create_topic("orders", 1).await;
        subscription = Some(from_the_start(&set.admin(), SubscriptionGroupConfig::new("billing"), "orders", 1).await);
        maps.push(PortMap::to(set.address()).await);
        sets.push(set);
    }
    let gate = PortMap::to(sets[0].grpc_endpoint()).await;
    let mapped = sets.iter().zip(&maps).map(|(set, map)| format!(",outside/{}={}", set.address(), map.address));
    nameserver.set("advertisedAddresses", format!("outside/grpc={}{}", gate.address, String::from_iter(mapped)));
    nameserver.write_config();
    until("the edit to be taken", async || Admin::new(&listener).route("orders").await.is_some()).await;

    let outside = [maps[0].address.as_str(), &maps[1].address];
    let remoting = Admin::new(&listener).route("orders").await.unwrap().broker_datas;
    assert_eq!(Vec::from_iter(remoting.iter().map(|set| &set.broker_addrs[&0])), outside);
    for dialled in [&gate.address, &gate.address.replace("127.0.0.1", "127.0.0.9"), &maps[1].address] {
        assert_eq!(endpoints(&sets[0], dialled).await, outside, "by {dialled}");
    }
    assert_eq!(endpoints(&sets[0], &sets[0].grpc_endpoint()).await, [sets[0].address(), sets[1].address()]);

    let mut client = GrpcDriver::start(Sdk::GrpcPython, &gate.address).await;
    client.subscribe(&subscription.unwrap()).await;
    for body in numbered("m", 0..4) {
        client.send(&Letter::new("orders", body)).await;
    }
    assert_eq!(bodies(&client.receive(4).await), numbered("m", 0..4));
    for (set, map) in sets.iter().zip(&maps) {
        let stored = set.admin().read_queue("orders", 0).await;
        assert!(stored.len() == 2 && stored.iter().all(|body| map.has_heard(body) && !gate.has_heard(body)));
    }
    // One for each set, and both recalls go to the gate.
    for _ in &sets {
        let timer =
            client.send(&Letter { deliver_ms: Some(now_ms() + 3_600_000), ..Letter::new("orders", "late") }).await;
        assert_eq!(client.recall("orders", &timer).await, timer.id);
    }
}

/// The addresses that Java is given for the set's queue, once both replicas are among them.
async fn addresses_of_both(set: &Set) -> Vec<String> {
    let endpoint = set.replicas[set.whole().await].grpc_endpoint();
    let request = QueryRouteRequest { topic: Resource::named("orders"), endpoints: routes::endpoints(&endpoint) };
    eventually("a route to both replicas", async || {
        let mut route: QueryRouteResponse = Line::open(&endpoint).await.call("QueryRoute", &request).await;
        let addresses = route.queues.pop()?.broker?.endpoints?.addresses;
        let addresses = Vec::from_iter(addresses.iter().map(|address| format!("{}:{}", address.host, address.port)));
        set.replicas.iter().all(|replica| addresses.contains(&replica.address())).then_some(addresses)
    })
    .await
}

#[tokio::test]
async fn java_is_given_other_endpoints_when_a_replica_leads_again() {
    let mut set = Set::start_empty(FakeApi::start(2).await, Server::nameserver("").await, "").await;
    let (first, before) = (set.whole().await, addresses_of_both(&set).await);
    for master in [first, 1 - first] {
        set.replicas[master].kill().await;
        set.wait_for_master(1 - master).await;
        set.start_new_run(master).await;
        assert_eq!(set.whole().await, 1 - master);
    }
    let after = addresses_of_both(&set).await;
    assert_eq!(after[..2], before[..2]);
    assert_ne!(after, before);
    assert!(set.nameserver.admin().route("orders").await.unwrap().epochs.is_empty());
}
