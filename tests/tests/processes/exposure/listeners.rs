use gantry_protocol::Command;
use gantry_protocol::body::TopicList;
use gantry_protocol::code::{request, response};
use gantry_tests::{Admin, BROKER, Driver, Maker, Sdk, Server, Subscription, bodies, numbered, until};

use super::PortMap;
use crate::replication_elected::Set;
use gantry_tests::fake_api::FakeApi;

#[tokio::test]
async fn each_listener_gives_routes_for_its_own_network_before_and_after_a_failover() {
    let mut nameserver = Server::new_nameserver(Maker::Gantry, "");
    let port = nameserver.ports().spare();
    nameserver.set("listeners", format!("outside:{port}"));
    let mut set = Set::start_empty(FakeApi::start(2).await, nameserver.started().await, "").await;
    let (old, gate) = (set.whole().await, PortMap::to(format!("127.0.0.1:{port}")).await);
    let outside = Admin::new(&gate.address);
    let unmapped = outside.call(Command::request(request::GET_ROUTEINFO_BY_TOPIC).with_field("topic", "orders")).await;
    assert!(unmapped.code == response::TOPIC_NOT_EXIST && unmapped.remark.unwrap().contains("advertisedAddresses"));

    let maps = [PortMap::to(set.replicas[0].address()).await, PortMap::to(set.replicas[1].address()).await];
    let mapping = |index: usize| format!("outside/{}={}", set.replicas[index].address(), maps[index].address);
    let advertised = [mapping(0), mapping(1)].join(",");
    set.nameserver.set("advertisedAddresses", advertised);
    set.nameserver.write_config();
    until("the edit to be taken", async || outside.route("orders").await.is_some()).await;

    let mut consumer = Driver::start(Sdk::Java5, &gate.address).await;
    consumer.subscribe(&Subscription::new("billing", "orders")).await;
    let mut far = Driver::start(Sdk::Go, &gate.address).await;
    far.send("orders", ["far-0"]).await;
    set.send(0..1).await;
    assert_eq!(bodies(&consumer.receive(2).await), [vec!["far-0".into()], numbered("m", 0..1)].concat());
    assert!(maps[old].has_heard("far-0"));

    // What the operator does to a replica's Service.
    *maps[old].target.lock().unwrap() = set.replicas[1 - old].address();
    set.replicas[old].kill().await;
    set.wait_for_master(1 - old).await;
    set.send(1..2).await;
    far.send("orders", ["far-1"]).await;
    until("the consumer to go on", async || bodies(&consumer.received().await).contains(&"far-1".into())).await;

    assert_eq!(outside.cluster_info().await.broker_addr_table[BROKER].broker_addrs[&0], maps[1 - old].address);
    let system: TopicList = outside.fetch(Command::request(request::GET_SYSTEM_TOPIC_LIST_FROM_NS)).await;
    assert_eq!(system.broker_addr.as_ref(), Some(&maps[1 - old].address));
    assert!(set.replicas.iter().all(|replica| !gate.has_heard(&format!("\"{}\"", replica.address()))));
}
