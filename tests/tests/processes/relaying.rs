//! Clients that reach an elected replica which is not, or does not stay, the master.

use std::time::Duration;

use gantry_protocol::body::{ConsumerData, ConsumerOffsetTable, Heartbeat, LockRequest, LockResponse, MessageQueue};
use gantry_protocol::code::{request, response};
use gantry_protocol::{Client, ClientError, Command, fastjson};
use gantry_tests::{Admin, BROKER, Driver, Maker, PATIENCE, Sdk, Server, Subscription, bodies, numbered, until};
use rustix::process::Signal;
use tokio::net::{TcpListener, TcpStream};

use crate::replication_elected::Set;
use gantry_tests::fake_api::FakeApi;

/// The set, its master and its slave.
async fn start() -> (Set, usize, usize) {
    let set = Set::start(FakeApi::start(2).await).await;
    let master = set.whole().await;
    (set, master, 1 - master)
}

async fn connect(replica: &Server) -> Client {
    Client::connect(replica.address(), PATIENCE).await.unwrap()
}

async fn lock(replica: &Server, client: &str) -> bool {
    let queue = MessageQueue { topic: "orders".into(), broker_name: BROKER.into(), queue_id: 0 };
    let body = LockRequest { consumer_group: "billing".into(), client_id: client.into(), mq_set: vec![queue] };
    let request = Command::request(request::LOCK_BATCH_MQ).with_body(fastjson::to_vec(&body));
    !replica.admin().fetch::<LockResponse>(request).await.locked.is_empty()
}

/// Waits until the slave's own copy shows the offset.
async fn commit_everywhere(set: &Set, master: usize, offset: u64) {
    set.replicas[master].admin().commit_offset("billing", "orders", 0, offset).await;
    let export = set.replicas[1 - master].store_dir().join("config/consumerOffset.json");
    until("the slave to have the offset", async || {
        let table = std::fs::read(&export).map(|bytes| fastjson::from_slice::<ConsumerOffsetTable>(&bytes).unwrap());
        table.is_ok_and(|table| table.offset_table.get("orders@billing") == Some(&[(0, offset as i64)].into()))
    })
    .await;
}

#[tokio::test]
async fn whatever_is_asked_of_a_slave_is_done_by_the_master() {
    let (set, master, slave) = start().await;
    let (master, slave) = (&set.replicas[master], &set.replicas[slave]);
    slave.admin().create_topic("returns", 1).await;
    let sent = slave.admin().call_ok(Admin::send_request("returns", 0, "via the slave")).await;
    slave.admin().commit_offset("billing", "returns", 0, 1).await;
    assert!(lock(slave, "first").await);

    let masters_port = format!("{:08X}", master.address().parse::<std::net::SocketAddr>().unwrap().port());
    assert_eq!(sent.fields.get("msgId").unwrap()[8..16], masters_port);
    assert_eq!(master.admin().read_queue("returns", 0).await, ["via the slave"]);
    assert_eq!(master.admin().consumer_offset("billing", "returns", 0).await, Some(1));
    assert!(!lock(master, "second").await);
}

#[tokio::test]
async fn a_send_that_a_silent_master_never_answered_is_stored_once_by_its_successor() {
    let (mut set, master, slave) = start().await;
    let client = connect(&set.replicas[slave]).await;
    assert!(lock(&set.replicas[slave], "first").await);
    client.call_ok(Admin::send_request("orders", 0, "m-0100"), PATIENCE).await.unwrap();
    set.replicas[master].freeze();

    // On a slow machine the election may outlast the hold. The refusal is then one that clients retry.
    loop {
        match client.call(Admin::send_request("orders", 0, "m-0101"), PATIENCE).await.unwrap().code {
            response::SUCCESS => break,
            code => assert_eq!(code, response::SERVICE_NOT_AVAILABLE),
        }
    }
    assert_eq!(set.replicas[slave].admin().read_queue("orders", 0).await, numbered("m", 0..102));
    assert!(!lock(&set.replicas[slave], "second").await && lock(&set.replicas[slave], "first").await);
}

#[tokio::test]
async fn a_member_that_the_master_knows_only_through_a_slave_outlasts_that_slave() {
    let (mut set, master, slave) = start().await;
    let consumer = ConsumerData { group_name: "billing".into(), ..Default::default() };
    let heartbeat = Heartbeat { client_id: "relayed".into(), consumer_data_set: vec![consumer], ..Default::default() };
    let (client, admin) = (connect(&set.replicas[slave]).await, set.replicas[master].admin());
    client
        .call_ok(Command::request(request::HEART_BEAT).with_body(fastjson::to_vec(&heartbeat)), PATIENCE)
        .await
        .unwrap();
    until("the member", async || admin.members("billing").await == ["relayed"]).await;
    set.replicas[slave].kill().await;
    until("the master to go on alone", async || set.api.record().in_sync_replicas().len() == 1).await;
    assert_eq!(admin.members("billing").await, ["relayed"]);
}

#[tokio::test]
async fn a_stopping_master_refuses_nothing_and_stays_until_its_client_has_gone() {
    let (mut set, master, slave) = start().await;
    let client = connect(&set.replicas[master]).await;
    let mut sent = 100;
    let mut send_next = async || {
        client
            .call_ok(Admin::send_request("orders", 0, numbered("m", sent..sent + 1).remove(0)), PATIENCE)
            .await
            .unwrap();
        sent += 1;
    };
    send_next().await;
    set.replicas[master].process().signal(Signal::TERM);
    while set.api.record().in_sync_replicas().len() == 2 {
        send_next().await;
    }
    // Longer than it would stay for nobody.
    for _ in 0..30 {
        send_next().await;
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    drop(client);
    assert!(set.replicas[master].exit().await.success());
    assert_eq!(set.replicas[slave].admin().read_queue("orders", 0).await, numbered("m", 0..sent));
}

#[tokio::test]
async fn with_no_master_a_replica_serves_what_is_committed_and_never_guesses_an_offset() {
    let (mut set, master, slave) = start().await;
    commit_everywhere(&set, master, 40).await;
    set.api.shared.send_modify(|shared| shared.is_down = true);
    set.replicas[master].kill().await;
    let (slave, admin) = (&set.replicas[slave], set.replicas[slave].admin());

    assert_eq!(admin.send("orders", 0, "refused").await.code, response::SERVICE_NOT_AVAILABLE);
    assert_eq!(admin.read_queue("orders", 0).await, numbered("m", 0..100));
    assert_eq!(admin.consumer_offset("billing", "orders", 0).await, Some(40));
    assert_eq!(admin.call(Admin::pull_request("orders", 0, 500)).await.code, response::PULL_NOT_FOUND);

    let unknown = Command::request(request::QUERY_CONSUMER_OFFSET)
        .with_field("consumerGroup", "newcomer")
        .with_field("topic", "orders")
        .with_field("queueId", 0);
    let answer = connect(slave).await.call(unknown, Duration::from_secs(4)).await;
    assert!(matches!(answer, Err(ClientError::Timeout { .. })), "{answer:?}");
}

/// Left alone, Java 4 and Go wait 30 s for each pull that was open, and then log a timeout.
async fn a_consumer_goes_on_after_a_crash_without_waiting_for_its_open_pulls(sdk: Sdk) {
    let (mut set, master, slave) = start().await;
    let mut consumer = Driver::start(sdk, &set.nameserver.address()).await;
    consumer.subscribe(&Subscription::new("billing", "orders")).await;
    consumer.receive(100).await;

    set.replicas[master].kill().await;
    set.wait_for_master(slave).await;
    // Without Kubernetes to point its address elsewhere, the old master's return is what makes that work again.
    set.replicas[master].start().await;
    set.replicas[slave].admin().call_ok(Admin::send_request("orders", 0, "after")).await;
    until("the new message", async || bodies(&consumer.received().await).iter().any(|body| body == "after")).await;

    let log = consumer.log();
    // Any other request that crossed the crash times out too, but after 3 s.
    let is_lost_pull = |line: &str| line.contains("pull message") && line.contains("request timeout");
    assert!(!log.lines().any(is_lost_pull) && !log.contains("remove timeout request"), "{log}");
}

with_every_client!(a_consumer_goes_on_after_a_crash_without_waiting_for_its_open_pulls);

/// Stands between a client and a broker, and turns a reset into an ordinary close, after which Java 4 goes on waiting.
async fn pass_on_without_resets(listener: TcpListener, broker: String) {
    while let Ok((mut client, _)) = listener.accept().await {
        let Ok(mut server) = TcpStream::connect(&broker).await else { continue };
        tokio::spawn(async move { tokio::io::copy_bidirectional(&mut client, &mut server).await });
    }
}

#[tokio::test]
async fn java_4_goes_on_after_a_crash_even_if_it_misses_the_reset() {
    let nameserver = Server::nameserver("").await;
    let mut broker = Server::new_broker(Maker::Gantry, &nameserver.address(), "brokerIP1=127.0.0.2").started().await;
    let listener = TcpListener::bind(("127.0.0.2", broker.ports().main())).await.unwrap();
    tokio::spawn(pass_on_without_resets(listener, broker.address()));
    let admin = broker.admin();
    admin.create_topic("orders", 1).await;
    admin.call_ok(Admin::send_request("orders", 0, "before")).await;
    let mut consumer = Driver::start(Sdk::Java4, &nameserver.address()).await;
    consumer.subscribe(&Subscription::new("billing", "orders")).await;
    consumer.receive(1).await;
    until("its offset to be saved", async || {
        std::fs::read_to_string(broker.store_dir().join("config/consumerOffset.json"))
            .is_ok_and(|file| file.contains("0: 1"))
    })
    .await;

    broker.kill().await;
    broker.start().await;
    admin.call_ok(Admin::send_request("orders", 0, "after")).await;
    assert_eq!(bodies(&consumer.receive(1).await), ["after"]);
    let log = consumer.log();
    assert!(!log.contains("remove timeout request"), "{log}");
}
