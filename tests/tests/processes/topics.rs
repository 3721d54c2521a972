//! Topics and groups: made by hand with Apache's `mqadmin`, made on first use, and registered with nameservers.

use gantry_protocol::Perm;
use gantry_protocol::body::TopicConfig;
use gantry_protocol::code::response;
use gantry_tests::{
    Admin, CLUSTER, Cluster, Driver, Mode, Queue, Sdk, Server, Subscription, bodies, eventually, mqadmin, numbered,
    until,
};

with_every_client!(
    a_topic_and_a_group_are_created_on_first_use,
    nothing_is_created_on_first_use_when_that_is_turned_off,
    a_client_may_use_either_of_two_nameservers,
);

async fn a_topic_and_a_group_are_created_on_first_use(sdk: Sdk) {
    let cluster = Cluster::start("").await;
    let mut producer = cluster.driver(sdk).await;
    producer.send("fresh", numbered("m", 0..8)).await;
    let route = eventually("a route", async || cluster.nameserver.admin().route("fresh").await).await;
    // The client asks for four, fewer than the broker's eight, and the new topic is no template for others.
    assert_eq!((route.queue_datas[0].write_queue_nums, route.queue_datas[0].perm), (4, Perm::READ_WRITE));

    let mut consumer = cluster.driver(sdk).await;
    consumer.subscribe(&Subscription::new("newcomers", "fresh")).await;
    assert_eq!(bodies(&consumer.receive(8).await), numbered("m", 0..8));
    assert!(cluster.broker.admin().groups().await.subscription_group_table.contains_key("newcomers"));
    eventually("a retry topic", async || cluster.nameserver.admin().route("%RETRY%newcomers").await).await;
}

async fn nothing_is_created_on_first_use_when_that_is_turned_off(sdk: Sdk) {
    let cluster = Cluster::start("autoCreateTopicEnable=false autoCreateSubscriptionGroup=false").await;
    cluster.create_topic("orders", 1).await;
    let admin = cluster.broker.admin();
    let mut client = cluster.driver(sdk).await;
    client.send("orders", ["first"]).await;

    let error = client.try_send(Mode::Sync, "fresh", None, ["lost"]).await.remove(0).unwrap_err();
    assert!(error.contains("route info"), "{error}");
    assert_eq!(admin.send("fresh", 0, "lost").await.code, response::TOPIC_NOT_EXIST);
    let error = client.pull("orders", Queue::new(0), 0, "*").await.unwrap_err();
    assert!(error.contains("26") && error.contains("pullers"), "{error}");
    assert!(!admin.topics().await.topic_config_table.contains_key("fresh"));
    assert!(!admin.groups().await.subscription_group_table.contains_key("pullers"));

    admin.create_group("pullers").await;
    assert_eq!(bodies(&client.pull("orders", Queue::new(0), 0, "*").await.unwrap().messages), ["first"]);
}

async fn a_client_may_use_either_of_two_nameservers(sdk: Sdk) {
    let (mut first, second) = tokio::join!(Server::nameserver(""), Server::nameserver(""));
    let both = format!("{};{}", first.address(), second.address());
    let broker = Server::broker(&both, "").await;
    broker.admin().create_topic("orders", 2).await;
    for nameserver in [&first, &second] {
        eventually("a route", async || nameserver.admin().route("orders").await).await;
    }
    Driver::start(Sdk::Go, &first.address()).await.send("orders", ["through the first"]).await;

    // Java 5 picks one at random, and a consumer that picks a dead one fails to start.
    let mut client = Driver::start(sdk, &both).await;
    client.subscribe(&Subscription::new("billing", "orders")).await;
    first.kill().await;
    client.send("orders", ["through the second"]).await;
    assert_eq!(bodies(&client.receive(2).await), ["through the first", "through the second"]);
}

async fn succeeds(cluster: &Cluster, arguments: &str) {
    let output = mqadmin(&cluster.nameserver.address(), &format!("{arguments} -c {CLUSTER}")).await;
    assert!(output.contains("success") && !output.contains("Exception"), "mqadmin {arguments}: {output}");
}

#[tokio::test]
async fn mqadmin_creates_updates_and_deletes_a_topic() {
    let cluster = Cluster::start("autoCreateTopicEnable=false").await;
    let (admin, nameserver) = (cluster.broker.admin(), cluster.nameserver.admin());
    let routed = async |expected| {
        let queues = async || nameserver.route("orders").await.map(|route| route.queue_datas[0].clone());
        let shape = async || queues().await.map(|data| (data.read_queue_nums, data.write_queue_nums, data.perm));
        until(&format!("the route to be {expected:?}"), async || shape().await == expected).await;
    };

    succeeds(&cluster, "updateTopic -t orders -r 2 -w 2").await;
    routed(Some((2, 2, Perm::READ_WRITE))).await;
    let mut client = cluster.driver(Sdk::Go).await;
    client.send_as(Mode::Sync, "orders", Some(Queue::new(1)), numbered("m", 0..3)).await;

    succeeds(&cluster, "updateTopic -t orders -r 6 -w 4 -p 4").await;
    routed(Some((6, 4, Perm::READ))).await;
    // A new producer finds nowhere to send. One whose route is older is not failed for it.
    cluster.driver(Sdk::Go).await.try_send(Mode::Sync, "orders", None, ["read-only"]).await.remove(0).unwrap_err();
    client.send_as(Mode::Sync, "orders", Some(Queue::new(1)), ["m-0003"]).await;
    assert_eq!(admin.read_queue("orders", 1).await, numbered("m", 0..4));
    let status = mqadmin(&cluster.nameserver.address(), "topicStatus -t orders").await;
    assert!(status.lines().any(|row| row.split_whitespace().take(4).eq(["broker-a", "1", "0", "4"])), "{status}");

    admin.commit_offset("TOOLS_CONSUMER", "orders", 1, 2).await;
    succeeds(&cluster, "deleteTopic -t orders").await;
    routed(None).await;
    assert_eq!(admin.send("orders", 1, "gone").await.code, response::TOPIC_NOT_EXIST);

    // A topic of the same name inherits nothing.
    cluster.create_topic("orders", 2).await;
    admin.call_ok(Admin::send_request("orders", 1, "anew")).await;
    assert_eq!(admin.read_queue("orders", 1).await, ["anew"]);
    assert_ne!(admin.consumer_offset("TOOLS_CONSUMER", "orders", 1).await, Some(2));
}

#[tokio::test]
async fn mqadmin_creates_updates_and_deletes_a_group() {
    let cluster = Cluster::start("autoCreateSubscriptionGroup=false").await;
    cluster.create_topic("orders", 1).await;
    let mut client = cluster.driver(Sdk::Go).await;
    client.send("orders", ["first"]).await;
    let group = async || cluster.broker.admin().groups().await.subscription_group_table.remove("pullers");

    succeeds(&cluster, "updateSubGroup -g pullers -r 3").await;
    assert_eq!(group().await.unwrap().retry_max_times, 3);
    assert_eq!(bodies(&client.pull("orders", Queue::new(0), 0, "*").await.unwrap().messages), ["first"]);

    succeeds(&cluster, "updateSubGroup -g pullers -s false").await;
    let error = client.pull("orders", Queue::new(0), 0, "*").await.unwrap_err();
    assert!(error.contains("16") && error.contains("pullers"), "{error}");

    succeeds(&cluster, "deleteSubGroup -g pullers").await;
    assert_eq!(group().await, None);
}

#[tokio::test]
async fn mqadmin_shows_the_cluster_and_the_brokers_config() {
    let cluster = Cluster::start("fileReservedTime=48").await;
    let (nameserver, broker) = (cluster.nameserver.address(), cluster.broker.address());
    let list = mqadmin(&nameserver, "clusterList").await;
    let listed = |row: &str| row.split_whitespace().take(4).eq([CLUSTER, "broker-a", "0", &broker]);
    assert!(list.lines().any(listed) && !list.contains("Exception"), "{list}");
    let config = mqadmin(&nameserver, &format!("getBrokerConfig -b {broker}")).await;
    assert!(config.lines().any(|row| row.split_whitespace().eq(["fileReservedTime", "=", "48"])), "{config}");
}

#[tokio::test]
async fn a_topic_with_a_bad_name_or_size_is_refused() {
    let cluster = Cluster::start("").await;
    let admin = cluster.broker.admin();
    let before = admin.topics().await.topic_config_table;
    let long = "t".repeat(128);
    // Apache has no limit on the number of queues.
    let huge = (!cluster.is_apache()).then_some(("huge", 2_000_000_000));
    for (name, queues) in [("", 1), ("a b", 1), ("../up", 1), ("订单", 1), (&long, 1)].into_iter().chain(huge) {
        let answer = admin.call(Admin::topic_request(&TopicConfig::new(name, queues))).await;
        assert!(answer.code != response::SUCCESS && answer.remark.is_some(), "{name:?}: {answer:?}");
    }
    assert_ne!(admin.send("../up", 0, "on first use").await.code, response::SUCCESS);
    assert_eq!(admin.topics().await.topic_config_table, before);
}
