//! The admin tools against two of Gantry's brokers that elect their master.

use gantry_protocol::Client;
use gantry_protocol::body::{BrokerIdentity, MASTER_ID, Registration};
use gantry_protocol::code::response;
use gantry_tests::{Admin, BROKER, CLUSTER, Driver, Message, PATIENCE, Sdk, Server, Subscription, bodies, eventually};
use serde_json::json;

use super::console::Console;
use super::members::{IdleMember, leave_group_at};
use crate::replication_elected::Set;
use gantry_tests::fake_api::FakeApi;

#[tokio::test]
async fn what_the_tools_have_changed_outlives_the_master() {
    let mut set = Set::start(FakeApi::start(2).await).await;
    let old = set.whole().await;
    let master = &set.replicas[old];
    let (admin, mut console) = (master.admin(), Console::start(&set.nameserver, master));
    let screen = IdleMember::join(master, "screens", "orders", "BROADCASTING").await;
    screen.pull_at_end(0, 100).await;
    set.send(100..105).await;
    let screens = ["orders broker-a 0 105 100 5 *"];
    console.wait_for("consumerProgress -g screens", &screens).await;
    console.check("haStatus -b $broker", &["#SlaveNum 1", "#InSyncSlaveNum 1", "* OK *"]).await;

    leave_group_at(&set.nameserver, master, "billing", "orders", &[90]).await;
    for group in ["heirs", "banned"] {
        admin.create_group(group).await;
    }
    console.check("cloneGroupOffset -s billing -d heirs -t orders", &["clone group offset success*"]).await;
    console.check("updateBrokerConfig -c $cluster -k maxMessageSize -v 2048", &["* success, $broker"]).await;
    console.call("updateAndGetGroupReadForbidden", json!([master.address(), "banned", "orders", false])).await;
    console.check("resetOffsetByTime -g billing -t orders -s 1", &["broker-a 0 0"]).await;
    set.replicas[old].kill().await;
    set.wait_for_master(1 - old).await;

    let heir = &set.replicas[set.master().await];
    let admin = heir.admin();
    console.wait_for("consumerProgress -g billing", &["orders broker-a 0 105 0 105 *"]).await;
    console.check("consumerProgress -g heirs -t orders", &["orders broker-a 0 105 90 15 *"]).await;
    console.check("consumerProgress -g screens", &screens).await;
    console.check(&format!("getBrokerConfig -b {}", heir.address()), &["maxMessageSize = 2048"]).await;
    assert_eq!(admin.send("orders", 0, "x".repeat(3000)).await.code, response::MESSAGE_ILLEGAL);
    let pull = Admin::pull_request("orders", 0, 0).with_field("consumerGroup", "banned");
    assert_eq!(admin.call(pull).await.code, response::NO_PERMISSION);
}

/// A nameserver that calls this replica the master, as a client's routes do for a while after a failover.
/// It does so while the returned connection is open.
async fn nameserver_of_only(replica: &Server) -> (Server, Client) {
    let nameserver = Server::nameserver("").await;
    let broker = BrokerIdentity {
        cluster: CLUSTER.to_owned(),
        broker_name: BROKER.to_owned(),
        broker_id: MASTER_ID,
        address: replica.address(),
    };
    let topics = replica.admin().topics().await;
    let replication_address = replica.replication_address();
    let registration = Registration {
        broker,
        replication_address,
        heartbeat_timeout_millis: None,
        term: None,
        complete: true,
        topics,
    };
    let connection = Client::connect(nameserver.address(), PATIENCE).await.unwrap();
    connection.call_ok(registration.to_request(), PATIENCE).await.unwrap();
    (nameserver, connection)
}

#[tokio::test]
async fn a_consumer_that_is_connected_through_the_slave_answers_the_tool() {
    let set = Set::start(FakeApi::start(2).await).await;
    let master = set.whole().await;
    let (master, slave) = (&set.replicas[master], &set.replicas[1 - master]);
    let mut console = Console::start(&set.nameserver, master);
    leave_group_at(&set.nameserver, master, "billing", "orders", &[100]).await;
    let (detour, _registration) = nameserver_of_only(slave).await;
    let mut client = Driver::start(Sdk::Java5, &detour.address()).await;
    let receipt = client.send("orders", [Message::from("relayed")]).await.remove(0);
    client.subscribe(&Subscription::new("billing", "orders")).await;
    assert_eq!(bodies(&client.receive(1).await), ["relayed"]);

    let id = eventually("the member", async || master.admin().members("billing").await.pop()).await;
    console.check("consumerConnection -g billing -b $broker", &[&format!("{id} 127.0.0.1:* JAVA V5_5_0")]).await;
    console.wait_for(&format!("consumerStatus -g billing -i {id}"), &["orders broker-a 0 101"]).await;
    let push = format!("queryMsgById -t orders -i {} -g billing -d {id}", receipt.offset_id);
    console.check(&push, &["*consumeResult=CR_SUCCESS*"]).await;
    assert_eq!(bodies(&client.receive(1).await), ["relayed"]);
}
