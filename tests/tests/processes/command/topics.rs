use gantry_protocol::Perm;

use super::{FAILED, NOT_FOUND, UNREACHABLE, USAGE, column, row, second_set, start};

#[tokio::test]
async fn a_topic_is_made_changed_and_deleted_on_every_set_and_nothing_is_lost_by_a_slip() {
    let (cluster, gantry) = start("").await;
    let mut other = second_set(&cluster).await;
    let configs = async || {
        let tables = [cluster.broker.admin().topics().await, other.admin().topics().await];
        tables
            .map(|it| it.topic_config_table.get("orders").map(|it| (it.write_queue_nums, it.read_queue_nums, it.perm)))
    };
    gantry.expect("topic create orders --queues 4 --type fifo", 0, "on broker-a, broker-b").await;
    gantry.expect("topic create orders", 0, "exists already").await;
    gantry.expect("topic create orders --queues 5", FAILED, "other settings").await;
    gantry.expect("topic create bad/name", USAGE, "'/'").await;
    gantry.expect("topic update nothing --queues 1", NOT_FOUND, "no topic nothing").await;
    gantry.ok("send orders m --set broker-b --queue 3").await;
    assert_eq!(row(&gantry.ok("topic").await, "orders")[..5], ["orders", "2", "8", "read-write", "1"]);
    assert_eq!(column(&gantry.json("topic list").await, "name"), ["orders"]);
    assert_eq!(gantry.json("topic orders").await["attributes"]["message.type"], "FIFO");

    gantry.expect("topic update orders --queues 2", FAILED, "is ordered").await;
    assert_eq!(configs().await, [Some((4, 4, Perm::READ_WRITE)); 2]);
    gantry.expect("topic update orders --queues 2 --access read-only --yes", 0, "stay readable").await;
    assert_eq!(configs().await, [Some((2, 4, Perm::READ)); 2]);

    let refused = gantry.run_with_input("topic delete orders", "yes\n").await;
    assert!(refused.code == FAILED && refused.errors.contains("its 1 message"), "{refused:?}");
    assert_eq!(gantry.run_with_input("topic delete orders", "orders\r\n").await.code, 0);
    assert_eq!(configs().await, [None; 2]);
    gantry.expect("topic show orders", NOT_FOUND, "gantry doctor orders").await;

    // A set that has only a slave is still listed, and must not be passed over in silence.
    let settings =
        format!("brokerName=broker-b brokerId=1 brokerRole=SLAVE haMasterAddress={}", other.replication_address());
    let _slave = gantry_tests::Server::broker(&cluster.nameserver.address(), &settings).await;
    other.stop().await;
    gantry.expect("topic create late", UNREACHABLE, "broker-b has no master").await;
    assert!(!cluster.broker.admin().topics().await.topic_config_table.contains_key("late"));
}
