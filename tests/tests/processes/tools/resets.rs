//! The commands that move a group's offsets.

use gantry_tests::{Admin, Cluster, Sdk, Subscription, bodies};

use super::console::Console;
use super::members::{leave_group_at, moment, wait_for_offsets};

pub const COMMANDS: &str = "resetOffsetByTime skipAccumulatedMessage cloneGroupOffset";
const LATE: [&str; 3] = ["late-a", "late-b", "late-c"];

/// The queues of `orders` end at 4 and 2. At the returned time they ended at 2 and 1.
async fn start() -> (Cluster, i64) {
    let cluster = Cluster::start("").await;
    cluster.create_topic("orders", 2).await;
    let send = async |bodies: [&str; 3]| {
        for (queue, body) in [0, 0, 1].into_iter().zip(bodies) {
            cluster.broker.admin().call_ok(Admin::send_request("orders", queue, body)).await;
        }
    };
    send(["early-a", "early-b", "early-c"]).await;
    let between = moment().await;
    send(LATE).await;
    (cluster, between)
}

async fn offsets(broker: &Admin, group: &str) -> [Option<u64>; 2] {
    [broker.consumer_offset(group, "orders", 0).await, broker.consumer_offset(group, "orders", 1).await]
}

#[tokio::test]
async fn an_offline_group_is_moved_back_forward_and_copied() {
    let (cluster, between) = start().await;
    let (admin, mut console) = (cluster.broker.admin(), Console::of(&cluster));
    leave_group_at(&cluster.nameserver, &cluster.broker, "billing", "orders", &[1, 0]).await;

    console.check("skipAccumulatedMessage -g billing -t orders", &["broker-a 0 4", "broker-a 1 2"]).await;
    assert_eq!(offsets(&admin, "billing").await, [Some(4), Some(2)]);
    console.check("resetOffsetByTime -g billing -t orders -s 1", &["broker-a 0 0", "broker-a 1 0"]).await;
    assert_eq!(offsets(&admin, "billing").await, [Some(0), Some(0)]);
    let one_queue = "resetOffsetByTime -g billing -t orders -s now -b $broker -q 0 -o";
    console.check(&format!("{one_queue} 3"), &["reset consumer offset to 3"]).await;
    assert_eq!(offsets(&admin, "billing").await, [Some(3), Some(0)]);
    console.check("resetOffsetByTime -g billing -t orders -s now", &["broker-a 0 4", "broker-a 1 2"]).await;
    let reset = format!("resetOffsetByTime -g billing -t orders -s {between}");
    console.check(&reset, &["broker-a 0 2", "broker-a 1 1"]).await;
    assert_eq!(offsets(&admin, "billing").await, [Some(2), Some(1)]);

    admin.create_group("heirs").await;
    console.check("cloneGroupOffset -s billing -d heirs -t orders", &["clone group offset success*"]).await;
    assert_eq!(offsets(&admin, "heirs").await, [Some(2), Some(1)]);
    for group in ["billing", "heirs"] {
        let mut client = cluster.driver(Sdk::Go).await;
        client.subscribe(&Subscription::new(group, "orders")).await;
        assert_eq!(bodies(&client.receive(3).await), LATE, "{group}");
    }
    console.assert_has_run(COMMANDS);
}

#[tokio::test]
async fn running_consumers_of_every_client_go_back_to_a_time() {
    let (cluster, between) = start().await;
    let (admin, mut console) = (cluster.broker.admin(), Console::of(&cluster));
    let mut clients = Vec::new();
    for sdk in Sdk::ALL {
        let mut client = cluster.driver(sdk).await;
        client.subscribe(&Subscription::new(sdk.name(), "orders")).await;
        clients.push(client);
    }
    for client in &mut clients {
        assert_eq!(client.receive(6).await.len(), 6);
    }
    for group in Sdk::ALL.map(Sdk::name) {
        let reset = format!("resetOffsetByTime -g {group} -t orders -s {between}");
        console.check(&reset, &["broker-a 0 2", "broker-a 1 1"]).await;
    }
    for client in &mut clients {
        assert_eq!(bodies(&client.receive(3).await), LATE, "{:?}", client.sdk());
    }

    admin.call_ok(Admin::send_request("orders", 0, "new")).await;
    for client in &mut clients {
        assert_eq!(bodies(&client.receive(1).await), ["new"], "{:?}", client.sdk());
    }
    for group in Sdk::ALL.map(Sdk::name) {
        wait_for_offsets(&admin, group, "orders", &[5, 2]).await;
    }
}
